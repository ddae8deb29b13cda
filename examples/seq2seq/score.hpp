#pragma once

#include "seq2seq/team.hpp"
#include "seq2seq/translator.hpp"

namespace example::seq2seq {

inline Index edit_distance(const Tokens& a, const Tokens& b) {
  std::vector<Index> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const std::string& token : a) {
    Index diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      diagonal = std::exchange(row[j], std::min({row[j] + 1, row[j - 1] + 1, diagonal + (token == b[j - 1] ? 0 : 1)}));
    }
  }
  return row.back();
}

struct Score {
  double words;  // distinct sources
  double word_error;
  double token_error;
};

/// A source is right if its output equals any of its targets. Token errors are counted against the closest.
inline Score score(const Translator& translator, const std::vector<Pair>& pairs, const Team& team) {
  std::map<std::string, std::vector<Tokens>> targets;
  for (const Pair& pair : pairs) targets[pair.source].push_back(translator.languages.target.split(pair.target));
  std::vector<std::string> own;
  int turn = 0;
  for (const auto& entry : targets) {
    if (turn++ % team.shard().ranks == team.shard().rank) own.push_back(entry.first);
  }
  const std::vector<Tokens> outputs = translator.translate(own);
  enum Total { kWrong, kEdits, kTokens, kTotals };
  std::vector<double> totals(kTotals);
  for (std::size_t i = 0; i < own.size(); ++i) {
    const Tokens& closest = *std::ranges::min_element(
        targets[own[i]], {}, [&](const Tokens& target) { return edit_distance(outputs[i], target); });
    totals[kWrong] += outputs[i] == closest ? 0 : 1;
    totals[kEdits] += static_cast<double>(edit_distance(outputs[i], closest));
    totals[kTokens] += static_cast<double>(closest.size());
  }
  totals = team.sum(totals);
  const auto words = static_cast<double>(targets.size());
  return {words, totals[kWrong] / words, totals[kEdits] / totals[kTokens]};
}

}  // namespace example::seq2seq
