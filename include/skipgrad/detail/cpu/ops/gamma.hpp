#pragma once

// The gamma function's logarithm and its derivatives, one entry at a time. The C library has only the first, and that
// writes a global.

#include <numbers>

#include "skipgrad/detail/cpu/ops/kernel.hpp"
#include "skipgrad/detail/primitives/entrywise/gamma.hpp"

namespace skipgrad::detail {

struct PolygammaKernel : Polygamma {
  static Cost cost(Value result) { return {.flops = row_size(result), .effort = 1000 * row_size(result)}; }

  template <class T>
  void run(const Call& call) const {
    for (Index i = 0; i < call.rows * call.out_row().size; ++i) call.out<T>()[i] = static_cast<T>(at(call.in<T>(0)[i]));
  }

  double at(double x) const {
    if (x >= 0 || std::isnan(x)) return at_positive(x);
    const double turn = std::numbers::pi * (x - std::round(x));
    if (order < 0) {
      return std::isinf(x) ? -x : std::log(std::numbers::pi / std::abs(std::sin(turn))) - at_positive(1 - x);
    }
    if (turn == 0 && order == 0) return std::numeric_limits<double>::quiet_NaN();  // the pole has both signs
    return (order % 2 == 0 ? 1 : -1) * at_positive(1 - x) -
           std::pow(std::numbers::pi, order + 1) * cotangent_slope(turn);
  }

  /// The cotangent's derivative of this order, which is a polynomial in the cotangent.
  double cotangent_slope(double angle) const {
    std::array<double, 16> coefficients{0, 1};
    for (int done = 0; done < order; ++done) {
      std::array<double, 16> next{};
      for (int power = 1; power <= done + 1; ++power) {
        next[power - 1] -= power * coefficients[power];
        next[power + 1] -= power * coefficients[power];
      }
      coefficients = next;
    }
    double total = coefficients[order + 1];
    for (int power = order; power >= 0; --power) total = total / std::tan(angle) + coefficients[power];
    return total;
  }

  /// Steps up to where Stirling's series is exact in double.
  double at_positive(double x) const {
    if (order < 0 && (x == 1 || x == 2 || std::isinf(x))) return std::isinf(x) ? x : 0;
    double passed = order < 0 ? 1 : 0;  // the product of the steps, or the sum of their powers
    for (; x < 15 + order; x += 1) passed = order < 0 ? passed * x : passed + 1 / power(x, order + 1);

    constexpr std::array kBernoulli{1.0 / 6, -1.0 / 30, 1.0 / 42, -1.0 / 30, 5.0 / 66, -691.0 / 2730, 7.0 / 6};
    double series = 0;
    double factor = factorial(order + 1) / 2 / power(x, order + 2);
    for (int even = 2; const double number : kBernoulli) {
      series += number * factor;
      factor *= (even + order) * (even + order + 1.0) / ((even + 1) * (even + 2) * x * x);
      even += 2;
    }
    if (order < 0)
      return (x - 0.5) * (std::log(x) - 1) + (std::log(2 * std::numbers::pi) - 1) / 2 + series - std::log(passed);
    const double first = order == 0 ? -std::log(x) : factorial(order - 1) / power(x, order);
    const double size = first + factorial(order) * (passed + 0.5 / power(x, order + 1)) + series;
    return order % 2 == 0 ? -size : size;
  }

  static double power(double x, int count) { return count == 0 ? 1 : x * power(x, count - 1); }
  static double factorial(int count) { return SKIPGRAD_SET::math::factorial(count); }
};
PolygammaKernel kernel_for(const Polygamma&);

}  // namespace skipgrad::detail
