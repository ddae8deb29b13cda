#pragma once

// Finds the axes of a function's arguments that are padded, and makes batches with more padding along them.

#include <cmath>
#include <limits>

#include "skipgrad/detail/cpu/request.hpp"
#include "skipgrad/detail/ir/provenance.hpp"
#include "skipgrad/detail/ir/reach.hpp"
#include "skipgrad/detail/primitives/movement/slice.hpp"

namespace skipgrad::detail {

/// The axes of the arguments that run along one thing, such as the steps: a set for each argument.
using ArgumentAxes = List<Variation>;

/// The flags that a user has masked with, and that the arguments alone decide.
inline List<Value> given_flags() {
  const ValueSet given = descendants([](Value v) { return v.is<ArgumentLeaf>(); }, Edges::data);
  const ValueSet learned = descendants([](Value v) { return slot_of(v) != nullptr; }, Edges::data);
  List<Value> all;
  for (Id id = 0; id < graph().size(); ++id) {
    const Remark& remark = Value{id}.node().remark;
    const Value flags = remark.first;
    if (remark.says == Remark::masked && given[flags.id] && !learned[flags.id] && flags.frame() == kTopFrame)
      all.push_back(flags);
  }
  return all;
}

/// Sorts the axes of the open graph into classes that must grow together.
class GrowingAxes {
 public:
  GrowingAxes() {
    for (Id id = 0; id < graph().size(); ++id) {
      const Value value{id};
      for (const AxisSource& source : axis_sources(value)) {
        for_each_way(axes_of(value) | loops_around(value), [&](int way) {
          for_each_way(ways_in_source(value, source, along_axis(way)) & (kAlongAxes | kAlongLoops),
                       [&](int own) { link(value, way, source.value, own); });
        });
      }
    }
  }

  /// The given flags, each with its axes that are in the class of these.
  List<WaysOf> flags_along(const ArgumentAxes& axes) {
    const auto first = std::find_if(axes.begin(), axes.end(), [](Variation ways) { return ways != 0; });
    const Id wanted = class_of(graph().arguments[first - axes.begin()], std::countr_zero(*first));
    List<WaysOf> found;
    for (const Value flags : given_flags()) {
      if (const Variation ways = axes_in(flags, wanted)) found.push_back({flags, ways});
    }
    return found;
  }

  /// Those of the classes along which some value is padded.
  List<ArgumentAxes> padded_classes() {
    List<ArgumentAxes> classes;
    List<Id> seen;
    for (Id id = 0; id < graph().size(); ++id) {
      const Value value{id};
      if (value.node().remark.says != Remark::masked) continue;
      for_each_way(padded_axes(value), [&](int axis) {
        const Id own = class_of(value, axis);
        if (contains(seen, own)) return;
        seen.push_back(own);
        const ArgumentAxes axes = arguments_in(own);
        if (any_of(axes, [](Variation ways) { return ways != 0; })) classes.push_back(axes);
      });
    }
    return classes;
  }

 private:
  /// Axes that are merged, or joined from parts, do not grow by as much as their sources.
  void link(Value value, int way, Value source, int own) {
    const bool changes_size = extent(value.shape(), way) != extent(source.shape(), own);
    if (changes_size && (value.node().op.traits().reshapes || value.is<Concat>())) return;
    const Id first = class_of(value, way);
    parents_[first] = class_of(source, own);
  }

  Id class_of(Value value, int way) {
    Id& known = numbers_.entry("", {value.id, way});
    if (known == kNoId) known = parents_.push_back(static_cast<Id>(parents_.size()));
    Id at = known;
    while (parents_[at] != at) at = parents_[at] = parents_[parents_[at]];
    return at;
  }

  Variation axes_in(Value value, Id wanted) {
    Variation axes = 0;
    for (int axis = 0; axis < value.rank(); ++axis) axes |= class_of(value, axis) == wanted ? along_axis(axis) : 0;
    return axes;
  }

  ArgumentAxes arguments_in(Id wanted) {
    ArgumentAxes axes;
    for (const Value argument : graph().arguments) axes.push_back(axes_in(argument, wanted));
    return axes;
  }

  Table numbers_;
  List<Id> parents_;
};

/// Adds the same axis of each argument that begins with the same sizes, for links that no op shows.
inline ArgumentAxes with_like_shapes(const ArgumentAxes& axes, std::span<const Argument> arguments) {
  ArgumentAxes wider = axes;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    for_each_way(axes[i], [&](int axis) {
      for (std::size_t j = 0; j < axes.size(); ++j) {
        const bool is_alike = common_axes(*arguments[i].shape, *arguments[j].shape) > axis;
        if (is_alike && !arguments[j].is_length) wider[j] |= along_axis(axis);
      }
    });
  }
  return wider;
}

/// The entry of `other` at the position of an `entry` of `shape`, or -1. The two line up at the start of each axis, or
/// at its end.
inline Index same_position(Index entry, const Shape& shape, const Shape& other, bool at_end) {
  Index found = 0;
  Index stride = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    const Index at = entry % shape[axis] - (at_end ? shape[axis] - other[axis] : 0);
    if (at < 0 || at >= other[axis]) return -1;
    found += at * stride;
    stride *= other[axis];
    entry /= shape[axis];
  }
  return found;
}

/// Copies of a call's arguments, with more entries along some axes, or fewer.
class PaddedBatch {
 public:
  PaddedBatch(std::span<const Argument> given, const ArgumentAxes& axes, Index added, bool in_front)
      : given_(given), in_front_(in_front) {
    for (std::size_t i = 0; i < given.size(); ++i) {
      Shape& shape = shapes_.push_back(*given[i].shape);
      for_each_way(axes[i], [&](int axis) { shape = shape.with(axis, shape[axis] + added); });
      data_.push_back(Bytes(shape.size() * bytes_of(given[i].dtype)));
    }
    for (std::size_t i = 0; i < given.size(); ++i) {
      arguments_.push_back({given[i].dtype, &shapes_[i], data_[i].data(), given[i].is_length});
      fill(i, 0);
    }
  }
  PaddedBatch(const PaddedBatch&) = delete;
  PaddedBatch& operator=(const PaddedBatch&) = delete;

  std::span<const Argument> arguments() const { return {arguments_.begin(), arguments_.end()}; }
  bool has_grown(std::size_t argument) const { return shapes_[argument] != *given_[argument].shape; }

  /// Gives an argument's new entries one value; or with none, values drawn from its old entries.
  void fill(std::size_t argument, std::optional<double> value) {
    const Argument& old = given_[argument];
    const Index old_size = old.shape->size();
    with_element(old.dtype, [&]<class T>(T) {
      const T* from = static_cast<const T*>(old.data);
      T* to = data_[argument].as<T>();
      for (Index i = 0; i < shapes_[argument].size(); ++i) {
        if (const Index own = same_position(i, shapes_[argument], *old.shape, in_front_); own >= 0) {
          to[i] = from[own];
        } else if (value || old_size == 0) {
          to[i] = static_cast<T>(value.value_or(0));
        } else {
          to[i] = from[mix(argument, i) % old_size];
        }
      }
    });
  }

 private:
  std::span<const Argument> given_;
  bool in_front_;
  List<Shape> shapes_;
  List<Bytes> data_;
  List<Argument> arguments_;
};

/// What might mark an entry of an argument as padding: the usual values, and the numbers that `flags` compare with.
inline List<double> padding_marks(DType dtype, const List<Value>& flags) {
  List<double> marks{0, 1};
  if (dtype == DType::boolean) return marks;
  marks.push_back(-1);
  if (is_real(dtype)) marks.push_back(std::numeric_limits<double>::quiet_NaN());
  const ValueSet upstream = needed_by(flags);
  for (Id id = 0; id < std::ssize(upstream); ++id) {
    const Value value{id};
    if (!upstream[id] || !value.is<ConstantLeaf>() || value.rank() > 0 || value.dtype() != dtype) continue;
    with_element(dtype, [&]<class T>(T) {
      marks.push_back(*reinterpret_cast<const T*>(value.as<ConstantLeaf>().entries.bytes.data()));
    });
  }
  return marks;
}

}  // namespace skipgrad::detail
