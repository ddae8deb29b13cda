#pragma once

#include <span>

#include "char_lm/model.hpp"
#include "common/vocabulary.hpp"

namespace example::char_lm {

/// Sentences whose ends depend on their starts, so that memory pays.
inline std::string generate_text() {
  constexpr std::array kAnimals{"otter", "heron", "badger", "lynx", "marten", "raven", "toad", "hare"};
  constexpr std::array kLooks{"quiet", "hungry", "old", "clever", "muddy"};
  constexpr std::array kActions{"crossed", "watched", "found", "left", "circled"};
  constexpr std::array kPlaces{"river", "orchard", "quarry", "meadow", "mill", "bridge"};
  sg::Random random(0);
  const auto any = [&](const auto& words) { return words[random.below(std::ssize(words))]; };
  std::string text;
  while (text.size() < 50000) {
    const std::array words{any(kLooks), any(kAnimals), any(kActions), any(kPlaces)};
    text += format("The %s %s %s the %s, and then the %s slept.\n", words[0], words[1], words[2], words[3], words[1]);
  }
  return text;
}

struct Corpus {
  Vocabulary characters;
  std::vector<int> text;

  Corpus(const fs::path& name, const std::string& utf8) {
    constexpr Index kShortest = 40;
    require_utf8(name, 1, utf8);
    for_each_character(utf8, [&](std::string_view character) { text.push_back(characters.add(character)); });
    if (std::ssize(text) < kShortest)
      reject(name, 0, format("has %zu characters, but training and validation need %td", text.size(), kShortest));
  }

  std::span<const int> training() const { return std::span(text).first(text.size() - text.size() / 20); }
  std::span<const int> validation() const { return std::span(text).last(text.size() / 20); }
};

/// A text is cut into one long piece for each stream, and a batch is the next steps of every piece.
struct Batch {
  static constexpr Index kSteps = 64;
  Ints inputs = Ints::zeros({kStreams, kSteps});
  Ints targets = inputs;
  Bools live = Bools::zeros({kStreams, kSteps});

  static Index piece_length(std::span<const int> text) { return (std::ssize(text) - 1 + kStreams - 1) / kStreams; }
  static Index count(std::span<const int> text) { return (piece_length(text) + kSteps - 1) / kSteps; }

  Batch(std::span<const int> text, Index number) {
    for (Index stream = 0; stream < kStreams; ++stream) {
      const Index end = std::min(std::ssize(text) - 1, (stream + 1) * piece_length(text));
      for (Index step = 0, at = stream * piece_length(text) + number * kSteps; step < kSteps && at < end;
           ++step, ++at) {
        inputs(stream, step) = text[at];
        targets(stream, step) = text[at + 1];
        live(stream, step) = true;
      }
    }
  }
};

}  // namespace example::char_lm
