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

/// A RowSummary, with the sum of the weights of the possible classes.
template <class T>
struct WeightedSummary {
  static constexpr Index kSize = RowSummary<T>::kSize + 1;
  RowSummary<T> softmax;
  T weight;
};

template <class T>
struct WeightedRows {
  Index rows;
  Index classes;
  const T* scores;     // [rows, classes]
  const int* targets;  // [rows]
  const T* weights;    // [classes]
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

/// `term`, with 0 for the classes that are impossible.
template <class T>
Vec<T> if_possible(Vec<T> score, Vec<T> term) {
  return xsimd::select(score == Vec<T>(kMinusInfinity<T>), Vec<T>(T{0}), term);
}

/// Each row's loss against its target, and its weighted loss against all the possible classes alike.
template <class T>
void class_losses_rows(const WeightedRows<T>& r, T* losses, T* even_losses, WeightedSummary<T>* summaries) {
  for (Index row = 0; row < r.rows; ++row) {
    const T* scores = r.scores + row * r.classes;
    RowSummary<T>& softmax = summaries[row].softmax;
    losses[row] = cross_entropy_row(scores, r.classes, r.targets[row], T{0}, softmax);
    const auto over_possible = [&](const auto& term) {
      return sum_over<T>(r.classes, [&](Lanes<T> lanes) {
        const Vec<T> score = lanes.load(scores, kMinusInfinity<T>);
        return if_possible<T>(score, term(score, lanes.load(r.weights)));
      });
    };
    const T log_total = std::log(softmax.total);
    const auto loss = [&](Vec<T> score, Vec<T> weight) { return weight * (log_total - (score - softmax.top)); };
    softmax.possible = over_possible([](Vec<T> /*score*/, Vec<T> /*weight*/) { return Vec<T>(T{1}); });
    summaries[row].weight = over_possible([](Vec<T> /*score*/, Vec<T> weight) { return weight; });
    even_losses[row] = over_possible(loss) / softmax.possible;
  }
}

template <class T>
void class_losses_gradient_rows(const WeightedRows<T>& r, const WeightedSummary<T>* summaries, const T* cotangents,
                                const T* even_cotangents, T* out) {
  for (Index row = 0; row < r.rows; ++row, out += r.classes) {
    const T* scores = r.scores + row * r.classes;
    const RowSummary<T> softmax = summaries[row].softmax;
    const T share = even_cotangents[row] / softmax.possible;
    const Vec<T> scale((cotangents[row] + share * summaries[row].weight) / softmax.total);
    for_lanes<T>(r.classes, [&](Lanes<T> lanes) {
      const Vec<T> score = lanes.load(scores);
      const Vec<T> even = if_possible<T>(score, lanes.load(r.weights) * -share);
      lanes.store(out, fused_multiply_add(math::exp_of_negative<T>(score - softmax.top), scale, even));
    });
    out[r.targets[row]] -= cotangents[row];
  }
}

/// Adds what one row's even loss gives to the gradients of `count` weights.
template <class T>
void add_class_weights_gradient(const T* scores, Index count, RowSummary<T> softmax, T cotangent, T* out) {
  const T log_total = std::log(softmax.total);
  const T share = cotangent / softmax.possible;
  for_lanes<T>(count, [&](Lanes<T> lanes) {
    const Vec<T> score = lanes.load(scores);
    lanes.store(out, lanes.load(out) + if_possible<T>(score, (log_total - (score - softmax.top)) * share));
  });
}

}  // namespace SKIPGRAD_SET

SKIPGRAD_KERNEL(softmax_rows);
SKIPGRAD_KERNEL(softmax_gradient_rows);
SKIPGRAD_KERNEL(cross_entropy_rows);
SKIPGRAD_KERNEL(cross_entropy_gradient_rows);
SKIPGRAD_KERNEL(class_losses_rows);
SKIPGRAD_KERNEL(class_losses_gradient_rows);
SKIPGRAD_KERNEL(add_class_weights_gradient);

}  // namespace skipgrad::detail
