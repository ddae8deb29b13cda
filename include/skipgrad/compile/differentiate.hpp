#pragma once

// Reverse mode, from graph to graph. The backward pass is made of the same ops as the forward one, so it is packed,
// hoisted and planned like it.

#include "skipgrad/compile/carry_masks.hpp"
#include "skipgrad/compile/reach.hpp"
#include "skipgrad/ops/arithmetic.hpp"
#include "skipgrad/ops/deposit.hpp"
#include "skipgrad/ops/register.hpp"
#include "skipgrad/ops/sum.hpp"

namespace skipgrad::detail {

class GradientWalk {
 public:
  /// `wanted` picks the leaves whose gradients are needed. They are scaled by `weight`, if there is one.
  [[gnu::cold]] GradientWalk(Value loss, const NodeTest& wanted, Value weight)
      : loss_(loss), weight_(weight), end_(graph().size()) {
    if (loss.shape().size() != 1 || !is_real(loss.dtype())) {
      fail("backward", {"the first result must be one float or double, but it is ", loss.dtype(), loss.shape(),
                        ". Reduce it with mean or sum."});
    }
    const NodeSet varies =
        descendants(wanted, Edges::data, [](Value v) { return is_real(v.dtype()) && !v.node().form().constant; });
    active_ = ancestors([&](Value v) { return v == loss && varies[v.id]; }, Edges::data,
                        [&](Value v) { return varies[v.id]; });
    fine_.resize(active_.size());
    graph().backward_begin = end_;
    while (!walk()) {
    }
  }

  /// The nodes that add to the parameters' gradients.
  const List<Value>& sinks() const { return sinks_; }

  bool reaches(Value leaf) const { return active_[leaf.id]; }

  /// Empty if the loss cannot depend on the leaf.
  Value gradient_of(Value leaf) const { return cotangents_[leaf.id]; }

 private:
  /// A carry's cotangent is first taken to be live by whole rows. If that proves wrong, this returns false, and the
  /// next walk follows it entry by entry.
  [[gnu::cold]] bool walk() {
    cotangents_.assign(active_.size(), {});
    sinks_.clear();
    carries_.resize(active_.size());
    guessed_well_ = true;
    give(loss_, weight_ ? expand(weight_, loss_.shape()) : full(loss_.dtype(), loss_.shape(), 1));
    masks_.walk(
        end_, [&](Value value) { visit(value); },
        [&]() -> Closure<void()> {
          return [this, cotangents = cotangents_, sinks = sinks_] { cotangents_ = cotangents, sinks_ = sinks; };
        });
    return guessed_well_;
  }

  [[gnu::cold]] void visit(Value value) {
    if (!active_[value.id]) return;
    const Role role = value.node().role();
    const Value cotangent = cotangents_[value.id];
    if (role == Role::store) {
      begin_carry(value);
    } else if (role == Role::load) {
      end_carry(value);
    } else if (role == Role::close) {
      cotangents_[value.input(1).id] = cotangent;
    } else if (role == Role::leaf) {
      if (cotangent && slot_of(value)) sinks_.push_back(deposit(slot_of(value), cotangent));
    } else if (role != Role::sibling) {
      apply_rule(value);
    }
  }

  [[gnu::cold]] void give(Value to, Value gradient) {
    if (!gradient || !active_[to.id] || gradient.live() == kNone) return;
    gradient = restrict(sum_to(gradient, to.shape(), to.frame()), to.live());
    if (gradient.live() != kNone) cotangents_[to.id] = add_cotangents(cotangents_[to.id], gradient);
  }

  [[gnu::cold]] void apply_rule(Value value) {
    const Node& node = value.node();
    Backward back{.result = value, .cotangent = cotangents_[value.id]};
    Id id = value.id;
    do {
      back.cotangents.push_back(cotangents_[id++]);
    } while (id < end_ && graph().nodes[id].role() == Role::sibling);
    if (std::count(back.cotangents.begin(), back.cotangents.end(), Value{}) == std::ssize(back.cotangents)) return;
    for (const Value input : node.inputs) back.wanted.push_back(active_[input.id]);
    back.gradients.resize(node.inputs.size());
    node.op->differentiate(back);
    for (std::size_t i = 0; i < node.inputs.size(); ++i) give(node.inputs[i], back.gradients[i]);
    sinks_.append(back.side_effects);
  }

  /// Coarsens a mask to the shape in which a carry's is followed, and notes if that lost something.
  [[gnu::cold]] Mask fitted(Mask mask, Value store) {
    const Mask coarse = any_over(mask, store.shape(), mask_shape(store));
    if (!fits_left(shape_of(mask), mask_shape(store))) fine_[store.id] = 1, guessed_well_ = false;
    return coarse;
  }
  Shape mask_shape(Value store) const {
    return fine_[store.id] ? store.shape() : store.shape().before(store.node().form().row_axes);
  }

  /// The cotangent of a carry runs through the loop the other way.
  [[gnu::cold]] void begin_carry(Value store) {
    const Value at_end = cotangents_[store.id];
    const Mask live = masks_.begin(store, fitted(at_end ? at_end.live() : kNone, store), mask_shape(store));
    const Register& carry = carries_[store.id] =
        Register(at_end ? at_end : restrict(full(store.dtype(), store.shape(), 0), kNone), store.frame(),
                 !op_as<StoreRows>(store)->reverse, live);
    give(store.input(2), restrict(carry.load(), store.node().exact_rows));
  }

  [[gnu::cold]] void end_carry(Value load) {
    const Value store{load.node().store};
    const Register& carry = carries_[store.id];
    const Value from_body = cotangents_[load.id];
    const Mask used = from_body ? from_body.live() : kNone;
    const Mask passed = masks_.after_step(store) & ~store.node().exact_rows;
    const Value total = add_cotangents(from_body, restrict(carry.load(), passed & used));
    const Mask at_start = masks_.close(store, guessed_well_ ? fitted(passed | used, store) : kNone);
    give(load.input(0), carry.close(total, used, at_start));
  }

  Value loss_;
  Value weight_;
  Id end_;
  NodeSet active_;  // between a wanted leaf and the loss
  NodeSet fine_;    // stores whose cotangents' masks are finer than rows
  bool guessed_well_ = true;
  List<Value> cotangents_;
  List<Value> sinks_;
  List<Register> carries_;  // by store
  CarryMasks masks_;
};

}  // namespace skipgrad::detail
