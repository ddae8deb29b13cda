#pragma once

// What the rule of an ONNX op is given, and what it gives.

#include "skipgrad/detail/onnx/import/array.hpp"

namespace skipgrad::detail::onnx {

/// A rule returns one Array or Value, or several in braces.
struct Outputs {
  Arrays all;

  Outputs(Value only) : all{Array(only)} {}
  Outputs(const Array& only) : all{only} {}
  Outputs(Arrays several) : all(std::move(several)) {}
  Outputs(std::initializer_list<Array> several) : all(several) {}
};

/// One node, with its inputs. They have the types that its row of the table asks for.
struct Call {
  const NodeProto& node;
  Index opset;
  DType real;  // what the model's `float` runs as
  Arrays inputs;
  Callback<Arrays(const GraphProto&, const Arrays&)> run_graph;

  [[noreturn]] void refuse(std::initializer_list<MessagePart> reason) const { fail(node.op, reason); }

  bool has(std::size_t input) const { return input < inputs.size() && inputs[input].is_given(); }
  bool has_attribute(std::string_view name) const { return node.find(name) != nullptr; }

  const Array& operator[](std::size_t input) const {
    if (!has(input)) refuse({"it lacks input ", input, "."});
    return inputs[input];
  }

  void require_shape(std::size_t input, const Shape& wanted) const {
    if (has(input) && inputs[input].shape() != wanted)
      refuse({"input ", input, " is ", inputs[input].shape(), ", but must be ", wanted, "."});
  }

  void require_rank(std::size_t input, int least, int most = Shape::kMaxRank) const {
    const int rank = (*this)[input].rank();
    if (rank < least || rank > most) refuse({"input ", input, " cannot be ", inputs[input].shape(), "."});
  }

  /// For what has no meaning on a padded axis, as it goes by that axis's size.
  void require_no_padding(const Array& x, Index axis, const char* what) const {
    if (is_masked_along(x.stored, x.place(axis))) {
      refuse({what, " depends on the padded size of axis ", axis, " of ", x.shape(),
              ", which is masked. Run each sequence alone, or give the input no mask."});
    }
  }

  // Attributes. Integers are cut to the range of an int, so that a product of two cannot overflow.

  const AttributeProto& attribute(std::string_view name) const {
    const AttributeProto* found = node.find(name);
    if (!found) refuse({"it lacks the attribute ", name, "."});
    return *found;
  }

  Index integer(std::string_view name) const { return bounded(only(name, attribute(name).integers)); }
  Index integer(std::string_view name, Index otherwise) const {
    return has_attribute(name) ? integer(name) : otherwise;
  }
  bool flag(std::string_view name, bool otherwise = false) const { return integer(name, otherwise ? 1 : 0) != 0; }

  double number(std::string_view name, double otherwise) const {
    return has_attribute(name) ? only(name, attribute(name).reals) : otherwise;
  }

  std::string text(std::string_view name, const char* otherwise) const {
    return has_attribute(name) ? only(name, attribute(name).texts) : otherwise;
  }

  Indices integers(std::string_view name) const {
    Indices all = attribute(name).integers;
    for (Index& each : all) each = bounded(each);
    return all;
  }

  /// `count` of them, which are all `otherwise` if the attribute is absent.
  Indices integers(std::string_view name, std::size_t count, Index otherwise) const {
    if (!has_attribute(name)) return Indices(count, otherwise);
    if (attribute(name).integers.size() != count) refuse({name, " needs ", count, " numbers."});
    return integers(name);
  }

  const GraphProto& graph(std::string_view name) const {
    if (!attribute(name).graph) refuse({name, " is no graph."});
    return *attribute(name).graph;
  }

  // Inputs that are known while tracing.

  List<double> known_numbers(std::size_t input) const {
    const TensorProto& tensor = *(*this)[input].known;
    List<double> all;
    for (Index i = 0, size = tensor.shape.size(); i < size; ++i) all.push_back(tensor.at(i));
    return all;
  }

  Indices known_integers(std::size_t input) const {
    Indices all;
    for (const double each : known_numbers(input)) all.push_back(bounded(std::isnan(each) ? 0 : each));
    return all;
  }

  double known_number(std::size_t input) const { return only("an input", known_numbers(input)); }
  Index known_integer(std::size_t input) const { return only("an input", known_integers(input)); }

  /// A list that was an attribute in older opsets. It is empty if it is not given.
  Indices listed(std::string_view name, std::size_t input) const {
    if (has(input)) return known_integers(input);
    return has_attribute(name) ? integers(name) : Indices();
  }

  Array known(DataType type, const Shape& shape, const List<double>& entries) const {
    return {make_tensor(type, shape, entries), real};
  }

 private:
  template <class T>
  static Index bounded(T number) {
    constexpr T kLargest = std::numeric_limits<int>::max();
    return static_cast<Index>(std::clamp(number, -kLargest, kLargest));
  }

  template <class T>
  T only(std::string_view name, const List<T>& items) const {
    if (items.size() != 1) refuse({name, " must hold one value of its type."});
    return items[0];
  }
};

inline Shape shape_from(const Indices& sizes) {
  Shape shape;
  for (const Index size : sizes) shape.push_back(size);
  return shape;
}

}  // namespace skipgrad::detail::onnx
