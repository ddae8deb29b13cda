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

/// What a kernel asks of the plan, and allows it.
struct Execution {
  Index scratch = 0;          // bytes, for each thread
  Index shared_scratch = 0;   // bytes, for an op that is not split by rows
  int writes = 1;             // the results that the kernel writes even if nothing reads them
  int overwrites = -1;        // an input whose memory a result may take
  int overwriter = 0;         // that result
  bool unsplit = false;       // the kernel wants all the rows at once, and may use Call::threads
  bool takes_blocks = false;  // it is unsplit, but can be given any block of the rows
  bool fetches = false;       // the kernel fetches Call::upcoming behind its arithmetic
  bool counts_bytes = false;  // the kernel adds what it touches to Call::bytes, as its rows do not tell
  /// Cut its rows and each operand that it looks up into this many equal groups, and each group looks only at its own.
  Index lookup_groups = 1;
};

/// For Execution::lookup_groups, if a kernel's lookups keep to a row's own place on its first axes.
inline Index groups_on(Value result, int axes) {
  return result.shape().before(std::min(axes, result.node().row_axes)).size();
}

/// The same, if they keep to the row itself.
inline Index each_row_alone(Value result) { return groups_on(result, Shape::kMaxRank); }

/// The kernel of one node, ready to run.
struct Kernel {
  using Run = void (*)(const void* state, const Call&);

  Run run = nullptr;
  const void* state = nullptr;  // the graph owns it

  void operator()(const Call& call) const { run(state, call); }
};

/// An entry-wise op as a function of arrays, which another op's kernel can apply.
struct Formula {
  MapEntries map;
  double setting;
};

/// The entry points of a kernel. A template has the last two, and any other the first.
struct Runs {
  Kernel::Run any_type = nullptr;
  Kernel::Run for_float = nullptr;
  Kernel::Run for_double = nullptr;

  Kernel::Run for_type(DType dtype) const {
    if (any_type) return any_type;
    require_real(dtype);
    return dtype == DType::f32 ? for_float : for_double;
  }
};

/// All are null for a kind that never runs, such as a view.
struct Implementation {
  Runs runs{};
  const void* (*prepare)(Value result) = nullptr;  // makes the kernel's struct, unless that is empty
  Cost (*cost)(Value result) = nullptr;
  Execution (*execution)(Value result) = nullptr;
  Formula (*formula)(const void* attributes, DType) = nullptr;  // if its traits say that it is one
};

inline const Implementation& implementation_for(Value value) { return *value.node().op.kind->implementation; }

inline Cost cost_of(Value value) {
  const auto rule = implementation_for(value).cost;
  return rule ? rule(value.result(0)) : Cost{};
}

inline Execution execution_of(Value value) {
  const auto rule = implementation_for(value).execution;
  return rule ? rule(value.result(0)) : Execution{};
}

inline Kernel prepare_kernel(Value value) {
  const Implementation& own = implementation_for(value);
  if (!own.runs.any_type && !own.runs.for_float)
    fail(value.node().name(), {"it has no kernel in detail/cpu/ops. This is a bug in skipgrad."});
  const Value result = value.result(0);
  return {own.runs.for_type(result.dtype()), own.prepare ? own.prepare(result) : nullptr};
}

inline Formula formula_of(const Op& op, DType dtype) { return op.kind->implementation->formula(op.attributes, dtype); }

/// A copy of a shape that outlives the graph's nodes. Equal shapes have one.
inline const Shape* lasting(const Shape& shape) {
  const std::string_view sizes(reinterpret_cast<const char*>(shape.begin()), shape.rank() * sizeof(Index));
  Id& position = graph().known_shapes.entry(sizes);
  if (position == kNoId) {
    position = static_cast<Id>(graph().shapes.size());
    graph().shapes.push_back(static_cast<const Shape*>(give_to_graph(shape)));
  }
  return graph().shapes[position];
}

inline RowType row_type(Value value, int row_axes) {
  const Index size = value.shape().from(row_axes).size();
  return {size, size * bytes_of(value.dtype()), value.dtype(), lasting(value.shape())};
}

/// The table for Call::gemm.
inline const void* gemm_kernels_for(Value value) {
  if (const MixedPrecision* precision = precision_of(value)) return precision->kernels;
  return with_real(value.dtype(), []<class T>(T) -> const void* { return &full_precision_kernels<T>(); });
}

/// An empty struct is never made, and so has no address.
template <class Struct>
[[gnu::always_inline]] inline decltype(auto) kernel_at([[maybe_unused]] const void* state) {
  if constexpr (std::is_empty_v<Struct>) {
    return Struct{};
  } else {
    return *static_cast<const Struct*>(state);
  }
}

template <class Struct, class... T>
void run_kernel(const void* state, const Call& call) {
  if constexpr (sizeof...(T) == 0) {
    kernel_at<Struct>(state).run(call);
  } else {
    kernel_at<Struct>(state).template run<T...>(call);
  }
}

template <class Struct>
constexpr Runs runs_of() {
  if constexpr (requires(const Struct& kernel, const Call& call) { kernel.run(call); }) {
    return {.any_type = run_kernel<Struct>};
  } else {
    return {.for_float = run_kernel<Struct, float>, .for_double = run_kernel<Struct, double>};
  }
}

}  // namespace skipgrad::detail
