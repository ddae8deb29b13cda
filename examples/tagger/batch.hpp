#pragma once

// Sentences as one padded batch of [sentences, words, characters].

#include <set>
#include <span>

#include "tagger/corpus.hpp"

namespace example::tagger {

inline constexpr Index kBatchSentences = 32;
inline constexpr Index kMostWords = 256;      // a longer sentence is tagged in pieces
inline constexpr Index kMostCharacters = 32;  // of a longer word, the model sees both ends
inline constexpr int kUnknown = 0;

using Piece = std::span<Word>;

inline std::vector<Piece> pieces_of(Corpus& corpus) {
  std::vector<Piece> pieces;
  for (Sentence& sentence : corpus.sentences) {
    for (Index first = 0; first < std::ssize(sentence); first += kMostWords)
      pieces.push_back(Piece(sentence).subspan(first, std::min<Index>(kMostWords, std::ssize(sentence) - first)));
  }
  return pieces;
}

/// What a model knows of its training data.
struct Lexicon {
  Vocabulary forms;                                     // as they were written
  Vocabulary words = Vocabulary::from_json(R"([""])");  // in lower case, after kUnknown
  Vocabulary characters = words;
  Vocabulary tags;
  std::vector<std::pair<int, int>> forbidden;  // moves into a span that BIO does not allow, and the data never makes

  static Lexicon of(const Corpus& corpus) {
    Lexicon lexicon;
    std::set<std::pair<int, int>> moves;
    for (const Sentence& sentence : corpus.sentences) {
      int before = -1;
      for (const Word& word : sentence) {
        lexicon.add_form(word.form);
        const int tag = lexicon.tags.add(word.tag);
        moves.emplace(std::exchange(before, tag), tag);
      }
    }
    for (int to = 0; to < lexicon.tags.size(); ++to) {
      const std::string& inside = lexicon.tags.token(to);
      for (int from = 0; from < lexicon.tags.size() && inside.starts_with("I-"); ++from) {
        if (lexicon.tags.token(from).substr(1) != inside.substr(1) && !moves.contains({from, to}))
          lexicon.forbidden.emplace_back(from, to);
      }
    }
    return lexicon;
  }

  void add_form(const std::string& form) {
    forms.add(form);
    words.add(lower_case(form));
    for_each_character(form, [&](std::string_view character) { characters.add(character); });
  }

  std::vector<int> spelling(const std::string& form) const {
    std::vector<int> ids;
    for_each_character(
        form, [&](std::string_view character) { ids.push_back(characters.id_or(std::string(character), kUnknown)); });
    if (std::ssize(ids) > kMostCharacters)
      ids.erase(ids.begin() + kMostCharacters / 2, ids.end() - kMostCharacters / 2);
    return ids;
  }
};

struct Batch {
  Ints words;       // [sentences, words]
  Ints characters;  // [sentences, words, characters]
  Bools live;       // like the characters
  Ints tags;        // like the words

  Batch(const Lexicon& lexicon, std::span<const Piece> pieces) {
    // Sizes are rounded up, so that few shapes need a plan.
    Index length = 16;
    Index width = 16;
    for (const Piece piece : pieces) {
      while (length < std::ssize(piece)) length += 16;
      for (const Word& word : piece) width = std::ssize(word.form) > width ? kMostCharacters : width;
    }
    words = tags = Ints::zeros({kBatchSentences, length});
    characters = Ints::zeros({kBatchSentences, length, width});
    live = Bools::zeros(characters.shape());
    for (Index row = 0; row < std::ssize(pieces); ++row) {
      for (Index at = 0; at < std::ssize(pieces[row]); ++at) {
        const Word& word = pieces[row][at];
        const std::vector<int> spelling = lexicon.spelling(word.form);
        words(row, at) = lexicon.words.id_or(lower_case(word.form), kUnknown);
        tags(row, at) = lexicon.tags.id_or(word.tag, 0);
        std::ranges::copy(spelling, &characters(row, at, 0));
        std::fill_n(&live(row, at, 0), spelling.size(), true);
      }
    }
  }
};

/// The pieces of one batch.
inline std::span<const Piece> batch_at(const std::vector<Piece>& pieces, Index number) {
  const Index first = number * kBatchSentences;
  return std::span(pieces).subspan(first, std::min<Index>(kBatchSentences, std::ssize(pieces) - first));
}

inline Index batches_in(const std::vector<Piece>& pieces) {
  return (std::ssize(pieces) + kBatchSentences - 1) / kBatchSentences;
}

}  // namespace example::tagger
