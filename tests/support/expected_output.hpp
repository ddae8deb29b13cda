#pragma once

// Compares what a program prints with what the docs say that it prints.

#include <algorithm>
#include <cctype>
#include <cmath>
#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

namespace expected_output {

/// A word, a number, one mark of punctuation, or `...`.
struct Token {
  std::string text;
  bool is_number = false;
};

inline std::vector<Token> tokens_of(std::string_view text) {
  const auto at = [&](std::size_t i) { return i < text.size() ? static_cast<unsigned char>(text[i]) : 0; };
  const auto is_digit = [&](std::size_t i) { return std::isdigit(at(i)) != 0; };
  const auto is_in_word = [&](std::size_t i) { return std::isalnum(at(i)) != 0 || at(i) == '_'; };
  const auto end_of_digits = [&](std::size_t i) {
    while (is_digit(i)) ++i;
    return i;
  };
  std::vector<Token> tokens;
  for (std::size_t first = 0, end = 0; first < text.size(); first = end) {
    end = first + 1;
    if (std::isspace(at(first)) != 0) continue;
    const bool is_number = is_digit(first) || (at(first) == '-' && is_digit(end));
    if (is_number) {
      end = end_of_digits(end);
      if (at(end) == '.' && is_digit(end + 1)) end = end_of_digits(end + 1);
      const bool has_sign = at(end + 1) == '-' || at(end + 1) == '+';
      if (at(end) == 'e' && has_sign && is_digit(end + 2)) end = end_of_digits(end + 2);
    } else if (text.substr(first, 3) == "...") {
      end = first + 3;
    } else if (is_in_word(first)) {
      while (is_in_word(end)) ++end;
    }
    tokens.push_back({std::string(text.substr(first, end - first)), is_number});
  }
  return tokens;
}

/// Two whole numbers must be equal. Others may differ by rounding to the digits shown, and by one part in 10,000.
inline bool numbers_agree(const std::string& shown, const std::string& printed) {
  const double want = std::strtod(shown.c_str(), nullptr);
  const double got = std::strtod(printed.c_str(), nullptr);
  if ((shown + printed).find_first_of(".e") == std::string::npos) return want == got;
  double tolerance = 1e-6 + 1e-4 * std::abs(want);
  if (const std::size_t point = shown.find('.'); point != std::string::npos) {
    const std::size_t end = std::min(shown.find('e'), shown.size());
    const double exponent = end < shown.size() ? std::strtod(&shown[end + 1], nullptr) : 0;
    const auto decimals = static_cast<double>(end - point - 1);
    // A program that rounds may tip its last digit either way. But 0.6 must not pass for 0.5.
    tolerance += (decimals > 1 ? 1 : 0.5) * std::pow(10, exponent - decimals);
  }
  return std::abs(want - got) <= tolerance;
}

inline bool tokens_agree(const Token& shown, const Token& printed) {
  return shown.is_number && printed.is_number ? numbers_agree(shown.text, printed.text) : shown.text == printed.text;
}

/// White space is ignored, and `...` in `shown` stands for any text, even none or several lines.
inline bool matches(std::string_view shown, std::string_view printed) {
  const std::vector<Token> got = tokens_of(printed);
  // Entry i says whether the tokens of `shown` so far match the first i tokens of `printed`.
  std::vector<bool> matched(got.size() + 1);
  matched[0] = true;
  for (const Token& token : tokens_of(shown)) {
    const bool is_wildcard = token.text == "...";
    std::vector<bool> next(matched.size());
    next[0] = is_wildcard && matched[0];
    for (std::size_t i = 1; i < next.size(); ++i) {
      next[i] = is_wildcard ? matched[i] || next[i - 1] : matched[i - 1] && tokens_agree(token, got[i - 1]);
    }
    matched = next;
  }
  return matched.back();
}

}  // namespace expected_output
