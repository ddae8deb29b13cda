#pragma once

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>

/// Whether an error is one of those for a program with two readings, or for a batch that would come out wrong.
inline bool is_refusal(std::string_view error) {
  constexpr std::array<std::string_view, 5> kReasons{
      "would make its padding live", "counts from the end of axis", "has put steps behind padding",
      "the padding before the sequence is no multiple", "a spectrum depends on the padded length"};
  return std::ranges::any_of(kReasons,
                             [&](std::string_view reason) { return error.find(reason) != std::string_view::npos; });
}

/// A refusal passes for a result only as long as it is rare.
class Refusals {
 public:
  void count(bool is_refused) {
    ++programs_;
    refused_ += is_refused ? 1 : 0;
  }

  /// A long run also prints the count.
  bool are_rare() const {
    if (std::getenv("SKIPGRAD_PROGRAMS")) std::printf("%ld of %ld programs were refused\n", refused_, programs_);
    return programs_ < 100 || 20 * refused_ < programs_;
  }

 private:
  long programs_ = 0;
  long refused_ = 0;
};
