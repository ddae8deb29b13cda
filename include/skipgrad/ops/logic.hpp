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
  pairing.form.settings = join({Test()(0, 1), Test()(0, 0), Test()(1, 0)});  // its truth table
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

/// To int it truncates, and a live entry that does not fit, or is NaN, is an error.
template <detail::Element To, class From>
Var<To> cast(const Var<From>& x) {
  return Var<To>(detail::cast(x, detail::dtype_of<To>));
}

}  // namespace skipgrad
