#pragma once

// Every kind's kernel, and how a kind finds its own. A new header of this folder is listed here.

#include "skipgrad/detail/cpu/ops/additive_attention.hpp"
#include "skipgrad/detail/cpu/ops/batched_matmul.hpp"
#include "skipgrad/detail/cpu/ops/beam_step.hpp"
#include "skipgrad/detail/cpu/ops/call.hpp"
#include "skipgrad/detail/cpu/ops/convolve.hpp"
#include "skipgrad/detail/cpu/ops/dead_terms.hpp"
#include "skipgrad/detail/cpu/ops/effects.hpp"
#include "skipgrad/detail/cpu/ops/entrywise.hpp"
#include "skipgrad/detail/cpu/ops/flash_attention.hpp"
#include "skipgrad/detail/cpu/ops/fused.hpp"
#include "skipgrad/detail/cpu/ops/indexing.hpp"
#include "skipgrad/detail/cpu/ops/kernel.hpp"
#include "skipgrad/detail/cpu/ops/loops.hpp"
#include "skipgrad/detail/cpu/ops/masks.hpp"
#include "skipgrad/detail/cpu/ops/matmul.hpp"
#include "skipgrad/detail/cpu/ops/movement.hpp"
#include "skipgrad/detail/cpu/ops/normalization.hpp"
#include "skipgrad/detail/cpu/ops/order.hpp"
#include "skipgrad/detail/cpu/ops/packed.hpp"
#include "skipgrad/detail/cpu/ops/packing.hpp"
#include "skipgrad/detail/cpu/ops/positions.hpp"
#include "skipgrad/detail/cpu/ops/random.hpp"
#include "skipgrad/detail/cpu/ops/sums.hpp"
#include "skipgrad/detail/cpu/ops/weight_gradient.hpp"
#include "skipgrad/detail/cpu/ops/windows.hpp"

SKIPGRAD_BEGIN_COLD

namespace skipgrad::detail {

template <class K>
using KernelOf = decltype(kernel_for(std::declval<const K&>()));

template <class K>
KernelOf<K> make_kernel([[maybe_unused]] Value result) {
  if constexpr (std::is_empty_v<KernelOf<K>>) {
    return {};
  } else if constexpr (std::is_aggregate_v<KernelOf<K>>) {
    return {result.as<K>()};
  } else {
    return KernelOf<K>(result);
  }
}

template <class K>
const void* prepare_for(Value result) {
  return give_to_graph(make_kernel<K>(result));
}

template <class K>
constexpr Implementation implement() {
  Implementation made;
  if constexpr (requires { typename KernelOf<K>; }) {
    using Struct = KernelOf<K>;
    made.runs = runs_of<Struct>();
    if constexpr (!std::is_empty_v<Struct>) made.prepare = prepare_for<K>;
    if constexpr (requires { Struct::cost(Value()); }) {
      made.cost = Struct::cost;
    } else if constexpr (requires { &Struct::cost; }) {
      made.cost = [](Value result) { return make_kernel<K>(result).cost(result); };
    }
    if constexpr (requires { Struct::execution(Value()); }) {
      made.execution = Struct::execution;
    } else if constexpr (requires { &Struct::execution; }) {
      made.execution = [](Value result) { return make_kernel<K>(result).execution(result); };
    }
    if constexpr (std::is_base_of_v<WithSetting, K>) {
      made.formula = [](const void* op, DType dtype) { return formula_for(*static_cast<const K*>(op), dtype); };
    }
  }
  return made;
}

template <class K>
constinit const Implementation ImplementationOf<K>::kValue = implement<K>();

}  // namespace skipgrad::detail

SKIPGRAD_END_COLD
