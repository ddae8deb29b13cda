#pragma once

#include <array>
#include <concepts>
#include <cstdint>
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

template <Element T>
inline constexpr DType dtype_of = std::same_as<T, float>    ? DType::f32
                                  : std::same_as<T, double> ? DType::f64
                                  : std::same_as<T, int>    ? DType::i32
                                                            : DType::boolean;

constexpr bool is_real(DType dtype) { return dtype == DType::f32 || dtype == DType::f64; }
constexpr Index bytes_of(DType dtype) { return dtype == DType::f64 ? 8 : dtype == DType::boolean ? 1 : 4; }

inline std::string to_string(DType dtype) {
  return std::array{"float", "double", "int", "bool"}[static_cast<int>(dtype)];
}

// The graph is untyped. Kernels recover the C++ type through these, which call `f` with a zero of it.

template <class F>
decltype(auto) with_real(DType dtype, const F& f) {
  return dtype == DType::f32 ? f(0.F) : f(0.0);
}

template <class F>
decltype(auto) with_number(DType dtype, const F& f) {
  return dtype == DType::i32 ? f(0) : with_real(dtype, f);
}

template <class F>
decltype(auto) with_element(DType dtype, const F& f) {
  return dtype == DType::boolean ? f(false) : with_number(dtype, f);
}

}  // namespace skipgrad::detail
