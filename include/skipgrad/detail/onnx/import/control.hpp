#pragma once

// The rules of ONNX's If and Scan.

#include "skipgrad/detail/onnx/import/call.hpp"

namespace skipgrad::detail::onnx {

inline List<Value> plain_values(const Arrays& arrays) {
  List<Value> values;
  for (const Array& x : arrays) values.push_back(x.plain());
  return values;
}

inline void require_same_types(const Call& call, const List<Value>& first, const List<Value>& second) {
  const auto has_same_type = [](Value a, Value b) { return a.dtype() == b.dtype(); };
  if (!std::equal(first.begin(), first.end(), second.begin(), second.end(), has_same_type))
    call.refuse({"its graphs give values that differ in number or in type."});
}

/// If the condition is known, only one branch is traced, and the other may have other shapes.
inline Outputs import_if(const Call& call) {
  if (call[0].known) return call.run_graph(call.graph(call.known_number(0) != 0 ? "then_branch" : "else_branch"), {});
  List<Value> yes;
  const auto trace_then = [&] { return yes = plain_values(call.run_graph(call.graph("then_branch"), {})); };
  const auto trace_else = [&] {
    List<Value> no = plain_values(call.run_graph(call.graph("else_branch"), {}));
    require_same_types(call, yes, no);
    return no;
  };
  const List<Value> chosen = cond(call[0].stored, trace_then, trace_else);
  return Arrays(chosen.begin(), chosen.end());
}

/// The steps are stored first. A row that is dead at a step keeps its carry, as in any scan.
inline Outputs import_scan(const Call& call) {
  if (call.opset < 9) call.refuse({"its form before opset 9 is not supported."});
  const GraphProto& body = call.graph("body");
  const Index sequences = call.integer("num_scan_inputs");
  const Index carries = std::ssize(call.inputs) - sequences;
  const Index stacked = std::ssize(body.outputs) - carries;
  if (sequences < 1 || carries < 0 || stacked < 0)
    call.refuse({"num_scan_inputs does not fit its inputs and its body."});
  const Indices input_axes = call.integers("scan_input_axes", sequences, 0);
  const Indices input_directions = call.integers("scan_input_directions", sequences, 0);
  const Indices output_axes = call.integers("scan_output_axes", stacked, 0);
  const Indices output_directions = call.integers("scan_output_directions", stacked, 0);
  const Index loop_direction = input_directions[0];
  const auto turned = [&](Value x, Index direction) { return direction == loop_direction ? x : flip(x, 0); };

  LoopValues given;
  for (Index i = 0; i < carries; ++i) given.carries.push_back(call[i].plain());
  for (Index i = 0; i < sequences; ++i) {
    const Array& x = call[carries + i];
    given.others.push_back(turned(x.stored_as(with_axis_at(x.rank(), x.axis(input_axes[i]), 0)), input_directions[i]));
  }
  const LoopValues ends = scan(given, 0, {.axis = 0, .reverse = loop_direction != 0}, [&](const LoopValues& now) {
    Arrays inputs(now.carries.begin(), now.carries.end());
    for (const Value x : now.others) inputs.push_back(x);
    const List<Value> results = plain_values(call.run_graph(body, inputs));
    LoopValues next{{results.begin(), results.begin() + carries}, {results.begin() + carries, results.end()}};
    require_same_types(call, now.carries, next.carries);
    return next;
  });
  Arrays results(ends.carries.begin(), ends.carries.end());
  for (Index i = 0; i < stacked; ++i) {
    const Value y = turned(ends.others[i], output_directions[i]);
    results.push_back({y, with_axis_at(y.rank(), Array(y).axis(output_axes[i]), 0)});
  }
  return results;
}

}  // namespace skipgrad::detail::onnx
