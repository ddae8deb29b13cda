#pragma once

// The loss of a recurrent neural network transducer (Graves, 2012).

#include "skipgrad/nn/ctc.hpp"
#include "skipgrad/ops/running.hpp"

namespace skipgrad {

/// As in torchaudio.
struct RnntOptions {
  Reduction reduction = Reduction::mean;  ///< over the live rows
  int blank = -1;                         ///< the class that stands for no label. A negative one counts from the end.
};

namespace detail {

/// Which places logits have at any frame, as [rows..., labels + 1].
Value live_places(Value logits);

/// The places of a transducer's lattice, each as [rows..., labels + 1].
struct LatticePlaces {
  Var<bool> is_used;
  Var<bool> is_last;
  Var<int> next_label;  // or the blank, after the last
};

/// `has_place` says which places the logits have. The first of them go with the row's live labels.
template <class T>
LatticePlaces lattice_places(const Var<bool>& has_place, const Var<int>& targets, int blank) {
  const Var<int> labels = live_first(targets, -1);
  const Var<T> length = live_count(cast<T>(targets), -1, true);
  const Var<T> spare = sum(cast<T>(has_place), -1, true) - length - 1;
  const auto count = [](const Var<bool>& flags) { return unmask(sum(cast<T>(flags), -1, true)); };
  const Var<T> moved = count(mask_of(targets) && !mask_of(labels));
  const auto must_be_zero = [](const char* what, const Var<T>& x) {
    return Var<T>(checked_count("rnnt_loss", what, x));
  };
  const Var<T> zero =
      must_be_zero("the count of labels that the logits have no place for", minimum(relu(-spare), length)) +
      must_be_zero(
          "the count of spare places beside a target that is not padded on the right (mask them in the logits)",
          relu(spare) * minimum(moved, 1)) +
      must_be_zero("the count of blanks in a target", count(targets == blank));

  const Var<T> before = cumsum(cast<T>(has_place), -1) - 1 + zero;
  const Var<int> and_blank = skipgrad::concat({unmask(labels, blank), full(targets.shape().with(-1, 1), blank)}, -1);
  return {has_place && before <= length, has_place && before == length, gather(and_blank, -1, cast<int>(relu(before)))};
}

}  // namespace detail

/// Minus the log-probability of `targets`, [rows..., labels], summed over its alignments with `logits`,
/// [rows..., frames, labels + 1, classes]. Their masks say which frames and labels there are, and may have holes. A row
/// without a live frame is dead. A live label must not be the blank.
template <detail::Real T>
Var<T> rnnt_loss(const Var<T>& logits, const Var<int>& targets, const RnntOptions& options = {},
                 Place place = caller()) {
  const detail::At at(place);
  const Shape& shape = logits.shape();
  const int axis = shape.rank() - 3;  // of the frames
  if (axis < 0 || targets.shape() != shape.before(axis) + Shape{std::max<Index>(0, shape[-2] - 1)} || shape[-2] == 0) {
    detail::fail("rnnt_loss", {"logits of ", shape, " do not fit targets of ", targets.shape(),
                               ". Those need [rows..., frames, labels + 1, classes] and [rows..., labels]."});
  }
  const int blank = options.blank < 0 ? options.blank + static_cast<int>(shape[-1]) : options.blank;
  detail::require_frames("rnnt_loss", shape, blank);
  const auto places =
      detail::lattice_places<T>(Var<bool>(detail::live_places(logits)), masked(targets, mask_of(logits, axis)), blank);

  // The sums over a frame's places subtract running totals. So they are in double, and minus infinity is only large.
  constexpr double kImpossible = -1e6;
  const Var<T> scores = log_softmax(masked(logits, unsqueeze(places.is_used, axis)), -1);
  const Var<int> next = expand(unsqueeze(unsqueeze(places.next_label, axis), -1), shape.with(-1, 1));
  // A path passes straight through a place that is not used. So the loop needs no flag for each place.
  const auto at_every_place = [&](const Var<T>& x, double fill) {
    return maximum(masked(unmask(cast<double>(x), fill), mask_of(logits, axis + 1)), kImpossible);
  };
  const Var<double> stays = at_every_place(select(scores, -1, blank), kImpossible);
  const Var<double> emits = at_every_place(squeeze(gather(scores, -1, next), -1), 0);

  const auto advance = [](const Var<double>& arriving, const std::pair<Var<double>, Var<double>>& frame) {
    const auto& [stay, emitted_before] = frame;
    return std::pair{logcumsumexp(arriving - emitted_before, -1) + emitted_before + stay, std::tuple<>()};
  };
  const Var<double> start = expand(cast<double>(arange(shape[-2])) * (10 * kImpossible), places.is_used.shape());
  const Var<double> ends =
      scan(start, std::pair{stays, cumsum(emits, -1) - emits}, advance, {axis, false, {axis}}).first;
  const Var<double> total = sum(ends * cast<double>(places.is_last), -1);
  const Var<double> losses = where(total <= kImpossible, std::numeric_limits<double>::infinity(), -total);
  return Var<T>(detail::reduce_loss(cast<T>(losses), options.reduction));
}

}  // namespace skipgrad

#if SKIPGRAD_DEFINITIONS
#include "skipgrad/nn/transducer-inl.hpp"
#endif
