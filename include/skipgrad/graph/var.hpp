#pragma once

#include <memory>
#include <type_traits>

#include "skipgrad/detail/ir/value.hpp"
#include "skipgrad/detail/model/slot.hpp"
#include "skipgrad/runtime/closure.hpp"
#include "skipgrad/tensor/tensor.hpp"

namespace skipgrad {

namespace detail {

/// A value of one trace, or a parameter or state, which joins whichever trace uses it.
class Handle {
 public:
  Handle() = default;
  explicit Handle(Value value);
  explicit Handle(SlotPtr slot) : slot_(std::move(slot)) {}
  // Out of line, as models copy Vars everywhere.
  SKIPGRAD_NOINLINE Handle(const Handle&) = default;
  SKIPGRAD_NOINLINE Handle& operator=(const Handle&) = default;
  SKIPGRAD_NOINLINE ~Handle() = default;

  const Shape& shape() const { return slot_ ? slot_->shape : shape_; }
  const SlotPtr& slot() const { return slot_; }
  Value value() const;

 private:
  SlotPtr slot_;
  Owner trace_;
  Value value_;
  Shape shape_;
};

Value scalar(DType dtype, double number);
Value constant(const Type& type, const void* data);

}  // namespace detail

/// Stands for a tensor while a function is traced.
template <class T>
class Var {
  static_assert(detail::Element<T>, "skipgrad: a Var holds float, double, int or bool");

 public:
  /// The type of the entries.
  using value_type = T;

  Var() = default;
  /// For the library's own ops.
  explicit Var(detail::Value value) : handle_(value) {}
  operator detail::Value() const { return handle_.value(); }

  /// The padded shape, which is known while tracing.
  const Shape& shape() const { return handle_.shape(); }
  /// The number of axes.
  int rank() const { return shape().rank(); }

 protected:
  /// For Parameter and State.
  explicit Var(detail::SlotPtr slot) : handle_(std::move(slot)) {}
  /// Where a Parameter or a State keeps its value.
  const detail::SlotPtr& slot() const {
    if (!handle_.slot()) detail::fail("Parameter", {"it is used before anything was assigned to it."});
    return handle_.slot();
  }

 private:
  detail::Handle handle_;
};

/// A tensor as it is now, frozen into the function being traced.
template <class T>
Var<T> constant(const Tensor<T>& tensor) {
  return Var<T>(detail::constant({tensor.shape(), detail::dtype_of<T>}, tensor.data()));
}

namespace detail {

template <class T>
T element_of_var(const Var<T>&);

/// A Var, Parameter or State.
template <class V>
concept VarLike = requires(const V& var) { element_of_var(var); };

template <VarLike V>
using ElementOf = decltype(element_of_var(std::declval<V>()));

template <class T, class V>
concept VarOrNumber = std::derived_from<V, Var<T>> || (std::is_arithmetic_v<V> && (Real<T> || !std::floating_point<V>));

/// Two operands of one element type, of which one may be a plain number.
template <class A, class B>
concept Pairable = (VarLike<A> && VarOrNumber<ElementOf<A>, B>) || (VarLike<B> && VarOrNumber<ElementOf<B>, A>);

template <class A, class B>
using CommonElement = ElementOf<std::conditional_t<VarLike<A>, A, B>>;

template <class A, class B>
concept NumberOperands = Pairable<A, B> && Number<CommonElement<A, B>>;

template <class A, class B>
concept RealOperands = Pairable<A, B> && Real<CommonElement<A, B>>;

template <class T, class V>
Value operand(const V& value) {
  if constexpr (VarLike<V>) {
    return value;
  } else {
    return scalar(dtype_of<T>, static_cast<double>(value));
  }
}

}  // namespace detail

}  // namespace skipgrad

#if SKIPGRAD_DEFINITIONS
#include "skipgrad/graph/var-inl.hpp"
#endif
