#pragma once

#include "char_lm/batch.hpp"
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
      reject(name, 0, format("has %zu characters, but training and validation need %" PRId64, text.size(), kShortest));
  }

  /// The two parts, when the last `share` of the text validates.
  std::pair<Text, Text> split(double share) const {
    const auto last = static_cast<std::size_t>(static_cast<double>(text.size()) * share + 1e-6);
    if (last < 2 || last + 2 > text.size())
      throw std::runtime_error(
          format("--validation %g of %zu characters leaves a part of fewer than 2", share, text.size()));
    return {Text(text).first(text.size() - last), Text(text).last(last)};
  }
};

}  // namespace example::char_lm
