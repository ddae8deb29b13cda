#pragma once

#include "support/support.hpp"

namespace padding {

/// What a layer is built from. It makes the same choices on a tight batch as on a padded one.
struct Site {
  sg::Random random;
  sg::Parameters<double> params;
  Index features;
  Index tight_steps;          // of the layer's input in the tight batch, which a window must fit
  std::optional<Flags> keep;  // an argument of [rows, steps], while the steps are still the batch's
  std::vector<sg::State<double>>& states;
  std::optional<Real> speaker{};  // an argument of [rows, 2] that is never masked
  int names = 0;

  Index pick(Index low, Index high) { return low + random.below(high - low + 1); }
  bool coin() { return random.below(2) == 0; }
  sg::Parameters<double> fresh() { return params / std::to_string(names++); }
  Real weight(const Shape& shape) { return fresh().add_uniform("weight", shape, 1); }
  sg::Linear<double> linear() { return {fresh(), features, features}; }

  /// A flag for each step. It may be dead, or anything, in the padding.
  Flags step_flags(const Real& x, double threshold = 0.123) {
    if (keep && coin()) return *keep;
    const Flags flags = sg::sin(sg::sum(x * weight({features}), -1) * 7) > threshold;
    return coin() ? flags : sg::unmask(flags, coin());
  }
  Flags row_flags(const Real& x) { return sg::unmask(sg::sin(sg::sum(x, {1, 2}) * 7) > -0.321, coin()); }
  Flags batch_flag(const Real& x) { return sg::sin(sg::sum(x) * 7) > -0.456; }
};

/// From [rows, steps, features] to the same, with no live result in a dead row.
struct Layer {
  enum Traits : unsigned {
    kPlain = 0,
    kWindows = 1,      // holes keep their place
    kMixesRows = 2,    // at each step, so all rows must be padded alike
    kByPosition = 4,   // so padding may only come last
    kMovesSteps = 8,   // its result does not line up with its input
    kReverses = 16,    // padding that came last comes first
    kFillsHoles = 32,  // after a row's end, where other rows have a hole
    kJoins = 64,       // it joins masked values to its input, which must then have a mask too
    kFromEnd = 128,    // so a batch with padding at the end is refused
    kAppends = 256,    // a step behind the padding, whose position so depends on that
  };

  const char* name;
  Real (*apply)(Site&, const Real&);
  unsigned traits = kPlain;
};

inline Real over_steps(const Real& summary) { return sg::unsqueeze(summary, 1); }

}  // namespace padding
