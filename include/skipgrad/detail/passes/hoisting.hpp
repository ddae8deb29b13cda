#pragma once

// Which nodes passes/schedule.hpp should leave in a loop, although they are on no cycle. Hoisting pays where many rows
// share a weight, or where a step has too little work for an instruction. It does not where it only sends a large value
// through memory once more. So a loop keeps:
//
//   a node that reduces a large value which the loop has in the cache, as it makes or reads it
//   a node that inflates small values to a large one, which only the loop reads

#include "skipgrad/detail/passes/compilation.hpp"
#include "skipgrad/detail/primitives/control/carry.hpp"

namespace skipgrad::detail {

/// Whether a value, with all its steps, is more than the caches hold for long.
inline bool is_large(Value value) {
  return Shape{graph().frames[value.frame()].total_steps, value.bytes()}.size() > Index{4} << 20;
}

/// A smaller value costs more in a loop's steps than it does in memory.
inline bool is_worth_a_step(Value value) { return value.bytes() >= Index{8} << 10; }

/// The loop just inside `scope` that is or holds `frame`, or kTopFrame if there is none.
inline Id loop_inside(Id scope, Id frame) {
  while (frame != kTopFrame && graph().frames[frame].parent != scope) frame = graph().frames[frame].parent;
  return frame;
}

class HoistingLimits {
 public:
  using SourcesOf = Callback<const List<Id>&(Id)>;

  explicit HoistingLimits(const List<Placement>& placements) : placements_(placements), spots_(placements.size()) {}

  /// Moves such nodes into their cycles. `order` has the strongly connected components of one scope, sources first.
  void keep_in_loops(List<List<Id>>& order, Id scope, SourcesOf sources_of) {
    survey(order, sources_of);
    for (int at = 0; at < std::ssize(order); ++at) {
      if (order[at].size() != 1 || !can_join_loop({order[at][0]})) continue;
      const Value node{order[at][0]};
      const int cycle = cycle_for(node);
      if (cycle == kNowhere || !runs_beside(node, {order[cycle][0]}, scope)) continue;
      const auto comes_in_time = [&](Id source) { return spots_[source].place <= cycle; };
      if (spots_[node.id].first_reader < cycle || !all_of(sources_of(node.id), comes_in_time)) continue;
      order[at].clear();
      order[cycle].push_back(node.id);
      spots_[node.id].place = cycle;
    }
    List<List<Id>> kept;
    for (List<Id>& component : order) {
      for (const Id id : component) forget({id});
      if (!component.empty()) kept.push_back(std::move(component));
    }
    order = std::move(kept);
  }

 private:
  static constexpr int kNowhere = -1;
  static constexpr int kNever = std::numeric_limits<int>::max();
  static constexpr Index kLeastRatio = 4;  // of the large value's size to the others'

  /// Positions in the order. What lies outside the scope comes before all of them.
  struct Spot {
    int place = kNowhere;
    int first_reader = kNever;
    int last_reader = kNowhere;
    bool is_read_by_cycle = false;                    // that first reader is one
    std::array<int, 2> in_cache{kNowhere, kNowhere};  // of a value, by phase: the last cycle that makes or reads it
  };

  Value source(const Operand& operand) const { return placements_[operand.value.id].source; }

  void survey(const List<List<Id>>& order, SourcesOf sources_of) {
    for (int at = 0; at < std::ssize(order); ++at) {
      const bool is_cycle = order[at].size() > 1;
      for (const Id id : order[at]) spots_[id] = {.place = at};
      for (const Id id : order[at]) {
        for (const Id read : sources_of(id)) {
          Spot& spot = spots_[read];
          if (spot.first_reader == kNever) spot.is_read_by_cycle = is_cycle;
          spot.first_reader = std::min(spot.first_reader, at);
          spot.last_reader = at;
        }
        if (!is_cycle) continue;
        const Node& node = Value{id}.node();
        for (const Value result : node.results) spots_[result.id].in_cache[node.is_backward() ? 1 : 0] = at;
        for (const Operand& operand : node.operands)
          spots_[source(operand).id].in_cache[node.is_backward() ? 1 : 0] = at;
      }
    }
  }

  void forget(Value node) {
    for (const Value result : node.node().results) spots_[result.id] = {};
    for (const Operand& operand : node.node().operands) spots_[source(operand).id] = {};
  }

  /// A weight that is larger than a row is best read once for all the steps.
  static bool can_join_loop(Value value) {
    const Node& node = value.node();
    const bool is_plain = node.is_rowwise() && !node.is_mask && node.inner_frame == kNoId && !is_carry_node(value);
    if (node.frame == kTopFrame || !is_plain || node.op.traits().moves_steps) return false;
    const auto is_weight = [&](const Operand& operand) {
      return is_whole(operand.read) && operand.value.shape().size() > row_size(value);
    };
    const auto reads_other_steps = [](const Operand& operand) { return operand.read == Read::history; };
    return !any_of(node.operands, is_weight) && !any_of(node.operands, reads_other_steps);
  }

  static bool runs_beside(Value node, Value member, Id scope) {
    const Id loop = loop_inside(scope, node.frame());
    return loop != kTopFrame && loop == loop_inside(scope, member.frame()) && node.node().phase == member.node().phase;
  }

  /// The position of the cycle in which a node would spare memory a large value, or kNowhere.
  int cycle_for(Value value) const {
    const Node& node = value.node();
    const auto dwarfs = [](Value big, Value other) {
      return is_large(big) && is_worth_a_step(big) && kLeastRatio * other.bytes() <= big.bytes();
    };
    for (const Operand& operand : node.operands) {
      const Value read = source(operand);
      const int cycle = spots_[read.id].in_cache[node.is_backward() ? 1 : 0];
      const bool reduces = all_of(node.results, [&](Value result) { return dwarfs(read, result); });
      if (cycle != kNowhere && reduces && read.frame() == node.frame) return cycle;
    }
    const Spot& spot = spots_[value.id];
    const bool inflates = all_of(node.operands, [&](const Operand& operand) { return dwarfs(value, operand.value); });
    return inflates && spot.is_read_by_cycle && spot.first_reader == spot.last_reader ? spot.first_reader : kNowhere;
  }

  const List<Placement>& placements_;
  List<Spot> spots_;  // by value
};

}  // namespace skipgrad::detail
