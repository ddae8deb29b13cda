#pragma once

// The kernels of the matrix exponential, of decompositions, and of diagonals.

#include "skipgrad/detail/cpu/ops/matrix_groups.hpp"
#include "skipgrad/detail/primitives/linalg/decompose.hpp"
#include "skipgrad/detail/primitives/linalg/exponential.hpp"

namespace skipgrad::detail {

/// Halves each matrix until its norm is small, sums 16 terms of the series, and squares that as often as it halved.
struct MatrixExpKernel : MatrixKernel {
  static constexpr int kTermsInPart = 4;  // Paterson and Stockmeyer's scheme then takes six products

  [[gnu::cold]] explicit MatrixExpKernel(Value result) : MatrixKernel(result, kTermsInPart + 2) {}

  template <class T>
  void run(const Call& call) const {
    for (MatrixGroups<T> group(*this, call); group.next();) {
      group.require_square(true);
      const Interleaved<T> a = group.load(MatrixExp::kMatrix, kRows, kColumns);
      std::array<int, kMostLanes> halvings{};
      for (Index member = 0; member < group.members(); ++member) halvings[member] = halve(a, member);
      const Interleaved<T> total = sum_series(group, a);
      const int most = *std::max_element(halvings.begin(), halvings.end());
      for (int done = 0; done < most; ++done) {
        group->multiply(total, total, a, group.work());
        for (Index member = 0; member < group.members(); ++member) {
          for (Index i = member; i < a.size() && done < halvings[member]; i += a.lanes) total.data[i] = a.data[i];
        }
      }
      group.count_flops(2 * (6 + most));
      group.store(total, kRows, kRows);
    }
  }

  /// Returns how often.
  template <class T>
  static int halve(const Interleaved<T>& a, Index member) {
    constexpr double kSmallNorm = 0.7;  // at which the first term that is left out is below a double's rounding
    double norm = 0;
    for (Index i = 0; i < a.rows; ++i) {
      double of_row = 0;
      for (Index j = 0; j < a.columns; ++j) of_row += std::abs(a.at(i, j)[member]);
      norm = std::max(norm, of_row);
    }
    if (!std::isfinite(norm) || norm <= kSmallNorm) return 0;
    const int halvings = std::ilogb(norm / 2 / kSmallNorm) + 2;
    const double factor = std::ldexp(1.0, -halvings);
    for (Index i = member; i < a.size(); i += a.lanes) a.data[i] = static_cast<T>(a.data[i] * factor);
    return halvings;
  }

  template <class T>
  static Interleaved<T> sum_series(MatrixGroups<T>& group, const Interleaved<T>& a) {
    std::array<Interleaved<T>, kTermsInPart> powers{a};  // from the first on
    for (int i = 1; i < kTermsInPart; ++i) {
      powers[i] = group.make(a.rows, a.rows);
      group->multiply(powers[i - 1], a, powers[i], group.work());
    }
    Interleaved<T> total = group.make(a.rows, a.rows);
    Interleaved<T> next = group.make(a.rows, a.rows);
    group.set_diagonal(total, 0);
    const auto coefficient = [](int term) { return static_cast<T>(1 / SKIPGRAD_SET::math::factorial(term)); };
    for (int first = (kTermsInPart - 1) * kTermsInPart; first >= 0; first -= kTermsInPart) {
      for (int i = kTermsInPart - 1; i > 0; --i)
        kernel::blend_entries<T>(a.size(), coefficient(first + i), powers[i - 1].data, 1, total.data, total.data);
      for (Index i = 0; i < a.rows; ++i) {
        for (Index lane = 0; lane < a.lanes; ++lane) total.at(i, i)[lane] += coefficient(first);
      }
      if (first == 0) break;
      group->multiply(total, powers.back(), next, group.work());
      std::swap(total, next);
    }
    return total;
  }
};
MatrixExpKernel kernel_for(const MatrixExp&);

/// The routine works in double, whatever the type is.
struct DecomposeKernel : MatrixKernel {
  Factors factors;
  Factorize routine;

  [[gnu::cold]] explicit DecomposeKernel(Value result)
      : MatrixKernel(result, 2),
        factors(result.as<Decompose>().factors),
        routine(code_at<Factorize>(result.as<Decompose>().routine)) {
    is_tiny = is_square = false;
  }

  Index left_columns(Index rows, Index columns) const {
    return factors == Factors::full_svd ? rows : std::min(rows, columns);
  }

  Cost cost(Value result) const { return {.effort = 20 * MatrixKernel::cost(result).effort + 5000}; }

  /// After the group's scratch come the matrix and its factors, in double.
  Execution execution(Value result) const {
    Execution wishes = MatrixKernel::execution(result);
    const Index height = sizes[kRows];
    const Index width = sizes[kColumns];
    wishes.scratch += (height * (width + left_columns(height, width)) + (left_columns(width, height) + 1) * width) *
                      Index{sizeof(double)};
    return wishes;
  }

  template <class T>
  void run(const Call& call) const {
    for (MatrixGroups<T> group(*this, call); group.next();) {
      const Interleaved<T> a = group.load(Decompose::kMatrix, kRows, kColumns);
      if (factors == Factors::eigh) {
        group.require_square(true);
        group.symmetrize(a, group.make(a.rows, a.rows));
      }
      const Factorization found = factorize(group, a);
      const auto store = [&](int output, double* from, Places rows, Places columns) {
        if (call.outputs[output])
          group.store_member(Interleaved<double>{from, rows.count, columns.count, columns.count, 1}, 0, output, rows,
                             columns);
      };
      store(Decompose::kLeft, found.left, group.places(0, kRows), {nullptr, found.left_columns});
      store(Decompose::kValues, found.values, {nullptr, 1}, {nullptr, std::min(a.rows, a.columns)});
      store(Decompose::kRight, found.right, {nullptr, found.right_rows}, group.places(0, kColumns));
      group.count_flops(factors == Factors::qr ? 4 : 10, a.rows > a.columns ? kRows : kColumns);
    }
  }

  /// A matrix that is not finite has NaN for its factors.
  template <class T>
  Factorization factorize(const MatrixGroups<T>& group, const Interleaved<T>& a) const {
    auto* const matrix = group.template after_scratch<double>();
    Factorization task{a.rows,
                       a.columns,
                       left_columns(a.rows, a.columns),
                       left_columns(a.columns, a.rows),
                       matrix,
                       std::copy_n(a.data, a.size(), matrix),
                       nullptr,
                       nullptr};
    task.values = task.left + a.rows * task.left_columns;
    task.right = task.values + a.columns;
    if (!std::all_of(matrix, task.left, [](double entry) { return std::isfinite(entry); })) {
      std::fill(task.left, task.right + task.right_rows * a.columns, std::numeric_limits<double>::quiet_NaN());
    } else if (!routine(task)) {
      group.refuse(0, {"could not be decomposed: the iteration did not converge."});
    }
    return task;
  }
};
DecomposeKernel kernel_for(const Decompose&);

struct DiagonalKernel {
  static Cost cost(Value result) { return {.effort = 8 * row_size(result)}; }
  static Execution execution(Value result) { return {.lookup_groups = each_row_alone(result)}; }

  template <class T>
  static void run(const Call& call) {
    const Index size = call.out_row().size;
    if (call.inputs[0]) {
      for (Index row = 0; row < call.rows; ++row) {
        for (Index i = 0; i < size; ++i) call.out<T>()[row * size + i] = call.in<T>(0)[(row * size + i) * size + i];
      }
      return;
    }
    call.for_each_row([&](Index own, Index step, Index row) {
      for (Index i = 0; i < size; ++i) {
        call.lookups[0].read(step, ((row * size + i) * size + i) * Index{sizeof(T)}, sizeof(T),
                             reinterpret_cast<std::byte*>(call.out<T>() + own * size + i));
      }
    });
  }
};
DiagonalKernel kernel_for(const Diagonal&);

struct DiagonalMatrixKernel {
  static Execution execution(Value result) { return {.lookup_groups = groups_on(result, result.rank() - 2)}; }

  template <class T>
  static void run(const Call& call) {
    const Index size = (*call.out_row().shape)[-1];
    zero_bytes(call.outputs[0], call.rows * call.out_row().bytes);
    if (call.inputs[0]) {
      for (Index row = 0; row < call.rows; ++row) {
        for (Index i = 0; i < size; ++i) call.out<T>()[(row * size + i) * size + i] = call.in<T>(0)[row * size + i];
      }
      return;
    }
    call.for_each_row([&](Index own, Index step, Index row) {
      call.lookups[0].read(step, row * Index{sizeof(T)}, sizeof(T),
                           reinterpret_cast<std::byte*>(call.out<T>() + own * size + row % size));
    });
  }
};
DiagonalMatrixKernel kernel_for(const DiagonalMatrix&);

}  // namespace skipgrad::detail
