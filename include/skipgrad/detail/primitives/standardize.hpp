#pragma once

#include "skipgrad/detail/kernels/standardize.hpp"
#include "skipgrad/detail/primitives/reduce.hpp"

namespace skipgrad::detail {

SKIPGRAD_FUNC Value basic_standardize(Value x, double eps) {
  x = centred(x, {-1});
  return x / unary<formula::Sqrt>(mean(unary<formula::Square>(x), {-1}, true) + eps);
}

/// Inputs: the standardized rows, their scales, and their cotangent.
struct StandardizeGradient {
  static constexpr const char* kName = "standardize_gradient";

  static Cost cost(Value result) { return {.flops = 7 * row_size(result), .effort = 4 * row_size(result)}; }
  static Execution execution(Value /*result*/) { return {.overwrites = 2}; }

  template <class T>
  static void run(const Call& call) {
    kernel::standardize_gradient_rows<T>(call.rows, call.out_row().size, call.in<T>(0), call.in<T>(1), call.in<T>(2),
                                         call.out<T>());
  }
};

/// Results: the rows, and the scale of each.
struct Standardize {
  static constexpr const char* kName = "standardize";
  double eps;

  std::string describe() const { return "eps " + exactly(eps); }
  static Cost cost(Value result) { return {.flops = 6 * row_size(result), .effort = 4 * row_size(result)}; }
  static Execution execution(Value /*result*/) { return {.overwrites = 0}; }
  List<Value> definition(Value result) const { return {basic_standardize(result.input(0), eps)}; }

  template <class T>
  void run(const Call& call) const {
    kernel::standardize_rows<T>(call.rows, call.out_row().size, static_cast<T>(eps), call.in<T>(0), call.out<T>(),
                                call.out<T>(1));
  }

  SKIPGRAD_COLD static void gradient(Backward& back) {
    const Value y = back.result;
    const Value g = fill_rows(back.cotangent, y.rank() - 1);
    back.gradients[0] = emit(StandardizeGradient{}, y.type(),
                             {.operands = {y, y.result(1), g}, .live = g.live(), .row_axes = y.rank() - 1});
  }
};

/// Gives the live features of each row mean 0 and variance 1.
SKIPGRAD_FUNC Value standardize(Value x, double eps) {
  if (varies_along(x.live(), x.rank() - 1)) return basic_standardize(x, eps);
  const Value y = emit(Standardize{eps}, x.type(), {.operands = {x}, .live = x.live(), .row_axes = x.rank() - 1});
  emit_result(y, {x.shape().without(-1), x.dtype()});
  return y;
}

}  // namespace skipgrad::detail
