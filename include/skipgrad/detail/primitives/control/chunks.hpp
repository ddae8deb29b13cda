#pragma once

// A long loop as a loop over chunks of its steps, with the loop of one chunk inside. Only the outer carries are kept
// for the backward pass.

#include <utility>

#include "skipgrad/detail/primitives/control/loop.hpp"
#include "skipgrad/detail/primitives/movement/slice.hpp"

namespace skipgrad::detail {

/// The outer loop, while the inner one is traced.
class Chunks {
 public:
  Chunks(const List<Value>& initial, const List<Value>& inputs, Index steps, Index length, const LoopOptions& options)
      : axis_(options.axis),
        steps_(steps),
        sizes_{ceil_div(steps, length), length},
        restore_(scope().frame, scope().frame),
        initial_(initial) {
    for (const Value x : inputs) {
      const Index missing = sizes_.size() - steps;
      const Value filler = restrict(full(x.dtype(), x.shape().with(axis_, missing), 0), kNone);
      stacked_.push_back(reshape(missing == 0 ? x : concat({x, filler}, axis_),
                                 x.shape().before(axis_) + sizes_ + x.shape().from(axis_ + 1)));
    }
    loop_ = open_loop(sizes_[0], options.reverse);
    graph().frames[loop_].is_chunked = true;
    for (const Value x : initial) carries_.push_back({x, loop_, options.reverse, live_rows(x, row_axes_of(x.shape()))});
  }

  /// Which of a chunk's steps are real ones.
  Mask live_steps() const {
    return step_mask(reshape_mask(first_entries(0, steps_, sizes_.size()), {sizes_.size()}, sizes_), 0, loop_);
  }

  List<Value> carries() const {
    List<Value> loaded;
    for (std::size_t i = 0; i < initial_.size(); ++i)
      loaded.push_back(restrict(carries_[i].load(), initial_[i].live()));
    return loaded;
  }

  List<Value> inputs() const {
    List<Value> own;
    for (const Value x : stacked_) own.push_back(step_of(x, axis_, loop_));
    return own;
  }

  List<Value> close(List<Value> next) const {
    for (std::size_t i = 0; i < next.size(); ++i)
      next[i] = carries_[i].close(next[i], initial_[i].live(), initial_[i].live());
    return next;
  }

  /// Joins the outputs of the chunks.
  List<Value> leave(List<Value> outputs) const {
    for (Value& y : outputs) {
      const int axis = stacked_axis(y.shape().from(1), axis_);
      y = slice(reshape(stack_steps(y, axis, loop_), y.shape().with(axis, sizes_.size())), axis, 0, steps_);
    }
    return outputs;
  }

 private:
  int axis_;
  Index steps_;
  Shape sizes_;  // [chunks, the steps of one]
  Override<Id> restore_;
  List<Value> initial_;
  List<Value> stacked_;
  List<Carry> carries_;
  Id loop_ = kNoId;
};

}  // namespace skipgrad::detail
