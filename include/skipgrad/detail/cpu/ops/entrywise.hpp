#pragma once

// The kernels of the entry-wise ops.

#include <functional>

#include "skipgrad/detail/cpu/kernels/formulas/losses.hpp"
#include "skipgrad/detail/cpu/kernels/formulas/rounding.hpp"
#include "skipgrad/detail/cpu/kernels/rows/lstm.hpp"
#include "skipgrad/detail/cpu/kernels/rows/spans.hpp"
#include "skipgrad/detail/cpu/ops/kernel.hpp"
#include "skipgrad/detail/primitives/entrywise/logic.hpp"
#include "skipgrad/detail/primitives/entrywise/lstm_gates.hpp"

namespace skipgrad::detail {

template <class K>
Formula formula_for(const K& op, DType dtype) {
  return {kernels_of<typename FormulaOf<K>::Type>(dtype).value, op.setting};
}

template <class F>
Formula formula_for(const Derivative<F>& op, DType dtype) {
  return {kernels_of<typename FormulaOf<F>::Type>(dtype).derivative, op.setting};
}

/// The base of the kernels that map each entry of input 0 to one entry, at one flop apiece.
struct OneForOne {
  static Cost cost(Value result) { return {.flops = row_size(result)}; }
  static Execution execution(Value /*result*/) { return {.overwrites = 0}; }
};

struct UnaryKernel : OneForOne {
  Formula formula;

  explicit UnaryKernel(Value result) : formula(formula_of(result.node().op, result.dtype())) {}

  Entries entries(const Call& call) const {
    const Index width = call.out_row().size;
    return {call.rows, width, {call.inputs[0], width, 1}, {}, call.outputs[0], formula.setting};
  }

  void run(const Call& call) const { formula.map(entries(call)); }
};
template <class F>
UnaryKernel kernel_for(const Unary<F>&);

/// The base of the kernels of two operands, each of which may be a column, a row or a scalar.
struct PairKernel {
  std::array<Entries::Operand, 2> strides;

  [[gnu::cold]] explicit PairKernel(Value result) : strides{strides_of_input(result, 0), strides_of_input(result, 1)} {}

  static Entries::Operand strides_of_input(Value result, int input) {
    const bool is_shared = result.node().read(input) == Read::whole;
    const Index width = row_size(result);
    const Index columns = row_size(result, input);
    const bool has_columns = columns == width && (width > 1 || !is_shared);
    return {nullptr, is_shared ? 0 : columns, has_columns ? 1 : 0};
  }

  static Cost cost(Value result) { return {.flops = row_size(result)}; }

  Entries entries(const Call& call, double setting) const {
    Entries e{call.rows, call.out_row().size, strides[0], strides[1], call.outputs[0], setting};
    e.a.data = call.inputs[0];
    e.b.data = call.inputs[1];
    return e;
  }
};

struct BinaryKernel : PairKernel {
  Formula formula;

  explicit BinaryKernel(Value result) : PairKernel(result), formula(formula_of(result.node().op, result.dtype())) {}

  static Execution execution(Value result) {
    for (const int input : {0, 1}) {
      if (result.input(input).shape() == result.shape()) return {.overwrites = input};
    }
    return {};
  }

  void run(const Call& call) const { formula.map(entries(call, formula.setting)); }
};
BinaryKernel kernel_for(const Binary&);

template <class Test>
struct CompareKernel : PairKernel {
  using PairKernel::PairKernel;

  void run(const Call& call) const {
    const Entries e = entries(call, 0);
    bool* const out = call.out<bool>();
    const Index a_step = e.a.column;
    const Index b_step = e.b.column;
    with_element(call.in_row(0).dtype, [&]<class T>(T) {
      e.for_each_span<T>([=](Index count, const T* a, const T* b, Index at) {
        map_spans(count, out + at, Test(), Span<T>(a, a_step), Span<T>(b, b_step));
      });
    });
  }
};
CompareKernel<std::less<>> kernel_for(const Less&);
CompareKernel<std::less_equal<>> kernel_for(const LessEqual&);
CompareKernel<std::equal_to<>> kernel_for(const Equal&);
CompareKernel<std::not_equal_to<>> kernel_for(const NotEqual&);

struct CheckRangeKernel : CheckRange, OneForOne {
  explicit CheckRangeKernel(Value result) : CheckRange(result.as<CheckRange>()) {}

  template <class T>
  void run(const Call& call) const {
    for (Index i = 0; i < call.rows * call.out_row().size; ++i) {
      const T value = call.out<T>()[i] = call.in<T>(0)[i];
      if ((value >= allowed.low && value <= allowed.high) || (allowed.nan && std::isnan(value))) continue;
      fail(call.name(), {allowed.what, " is ", value, ", which is outside ", allowed.low, " to ", allowed.high,
                         ". If it is padding, mask it."});
    }
  }
};
CheckRangeKernel kernel_for(const CheckRange&);

struct CastKernel {
  static Cost cost(Value result) { return {.flops = row_size(result)}; }

  static void run(const Call& call) {
    with_element(call.in_row(0).dtype, [&]<class From>(From) {
      with_element(call.out_row().dtype, [&]<class To>(To) {
        if constexpr (!std::same_as<From, To>) {
          const From* in = call.in<From>(0);
          To* out = call.out<To>();
          for (Index i = 0, count = call.rows * call.out_row().size; i < count; ++i) {
            if constexpr (std::same_as<To, int> && Real<From>) {
              if (!fits_int(in[i])) require_fits_int(call.name(), in[i]);
            }
            out[i] = static_cast<To>(in[i]);
          }
        }
      });
    });
  }
};
CastKernel kernel_for(const Cast&);

struct LstmGatesKernel {
  static Cost cost(Value result) { return {.flops = 9 * row_size(result), .effort = 150 * row_size(result)}; }

  static Execution execution(Value result) {
    return {.scratch = row_size(result) * bytes_of(result.dtype()), .overwrites = 0, .overwriter = 2};
  }

  template <class T>
  static void run(const Call& call) {
    kernel::lstm_forward<T>({call.rows, call.out_row().size, call.in<T>(0), call.in<T>(1), call.out<T>(0),
                             call.out<T>(1), call.out<T>(2), call.scratch<T>()});
  }
};
LstmGatesKernel kernel_for(const LstmGates&);

struct LstmGatesGradientKernel {
  static Cost cost(Value result) { return {.flops = 24 * row_size(result, 1), .effort = 150 * row_size(result, 1)}; }
  static Execution execution(Value /*result*/) { return {.overwrites = 0}; }

  template <class T>
  static void run(const Call& call) {
    kernel::lstm_backward<T>({call.rows, call.in_row(1).size, call.in<T>(0), call.in<T>(1), call.in<T>(2),
                              call.in<T>(3), call.out<T>(0), call.out<T>(1)});
  }
};
LstmGatesGradientKernel kernel_for(const LstmGatesGradient&);

}  // namespace skipgrad::detail
