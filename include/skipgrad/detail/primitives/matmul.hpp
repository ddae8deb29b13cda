#pragma once

#include "skipgrad/detail/primitives/product.hpp"
#include "skipgrad/detail/primitives/slice.hpp"

namespace skipgrad::detail {

Value batched_product(Value a, Value b);

/// The mask of a batch of matrices, transposed.
SKIPGRAD_FUNC Mask transposed_mask(Mask mask, int batch_axes) {
  return permute_mask(mask, leading_axes(batch_axes, false, {batch_axes + 1, batch_axes}));
}

/// [rows, height, depth] x [rows, depth, columns].
struct BatchedMatmul {
  static constexpr const char* kName = "batched_matmul";
  LiveFactors factors;

  static std::string describe() { return {}; }  // the operands decide the rest
  static Cost cost(Value result) { return {.flops = 2 * row_size(result, 0) * result.shape()[-1]}; }

  static Execution execution(Value result) {
    return {.scratch =
                result.input(0).shape()[-1] * round_up(result.shape()[-1] * bytes_of(result.dtype()), kAlignment)};
  }

  template <class T>
  static void run(const Call& call) {
    const Index height = (*call.out_row().shape)[-2];
    const Index depth = (*call.in_row(0).shape)[-1];
    const Index columns = (*call.out_row().shape)[-1];
    Lookahead ahead;
    for (Index row = 0; row < call.rows; ++row) {
      call.heavy<T>().to_panels(call.in<T>(1) + row * depth * columns, columns, depth, columns, call.scratch<T>());
      call.heavy<T>().multiply({.rows = height,
                                .depth = depth,
                                .columns = columns,
                                .left = call.in<T>(0) + row * height * depth,
                                .left_stride = depth,
                                .right = call.scratch<T>(),
                                .out = call.out<T>() + row * height * columns,
                                .out_stride = columns},
                               ahead);
    }
  }

  SKIPGRAD_COLD void gradient(Backward& back) const {
    const int axes = back.result.node().row_axes;
    const Value g = back.cotangent;
    const auto rows = [&](Value x) { return live_rows(x, axes + 1); };
    const auto columns = [&](Value x) { return any_over(x.live(), x.shape(), x.shape().with(axes, 1)); };
    // Each is live only where it has a term, so that what met no cotangent sends nothing further.
    back.give(0, [&] {
      const Value b = transpose(restrict(back.input(1), factors.right & columns(g)), -2, -1);
      return restrict(batched_product(g, b), rows(g) & columns(b));
    });
    back.give(1, [&] {
      const Value a = transpose(restrict(back.input(0), factors.left & rows(g)), -2, -1);
      return restrict(batched_product(a, g), rows(a) & columns(g));
    });
  }

  static int source_axis(Value result, int input, int axis) {
    return axis < result.node().row_axes || axis == result.node().row_axes + input ? axis : -1;
  }

  static Mask needs(Value result, int input, Mask demand) {
    return any_over(demand, result.shape(), result.shape().before(result.node().row_axes + (input == 0 ? 1 : 0)));
  }
};

/// Of operands with the same batch axes, under any masks.
SKIPGRAD_FUNC Value batched_product(Value a, Value b) {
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
  Value result = emit(BatchedMatmul{{a.live(), b.live()}}, {shape, a.dtype()},
                      {.operands = {left, right}, .live = matrices, .row_axes = axes});
  // That is enough unless the dead terms differ from row to row, or from column to column, as under a causal mask.
  if (!implies(rows & a_depth, a.live()) || !implies(columns & b_depth, b.live())) {
    result = leave_out_dead(result, {left, a.live(), leading_axes(axes, false, {axes, ~0})},
                            {right, b.live(), leading_axes(axes, false, {~0, axes + 1})}, {a.shape()[-1]});
  }
  return narrow(result, rows & columns);
}

SKIPGRAD_FUNC Value matmul(Value a, Value b) {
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
SKIPGRAD_FUNC void warn_of_single_step(Value b) {
  if (b.rank() < 3 || b.shape()[-2] != 1) return;
  if (ignoring(b.live(), [&](Value atom) { return atom.rank() == b.rank() - 1 && !atom.node().is_mask; }) == b.live())
    return;
  warn("matmul", {"it contracts a masked axis of size 1 in ", b.shape(),
                  ", so over a dead step its result is dead and not 0. Pad that axis to 2, or use an attention op."});
}

}  // namespace skipgrad::detail
