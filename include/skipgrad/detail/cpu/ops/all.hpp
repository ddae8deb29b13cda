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
#include "skipgrad/detail/cpu/ops/fourier.hpp"
#include "skipgrad/detail/cpu/ops/fused.hpp"
#include "skipgrad/detail/cpu/ops/fused_sums.hpp"
#include "skipgrad/detail/cpu/ops/gamma.hpp"
#include "skipgrad/detail/cpu/ops/indexing.hpp"
#include "skipgrad/detail/cpu/ops/kernel.hpp"
#include "skipgrad/detail/cpu/ops/linear_systems.hpp"
#include "skipgrad/detail/cpu/ops/loops.hpp"
#include "skipgrad/detail/cpu/ops/masks.hpp"
#include "skipgrad/detail/cpu/ops/matmul.hpp"
#include "skipgrad/detail/cpu/ops/matrix_functions.hpp"
#include "skipgrad/detail/cpu/ops/matrix_groups.hpp"
#include "skipgrad/detail/cpu/ops/movement.hpp"
#include "skipgrad/detail/cpu/ops/narrow_tables.hpp"
#include "skipgrad/detail/cpu/ops/normalization.hpp"
#include "skipgrad/detail/cpu/ops/order.hpp"
#include "skipgrad/detail/cpu/ops/packed.hpp"
#include "skipgrad/detail/cpu/ops/packing.hpp"
#include "skipgrad/detail/cpu/ops/positions.hpp"
#include "skipgrad/detail/cpu/ops/random.hpp"
#include "skipgrad/detail/cpu/ops/recurrence.hpp"
#include "skipgrad/detail/cpu/ops/short_rows.hpp"
#include "skipgrad/detail/cpu/ops/small_matmul.hpp"
#include "skipgrad/detail/cpu/ops/sum_across.hpp"
#include "skipgrad/detail/cpu/ops/sums.hpp"
#include "skipgrad/detail/cpu/ops/tap_finder.hpp"
#include "skipgrad/detail/cpu/ops/weight_gradient.hpp"
#include "skipgrad/detail/cpu/ops/windows.hpp"

SKIPGRAD_BEGIN_COLD

namespace skipgrad::detail {

template <class K>
using KernelOf = decltype(kernel_for(std::declval<const K&>()));

/// `K` is void if the struct does not hold its op's attributes. All the kinds that it serves then share this code.
template <class Struct, class K>
struct Preparation {
  static Struct make([[maybe_unused]] Value result) {
    if constexpr (std::is_empty_v<Struct>) {
      return {};
    } else if constexpr (std::is_void_v<K>) {
      return Struct(result);
    } else {
      return {result.as<K>()};
    }
  }

  static const void* prepare(Value result) { return give_to_graph(make(result)); }
  static Cost cost(Value result) { return make(result).cost(result); }
  static Execution execution(Value result) { return make(result).execution(result); }

  static constexpr Implementation implementation() {
    Implementation made{runs_of<Struct>()};
    if constexpr (!std::is_empty_v<Struct>) made.prepare = prepare;
    if constexpr (requires { Struct::cost(Value()); }) {
      made.cost = Struct::cost;
    } else if constexpr (requires { &Struct::cost; }) {
      made.cost = cost;
    }
    if constexpr (requires { Struct::execution(Value()); }) {
      made.execution = Struct::execution;
    } else if constexpr (requires { &Struct::execution; }) {
      made.execution = execution;
    }
    return made;
  }
};

template <class K>
Formula formula_of_kind(const void* attributes, DType dtype) {
  return formula_for(*static_cast<const K*>(attributes), dtype);
}

template <class K>
constexpr Implementation implement() {
  Implementation made;
  if constexpr (requires { typename KernelOf<K>; }) {
    using Struct = KernelOf<K>;
    constexpr bool kHoldsAttributes = std::is_aggregate_v<Struct> && !std::is_empty_v<Struct>;
    made = Preparation<Struct, std::conditional_t<kHoldsAttributes, K, void>>::implementation();
    if constexpr (std::is_base_of_v<WithSetting, K>) made.formula = formula_of_kind<K>;
  }
  return made;
}

template <class K>
constinit const Implementation ImplementationOf<K>::kValue = implement<K>();

}  // namespace skipgrad::detail

SKIPGRAD_END_COLD
