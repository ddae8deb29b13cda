#pragma once

// Matches a call's tensors and numbers to the Vars that the user's function takes.

#include <functional>

#include "skipgrad/detail/cpu/request.hpp"
#include "skipgrad/graph/tree.hpp"

namespace skipgrad::detail {

template <class... T>
struct Elements {};

template <class Given>
struct GivenElement {
  static_assert(std::is_arithmetic_v<Given>, "skipgrad: a compiled function is called with Tensors and plain numbers");
  using type = std::conditional_t<Element<Given>, Given, int>;
};
template <class T>
struct GivenElement<Tensor<T>> {
  using type = T;
};

template <class Result, class... Declared>
auto declared_elements(const std::function<Result(Declared...)>&) {
  static_assert((VarLike<std::remove_cvref_t<Declared>> && ...), "skipgrad: a compiled function takes Vars");
  return Elements<typename std::remove_cvref_t<Declared>::value_type...>();
}

/// The element types that `F` declares; or, if it is generic, those that it is given.
template <class F, class... Given>
auto argument_elements() {
  if constexpr (requires(F f) { std::function{f}; }) {
    return decltype(declared_elements(std::function{std::declval<F>()}))();
  } else {
    return Elements<typename GivenElement<Given>::type...>();
  }
}

template <class T, class Given>
concept Fits = std::same_as<Given, Tensor<T>> || (std::is_arithmetic_v<Given> && (Real<T> || std::integral<Given>));

/// An argument for the length of a call.
template <class T>
class CallArgument {
 public:
  explicit CallArgument(const Tensor<T>& tensor) : tensor_(&tensor) {}
  template <class Given>
    requires std::is_arithmetic_v<Given>
  explicit CallArgument(Given number) : number_(static_cast<T>(number)) {
    if constexpr (std::same_as<T, int> && sizeof(Given) >= sizeof(int)) {
      if (!std::in_range<int>(number)) fail("call", {"the argument ", number, " does not fit an int."});
    }
  }

  Argument argument() const {
    return {dtype_of<T>, tensor_ ? &tensor_->shape() : &scalar_shape_, tensor_ ? tensor_->data() : &number_};
  }

 private:
  const Tensor<T>* tensor_ = nullptr;
  T number_{};
  Shape scalar_shape_;
};

/// How `F` is traced with arguments of these element types.
template <class F, class... T>
struct Signature {
  using Returned = std::invoke_result_t<F&, Var<T>...>;
  using Results = Traced<std::conditional_t<std::is_void_v<Returned>, std::tuple<>, std::remove_cvref_t<Returned>>>;

  static Owner trace(void* function, const List<Value>& arguments, [[maybe_unused]] List<Value>& results) {
    const auto vars = with_leaves(std::tuple<Var<T>...>(), arguments);
    if constexpr (std::is_void_v<Returned>) {
      std::apply(*static_cast<F*>(function), vars);
      return own(new Results());
    } else {
      const auto& returned = std::apply(*static_cast<F*>(function), vars);
      results = leaves_of(returned);
      return own(new Results(with_leaves(returned, results)));
    }
  }
};

}  // namespace skipgrad::detail
