#pragma once

// Pairs of texts, and their tokens.

#include "common/vocabulary.hpp"

namespace example::seq2seq {

struct Pair {
  std::string source;
  std::string target;
};

/// Drops the "(1)" with which CMUdict marks a further pronunciation.
inline std::string_view without_variant(std::string_view word) {
  const std::size_t open = word.rfind('(');
  const bool marked = open != std::string_view::npos && open > 0 && word.ends_with(')') && open + 2 < word.size() &&
                      word.find_first_not_of("0123456789", open + 1) == word.size() - 1;
  return marked ? word.substr(0, open) : word;
}

/// Lines of `source<TAB>target`, if the first has a tab; and otherwise CMUdict's `WORD  PH PH ...`.
inline std::vector<Pair> parse_pairs(const fs::path& path, std::string_view text) {
  constexpr std::size_t kLongestLine = 10000;
  require_utf8(path, 1, text);
  std::vector<Pair> pairs;
  bool tabbed = false;
  for_each_line(text, [&](std::string_view whole, Index number) {
    std::string_view line = trim(whole);
    if (line.empty() || line.starts_with(";;;")) return;
    if (line.size() > kLongestLine) reject(path, number, format("the line is longer than %zu bytes", kLongestLine));
    if (pairs.empty()) tabbed = whole.find('\t') != std::string_view::npos;
    if (!tabbed && line.find('\t') != std::string_view::npos)
      reject(path, number, "it has a tab, but the file's first pair does not");
    if (!tabbed) line = line.substr(0, line.find(" #"));
    if (!tabbed && line.find_first_of(",;|", 1) != std::string_view::npos)
      reject(path, number,
             "it has a comma, semicolon or bar, so it is no CMUdict line. Separate source and target with a tab");
    const std::size_t cut = line.find(tabbed ? '\t' : ' ');
    if (cut == std::string_view::npos)
      reject(path, number,
             tabbed ? "expected a source, a tab and a target" : "expected a word, spaces and its pronunciation");
    const std::string_view target = trim(line.substr(cut));
    if (target.find('\t') != std::string_view::npos) reject(path, number, "expected two columns, but found more");
    pairs.push_back(
        {std::string(tabbed ? trim(line.substr(0, cut)) : without_variant(line.substr(0, cut))), std::string(target)});
  });
  if (pairs.empty()) reject(path, 1, "is empty: it has no pairs");
  return pairs;
}

inline std::vector<Pair> read_pairs(const fs::path& path) {
  return path.empty() ? std::vector<Pair>() : parse_pairs(path, read_text(path));
}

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
    by_words ? void(std::ranges::for_each(words_of(text), add)) : for_each_character(text, add);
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
