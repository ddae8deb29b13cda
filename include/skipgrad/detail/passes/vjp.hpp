#pragma once

// Reverse mode, from graph to graph. The backward pass is made of the same ops as the forward one, so it is packed,
// hoisted and planned like it.

#include "skipgrad/detail/ir/reach.hpp"
#include "skipgrad/detail/passes/carry_masks.hpp"
#include "skipgrad/detail/primitives/arithmetic.hpp"
#include "skipgrad/detail/primitives/sum.hpp"

namespace skipgrad::detail {

/// What `vjp` adds to the graph.
struct Cotangents {
  /// One use's share of a leaf's cotangent.
  struct Term {
    Value leaf;
    Value value;
  };

  ValueSet reached;  // between a wanted leaf and the output
  List<Term> terms;
  List<Value> side_effects;  // see Backward
};

class GradientWalk {
 public:
  SKIPGRAD_COLD GradientWalk(Value output, Value cotangent, const ValueTest& wanted) : masks_(sources_first()) {
    const ValueSet varies =
        descendants(wanted, Edges::data, [](Value v) { return is_real(v.dtype()) && !v.node().is_constant(); });
    found_.reached = ancestors([&](Value v) { return v == output && varies[v.id]; }, Edges::data,
                               [&](Value v) { return varies[v.id]; });
    mask_axes_.resize(varies.size());
    carries_.resize(varies.size());
    // A carry's cotangent is first taken to be live along the axes of its own mask. If that proves wrong, the next walk
    // follows it along more.
    do {
      cotangents_.assign(varies.size(), {});
      found_.terms.clear();
      found_.side_effects.clear();
      guessed_well_ = true;
      give(output, cotangent);
      masks_.walk([&](Value value) { visit(value); },
                  [&]() -> Closure<void()> {
                    return [this, cotangents = cotangents_, terms = found_.terms.size(),
                            effects = found_.side_effects.size()] {
                      cotangents_ = cotangents;
                      found_.terms.resize(terms);
                      found_.side_effects.resize(effects);
                    };
                  });
    } while (!guessed_well_);
  }

  Cotangents take() { return std::move(found_); }

 private:
  SKIPGRAD_COLD void visit(Value value) {
    if (!found_.reached[value.id] || value.index() > 0 || value.node().is_leaf()) return;
    if (value.is<StoreRows>()) return begin_carry(value);
    if (value.is<Load>()) return end_carry(value);
    if (value.is<Close>()) return void(cotangents_[value.input(1).id] = cotangents_[value.id]);
    apply_rule(value);
  }

  SKIPGRAD_COLD void give(Value to, Value gradient) {
    if (!gradient || !found_.reached[to.id] || gradient.live() == kNone) return;
    gradient = restrict(sum_to(gradient, to.shape(), to.frame()), to.live());
    if (gradient.live() == kNone) return;
    to.node().is_leaf() ? void(found_.terms.push_back({to, gradient}))
                        : void(cotangents_[to.id] = add_cotangents(cotangents_[to.id], gradient));
  }

  SKIPGRAD_COLD void apply_rule(Value value) {
    const Node& node = value.node();
    Backward back{.result = value, .cotangent = cotangents_[value.id]};
    bool any = false;
    for (const Value result : node.results) any = back.cotangents.push_back(cotangents_[result.id]) || any;
    if (!any) return;
    if (!node.op.kind->gradient) fail_for_no_gradient(node.name());
    for (const Operand& operand : node.operands) back.wanted.push_back(found_.reached[operand.value.id]);
    back.gradients.resize(node.operands.size());
    node.op.kind->gradient(node.op.attributes, back);
    for (int i = 0; i < node.operands.size(); ++i) give(value.input(i), back.gradients[i]);
    found_.side_effects.append(back.side_effects);
  }

  /// Coarsens a mask to the shape in which a carry's is followed, and notes if that lost something.
  SKIPGRAD_COLD Mask fitted(Mask mask, Value store) {
    const Mask coarse = any_over(mask, store.shape(), mask_shape(store));
    if (!fits_left(shape_of(mask), mask_shape(store)))
      mask_axes_[store.id] = shape_of(mask).rank(), guessed_well_ = false;
    return coarse;
  }
  SKIPGRAD_COLD Shape mask_shape(Value store) const {
    return store.shape().before(std::max(mask_axes_[store.id], masked_axes_of_carry(store)));
  }

  /// The cotangent of a carry runs through the loop the other way.
  SKIPGRAD_COLD void begin_carry(Value store) {
    const Value at_end = cotangents_[store.id];
    const Mask live = masks_.begin(store, fitted(at_end ? at_end.live() : kNone, store), mask_shape(store));
    const Register& carry = carries_[store.id] =
        Register(at_end ? at_end : restrict(full(store.dtype(), store.shape(), 0), kNone), store.frame(),
                 !store.as<StoreRows>().reverse, live);
    give(store.input(2), restrict(carry.load(), store.node().exact_rows));
  }

  SKIPGRAD_COLD void end_carry(Value load) {
    const Value store = load.node().store;
    const Register& carry = carries_[store.id];
    const Value from_body = cotangents_[load.id];
    const Mask used = from_body ? from_body.live() : kNone;
    const Mask passed = masks_.after_step(store) & ~store.node().exact_rows;
    const Value total = add_cotangents(from_body, restrict(carry.load(), passed & used));
    const Mask at_start = masks_.close(store, guessed_well_ ? fitted(passed | used, store) : kNone);
    give(load.input(0), carry.close(total, used, at_start));
  }

  CarryMasks masks_;
  Cotangents found_;
  List<int> mask_axes_;  // by store: the axes that its cotangent's mask has proved to need
  bool guessed_well_ = true;
  List<Value> cotangents_;
  List<Register> carries_;  // by store
};

/// Carries a cotangent of `output` back to the leaves that `wanted` picks. It only adds nodes, and acts on nothing.
SKIPGRAD_FUNC Cotangents vjp(Value output, Value cotangent, const ValueTest& wanted) {
  const Override<Phase> phase(graph().phase, Phase::backward);
  return GradientWalk(output, cotangent, wanted).take();
}

}  // namespace skipgrad::detail
