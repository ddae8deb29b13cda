#pragma once

// Adds nodes to an ONNX graph.

#include <map>

#include "skipgrad/detail/onnx/export/polynomial.hpp"
#include "skipgrad/detail/onnx/writer.hpp"

namespace skipgrad::detail::onnx {

/// A value of the ONNX graph.
using Name = std::string;
using Attributes = List<AttributeProto>;

inline constexpr Index kExportedOpset = 19;

/// Numbers that may depend on the inputs' shapes go through `sizes`, `number` and `dimensions`. Without `Sizes` those
/// only note them, so that the graphs of two traces are equal if nothing else differs.
class Emitter {
 public:
  Emitter(GraphProto& outermost, const Sizes* sizes) : graph(&outermost), outermost_(outermost), sizes_(sizes) {}

  GraphProto* graph;  // that takes the next node
  List<double> noted;

  bool is_final() const { return sizes_ != nullptr; }
  Name new_name() { return join({"/", names_++}); }

  List<Name> several(std::size_t count, const char* type, const List<Name>& inputs, const Attributes& attributes = {}) {
    List<Name> outputs;
    while (outputs.size() < count) outputs.push_back(new_name());
    return graph->nodes.push_back({type, inputs, outputs, attributes}).outputs;
  }

  Name op(const char* type, const List<Name>& inputs, const Attributes& attributes = {}) {
    return several(1, type, inputs, attributes)[0];
  }

  Name constant(const SharedTensor& entries) { return op("Constant", {}, {tensor("value", entries)}); }
  Name literal(DataType type, double value) { return constant(make_tensor(type, {}, {value})); }
  Name literals(const Indices& values) {
    return constant(make_tensor(DataType::i64, {std::ssize(values)}, {values.begin(), values.end()}));
  }
  Name cast(const Name& x, DataType to) { return op("Cast", {x}, {integer("to", static_cast<Index>(to))}); }

  /// A list of int64.
  Name sizes(const Indices& values) {
    List<const Polynomial*> own;
    for (const Index value : values) own.push_back(note(static_cast<double>(value)));
    if (!is_final()) return new_name();
    if (std::none_of(own.begin(), own.end(), [](const Polynomial* each) { return each; })) return literals(values);
    List<Name> parts;
    for (std::size_t i = 0; i < own.size(); ++i) parts.push_back(own[i] ? computed(*own[i]) : literals({values[i]}));
    return parts.size() == 1 ? parts[0] : op("Concat", parts, {integer("axis", 0)});
  }

  Name sizes(const Shape& shape) { return sizes(Indices(shape.begin(), shape.end())); }
  Name size(Index value) { return sizes(Indices{value}); }

  /// One with no axes.
  Name number(DataType type, double value) {
    const Polynomial* own = note(value);
    if (!is_final()) return new_name();
    return own ? cast(op("Squeeze", {computed(*own)}), type) : literal(type, value);
  }

  Name number(Index value) { return number(DataType::i64, static_cast<double>(value)); }

  List<Dimension> dimensions(const Shape& shape) {
    List<Dimension> all;
    for (const Index size : shape) {
      const Polynomial* own = note(static_cast<double>(size));
      all.push_back(own ? Dimension{.name = to_text(*own, sizes_->axes)} : Dimension{is_final() ? size : -1});
    }
    return all;
  }

  Name reshape(const Name& x, const Shape& shape) {
    return op("Reshape", {x, sizes(shape)}, {integer("allowzero", 1)});
  }
  Name expand(const Name& x, const Shape& shape) { return op("Expand", {x, sizes(shape)}); }
  Name transpose(const Name& x, const Indices& order) { return op("Transpose", {x}, {integers("perm", order)}); }
  Name unsqueeze(const Name& x, const Indices& axes) { return axes.empty() ? x : op("Unsqueeze", {x, literals(axes)}); }

  /// Adds or removes last axes of size 1, as masks align on the left.
  Name with_rank(const Name& x, int rank, int wanted) {
    Indices axes;
    for (int axis = std::min(rank, wanted); axis < std::max(rank, wanted); ++axis) axes.push_back(axis);
    return wanted < rank ? op("Squeeze", {x, literals(axes)}) : unsqueeze(x, axes);
  }

  Name slice(const Name& x, int axis, Index start, Index count, Index step = 1) {
    constexpr Index kBeforeFirst = std::numeric_limits<int>::min();
    const Index end = start + (count - 1) * step + (step > 0 ? 1 : -1);
    const Name first = size(start);
    const Name last = end < 0 ? literals({kBeforeFirst}) : size(end);
    return op("Slice", {x, first, last, literals({axis}), literals({step})});
  }

  /// Keeps the axes, with size 1.
  Name reduce(const char* type, const Name& x, const Indices& axes) {
    return axes.empty() ? x : op(type, {x, literals(axes)});
  }
  Name any(const Name& flags, const Indices& axes) {
    return cast(reduce("ReduceMax", cast(flags, DataType::i32), axes), DataType::boolean);
  }

  /// 0, 1, ... as int64, along one axis of a value of this rank.
  Name positions(Index count, int axis = 0, int rank = 1) {
    const Name line = op("Range", {literal(DataType::i64, 0), number(count), literal(DataType::i64, 1)});
    Indices others;
    for (int own = 0; own < rank; ++own) {
      if (own != axis) others.push_back(own);
    }
    return unsqueeze(line, others);
  }

  /// ONNX Runtime has no Where for bool.
  Name where(const Name& flags, const Name& yes, const Name& no, DataType type) {
    if (type != DataType::boolean) return op("Where", {flags, yes, no});
    return op("Or", {op("And", {flags, yes}), op("And", {op("Not", {flags}), no})});
  }

 private:
  /// Null if it is the same at any size.
  const Polynomial* note(double value) {
    noted.push_back(value);
    if (!is_final()) return nullptr;
    const Polynomial& own = sizes_->polynomials[noted.size() - 1];
    return is_constant(own) ? nullptr : &own;
  }

  /// As [1] of int64. A loop is added to its graph only when its body is whole, so the body can read this.
  Name computed(const Polynomial& terms) {
    Name& total = computed_[to_text(terms, sizes_->axes)];
    if (!total.empty()) return total;
    const Override<GraphProto*> outside(graph, &outermost_);
    for (std::size_t term = 0; term < terms.size(); ++term) {
      if (terms[term] == 0) continue;
      Name product = terms[term] == 1 && term > 0 ? "" : literals({std::llround(terms[term])});
      for (std::size_t i = 0; i < sizes_->axes.size(); ++i) {
        if (!has_factor(term, i)) continue;
        const DynamicAxis& axis = sizes_->axes[i];
        const Name factor =
            op("Shape", {axis.input}, {integer("start", axis.position), integer("end", axis.position + 1)});
        product = product.empty() ? factor : op("Mul", {product, factor});
      }
      total = total.empty() ? product : op("Add", {total, product});
    }
    return total;
  }

  GraphProto& outermost_;
  const Sizes* sizes_;
  Index names_ = 0;
  std::map<std::string, Name> computed_;
};

}  // namespace skipgrad::detail::onnx
