#pragma once

// Follows one axis downstream, to learn whether its entries are independent rows.

#include "skipgrad/detail/ir/axis_flow.hpp"
#include "skipgrad/detail/ir/reach.hpp"
#include "skipgrad/detail/primitives/movement/slice.hpp"
#include "skipgrad/detail/primitives/product/dead_terms.hpp"

namespace skipgrad::detail {

class RowFlow {
 public:
  /// Where the rows lie in a value: along a way, of which a reshape may have made them a part.
  struct Place {
    int way = -1;     // if the value does not depend on them, or has mixed them
    Index outer = 1;  // the size of what was merged in before them
    friend bool operator==(Place, Place) = default;
  };

  /// Follows an axis of `start` through the values `among`.
  RowFlow(Value start, int axis, const ValueSet& among)
      : rows_(start.shape()[axis]), places_(among.size()), has_mixed_(among.size(), 0) {
    places_[start.id] = {axis, 1};
    const List<Value> order = sources_first();
    for (bool changed = true; changed;) {  // a carry hands its rows to nodes that came before
      changed = false;
      for (const Value value : order) {
        if (value.id < std::ssize(among) && among[value.id] && value != start) changed = visit(value) || changed;
      }
    }
  }

  Place place(Value value) const { return places_[value.id]; }

  /// The values in which rows first meet.
  const List<Value>& mixers() const { return mixers_; }

 private:
  /// Returns whether the value's place is new.
  bool visit(Value value) {
    const Node& node = value.node();
    const Place before = places_[value.id];
    if (node.store) take(value, places_[node.store.id]);
    const int inputs = value.is<LeaveOutDead>() ? 1 : value.input_count();  // that only mends its first
    for (int i = 0; i < inputs && !node.is_mask; ++i) {
      const Value input = value.input(i);
      const bool is_read = node.read(i) != Read::none || input.node().is_sink();
      if (!is_read || input.id >= std::ssize(places_) || places_[input.id].way < 0) continue;
      const Place from = places_[input.id];
      if (const std::optional<Place> whole = moved_as_block(value, input, from)) {
        take(value, *whole);
        continue;
      }
      const Place found = moved(value, i, from);
      const bool is_reduced = node.remark.says == Remark::reduced && (node.remark.dropped & along_axis(from.way)) != 0;
      // A single row can be lost without meeting another, as by a squeeze.
      const bool is_lost = rows_ < 2 ? is_reduced : found.way < 0;
      const bool mixes = is_lost || (from.way < kFirstGap && mixes_along(value, i, from.way));
      if (!mixes) {
        take(value, found);
      } else if (value.index() == 0) {
        mix(value);
      }
    }
    return before.way < 0 && places_[value.id].way >= 0;
  }

  /// Where the rows go if an op lays whole batches end to end, or takes one out again, as for the two sides of a pair.
  std::optional<Place> moved_as_block(Value value, Value input, Place from) const {
    if (rows_ == 0 || extent(input.shape(), from.way) != from.outer * rows_) return std::nullopt;
    const Index size = extent(value.shape(), from.way);
    if (value.is<Slice>() && value.as<Slice>().axis == from.way) {
      const bool is_whole = size == rows_ && value.as<Slice>().start % rows_ == 0;
      return is_whole ? std::optional(Place{from.way, 1}) : std::nullopt;
    }
    if (!value.is<Concat>() || value.as<Concat>().axis != from.way) return std::nullopt;
    const Operands& parts = value.node().operands;
    const auto is_batch = [&](const Operand& part) { return part.value.shape()[from.way] == rows_; };
    return all_of(parts, is_batch) ? std::optional(Place{from.way, parts.size()}) : std::nullopt;
  }

  Place moved(Value value, int input, Place from) const {
    if (rows_ > 1 && value.node().op.traits().reshapes) {
      const Index before = value.input(0).shape().before(from.way).size() * from.outer;
      for (int axis = 0; axis < value.rank() && before > 0; ++axis) {
        const Index outer = value.shape().before(axis).size();
        if (before % outer == 0 && value.shape().before(axis + 1).size() % (before * rows_) == 0)
          return {axis, before / outer};
      }
      return {};
    }
    Place found;
    for_each_way(ways_of(value) & ~kAlongLoops, [&](int way) {
      if (found.way < 0 && (source_of(value, input, way) & along_axis(from.way)) != 0) found = {way, from.outer};
    });
    return found;
  }

  void take(Value value, Place found) {
    Place& own = places_[value.id];
    if (own.way < 0) own = found;
    if (found.way < 0 || own == found || rows_ < 2) return;
    mix(value);  // it has them along two ways, as scores for all pairs of rows do
  }

  void mix(Value value) {
    if (std::exchange(has_mixed_[value.id], 1) == 0) mixers_.push_back(value);
  }

  Index rows_;
  List<Place> places_;
  ValueSet has_mixed_;
  List<Value> mixers_;
};

}  // namespace skipgrad::detail
