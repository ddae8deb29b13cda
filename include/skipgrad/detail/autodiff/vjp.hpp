#pragma once

// Reverse mode, from graph to graph. The backward pass is made of the same ops as the forward one, so it is packed,
// hoisted and planned like it.

#include "skipgrad/detail/autodiff/carry_masks.hpp"
#include "skipgrad/detail/ir/reach.hpp"
#include "skipgrad/detail/primitives/control/steps.hpp"
#include "skipgrad/detail/primitives/custom/custom.hpp"
#include "skipgrad/detail/primitives/entrywise/arithmetic.hpp"
#include "skipgrad/detail/primitives/reduction/sum.hpp"

namespace skipgrad::detail {

/// What a GradientWalk adds to the graph.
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

/// A value with its cotangent.
using Seeds = List<Cotangents::Term>;

/// What the nodes of a gradient are for.
enum class Derivatives : std::uint8_t {
  first,     // a backward pass
  weighted,  // that of one part of a batch, scaled by its weight
  higher,    // a value that may be differentiated again, and so is made of basic ops alone
};

/// `grad` in a loop's body is that of one step, so it cannot pass through an op that belongs to another loop.
inline void require_within_open_loop(Value y) {
  const Node& node = y.node();
  const bool folds_steps = node.is_fold() && node.inner_frame != node.frame;
  const bool is_tied_to_its_loop =
      node.op.varies() || y.is<CustomGradient>() || y.is<MoveSteps>() || y.is<OpenCarry>() || folds_steps;
  if (is_tied_to_its_loop && !y.is<SumRows>() && !graph().encloses(scope().frame, y.frame())) {
    fail("grad", {"it is taken in a scan's body, but would pass through ", node.name(),
                  " outside it. Move that into the body."});
  }
}

/// Carries cotangents back from some outputs. It only adds nodes, and acts on nothing.
class GradientWalk {
 public:
  GradientWalk(const Seeds& seeds, const ValueTest& wanted, Derivatives derivatives)
      : masks_(sources_first()), derivatives_(derivatives) {
    const ValueSet varies = descendants(wanted, Edges::data, [](Value v) { return passes_gradient(v); });
    ValueSet is_seed(varies.size(), 0);
    for (const auto [output, cotangent] : seeds) is_seed[output.id] = varies[output.id];
    found_.reached =
        ancestors([&](Value v) { return is_seed[v.id]; }, Edges::data, [&](Value v) { return varies[v.id]; });
    mask_axes_.resize(varies.size());
    carries_.resize(varies.size());
    // A carry's cotangent is first taken to be live along the axes of its own mask. If that proves wrong, the next walk
    // follows it along more.
    do {
      cotangents_ = {static_cast<Id>(varies.size()), {}};
      found_.terms.clear();
      found_.side_effects.clear();
      guessed_well_ = true;
      for (const auto [output, cotangent] : seeds) give(output, cotangent);
      masks_.walk([&](Value value) { visit(value); },
                  [&]() -> Closure<void()> {
                    return [this, changes = cotangents_.changes(), terms = found_.terms.size(),
                            effects = found_.side_effects.size()] {
                      cotangents_.undo_all_but(changes);
                      found_.terms.resize(terms);
                      found_.side_effects.resize(effects);
                    };
                  });
    } while (!guessed_well_);
  }

  Cotangents take() { return std::move(found_); }

  /// Of a value that is no leaf. It is empty if there is none.
  Value cotangent(Value value) const { return cotangents_[value]; }

  /// Whether it is a carry or an input of a loop that is still being traced.
  static bool enters_open_loop(Value value) {
    return (value.is<LoadCarry>() || (value.is<MoveSteps>() && value.as<MoveSteps>().inward)) &&
           graph().encloses(value.frame(), scope().frame);
  }

  static bool passes_gradient(Value value) {
    return is_real(value.dtype()) && !value.node().is_constant() && !enters_open_loop(value);
  }

 private:
  /// Takes a fused op's cotangents through its definition.
  void follow_definition(const Backward& back) {
    const Op& op = back.result.node().op;
    const Id first = graph().size();
    const List<Value> results = op.kind->definition(op.attributes, back.result);
    const Id end = graph().size();
    found_.reached.resize(end);
    cotangents_.grow(end);
    for (Id id = first; id < end; ++id) {
      for (const Value source : sources_of({id}, Edges::data))
        found_.reached[id] |= found_.reached[source.id] && passes_gradient({id}) ? 1 : 0;
    }
    for (std::size_t i = 0; i < results.size(); ++i) give(results[i], back.cotangents[i]);
    for (Id id = end - 1; id >= first; --id) visit({id});
  }

  void visit(Value value) {
    if (!found_.reached[value.id] || value.index() > 0 || value.node().is_leaf() || !passes_gradient(value)) return;
    const At at(value.node().site);
    if (value.is<StoreCarry>()) return begin_carry(value);
    if (value.is<LoadCarry>()) return end_carry(value);
    if (!value.is<CloseCarry>()) return apply_rule(value);
    cotangents_.set(value.input(1), cotangents_[value]);
  }

  void give(Value to, Value gradient) {
    if (!gradient || !found_.reached[to.id] || gradient.live() == kNone) return;
    const Id frame = gradient_frame(to);
    for (Id part = partial_frame(gradient.frame(), frame); !graph().encloses(part, frame);
         part = partial_frame(gradient.frame(), frame))
      gradient = sum_of_chunks(sum_to(gradient, to.shape(), part), part);
    gradient = restrict(sum_to(gradient, to.shape(), frame), to.live());
    if (gradient.live() == kNone) return;
    if (to.node().is_leaf()) {
      found_.terms.push_back({to, gradient});
    } else {
      cotangents_.set(to, add_cotangents(cotangents_[to], gradient));
    }
  }

  /// A running total, as a fold would need the terms of all the chunks at once.
  static Value sum_of_chunks(Value term, Id loop) {
    const Frame frame = graph().frames[loop];
    const Carry total(full(term.dtype(), term.shape(), 0), loop, !frame.reverse, kAll);
    return total.close(total.load() + zero_fill(term), kAll, any_step(term.live(), loop, frame.parent));
  }

  void apply_rule(Value value) {
    const Node& node = value.node();
    Backward back{.result = value, .cotangent = cotangents_[value]};
    bool any = false;
    for (const Value result : node.results) any = back.cotangents.push_back(cotangents_[result]) || any;
    for (const Operand& operand : node.operands) back.wanted.push_back(found_.reached[operand.value.id]);
    if (!any || !contains(back.wanted, true)) return;
    if (!node.op.kind->gradient) fail_for_no_gradient(node.name());
    const Override<const MixedPrecision*> precision(scope().precision, node.precision);
    back.gradients.resize(node.operands.size());
    back.is_weighted = derivatives_ == Derivatives::weighted;
    if (derivatives_ == Derivatives::higher) require_within_open_loop(value);
    if (derivatives_ == Derivatives::higher && node.op.kind->definition) return follow_definition(back);
    node.op.kind->gradient(node.op.attributes, back);
    for (int i = 0; i < node.operands.size(); ++i) {
      const Value gradient = back.gradients[i];
      // What a fold sums has a gradient at each step, even if that is the same.
      const bool repeats = gradient && node.is_fold() && !graph().encloses(node.inner_frame, gradient.frame());
      give(value.input(i), repeats ? in_frame(gradient, node.inner_frame) : gradient);
    }
    found_.side_effects.append(back.side_effects);
  }

  /// Coarsens a mask to the shape in which a carry's is followed, and notes if that lost something.
  Mask fitted(Mask mask, Value store) {
    const Mask coarse = any_over(mask, store.shape(), mask_shape(store));
    if (!fits_left(shape_of(mask), mask_shape(store))) {
      mask_axes_[store.id] = shape_of(mask).rank();
      guessed_well_ = false;
    }
    return coarse;
  }
  Shape mask_shape(Value store) const {
    return store.shape().before(std::max(mask_axes_[store.id], masked_axes_of_carry(store)));
  }

  /// The cotangent of a carry runs through the loop the other way.
  void begin_carry(Value store) {
    const Value at_end = cotangents_[store];
    const Mask live = masks_.begin(store, fitted(at_end ? at_end.live() : kNone, store), mask_shape(store));
    const Carry& carry = carries_[store.id] =
        Carry(at_end ? at_end : restrict(full(store.dtype(), store.shape(), 0), kNone), store.frame(),
              !store.as<StoreCarry>().reverse, live);
    give(store.input(2), restrict(carry.load(), store.node().exact_rows));
  }

  void end_carry(Value load) {
    const Value store = load.node().store;
    const Carry& carry = carries_[store.id];
    const Value from_body = cotangents_[load];
    const Mask used = from_body ? from_body.live() : kNone;
    const Mask passed = masks_.after_step(store) & ~store.node().exact_rows;
    const Value total = add_cotangents(from_body, restrict(carry.load(), passed & used));
    const Mask at_start = masks_.close(store, guessed_well_ ? fitted(passed | used, store) : kNone);
    give(load.input(0), carry.close(total, used, at_start));
  }

  CarryMasks masks_;
  Derivatives derivatives_;
  Cotangents found_;
  List<int> mask_axes_;  // by store: the axes that its cotangent's mask has proved to need
  bool guessed_well_ = true;
  Undoable<Value> cotangents_;
  List<Carry> carries_;  // by store
};

/// The sum of a leaf's terms. It is empty if there is none.
inline Value total_cotangent(const Cotangents& cotangents, Value leaf) {
  Value total;
  for (const Cotangents::Term& term : cotangents.terms)
    total = term.leaf == leaf ? add_cotangents(total, term.value) : total;
  return total;
}

}  // namespace skipgrad::detail
