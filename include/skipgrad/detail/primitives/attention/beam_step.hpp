#pragma once

#include "skipgrad/detail/ir/emit.hpp"

namespace skipgrad::detail {

/// Inputs: [rows, beams, classes] log-probabilities, the beams' scores and histories, and the best
/// hypothesis's score and tokens.
/// Results: the last four anew, then parents and tokens.
struct BeamStep {
  static constexpr const char* kName = "beam_step";
  static constexpr Traits kTraits{.constant = true};
  int end_token;
  double length_penalty;
  bool greedy;
  SKIPGRAD_ATTRIBUTES(end_token, length_penalty, greedy)
};

inline List<Value> beam_step(const Operands& inputs, Mask rows, const BeamStep& op) {
  const Index classes = inputs[0].value.shape()[2];
  if (op.end_token < 0 || op.end_token >= classes)
    fail("decoding", {"the end token ", op.end_token, " is outside 0 to ", classes - 1, "."});
  const Value scores = emit(op, inputs[1].value.type(), {.operands = inputs, .live = rows, .row_axes = 1});
  List<Value> results{scores};
  for (int i = 2; i < inputs.size(); ++i) results.push_back(emit_result(scores, inputs[i].value.type()));
  for (int i = 0; i < 2; ++i) results.push_back(emit_result(scores, {scores.shape(), DType::i32}));
  return results;
}

}  // namespace skipgrad::detail
