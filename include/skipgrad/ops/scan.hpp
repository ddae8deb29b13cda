#pragma once

#include <optional>
#include <vector>

#include "skipgrad/graph/tree.hpp"
#include "skipgrad/ops/where.hpp"

namespace skipgrad {

/// The last argument of `scan`.
struct ScanOptions {
  int axis = 1;          ///< of the steps, in the inputs and the outputs. The axes before it are rows.
  bool reverse = false;  ///< run from the last step to the first

  std::vector<int>
      carry_row_axes{};  ///< for each Var of the carry, how many leading axes are rows; by default the body decides
  std::vector<int> output_row_axes{};  ///< the same for each output
  /// If above 0, the backward pass is left only every such carry, and computes the steps between them again. The square
  /// root of the steps needs the least memory, and few enough to stay in the cache the least time.
  Index keep_every = 0;
};
namespace detail {

/// Carries, with a step's inputs or outputs; or, outside the loop, those of all steps.
struct LoopValues {
  List<Value> carries;
  List<Value> others;
};

/// `steps` counts only when there are no inputs. It may trace `body` twice.
LoopValues scan(const LoopValues& given, Index steps, const ScanOptions& options,
                Callback<LoopValues(const LoopValues&)> body);

/// A pair, a tuple of two, or a struct, which then must have two members.
template <class Returned>
concept CarryAndOutputs = std::is_aggregate_v<Returned> || std::tuple_size<Returned>::value == 2;

/// `body(values)` returns the next carry and the outputs.
template <class Carry, class Body>
  requires CarryAndOutputs<std::remove_cvref_t<std::invoke_result_t<const Body&, LoopValues>>>
auto scan_trees(const Carry& initial, const List<Value>& inputs, Index steps, const ScanOptions& options,
                const Body& body) {
  const auto outputs_of = [](const auto& returned) {
    const auto& [next, outputs] = returned;
    static_assert(
        std::same_as<Traced<std::remove_cvref_t<decltype(next)>>, Traced<Carry>>,
        "skipgrad: a scan's body returns a pair: the next carry, of the initial carry's type, and the outputs");
    return outputs;
  };
  std::optional<decltype(outputs_of(body(LoopValues())))> tree;
  const LoopValues results = scan({leaves_of(initial), inputs}, steps, options, [&](const LoopValues& values) {
    const auto& returned = body(values);
    const auto& [next, outputs] = returned;
    tree.emplace(outputs_of(returned));
    return LoopValues{leaves_of(next), leaves_of(outputs)};
  });
  return std::pair{with_leaves(initial, results.carries), with_leaves(*tree, results.others)};
}

/// It returns a pair all the same, so that this error is the only one.
template <class Carry, class Body>
auto scan_trees(const Carry& initial, const List<Value>& /*inputs*/, Index /*steps*/, const ScanOptions& /*options*/,
                const Body& /*body*/) {
  static_assert(
      sizeof(Body) == 0,
      "skipgrad: a scan's body must return std::pair{next_carry, output}. For no output, give std::tuple<>()");
  return std::pair{initial, initial};
}

}  // namespace detail

/// Runs `body(carry, input) -> pair{carry, output}` along an axis of `inputs`, and returns the final carry and the
/// stacked outputs. All three are trees of Vars. At a row's dead step its carry passes through and its output is dead.
/// A row with no live step has a dead final carry, unless the initial one was data.
template <class Carry, class Inputs, class Body>
  requires(!std::is_arithmetic_v<Inputs>)
auto scan(const Carry& initial, const Inputs& inputs, Body&& body, ScanOptions options = {}, Place place = caller()) {
  const detail::At at(place);
  return detail::scan_trees(initial, detail::leaves_of(inputs), 0, options, [&](const detail::LoopValues& values) {
    return body(detail::with_leaves(initial, values.carries), detail::with_leaves(inputs, values.others));
  });
}

/// Runs `body(carry) -> pair{carry, output}` a fixed number of times.
template <class Carry, class Body>
auto scan(const Carry& initial, Index steps, Body&& body, ScanOptions options = {}, Place place = caller()) {
  const detail::At at(place);
  return detail::scan_trees(initial, {}, steps, options, [&](const detail::LoopValues& values) {
    return body(detail::with_leaves(initial, values.carries));
  });
}

}  // namespace skipgrad

#if SKIPGRAD_DEFINITIONS
#include "skipgrad/ops/scan-inl.hpp"
#endif
