#pragma once

#include "skipgrad/compile/pinned.hpp"
#include "skipgrad/compile/signature.hpp"
#include "skipgrad/compile/tree_arguments.hpp"

namespace skipgrad {

/// What `Function::watched` returns. Padding reads as 0 in the value and in the gradient. A value inside a `scan` gains
/// a first axis for the steps. With `keep_every = k` it gains two, of [steps / k, k].
template <class T>
struct Watched {
  Tensor<T> value;  ///< all of it, even the rows that the function's results do not need
  /// The gradient of the loss. It is absent after a forward call, or if the loss does not depend on the value. After
  /// `accumulate` it is multiplied by that call's weight, which by default is its count of live entries.
  std::optional<Tensor<T>> grad;
};

/// A function of Vars, called with Tensors and numbers, or with trees of them. It returns the same tree, of Tensors,
/// with 0 where dead. Copies share their plans.
template <class F>
class Function {
 public:
  /// What `compile` calls. Nothing is traced until the first call.
  Function(F function, const CompileOptions& options, Place place = caller())
      : function_(detail::share(new F(std::move(function)))), engine_(detail::make_engine(options)), place_(place) {}
  // Moving copies, so that the source stays usable.
  Function(const Function&) = default;
  Function& operator=(const Function&) = default;

  /// Runs forward only, in evaluation mode.
  template <class... Arguments>
  auto operator()(const Arguments&... arguments) const {
    return call(detail::make_request(Gradients::none, nullptr), arguments...);
  }
  /// The forward pass, with options for this call.
  template <class... Arguments>
  auto operator()(const CallOptions& options, const Arguments&... arguments) const {
    return call(detail::make_request(Gradients::none, &options), arguments...);
  }

  /// Runs in training mode, and adds the gradient of the first result to the parameters.
  template <class... Arguments>
  auto backward(const Arguments&... arguments) const {
    return call(detail::make_request(Gradients::plain, nullptr), arguments...);
  }
  /// `backward`, with options for this call.
  template <class... Arguments>
  auto backward(const CallOptions& options, const Arguments&... arguments) const {
    return call(detail::make_request(Gradients::plain, &options), arguments...);
  }

  /// Like backward, but successive calls are parts of one batch, weighted by the live count of the loss's mean.
  template <class... Arguments>
  auto accumulate(const Arguments&... arguments) const {
    return call(accumulating(nullptr), arguments...);
  }
  /// `accumulate`, with options for this call.
  template <class... Arguments>
  auto accumulate(const CallOptions& options, const Arguments&... arguments) const {
    return call(accumulating(&options), arguments...);
  }

  /// Returns the results, and a tuple of the first result's gradients for the arguments, with 0 where there is none.
  /// It runs in evaluation mode, and only the parameters that the options name get gradients.
  template <class... Arguments>
  auto argument_gradients(const Arguments&... arguments) const {
    return call<Purpose::argument_gradients>(detail::make_request(Gradients::of_arguments, nullptr), arguments...);
  }
  /// `argument_gradients`, with options for this call.
  template <class... Arguments>
  auto argument_gradients(const CallOptions& options, const Arguments&... arguments) const {
    return call<Purpose::argument_gradients>(detail::make_request(Gradients::of_arguments, &options), arguments...);
  }

  /// Prepares the forward plan for arguments of these shapes, without running it.
  template <class... Arguments>
  Pinned pin(const Arguments&... arguments) const {
    return call<Purpose::pin>(detail::make_request(Gradients::none, nullptr), arguments...);
  }

  /// Counts of the plans so far, and of the last call's work.
  Stats stats() const { return detail::stats_of(*engine_); }

  // These describe the plan of the last call.

  /// Its instructions with their shapes, masks and memory, what was hoisted, and where masks stopped.
  std::string explain(GroupBy by = GroupBy::op) const { return detail::explain(*engine_, by); }
  /// The last call's graph, in the DOT language.
  std::string graphviz() const { return detail::graphviz(*engine_); }

  /// The places where padding may change a result.
  std::vector<std::string> warnings() const { return detail::warnings_of(*engine_); }

  /// The time that each op, layer or line took.
  std::string profile(GroupBy by = GroupBy::op) const { return detail::profile(*engine_, by); }

  /// A table of the layers: their outputs' shapes, their parameter counts, and the share of their padded work that the
  /// last call did.
  std::string summary() const { return detail::summary(*engine_); }

  /// For a model that only serves. It frees each parameter that the last call read only as packed weights, and returns
  /// the bytes. Forward calls of any shape go on working. Any other use is an error until it is loaded or assigned
  /// again. No call may be running meanwhile.
  Index drop_unpacked_weights() const { return detail::drop_unpacked_weights(*engine_); }

  /// A value that `watch` has named, as the last call left it.
  template <class T = float>
  Watched<T> watched(const std::string& name) const {
    std::vector<Tensor<T>> read;
    detail::read_watched(*engine_, name, detail::dtype_of<T>, [&](const Shape& shape) -> void* {
      return read.emplace_back(Tensor<T>::empty(shape)).data();
    });
    Watched<T> found{std::move(read[0]), std::nullopt};
    if (read.size() > 1) found.grad = std::move(read[1]);
    return found;
  }

 private:
  friend struct detail::Access;
  using Gradients = detail::Gradients;
  enum class Purpose { results, argument_gradients, pin, trace };

  static detail::Request accumulating(const CallOptions* options) {
    detail::Request request =
        detail::make_request(options && options->weight ? Gradients::by_given_weight : Gradients::by_count, options);
    request.weigh = detail::weigh_part;
    return request;
  }

  /// `accumulate` or `backward`, for someone who follows the gradients as they are finished.
  template <class... Arguments>
  auto train(bool accumulates, const CallOptions& options, detail::GradientListener listener,
             const Arguments&... arguments) const {
    detail::Request request = accumulates ? accumulating(&options) : detail::make_request(Gradients::plain, &options);
    request.listener = listener;
    return call(request, arguments...);
  }

  template <class... Arguments>
  detail::TraceRequest trace_request(const Arguments&... arguments) const {
    return call<Purpose::trace>({}, arguments...);
  }

  template <Purpose kPurpose = Purpose::results, class... Arguments>
  auto call(const detail::Request& request, const Arguments&... arguments) const {
    if constexpr ((detail::IsLeafArgument<Arguments> && ...)) {
      return convert<kPurpose>(detail::argument_elements<F, Arguments...>(), request, arguments...);
    } else {
      return run_trees<kPurpose>(detail::argument_trees<F, Arguments...>(), request, arguments...);
    }
  }

  template <Purpose kPurpose, class... T, class... Arguments>
  auto convert(detail::Elements<T...> /*elements*/, const detail::Request& request,
               const Arguments&... arguments) const {
    if constexpr (sizeof...(T) != sizeof...(Arguments)) {
      static_assert(sizeof...(T) == sizeof...(Arguments),
                    "skipgrad: the call needs one argument for each Var that the function takes");
    } else if constexpr (!(detail::Fits<T, Arguments> && ...)) {
      static_assert((detail::Fits<T, Arguments> && ...),
                    "skipgrad: a Var<T> takes a Tensor<T> of the same T, or a plain number");
    } else {
      return run_leaves<kPurpose>(request, detail::CallArgument<T>(arguments)...);
    }
  }

  template <Purpose kPurpose, class... T>
  auto run_leaves(const detail::Request& request, const detail::CallArgument<T>&... held) const {
    const std::array<detail::Argument, sizeof...(T)> arguments{held.argument()...};
    return run<kPurpose, detail::Signature<F, T...>, std::tuple<Var<T>...>>(request, arguments);
  }

  template <Purpose kPurpose, class... Trees, class... Arguments>
  auto run_trees(detail::Declared<Trees...> /*trees*/, const detail::Request& request,
                 const Arguments&... arguments) const {
    static_assert(sizeof...(Trees) == sizeof...(Arguments),
                  "skipgrad: the call needs one argument for each that the function takes");
    detail::TreeArguments held;
    (held.add<Trees>(arguments), ...);
    return run<kPurpose, detail::TreeSignature<F, Trees...>, std::tuple<Trees...>>(request, held.all());
  }

  /// Gives the tensors that the arguments' gradients go to.
  struct Destinations {
    detail::Lease& lease;
    const detail::Argument* next;

    template <class T>
    Tensor<T> leaf() {
      return lease.destination<T>(*next++->shape);
    }
    Index length() { return leaf<bool>().shape()[0]; }
  };

  template <Purpose kPurpose, class Signature, class Trees>
  auto run(const detail::Request& request, std::span<const detail::Argument> arguments) const {
    const detail::Traceable traceable{function_.get(), &Signature::trace, place_};
    if constexpr (kPurpose == Purpose::pin) {
      return Pinned(*engine_, arguments, traceable);
    } else if constexpr (kPurpose == Purpose::trace) {
      return detail::TraceRequest(arguments, traceable);
    } else {
      detail::Lease lease(*engine_, arguments, request, traceable);
      const auto& tree = *static_cast<const typename Signature::Results*>(lease.result_tree());
      auto results =
          detail::map_tree(tree, [&]<class U>(const Var<U>& result) { return lease.destination<U>(result.shape()); });
      if constexpr (kPurpose == Purpose::argument_gradients) {
        Destinations destinations{lease, arguments.data()};
        auto gradients = detail::build_tree<Trees>(destinations);
        lease.run(arguments, request);
        return std::pair{std::move(results), std::move(gradients)};
      } else {
        lease.run(arguments, request);
        return results;
      }
    }
  }

  std::shared_ptr<F> function_;
  std::shared_ptr<detail::Engine> engine_;
  Place place_;  // for the errors that no one op is the cause of
};

/// `function` is traced once for each set of argument shapes. C++ values that it captures are frozen then.
/// Training traces it again at doubling intervals, and throws if one of those has changed.
template <class F>
Function<F> compile(F function, const CompileOptions& options = {}, Place place = caller()) {
  return {std::move(function), options, place};
}

}  // namespace skipgrad
