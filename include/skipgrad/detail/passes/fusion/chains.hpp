#pragma once

// Finds the chains of nodes that can run as one program: see passes/fuse_rows.hpp.
//
// The schedule falls into segments at the ends of its loops. Within one, a node's depth counts the edges that cannot
// be fused on the longest way to it. Linked nodes of one depth then have no way between them that leaves their chain.

#include "skipgrad/detail/cpu/ops/kernel.hpp"
#include "skipgrad/detail/passes/schedule.hpp"
#include "skipgrad/detail/primitives/movement/strided.hpp"
#include "skipgrad/detail/primitives/movement/where.hpp"
#include "skipgrad/detail/primitives/product/small_matmul.hpp"

namespace skipgrad::detail {

/// What fusion asks of single nodes and edges.
class Fusing {
 public:
  explicit Fusing(const List<Placement>& placements) : placements_(placements) {}

  Value source(Value value) const { return placements_[value.id].source; }
  Value layout(Value value) const { return placements_[value.id].layout; }
  Value rows(Value node) const { return placements_[node.id].rows; }
  Value producer(Value value) const { return source(value).result(0); }

  /// The fewest row axes that a program with these rows can have.
  int least_axes(Value node) const {
    if (node.node().is_fold()) return node.node().row_axes;
    return layout(node) ? std::max(1, layout(node).rank()) : 1;
  }

  /// Of an expansion, the leading axes that it leaves alone; or else those that its input lacks.
  static int row_axes(Value node) {
    if (!node.is<Expand>()) return node.node().row_axes;
    const Shape& from = node.input(0).shape();
    return common_axes(from, is_shared(node) ? padded({}, from.rank()) : node.shape());
  }
  static bool is_shared(Value expansion) { return expansion.input(0).shape()[0] != expansion.shape()[0]; }

  /// Whether it can be a step of a program with at least this many row axes.
  static bool can_be_step(Value value, int axes) {
    const Node& node = value.node();
    const Traits& traits = node.op.traits();
    const bool is_plain = node.is_rowwise() && !node.is_mask && node.inner_frame == kNoId;
    const bool runs_on_few_rows = traits.entrywise || traits.rearranges || traits.fuses;
    if (!is_plain || !runs_on_few_rows || row_axes(value) < axes) return false;
    const auto fits = [&](Value v) {
      return v.bytes() > 0 && v.shape().from(row_axes(value)).size() * bytes_of(v.dtype()) <= kLargestRow;
    };
    const auto can_read = [&](const Operand& operand) {
      if (value.is<Expand>()) return is_real(value.dtype());
      return operand.read != Read::lookup && (operand.read != Read::rows || fits(operand.value));
    };
    if (!all_of(node.operands, can_read)) return false;
    return fits(value) && !execution_of(value).unsplit;
  }

  bool is_member(Value node) const {
    return source(node) == node && can_be_step(node, least_axes(node)) && !(node.is<Expand>() && is_shared(node));
  }

  /// Whether the node takes this operand's rows as their producer makes them.
  bool links(Value node, const Operand& operand) const {
    const Value from = producer(operand.value);
    const bool reads_rows = operand.read == Read::rows || node.is<Expand>();
    const bool runs_beside = from.frame() == node.frame() && from.node().phase == node.node().phase;
    return reads_rows && runs_beside && layout(from) == layout(node) && is_member(from) && is_member(node);
  }

  /// Whether it is an expansion that the program of `member` cannot broadcast, as it repeats some of that one's rows.
  /// Its own kernel can still be a step, which looks up the source of each row.
  bool is_looked_up(Value value, Value member) const {
    constexpr Index kShortestRow = 16;  // entries that are worth a lookup in each program that reads them
    const Node& node = value.node();
    if (!value.is<Expand>() || node.read(0) != Read::lookup || can_be_step(value, least_axes(member))) return false;
    const bool is_outside_loops = node.frame == kTopFrame && member.frame() == kTopFrame;
    return is_outside_loops && node.row_axes >= least_axes(member) && row_size(value) >= kShortestRow &&
           row_size(value) * bytes_of(value.dtype()) <= kLargestRow;
  }

  /// Whether the maker of an operand could run in the program of `member`, whatever that costs.
  bool can_join(const Operand& operand, Value member) const {
    const Value value = source(operand.value);
    const Node& node = value.node();
    if (is_filled(operand.value) || node.results.size() > 1) return false;
    if (!can_be_step(value, least_axes(member))) return is_looked_up(value, member);
    for (const Operand& own : node.operands) {
      const bool whole = is_whole(own.read) || (value.is<Expand>() && is_shared(value));
      if (whole && own.value.frame() != kTopFrame) return false;
    }
    return value.is<Expand>() || value.is<Fill>() || node.frame == member.frame();
  }

  /// Whether it could, and is cheap enough to run there again.
  bool can_repeat(const Operand& operand, Value member) const {
    const Value value = source(operand.value);
    if (!can_join(operand, member)) return false;
    const bool is_cheap = cost_of(value).effort == 0 && cost_of(value).flops <= row_size(value);
    return value.is<Expand>() || value.is<Fill>() || is_cheap || is_outer_product(value);
  }

 private:
  static constexpr Index kLargestRow = Index{64} << 10;  // bytes

  /// Whether rows that are not stored stand for zeros in it.
  bool is_filled(Value value) const {
    value = data_of(value);
    return value != source(value) && (value.is<ZeroFill>() || is_filled(last_input(value)));
  }

  const List<Placement>& placements_;
};

class ChainFinder {
 public:
  ChainFinder(const List<Scheduled>& order, const Fusing& fusing, const List<Placement>& placements)
      : order_(order), fusing_(fusing), spots_(placements.size()) {
    List<int> open{-1};
    segment_loops_.push_back(-1);
    for (int at = 0; at < std::ssize(order); ++at) {
      while (open.back() >= 0 && order[open.back()].body_end <= at) {
        open.pop_back();
        segment_loops_.push_back(open.back());
      }
      if (order[at].is_loop()) {
        segment_loops_.push_back(open.push_back(at));
      } else {
        place(order[at].node, placements[order[at].node.id]);
      }
    }
    while (sink_chains()) {
    }
  }

  /// Each in the order of the schedule.
  List<List<Value>> take() {
    List<List<Value>> chains;
    List<int> indices(spots_.size(), -1);
    for (const Scheduled& each : order_) {
      if (each.is_loop() || !fusing_.is_member(each.node)) continue;
      int& index = indices[chain_of(each.node)];
      if (index < 0) {
        index = static_cast<int>(chains.size());
        chains.push_back({});
      }
      chains[index].push_back(each.node);
    }
    return chains;
  }

 private:
  struct Spot {
    int segment = -1;
    int depth = 0;
    Id parent = kNoId;  // towards the node that stands for its chain, which has the chain's segment
  };

  Id chain_of(Value node) {
    Id at = node.id;
    while (spots_[at].parent != at) at = spots_[at].parent = spots_[spots_[at].parent].parent;
    return at;
  }

  bool is_inside(int inner, int outer) const { return outer < 0 || (outer <= inner && inner < order_[outer].body_end); }

  void place(Value node, const Placement& placement) {
    const Operands& sources = node.node().operands;
    Spot& spot = spots_[node.id] = {static_cast<int>(segment_loops_.size()) - 1, 0, node.id};
    const auto spot_of = [&](Value value) { return spots_[fusing_.producer(value).id]; };
    const Spot rows = placement.rows ? spot_of(placement.rows) : Spot{};
    int latest = std::max({0, rows.segment, placement.layout ? spot_of(placement.layout).segment : 0});
    for (const Operand& operand : sources) latest = std::max(latest, spot_of(operand.value).segment);
    // It goes as early as it can in its own loop; or into an earlier loop, to take a value as that is made.
    const int loop = segment_loops_.back();
    const auto takes_from_loop = [&](const Operand& operand) {
      return spot_of(operand.value).segment == latest && fusing_.links(node, operand) &&
             is_worth_a_step(operand.value) && is_inside(segment_loops_[latest], loop);
    };
    if (fusing_.is_member(node) || loop < 0) {
      spot.segment = latest;
      while (segment_loops_[spot.segment] != loop && !any_of(sources, takes_from_loop)) ++spot.segment;
    }
    if (rows.segment == spot.segment) spot.depth = rows.depth + 1;
    if (placement.layout && spot_of(placement.layout).segment == spot.segment)
      spot.depth = std::max(spot.depth, spot_of(placement.layout).depth + 1);
    for (const Operand& operand : sources) {
      const Spot from = spot_of(operand.value);
      if (from.segment == spot.segment)
        spot.depth = std::max(spot.depth, from.depth + (fusing_.links(node, operand) ? 0 : 1));
    }
    for (const Operand& operand : sources) {
      const Spot from = spot_of(operand.value);
      if (from.segment == spot.segment && from.depth == spot.depth)
        spots_[chain_of(fusing_.producer(operand.value))].parent = chain_of(node);
    }
  }

  /// A chain that only one other reads, in its phase, joins that. Returns whether any did.
  bool sink_chains() {
    constexpr Id kSeveral = -2;
    List<Id> readers(spots_.size(), kNoId);
    for (const Scheduled& each : order_) {
      if (each.is_loop()) continue;
      const Id reader = chain_of(each.node);
      for (const Operand& operand : each.node.node().operands) {
        const Value from = fusing_.producer(operand.value);
        const Node& own = each.node.node();
        const bool reads_saved = own.is_backward() && !own.is_mask && !from.node().is_backward();
        if (from.node().is_leaf() || chain_of(from) == reader || reads_saved) continue;
        const int own_loop = segment_loops_[spots_[chain_of(from)].segment];
        const int its_loop = segment_loops_[spots_[reader].segment];
        const bool can_move =
            fusing_.links(each.node, operand) &&
            (own_loop == its_loop || (is_inside(its_loop, own_loop) && is_worth_a_step(operand.value)));
        Id& known = readers[chain_of(from)];
        known = can_move && (known == kNoId || known == reader) ? reader : kSeveral;
      }
    }
    bool any = false;
    for (Id id = 0; id < std::ssize(readers); ++id) {
      if (readers[id] < 0) continue;
      spots_[id].parent = readers[id];
      any = true;
    }
    return any;
  }

  const List<Scheduled>& order_;
  const Fusing& fusing_;
  List<Spot> spots_;         // by node
  List<int> segment_loops_;  // the position of the loop around each segment, or -1
};

}  // namespace skipgrad::detail
