#pragma once

// Follows axes through the ops, by where they came from and never by their sizes.
//
// A "way" is a bit of a Variation: an axis, the steps of a loop, or a gap. A gap is the place before an axis, and holds
// an axis of size 1 that a reshape has merged away, so that the reshape back finds it again.

#include <bit>

#include "skipgrad/detail/ir/mask_reductions.hpp"

namespace skipgrad::detail {

inline constexpr int kFirstGap = 48;
inline constexpr Variation kAlongLoops = along_axis(kFirstGap) - 1 - kAlongAxes;

constexpr Variation gap_before(int axis) { return along_axis(kFirstGap + axis); }

/// Calls `f(index)` for each bit that is set.
inline void for_each_way(Variation ways, Callback<void(int)> f) {
  for (; ways != 0; ways &= ways - 1) f(std::countr_zero(ways));
}

inline Variation loops_around(Value x) { return variation_of(x) & kAlongLoops; }

inline Variation axes_of(Value x) { return along_axes({0, x.rank()}); }

inline Variation ways_of(Value x) {
  return axes_of(x) | loops_around(x) | along_axes({kFirstGap, kFirstGap + x.rank() + 1});
}

/// The axes of size 1 or 0, along which no mask can be seen to vary.
inline Variation short_axes(Value x) {
  Variation ways = 0;
  for (int axis = 0; axis < x.rank(); ++axis) ways |= x.shape()[axis] < 2 ? along_axis(axis) : 0;
  return ways;
}

/// The axis of an input that an axis of the result runs along, if their sizes agree; or -1.
inline int source_axis(Value result, int input, int axis) {
  const Node& node = result.node();
  if (node.op.kind->source_axis) return node.op.kind->source_axis(node.op.attributes, result, input, axis);
  if ((node.read(input) != Read::rows || node.is_fold()) && !node.is_entrywise()) return -1;
  return axis < node.row_axes || result.input(input).rank() == result.rank() ? axis : -1;
}

/// Whether entries of the result depend on other places of an input along one of its axes.
inline bool mixes_along(Value result, int input, int axis) {
  const Node& node = result.node();
  if (node.op.kind->mixes) return node.op.kind->mixes(node.op.attributes, result, input, axis);
  const bool is_viewed = node.is_view() && input == result.input_count() - 1;
  if (is_viewed || node.is_entrywise() || node.op.traits().rearranges) return false;
  return axis >= node.row_axes;
}

/// The ways of the input of a reshape that one way of its result runs along.
inline Variation source_in_reshape(Value result, int way) {
  const Remark& remark = result.node().remark;
  const Shape& from = result.input(0).shape();
  const Shape& to = result.shape();
  int in_end = from.rank();
  int out_end = to.rank();
  Variation found = 0;
  const auto link = [&](Variation of_result, Variation of_input) {
    if ((of_result & along_axis(way)) != 0) found |= of_input;
  };
  const auto is_stated = [](Variation axes, int axis) { return (axes & along_axis(axis)) != 0; };
  const bool keeps_one_feature = remark.dropped == 0 && remark.added == 0 && is_real(result.dtype()) && in_end > 0 &&
                                 out_end > 0 && from[-1] == 1 && to[-1] == 1;
  if (keeps_one_feature) link(along_axis(--out_end), along_axis(--in_end));

  for (int in = 0, out = 0; in < in_end || out < out_end;) {
    const bool takes_one = in < in_end && from[in] == 1;
    const bool gives_one = out < out_end && to[out] == 1;
    link(gap_before(out), gap_before(in));
    if (in < in_end && is_stated(remark.dropped, in)) {
      ++in;
    } else if (out < out_end && is_stated(remark.added, out)) {
      ++out;
    } else if (in < in_end && out < out_end && from[in] == to[out]) {
      link(along_axis(out++), along_axis(in++));
    } else if (takes_one) {
      link(gap_before(out), along_axis(in++));
    } else if (gives_one) {
      link(along_axis(out++), gap_before(in));
    } else if (from.size() == 0) {
      break;
    } else {  // axes are merged or split
      const int first_in = in++;
      const int first_out = out++;
      while (from.before(in).size() != to.before(out).size())
        ++(from.before(in).size() < to.before(out).size() ? in : out);
      link(along_axes({first_out, out}) & ~short_axes(result),
           along_axes({first_in, in}) & ~short_axes(result.input(0)));
    }
  }
  return found;
}

/// The axis that a move into or out of a loop exchanges for the loop's steps.
inline int axis_of_steps(Value move) {
  int axis = 0;
  while (axis < move.rank() && source_axis(move, 0, axis) == axis) ++axis;
  return axis;
}

/// The ways of an input that one way of the result runs along. An axis that is broadcast or reduced has none.
inline Variation source_of(Value result, int input, int way) {
  const Node& node = result.node();
  const Value from = result.input(input);
  const bool enters_loop = node.op.traits().moves_steps && node.inner_frame == kNoId;
  const bool leaves_loop = node.op.traits().moves_steps && node.inner_frame != kNoId;
  if (enters_loop && along_axis(way) == along_steps(node.frame)) return along_axis(axis_of_steps(result));
  if (leaves_loop && way == axis_of_steps(result)) return along_steps(node.inner_frame) & loops_around(from);
  if ((along_axis(way) & kAlongLoops) != 0) return along_axis(way) & loops_around(from);

  if (node.op.traits().reshapes) return source_in_reshape(result, way);
  if ((node.remark.says == Remark::reduced) && (node.remark.added & along_axis(way)) != 0) return 0;
  if (way == kFirstGap) return result.rank() > 0 && source_of(result, input, 0) == along_axis(0) ? gap_before(0) : 0;
  if (way > kFirstGap) return (source_of(result, input, way - kFirstGap - 1) & kAlongAxes) << (kFirstGap + 1U);

  // A number that is read whole lines up with the right. What is read by rows, as the flags of a choice are, does not.
  const bool is_single_number = node.is_entrywise() && from.shape().size() == 1 && node.read(input) != Read::rows;
  const int axis = is_single_number ? way - result.rank() + from.rank() : source_axis(result, input, way);
  if (axis < 0 || axis >= from.rank()) return 0;
  const bool is_resized = from.shape()[axis] != result.shape()[way];
  return is_resized && (node.is_entrywise() || node.op.traits().repeats) ? 0 : along_axis(axis);
}

/// A value that another takes its axes from.
struct AxisSource {
  Value value;
  int input;       // or -1 if a remark names it, and its axes line up with the left
  Variation ways;  // of the reader, which it may serve
};

inline ShortList<AxisSource, kMaxOperands> axis_sources(Value x) {
  const Node& node = x.node();
  const Remark& remark = node.remark;
  constexpr Variation kAny = ~Variation{0};
  if (remark.says == Remark::mask_of) return {{remark.first, -1, kAny}};
  if (remark.says == Remark::logic) return {{remark.first, -1, kAny}, {remark.second, -1, kAny}};
  ShortList<AxisSource, kMaxOperands> sources;
  if (remark.says == Remark::masked || remark.says == Remark::derivative) sources.push_back({remark.first, -1, kAny});
  if (remark.says == Remark::carry) sources.push_back({remark.first, -1, remark.added});
  for (int i = node.is_view() ? x.input_count() - 1 : 0; i < x.input_count() && !node.is_mask; ++i) {
    const Value input = x.input(i);
    const bool is_read = node.read(i) != Read::none || input.node().is_sink();  // a final carry names its store
    if (is_read && !input.node().is_mask) sources.push_back({input, i, kAny});
  }
  return sources;
}

/// The ways of a source that some `ways` of its reader `x` run along.
inline Variation ways_in_source(Value x, const AxisSource& source, Variation ways) {
  Variation found = 0;
  for_each_way(ways & source.ways, [&](int way) {
    if (source.input >= 0) {
      found |= source_of(x, source.input, way);
    } else if (way >= x.rank() || extent(source.value.shape(), way) == x.shape()[way]) {
      found |= along_axis(way) & ways_of(source.value);
    }
  });
  return found;
}

struct WaysOf {
  Value value;
  Variation ways;
};

/// Follows ways of some values upstream, and returns those that it reaches of each value. `visit(value, ways)` sees
/// each of them once, and returns those to go on with.
inline List<Variation> follow_upstream(List<WaysOf> pending, Callback<Variation(Value, Variation)> visit = nullptr) {
  List<Variation> reached(graph().size(), 0);
  while (!pending.empty()) {
    const Value value = pending.back().value;
    Variation ways = pending.back().ways & ~reached[value.id];
    pending.pop_back();
    reached[value.id] |= ways;
    if (ways != 0 && visit) ways = visit(value, ways);
    if (ways == 0) continue;
    for (const AxisSource& source : axis_sources(value))
      pending.push_back({source.value, ways_in_source(value, source, ways)});
  }
  return reached;
}

}  // namespace skipgrad::detail
