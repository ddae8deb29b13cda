#pragma once

// Ops that address entries by index.

#include "skipgrad/detail/primitives/arithmetic.hpp"

namespace skipgrad::detail {

inline void check_id(const char* op, Index id, Index count) {
  if (id < 0 || id >= count) fail(op, {"id ", id, " is outside 0 to ", count - 1, ". If it is padding, mask it."});
}

Value gather(Value x, int axis, Value index);
Value move_by_index(Value data, int axis, Value index, Mask live, const Shape& table, bool scatters, const char* name);

/// Moves entries between a table [rows, length, width] and picks [rows, count, width], by an index of the picks' shape.
/// Inputs: the index; whether each entry of it is live; and the table to gather from, or the picks to scatter.
struct MoveByIndex {
  static constexpr const char* kName = "move_by_index";
  bool scatters;

  std::string describe() const { return scatters ? "scatters" : "gathers"; }
  static Cost cost(Value result) { return {.effort = 40 * row_size(result, 0)}; }

  void run(const Call& call) const {
    const int axis = call.types->row_axes;
    const Shape& table = *(scatters ? call.out_row() : call.in_row(2)).shape;
    const Index length = table[axis];
    const Index count = (*call.in_row(0).shape)[axis];
    const Index width = table.from(axis + 1).size();
    with_element(call.out_row().dtype, [&]<class T>(T) {
      std::fill_n(call.out<T>(), call.rows * call.out_row().size, T{0});
      for (Index line = 0, pick = 0; line < call.rows * count; ++line) {
        const Index first = line / count * length;
        for (Index column = 0; column < width; ++column, ++pick) {
          if (!call.in<bool>(1)[pick]) continue;
          check_id(call.name(), call.in<int>(0)[pick], length);
          const Index entry = (first + call.in<int>(0)[pick]) * width + column;
          T& out = call.out<T>()[scatters ? entry : pick];
          out = scatters ? static_cast<T>(out + call.in<T>(2)[pick]) : call.in<T>(2)[entry];
        }
      }
    });
  }

  SKIPGRAD_COLD void gradient(Backward& back) const {
    const int axis = back.result.node().row_axes;
    const Value index = back.input(0);
    const Value g = back.cotangent;
    if (scatters) return void(back.gradients[2] = gather(g, axis, restrict(index, raw_mask(back.input(1)))));
    const auto scatter = [&](Value picks) {
      return move_by_index(picks, axis, index, g.live(), back.input(2).shape(), true, "scatter_add");
    };
    // An entry that nothing picked has no gradient, which matters if what made it is NaN.
    const Value picked = scatter(full(DType::boolean, index.shape(), 1));
    back.gradients[2] = restrict(scatter(g), as_mask(picked));
  }
};

/// Only the picks that are `live` move. The result is live on the rows that have one.
SKIPGRAD_FUNC Value move_by_index(Value data, int axis, Value index, Mask live, const Shape& table, bool scatters,
                                  const char* name) {
  return emit(Op(MoveByIndex{scatters}, name), {scatters ? table : index.shape(), data.dtype()},
              {.operands = {index, spread(live, index.shape()), data},
               .live = any_over(live, index.shape(), table.before(axis)),
               .row_axes = axis});
}

SKIPGRAD_FUNC int index_axis(const char* op, const Shape& table, int axis, const Shape& index) {
  axis = table.resolve(axis, op);
  if (index.rank() != table.rank() || index.without(axis) != table.without(axis)) {
    fail(op,
         {"an index of ", index, " must match ", table, " on every axis but ", axis, ". Use expand to broadcast it."});
  }
  return axis;
}

SKIPGRAD_FUNC Value gather(Value x, int axis, Value index) {
  axis = index_axis("gather", x.shape(), axis, index.shape());
  Mask live = index.live() & any_over(x.live(), x.shape(), x.shape().with(axis, 1));
  if (varies_along(x.live(), axis)) {
    // False in an empty line, or it would look like a mask on rows once the "any" above has been absorbed.
    const Value picks_dead = move_by_index(spread(~x.live(), x.shape()), axis, index, live, x.shape(), false, "gather");
    live = live & ~raw_mask(zero_fill(picks_dead));
  }
  return restrict(move_by_index(x, axis, index, live, x.shape(), false, "gather"), live);
}

SKIPGRAD_FUNC Value scatter_add(Value x, int axis, Value index, Value source) {
  axis = index_axis("scatter_add", x.shape(), axis, index.shape());
  if (source.shape() != index.shape())
    fail("scatter_add", {"the source is ", source.shape(), ", but the index is ", index.shape(), "."});
  if (x.dtype() == DType::i32)
    return cast(scatter_add(widened(x), axis, index, widened(source)), DType::i32, "scatter_add");
  const Mask live = index.live() & source.live() & any_over(x.live(), x.shape(), x.shape().with(axis, 1));
  return x + zero_fill(move_by_index(source, axis, index, live, x.shape(), true, "scatter_add"));
}

}  // namespace skipgrad::detail
