#pragma once

// The tables of kernels for each mixed precision. Only a program that names a Precision compiles its table.

#include "skipgrad/detail/cpu/kernels/gemm/amx.hpp"
#include "skipgrad/detail/cpu/kernels/gemm/integers.hpp"
#include "skipgrad/detail/cpu/kernels/gemm/table.hpp"
#include "skipgrad/detail/cpu/kernels/isa/dispatch.hpp"

namespace skipgrad::detail {

struct Bf16Products;
struct IntegerProducts;

/// What multiplies bf16: a vector instruction on pairs, or a matrix unit.
enum class Bf16Unit : std::uint8_t { none, pairs, amx };

namespace SKIPGRAD_SET {

template <class Kernels>
void use_layout(GemmKernels<float>& table) {
  table.stored_depth = Kernels::stored_depth;
  table.to_panels = Kernels::to_panels;
  table.transposed_to_panels = Kernels::transposed_to_panels;
  table.multiply = Kernels::multiply;
}

template <class Operands>
void use_rounded(GemmKernels<float>& table) {
  use_layout<Operands>(table);
  table.sum_outer_products = sum_outer_products<float, Operands>;
  table.multiply_tile = Operands::multiply_tile;
}

template <class Weights>
void use_narrow(GemmKernels<float>& table) {
  use_layout<Weights>(table);
  table.row_words = Weights::row_words;
  table.narrow_row = Weights::narrow_row;
  table.widen_row = Weights::widen_row;
}

/// Returns whether this processor can.
template <class Quads>
bool use_integers([[maybe_unused]] GemmKernels<float>& table) {
  if constexpr (!std::is_void_v<Quads>) {
    if (!Quads::is_available()) return false;
    use_layout<IntegerOperands<Quads>>(table);
    table.multiplies_integers = true;
  }
  return !std::is_void_v<Quads>;
}

/// `Form` is Bf16Products, IntegerProducts, or the type of a weight's entries. Returns false if this set has no such
/// kernels.
template <class Form, class Pairs = ProcessorPairs, class Unit = ProcessorUnit>
bool choose_mixed_kernels([[maybe_unused]] GemmKernels<float>& table, [[maybe_unused]] Bf16Unit unit) {
  if constexpr (std::same_as<Form, IntegerProducts>) {
    use_narrow<QuantizedWeights<std::int8_t>>(table);
    if (!use_integers<ProcessorQuads>(table)) use_integers<QuadsByPairs>(table);
    return true;
  } else if constexpr (!std::same_as<Form, Bf16Products>) {
    use_narrow<QuantizedWeights<Form>>(table);
    return true;
  } else {
    if constexpr (!std::is_void_v<Pairs>) {
      if (unit == Bf16Unit::pairs) {
        use_rounded<Bf16Operands<Pairs>>(table);
        return true;
      }
    }
    if constexpr (!std::is_void_v<Unit>) {
      if (unit == Bf16Unit::amx) {
        use_rounded<AmxOperands<Unit>>(table);
        return true;
      }
    }
    return false;
  }
}

}  // namespace SKIPGRAD_SET

template <class Form>
struct MixedKernelsKey {
  using Type = bool (*)(GemmKernels<float>&, Bf16Unit);
  template <InstructionSet>
  static Type own() {
    return &SKIPGRAD_SET::choose_mixed_kernels<Form>;
  }
};

SKIPGRAD_BUILD(MixedKernelsKey<Bf16Products>);
SKIPGRAD_BUILD(MixedKernelsKey<IntegerProducts>);
SKIPGRAD_BUILD(MixedKernelsKey<std::uint16_t>);
SKIPGRAD_BUILD(MixedKernelsKey<std::int8_t>);

}  // namespace skipgrad::detail
