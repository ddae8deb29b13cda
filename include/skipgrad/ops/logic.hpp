#pragma once

// Comparisons, logic and casts: how masks are made inside a graph.

#include <functional>

#include "skipgrad/ops/arithmetic.hpp"

namespace skipgrad {
namespace detail {

template <class Test>
class Compare : public PairedOp {
 public:
  using PairedOp::PairedOp;
  void run(const Call& call) const override {
    with_element(dtype(), [&]<class T>(T) {
      for_each_span<T>(call, [&](Index count, const T* a, Index a_step, const T* b, Index b_step, Index at) {
        bool* out = call.out<bool>() + at;
        for (Index i = 0; i < count; ++i) out[i] = Test()(a[i * a_step], b[i * b_step]);
      });
    });
  }
};

template <class Test>
[[gnu::cold, gnu::noinline]] Value compare(Value a, Value b) {
  Pairing pairing("compare", a, b);
  pairing.form.overwrites = -1;
  return emit_paired(make_op<Compare<Test>>(pairing), pairing, DType::boolean);
}

template <class Test, class A, class B>
Var<bool> apply_compare(const A& a, const B& b) {
  const Value left = operand<CommonElement<A, B>>(a);
  return Var<bool>(compare<Test>(left, operand<CommonElement<A, B>>(b)));
}

/// Logic goes through the algebra of masks, which then still knows that `a && b` implies `a`.
[[gnu::cold]] inline Value combine_flags(Value a, Value b, Mask (*combine)(Mask, Mask)) {
  const Shape shape = broadcast("logic", a.shape(), b.shape());
  if (a.shape().size() != 1) a = with_rank(a, shape.rank());
  if (b.shape().size() != 1) b = with_rank(b, shape.rank());
  const Value flags = spread(combine(raw_mask(a), raw_mask(b)), shape);
  return restrict(flags, a.live() & b.live());
}

class Cast : public Op {
 public:
  Cast(const Form& form, DType from, DType to) : Op(form), from_(from), to_(to) {}

  void run(const Call& call) const override {
    with_element(from_, [&]<class From>(From) {
      with_element(to_, [&]<class To>(To) {
        for (Index i = 0; i < call.rows * form().flops; ++i) call.out<To>()[i] = convert<To>(call.in<From>(0)[i]);
      });
    });
  }

 private:
  template <class To, class From>
  static To convert(From value) {
    if constexpr (std::same_as<To, int> && Real<From>) {  // out of range is undefined in C++, and padding may be NaN
      constexpr double kLimit = std::numeric_limits<int>::max();
      return std::isnan(value) ? 0 : static_cast<int>(std::clamp<double>(value, -kLimit - 1, kLimit));
    } else {
      return static_cast<To>(value);
    }
  }

  DType from_;
  DType to_;
};

[[gnu::cold]] inline Value cast(Value x, DType to) {
  const DType from = x.dtype();
  if (from == to) return x;
  Form form = entrywise_form("cast", x.shape());
  form.overwrites = -1;
  const Rules rules{[=](Value g) { return cast(g, from); }};
  return emit(make_ruled_op<Cast>(rules, form, from, to), {x}, x.shape(), to, x.live());
}

}  // namespace detail

template <class A, class B>
  requires detail::Operands<A, B>
Var<bool> operator<(const A& a, const B& b) {
  return detail::apply_compare<std::less<>>(a, b);
}

template <class A, class B>
  requires detail::Operands<A, B>
Var<bool> operator<=(const A& a, const B& b) {
  return detail::apply_compare<std::less_equal<>>(a, b);
}

template <class A, class B>
  requires detail::Operands<A, B>
Var<bool> operator>(const A& a, const B& b) {
  return b < a;
}

template <class A, class B>
  requires detail::Operands<A, B>
Var<bool> operator>=(const A& a, const B& b) {
  return b <= a;
}

template <class A, class B>
  requires detail::Operands<A, B>
Var<bool> operator==(const A& a, const B& b) {
  return detail::apply_compare<std::equal_to<>>(a, b);
}

template <class A, class B>
  requires detail::Operands<A, B>
Var<bool> operator!=(const A& a, const B& b) {
  return detail::apply_compare<std::not_equal_to<>>(a, b);
}

// These three broadcast from the right, like all ops on values. Both operands are always traced.

template <std::same_as<bool> T>
Var<T> operator&&(const Var<T>& a, const Var<T>& b) {
  return Var<T>(detail::combine_flags(a, b, [](detail::Mask x, detail::Mask y) { return x & y; }));
}

template <std::same_as<bool> T>
Var<T> operator||(const Var<T>& a, const Var<T>& b) {
  return Var<T>(detail::combine_flags(a, b, [](detail::Mask x, detail::Mask y) { return x | y; }));
}

template <std::same_as<bool> T>
Var<T> operator!(const Var<T>& a) {
  return Var<T>(detail::combine_flags(a, a, [](detail::Mask x, detail::Mask /*same*/) { return ~x; }));
}

/// To int it truncates, saturates, and takes NaN to 0.
template <detail::Element To, class From>
Var<To> cast(const Var<From>& x) {
  return Var<To>(detail::cast(x, detail::dtype_of<To>));
}

}  // namespace skipgrad
