#pragma once

#include "skipgrad/ops/product.hpp"
#include "skipgrad/ops/slice.hpp"
#include "skipgrad/ops/steps.hpp"

namespace skipgrad {
namespace detail {

/// What a product's result keeps of an operand's mask: nothing that varies along the contracted axis.
[[gnu::cold]] inline Mask uncontracted(Mask mask, int axis) {
  return ignoring(mask, [&](Value atom) { return extent(atom.shape(), axis) != 1; });
}

inline Value batched_product(Value a, Value b);

/// [rows, height, depth] x [rows, depth, columns].
class BatchedMatmul : public Op {
 public:
  BatchedMatmul(const Shape& a, Index columns, DType dtype)
      : Op({.name = "batched_matmul",
            .row_axes = a.rank() - 2,
            .flops = 2 * a[-2] * a[-1] * columns,
            .scratch = a[-1] * round_up(columns * bytes_of(dtype), kAlignment)}),
        height_(a[-2]),
        depth_(a[-1]),
        columns_(columns),
        dtype_(dtype) {}

  void run(const Call& call) const override {
    with_real(dtype_, [&]<class T>(T) {
      Lookahead ahead;
      for (Index row = 0; row < call.rows; ++row) {
        call.heavy<T>().pack(call.in<T>(1) + row * depth_ * columns_, columns_, depth_, columns_, call.scratch<T>());
        call.heavy<T>().multiply({.rows = height_,
                                  .depth = depth_,
                                  .columns = columns_,
                                  .left = call.in<T>(0) + row * height_ * depth_,
                                  .left_stride = depth_,
                                  .right = call.scratch<T>(),
                                  .out = call.out<T>() + row * height_ * columns_,
                                  .out_stride = columns_},
                                 ahead);
      }
    });
  }

  void differentiate(Backward& back) const override {
    // Rows of the left operand that have no gradient are zeroed too, so that a NaN in them goes nowhere.
    const int axes = form().row_axes;
    const Mask rows = live_rows(back.cotangent, axes + 1);
    const Value g = fill_rows(back.cotangent, axes);
    back.give(0, [&] { return restrict(batched_product(g, transpose(back.input(1), -2, -1)), rows); });
    back.give(
        1, [&] { return batched_product(transpose(zero_fill(restrict(back.input(0), rows), g.live()), -2, -1), g); });
  }

  std::optional<Mask> needs(Value result, int input, Mask demand) const override {
    return any_over(demand, result.shape(), result.shape().before(form().row_axes + (input == 0 ? 1 : 0)));
  }

 private:
  Index height_;
  Index depth_;
  Index columns_;
  DType dtype_;
};

[[gnu::cold]] inline Value batched_product(Value a, Value b) {
  const OpPtr op = make_op<BatchedMatmul>(a.shape(), b.shape()[-1], a.dtype());
  return emit(op, {a, b}, a.shape().with(-1, b.shape()[-1]), a.dtype(), a.live() & b.live());
}

/// How rows came to a product: perhaps along an axis into a loop, and then masked.
struct Way {
  std::optional<int> axis;
  Id loop;  // the top frame if there is no axis
  Mask live;
};

/// An op that may have a cheaper way to multiply its result by a matrix. Only programs that use it compile that.
class KnowsItsProducts {
 public:
  /// Empty if it has none.
  virtual Value product_of(Value rows, const Way& way, Value weight, Stored stored, Value bias) const = 0;

 protected:
  ~KnowsItsProducts() = default;
};

/// Asks the op that made the rows of `x`, if they have only been masked and taken into a loop since.
[[gnu::cold]] inline Value cheaper_product(Value x, Value weight, Stored stored, Value bias) {
  const auto is_plain = [](Value v) { return v.frame() == kTopFrame && shape_of(v.live()).rank() == 0; };
  if (!is_plain(weight) || (bias && (bias.rank() != 1 || !is_plain(bias))) || varies_along(x.live(), x.rank() - 1))
    return {};
  const auto unmasked = [](Value v) {
    while (v.node().form().name == std::string_view("masked") && v.node().role() == Role::view) v = v.input(0);
    return v;
  };
  Value rows = unmasked(x);
  const Id loop = rows.frame();
  const std::optional<int> axis = op_as<MoveSteps>(rows) ? op_as<MoveSteps>(rows)->axis_inward() : std::nullopt;
  if (axis) rows = unmasked(rows.input(0));
  const auto* op = op_as<KnowsItsProducts>(rows);
  if (!op || rows.frame() != kTopFrame || axis.value_or(0) >= rows.rank() - 1) return {};
  return op->product_of(rows, {axis, loop, x.live()}, weight, stored, bias);
}

/// x[..., depth] times a matrix, plus an addend as for `product`, under any masks.
[[gnu::cold]] inline Value linear(Value x, Value weight, Stored stored, Value addend = {}) {
  if (const Value result = cheaper_product(x, weight, stored, addend)) return result;
  const int last = x.rank() - 1;
  const int depth_axis = stored == Stored::plain ? 0 : 1;
  const Shape& shape = weight.shape();
  const auto on_last_axis = [&](Mask mask, int axis) {
    List<int> order(last, -1);
    order.push_back(axis);
    return permute_mask(mask, order);
  };
  const Mask rows = uncontracted(x.live(), last);
  const Mask columns = on_last_axis(uncontracted(weight.live(), depth_axis), 1 - depth_axis);
  const Mask weight_live = weight.live();
  const bool is_masked = shape_of(weight_live).rank() > 0;
  if (varies_along(x.live(), last) && !slot_of(weight)) {
    // A weight that is itself data may hold padding opposite the entries that are dead in every row.
    const Mask used = any_over(x.live(), x.shape(), padded({}, last) + Shape{x.shape()[-1]});
    weight = restrict(weight, permute_mask(used, stored == Stored::plain ? List{last} : List{-1, last}));
  }
  if (is_masked) x = restrict(x, on_last_axis(any_over(weight_live, shape, shape.with(1 - depth_axis, 1)), depth_axis));
  weight = zero_fill(weight, is_masked ? kAll : weight_live);
  const bool fuses = addend && shape_of(addend.live()).rank() < addend.rank();
  const Value result = restrict(product(zero_fill(x, rows), weight, stored, fuses ? addend : Value{}), columns);
  return addend && !fuses ? result + addend : result;
}

[[gnu::cold]] inline Value matmul(Value a, Value b) {
  if (a.rank() == 0 || b.rank() == 0)
    fail("matmul", {a.shape(), " x ", b.shape(), ": an operand is a scalar. Use * instead."});
  const Index depth = b.shape()[b.rank() == 1 ? 0 : -2];
  if (a.shape()[-1] != depth) {
    fail("matmul", {a.shape(), " x ", b.shape(), ": inner sizes ", a.shape()[-1], " and ", depth,
                    " differ. Did you mean to transpose an operand?"});
  }
  if (b.rank() == 1) return select(matmul(a, unsqueeze(b, 1)), -1, 0);
  if (b.rank() == 2) return linear(a, b, Stored::plain);
  if (a.rank() == 1) return select(matmul(unsqueeze(a, 0), b), -2, 0);

  const Shape batch = broadcast("matmul", a.shape().before(a.rank() - 2), b.shape().before(b.rank() - 2));
  const int axes = batch.rank();
  a = expand(a, batch + a.shape().from(a.rank() - 2));
  b = expand(b, batch + b.shape().from(b.rank() - 2));
  List<int> swap(axes + 2);
  std::iota(swap.begin(), swap.end(), 0);
  std::swap(swap[axes], swap[axes + 1]);
  // Each operand is zeroed opposite the other's dead entries, where it may hold padding.
  const Mask a_depth = permute_mask(any_over(a.live(), a.shape(), a.shape().with(axes, 1)), swap);
  const Mask b_depth = permute_mask(live_rows(b, axes + 1), swap);
  const Mask live = uncontracted(a.live(), axes + 1) & uncontracted(b.live(), axes);
  const Mask matrices = any_over(live, a.shape().with(-1, b.shape()[-1]), batch);
  const Value left = zero_fill(restrict(a, b_depth), matrices);
  return restrict(batched_product(left, zero_fill(restrict(b, a_depth), matrices)), live);
}

}  // namespace detail

/// NumPy's matmul. Dead entries on the contracted axis are left out of the sum.
template <detail::Real T>
Var<T> matmul(const Var<T>& a, const Var<T>& b) {
  return Var<T>(detail::matmul(a, b));
}

}  // namespace skipgrad
