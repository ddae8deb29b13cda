#pragma once

#include <memory>
#include <type_traits>

#include "skipgrad/graph/graph.hpp"
#include "skipgrad/tensor/tensor.hpp"

namespace skipgrad {
namespace detail {

/// A node of one trace, or a parameter or state, which joins whichever trace uses it.
class Handle {
 public:
  Handle() = default;
  [[gnu::noinline]] explicit Handle(Value value) : trace_(graph().token), value_(value), shape_(value.shape()) {}
  explicit Handle(SlotPtr slot) : slot_(std::move(slot)) {}
  // Out of line, as models copy Vars everywhere.
  [[gnu::noinline]] Handle(const Handle&) = default;
  [[gnu::noinline]] Handle& operator=(const Handle&) = default;
  [[gnu::noinline]] ~Handle() = default;

  const Shape& shape() const { return slot_ ? slot_->shape : shape_; }
  const SlotPtr& slot() const { return slot_; }

  [[gnu::noinline]] Value value() const {
    if (slot_) return leaf_of(slot_);
    if (!trace_) fail("Var", {"it is used before anything was assigned to it."});
    if (!open_graph || trace_ != open_graph->token) {
      fail("Var",
           {"a ", shape_, " is used outside the trace that made it. Return it from the function to get a Tensor."});
    }
    if (!open_graph->encloses(value_.frame(), open_graph->frame)) {
      fail("Var", {"a ", shape_, " made in a scan's body is used outside it. Return it as a carry or an output."});
    }
    return value_.node().in_use != kAll && shape_.rank() == 0 ? open_graph->leave_branch(value_) : value_;
  }

 private:
  SlotPtr slot_;
  Owner trace_;
  Value value_;
  Shape shape_;
};

}  // namespace detail

/// Stands for a tensor while a function is traced.
template <class T>
class Var {
  static_assert(detail::Element<T>, "skipgrad: a Var holds float, double, int or bool");

 public:
  using value_type = T;

  Var() = default;
  explicit Var(detail::Value value) : handle_(value) {}
  [[gnu::noinline]] operator detail::Value() const {
    const detail::Value value = handle_.value();
    if constexpr (detail::Real<T>) {
      std::get<const detail::HeavyKernels<T>*>(detail::graph().heavy_kernels) = &detail::kHeavyKernels<T>;
    }
    return value;
  }

  const Shape& shape() const { return handle_.shape(); }
  int rank() const { return shape().rank(); }

 protected:
  explicit Var(detail::SlotPtr slot) : handle_(std::move(slot)) {}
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
  const auto op = detail::make_op<detail::Leaf>(tensor.data(), tensor.size() * Index{sizeof(T)}, std::string());
  return Var<T>(detail::graph().add({.op = op, .shape = tensor.shape(), .dtype = detail::dtype_of<T>}));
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
concept Operands = (VarLike<A> && VarOrNumber<ElementOf<A>, B>) || (VarLike<B> && VarOrNumber<ElementOf<B>, A>);

template <class A, class B>
using CommonElement = ElementOf<std::conditional_t<VarLike<A>, A, B>>;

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
