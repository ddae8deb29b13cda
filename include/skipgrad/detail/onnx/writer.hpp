#pragma once

// Turns a model into the bytes of an .onnx file.

#include <protozero/pbf_writer.hpp>

#include "skipgrad/detail/onnx/proto.hpp"

namespace skipgrad::detail::onnx {

using MessageWriter = protozero::pbf_writer;

/// protozero drops a nested message that has no field, but an empty shape or dimension has a meaning.
inline void write_message(MessageWriter& outer, std::uint32_t tag, Callback<void(MessageWriter&)> write_fields) {
  std::string bytes;
  {
    MessageWriter inner(bytes);
    write_fields(inner);
  }
  if (std::ssize(bytes) > kLargestFile) fail("export_onnx", {"the model is larger than 2 GiB, the limit of one file."});
  outer.add_message(tag, bytes);
}

inline void write_tensor(MessageWriter& out, const TensorProto& tensor) {
  for (const Index size : tensor.shape) out.add_int64(field::kDims, size);
  out.add_int32(field::kDataType, static_cast<std::int32_t>(tensor.type));
  out.add_string(field::kTensorName, tensor.name);
  out.add_bytes(field::kRawData, tensor.bytes);
}

inline void write_shape(MessageWriter& out, const List<Dimension>& shape) {
  for (const Dimension& dimension : shape) {
    write_message(out, field::kDimension, [&](MessageWriter& own) {
      if (dimension.size >= 0) own.add_int64(field::kSize, dimension.size);
      if (!dimension.name.empty()) own.add_string(field::kSizeName, dimension.name);
    });
  }
}

inline void write_info(MessageWriter& out, const ValueInfo& info) {
  out.add_string(field::kInfoName, info.name);
  MessageWriter type(out, field::kInfoType);
  MessageWriter tensor(type, field::kTensorType);
  tensor.add_int32(field::kElementType, static_cast<std::int32_t>(info.type));
  if (info.shape) write_message(tensor, field::kShape, [&](MessageWriter& own) { write_shape(own, *info.shape); });
}

void write_graph(MessageWriter& out, const GraphProto& graph);

inline void write_attribute(MessageWriter& out, const AttributeProto& attribute) {
  using Type = AttributeProto::Type;
  out.add_string(field::kAttributeName, attribute.name);
  out.add_int32(field::kAttributeType, static_cast<std::int32_t>(attribute.type));
  for (const Index each : attribute.integers)
    out.add_int64(attribute.type == Type::integer ? field::kInteger : field::kIntegers, each);
  for (const double each : attribute.reals)
    out.add_float(attribute.type == Type::real ? field::kReal : field::kReals, static_cast<float>(each));
  for (const std::string& each : attribute.texts)
    out.add_string(attribute.type == Type::text ? field::kText : field::kTexts, each);
  if (attribute.tensor)
    write_message(out, field::kTensor, [&](MessageWriter& own) { write_tensor(own, *attribute.tensor); });
  if (attribute.graph)
    write_message(out, field::kSubgraph, [&](MessageWriter& own) { write_graph(own, *attribute.graph); });
}

inline void write_node(MessageWriter& out, const NodeProto& node) {
  for (const std::string& name : node.inputs) out.add_string(field::kNodeInput, name);
  for (const std::string& name : node.outputs) out.add_string(field::kNodeOutput, name);
  out.add_string(field::kOp, node.op);
  for (const AttributeProto& attribute : node.attributes)
    write_message(out, field::kAttribute, [&](MessageWriter& own) { write_attribute(own, attribute); });
}

inline void write_graph(MessageWriter& out, const GraphProto& graph) {
  for (const NodeProto& node : graph.nodes)
    write_message(out, field::kNode, [&](MessageWriter& own) { write_node(own, node); });
  out.add_string(field::kGraphName, "skipgrad");
  for (const SharedTensor& tensor : graph.initializers)
    write_message(out, field::kInitializer, [&](MessageWriter& own) { write_tensor(own, *tensor); });
  for (const ValueInfo& info : graph.inputs)
    write_message(out, field::kInput, [&](MessageWriter& own) { write_info(own, info); });
  for (const ValueInfo& info : graph.outputs)
    write_message(out, field::kOutput, [&](MessageWriter& own) { write_info(own, info); });
}

inline std::string serialize(const ModelProto& model) {
  constexpr Index kFormatVersion = 9;
  std::string bytes;
  MessageWriter out(bytes);
  out.add_int64(field::kIrVersion, kFormatVersion);
  out.add_string(field::kProducer, "skipgrad");
  out.add_string(field::kDescription, model.description);
  write_message(out, field::kGraph, [&](MessageWriter& own) { write_graph(own, model.graph); });
  write_message(out, field::kOpset, [&](MessageWriter& own) {
    own.add_string(field::kOpsetDomain, "");
    own.add_int64(field::kOpsetVersion, model.opset);
  });
  return bytes;
}

// Attributes for a node that is being made.

inline AttributeProto integer(const char* name, Index value) {
  return {.name = name, .type = AttributeProto::Type::integer, .integers = {value}};
}
inline AttributeProto integers(const char* name, const Indices& values) {
  return {.name = name, .type = AttributeProto::Type::integers, .integers = values};
}
inline AttributeProto real(const char* name, double value) {
  return {.name = name, .type = AttributeProto::Type::real, .reals = {value}};
}
inline AttributeProto text(const char* name, const char* value) {
  return {.name = name, .type = AttributeProto::Type::text, .texts = {value}};
}
inline AttributeProto tensor(const char* name, const SharedTensor& value) {
  return {.name = name, .type = AttributeProto::Type::tensor, .tensor = value};
}
inline AttributeProto subgraph(const char* name, GraphProto value) {
  return {.name = name, .type = AttributeProto::Type::graph, .graph = share(new GraphProto(std::move(value)))};
}

}  // namespace skipgrad::detail::onnx
