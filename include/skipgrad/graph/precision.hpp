#pragma once

#include <cstdint>

#include "skipgrad/runtime/closure.hpp"

#if SKIPGRAD_DEFINITIONS
#include "skipgrad/detail/ir/graph.hpp"
#include "skipgrad/detail/cpu/kernels/gemm/mixed_precision.hpp"
#include "skipgrad/tensor/platform/processor.hpp"
#endif

namespace skipgrad {
namespace detail {

struct MixedPrecision;

struct Bf16Products;

/// `Form` is Bf16Products, or the type of a weight's entries.
template <class Form>
const MixedPrecision* mixed_precision(const char* name);
/// That of the ops that are traced next.
const MixedPrecision*& open_precision();

}  // namespace detail

/// How products of floats are computed: for `compile`, or for `with_precision`. Parameters, sums, other ops and all
/// that is `double` stay as they are. `explain()` says what runs. The makers are templates so that only a
/// program that names one compiles its kernels.
class Precision {
 public:
  /// Every bit of a float: the default.
  static Precision full() { return {}; }
  /// Products, attention and convolutions round their operands to bf16, forward and backward. On a processor without
  /// instructions for that, it is `full`.
  template <class Form = detail::Bf16Products>
  static Precision bf16() {
    return Precision(detail::mixed_precision<Form>("bf16"));
  }
  /// Forward and pinned calls keep the matrices that rows are multiplied by as bf16. Calls with gradients are `full`.
  template <class Form = std::uint16_t>
  static Precision bf16_weights() {
    return Precision(detail::mixed_precision<Form>("bf16 weights"));
  }
  /// The same as int8, with a scale for each output. A weight that is not finite makes its output NaN.
  template <class Form = std::int8_t>
  static Precision int8_weights() {
    return Precision(detail::mixed_precision<Form>("int8 weights"));
  }

  Precision() = default;

  /// For the library's own use.
  const detail::MixedPrecision* mixed() const { return mixed_; }

 private:
  explicit Precision(const detail::MixedPrecision* mixed) : mixed_(mixed) {}

  const detail::MixedPrecision* mixed_ = nullptr;
};

/// Traces a part of a model in a precision of its own, which holds for its gradients too. Returns what `part` does.
template <class F>
auto with_precision(Precision precision, F&& part) {
  const detail::Override<const detail::MixedPrecision*> open(detail::open_precision(), precision.mixed());
  return part();
}

#if SKIPGRAD_DEFINITIONS
namespace detail {

struct Bf16Choice {
  Bf16Unit unit = Bf16Unit::none;
  const char* obstacle = nullptr;  // why products stay float, if the kernels in use have none for that unit
};

/// Intel's processors multiply pairs no faster than floats, so there it is the matrix unit or nothing.
SKIPGRAD_FUNC Bf16Choice fastest_bf16_unit() {
  constexpr const char* kNoKernels = "the AVX-512 kernels are not in use";
  const char* refusal = platform::claim_matrix_unit();
  if (!refusal) return {Bf16Unit::amx, kNoKernels};
  const platform::Processor& processor = platform::processor();
  if (processor.bf16 && (processor.is_amd || !processor.avx512)) return {Bf16Unit::pairs, kNoKernels};
  return {Bf16Unit::none, processor.amx ? refusal : "this processor has none that are faster"};
}

template <class Form>
const MixedPrecision* mixed_precision(const char* name) {
  static const MixedPrecision made = [&] {
    MixedPrecision own{name, !std::same_as<Form, Bf16Products>, false, {GemmKernels<float>::chosen(), {}}};
    const Bf16Choice choice = own.is_for_weights ? Bf16Choice{} : fastest_bf16_unit();
    own.is_available = chosen<MixedKernelsKey<Form>>()(own.kernels.first, choice.unit);
    own.obstacle = choice.obstacle;
    return own;
  }();
  return &made;
}

#if defined(SKIPGRAD_LIBRARY)
template const MixedPrecision* mixed_precision<Bf16Products>(const char*);
template const MixedPrecision* mixed_precision<std::uint16_t>(const char*);
template const MixedPrecision* mixed_precision<std::int8_t>(const char*);
#endif

SKIPGRAD_FUNC const MixedPrecision*& open_precision() { return graph().mixed; }

}  // namespace detail
#endif

}  // namespace skipgrad
