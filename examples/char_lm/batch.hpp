#pragma once

#include <span>

#include "common/support.hpp"

namespace example::char_lm {

using Text = std::span<const int>;

struct Batch {
  Ints inputs;
  Ints targets;
  Bools live;

  Batch(Index rows, Index steps)
      : inputs(Ints::zeros({rows, steps})), targets(inputs), live(Bools::zeros({rows, steps})) {}

  /// Fills a row with the text from `at` on, as far as it has a next character.
  void fill(Index row, Text text, Index at) {
    for (Index step = 0; step < live.shape()[1] && at + 1 < std::ssize(text); ++step, ++at) {
      inputs(row, step) = text[at];
      targets(row, step) = text[at + 1];
      live(row, step) = true;
    }
  }
};

}  // namespace example::char_lm
