#pragma once

#include <iosfwd>
#include <memory>
#include <type_traits>

#include "skipgrad/detail/ir/at.hpp"
#include "skipgrad/detail/ir/value.hpp"
#include "skipgrad/detail/model/slot.hpp"
#include "skipgrad/runtime/closure.hpp"
#include "skipgrad/tensor/tensor.hpp"

namespace skipgrad {

template <class T>
class Var;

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
Value equal(Value a, Value b);
Value not_equal(Value a, Value b);

template <class T, class V>
concept NumberFor = std::is_arithmetic_v<V> && (Real<T> || !std::floating_point<V>);

/// One side of an operator. An operator can have no default argument, so the conversion to this notes the line.
template <class T>
class Side {
 public:
  Side(const Var<T>& var, Place at = caller()) : place(at), var_(&var) {}
  template <class V>
    requires NumberFor<T, V>
  Side(V number, Place at = caller()) : place(at), number_(static_cast<double>(number)) {}

  Value value() const { return var_ ? Value(*var_) : scalar(dtype_of<T>, number_); }

  Place place;

 private:
  const Var<T>* var_ = nullptr;
  double number_ = 0;
};

template <class T>
struct VarSide : Side<T> {
  VarSide(const Var<T>& var, Place at = caller()) : Side<T>(var, at) {}
};

template <class T>
struct NumberSide : Side<T> {
  template <class V>
    requires NumberFor<T, V>
  NumberSide(V number, Place at = caller()) : Side<T>(number, at) {}
};

// An operator finds its type from the other side.
template <class T>
using VarOrNumberAt = std::type_identity_t<Side<T>>;
template <class T>
using VarAt = std::type_identity_t<VarSide<T>>;
template <class T>
using NumberAt = std::type_identity_t<NumberSide<T>>;

/// The place is that of whichever side the user's line has converted.
template <class Result, class T>
SKIPGRAD_NOINLINE Var<Result> apply_operator(Value (*op)(Value, Value), const Side<T>& a, const Side<T>& b) {
  const At left_at(a.place);
  const At right_at(b.place);
  const Value left = a.value();
  return Var<Result>(op(left, b.value()));
}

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

  /// Compares each pair of entries, under the rules of `<`.
  friend Var<bool> operator==(detail::Side<T> a, detail::Side<T> b) {
    return detail::apply_operator<bool>(detail::equal, a, b);
  }
  /// Compares each pair of entries, under the rules of `<`.
  friend Var<bool> operator!=(detail::Side<T> a, detail::Side<T> b) {
    return detail::apply_operator<bool>(detail::not_equal, a, b);
  }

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

/// Does not compile: a Var has no numbers to print.
template <class Char, class Traits, class T>
std::basic_ostream<Char, Traits>& operator<<(std::basic_ostream<Char, Traits>& stream, const Var<T>& /*var*/) {
  static_assert(!detail::Element<T>,
                "skipgrad: a Var has no numbers while its function is traced. Use sg::print(\"label\", x) or "
                "sg::watch, or print x.shape(), or a Parameter's value()");
  return stream;
}

/// A tensor as it is now, frozen into the function being traced.
template <class T>
Var<T> constant(const Tensor<T>& tensor, Place place = caller()) {
  const detail::At at(place);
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
concept VarOrNumber = std::derived_from<V, Var<T>> || NumberFor<T, V>;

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
