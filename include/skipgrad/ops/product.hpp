#pragma once

// The product of packed rows with one matrix, which every layer is built on.

#include "skipgrad/ops/dead_terms.hpp"
#include "skipgrad/ops/outer.hpp"

namespace skipgrad::detail {

/// How a weight is stored: as [depth, columns], or like PyTorch's as [columns, depth].
enum class Stored : bool { plain, transposed };

struct WeightSizes {
  Index depth;
  Index columns;
  WeightSizes(const Shape& shape, Stored stored)
      : depth(shape[stored == Stored::plain ? 0 : 1]), columns(shape[stored == Stored::plain ? 1 : 0]) {}
};

class PackWeight : public Op {
 public:
  PackWeight(const Shape& shape, Stored stored, DType dtype)
      : Op({.name = "pack",
            .reads = "w",
            .unsplit = true,
            .constant = true,
            .identity = stored == Stored::plain ? "plain" : "transposed"}),
        sizes_(shape, stored),
        stored_(stored),
        dtype_(dtype) {}

  void run(const Call& call) const override {
    const Index depth = sizes_.depth;
    with_real(dtype_, [&]<class T>(T) {
      call.pool->split(
          sizes_.columns, kPanel<T>, static_cast<double>(depth * sizes_.columns * 16), [&](Range part, int) {
            for (Index step = 0; step < call.rows; ++step) {  // several, if only the weight's mask is in a loop
              T* out = call.out<T>() + step * packed_size<T>(depth, sizes_.columns) + part.begin * depth;
              stored_ == Stored::plain
                  ? call.heavy<T>().pack(call.in<T>(0) + part.begin, sizes_.columns, depth, part.size(), out)
                  : call.heavy<T>().pack_transposed(call.in<T>(0) + part.begin * depth, depth, part.size(), out);
            }
          });
    });
  }

 private:
  WeightSizes sizes_;
  Stored stored_;
  DType dtype_;
};

/// Equal nodes are merged, so a weight is packed once however often it is used.
[[gnu::cold]] inline Value packed(Value weight, Stored stored) {
  const WeightSizes sizes(weight.shape(), stored);
  // A parameter of one panel, of whole vectors, is laid out as it would be packed.
  const auto is_panel = [&]<class T>(T) { return sizes.columns <= kPanel<T> && sizes.columns % kLanes<T> == 0; };
  if (stored == Stored::plain && slot_of(weight) && with_real(weight.dtype(), is_panel)) return weight;
  const Index size = with_real(weight.dtype(), [&]<class T>(T) { return packed_size<T>(sizes.depth, sizes.columns); });
  return graph().add({.op = make_op<PackWeight>(weight.shape(), stored, weight.dtype()),
                      .inputs = {weight},
                      .shape = {size},
                      .dtype = weight.dtype()});
}

/// The entries of a product's operands that were live before the others were filled with 0.
struct LiveFactors {
  Mask left = kAll;
  Mask right = kAll;
};

inline Value product(Value x, Value weight, Stored stored, Value addend = {}, LiveFactors factors = {});

/// A mask along one axis, moved to another. It must not vary along any other.
inline Mask moved_to_axis(Mask mask, int from, int to) {
  List<int> order(to, -1);
  order.push_back(from);
  return permute_mask(mask, order);
}

/// Inputs: the rows; the packed weight; the weight itself; and perhaps a bias, or rows to add.
class Matmul : public Op {
 public:
  /// `relu` is set only by the fusion pass, after gradients are made.
  Matmul(const List<Value>& inputs, Stored stored, bool relu, LiveFactors factors = {})
      : Op(form_for(inputs, relu)),
        factors_(factors),
        sizes_(inputs[2].shape(), stored),
        stored_(stored),
        dtype_(inputs[0].dtype()),
        adds_(inputs.size() > 3),
        relu_(relu),
        of_carry_(data_of(inputs[0]).node().role() == Role::load) {}

  void run(const Call& call) const override {
    with_real(dtype_, [&]<class T>(T) {
      const Range all_rows{0, call.rows};
      const Range all_columns{0, sizes_.columns};
      const auto work = static_cast<double>(call.rows * (form().flops + 8 * (sizes_.depth + sizes_.columns)));
      if (is_zero<T>(call)) {
        *call.flops -= call.rows * form().flops;
        if (!adds_ || relu_ || call.inputs[3] != call.outputs[0])
          run_part<T>(call, all_rows, all_columns, sizes_.depth);
        return;
      }
      if (!call.pool->would_split(work)) return run_part<T>(call, all_rows, all_columns);
      // A thread has its rows in its own cache already. But a weight that dwarfs them is better shared out instead.
      const bool by_columns = sizes_.depth * sizes_.columns > 2 * call.rows * (sizes_.depth + sizes_.columns) &&
                              sizes_.columns >= call.pool->threads() * kPanel<T>;
      call.pool->split(by_columns ? sizes_.columns : call.rows, by_columns ? kPanel<T> : 1, work, [&](Range part, int) {
        run_part<T>(call, by_columns ? all_rows : part, by_columns ? part : all_columns);
      });
    });
  }

  void differentiate(Backward& back) const override {
    const Value g = fill_rows(back.cotangent, form().row_axes);
    const Value weight = back.input(2);
    const Mask live = back.cotangent.live();
    const int last = form().row_axes;
    back.give(0, [&] {
      return product(g, weight, stored_ == Stored::plain ? Stored::transposed : Stored::plain, {},
                     {live, factors_.right});
    });
    back.give(2, [&] {
      const Value x = back.input(0);
      const Value sum = weight_gradient(stored_ == Stored::plain ? List{x, g} : List{g, x}, g, weight);
      return varies_along(live, last) || varies_along(factors_.left, last) ? masked_weight_gradient(sum, x, g, live)
                                                                           : sum;
    });
    if (adds_) back.give(3, [&] { return back.cotangent; });
  }

  int source_axis(Value /*result*/, int input, int axis) const override {
    if (axis < form().row_axes) return form().read(input) == Read::rows ? axis : -1;
    return input == 2 ? (stored_ == Stored::plain ? 1 : 0) : input == 3 && form().overwrites == 3 ? axis : -1;
  }

  Stored stored() const { return stored_; }
  bool has_relu() const { return relu_; }

 private:
  /// A carry often starts at zero. Its product is then zero too, unless the weight holds what would make it NaN.
  template <class T>
  bool is_zero(const Call& call) const {
    const Index size = call.rows * sizes_.depth;
    return of_carry_ && leading_zeros(call.in<T>(0), size) == size &&
           all_finite(dtype_, call.inputs[1], packed_size<T>(sizes_.depth, sizes_.columns));
  }

  template <class T>
  [[gnu::noinline]] void run_part(const Call& call, Range rows, Range columns, Index skipped = 0) const {
    const Index start_stride = form().overwrites < 0 ? 0 : sizes_.columns;
    Lookahead ahead;
    rows.size() < call.rows ? ahead.push_share(*call.upcoming, rows.begin, rows.end, call.rows)
                            : ahead.push_share(*call.upcoming, columns.begin, columns.end, sizes_.columns);
    call.heavy<T>().multiply({.rows = rows.size(),
                              .depth = sizes_.depth,
                              .columns = columns.size(),
                              .left = call.in<T>(0) + rows.begin * sizes_.depth,
                              .left_stride = sizes_.depth,
                              .right = call.in<T>(1) + columns.begin * sizes_.depth,
                              .start = adds_ ? call.in<T>(3) + rows.begin * start_stride + columns.begin : nullptr,
                              .start_stride = start_stride,
                              .out = call.out<T>() + rows.begin * sizes_.columns + columns.begin,
                              .out_stride = sizes_.columns,
                              .relu = relu_,
                              .skipped = skipped},
                             ahead);
  }

  static Form form_for(const List<Value>& inputs, bool relu) {
    const bool adds_rows = inputs.size() > 3 && inputs[3].rank() == inputs[0].rank();
    return {.name = relu ? "matmul_relu" : "matmul",
            .row_axes = inputs[0].rank() - 1,
            .reads = adds_rows ? "rwnr" : "rwnw",
            .flops = 2 * inputs[2].shape().size(),
            .overwrites = adds_rows ? 3 : -1,
            .unsplit = true,
            .fetches = true};
  }

  /// The same with the terms left out whose other factor is dead, and live only where a term is left.
  [[gnu::cold]] Value masked_weight_gradient(Value sum, Value x, Value g, Mask live) const {
    const int last = g.rank() - 1;
    const int depth_axis = stored_ == Stored::plain ? 0 : 1;
    const auto used = [&](Value of, Mask entries, int axis) {
      const Mask features = any_over(entries, of.shape(), padded({}, last) + Shape{of.shape()[-1]});
      return moved_to_axis(any_step(features, g.frame(), sum.frame()), last, axis);
    };
    sum = leave_out_dead(sum, {x, factors_.left, leading_axes(last, true, {depth_axis})},
                         {g, live, leading_axes(last, true, {1 - depth_axis})}, g.shape().before(last), g.frame());
    return restrict(sum, used(x, factors_.left & g.live(), depth_axis) & used(g, live, 1 - depth_axis));
  }

  LiveFactors factors_;
  WeightSizes sizes_;
  Stored stored_;
  DType dtype_;
  bool adds_;
  bool relu_;
  bool of_carry_;
};

/// x[..., depth] times a weight, plus a [columns] bias or a value of the result's shape. The masks of `x` and of the
/// addend are no finer than rows, and those of the weight and a bias are single flags.
[[gnu::cold]] inline Value product(Value x, Value weight, Stored stored, Value addend, LiveFactors factors) {
  const int last = x.rank() - 1;
  const bool has_dead_terms =
      varies_along(factors.left, last) || varies_along(factors.right, stored == Stored::plain ? 0 : 1);
  const Value late_addend = has_dead_terms ? std::exchange(addend, {}) : Value{};
  List<Value> inputs{x, packed(weight, stored), weight};
  if (addend) inputs.push_back(addend);
  const Mask live = x.live() & weight.live() & (addend ? addend.live() : kAll);
  const Shape shape = x.shape().with(-1, WeightSizes(weight.shape(), stored).columns);
  Value result = emit(make_op<Matmul>(inputs, stored, false, factors), inputs, shape, x.dtype(), live);
  if (!has_dead_terms) return result;
  result = leave_out_dead(result, {x, factors.left, leading_axes(last, false, {~0})},
                          {weight, factors.right, stored == Stored::plain ? List{~0, last} : List{last, ~0}},
                          {x.shape()[-1]});
  return late_addend ? result + late_addend : result;
}

}  // namespace skipgrad::detail
