#pragma once

// The product of live rows with one matrix, which every layer is built on.

#include "skipgrad/detail/primitives/entrywise/arithmetic.hpp"
#include "skipgrad/detail/primitives/product/dead_terms.hpp"
#include "skipgrad/detail/primitives/product/weight_gradient.hpp"

namespace skipgrad::detail {

struct WeightSizes {
  Index depth;
  Index columns;
  WeightSizes(const Shape& shape, Stored stored)
      : depth(shape[stored == Stored::plain ? 0 : 1]), columns(shape[stored == Stored::plain ? 1 : 0]) {}
};

/// The entries of a product's operands that were live before the others were filled with 0.
struct LiveFactors {
  Mask left = kAll;
  Mask right = kAll;
  SKIPGRAD_ATTRIBUTES(left, right)
};

Value product(Value x, Value weight, Stored stored, Value addend = {}, LiveFactors factors = {});

/// A mask along one axis, moved to another. It must not vary along any other.
inline Mask moved_to_axis(Mask mask, int from, int to) {
  List<int> order(to, -1);
  order.push_back(from);
  return permute_mask(mask, order);
}

/// Inputs: the rows; the weight; perhaps an addend; and the epilogue's second operand, if it has one.
struct Matmul {
  static constexpr const char* kName = "matmul";
  static constexpr Traits kTraits{.multiplies = true};
  enum class Addend : std::uint8_t { none, bias, rows };

  Stored stored;
  Addend addend;
  LiveFactors factors;
  // Passes set these, after gradients are made.
  bool skips_zeros = false;      // a carry often starts at zero
  std::optional<Op> epilogue{};  // a formula that is applied to the product
  bool saves_product = false;    // as it was before the epilogue, in a second result
  SKIPGRAD_ATTRIBUTES(stored, addend, factors, skips_zeros, epilogue, saves_product)

  friend constexpr const char* names_of(Addend /*any*/) { return "none bias rows"; }

  void gradient(Backward& back) const {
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
    if (input == 1) return stored == Stored::plain ? 1 : 0;
    return input == 2 && addend == Addend::rows ? axis : -1;
  }
  bool mixes(Value result, int input, int axis) const {
    return input == 0 ? axis == result.node().row_axes : input == 1 && axis == (stored == Stored::plain ? 0 : 1);
  }

  /// A weight's gradient with the terms left out whose other factor is dead, and live only where a term is left.
  Value masked_weight_gradient(Value sum, Value x, Value g, Mask live) const {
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
inline Value product(Value x, Value weight, Stored stored, Value addend, LiveFactors factors) {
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
inline Mask uncontracted(Mask mask, int axis) { return steady_part(mask, along_axis(axis)); }

/// x[..., depth] times a matrix, plus an addend as for `product`, under any masks.
SKIPGRAD_API Value linear(Value x, Value weight, Stored stored, Value addend = {}) {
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
