#pragma once

// What the rule for exporting a kind of op is given.

#include "skipgrad/detail/onnx/export/emitter.hpp"
#include "skipgrad/detail/onnx/export/fields.hpp"

namespace skipgrad::detail::onnx {

/// One node of a traced graph. A rule gives each of its results in full, in its own shape. As in the graph, dead
/// entries may hold anything.
struct Source {
  const Graph& graph;
  Value value;  // its first result
  Emitter& out;
  Callback<Name(Value)> name_of;
  const Node& node = graph.node(value);
  Fields fields{node.op};

  const Shape& shape() const { return graph.type(value).shape; }
  int rank() const { return shape().rank(); }
  DataType type() const { return data_type_of(graph.type(value).dtype); }

  Value input(int index) const { return node.operands[index].value; }
  bool reads(int index) const { return node.read(index) != Read::none; }
  const Shape& input_shape(int index) const { return graph.type(input(index)).shape; }
  DataType input_type(int index) const { return data_type_of(graph.type(input(index)).dtype); }
  Name operator[](int index) const { return name_of(input(index)); }

  Name number(double entry) const { return out.literal(type(), entry); }

  Name aligned(Value flags, int wanted) const {
    return out.with_rank(name_of(flags), graph.type(flags).shape.rank(), wanted);
  }

  bool is_all_true(Value flags) const {
    const Node& maker = graph.node(flags);
    return flags.id == kAll.id || (kind_of(maker) == "mask_spread" && maker.operands[0].value.id == kAll.id);
  }

  /// An input, with `fill` where the flags are false.
  Name filled(int index, Value flags, double fill = 0) const {
    Name x = (*this)[index];
    if (is_all_true(flags)) return x;
    return out.where(aligned(flags, input_shape(index).rank()), x, out.literal(input_type(index), fill),
                     input_type(index));
  }

  /// The axes on which the result has size 1, and its first input has not.
  Indices reduced_axes() const {
    Indices axes;
    for (int axis = 0; axis < input_shape(0).rank(); ++axis) {
      if (extent(shape(), axis) == 1 && input_shape(0)[axis] != 1) axes.push_back(axis);
    }
    return axes;
  }

  static std::string_view kind_of(const Node& any) { return any.op.kind->name; }
};

/// A rule returns one name, or several.
struct Results {
  List<Name> all;

  Results(const Name& only) : all{only} {}
  Results(List<Name> several) : all(std::move(several)) {}
};

inline constexpr double kEndless = std::numeric_limits<double>::infinity();

}  // namespace skipgrad::detail::onnx
