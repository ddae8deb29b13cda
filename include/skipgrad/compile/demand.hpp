#pragma once

// Pushes demand upstream: which entries of each value does anything need? Demand only skips work.
//
// A value must not wait for a mask that waits for it. So values that feed a mask take only "early" demand, from masks
// that depend on no parameter; and what those early masks are made from takes none.

#include "skipgrad/compile/carry_masks.hpp"
#include "skipgrad/compile/reach.hpp"

namespace skipgrad::detail {

class DemandWalk {
 public:
  [[gnu::cold]] explicit DemandWalk(const List<Value>& roots)
      : backward_begin_(graph().backward_begin > 0 ? graph().backward_begin : graph().size()),
        needed_(needed_by(roots)),
        learned_(descendants([](Value v) { return slot_of(v) && !slot_of(v)->is_state; }, Edges::data_and_masks)),
        feeds_mask_(
            ancestors([&](Value v) { return needed_[v.id] && v.dtype() == DType::boolean; }, Edges::data_and_masks)),
        // Cotangents are live exactly where they are needed.
        exact_(descendants(
            [&](Value v) { return v.id >= backward_begin_ && (v.node().role() == Role::open || v.live() != kAll); },
            Edges::data)),
        demand_(graph().nodes.size(), kNone) {
    for (const Value root : roots) demand_[root.id] = kAll;
    for (Id id = static_cast<Id>(demand_.size()) - 1; id >= backward_begin_; --id) visit({id});
    carries_.walk(
        backward_begin_, [&](Value value) { visit(value); },
        [&]() -> Closure<void()> { return [this, saved = demand_] { demand_ = saved; }; });
  }

  List<Mask> take() { return std::move(demand_); }

 private:
  [[gnu::cold]] bool is_learned(Value value) {
    while (static_cast<Id>(learned_.size()) <= value.id) {  // a mask made by this walk
      bool any = false;
      for (const Value input : graph().nodes[learned_.size()].inputs) any = any || learned_[input.id];
      learned_.push_back(any ? 1 : 0);
    }
    return learned_[value.id];
  }

  [[gnu::cold]] Mask early(Mask mask) {
    return ignoring(mask, [&](Value atom) { return is_learned(atom); });
  }

  bool takes_none(Value value) const { return !needed_[value.id] || (feeds_mask_[value.id] && !learned_[value.id]); }

  [[gnu::cold]] void visit(Value value) {
    Mask& demand = demand_[value.id];
    if (takes_none(value)) {
      demand = kAll;
      return;
    }
    demand = exact_[value.id] ? kAll : feeds_mask_[value.id] ? early(demand) : demand;
    const Node& node = value.node();
    const Mask domain = demand & node.live;
    push_to_mask(value, node.live, demand);
    const bool carries = !exact_[value.id] && value.id < backward_begin_;
    if (node.role() == Role::sibling) {
      push(value, node.inputs[0], rows_of(value, domain, node.inputs[0].node().form().row_axes));
    } else if (carries && node.role() == Role::close) {
      if (!takes_none(node.inputs[1])) demand_[node.inputs[1].id] = domain;
    } else if (carries && node.role() == Role::store) {
      begin_carry(value, demand);
    } else if (carries && node.role() == Role::load) {
      end_carry(value, domain);
    } else {
      push_to_mask(value, node.exact_rows, kAll);
      for (int i = 0; i < std::ssize(node.inputs); ++i) {
        if (accepts(value, node.inputs[i])) push(value, node.inputs[i], needs(value, i, domain) & node.exact_rows);
      }
    }
  }

  [[gnu::cold]] static Mask rows_of(Value value, Mask mask, int axes) {
    return any_over(mask, value.shape(), value.shape().before(axes));
  }

  [[gnu::cold]] static Mask needs(Value value, int input, Mask domain) {
    const Form& form = value.node().form();
    if (const auto own = value.node().op->needs(value, input, domain)) return *own;
    if (form.aligned) return any_over(domain, value.shape(), value.input(input).shape());
    const bool same_rows = form.read(input) == Read::rows && form.role != Role::fold;
    return rows_of(value, domain, same_rows ? form.row_axes : 0);
  }

  /// The backward pass reads forward values only where it has a cotangent, and there they are demanded already.
  bool accepts(Value from, Value to) const {
    return !takes_none(to) && !exact_[to.id] && to.node().role() != Role::leaf &&
           (from.id < backward_begin_) == (to.id < backward_begin_);
  }

  [[gnu::cold]] void push(Value from, Value to, Mask mask) {
    if (!accepts(from, to)) return;
    // A computed choice between single features, as in where(x > 0, ...), seldom spares a whole row.
    if (to.rank() > 1)
      mask = ignoring(mask, [&](Value atom) { return trimmed(atom.shape()).rank() == to.rank() && is_learned(atom); });
    const Id inner = from.node().form().inner_frame;
    demand_[to.id] = demand_[to.id] | any_step(mask, inner == kNoId ? from.frame() : inner, to.frame());
  }

  [[gnu::cold]] void push_to_mask(Value value, Mask mask, Mask demand) {
    if (accepts(value, node_of(mask))) push(value, node_of(mask), any_over(demand, value.shape(), shape_of(mask)));
  }

  [[gnu::cold]] void begin_carry(Value store, Mask at_end) {
    const Form& form = store.node().form();
    const Mask needed =
        carries_.begin(store, rows_of(store, early(at_end), form.row_axes), store.shape().before(form.row_axes));
    push(store, store.input(2), needed & store.node().exact_rows);
    push_to_mask(store, store.node().exact_rows, needed);
  }

  [[gnu::cold]] void end_carry(Value load, Mask used) {
    const Value store{load.node().store};
    const Form& form = store.node().form();
    const Mask passed = carries_.after_step(store) & ~store.node().exact_rows;
    demand_[load.input(0).id] = carries_.close(store, early(passed) | rows_of(load, early(used), form.row_axes));
  }

  Id backward_begin_;
  NodeSet needed_;
  NodeSet learned_;  // depends on a parameter
  NodeSet feeds_mask_;
  NodeSet exact_;
  List<Mask> demand_;
  CarryMasks carries_;
};

}  // namespace skipgrad::detail
