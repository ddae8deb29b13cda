#pragma once

#include "skipgrad/detail/ir/mask_roots.hpp"

namespace skipgrad::detail {

/// Sorts the axes of all the values traced so far into classes that run along the same thing, such as rows, by
/// following them through the ops. Equal sizes alone put no two axes in one class.
class AxisClasses {
 public:
  AxisClasses() {
    const Graph& g = graph();
    for (Id i = 0; i < g.size() * Shape::kMaxRank; ++i) parents_.push_back(i);
    for (Id id = 0; id < g.size(); ++id) {
      const Value value{id};
      for (int axis = 0; axis < value.rank() && !value.node().is_mask; ++axis) {
        const Remark& remark = value.node().remark;
        const bool shares_axes = remark.says == Remark::masked || remark.says == Remark::mask_of ||
                                 remark.says == Remark::like || remark.says == Remark::logic ||
                                 remark.says == Remark::derivative;
        for (const Value other : {remark.first, remark.second}) {
          if (shares_axes && other) link(value, axis, other, axis);
        }
        if (value.index() > 0 && axis < value.node().row_axes) link(value, axis, value.result(0), axis);
        for (int i = 0; i < value.input_count() && value.index() == 0; ++i) {
          const int source = value.input(i).node().is_mask ? -1 : source_axis(value, i, axis);
          if (source >= 0) link(value, axis, value.input(i), source);
        }
      }
    }
  }

  /// Does nothing unless the sizes agree.
  void link(Value a, int axis_of_a, Value b, int axis_of_b) {
    const Index size = extent(a.shape(), axis_of_a);
    if (size != 1 && size == extent(b.shape(), axis_of_b)) parents_[of(a, axis_of_a)] = of(b, axis_of_b);
  }

  Id of(Value value, int axis) {
    Id at = value.id * Shape::kMaxRank + axis;
    while (parents_[at] != at) at = parents_[at] = parents_[parents_[at]];
    return at;
  }

  /// Whether one of the values has an axis in a class.
  bool any_has(const List<Value>& values, Id wanted) {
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

/// Whether two axes run along the same positions, as they came from one value or were masked by the same flags.
inline bool are_one_axis(Value a, int axis_of_a, Value b, int axis_of_b) {
  if (a.shape()[axis_of_a] != b.shape()[axis_of_b]) return false;
  AxisClasses classes;
  if (classes.of(a, axis_of_a) == classes.of(b, axis_of_b)) return true;
  const List<WaysOf> of_a = roots_along(a, along_axis(axis_of_a));
  for (const WaysOf& root : roots_along(b, along_axis(axis_of_b))) {
    const auto is_same = [&](const WaysOf& other) {
      return other.value == root.value && (other.ways & root.ways) != 0;
    };
    if (any_of(of_a, is_same)) return true;
  }
  return false;
}

}  // namespace skipgrad::detail
