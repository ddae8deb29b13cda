#pragma once

// The weight of one part of an accumulated batch.

#include "skipgrad/detail/ir/reach.hpp"
#include "skipgrad/detail/passes/options.hpp"
#include "skipgrad/detail/primitives/logic.hpp"
#include "skipgrad/detail/primitives/reduce.hpp"

namespace skipgrad::detail {

/// One of the means in a loss, if it is means over the same entries, scaled by given numbers and added up. Empty
/// otherwise.
SKIPGRAD_FUNC Value mean_in(Value loss) {
  const ValueSet computed = descendants([](Value v) { return slot_of(v) || v.shape().size() != 1; }, Edges::data);
  Value found;
  ValueSet seen(graph().size(), 0);
  for (List<Value> pending{loss}; !pending.empty();) {
    const Value value = pending.back();
    pending.pop_back();
    if (std::exchange(seen[value.id], 1) == 1 || !computed[value.id]) continue;
    if (const Value over = value.node().mean_of) {
      const Value other = found ? found.node().mean_of : over;
      if (other.live() != over.live() || other.shape() != over.shape() ||
          (found && found.node().mean_weights != value.node().mean_weights))
        return {};
      found = value;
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

struct GivenWeight {
  static constexpr const char* kName = "batch_weight";

  static Execution execution(Value /*result*/) { return {.varies = true}; }

  static void run(const Call& call) { *call.out<double>() = *call.batch_weight; }
};

/// A double: the live count or the total weight of the loss's mean, or the weight that comes with the call.
SKIPGRAD_FUNC Value batch_weight(Value loss, bool given) {
  if (graph().carries_whole_batch) {
    fail("accumulate",
         {"a Stateful layer would take each part for the continuation of the one before. Give it stream ids."});
  }
  if (given) return emit(GivenWeight{}, {{}, DType::f64}, {});
  const Value average = mean_in(loss);
  if (!average)
    fail("accumulate", {"the loss is not a mean over one set of live entries, so its parts have no natural weight. "
                        "Give one: accumulate({.weight = w}, ...)."});
  if (const Value weights = average.node().mean_weights) return sum(widened(weights));
  const Value over = average.node().mean_of;
  return reshape(count_live(over, padded({}, over.rank()), DType::f64), {});
}

SKIPGRAD_FUNC Weighing weigh_part(Value loss, bool given) {
  const Value weight = batch_weight(loss, given);
  const Value seed = cast(weight, loss.dtype());
  return {weight, given ? restrict(seed, as_mask(less(scalar(DType::f64, 0), weight))) : seed};
}

}  // namespace skipgrad::detail
