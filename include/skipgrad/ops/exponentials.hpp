#pragma once

// Exponentials, logarithms and trigonometry.

#include <cmath>

#include "skipgrad/ops/powers.hpp"

namespace skipgrad {
namespace detail {

struct Exp {
  static constexpr const char* kName = "exp";
  static constexpr const char* kSlopeName = "exp_gradient";
  static constexpr bool kFromResult = true;
  static auto value(auto x) { return math::exp(x); }
  static auto slope(auto g, auto y) { return g * y; }
};

struct Log {
  static constexpr const char* kName = "log";
  static constexpr const char* kSlopeName = "log_gradient";
  static auto value(auto x) {
    return each_lane(x, [](auto a) { return std::log(a); });
  }
  static auto slope(auto g, auto x) { return g / x; }
};

struct Log1p {
  static constexpr const char* kName = "log1p";
  static constexpr const char* kSlopeName = "log1p_gradient";
  static auto value(auto x) {
    return each_lane(x, [](auto a) { return std::log1p(a); });
  }
  template <class T>
  static Vec<T> slope(Vec<T> g, Vec<T> x) {
    return g / (x + T{1});
  }
};

struct Sin {
  static constexpr const char* kName = "sin";
  static constexpr const char* kSlopeName = "sin_gradient";
  static auto value(auto x) {
    return each_lane(x, [](auto a) { return std::sin(a); });
  }
  static auto slope(auto g, auto x) {
    return g * each_lane(x, [](auto a) { return std::cos(a); });
  }
};

struct Cos {
  static constexpr const char* kName = "cos";
  static constexpr const char* kSlopeName = "cos_gradient";
  static auto value(auto x) {
    return each_lane(x, [](auto a) { return std::cos(a); });
  }
  static auto slope(auto g, auto x) { return -g * Sin::value(x); }
};

struct Erf {
  static constexpr const char* kName = "erf";
  static constexpr const char* kSlopeName = "erf_gradient";
  static auto value(auto x) {
    return each_lane(x, [](auto a) { return std::erf(a); });
  }
  template <class T>
  static Vec<T> slope(Vec<T> g, Vec<T> x) {
    return g * (2 * std::numbers::inv_sqrtpi_v<T>)*math::exp_of_negative<T>(-x * x);
  }
};

struct Atan2 {
  static constexpr const char* kName = "atan2";
  static auto value(auto y, auto x) {
    return each_lane(y, x, [](auto a, auto b) { return std::atan2(a, b); });
  }
  static void differentiate(Backward& back) {
    const Value squares = unary<Square>(back.input(0)) + unary<Square>(back.input(1));
    const Value scaled = zero_where_zero(back.cotangent / squares, squares);
    back.give(0, [&] { return scaled * back.input(1); });
    back.give(1, [&] { return -(scaled * back.input(0)); });
  }
};

struct Pow {
  static constexpr const char* kName = "pow";
  static auto value(auto base, auto exponent) {
    return each_lane(base, exponent, [](auto a, auto b) { return std::pow(a, b); });
  }
  static void differentiate(Backward& back) {
    const Value base = back.input(0);
    const Value exponent = back.input(1);
    back.give(0,
              [&] { return zero_where_zero(back.cotangent * exponent * binary<Pow>(base, exponent + -1), exponent); });
    back.give(1, [&] { return zero_where_zero(back.cotangent * back.result * unary<Log>(base), base); });
  }
};

}  // namespace detail

template <detail::Real T>
Var<T> exp(const Var<T>& x) {
  return Var<T>(detail::unary<detail::Exp>(x));
}

template <detail::Real T>
Var<T> log(const Var<T>& x) {
  return Var<T>(detail::unary<detail::Log>(x));
}

template <detail::Real T>
Var<T> log1p(const Var<T>& x) {
  return Var<T>(detail::unary<detail::Log1p>(x));
}

template <detail::Real T>
Var<T> sin(const Var<T>& x) {
  return Var<T>(detail::unary<detail::Sin>(x));
}

template <detail::Real T>
Var<T> cos(const Var<T>& x) {
  return Var<T>(detail::unary<detail::Cos>(x));
}

template <detail::Real T>
Var<T> erf(const Var<T>& x) {
  return Var<T>(detail::unary<detail::Erf>(x));
}

template <class A, class B>
  requires detail::RealOperands<A, B>
auto atan2(const A& y, const B& x) {
  return detail::apply_binary<detail::Atan2>(y, x);
}

template <class A, class B>
  requires detail::RealOperands<A, B>
auto pow(const A& base, const B& exponent) {
  return detail::apply_binary<detail::Pow>(base, exponent);
}

}  // namespace skipgrad
