#pragma once

// Softmax, log-softmax and cross-entropy, and their gradients, one row at a time. Minus infinity is a score like any
// other, with probability 0.

#include <cmath>

#include "skipgrad/detail/cpu/kernels/math/math.hpp"
#include "skipgrad/detail/cpu/kernels/rows/sums.hpp"

namespace skipgrad::detail {

/// What the gradient of a row's cross-entropy needs of the forward pass.
template <class T>
struct RowSummary {
  static constexpr Index kSize = 3;
  T top;
  T total;     // of exp(scores - top)
  T possible;  // classes whose score is above minus infinity; smoothing is spread over these alone
};

template <class T>
struct ClassRows {
  Index rows;
  Index classes;
  const T* scores;     // [rows, classes]
  const int* targets;  // [rows]
  T smoothing;
};

namespace SKIPGRAD_SET {

/// It may miss a NaN, which then shows in the sum of exponentials.
template <class T>
T largest(const T* scores, Index count) {
  Vec<T> top(kMinusInfinity<T>);
  for_lanes<T>(count, [&](Lanes<T> lanes) { top = xsimd::max(top, lanes.load(scores, kMinusInfinity<T>)); });
  std::array<T, kLanes<T>> each;
  top.store_unaligned(each.data());
  T most = each[0];
  for (const T lane : each) most = lane > most ? lane : most;
  return most;
}

/// Returns the sum of exp(scores - top), and stores the terms unless `terms` is null.
template <class T>
[[gnu::noinline]] T sum_exponentials(const T* scores, Index count, T top, T* terms = nullptr) {
  constexpr Index kChunk = 256;  // the usual size costs cross_entropy 3% of its time
  return sum_over<T, kChunk>(count, [&](Lanes<T> lanes) {
    __builtin_prefetch(scores + count + lanes.at, 0, 2);  // the next row
    const Vec<T> term = math::exp_of_negative<T>(lanes.load(scores, kMinusInfinity<T>) - top);
    if (terms) lanes.store(terms, term);
    return term;
  });
}

template <class T>
void softmax_row(const T* scores, Index count, T* out) {
  const T scale = 1 / sum_exponentials(scores, count, largest(scores, count), out);
  for_lanes<T>(count, [&](Lanes<T> lanes) { lanes.store(out, lanes.load(out) * scale); });
}

template <class T>
void log_softmax_row(const T* scores, Index count, T* out) {
  const T top = largest(scores, count);
  const T log_total = std::log(sum_exponentials(scores, count, top));
  for_lanes<T>(count, [&](Lanes<T> lanes) { lanes.store(out, (lanes.load(scores) - top) - log_total); });
}

template <class T>
T cross_entropy_row(const T* scores, Index count, Index target, T smoothing, RowSummary<T>& summary) {
  const T top = largest(scores, count);
  summary = {top, sum_exponentials(scores, count, top), 1};
  const T log_total = std::log(summary.total);
  const T plain = log_total - (scores[target] - top);
  if (smoothing == 0) return plain;
  const auto over_possible = [&](const auto& term) {
    return sum_over<T>(count, [&](Lanes<T> lanes) {
      const Vec<T> score = lanes.load(scores, kMinusInfinity<T>);
      return xsimd::select(score == Vec<T>(kMinusInfinity<T>), Vec<T>(T{0}), term(score));
    });
  };
  summary.possible = over_possible([](Vec<T>) { return Vec<T>(T{1}); });
  const T uniform = log_total - over_possible([&](Vec<T> score) { return score - top; }) / summary.possible;
  return (1 - smoothing) * plain + smoothing * uniform;
}

template <class T>
void cross_entropy_gradient_row(const T* scores, Index count, Index target, T smoothing, RowSummary<T> summary,
                                T cotangent, T* out) {
  const Vec<T> scale(cotangent / summary.total);
  const Vec<T> share(-cotangent * smoothing / summary.possible);
  for_lanes<T>(count, [&](Lanes<T> lanes) {
    __builtin_prefetch(scores + count + lanes.at, 0, 2);  // the next row
    const Vec<T> score = lanes.load(scores);
    const Vec<T> smoothed = xsimd::select(score == Vec<T>(kMinusInfinity<T>), Vec<T>(T{0}), share);
    lanes.store(out, fused_multiply_add(math::exp_of_negative<T>(score - summary.top), scale, smoothed));
  });
  out[target] -= cotangent * (1 - smoothing);
}

template <class T>
void softmax_rows(Index rows, Index width, const T* scores, T* out, bool logarithm) {
  for (Index at = 0; at < rows * width; at += width) {
    if (logarithm) {
      log_softmax_row(scores + at, width, out + at);
    } else {
      softmax_row(scores + at, width, out + at);
    }
  }
}

template <class T>
void softmax_gradient_rows(Index rows, Index width, const T* result, const T* in, T* out, bool logarithm) {
  for (; rows > 0; --rows, result += width, in += width, out += width) {
    const T total =
        logarithm ? sum_over<T>(width, [&](Lanes<T> lanes) { return lanes.load(in); }) : dot(result, in, width);
    for_lanes<T>(width, [&](Lanes<T> lanes) {
      lanes.store(out, logarithm ? lanes.load(in) - math::exp_of_negative(lanes.load(result)) * total
                                 : lanes.load(result) * (lanes.load(in) - total));
    });
  }
}

/// `summaries` may be null.
template <class T>
void cross_entropy_rows(const ClassRows<T>& r, T* losses, RowSummary<T>* summaries) {
  RowSummary<T> unused;
  for (Index row = 0; row < r.rows; ++row)
    losses[row] = cross_entropy_row(r.scores + row * r.classes, r.classes, r.targets[row], r.smoothing,
                                    summaries ? summaries[row] : unused);
}

template <class T>
void cross_entropy_gradient_rows(const ClassRows<T>& r, const RowSummary<T>* summaries, const T* cotangents, T* out) {
  for (Index row = 0; row < r.rows; ++row)
    cross_entropy_gradient_row(r.scores + row * r.classes, r.classes, r.targets[row], r.smoothing, summaries[row],
                               cotangents[row], out + row * r.classes);
}

}  // namespace SKIPGRAD_SET

SKIPGRAD_KERNEL(softmax_rows);
SKIPGRAD_KERNEL(softmax_gradient_rows);
SKIPGRAD_KERNEL(cross_entropy_rows);
SKIPGRAD_KERNEL(cross_entropy_gradient_rows);

}  // namespace skipgrad::detail
