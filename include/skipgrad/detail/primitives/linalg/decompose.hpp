#pragma once

// QR, symmetric eigenvalues and SVD. The axis that they make has its live entries first, as a sorted one does.
// The gradients follow Seeger et al. (2017), "Auto-differentiating linear algebra".

#include "skipgrad/detail/ir/routines.hpp"
#include "skipgrad/detail/primitives/linalg/diagonal.hpp"
#include "skipgrad/detail/primitives/linalg/solve.hpp"

namespace skipgrad::detail {

/// The masks of the three factors of a matrix.
struct FactorMasks {
  Submatrix left;
  Mask values;
  Submatrix right;
  Value rows;  // how many the live submatrix has, as [batch..., 1]
  Value columns;

  FactorMasks(Factors factors, const Submatrix& live, const Type& of) {
    const int axes = live.axes;
    const Index height = of.shape[-2];
    const Index width = of.shape[-1];
    const auto count = [&](Mask lines, Index size) {
      if (!varies_along(lines, axes)) return scalar(of.dtype, static_cast<double>(size));
      return sum(cast(spread(lines, padded(shape_of(lines), axes + 1)), of.dtype), {-1}, true);
    };
    rows = count(live.rows, height);
    columns = count(live.columns, width);
    const auto first = [&](Value some, Index size) {
      if (!live.is_ragged()) return live.rows & live.columns;
      return raw_mask(less(line_numbers(kAll, axes, size, of.dtype), some));
    };
    const bool is_full = factors == Factors::full_svd;
    values = first(minimum(rows, columns, 1), std::min(height, width));
    left = {axes, live.rows, is_full ? first(rows, height) : values};
    right = {axes, is_full ? first(columns, width) : values, live.columns};
  }
};

inline Value times(Value a, Value b) { return batched_product({a, false}, {b, false}); }
inline Value as_row(Value x) { return unsqueeze(x, x.rank() - 1); }
inline Value as_column(Value x) { return unsqueeze(x, x.rank()); }

/// x / gaps off the diagonal, and 0 on it. The live lines of `x` come first.
inline Value over_gaps(Value x, Value gaps) {
  const Value diagonal = identity(x.dtype(), x.shape()[-2], x.shape()[-1]);
  return x * (1 - diagonal) / (gaps + diagonal);
}

/// Its results are as in Factorization. Nothing reads one that the decomposition lacks.
struct Decompose : OnMatrices {
  static constexpr const char* kName = "decompose";
  static constexpr Traits kTraits{.judges_rows = true};
  enum Result { kLeft, kValues, kRight };
  Factors factors;
  Id routine;  // a Factorize in Graph::code
  SKIPGRAD_ATTRIBUTES(factors, routine)

  /// A factor and its cotangent, which may be absent.
  struct Part {
    Value value;
    Value g;
  };

  void gradient(Backward& back) const {
    const InFullPrecision exact;
    const Submatrix given = submatrix(back.result);
    Mask reached = kNone;
    for (const Value g : back.cotangents) reached = g ? reached | live_rows(g, given.axes) : reached;
    const FactorMasks masks(factors, given, back.input(kMatrix).type());
    const auto part = [&](Result which, Mask live) -> Part {
      const Value g = back.cotangents[which];
      return {with_mask(back.result.result(which), live & reached), g ? zero_fill(g, live & reached) : g};
    };
    const Part left = part(kLeft, masks.left.entries());
    if (factors == Factors::eigh) {
      back.gradients[kMatrix] = eigh_gradient(left, part(kValues, masks.values));
    } else if (factors == Factors::qr) {
      back.gradients[kMatrix] = qr_gradient(left, part(kRight, masks.right.entries()), masks);
    } else {
      back.gradients[kMatrix] =
          svd_gradient(left, part(kValues, masks.values), part(kRight, masks.right.entries()), masks);
    }
  }

  /// U' G, less its transpose.
  static Value skew_part(const Part& vectors) {
    const Value inner = batched_product({vectors.value, true}, {vectors.g, false});
    return inner - transposed(inner);
  }

  static Value eigh_gradient(const Part& vectors, const Part& values) {
    Value inner = values.g ? diagonal_matrix(values.g) : Value{};
    if (vectors.g)
      inner =
          add_cotangents(inner, over_gaps(skew_part(vectors), as_row(values.value) - as_column(values.value)) * 0.5);
    return batched_product({times(vectors.value, inner), false}, {vectors.value, true});
  }

  /// Only the first columns of a wide matrix decide Q. They are a ragged square within R.
  static Value qr_gradient(const Part& q, const Part& r, const FactorMasks& masks) {
    const int axes = masks.right.axes;
    const Value through_r = r.g ? times(q.value, r.g) : Value{};
    const Value within_q = q.g ? batched_product({q.value, true}, {q.g, false}) : Value{};
    const Value inner = add_cotangents(within_q, r.g ? -batched_product({r.g, false}, {r.value, true}) : Value{});
    const Value turn = weighted_triangle(inner - transposed(inner), {axes, kAll, kAll}, false, 0);
    const Value moved = add_cotangents(times(q.value, q.g ? turn - within_q : turn), q.g);

    const Shape& shape = r.value.shape();
    Submatrix square = submatrix_of(r.value);
    if (masks.right.is_ragged() || shape[-1] > shape[-2]) {
      const Value numbers = line_numbers(masks.right.columns, axes, shape[-1], r.value.dtype());
      square.columns = square.columns & raw_mask(less(numbers, masks.rows));
    }
    const System system =
        triangular_system("qr", {with_mask(r.value, square.entries()), square}, {.form = Form::upper});
    return add_cotangents(through_r, transposed(solve_system(system, transposed(moved), masks.left.rows)));
  }

  /// What the cotangent of U adds to the matrix's gradient, before the product with V'. Where `has_more_rows` than U
  /// has columns, it also moves out of the space that U spans.
  static Value through_singular_vectors(const Part& u, Value values, Mask has_more_rows) {
    const int axes = values.rank() - 1;
    const Index count = values.shape()[-1];
    const Value skew = slice(skew_part(u), axes + 1, 0, count);
    const Value squares = square(values);
    const Value all_squares = pad(zero_fill(squares, live_rows(squares, axes)), axes, 0, skew.shape()[-2] - count, 0);
    const Value within = times(u.value, over_gaps(skew, as_row(squares) - as_column(all_squares)) * as_row(values));
    if (has_more_rows == kNone) return within;
    const Value g = restrict(u.g, has_more_rows);
    return add_cotangents(within, (g - times(u.value, batched_product({u.value, true}, {g, false}))) / as_row(values));
  }

  Value svd_gradient(const Part& u, const Part& values, const Part& vh, const FactorMasks& masks) const {
    const int axes = masks.left.axes;
    const Index count = values.value.shape()[-1];
    const auto exceeds = [&](Value more, Value fewer, Index size) {
      if (factors == Factors::full_svd) return kNone;
      if (masks.left.is_ragged() || masks.right.is_ragged()) return raw_mask(less(fewer, more));
      return size > count ? kAll : kNone;
    };
    const Value first_u = restrict(slice(u.value, axes + 1, 0, count), shift_axes(masks.values, axes, true));
    const Value first_vh = restrict(slice(vh.value, axes, 0, count), masks.values);
    Value left = values.g ? first_u * as_row(values.g) : Value{};
    if (u.g) {
      const Mask is_tall = exceeds(masks.rows, masks.columns, u.value.shape()[-2]);
      left = add_cotangents(left, through_singular_vectors(u, values.value, is_tall));
    }
    const Value total = left ? times(left, first_vh) : Value{};
    if (!vh.g) return total;
    const Mask is_wide = exceeds(masks.columns, masks.rows, vh.value.shape()[-1]);
    const Value right = through_singular_vectors({transposed(vh.value), transposed(vh.g)}, values.value, is_wide);
    return add_cotangents(total, batched_product({first_u, false}, {right, true}));
  }
};

/// Returns the left factor, the values and the right factor.
SKIPGRAD_API List<Value> decompose(const char* op, Value a, Factors factors, Factorize routine) {
  const Filled matrix = factors == Factors::eigh ? square_matrices(op, a) : filled_matrices(op, a);
  const Shape& shape = a.shape();
  const Index count = std::min(shape[-2], shape[-1]);
  const bool is_full = factors == Factors::full_svd;
  const Decompose kind{{}, factors, add_code(own(new Factorize(routine)))};
  const Value left = emit_on_matrices(Op(kind, op), {shape.with(-1, is_full ? shape[-2] : count), a.dtype()},
                                      matrix_operands(matrix), matrix.live, shape);
  const Value values = emit_result(left, {batch_of(a) + Shape{count}, a.dtype()});
  const Value right = emit_result(left, {shape.with(-2, is_full ? shape[-1] : count), a.dtype()});
  const FactorMasks masks(factors, matrix.live, a.type());
  return {with_mask(left, masks.left.entries()), with_mask(values, masks.values),
          with_mask(right, masks.right.entries())};
}

}  // namespace skipgrad::detail
