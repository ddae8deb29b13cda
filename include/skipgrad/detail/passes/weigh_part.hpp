#pragma once

// For `accumulate`, finds the weight of one part of a batch, and scales the loss's cotangent by it.
//
// Before:
//   %2 = argument : float[4]
//   %3 = sum_rows(%2) : float[1] {rows=1 inner_frame=0}
//   %4 = constant{entries=float(4)} : float[]
//   %5 = divide(%3, whole %4) : float[1] {rows=1 mean_of=%2}
//   outputs {results=[%5]}
// After:
//   %2 = argument : float[4]
//   %3 = sum_rows(%2) : float[1] {rows=1 inner_frame=0}
//   %4 = constant{entries=float(4)} : float[]
//   %5 = divide(%3, whole %4) : float[1] {rows=1 mean_of=%2}
//   %6 = constant{entries=double(4)} : double[]
//   %7 = cast(%6) : float[]
//   outputs {results=[%5]}
//   # weight %6, cotangent of the loss %7

#include "skipgrad/detail/autodiff/row_flow.hpp"
#include "skipgrad/detail/ir/reach.hpp"
#include "skipgrad/detail/passes/compilation.hpp"
#include "skipgrad/detail/primitives/control/steps.hpp"
#include "skipgrad/detail/primitives/custom/custom.hpp"
#include "skipgrad/detail/primitives/effects/accumulate.hpp"
#include "skipgrad/detail/primitives/entrywise/logic.hpp"
#include "skipgrad/detail/primitives/reduction/extrema.hpp"
#include "skipgrad/detail/primitives/reduction/reduce.hpp"
#include "skipgrad/detail/primitives/window/convolve.hpp"

namespace skipgrad::detail {

struct Weighing {
  Value weight;
  Value cotangent;  // of the loss
};

/// The means in a loss, if it is means over the same entries, scaled by given numbers and added up. None otherwise.
inline List<Value> means_in(Value loss) {
  const ValueSet computed = descendants([](Value v) { return slot_of(v) || v.shape().size() != 1; }, Edges::data);
  List<Value> found;
  ValueSet seen(graph().size(), 0);
  for (List<Value> pending{loss}; !pending.empty();) {
    const Value value = pending.back();
    pending.pop_back();
    if (std::exchange(seen[value.id], 1) == 1 || !computed[value.id]) continue;
    if (const Value over = value.node().mean_of) {
      const Node& first = (found.empty() ? value : found[0]).node();
      const bool is_alike = first.mean_of.live() == over.live() && first.mean_of.shape() == over.shape();
      if (!is_alike || first.mean_weights != value.node().mean_weights) return {};
      found.push_back(value);
    } else if (value.node().is_view() || value.is<Copy>() || value.is<Reshape>() || value.is<Cast>()) {
      pending.push_back(last_input(value));
    } else if (value.is<Add>() || value.is<Subtract>() || (value.is<Divide>() && !computed[value.input(1).id]) ||
               (value.is<Multiply>() && !(computed[value.input(0).id] && computed[value.input(1).id]))) {
      pending.append({value.input(0), value.input(1)});
    } else {
      return {};
    }
  }
  return found;
}

/// Whether an op runs along the first axis as along a sequence, which shows that a part is one sequence and no batch.
inline bool runs_along_steps(Value mixer) {
  return mixer.is<MoveSteps>() || mixer.node().op.kind->id == kKindId<Convolve>;
}

/// A mean of the parts' means is the whole batch's only if each of its `terms` depends on one row, and not on their
/// count.
inline void require_independent_rows(Value terms) {
  const ValueSet upstream = ancestors([&](Value v) { return v == terms; }, Edges::data);
  const ValueSet all(upstream.size(), 1);
  bool is_first = true;
  for (const Value argument : graph().arguments) {
    if (!upstream[argument.id] || argument.rank() == 0 || argument.dtype() == DType::boolean) continue;
    const RowFlow flow(argument, 0, all);
    bool mixes = false;
    bool is_sequence = false;
    for (const Value mixer : flow.mixers()) {
      const bool is_unknown = mixer.is<CustomGradient>() || mixer.is<UserCode>();  // it states no rows, by default
      mixes = mixes || (upstream[mixer.id] && !is_unknown);
      is_sequence = is_sequence || (upstream[mixer.id] && runs_along_steps(mixer));
    }
    for (Id id = 0; id < std::ssize(upstream); ++id) {
      const Remark& remark = Value{id}.node().remark;
      if (!upstream[id] || remark.says != Remark::counted || flow.place(remark.first).way < 0) continue;
      mixes = mixes || (remark.dropped & along_axis(flow.place(remark.first).way)) != 0;
    }
    // Another argument may be a table that all the rows share.
    const bool is_batch = std::exchange(is_first, false) || flow.place(terms).way >= 0;
    if (!is_batch || !mixes || is_sequence) continue;
    fail("accumulate",
         {"the loss mixes the rows of the argument of ", argument.shape(),
          ", as batch statistics do, so its parts do not add up to the whole batch. Call backward on the whole; or, to "
          "average the parts' own losses, give each a weight: accumulate({.weight = w}, ...)."});
  }
}

/// A part whose class weights add up to 0 has no mean, but its losses still count in the whole batch's.
inline Weighing weigh_by_classes(const List<Value>& means, DType dtype) {
  const Value weights = means[0].node().mean_weights;
  const ValueSet learned = descendants([](Value v) { return is_parameter(v); }, Edges::data,
                                       [](Value v) { return is_real(v.dtype()) && !v.node().is_constant(); });
  if (learned[weights.id])
    fail("accumulate",
         {"the class weights are learned, so the parts do not add up to the whole batch. Wrap them in stop_gradient."});
  const Value total = sum(widened(weights));
  const Value divisor = where(raw_mask(equal(total, scalar(DType::f64, 0))), scalar(DType::f64, 1), total, {});
  for (const Value average : means) {
    const Value quotient = sum(average.node().mean_of) / cast(divisor, average.dtype());
    replace(average, with_gradient(GradientOfFirst{}, quotient, average.input(0)));
  }
  return {total, cast(divisor, dtype)};
}

/// The weight is a double: the live count or the total weight of the loss's mean, or what comes with the call.
inline Weighing weighing_of(Value loss, bool given) {
  const At at(loss.node().site);
  if (graph().carries_whole_batch) {
    fail("accumulate",
         {"a Stateful layer would take each part for the continuation of the one before. Give it stream ids."});
  }
  if (given) {
    const Value weight = emit(GivenWeight{}, {{}, DType::f64}, {});
    const Value seed = cast(weight, loss.dtype());
    return {weight, restrict(seed, as_mask(less(scalar(DType::f64, 0), weight)))};
  }
  const List<Value> means = means_in(loss);
  if (means.empty())
    fail("accumulate", {"the loss is not a mean over one set of live entries, so its parts have no natural weight. "
                        "Give one: accumulate({.weight = w}, ...)."});
  for (const Value average : means) require_independent_rows(average.node().mean_of);
  if (means[0].node().mean_weights) return weigh_by_classes(means, loss.dtype());
  const Value over = means[0].node().mean_of;
  const Value count = reshape(count_live(over, padded({}, over.rank()), DType::f64), {});
  return {count, cast(count, loss.dtype())};
}

SKIPGRAD_API void weigh_part(Compilation& compilation) {
  if (compilation.graph.results.empty()) return;
  const Weighing part =
      weighing_of(compilation.graph.results[0], compilation.goal.gradients == Gradients::by_given_weight);
  compilation.part_weight = part.weight;
  compilation.loss_cotangent = part.cotangent;
}

}  // namespace skipgrad::detail
