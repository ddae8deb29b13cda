#pragma once

#include <cstdint>

#include "skipgrad/runtime/closure.hpp"

namespace skipgrad {
namespace detail {

struct MixedPrecision;

struct Bf16Products;
struct IntegerProducts;

/// `Form` is one of those two, or the type of a weight's entries.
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
  /// Forward and pinned calls keep the weights of products, convolutions and embeddings as bf16, except those that are
  /// too small to gain. Calls with gradients are `full`.
  template <class Form = std::uint16_t>
  static Precision bf16_weights() {
    return Precision(detail::mixed_precision<Form>("bf16 weights"));
  }
  /// Like `bf16_weights`, but quantized to int8, with a scale for each output. A weight that is not finite makes its
  /// output NaN.
  template <class Form = std::int8_t>
  static Precision int8_weights() {
    return Precision(detail::mixed_precision<Form>("int8 weights"));
  }
  /// Like `int8_weights`, but each row that a weight multiplies is quantized too, and the products are of integers.
  /// Both have a scale for each 64 or 128 terms. On a processor without instructions for that, it is `int8_weights`.
  template <class Form = detail::IntegerProducts>
  static Precision int8() {
    return Precision(detail::mixed_precision<Form>("int8"));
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

}  // namespace skipgrad

#if SKIPGRAD_DEFINITIONS
#include "skipgrad/graph/precision-inl.hpp"
#endif
