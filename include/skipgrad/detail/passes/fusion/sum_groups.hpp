#pragma once

// Finds the sums over rows that can take in the chain before them: see passes/fuse_rows.hpp.
//
// The sums that read one chain become one program, whose only results they are. Two kinds of node of that chain are
// then never stored, but run in each program that reads them:
//
// - one that only those sums need, as the squares of a variance
// - a cheap one of a single full-size input, as a centred value. That input is read in its place, which costs no more.

#include "skipgrad/detail/passes/fusion/chains.hpp"
#include "skipgrad/detail/primitives/reduction/sum.hpp"

namespace skipgrad::detail {

class SumGroups {
 public:
  SumGroups() = default;
  SumGroups(const Compilation& compilation, const Fusing& fusing, const List<List<Value>>& chains)
      : facts_(compilation.placements.size()), is_summed_(chains.size(), 0) {
    for (int chain = 0; chain < std::ssize(chains); ++chain) {
      for (const Value member : chains[chain]) facts_[member.id].chain = chain;
    }
    const List<Scheduled>& order = compilation.schedule;
    Table known;
    for (const Scheduled& each : order) {
      if (!each.is_loop() && can_fuse(each.node)) add_sum(each.node, fusing, known);
    }
    if (groups.empty()) return;
    for (const Value root : compilation.graph.roots()) note_reader(fusing.source(root), kOutside, kMostRepeats);
    for (Index at = std::ssize(order) - 1; at >= 0; --at) {
      if (!order[at].is_loop()) visit(order[at].node, fusing, compilation.options.passes.recompute);
    }
  }

  bool is_grouped(Value node) const { return facts_[node.id].is_grouped; }
  bool is_unstored(Value node) const { return facts_[node.id].is_unstored; }

  List<List<Value>> groups;

 private:
  static constexpr int kUnread = -1;
  static constexpr int kOutside = -2;
  static constexpr int kMostRepeats = 3;  // nodes in a row that run again

  struct Facts {
    int chain = -1;
    int group = kUnread;  // of a sum; or the one that all its readers can run in, or kOutside
    int repeats = 0;      // the most nodes in a row after it that run again; kMostRepeats if it cannot itself
    bool is_grouped = false;
    bool is_unstored = false;
  };

  /// A single column is summed in another order. And a few rows would not pay for their sums' bookkeeping.
  static bool can_fuse(Value sum) {
    constexpr Index kFewestRows = 8;
    if (!sum.is<SumRows>() || sum.node().inner_frame != kTopFrame) return false;
    const Index width = row_size(sum, 0);
    return sum.shape().size() == width && width > 1 && sum.input(0).shape().size() >= kFewestRows * width;
  }

  /// No way leads from one sum to another of the same chain, as it would have to leave that chain and come back.
  void add_sum(Value sum, const Fusing& fusing, Table& known) {
    const Node& node = sum.node();
    const int chain = facts_[fusing.producer(sum.input(0)).id].chain;
    if (chain < 0 || !fusing.can_join(node.operands[0], sum)) return;
    Id& group = known.entry(join({sum.dtype(), sum.input(0).shape()}),
                            {chain, node.row_axes, fusing.rows(sum).id, fusing.layout(sum).id, node.is_backward()});
    if (group == kNoId) {
      group = static_cast<Id>(groups.size());
      groups.push_back({});
    }
    groups[group].push_back(sum);
    facts_[sum.id] = {.group = group, .is_grouped = true};
    is_summed_[chain] = 1;
  }

  static bool has_one_full_input(Value node) {
    int count = 0;
    for (const Operand& operand : node.node().operands) {
      if (operand.read == Read::none || is_whole(operand.read) || data_of(operand.value).is<Expand>()) continue;
      if (operand.value.bytes() > node.bytes()) return false;
      if (4 * operand.value.bytes() > node.bytes()) ++count;
    }
    return count == 1;
  }

  void note_reader(Value source, int group, int repeats) {
    Facts& facts = facts_[source.id];
    if (facts.is_grouped) return;
    facts.group = facts.group == kUnread || facts.group == group ? group : kOutside;
    facts.repeats = std::max(facts.repeats, repeats);
  }

  /// All its readers have been visited.
  void visit(Value node, const Fusing& fusing, bool recomputes) {
    Facts& facts = facts_[node.id];
    const bool is_member = facts.chain >= 0;
    const bool may_go = is_member && is_real(node.dtype()) && node.node().results.size() == 1;
    const bool moves = may_go && facts.group >= 0;
    const bool runs_again = may_go && !moves && recomputes && is_summed_[facts.chain] && facts.repeats < kMostRepeats &&
                            has_one_full_input(node);
    facts.is_unstored = moves || runs_again;
    const bool is_in_group = moves || facts.is_grouped;
    const Value runs_with = is_in_group ? groups[facts.group][0] : node;
    for (const Operand& operand : node.node().operands) {
      const bool takes_rows = (is_member || is_in_group) && operand.read == Read::rows;
      // Its cost must still follow its live rows.
      const Value own_rows = fusing.rows(fusing.source(operand.value));
      const Value rows = fusing.rows(runs_with);
      const bool is_as_fine = !own_rows || (rows && own_rows.rank() <= rows.rank());
      const bool can_move = takes_rows && is_in_group && own_rows == rows && fusing.can_join(operand, runs_with);
      const bool can_repeat = takes_rows && is_as_fine && fusing.can_repeat(operand, runs_with);
      const int repeats = runs_again ? facts.repeats + 1 : 0;
      note_reader(fusing.source(operand.value), can_move ? facts.group : kOutside, can_repeat ? repeats : kMostRepeats);
    }
  }

  List<Facts> facts_;     // by value
  List<char> is_summed_;  // by chain
};

}  // namespace skipgrad::detail
