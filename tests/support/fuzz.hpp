#pragma once

#include "support/support.hpp"

/// Gives `read` seeded mutations of a file, and returns how many it accepted. It may throw `Refusal` and nothing else.
/// SKIPGRAD_FUZZ_ROUNDS asks for more than the usual few thousand.
template <class Refusal>
int fuzz(const std::string& original, const std::function<void(const std::string&)>& read) {
  constexpr std::array kSplices{"-", "0", "9", "99999999999", "1e308", "1e-300", ".", ",", ";",       "\"",
                                "[", "{", "}", "(",           "\n",    "\t",     " ", "#", "\xFF\xFE"};
  const char* wanted = std::getenv("SKIPGRAD_FUZZ_ROUNDS");
  sg::Random random(1);
  int accepted = 0;
  for (int round = 0; round < (wanted ? std::stoi(wanted) : 3000); ++round) {
    std::string bytes = original;
    for (Index edits = 1 + random.below(3); edits > 0 && !bytes.empty(); --edits) {
      const Index at = random.below(std::ssize(bytes));
      const std::string splice = kSplices[random.below(std::ssize(kSplices))];
      const Index kind = random.below(10);
      if (kind < 3) bytes[at] = static_cast<char>(random.below(256));
      if (kind >= 3 && kind < 8) bytes.replace(at, kind < 6 ? splice.size() : 0, splice);
      if (kind >= 8) bytes.erase(at, kind == 8 ? 1 + random.below(8) : std::string::npos);
    }
    try {
      read(bytes);
      ++accepted;
    } catch (const Refusal&) {  // NOLINT(bugprone-empty-catch): refusing is the other right answer
    }
  }
  return accepted;
}
