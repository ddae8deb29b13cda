#pragma once

// The rules of ONNX's ops whose results are known while tracing.

#include <cmath>
#include <numbers>

#include "skipgrad/detail/onnx/import/call.hpp"

namespace skipgrad::detail::onnx {

inline Outputs import_constant(const Call& call) {
  if (call.node.attributes.size() != 1) call.refuse({"it needs one value."});
  const AttributeProto& value = call.node.attributes[0];
  if (value.tensor) return Array(value.tensor, call.real);
  const bool is_list = value.name.ends_with("s");
  const bool holds_reals = value.name.starts_with("value_float");
  const Index count = holds_reals ? std::ssize(value.reals) : std::ssize(value.integers);
  if (!is_list && count != 1) call.refuse({"it needs one value."});
  const Shape shape = is_list ? Shape{count} : Shape{};
  if (holds_reals) return call.known(DataType::f32, shape, value.reals);
  const std::string bytes(as_text(value.integers.begin(), count * Index{sizeof(Index)}));
  return Array(share(new TensorProto{call.node.name, DataType::i64, shape, bytes}), call.real);
}

/// A bound of a slice, as in Python.
inline Index clamped_bound(Index bound, Index size) {
  return std::clamp<Index>(bound < 0 ? bound + size : bound, 0, size);
}

inline Outputs import_shape(const Call& call) {
  const Shape shape = call[0].shape();
  const Index end = clamped_bound(call.integer("end", shape.rank()), shape.rank());
  List<double> sizes;
  for (Index axis = clamped_bound(call.integer("start", 0), shape.rank()); axis < end; ++axis)
    sizes.push_back(static_cast<double>(shape[static_cast<int>(axis)]));
  return call.known(DataType::i64, {std::ssize(sizes)}, sizes);
}

inline Outputs import_size(const Call& call) {
  return call.known(DataType::i64, {}, {static_cast<double>(call[0].shape().size())});
}

inline Outputs import_range(const Call& call) {
  const double start = call.known_number(0);
  const double step = call.known_number(2);
  const Index count = checked_count("Range", std::max(std::ceil((call.known_number(1) - start) / step), 0.0));
  List<double> entries;
  for (Index i = 0; i < count; ++i) {
    const double entry = entries.push_back(start + static_cast<double>(i) * step);
    if (call[0].dtype == DType::i32) require_fits_int("Range", entry);
  }
  return call.known(data_type_of(call[0].dtype), {count}, entries);
}

inline Outputs import_constant_of_shape(const Call& call) {
  const Shape shape = shape_from(call.known_integers(0));
  if (!call.has_attribute("value")) return full(call.real, shape, 0);
  const SharedTensor& value = call.attribute("value").tensor;
  if (!value || value->shape.size() != 1) call.refuse({"its value must be a tensor of one entry."});
  return full(dtype_for(value->type, call.real), shape, value->at(0));
}

inline Outputs import_eye_like(const Call& call) {
  call.require_rank(0, 2, 2);
  const Value wanted = positions_along(2, 0, call[0].size(0)) + static_cast<double>(call.integer("k", 0));
  const Value ones = equal(wanted, positions_along(2, 1, call[0].size(1)));
  if (!call.has_attribute("dtype")) return converted(ones, call[0].dtype);
  return converted(ones, dtype_for(static_cast<DataType>(call.integer("dtype")), call.real));
}

/// A window that is a sum of cosines.
inline Outputs cosine_window(const Call& call, const std::array<double, 3>& weights) {
  const Index size = checked_count("window", call.known_number(0));
  const auto period = static_cast<double>(call.flag("periodic", true) ? size : size - 1);
  List<double> entries;
  for (Index i = 0; i < size; ++i) {
    const double angle = 2 * std::numbers::pi * static_cast<double>(i) / period;
    entries.push_back(weights[0] - weights[1] * std::cos(angle) + weights[2] * std::cos(2 * angle));
  }
  return call.known(static_cast<DataType>(call.integer("output_datatype", 1)), {size}, entries);
}

inline Outputs import_hann_window(const Call& call) { return cosine_window(call, {0.5, 0.5, 0}); }
inline Outputs import_hamming_window(const Call& call) { return cosine_window(call, {25.0 / 46, 21.0 / 46, 0}); }
inline Outputs import_blackman_window(const Call& call) { return cosine_window(call, {0.42, 0.5, 0.08}); }

}  // namespace skipgrad::detail::onnx
