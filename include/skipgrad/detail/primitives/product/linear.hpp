#pragma once

// The product of live rows with one matrix, which every layer is built on.

#include "skipgrad/detail/primitives/entrywise/arithmetic.hpp"
#include "skipgrad/detail/primitives/product/dead_terms.hpp"
#include "skipgrad/detail/primitives/product/weight_gradient.hpp"

namespace skipgrad::detail {

/// The entries of a product's operands that were live before the others were filled with 0.
struct LiveFactors {
  Mask left = kAll;
  Mask right = kAll;
};

Value product(Value x, Value weight, Stored stored, Value addend = {}, LiveFactors factors = {});

/// A mask along one axis, moved to another. It must not vary along any other.
SKIPGRAD_FUNC Mask moved_to_axis(Mask mask, int from, int to) {
  List<int> order(to, -1);
  order.push_back(from);
  return permute_mask(mask, order);
}

/// Inputs: the rows; the weight; and perhaps an addend.
struct Matmul {
  static constexpr const char* kName = "matmul";
  static constexpr Traits kTraits{.multiplies = true};
  enum class Addend : std::uint8_t { none, bias, rows };

  Stored stored;
  Addend addend;
  LiveFactors factors;
  // Passes set these, after gradients are made.
  bool relu = false;
  bool skips_zeros = false;        // a carry often starts at zero
  const Formula* after = nullptr;  // is applied to each part of the product while that is in the cache
  double setting = 0;
  bool takes_saved = false;    // it is a slope, whose other operand is one more input
  bool saves_product = false;  // as a second result, for the gradient

  std::string describe() const {
    return join({stored == Stored::plain ? "plain" : "transposed", relu ? ", relu" : "",
                 skips_zeros ? ", skips zeros" : "", after ? join({", then ", after->name}) : ""});
  }

  static Cost cost(Value result) { return {.flops = 2 * row_size(result, 0) * row_size(result)}; }

  Execution execution(Value /*result*/) const {
    return {.overwrites = addend == Addend::rows ? 2 : -1, .unsplit = true, .fetches = true};
  }

  template <class T>
  void run(const Call& call) const {
    const Index depth = call.in_row(0).size;
    const Index columns = call.out_row().size;
    const Range all_rows{0, call.rows};
    const Range all_columns{0, columns};
    if (skips_zeros && is_zero<T>(call)) {
      *call.flops -= 2 * call.rows * depth * columns;
      if (addend == Addend::none || relu || after || call.inputs[2] != call.outputs[0])
        run_part<T>(call, all_rows, all_columns, depth);
      return;
    }
    const auto work = static_cast<double>(call.rows * (2 * depth * columns + 8 * (depth + columns)));
    if (!call.pool->would_split(work)) return run_part<T>(call, all_rows, all_columns);
    // A thread has its rows in its own cache already. But a weight that dwarfs them is better shared out instead.
    const Index panel = kernel::panel_sizes<T>().columns;
    const bool by_columns =
        depth * columns > 2 * call.rows * (depth + columns) && columns >= call.pool->threads() * panel;
    call.pool->split(by_columns ? columns : call.rows, by_columns ? panel : 1, work, [&](Range part, int) {
      run_part<T>(call, by_columns ? all_rows : part, by_columns ? part : all_columns);
    });
  }

  SKIPGRAD_COLD void gradient(Backward& back) const {
    const int last = back.result.node().row_axes;
    const Value g = fill_rows(back.cotangent, last);
    const Value weight = back.input(1);
    const Mask live = back.cotangent.live();
    back.give(0, [&] {
      return product(g, weight, stored == Stored::plain ? Stored::transposed : Stored::plain, {},
                     {live, factors.right});
    });
    back.give(1, [&] {
      const Value x = back.input(0);
      const Value sum =
          weight_gradient(WeightGradient{}, stored == Stored::plain ? Operands{x, g} : Operands{g, x}, g, weight);
      return varies_along(live, last) || varies_along(factors.left, last) ? masked_weight_gradient(sum, x, g, live)
                                                                          : sum;
    });
    if (addend != Addend::none) back.gradients[2] = back.cotangent;
  }

  int source_axis(Value result, int input, int axis) const {
    if (axis < result.node().row_axes) return result.node().read(input) == Read::rows ? axis : -1;
    return input == 1 ? (stored == Stored::plain ? 1 : 0) : input == 2 && addend == Addend::rows ? axis : -1;
  }
  bool mixes(Value result, int input, int axis) const {
    return input == 0 ? axis == result.node().row_axes : input == 1 && axis == (stored == Stored::plain ? 0 : 1);
  }

  /// The product of zeros is zero, unless the weight holds what would make it NaN.
  template <class T>
  static bool is_zero(const Call& call) {
    const Index size = call.rows * call.in_row(0).size;
    return kernel::leading_zeros<T>(call.in<T>(0), size) == size &&
           kernel::are_finite<T>(call.in<T>(1),
                                 kernel::panel_sizes<T>().size(call.in_row(0).size, call.out_row().size));
  }

  template <class T>
  SKIPGRAD_NOINLINE void run_part(const Call& call, Range rows, Range columns, Index skipped = 0) const {
    const Index depth = call.in_row(0).size;
    const Index width = call.out_row().size;
    const Index start_stride = addend == Addend::rows ? width : 0;
    Lookahead ahead;
    if (call.upcoming->size() > 0)
      rows.size() < call.rows ? ahead.push_share(*call.upcoming, rows.begin, rows.end, call.rows)
                              : ahead.push_share(*call.upcoming, columns.begin, columns.end, width);
    T* const sums = call.out<T>(saves_product && call.outputs[1] ? 1 : 0);
    const T* const saved = takes_saved ? call.in<T>(addend == Addend::none ? 2 : 3) : nullptr;
    const auto apply = [&](const Product<T>& part) {
      const Index at = part.out - sums;
      after->run({part.rows,
                  part.columns,
                  {part.out, width, 1},
                  {saved ? saved + at : nullptr, saved ? width : 0, saved ? 1 : 0},
                  call.out<T>() + at,
                  setting,
                  width});
    };
    const T* const beside = saved ? saved : sums != call.out<T>() ? call.out<T>() : nullptr;
    const Callback<void(const Product<T>&)> finish = apply;
    call.gemm<T>().multiply(
        {.rows = rows.size(),
         .depth = depth,
         .columns = columns.size(),
         .left = call.in<T>(0) + rows.begin * depth,
         .left_stride = depth,
         .right = call.in<T>(1) + columns.begin * call.gemm<T>().words_for(depth),
         .start = addend != Addend::none ? call.in<T>(2) + rows.begin * start_stride + columns.begin : nullptr,
         .start_stride = start_stride,
         .out = sums + rows.begin * width + columns.begin,
         .out_stride = width,
         .relu = relu,
         .skipped = skipped,
         .finish = after ? &finish : nullptr,
         .finish_needs = beside ? beside + rows.begin * width + columns.begin : nullptr},
        ahead);
  }

  /// A weight's gradient with the terms left out whose other factor is dead, and live only where a term is left.
  SKIPGRAD_COLD Value masked_weight_gradient(Value sum, Value x, Value g, Mask live) const {
    const int last = g.rank() - 1;
    const int depth_axis = stored == Stored::plain ? 0 : 1;
    const auto used = [&](Value of, Mask entries, int axis) {
      const Mask features = any_over(entries, of.shape(), padded({}, last) + Shape{of.shape()[-1]});
      return moved_to_axis(any_step(features, g.frame(), sum.frame()), last, axis);
    };
    sum = leave_out_dead(sum, {x, factors.left, leading_axes(last, true, {depth_axis})},
                         {g, live, leading_axes(last, true, {1 - depth_axis})}, g.shape().before(last), g.frame());
    return restrict(sum, used(x, factors.left & g.live(), depth_axis) & used(g, live, 1 - depth_axis));
  }
};

/// x[..., depth] times a weight, plus a [columns] bias or a value of the result's shape. The masks of `x` and of the
/// addend are no finer than rows, and those of the weight and a bias are single flags.
SKIPGRAD_FUNC Value product(Value x, Value weight, Stored stored, Value addend, LiveFactors factors) {
  const int last = x.rank() - 1;
  const bool has_dead_terms =
      varies_along(factors.left, last) || varies_along(factors.right, stored == Stored::plain ? 0 : 1);
  const Value late_addend = has_dead_terms ? std::exchange(addend, {}) : Value{};
  Node node{.operands = {x, as_panels(weight, stored)}, .live = x.live() & weight.live(), .row_axes = last};
  Matmul op{stored, Matmul::Addend::none, factors};
  if (addend) {
    op.addend = addend.rank() == x.rank() ? Matmul::Addend::rows : Matmul::Addend::bias;
    node.operands.push_back(op.addend == Matmul::Addend::rows ? addend : whole(addend));
    node.live = node.live & addend.live();
  }
  Value result = emit(op, {x.shape().with(-1, WeightSizes(weight.shape(), stored).columns), x.dtype()}, node);
  if (!has_dead_terms) return result;
  result = leave_out_dead(result, {x, factors.left, leading_axes(last, false, {~0})},
                          {weight, factors.right, stored == Stored::plain ? List{~0, last} : List{last, ~0}},
                          {x.shape()[-1]});
  return late_addend ? result + late_addend : result;
}

/// What a product's result keeps of an operand's mask: nothing that varies along the contracted axis.
SKIPGRAD_FUNC Mask uncontracted(Mask mask, int axis) { return steady_part(mask, along_axis(axis)); }

/// x[..., depth] times a matrix, plus an addend as for `product`, under any masks.
SKIPGRAD_FUNC Value linear(Value x, Value weight, Stored stored, Value addend = {}) {
  const int last = x.rank() - 1;
  const int depth_axis = stored == Stored::plain ? 0 : 1;
  const Shape& shape = weight.shape();
  const Mask rows = uncontracted(x.live(), last);
  const Mask columns = moved_to_axis(uncontracted(weight.live(), depth_axis), 1 - depth_axis, last);
  const LiveFactors factors{x.live(), weight.live()};
  const bool is_masked = shape_of(factors.right).rank() > 0;
  if (varies_along(x.live(), last) && !slot_of(weight)) {
    // A weight that is itself data may hold padding opposite the entries that are dead in every row.
    const Mask used = any_over(x.live(), x.shape(), padded({}, last) + Shape{x.shape()[-1]});
    weight = restrict(weight, moved_to_axis(used, last, depth_axis));
  }
  if (is_masked)
    x = restrict(x, moved_to_axis(any_over(factors.right, shape, shape.with(1 - depth_axis, 1)), depth_axis, last));
  weight = zero_fill(weight, is_masked ? kAll : factors.right);
  const bool fuses = addend && shape_of(addend.live()).rank() < addend.rank();
  const Value result =
      restrict(product(zero_fill(x, rows), weight, stored, fuses ? addend : Value{}, factors), columns);
  return addend && !fuses ? result + addend : result;
}

}  // namespace skipgrad::detail
