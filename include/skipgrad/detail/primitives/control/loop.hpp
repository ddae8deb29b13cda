#pragma once

#include <vector>

#include "skipgrad/detail/ir/axis_classes.hpp"
#include "skipgrad/detail/primitives/control/carry.hpp"
#include "skipgrad/detail/primitives/control/steps.hpp"
#include "skipgrad/detail/primitives/product/linear.hpp"

namespace skipgrad::detail {

struct LoopOptions {
  int axis = 1;
  bool reverse = false;
  // For each carry and output, how many of its leading axes are rows. Empty leaves that to the body.
  std::vector<int> carry_row_axes{};
  std::vector<int> output_row_axes{};
  Mask steps = kAll;  // [steps]: those that run at all
};

/// Checks a loop's inputs, resolves their `axis`, and returns its size. `steps` counts only when there are no inputs.
inline Index count_steps(const List<Value>& inputs, Index steps, int& axis) {
  if (inputs.empty() && steps < 0) fail("scan", {"a loop cannot take ", steps, " steps."});
  if (inputs.empty()) return steps;
  const Shape& first = inputs[0].shape();
  axis = first.resolve(axis, "scan");
  for (const Value x : inputs) {
    if (x.shape().before(axis + 1) != first.before(axis + 1))
      fail("scan", {"inputs of ", first, " and ", x.shape(), " must agree up to the steps, on axis ", axis, "."});
  }
  return first[axis];
}

/// Where the steps go in an output that has this shape at each of them.
inline int stacked_axis(const Shape& output, int axis) {
  return axis < 0 ? padded(output, output.rank() + 1).resolve(axis, "scan") : std::min(axis, output.rank());
}

/// Starts a loop inside the open one, and returns it.
inline Id open_loop(Index steps, bool reverse) {
  Graph& g = graph();
  const Frame around = g.frames[scope().frame];
  g.frames.push_back({scope().frame, around.depth + 1, steps, Shape{around.total_steps, steps}.size(), reverse});
  return scope().frame = static_cast<Id>(g.frames.size()) - 1;
}

/// A loop while its body is traced.
class Loop {
 public:
  /// The steps and the axis are as `count_steps` gives them.
  Loop(const List<Value>& initial, const List<Value>& inputs, Index steps, const LoopOptions& options)
      : axis_(options.axis),
        outside_(scope().frame),
        restore_(scope().frame, scope().frame),
        initial_(initial),
        stacked_(inputs),
        before_{graph().updates, graph().effects, tracer().two_readings.size(), tracer().random_ops} {
    if (!inputs.empty()) rows_ = inputs[0].shape().before(axis_);
    Graph& g = graph();
    loop_ = open_loop(steps, options.reverse);
    running_ = step_mask(options.steps, 0, loop_);

    for (const Value x : inputs) {
      inputs_.push_back(step_of(x, axis_, loop_));
      running_ = running_ & step_mask(live_rows(x, axis_ + 1), axis_, loop_);
    }
    for (Value& x : inputs_) x = restrict(x, running_);
    g.frames[loop_].running = running_for(0);
    carry_rows_ = stated_or_guessed("carry_row_axes", options.carry_row_axes, initial);
    for (const Value x : initial) add_carry(x, running_for(carry_rows_[carries_.size()]));
  }

  /// For a loop with no inputs, whose first carry alone says which rows are still `running`, and advances in just
  /// those. Adds carries that exist only in those rows. The loop may then stop once there is none.
  void carry_while(Mask running, const List<Value>& initial) {
    loop_carries_.front().let_end_loop();
    for (const Value x : initial) {
      initial_.push_back(x);
      carry_rows_.push_back(0);
      add_carry(x, running);
    }
  }

  const List<Value>& carries() const { return carries_; }
  const List<Value>& inputs() const { return inputs_; }

  /// How many leading axes of each carry are rows. The body's `next` carries tell for an axis of size 1, which fits
  /// any.
  List<int> carry_row_axes(const List<Value>& next, bool are_stated) const {
    List<int> counts = carry_rows_;
    for (std::size_t i = 0; i < counts.size() && !are_stated; ++i) {
      const auto meets_rows = [&](int axis) {
        const List<Variation> reached = follow_upstream(
            {{next[i], along_axis(axis)}},
            [&](Value value, Variation ways) { return value.node().remark.says == Remark::carry ? 0 : ways; });
        const auto is_met = [&](Value x) { return (reached[x.id] & along_axis(axis)) != 0; };
        return any_of(inputs_, is_met);
      };
      while (counts[i] > 0 && rows_[counts[i] - 1] == 1 && !meets_rows(counts[i] - 1)) --counts[i];
    }
    return counts;
  }

  void check_shapes(const List<Value>& next) const {
    if (next.size() != carries_.size())
      fail("scan", {"the body got ", carries_.size(), " carries but returned ", next.size(), "."});
    for (std::size_t i = 0; i < next.size(); ++i) {
      if (next[i].shape() != carries_[i].shape()) {
        fail("scan", {"carry ", i, " starts as ", carries_[i].shape(), " but the body returned ", next[i].shape(),
                      ". A carry keeps its shape: give its initial value the full one."});
      }
    }
  }

  /// Settles which axes are rows, once the body has given these. If sizes misled it about a carry, it corrects the
  /// options, takes back what the body did, and returns false: the body must be traced again, in a new Loop.
  bool settle_rows(const List<Value>& next, const List<Value>& outputs, LoopOptions& options) {
    check_shapes(next);
    output_rows_ = stated_or_guessed("output_row_axes", options.output_row_axes, outputs);
    const bool is_stated = !options.carry_row_axes.empty() && !options.output_row_axes.empty();
    if (is_stated || shape_of(running_).rank() == 0) return true;
    AxisClasses classes;
    for (std::size_t i = 0; i < next.size(); ++i) {
      for (int axis = 0; axis < next[i].rank(); ++axis) classes.link(next[i], axis, carries_[i], axis);
    }
    Graph& g = graph();
    if (options.carry_row_axes.empty()) {
      const List<int> guessed = carry_rows_;
      follow_rows(classes, "carry", carries_, carry_rows_);
      if (carry_rows_ != guessed) {
        options.carry_row_axes.assign(carry_rows_.begin(), carry_rows_.end());
        g.updates = before_.updates;
        g.effects = before_.effects;
        tracer().two_readings.resize(before_.two_readings);
        tracer().random_ops = before_.random_ops;
        return false;
      }
    }
    for (std::size_t i = 0; i < next.size(); ++i) {
      for (int axis = 0; axis < carry_rows_[i]; ++axis) classes.link(carries_[i], axis, stacked_[0], axis);
    }
    if (options.output_row_axes.empty()) follow_rows(classes, "output", outputs, output_rows_);
    return true;
  }

  /// Returns the final carries. A carry's entry advances where it is live both before and after the body.
  List<Value> close(const List<Value>& next) const {
    List<Value> finals;
    for (std::size_t i = 0; i < next.size(); ++i) {
      finals.push_back(loop_carries_[i].close(next[i], carries_[i].live() & next[i].live(), initial_[i].live()));
    }
    return finals;
  }

  /// Stacks the body's outputs, and leaves the loop.
  List<Value> leave(List<Value> outputs) const {
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      Value& y = outputs[i];
      y = stack_steps(restrict(y, running_for(output_rows_[i])), stacked_axis(y.shape(), axis_), loop_);
    }
    scope().frame = outside_;
    return outputs;
  }

 private:
  /// What the trace held before the body.
  struct Effects {
    List<StateUpdate> updates;
    List<Value> effects;
    std::size_t two_readings;
    int random_ops;
  };

  void add_carry(Value initial, Mask running) {
    const Shape shape = initial.shape();
    const Mask live = initial.live() & running & scope().branch;
    const Mask loaded = any_over(live, shape, shape.before(row_axes_of(shape)));
    loop_carries_.push_back({initial, loop_, graph().frames[loop_].reverse, loaded});
    const Value carry = restrict(loop_carries_.back().load(), live);
    const Variation ways = along_axes({0, carry_rows_[carries_.size()]}) | along_steps(loop_);
    carries_.push_back(inputs_.empty() ? carry
                                       : alias(carry, {.says = Remark::carry, .first = inputs_[0], .added = ways}));
  }

  /// A value that lacks some of the row axes runs while any row along them does.
  Mask running_for(int row_axes) const { return any_over(running_, rows_, rows_.before(row_axes)); }

  /// How many row axes each value has. The guess is as many as its sizes allow.
  List<int> stated_or_guessed(const char* option, const std::vector<int>& stated, const List<Value>& values) const {
    if (!stated.empty() && stated.size() != values.size())
      fail("scan", {option, " has ", stated.size(), " numbers for ", values.size(), " Vars."});
    List<int> counts;
    for (const Value x : values) {
      const int most = common_axes(rows_, x.shape());
      const int count = counts.push_back(stated.empty() ? most : stated[counts.size()]);
      if (count < 0 || count > most)
        fail("scan",
             {option, " says ", count, ", but ", x.shape(), " starts with ", most, " of the row axes ", rows_, "."});
    }
    return counts;
  }

  /// Lowers each guess to the first axis that runs along something other than those rows.
  void follow_rows(AxisClasses& classes, const char* kind, const List<Value>& values, List<int>& counts) const {
    List<Value> known = stacked_;
    for (Id id = 0; id < graph().size(); ++id) {  // a layer's features are no rows either
      if (Value{id}.is<Matmul>() && slot_of(Value{id}.input(1))) known.push_back(Value{id}.input(1));
    }
    for (std::size_t i = 0; i < values.size(); ++i) {
      for (int axis = 0; axis < counts[i]; ++axis) {
        const Id own = classes.of(values[i], axis);
        const auto has_it_as_rows = [&](Value input) { return classes.of(input, axis) == own; };
        if (rows_[axis] < 2 || any_of(stacked_, has_it_as_rows)) continue;
        if (classes.any_has(known, own)) {
          counts[i] = axis;
        } else if (varies_along(running_, axis)) {
          fail("scan", {"axis ", axis, " of ", kind, " ", i, ", ", values[i].shape(),
                        ", has the size of the inputs' rows, but never meets them. Say how many leading axes of each ",
                        kind, " are rows, with {.", kind, "_row_axes = {...}}: ", axis + 1,
                        " if each row has its own, and ", axis, " if they share it."});
        }
      }
    }
  }

  int axis_;
  Id outside_;
  Override<Id> restore_;
  Id loop_ = kNoId;
  Shape rows_;
  Mask running_ = kAll;  // at a step, the rows whose inputs are all live
  List<Value> initial_;
  List<Value> stacked_;  // the inputs outside the loop
  Effects before_;
  List<int> carry_rows_;  // how many row axes each has
  List<int> output_rows_;
  List<Value> inputs_;
  List<Value> carries_;
  List<Carry> loop_carries_;
};

}  // namespace skipgrad::detail
