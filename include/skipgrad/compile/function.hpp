#pragma once

#include "skipgrad/compile/engine.hpp"
#include "skipgrad/compile/signature.hpp"

namespace skipgrad {

/// A function of Vars, called with Tensors and numbers. It returns the same tree, of Tensors, with 0 where dead.
/// Copies share their plans.
template <class F>
class Function {
 public:
  Function(F function, const CompileOptions& options)
      : function_(std::make_shared<F>(std::move(function))), engine_(std::make_shared<detail::Engine>(options)) {}

  /// Runs forward only, in evaluation mode.
  template <class... Arguments>
  auto operator()(const Arguments&... arguments) const {
    return call({}, arguments...);
  }
  template <class... Arguments>
  auto operator()(const CallOptions& options, const Arguments&... arguments) const {
    return call({.options = &options}, arguments...);
  }

  /// Runs in training mode, and adds the gradient of the first result to the parameters.
  template <class... Arguments>
  auto backward(const Arguments&... arguments) const {
    return call({detail::Gradients::plain}, arguments...);
  }
  template <class... Arguments>
  auto backward(const CallOptions& options, const Arguments&... arguments) const {
    return call({detail::Gradients::plain, &options}, arguments...);
  }

  /// Like backward, but successive calls are parts of one batch, weighted by the live count of the loss's mean.
  template <class... Arguments>
  auto accumulate(const Arguments&... arguments) const {
    return call({detail::Gradients::by_count}, arguments...);
  }
  template <class... Arguments>
  auto accumulate(const CallOptions& options, const Arguments&... arguments) const {
    return call({options.weight ? detail::Gradients::by_given_weight : detail::Gradients::by_count, &options}, arguments...);
  }

  Stats stats() const { return engine_->stats(); }

 private:
  template <class... Arguments>
  auto call(const detail::Request& request, const Arguments&... arguments) const {
    return convert(detail::argument_elements<F, Arguments...>(), request, arguments...);
  }

  template <class... T, class... Arguments>
  auto convert(detail::Elements<T...> /*elements*/, const detail::Request& request, const Arguments&... arguments) const {
    if constexpr (sizeof...(T) != sizeof...(Arguments)) {
      static_assert(sizeof...(T) == sizeof...(Arguments), "skipgrad: the call needs one argument for each Var that the function takes");
    } else if constexpr (!(detail::Fits<T, Arguments> && ...)) {
      static_assert((detail::Fits<T, Arguments> && ...), "skipgrad: a Var<T> takes a Tensor<T> of the same T, or a plain number");
    } else {
      return run(request, detail::Held<T>(arguments)...);
    }
  }

  template <class... T>
  auto run(const detail::Request& request, const detail::Held<T>&... held) const {
    using Signature = detail::Signature<F, T...>;
    const std::array<detail::Argument, sizeof...(T)> arguments{held.argument()...};
    detail::Engine::Lease lease(*engine_, arguments, request, {function_.get(), &Signature::trace});
    const auto& tree = *static_cast<const typename Signature::Results*>(lease.result_tree());
    auto results = detail::map_tree(tree, [&]<class U>(const Var<U>& result) {
      auto tensor = Tensor<U>::empty(result.shape());
      lease.destinations().push_back(tensor.data());
      return tensor;
    });
    lease.run(arguments, request.options);
    return results;
  }

  std::shared_ptr<F> function_;
  std::shared_ptr<detail::Engine> engine_;
};

/// `function` is traced once for each set of argument shapes. C++ values that it captures are frozen then.
template <class F>
Function<F> compile(F function, const CompileOptions& options = {}) {
  return {std::move(function), options};
}

}  // namespace skipgrad
