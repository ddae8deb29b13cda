#pragma once

// The weight of one part of an accumulated batch.

#include "skipgrad/compile/reach.hpp"
#include "skipgrad/ops/reduce.hpp"
#include "skipgrad/ops/row_kernel.hpp"

namespace skipgrad::detail {

/// The value whose live entries a loss averages, if it is means over the same entries, scaled by given numbers and
/// added up. Empty otherwise.
[[gnu::cold]] inline Value averaged_value(Value loss) {
  const Graph& g = graph();
  const NodeSet computed = descendants([](Value v) { return slot_of(v) || v.shape().size() != 1; }, Edges::data);
  Value found;
  NodeSet seen(g.nodes.size(), 0);
  for (List<Value> pending{loss}; !pending.empty();) {
    const Value value = pending.back();
    pending.pop_back();
    if (std::exchange(seen[value.id], 1) == 1 || !computed[value.id]) continue;
    const List<Value>& inputs = value.node().inputs;
    if (const Value over = value.node().mean_of) {
      if (found && (found.live() != over.live() || found.shape() != over.shape())) return {};
      found = over;
    } else if (value.node().role() == Role::view || op_as<Copy>(value) || op_as<Cast>(value)) {
      pending.push_back(inputs.back());
    } else if (op_as<Binary<Add>>(value) || op_as<Binary<Subtract>>(value) ||
               (op_as<Binary<Divide>>(value) && !computed[inputs[1].id]) ||
               (op_as<Binary<Multiply>>(value) && !(computed[inputs[0].id] && computed[inputs[1].id]))) {
      pending.append(inputs);
    } else {
      return {};
    }
  }
  return found;
}

/// A double: the live count of the loss's mean, or the weight that comes with the call.
[[gnu::cold]] inline Value batch_weight(Value loss, bool given) {
  if (graph().carries_whole_batch) {
    fail("accumulate",
         {"a Stateful layer would take each part for the continuation of the one before. Give it stream ids."});
  }
  if (given) {
    const auto kernel = [](auto, const Call& call) { *call.out<double>() = *call.batch_weight; };
    return emit(real_op({.name = "batch_weight", .reads = "n"}, DType::f64, kernel), {node_of(kAll)}, {}, DType::f64,
                kAll);
  }
  const Value over = averaged_value(loss);
  if (!over)
    fail("accumulate", {"the loss is not a mean over one set of live entries, so its parts have no natural weight. "
                        "Give one: accumulate({.weight = w}, ...)."});
  return reshape(count_live(over, padded({}, over.rank()), DType::f64), {});
}

}  // namespace skipgrad::detail
