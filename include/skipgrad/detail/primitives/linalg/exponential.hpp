#pragma once

#include "skipgrad/detail/primitives/linalg/submatrix.hpp"
#include "skipgrad/detail/primitives/reduction/extrema.hpp"

namespace skipgrad::detail {

Value exponential_of(const Filled& a);

struct MatrixExp : OnMatrices {
  static constexpr const char* kName = "matrix_exp";

  /// The upper right quarter of the exponential of [[A', G], [0, A']], by Mathias (1996). It is linear in G, which is
  /// scaled to size 1, as a large one would force more squarings and so lose digits.
  static void gradient(Backward& back) {
    const Submatrix given = submatrix(back.result);
    const int axes = given.axes;
    const Filled g = filled_cotangent(back.cotangent, {axes, given.rows, given.rows});
    const Shape& shape = g.value.shape();
    const Index size = shape[-1];
    const Value largest = extreme(abs(g.value), Reduced(kName, shape, {-2, -1}, true), true, false);
    const Value scale = maximum(largest, scalar(largest.dtype(), 1e-30), 1);

    const Value turned = transposed(with_mask(back.input(kMatrix), g.live.entries()));
    const Value zeros = restrict(full(turned.dtype(), shape, 0), g.live.entries());
    const Value top = concat({turned, g.value / scale}, axes + 1);
    const Value bottom = concat({zeros, turned}, axes + 1);
    const Mask lines =
        pad_mask(g.live.rows, axes, 0, size, 2 * size) | pad_mask(g.live.rows, axes, size, size, 2 * size);
    const Submatrix twice{axes, lines, lines};
    const Value whole = exponential_of({with_mask(concat({top, bottom}, axes), twice.entries()), twice});
    const Value quarter = slice(slice(whole, axes, 0, size), axes + 1, size, size);
    back.gradients[kMatrix] = with_mask(quarter, g.live.entries()) * scale;
  }
};

inline Value exponential_of(const Filled& a) {
  const Submatrix live{a.live.axes, a.live.rows, a.live.rows};
  return with_mask(emit_on_matrices(MatrixExp{}, a.value.type(), matrix_operands(a), live, a.value.shape()),
                   live.entries());
}

SKIPGRAD_API Value matrix_exp(Value a) { return exponential_of(square_matrices(MatrixExp::kName, a)); }

}  // namespace skipgrad::detail
