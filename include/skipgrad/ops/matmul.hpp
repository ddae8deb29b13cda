#pragma once

#include "skipgrad/ops/product.hpp"
#include "skipgrad/ops/slice.hpp"
#include "skipgrad/ops/steps.hpp"

namespace skipgrad {
namespace detail {

/// What a product's result keeps of an operand's mask: nothing that varies along the contracted axis.
inline Mask uncontracted(Mask mask, int axis) { return steady_part(mask, along_axis(axis)); }

inline Value batched_product(Value a, Value b);

/// The mask of a batch of matrices, transposed.
inline Mask transposed_mask(Mask mask, int batch_axes) {
  return permute_mask(mask, leading_axes(batch_axes, false, {batch_axes + 1, batch_axes}));
}

/// [rows, height, depth] x [rows, depth, columns].
class BatchedMatmul : public Op {
 public:
  BatchedMatmul(const Shape& a, Index columns, DType dtype, LiveFactors factors)
      : Op({.name = "batched_matmul",
            .row_axes = a.rank() - 2,
            .flops = 2 * a[-2] * a[-1] * columns,
            .scratch = a[-1] * round_up(columns * bytes_of(dtype), kAlignment)}),
        factors_(factors),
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
    const int axes = form().row_axes;
    const Value g = back.cotangent;
    const auto rows = [&](Value x) { return live_rows(x, axes + 1); };
    const auto columns = [&](Value x) { return any_over(x.live(), x.shape(), x.shape().with(axes, 1)); };
    // Each is live only where it has a term, so that what met no cotangent sends nothing further.
    back.give(0, [&] {
      const Value b = transpose(restrict(back.input(1), factors_.right & columns(g)), -2, -1);
      return restrict(batched_product(g, b), rows(g) & columns(b));
    });
    back.give(1, [&] {
      const Value a = transpose(restrict(back.input(0), factors_.left & rows(g)), -2, -1);
      return restrict(batched_product(a, g), rows(a) & columns(g));
    });
  }

  int source_axis(Value /*result*/, int input, int axis) const override {
    return axis < form().row_axes || axis == form().row_axes + input ? axis : -1;
  }

  std::optional<Mask> needs(Value result, int input, Mask demand) const override {
    return any_over(demand, result.shape(), result.shape().before(form().row_axes + (input == 0 ? 1 : 0)));
  }

 private:
  LiveFactors factors_;
  Index height_;
  Index depth_;
  Index columns_;
  DType dtype_;
};

/// Of operands with the same batch axes, under any masks.
[[gnu::cold]] inline Value batched_product(Value a, Value b) {
  const int axes = a.rank() - 2;
  const Shape shape = a.shape().with(-1, b.shape()[-1]);
  const Mask rows = uncontracted(a.live(), axes + 1);
  const Mask columns = uncontracted(b.live(), axes);
  const Mask matrices = any_over(rows & columns, shape, shape.before(axes));
  // Each operand is zeroed opposite the other's dead entries, where it may hold padding.
  const Mask a_depth = any_over(a.live(), a.shape(), a.shape().with(axes, 1));
  const Mask b_depth = live_rows(b, axes + 1);
  const Value left = zero_fill(restrict(a, transposed_mask(b_depth, axes)), matrices);
  const Value right = zero_fill(restrict(b, transposed_mask(a_depth, axes)), matrices);
  const OpPtr op = make_op<BatchedMatmul>(a.shape(), shape[-1], a.dtype(), LiveFactors{a.live(), b.live()});
  Value result = emit(op, {left, right}, shape, a.dtype(), matrices);
  // That is enough unless the dead terms differ from row to row, or from column to column, as under a causal mask.
  if (!implies(rows & a_depth, a.live()) || !implies(columns & b_depth, b.live())) {
    result = leave_out_dead(result, {left, a.live(), leading_axes(axes, false, {axes, ~0})},
                            {right, b.live(), leading_axes(axes, false, {~0, axes + 1})}, {a.shape()[-1]});
  }
  return narrow(result, rows & columns);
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
  a = expand(a, batch + a.shape().from(a.rank() - 2));
  return batched_product(a, expand(b, batch + b.shape().from(b.rank() - 2)));
}

/// A mask on the one step of [rows..., 1, features] looks like one on the rows, and passes to the result.
[[gnu::cold]] inline void warn_of_single_step(Value b) {
  if (b.rank() < 3 || b.shape()[-2] != 1) return;
  if (ignoring(b.live(), [&](Value atom) { return atom.rank() == b.rank() - 1 && !atom.node().is_mask; }) == b.live())
    return;
  warn("matmul", {"it contracts a masked axis of size 1 in ", b.shape(),
                  ", so over a dead step its result is dead and not 0. Pad that axis to 2, or use an attention op."});
}

}  // namespace detail

/// NumPy's matmul. Dead entries on the contracted axis are left out of the sum.
template <detail::Real T>
Var<T> matmul(const Var<T>& a, const Var<T>& b) {
  detail::warn_of_single_step(b);
  return Var<T>(detail::matmul(a, b));
}

}  // namespace skipgrad
