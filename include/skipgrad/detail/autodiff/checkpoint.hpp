#pragma once

// Gradient checkpointing: marks the nodes of a block, which passes/checkpoints.hpp has the backward pass compute again.

#include "skipgrad/detail/ir/reach.hpp"
#include "skipgrad/detail/primitives/movement/view.hpp"

namespace skipgrad::detail {

/// Traces a block whose nodes the backward pass computes again.
inline void checkpointed(Callback<void()> block) {
  const Override<bool> inside(scope().is_checkpointed, true);
  block();
}

/// What a block hands out is saved, as it is the input of what follows.
SKIPGRAD_API List<Value> recompute(Callback<List<Value>()> block) {
  List<Value> results;
  checkpointed([&] { results = block(); });
  // A result that another is made from must stay itself, so that there is a gradient between them.
  ValueSet is_read(graph().size(), 0);
  for (const Value result : results) {
    for (const Value source : sources_of(result, Edges::data)) is_read[source.id] = 1;
  }
  if (results.size() > 1) is_read = ancestors([&](Value value) { return is_read[value.id]; }, Edges::data);
  for (const Siblings& pair : tracer().siblings) is_read[pair.source.id] = 1;
  for (Value& result : results) {
    if (is_read[result.id]) {
      graph().node(result).is_checkpointed = graph().node(data_of(result)).is_checkpointed = false;
    } else {
      result = emit(MaskView{}, result.type(), {.operands = {result}, .live = result.live()});
    }
  }
  return results;
}

}  // namespace skipgrad::detail
