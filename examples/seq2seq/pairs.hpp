#pragma once

// Pairs of texts, and their tokens.

#include "common/vocabulary.hpp"

namespace example::seq2seq {

struct Pair {
  std::string source;
  std::string target;
};

/// Numbers, and their digits in words from last to first.
inline std::vector<Pair> generate_pairs(Index count, sg::Random random) {
  constexpr std::array kNames{"zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"};
  std::vector<Pair> pairs(count);
  for (Pair& pair : pairs) {
    for (Index left = 3 + random.below(7); left > 0; --left) {
      const Index digit = random.below(10);
      pair.source += std::to_string(digit);
      pair.target.insert(0, std::string(left > 1 ? " " : "") + kNames[digit]);
    }
  }
  return pairs;
}

/// How one side's text becomes ids. Ids 0 and 1 are the end and the unknown token.
struct Side {
  bool by_words = false;
  Vocabulary vocabulary = Vocabulary::from_json(R"(["<the end>", "<not known>"])");  // no token has a space and more

  Tokens split(std::string_view text) const {
    Tokens tokens;
    const auto add = [&](std::string_view token) { tokens.emplace_back(token); };
    if (by_words) {
      std::ranges::for_each(words_of(text), add);
    } else {
      for_each_character(text, add);
    }
    return tokens;
  }

  std::string join(const Tokens& tokens) const {
    std::string text;
    for (const std::string& token : tokens) text += (by_words && !text.empty() ? " " : "") + token;
    return text;
  }

  void learn(std::string_view text) {
    for (const std::string& token : split(text)) vocabulary.add(token);
  }

  std::vector<int> ids(std::string_view text) const {
    std::vector<int> found;
    for (const std::string& token : split(text)) found.push_back(vocabulary.id_or(token, 1));
    return found;
  }
};

}  // namespace example::seq2seq
