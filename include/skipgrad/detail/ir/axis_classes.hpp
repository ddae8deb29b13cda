#pragma once

#include "skipgrad/detail/ir/graph.hpp"

namespace skipgrad::detail {

/// The axis of an input that an axis of the result runs along, if their sizes agree; or -1.
SKIPGRAD_FUNC int source_axis(Value result, int input, int axis) {
  const Node& node = result.node();
  if (node.op.kind->source_axis) return node.op.kind->source_axis(node.op.attributes, result, input, axis);
  if ((node.read(input) != Read::rows || node.is_fold()) && !node.is_entrywise()) return -1;
  return axis < node.row_axes || result.input(input).rank() == result.rank() ? axis : -1;
}

/// Sorts the axes of all the values traced so far into classes that run along the same thing, such as rows, by
/// following them through the ops. Equal sizes alone put no two axes in one class.
class AxisClasses {
 public:
  SKIPGRAD_COLD AxisClasses() {
    const Graph& g = graph();
    for (Id i = 0; i < g.size() * Shape::kMaxRank; ++i) parents_.push_back(i);
    for (Id id = 0; id < g.size(); ++id) {
      const Value value{id};
      for (int axis = 0; axis < value.rank() && !value.node().is_mask; ++axis) {
        if (value.index() > 0 && axis < value.node().row_axes) link(value, axis, value.result(0), axis);
        for (int i = 0; i < value.input_count() && value.index() == 0; ++i) {
          const int source = value.input(i).node().is_mask ? -1 : source_axis(value, i, axis);
          if (source >= 0) link(value, axis, value.input(i), source);
        }
      }
    }
  }

  /// Does nothing unless the sizes agree.
  SKIPGRAD_COLD void link(Value a, int axis_of_a, Value b, int axis_of_b) {
    const Index size = extent(a.shape(), axis_of_a);
    if (size != 1 && size == extent(b.shape(), axis_of_b)) parents_[of(a, axis_of_a)] = of(b, axis_of_b);
  }

  SKIPGRAD_COLD Id of(Value value, int axis) {
    Id at = value.id * Shape::kMaxRank + axis;
    while (parents_[at] != at) at = parents_[at] = parents_[parents_[at]];
    return at;
  }

  /// Whether one of the values has an axis in a class.
  SKIPGRAD_COLD bool any_has(const List<Value>& values, Id wanted) {
    for (const Value value : values) {
      for (int axis = 0; axis < value.rank(); ++axis) {
        if (of(value, axis) == wanted) return true;
      }
    }
    return false;
  }

 private:
  List<Id> parents_;  // by node and axis: a forest, with one root for each class
};

}  // namespace skipgrad::detail
