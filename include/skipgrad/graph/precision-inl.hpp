#pragma once

#include "skipgrad/detail/definitions.hpp"
#include "skipgrad/graph/precision.hpp"
#include "skipgrad/tensor/platform/processor.hpp"

SKIPGRAD_BEGIN_COLD

namespace skipgrad::detail {

struct Bf16Choice {
  Bf16Unit unit = Bf16Unit::none;
  const char* obstacle = nullptr;  // why products stay float, if the kernels in use have none for that unit
};

/// Intel's processors multiply pairs no faster than floats, so there it is the matrix unit or nothing.
SKIPGRAD_API Bf16Choice fastest_bf16_unit() {
  constexpr const char* kNoKernels = "the AVX-512 kernels are not in use";
  const char* refusal = platform::claim_matrix_unit();
  if (!refusal) return {Bf16Unit::amx, kNoKernels};
  const platform::Processor& processor = platform::processor();
  if (processor.bf16 && (processor.is_amd || !processor.avx512)) return {Bf16Unit::pairs, kNoKernels};
  return {Bf16Unit::none, processor.amx ? refusal : "this processor has none that are faster"};
}

template <class Form>
const MixedPrecision* mixed_precision(const char* name) {
  static GemmKernels<float> kernels = full_precision_kernels<float>();
  static const MixedPrecision made = [&] {
    constexpr bool kIsForWeights = !std::same_as<Form, Bf16Products>;
    const Bf16Choice choice = kIsForWeights ? Bf16Choice{} : fastest_bf16_unit();
    const bool is_available = chosen<MixedKernelsKey<Form>>()(kernels, choice.unit);
    const bool lacks_integers = std::same_as<Form, IntegerProducts> && !kernels.multiplies_integers;
    return MixedPrecision{lacks_integers ? "int8 weights" : name, kIsForWeights, is_available, choice.obstacle,
                          &kernels};
  }();
  return &made;
}

#if defined(SKIPGRAD_LIBRARY)
template const MixedPrecision* mixed_precision<Bf16Products>(const char*);
template const MixedPrecision* mixed_precision<IntegerProducts>(const char*);
template const MixedPrecision* mixed_precision<std::uint16_t>(const char*);
template const MixedPrecision* mixed_precision<std::int8_t>(const char*);
#endif

SKIPGRAD_API const MixedPrecision*& open_precision() { return scope().precision; }

}  // namespace skipgrad::detail

SKIPGRAD_END_COLD
