#pragma once

// Connectionist temporal classification (Graves et al., 2006).

#include <limits>
#include <utility>

#include "skipgrad/nn/losses.hpp"
#include "skipgrad/ops/activations.hpp"
#include "skipgrad/ops/bounds.hpp"
#include "skipgrad/ops/branch.hpp"
#include "skipgrad/ops/exponentials.hpp"
#include "skipgrad/ops/extrema.hpp"
#include "skipgrad/ops/gather.hpp"
#include "skipgrad/ops/logic.hpp"
#include "skipgrad/ops/order.hpp"
#include "skipgrad/ops/scan.hpp"
#include "skipgrad/ops/softmax.hpp"

namespace skipgrad {

/// As in PyTorch.
struct CtcOptions {
  Reduction reduction = Reduction::mean;  ///< the mean divides each row's loss by its labels first, or by 1
  int blank = 0;                          ///< the class that stands for no label
  bool zero_infinity = false;             ///< a target too long for its frames gives 0, not infinity and a NaN gradient
};

namespace detail {

Value checked_count(const char* op, const char* what, Value count);

inline void require_frames(const char* op, const Shape& frames, int blank) {
  if (frames.rank() < 2) fail(op, {"the frames are ", frames, ", not [rows..., frames, classes]."});
  if (blank < 0 || blank >= frames[-1]) fail(op, {"the blank, ", blank, ", is outside 0 to ", frames[-1] - 1, "."});
}

}  // namespace detail

/// Minus the log-probability of `targets`, [rows..., labels], summed over its alignments with `log_probabilities`,
/// [rows..., frames, classes]. Their masks say which frames and labels there are, and may have holes. A row without a
/// live frame is dead, and one without a live label has an empty target. A live label must not be the blank.
template <detail::Real T>
Var<T> ctc_loss(const Var<T>& log_probabilities, const Var<int>& targets, const CtcOptions& options = {},
                Place place = caller()) {
  const detail::At at(place);
  constexpr T kInfinity = std::numeric_limits<T>::infinity();
  const Shape& shape = log_probabilities.shape();
  detail::require_frames("ctc_loss", shape, options.blank);
  const int axis = shape.rank() - 2;
  if (targets.rank() != axis + 1 || targets.shape().before(axis) != shape.before(axis))
    detail::fail("ctc_loss", {"frames of ", shape, " do not fit targets of ", targets.shape(), "."});
  if (const Shape one = targets.shape().with(-1, 1);
      targets.shape()[-1] == 0)  // an empty mask could not say what is live
    return ctc_loss(log_probabilities, masked(full(one, 0), full(one, false)), options);
  const Var<bool> rows = mask_of(log_probabilities, axis);
  const Var<int> given = masked(targets, rows);
  const Var<T> length = live_count(cast<T>(given), -1, true);

  // Place l of a carry holds the alignments that have given l labels: those that end in a blank, and in that label.
  const Shape places = targets.shape().with(-1, targets.shape()[-1] + 1);
  const auto shifted = [&](const auto& x, auto first) {
    return concat({masked(full(places.with(-1, 1), first), mask_of(x, axis)), slice(x, -1, 0, places[-1] - 1)}, -1);
  };
  const Var<int> labels = shifted(unmask(live_first(given, -1), options.blank), options.blank);
  const Var<T> unless_repeated = where(labels == shifted(labels, -1), -kInfinity, zeros<T>(places));
  const Var<T> frames(detail::scores_by_rows(log_probabilities));
  const Var<T> emitted = gather(frames, -1, expand(unsqueeze(labels, axis), shape.with(-1, places[-1])));
  const auto advance = [&](const std::pair<Var<T>, Var<T>>& ends, const std::pair<Var<T>, Var<T>>& frame) {
    const auto& [in_blank, in_label] = ends;
    const Var<T> onward = logaddexp(shifted(in_blank, -kInfinity), shifted(in_label, -kInfinity) + unless_repeated);
    return std::pair{std::pair{logaddexp(in_blank, in_label) + frame.first, logaddexp(in_label, onward) + frame.second},
                     std::tuple<>()};
  };
  const Var<T> none = full(places, -kInfinity);
  const auto [in_blank, in_label] = scan(std::pair{shifted(none, T{0}), none},
                                         std::pair{slice(frames, -1, options.blank, options.blank + 1), emitted},
                                         advance, {axis, false, {axis, axis}})
                                        .first;

  const Var<T> blanks(detail::checked_count("ctc_loss", "the count of blanks in a target",
                                            unmask(sum(cast<T>(given == options.blank), -1, true))));
  // Picking the place by a sum keeps the masks of the gradients in the loop to whole rows.
  const Var<T> unless_last = where(cast<T>(arange(places[-1])) == length, zeros<T>(places), -kInfinity);
  const Var<T> found = blanks - masked(logsumexp(logaddexp(in_blank, in_label) + unless_last, -1, true), rows);
  const Var<bool> is_hopeless = found == kInfinity;
  const Var<T> spoiled =
      scale_gradient(sum(sum(masked(frames, is_hopeless), axis), -1, true), std::numeric_limits<T>::quiet_NaN());
  const Var<T> losses =
      where(is_hopeless, options.zero_infinity ? zeros_like(found) : tanh(spoiled) + kInfinity, found);
  return Var<T>(detail::reduce_loss(
      squeeze(options.reduction == Reduction::mean ? losses / maximum(length, 1) : losses, -1), options.reduction));
}

/// The likeliest class of each live frame of `scores`, [rows..., frames, classes], without repeats and blanks. The
/// result is [rows..., frames], and each row's labels are its first entries: the others are dead.
template <detail::Real T>
Var<int> ctc_greedy_decode(const Var<T>& scores, int blank = 0, Place place = caller()) {
  const detail::At at(place);
  detail::require_frames("ctc_greedy_decode", scores.shape(), blank);
  const int axis = scores.rank() - 2;
  const auto keep_new = [&](const Var<int>& before, const Var<int>& best) {
    return std::pair{best, masked(best, best != before && best != blank)};
  };
  const Var<int> start = full(scores.shape().before(axis) + Shape{1}, blank);
  return live_first(squeeze(scan(start, argmax(scores, -1, true), keep_new, {axis, false, {axis}, {axis}}).second, -1),
                    -1);
}

}  // namespace skipgrad

#if SKIPGRAD_DEFINITIONS
#include "skipgrad/nn/ctc-inl.hpp"
#endif
