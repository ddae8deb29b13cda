// Special functions, resampling, transforms, densities and the transducer's loss: what they mean.
#pragma once

#include "oracle/reductions.hpp"

namespace oracle::meaning {

inline Entry arctangent(Entry x) {
  return derived(std::atan(x.value), {{x, {1 / (1 + x.value * x.value), [=] { return 1 / (1 + square(x)); }}}});
}
inline Entry tangent(Entry x) { return sine(x) / sine(x + std::numbers::pi / 2); }
inline Entry arcsine(Entry x) { return arctangent(x / root(1 - square(x))); }
inline Entry exponential_linear(Entry x) { return rectified(x) + exponential(x - rectified(x)) - 1; }

/// By Stirling's series, thirty steps further up.
inline Entry log_gamma(Entry x) {
  Entry passed = 0;
  for (int step = 0; step < 30; ++step, x = x + 1) passed = passed + logarithm(x);
  const Entry series = (1.0 / 12 - (1.0 / 360 - 1 / (1260 * square(x))) / square(x)) / x;
  return (x - 0.5) * logarithm(x) - x + std::log(2 * std::numbers::pi) / 2 + series - passed;
}

/// Of the first under a normal distribution whose mean and log-deviation are both the second.
inline Entry normal_density(Entry x, Entry other) {
  return 0 - square((x - other) * exponential(0 - other)) / 2 - other - std::log(2 * std::numbers::pi) / 2;
}

inline Results index_select(const Call& call) {
  const int axis = call.axis();
  require(call[1].rank() == 1);
  return Array(with(call[0].shape, axis, call[1].shape[0]), [&](const Position& at) {
    const Entry index = call[1].entries[at[axis]];
    require(!index.live || index.value < call[0].shape[axis]);
    return index.live ? call[0][with(at, axis, static_cast<int>(index.value))] : Entry();
  });
}

/// The first live step on an axis through a point, and the end of the last.
inline std::pair<int, int> sequence_through(const Array& x, const Position& at, int axis) {
  Sizes steps = counting(x.shape[axis]);
  std::erase_if(steps, [&](int step) { return !x[with(at, axis, step)].live; });
  return steps.empty() ? std::pair{0, 0} : std::pair{steps.front(), steps.back() + 1};
}

/// To twice the length, by the nearest step.
inline Results interpolate(const Call& call) {
  const int axis = call.axis();
  return Array(with(call[0].shape, axis, 2 * call[0].shape[axis]),
               [&](const Position& at) { return call[0][with(at, axis, at[axis] / 2)]; });
}

/// The real parts, for frames of two samples that start at each sample.
inline Results stft(const Call& call) {
  const Array& x = call[0];
  require(x.rank() > 0 && x.shape.back() > 1);
  const int axis = x.rank() - 1;
  return Array(joined(with(x.shape, axis, x.shape[axis] - 1), {2}), [&](const Position& at) {
    const auto [first, end] = sequence_through(x, at, axis);
    if (at[axis] < first || at[axis] + 2 > end) return Entry();
    const auto sample = [&](int step) { return x[with(at, axis, step)].live ? x[with(at, axis, step)] : 0; };
    return sample(at[axis]) + sample(at[axis] + 1) * (at.back() == 0 ? 1 : -1);
  });
}

/// With one group, and an eps of 0.1.
inline Results group_norm(const Call& call) {
  require(call[0].rank() > 1 && call[0].shape.back() > 0);
  return Array(call[0].shape, [&](const Position& at) {
    const Entries row = live_only(call[0].row({at[0]}));
    return call[0][at].live ? (call[0][at] - average(row)) / root(variance(row) + 0.1) : Entry();
  });
}

/// The logits of [rows..., frames, classes] serve both places of the one label 0, which may come at any frame.
inline Results rnnt_loss(const Call& call) {
  const Array& x = call[0];
  require(x.rank() > 2 && x.shape.back() > 1);
  return Array(leading(x.shape, x.rank() - 2), [&](const Position& at) {
    Entries blanks;
    Entries labels;
    for (int frame = 0; frame < x.shape[x.rank() - 2]; ++frame) {
      const Entries row = x.row(joined(at, {frame}));
      require(live_only(row).empty() || live_only(row).size() == row.size());
      if (!row[0].live) continue;
      blanks.push_back(row.back() - log_sum_exp(row));
      labels.push_back(row[0] - log_sum_exp(row));
    }
    return labels.empty() ? Entry() : 0 - total(blanks) - log_sum_exp(labels);
  });
}

}  // namespace oracle::meaning

namespace oracle::draw {

inline void index_select(Builder& b, const std::string& op) {
  const Name x = b.real(1);
  const int axis = b.axis_of(x);
  b.emit({op, {x, b.ids({b.size()}, b.shape_of(x)[axis])}, {axis}});
}

}  // namespace oracle::draw
