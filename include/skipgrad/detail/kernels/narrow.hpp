#pragma once

// The tables of kernels for each narrower precision. Only a program that names a Precision compiles its table.

#include "skipgrad/detail/kernels/dispatch.hpp"
#include "skipgrad/detail/kernels/heavy.hpp"
#include "skipgrad/detail/kernels/paired.hpp"
#include "skipgrad/detail/kernels/widened.hpp"

namespace skipgrad::detail {

struct Bf16Products;

namespace SKIPGRAD_SET {

template <class Kernels>
void use_layout(HeavyKernels<float>& table) {
  table.stored_depth = Kernels::stored_depth;
  table.to_panels = Kernels::to_panels;
  table.transposed_to_panels = Kernels::transposed_to_panels;
  table.multiply = Kernels::multiply;
}

template <class Pairs>
void use_pairs(HeavyKernels<float>& table) {
  use_layout<PairedOperands<Pairs>>(table);
  table.sum_outer_products = sum_outer_products<float, PairedOperands<Pairs>>;
  table.multiply_tile = PairedOperands<Pairs>::multiply_tile;
}

/// `Form` is Bf16Products, or the type of a weight's entries. Returns false if this processor cannot.
template <class Form, class Pairs = ProcessorPairs>
bool narrow_kernels([[maybe_unused]] HeavyKernels<float>& table, [[maybe_unused]] bool has_bf16) {
  if constexpr (!std::same_as<Form, Bf16Products>) {
    use_layout<Widened<Form>>(table);
    return true;
  } else if constexpr (!std::is_void_v<Pairs>) {
    if (has_bf16) use_pairs<Pairs>(table);
    return has_bf16;
  } else {
    return false;
  }
}

}  // namespace SKIPGRAD_SET

template <class Form>
struct NarrowKey {
  using Type = bool (*)(HeavyKernels<float>&, bool);
  template <InstructionSet>
  static Type own() {
    return &SKIPGRAD_SET::narrow_kernels<Form>;
  }
};

SKIPGRAD_BUILD(NarrowKey<Bf16Products>);
SKIPGRAD_BUILD(NarrowKey<std::uint16_t>);
SKIPGRAD_BUILD(NarrowKey<std::int8_t>);

}  // namespace skipgrad::detail
