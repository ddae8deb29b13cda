#pragma once

// A weight's gradient: one tall product over the live rows of every step.

#include "skipgrad/kernels/finite.hpp"
#include "skipgrad/ops/arithmetic.hpp"

namespace skipgrad::detail {

/// For right operands whose widths, each rounded up by `outer_width`, add up to `width`.
inline Index outer_scratch_bytes(DType dtype, Index width) {
  return with_real(dtype, [&]<class T>(T) { return OuterProducts<T>::scratch_size(width) * Index{sizeof(T)}; });
}
inline Index outer_width(Index width) { return round_up(width, kLanes<float>); }

/// The sum of left[i]' x right[i] over rows. Inputs: the left operand, and the right one.
class SumOfOuter : public Op {
 public:
  /// The fusion pass makes it a sink, with a right operand for each of the `weights`, that adds to their gradients.
  /// It adds the sum of the left operand's rows to those of the `biases`.
  struct Sinks {
    List<Slot*> weights{};
    List<Slot*> biases{};
  };

  SumOfOuter(const Form& form, const List<Value>& inputs, const Sinks& sinks)
      : Op(with_sizes(form, inputs)), height_(inputs[0].shape()[-1]), dtype_(inputs[0].dtype()), sinks_(sinks) {
    for (int i = 1; i < std::ssize(inputs); ++i) widths_.push_back(inputs[i].shape()[-1]);
  }

  void run(const Call& call) const override {
    Totals weights;
    Totals biases;
    weights[0] = {call.outputs[0], false};
    open(sinks_.weights, weights);
    open(sinks_.biases, biases);
    std::atomic<bool> finite{true};
    with_real(dtype_, [&]<class T>(T) {
      call.pool->split(height_, kLanes<T>, static_cast<double>(call.rows * form().flops), [&](Range part, int worker) {
        if (!run_part<T>(call, weights, biases, part, worker)) finite = false;
      });
    });
    for (std::size_t i = 0; i < sinks_.weights.size(); ++i) {
      if (finite && !weights[i].adds) sinks_.weights[i]->gradient.vouch_finite();
    }
  }

  const Sinks& sinks() const { return sinks_; }

  /// The columns that the right operands take when packed.
  static Index packed_width(const List<Value>& inputs) {
    Index width = 0;
    for (int i = 1; i < std::ssize(inputs); ++i) width += outer_width(inputs[i].shape()[-1]);
    return width;
  }

  static constexpr std::size_t kMostSinks = kMaxOperands - 1;  // of each kind

 private:
  struct Total {
    std::byte* data;
    bool adds;
  };
  using Totals = std::array<Total, kMostSinks>;

  /// The scratch holds the kernel's own, and then the sums of the left operand's rows.
  [[gnu::cold]] static Form with_sizes(Form form, const List<Value>& inputs) {
    const Index height = inputs[0].shape()[-1];
    form.flops = 0;
    for (int i = 1; i < std::ssize(inputs); ++i) form.flops += 2 * height * inputs[i].shape()[-1];
    form.scratch = outer_scratch_bytes(inputs[0].dtype(), packed_width(inputs)) + height * bytes_of(inputs[0].dtype());
    form.fetches = true;
    return form;
  }

  static void open(const List<Slot*>& slots, Totals& totals) {
    for (std::size_t i = 0; i < slots.size(); ++i) {
      totals[i].adds = slots[i]->gradient.open_whole();
      totals[i].data = slots[i]->gradient.data();
    }
  }

  /// Returns whether the gradients that it began are finite. That is cheap to see while they are in the cache.
  template <class T>
  bool run_part(const Call& call, const Totals& weights, const Totals& biases, Range part, int worker) const {
    std::array<OuterSide<T>, kMostSinks> sides;
    for (int i = 0; i < std::ssize(widths_); ++i) {
      sides[i] = {call.in<T>(i + 1), widths_[i], reinterpret_cast<T*>(weights[i].data) + part.begin * widths_[i],
                  weights[i].adds};
      sides[i].zero_rows = leading_zeros(sides[i].right, call.rows * widths_[i]) / std::max<Index>(1, widths_[i]);
    }
    T* sums = call.scratch<T>(worker) + form().scratch / Index{sizeof(T)} - height_;
    zero_bytes(sums, part.size() * Index{sizeof(T)});
    Lookahead ahead;
    ahead.push_share(*call.upcoming, part.begin, part.end, height_);
    call.heavy<T>().sum_outer_products({.rows = call.rows,
                                        .height = part.size(),
                                        .left = call.in<T>(0) + part.begin,
                                        .left_stride = height_,
                                        .sides = {sides.data(), widths_.size()},
                                        .left_sums = sinks_.biases.empty() ? nullptr : sums},
                                       call.scratch<T>(worker), ahead);
    for (std::size_t i = 0; i < sinks_.biases.size(); ++i) {
      T* total = reinterpret_cast<T*>(biases[i].data) + part.begin;
      biases[i].adds ? add_to(total, sums, part.size()) : copy_bytes(total, sums, part.size() * Index{sizeof(T)});
    }
    for (std::size_t i = 0; i < sinks_.weights.size(); ++i) {
      if (!sides[i].add && !all_finite(dtype_, sides[i].out, part.size() * widths_[i])) return false;
    }
    return true;
  }

  Index height_;
  List<Index> widths_;
  DType dtype_;
  Sinks sinks_;  // their leaves keep them alive
};

/// Where the gradient of `weight` is live, given the cotangent of a result that reads all of it.
inline Mask reaches(Value cotangent, Value weight) {
  return any_step(live_rows(cotangent, 0), cotangent.frame(), weight.frame());
}

/// The gradient of `weight` from the cotangent `g`, which is one of the `operands` and is live on whole rows.
[[gnu::cold]] inline Value weight_gradient(const List<Value>& operands, Value g, Value weight) {
  const Form form{.name = "weight_gradient",
                  .role = Role::fold,
                  .row_axes = g.rank() - 1,
                  .exact_rows = g.live(),
                  .inner_frame = g.frame()};
  return emit(make_op<SumOfOuter>(form, operands, SumOfOuter::Sinks{}), operands, weight.shape(), g.dtype(),
              reaches(g, weight), weight.frame());
}

}  // namespace skipgrad::detail
