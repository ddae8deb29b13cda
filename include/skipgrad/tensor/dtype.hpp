#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "skipgrad/tensor/shape.hpp"

namespace skipgrad::detail {

enum class DType : std::uint8_t { f32, f64, i32, boolean };

template <class T>
concept Real = std::same_as<T, float> || std::same_as<T, double>;
template <class T>
concept Number = Real<T> || std::same_as<T, int>;
template <class T>
concept Element = Number<T> || std::same_as<T, bool>;

constexpr DType dtype_for(float /*any*/) { return DType::f32; }
constexpr DType dtype_for(double /*any*/) { return DType::f64; }
constexpr DType dtype_for(int /*any*/) { return DType::i32; }
constexpr DType dtype_for(bool /*any*/) { return DType::boolean; }

template <Element T>
inline constexpr DType dtype_of = dtype_for(T{});

struct DTypeFacts {
  const char* name;
  Index bytes;
  bool is_real;
};

/// In the order of DType.
inline constexpr std::array<DTypeFacts, 4> kDTypes{
    {{"float", 4, true}, {"double", 8, true}, {"int", 4, false}, {"bool", 1, false}}};

constexpr const DTypeFacts& facts_of(DType dtype) { return kDTypes[static_cast<std::size_t>(dtype)]; }
constexpr bool is_real(DType dtype) { return facts_of(dtype).is_real; }
constexpr Index bytes_of(DType dtype) { return facts_of(dtype).bytes; }
inline std::string to_string(DType dtype) { return facts_of(dtype).name; }

template <class T>
inline constexpr T kMinusInfinity = -std::numeric_limits<T>::infinity();

[[noreturn]] SKIPGRAD_NOINLINE inline void fail_for_type(DType dtype) {
  fail("kernel", {"there is none for ", dtype, ". This is a bug in skipgrad."});
}

inline void require_real(DType dtype) {
  if (dtype != DType::f32 && dtype != DType::f64) fail_for_type(dtype);
}

// The graph is untyped. Kernels recover the C++ type through these, which call `f` with a zero of it. Any other type
// is an error.

template <class F>
decltype(auto) with_real(DType dtype, const F& f) {
  if (dtype == DType::f32) return f(0.F);
  require_real(dtype);
  return f(0.0);
}

template <class F>
decltype(auto) with_number(DType dtype, const F& f) {
  if (dtype == DType::i32) return f(0);
  return with_real(dtype, f);
}

template <class F>
decltype(auto) with_element(DType dtype, const F& f) {
  if (dtype == DType::boolean) return f(false);
  return with_number(dtype, f);
}

}  // namespace skipgrad::detail
