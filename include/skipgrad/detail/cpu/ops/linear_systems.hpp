#pragma once

// The kernels of LU, solving, determinants and Cholesky.

#include "skipgrad/detail/cpu/ops/matrix_groups.hpp"
#include "skipgrad/detail/primitives/linalg/cholesky.hpp"

namespace skipgrad::detail {

inline constexpr const char* kIsSingular =
    "is singular, to within rounding. Add a small multiple of eye to it, or mask the lines that are padding.";

struct LuKernel : MatrixKernel {
  [[gnu::cold]] explicit LuKernel(Value result) : MatrixKernel(result, 1) {}

  template <class T>
  void run(const Call& call) const {
    for (MatrixGroups<T> group(*this, call); group.next();) {
      group.require_square(false);
      const Interleaved<T> a = group.load(Lu::kMatrix, kRows, kColumns, 1);
      T* const pivots = a.at(a.rows, 0);
      group->lu(a, pivots, group.work());
      group.count_flops(2.0 / 3);
      if (is_tiny) {
        group.from_lanes(a);
        continue;
      }
      group.store_member(a, 0, 0, {nullptr, a.rows}, {nullptr, a.rows});
      T* const last_row = call.out<T>() + group.row_of(0) * call.out_row().size + side() * side();
      std::copy_n(pivots, a.rows, last_row);
      last_row[side() - 1] = pivots[a.rows - 1];
    }
  }
};
LuKernel kernel_for(const Lu&);

struct SolveKernel : MatrixKernel {
  Method method;
  bool inverts;

  [[gnu::cold]] explicit SolveKernel(Value result)
      : MatrixKernel(result, 2), method(result.as<Solve>().method), inverts(result.input_count() <= Solve::kRight) {}

  template <class T>
  void run(const Call& call) const {
    for (MatrixGroups<T> group(*this, call); group.next();) {
      const Interleaved<T> x = inverts ? group.make(group.size(kRows), group.size(kRows))
                                       : group.load(Solve::kRight, method.transposed ? kColumns : kRows, kRightColumns);
      if (inverts) group.set_diagonal(x, 1);
      if (method.form == Form::general) {
        solve_by_lu(call, group, x);
      } else {
        solve_by_triangle(group, x);
      }
      group.count_flops(method.form == Form::general ? 2 : 1, kRightColumns);
      const Lines equations = method.transposed ? kColumns : kRows;
      group.store(x, method.transposed ? kRows : kColumns, inverts ? equations : kRightColumns);
    }
  }

  template <class T>
  void solve_by_lu(const Call& call, MatrixGroups<T>& group, const Interleaved<T>& x) const {
    T* const stored = const_cast<T*>(call.in<T>(Solve::kFactors)) + group.row_of(0) * (side() + 1) * side();
    const Interleaved<T> lu = is_tiny ? group.to_lanes(Solve::kFactors, group.make(side(), side()))
                                      : Interleaved<T>{stored, x.rows, x.rows, side(), 1};
    if (method.checks) {
      const T* const is_regular = lu.at(side(), side() - 1);
      const Index faulty = std::find(is_regular, is_regular + group.members(), T{0}) - is_regular;
      if (faulty < group.members()) group.refuse(faulty, {kIsSingular});
    }
    const auto lower = Triangle<T>::of(lu, false, true);
    const auto upper = Triangle<T>::of(lu, true);
    if (!method.transposed) group->swap_rows(x, lu.at(side(), 0), false);
    group->solve(method.transposed ? upper.transposed() : lower, x, group.work());
    group->solve(method.transposed ? lower.transposed() : upper, x, group.work());
    if (method.transposed) group->swap_rows(x, lu.at(side(), 0), true);
  }

  template <class T>
  void solve_by_triangle(MatrixGroups<T>& group, const Interleaved<T>& x) const {
    if (method.checks) group.require_square(false);
    const Interleaved<T> a = group.load(Solve::kFactors, kRows, kColumns, 1);
    for (Index i = 0; i < a.rows && method.checks && !method.has_unit_diagonal; ++i) {
      for (Index member = 0; member < group.members(); ++member) {
        if (a.at(i, i)[member] == 0) group.refuse(member, {"is singular: its diagonal has a 0."});
      }
    }
    const auto triangle = Triangle<T>::of(a, method.form == Form::upper, method.has_unit_diagonal);
    group->solve(method.transposed ? triangle.transposed() : triangle, x, group.work());
  }
};
SolveKernel kernel_for(const Solve&);

struct DeterminantKernel : MatrixKernel {
  Measure measure;

  [[gnu::cold]] explicit DeterminantKernel(Value result)
      : MatrixKernel(result, 0), measure(result.as<Determinant>().measure) {}

  Cost cost(Value /*result*/) const { return {.effort = 100 + 10 * side()}; }

  template <class T>
  void run(const Call& call) const {
    for (MatrixGroups<T> group(*this, call); group.next();) {
      for (Index member = 0; member < group.members(); ++member) {
        const T* const lu = call.in<T>(Determinant::kFactors) + group.row_of(member) * (side() + 1) * side();
        call.out<T>()[group.row_of(member)] = static_cast<T>(of_factors(group, member, lu));
      }
    }
  }

  template <class T>
  [[gnu::always_inline]] double of_factors(const MatrixGroups<T>& group, Index member, const T* lu) const {
    // The product is kept as a number of moderate size, times a power of two.
    double product = 1;
    int exponent = 0;
    const auto moderated = [&](double x) {
      if (std::abs(x) > 1e-100 && std::abs(x) < 1e100) return x;
      int taken = 0;
      x = std::frexp(x, &taken);
      exponent += taken;
      return x;
    };
    const T* const pivots = lu + side() * side();
    for (Index i = 0, count = group.places(member, kRows).count; i < count; ++i) {
      const bool has_swapped = i + 1 < count && pivots[i] > 0;
      product = moderated(product * moderated(has_swapped ? -lu[i * side() + i] : lu[i * side() + i]));
    }
    if (measure == Measure::nudged) return std::ldexp(product, exponent);
    if (pivots[side() - 1] == 0) product = 0;
    if (measure == Measure::value) return std::ldexp(product, exponent);
    if (measure == Measure::sign) return product == 0 ? 0 : product / std::abs(product);
    if (measure == Measure::log && product == 0) group.refuse(member, {kIsSingular});
    if (measure == Measure::log && product < 0) group.refuse(member, {"has a negative determinant. Use slogdet."});
    const auto size = static_cast<T>(std::abs(product));
    return (std::isnormal(size) ? std::log(size) : std::log(std::abs(product))) + exponent * std::numbers::ln2;
  }
};
DeterminantKernel kernel_for(const Determinant&);

struct CholeskyKernel : MatrixKernel {
  [[gnu::cold]] explicit CholeskyKernel(Value result) : MatrixKernel(result, 2) {}

  template <class T>
  void run(const Call& call) const {
    for (MatrixGroups<T> group(*this, call); group.next();) {
      group.require_square(true);
      const Interleaved<T> a = group.load(Cholesky::kMatrix, kRows, kColumns, 1);
      const Interleaved<T> root = group.make(a.rows, a.rows);
      group.symmetrize(a, root);
      group->cholesky(a, group.work());
      group->transpose(a, root);
      for (Index i = 0; i < a.rows; ++i) {
        std::fill(root.at(i, i + 1), root.at(i, a.rows), T{0});
        for (Index member = 0; member < group.members(); ++member) {
          if (root.at(i, i)[member] > 0) continue;
          group.refuse(member, {"is not positive definite, or has a NaN: that shows in its first ", i + 1,
                                " live rows. Add a small multiple of eye to it, or mask the lines that are padding."});
        }
      }
      group.count_flops(1.0 / 3);
      group.store(root, kRows, kRows);
    }
  }
};
CholeskyKernel kernel_for(const Cholesky&);

/// The formula is that of Cholesky::by_basic_ops.
struct CholeskyGradientKernel : MatrixKernel {
  [[gnu::cold]] explicit CholeskyGradientKernel(Value result) : MatrixKernel(result, 3) {}

  template <class T>
  void run(const Call& call) const {
    for (MatrixGroups<T> group(*this, call); group.next();) {
      const Interleaved<T> spare = group.load(CholeskyGradient::kMatrix, kRows, kRows, 1);
      const Interleaved<T> g = group.load(CholeskyGradient::kCotangent, kRows, kRows);
      const Index size = g.rows;
      const Interleaved<T> upper = group.make(size, size);
      group->transpose(spare, upper);
      // Only the lower triangle of the product is needed, and the terms left of the diagonal are zero.
      constexpr Index kStrip = 64;
      for (Index at = 0; at < size; at += kStrip) {
        const Range strip{at, std::min(at + kStrip, size)};
        group->multiply(upper.block(strip, {at, size}), g.block({at, size}, {0, strip.end}),
                        spare.block(strip, {0, strip.end}), group.work());
      }
      group->transpose(spare, g);
      for (Index i = 0; i < size; ++i) std::copy(spare.at(i, 0), spare.at(i, i), g.at(i, 0));
      group->solve(Triangle<T>::of(upper, true), g, group.work());
      group->transpose(g, spare);
      group->solve(Triangle<T>::of(upper, true), spare, group.work());
      kernel::blend_entries<T>(spare.size(), T{0.25}, spare.data, T{0.25}, spare.data, spare.data);
      group.count_flops(7.0 / 3);
      group.store(spare, kRows, kRows);
    }
  }
};
CholeskyGradientKernel kernel_for(const CholeskyGradient&);

}  // namespace skipgrad::detail
