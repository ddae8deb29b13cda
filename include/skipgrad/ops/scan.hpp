#pragma once

#include "skipgrad/graph/tree.hpp"
#include "skipgrad/ops/register.hpp"
#include "skipgrad/ops/steps.hpp"

namespace skipgrad {

struct ScanOptions {
  int axis = 1;  // of the steps, in the inputs and the outputs. The axes before it are rows.
  bool reverse = false;
};

namespace detail {

/// A loop while its body is traced.
class Loop {
 public:
  /// `steps` counts only when there are no inputs.
  [[gnu::cold]] Loop(const List<Value>& initial, const List<Value>& inputs, Index steps, ScanOptions options)
      : axis_(options.axis), outside_(graph().frame), restore_(graph().frame, graph().frame), initial_(initial) {
    if (!inputs.empty()) {
      const Shape& first = inputs[0].shape();
      axis_ = first.resolve(axis_, "scan");
      rows_ = first.before(axis_);
      steps = first[axis_];
    }
    if (steps < 0) fail("scan", {"a loop cannot take ", steps, " steps."});
    Graph& g = graph();
    const Frame around = g.frames[outside_];
    loop_ = static_cast<Id>(g.frames.size());
    g.frames.push_back(
        {outside_, around.depth + 1, steps, Shape{around.total_steps, steps}.size(), options.reverse, g.size()});
    g.frame = loop_;

    for (const Value x : inputs) {
      if (x.shape().before(axis_ + 1) != rows_ + Shape{steps}) {
        fail("scan", {"inputs of ", inputs[0].shape(), " and ", x.shape(), " must agree up to the steps, on axis ",
                      axis_, "."});
      }
      inputs_.push_back(step_of(x, axis_, loop_));
      running_ = running_ & step_mask(live_rows(x, axis_ + 1), axis_, loop_);
    }
    for (Value& x : inputs_) x = restrict(x, running_);
    for (const Value x : initial) {
      const Mask live = x.live() & running_for(x) & g.branch;
      registers_.push_back(
          {x, loop_, options.reverse, any_over(live, x.shape(), x.shape().before(row_axes_of(x.shape())))});
      carries_.push_back(restrict(registers_.back().load(), live));
    }
  }

  const List<Value>& carries() const { return carries_; }
  const List<Value>& inputs() const { return inputs_; }

  /// Returns the final carries. A carry's entry advances where it is live both before and after the body.
  [[gnu::cold]] List<Value> close(const List<Value>& next) const {
    if (next.size() != carries_.size())
      fail("scan", {"the body got ", carries_.size(), " carries but returned ", next.size(), "."});
    List<Value> finals;
    for (std::size_t i = 0; i < next.size(); ++i) {
      if (next[i].shape() != carries_[i].shape()) {
        fail("scan", {"carry ", i, " starts as ", carries_[i].shape(), " but the body returned ", next[i].shape(),
                      ". A carry keeps its shape: give its initial value the full one."});
      }
      finals.push_back(registers_[i].close(next[i], carries_[i].live() & next[i].live(), initial_[i].live()));
    }
    return finals;
  }

  /// Stacks the body's outputs, and leaves the loop.
  [[gnu::cold]] List<Value> leave(List<Value> outputs) const {
    for (Value& y : outputs) {
      const int axis = axis_ < 0 ? padded(y.shape(), y.rank() + 1).resolve(axis_, "scan") : std::min(axis_, y.rank());
      y = stack_steps(restrict(y, running_for(y)), axis, loop_);
    }
    graph().frame = outside_;
    return outputs;
  }

 private:
  /// A value that lacks some of the row axes runs while any row along them does.
  Mask running_for(Value x) const { return any_over(running_, rows_, rows_.before(common_axes(rows_, x.shape()))); }

  int axis_;
  Id outside_;
  Override<Id> restore_;
  Id loop_ = kNoId;
  Shape rows_;
  Mask running_ = kAll;  // at a step, the rows whose inputs are all live
  List<Value> initial_;
  List<Value> inputs_;
  List<Value> carries_;
  List<Register> registers_;
};

template <class Carry, class Returned>
auto finish_scan(const Loop& loop, const Carry& initial, const Returned& returned) {
  const auto& [next, outputs] = returned;
  static_assert(std::same_as<Traced<std::remove_cvref_t<decltype(next)>>, Traced<Carry>>,
                "skipgrad: a scan's body returns a pair: the next carry, of the initial carry's type, and the outputs");
  const List<Value> finals = loop.close(leaves_of(next));
  const List<Value> stacked = loop.leave(leaves_of(outputs));
  return std::pair{with_leaves(initial, finals), with_leaves(outputs, stacked)};
}

}  // namespace detail

/// Runs `body(carry, input) -> pair{carry, output}` along an axis of `inputs`, and returns the final carry and the
/// stacked outputs. All three are trees of Vars. At a row's dead step its carry passes through and its output is dead.
template <class Carry, class Inputs, class Body>
  requires(!std::is_arithmetic_v<Inputs>)
auto scan(const Carry& initial, const Inputs& inputs, Body&& body, ScanOptions options = {}) {
  const detail::Loop loop(detail::leaves_of(initial), detail::leaves_of(inputs), 0, options);
  return detail::finish_scan(
      loop, initial, body(detail::with_leaves(initial, loop.carries()), detail::with_leaves(inputs, loop.inputs())));
}

/// Runs `body(carry) -> pair{carry, output}` a fixed number of times.
template <class Carry, class Body>
auto scan(const Carry& initial, Index steps, Body&& body, ScanOptions options = {}) {
  const detail::Loop loop(detail::leaves_of(initial), {}, steps, options);
  return detail::finish_scan(loop, initial, body(detail::with_leaves(initial, loop.carries())));
}

}  // namespace skipgrad
