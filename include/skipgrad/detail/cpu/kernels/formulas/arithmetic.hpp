#pragma once

#include "skipgrad/detail/cpu/kernels/formulas/formula.hpp"

namespace skipgrad::detail {

namespace formula {

struct Add {
  static constexpr bool kIsCheap = true;
  static auto value(auto a, auto b) { return a + b; }
};

struct Subtract {
  static constexpr bool kIsCheap = true;
  static auto value(auto a, auto b) { return a - b; }
};

struct Multiply {
  static constexpr bool kIsCheap = true;
  static auto value(auto a, auto b) { return a * b; }
};

struct Divide {
  static auto value(auto a, auto b) { return divided(a, b); }
};

/// It broadcasts.
struct First {
  static auto value(auto a, auto /*b*/) { return a; }
};

struct ZeroWhereZero {
  template <class T>
  static Vec<T> value(Vec<T> x, Vec<T> test) {
    return xsimd::select(test == Vec<T>(T{0}), Vec<T>(T{0}), x);
  }
};

struct Square {
  static constexpr bool kIsCheap = true;
  static auto value(auto x) { return x * x; }
  static auto derivative(auto g, auto x) { return g * (x + x); }
};

struct Sqrt {
  static auto value(auto x) { return square_root(x); }
  static auto derivative(auto g, auto y) { return divided(g, y + y); }
};

/// The root of a variance. Where that is 0, so is the gradient.
struct Deviation : Sqrt {
  static auto derivative(auto g, auto y) { return ZeroWhereZero::value(divided(g, y + y), y); }
};

struct Rsqrt {
  template <class T>
  static Vec<T> value(Vec<T> x) {
    return divided(Vec<T>(T{1}), square_root(x));
  }
  template <class T>
  static Vec<T> derivative(Vec<T> g, Vec<T> y) {
    return g * T{-0.5} * (y * y * y);
  }
};

struct Abs {
  static auto value(auto x) { return xsimd::abs(x); }
  template <class T>
  static Vec<T> derivative(Vec<T> g, Vec<T> x) {
    const Vec<T> zero(T{0});
    return xsimd::select(x > zero, g, xsimd::select(x < zero, -g, x));  // x itself is 0 or NaN
  }
};

/// It keeps NaN.
template <bool Largest>
struct Bound {
  static constexpr bool kTakesInts = true;

  template <class T>
  static Vec<T> value(Vec<T> a, Vec<T> b) {
    if constexpr (Real<T>) {
      return xsimd::select((Largest ? a < b : a > b) | xsimd::isnan(b), b, a);
    } else {  // xsimd 8's select of integers does not compile for AVX-512 without optimisation
      return Largest ? xsimd::max(a, b) : xsimd::min(a, b);
    }
  }
};

using Maximum = Bound<true>;
using Minimum = Bound<false>;

/// The share of a gradient that goes to the first operand. In a tie it is the setting.
template <bool Largest>
struct Share {
  double setting;
  template <class T>
  Vec<T> value(Vec<T> a, Vec<T> b) const {
    return xsimd::select(a == b, Vec<T>(static_cast<T>(setting)),
                         xsimd::select(Largest ? a < b : a > b, Vec<T>(T{0}), Vec<T>(T{1})));
  }
};

using ShareOfMaximum = Share<true>;
using ShareOfMinimum = Share<false>;

/// From a sum of squares, the power of two by which to scale the entries so that it neither overflows nor underflows.
struct NormScale {
  template <class T>
  static Vec<T> value(Vec<T> squares, Vec<T> one) {
    constexpr auto kFar = static_cast<T>(sizeof(T) == 4 ? 0x1p90 : 0x1p700);
    constexpr auto kSmall = static_cast<T>(sizeof(T) == 4 ? 0x1p-70 : 0x1p-800);
    return xsimd::select(squares > Vec<T>(std::numeric_limits<T>::max()), Vec<T>(1 / kFar),
                         xsimd::select(squares < Vec<T>(kSmall), Vec<T>(kFar), one));
  }
};

}  // namespace formula

SKIPGRAD_FORMULA(Add);
SKIPGRAD_FORMULA(Subtract);
SKIPGRAD_FORMULA(Multiply);
SKIPGRAD_FORMULA(Divide);
SKIPGRAD_FORMULA(First);
SKIPGRAD_FORMULA(ZeroWhereZero);
SKIPGRAD_FORMULA(Square);
SKIPGRAD_FORMULA(Sqrt);
SKIPGRAD_FORMULA(Deviation);
SKIPGRAD_FORMULA(Rsqrt);
SKIPGRAD_FORMULA(Abs);
SKIPGRAD_FORMULA(Maximum);
SKIPGRAD_FORMULA(Minimum);
SKIPGRAD_FORMULA_OF(Maximum, int);
SKIPGRAD_FORMULA_OF(Minimum, int);
SKIPGRAD_FORMULA(ShareOfMaximum);
SKIPGRAD_FORMULA(ShareOfMinimum);
SKIPGRAD_FORMULA(NormScale);

}  // namespace skipgrad::detail
