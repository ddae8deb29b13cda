#pragma once

// How the CPU runs a kind. A kernel is a struct, and a declaration of `kernel_for` beside it says which kind it is for.
// Kinds that derive from that one share it. Its members are:
//
//   run(call) or run<T>(call)  the second form is called with the result's type, float or double
//   cost(result)               by default none
//   execution(result)          by default it asks for nothing
//
// A kernel that needs its op's attributes derives from the kind. One that works out more from the node, such as
// strides, has a constructor from the node's first result instead, which runs once for each plan.

#include "skipgrad/detail/cpu/kernels/formulas/formula.hpp"
#include "skipgrad/detail/cpu/ops/call.hpp"
#include "skipgrad/detail/ir/leaves.hpp"

namespace skipgrad::detail {

/// The work of one row.
struct Cost {
  Index flops = 0;
  Index effort = 0;  // other work worth sharing between threads, in flops
};

/// What a kernel asks of the plan.
struct Execution {
  Index scratch = 0;          // bytes, for each thread
  Index shared_scratch = 0;   // bytes, for an op that is not split by rows
  int writes = 1;             // the results that the kernel writes even if nothing reads them
  int overwrites = -1;        // an input whose memory a result may take
  int overwriter = 0;         // that result
  bool unsplit = false;       // the kernel wants all the rows at once, and may use Call::pool
  bool fetches = false;       // the kernel fetches Call::upcoming behind its arithmetic
  bool counts_bytes = false;  // the kernel adds what it touches to Call::bytes, as its rows do not tell
};

/// The kernel of one node, ready to run.
struct Kernel {
  void (*run)(const void* state, const Call&) = nullptr;
  const void* state = nullptr;  // the graph owns it

  void operator()(const Call& call) const { run(state, call); }
};

/// An entry-wise op as a function of arrays, which another op's kernel can apply.
struct Formula {
  MapEntries map;
  double setting;
};

/// All are null for a kind that never runs, such as a view.
struct Implementation {
  Kernel (*prepare)(Value result) = nullptr;
  Cost (*cost)(Value result) = nullptr;
  Execution (*execution)(Value result) = nullptr;
  Formula (*formula)(const void* attributes, DType) = nullptr;  // if its traits say that it is one
};

inline const Implementation& implementation_for(Value value) { return value.node().op.kind->implementation(); }

inline Cost cost_of(Value value) {
  const auto rule = implementation_for(value).cost;
  return rule ? rule(value.result(0)) : Cost{};
}

inline Execution execution_of(Value value) {
  const auto rule = implementation_for(value).execution;
  return rule ? rule(value.result(0)) : Execution{};
}

inline Kernel prepare_kernel(Value value) {
  const auto prepare = implementation_for(value).prepare;
  if (!prepare) fail(value.node().name(), {"it has no kernel in detail/cpu/ops. This is a bug in skipgrad."});
  return prepare(value.result(0));
}

inline Formula formula_of(const Op& op, DType dtype) { return op.kind->implementation().formula(op.attributes, dtype); }

inline RowType row_type(Value value, int row_axes) {
  const Index size = value.shape().from(row_axes).size();
  return {size, size * bytes_of(value.dtype()), value.dtype(), &value.shape()};
}

/// The table for Call::gemm.
inline const void* gemm_kernels_for(Value value) {
  if (const MixedPrecision* precision = precision_of(value)) return precision->kernels;
  return with_real(value.dtype(), []<class T>(T) -> const void* { return &full_precision_kernels<T>(); });
}

template <class Struct, class... T>
void run_kernel(const void* state, const Call& call) {
  const Struct& kernel = *static_cast<const Struct*>(state);
  if constexpr (sizeof...(T) == 0) {
    kernel.run(call);
  } else {
    kernel.template run<T...>(call);
  }
}

/// Gives a kernel's struct to the open graph.
template <class Struct>
Kernel own_kernel(const Struct& made, DType dtype) {
  const Owner state = own(new Struct(made));
  graph().attributes.push_back(state);
  if constexpr (requires(const Call& call) { made.run(call); }) {
    return {run_kernel<Struct>, state.get()};
  } else {
    require_real(dtype);
    return {dtype == DType::f32 ? run_kernel<Struct, float> : run_kernel<Struct, double>, state.get()};
  }
}

}  // namespace skipgrad::detail
