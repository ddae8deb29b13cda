#pragma once

// Ops that map each entry, or each pair of entries, to one. Each is a kind of its own, and the back end has a formula
// of the same name.

#include "skipgrad/detail/primitives/movement/where.hpp"

namespace skipgrad::detail {

/// The shape and mask rule of an op on two operands. They are broadcast no further than a kernel needs: it reads a
/// column, a row or a scalar as it is.
inline Value emit_pair(const Op& op, const char* name, Value a, Value b, DType result) {
  const Shape shape = broadcast(name, a.shape(), b.shape());
  const int axes = row_axes_of(shape);
  Node node{.row_axes = axes};
  for (Value x : {a, b}) {
    if (x.shape().size() != 1) x = with_rank(x, shape.rank());
    const bool has_own_rows = x.rank() == shape.rank() && x.shape().before(axes) == shape.before(axes);
    const bool is_shared = !has_own_rows && x.shape().before(axes).size() == 1;
    if (!has_own_rows && !is_shared) x = expand(x, shape.with(-1, x.shape()[-1]));
    node.operands.push_back(is_shared ? whole(x) : x);
    node.live = node.live & x.live();
  }
  return emit(op, {shape, result}, node);
}

/// The base of the kinds that are a formula.
struct WithSetting {
  double setting = 0;  // a number that the formula may take, such as a leaky ReLU's slope
  SKIPGRAD_ATTRIBUTES(setting)
};

/// The base of the formulas of two operands.
struct Binary : WithSetting {
  static constexpr Traits kTraits{.entrywise = true, .formula = Takes::two};
};

template <class K>
  requires std::is_base_of_v<WithSetting, K>
Op formula_op(double setting) {
  K op;
  op.setting = setting;
  return op;
}

template <class K>
  requires std::is_base_of_v<Binary, K>
Value binary(Value a, Value b, double setting = 0) {
  return emit_pair(formula_op<K>(setting), K::kName, a, b, a.dtype());
}

}  // namespace skipgrad::detail
