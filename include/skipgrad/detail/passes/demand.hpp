#pragma once

// Pushes demand upstream: which entries of each value does anything need? Demand only skips work.
//
// A value must not wait for a mask that waits for it. So values that feed a mask take only "early" demand, from masks
// that depend on no parameter; and what those early masks are made from takes none.
//
// Before:
//   %2 = argument : float[4, 3]
//   %3 = argument{position=1} : bool[4]
//   %4 = tanh(%2) : float[4, 3] {rows=1}
//   %5 = exp(%4) : float[4, 3] {rows=1}
//   %6 = masked(%5) : float[4, 3] {live=%3}
//   outputs {results=[%6]}
// After:
//   %2 = argument : float[4, 3]
//   %3 = argument{position=1} : bool[4]
//   %4 = tanh(%2) : float[4, 3] {rows=1}  # demand %3
//   %5 = exp(%4) : float[4, 3] {rows=1}  # demand %3
//   %6 = masked(%5) : float[4, 3] {live=%3}
//   outputs {results=[%6]}

#include "skipgrad/detail/autodiff/carry_masks.hpp"
#include "skipgrad/detail/passes/compilation.hpp"
#include "skipgrad/detail/primitives/indexing/gather.hpp"

namespace skipgrad::detail {

class DemandWalk {
 public:
  explicit DemandWalk(Analyses& analyses)
      : order_(analyses.order()),
        needed_(analyses.needed()),
        learned_(descendants([](Value v) { return is_parameter(v); }, Edges::data_and_masks)),
        feeds_mask_(
            ancestors([&](Value v) { return needed_[v.id] && v.dtype() == DType::boolean; }, Edges::data_and_masks)),
        // Cotangents are live exactly where they are needed.
        exact_(descendants([](Value v) { return v.node().is_backward() && (v.is<OpenCarry>() || v.live() != kAll); },
                           Edges::data)),
        demand_(graph().size(), kNone),
        carry_axes_(graph().size(), 0),
        carries_(in_phase(Phase::forward)) {
    // But one that repeats a smaller one, or that a loop carries past dead steps, is live on more than is read.
    for (Id id = 0; id < std::ssize(exact_); ++id) {
      if (exact_[id] && (data_of({id}).is<Expand>() || data_of({id}).is<Fill>() || Value{id}.is<LoadCarry>()))
        exact_[id] = 0;
    }
  }

  /// Returns the demand on each value.
  List<Mask> run() {
    for (const Value root : graph().roots()) demand_.set(root, kAll);
    for (List<Value> backward = in_phase(Phase::backward); !backward.empty(); backward.pop_back())
      visit(backward.back());
    carries_.walk(
        [&](Value value) { visit(value); },
        [&]() -> Closure<void()> { return [this, changes = demand_.changes()] { demand_.undo_all_but(changes); }; });
    return demand_.items();
  }

 private:
  List<Value> in_phase(Phase phase) const {
    List<Value> values;
    for (const Value value : order_) {
      if (value.node().phase == phase) values.push_back(value);
    }
    return values;
  }

  bool is_learned(Value value) {
    while (std::ssize(learned_) <= value.id) {  // a mask made by this walk
      bool any = false;
      for (const Value source : sources_of({static_cast<Id>(learned_.size())}, Edges::data))
        any = any || learned_[source.id];
      learned_.push_back(any ? 1 : 0);
    }
    return learned_[value.id];
  }

  Mask early(Mask mask) {
    return ignoring(mask, [&](Value atom) { return is_learned(atom); });
  }

  bool takes_none(Value value) const { return !needed_[value.id] || (feeds_mask_[value.id] && !learned_[value.id]); }

  /// The mask of a gather's gradient. A forward product reads that gradient's zeros in place of this mask, and so does
  /// not demand it. But the product's own gradient reads it.
  static bool marks_picks(Value value) {
    return value.dtype() == DType::boolean && value.is<MoveByIndex>() && value.as<MoveByIndex>().scatters;
  }

  void visit(Value value) {
    if (takes_none(value)) return demand_.set(value, kAll);
    if (exact_[value.id] || marks_picks(value)) demand_.set(value, kAll);
    if (feeds_mask_[value.id]) demand_.set(value, early(demand_[value]));
    const Mask demand = demand_[value];
    const Node& node = value.node();
    const Mask domain = demand & node.live;
    push_to_mask(value, node.live, demand);
    const bool carries = !exact_[value.id] && !node.is_backward();
    if (value.index() > 0) {
      push(value, value.result(0), rows_of(value, domain, node.row_axes));
    } else if (carries && value.is<CloseCarry>()) {
      if (!takes_none(value.input(1))) demand_.set(value.input(1), domain);
    } else if (carries && value.is<StoreCarry>()) {
      begin_carry(value, demand);
    } else if (carries && value.is<LoadCarry>()) {
      end_carry(value, domain);
    } else {
      push_to_mask(value, node.exact_rows, kAll);
      for (int i = 0; i < node.operands.size(); ++i) {
        if (accepts(value, value.input(i)))
          push(value, value.input(i), needs(value, i, domain) & node.exact_rows_of(i));
      }
    }
  }

  static Mask rows_of(Value value, Mask mask, int axes) {
    return any_over(mask, value.shape(), value.shape().before(axes));
  }

  static Mask needs(Value value, int input, Mask domain) {
    const Node& node = value.node();
    if (const auto own = node.own_needs(input, domain)) return *own;
    if (node.is_entrywise()) return any_over(domain, value.shape(), value.input(input).shape());
    const bool same_rows = node.read(input) == Read::rows && !node.is_fold();
    return rows_of(value, domain, same_rows ? node.row_axes : 0);
  }

  /// The backward pass reads forward values only where it has a cotangent, and there they are demanded already.
  bool accepts(Value from, Value to) const {
    return !takes_none(to) && !exact_[to.id] && !to.node().is_leaf() && from.node().phase == to.node().phase;
  }

  void push(Value from, Value to, Mask mask) {
    if (!accepts(from, to)) return;
    // A computed choice between single features, as in where(x > 0, ...), seldom spares a whole row.
    if (to.rank() > 1)
      mask = ignoring(mask, [&](Value atom) { return trimmed(atom.shape()).rank() == to.rank() && is_learned(atom); });
    const Id inner = from.node().inner_frame;
    demand_.set(to, demand_[to] | any_step(mask, inner == kNoId ? from.frame() : inner, to.frame()));
  }

  void push_to_mask(Value value, Mask mask, Mask demand) {
    if (accepts(value, value_of(mask))) push(value, value_of(mask), any_over(demand, value.shape(), shape_of(mask)));
  }

  void begin_carry(Value store, Mask at_end) {
    const Node& node = store.node();
    const int axes = carry_axes_[store.id] =
        std::min(node.row_axes, std::max(masked_axes_of_carry(store), shape_of(at_end).rank()));
    const Mask needed = carries_.begin(store, rows_of(store, early(at_end), axes), store.shape().before(axes));
    push(store, store.input(2), needed & node.exact_rows);
    push_to_mask(store, node.exact_rows, needed);
  }

  void end_carry(Value load, Mask used) {
    const Value store = load.node().store;
    const Node& node = store.node();
    const Mask passed = carries_.after_step(store) & ~node.exact_rows;
    demand_.set(load.input(0),
                carries_.close(store, early(passed) | rows_of(load, early(used), carry_axes_[store.id])));
  }

  const List<Value>& order_;
  const ValueSet& needed_;
  ValueSet learned_;  // depends on a parameter
  ValueSet feeds_mask_;
  ValueSet exact_;
  Undoable<Mask> demand_;
  List<int> carry_axes_;  // by store: those along which its demand is followed
  CarryMasks carries_;
};

inline void find_demand(Compilation& compilation) { compilation.demand = DemandWalk(compilation.analyses).run(); }

}  // namespace skipgrad::detail
