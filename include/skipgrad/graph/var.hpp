#pragma once

#include <memory>
#include <type_traits>

#include "skipgrad/detail/model/slot.hpp"
#include "skipgrad/detail/ir/value.hpp"
#include "skipgrad/runtime/closure.hpp"
#include "skipgrad/tensor/tensor.hpp"

#if SKIPGRAD_DEFINITIONS
#include "skipgrad/detail/primitives/movement/view.hpp"
#endif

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

// These give the open graph its GemmKernels for one type.
void use_heavy_kernels(float zero);
void use_heavy_kernels(double zero);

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
  SKIPGRAD_NOINLINE operator detail::Value() const {
    const detail::Value value = handle_.value();
    if constexpr (detail::Real<T>) detail::use_heavy_kernels(T{});
    return value;
  }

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

#if SKIPGRAD_DEFINITIONS

namespace detail {

SKIPGRAD_FUNC Handle::Handle(Value value)
    : trace_(graph().token), value_(value_for_var(value)), shape_(value.shape()) {}

SKIPGRAD_FUNC Value Handle::value() const {
  if (slot_) return leaf_of(slot_);
  if (!trace_) fail("Var", {"it is used before anything was assigned to it."});
  if (!open_graph || trace_ != open_graph->token) {
    fail("Var",
         {"a ", shape_, " is used outside the trace that made it. Return it from the function to get a Tensor."});
  }
  if (!open_graph->encloses(value_.frame(), open_graph->frame)) {
    fail("Var", {"a ", shape_, " made in a scan's body is used outside it. Return it as a carry or an output."});
  }
  return value_.node().in_use != kAll ? open_graph->leave_branch(value_) : value_;
}

SKIPGRAD_FUNC void use_heavy_kernels(float /*zero*/) { graph().gemm_tables.first = GemmKernels<float>::chosen(); }
SKIPGRAD_FUNC void use_heavy_kernels(double /*zero*/) { graph().gemm_tables.second = GemmKernels<double>::chosen(); }

}  // namespace detail

#endif

}  // namespace skipgrad
