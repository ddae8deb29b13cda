#pragma once

#include "skipgrad/graph/graph.hpp"

namespace skipgrad::detail {

/// Sorts the axes of all the values traced so far into classes that run along the same thing, such as rows, by
/// following them through the ops. Equal sizes alone put no two axes in one class.
class AxisClasses {
 public:
  [[gnu::cold]] AxisClasses() {
    const Graph& g = graph();
    for (Id i = 0; i < g.size() * Shape::kMaxRank; ++i) parents_.push_back(i);
    for (Id id = 0; id < g.size(); ++id) {
      const Node& node = g.nodes[id];
      for (int i = 0; i < std::ssize(node.inputs) && !node.is_mask; ++i) {
        const Value input = node.inputs[i];
        for (int axis = 0; axis < node.shape.rank() && !input.node().is_mask; ++axis) {
          const int source = node.role() != Role::sibling          ? node.op->source_axis({id}, i, axis)
                             : axis < input.node().form().row_axes ? axis
                                                                   : -1;
          if (source >= 0) link({id}, axis, input, source);
        }
      }
    }
  }

  /// Does nothing unless the sizes agree.
  [[gnu::cold]] void link(Value a, int axis_of_a, Value b, int axis_of_b) {
    const Index size = extent(a.shape(), axis_of_a);
    if (size != 1 && size == extent(b.shape(), axis_of_b)) parents_[of(a, axis_of_a)] = of(b, axis_of_b);
  }

  [[gnu::cold]] Id of(Value value, int axis) {
    Id at = value.id * Shape::kMaxRank + axis;
    while (parents_[at] != at) at = parents_[at] = parents_[parents_[at]];
    return at;
  }

  /// Whether one of the values has an axis in a class.
  [[gnu::cold]] bool any_has(const List<Value>& values, Id wanted) {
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
