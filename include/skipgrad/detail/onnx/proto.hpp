#pragma once

// The parts of onnx.proto that skipgrad reads and writes, under their names there.

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "skipgrad/io/encoding.hpp"
#include "skipgrad/runtime/list.hpp"

namespace skipgrad::detail::onnx {

using Indices = List<Index>;

/// TensorProto.DataType. A file may hold any other number too.
enum class DataType : std::int32_t { none = 0, f32 = 1, i32 = 6, i64 = 7, boolean = 9, f64 = 11 };

inline std::string to_string(DataType type) {
  constexpr std::array kNames{"no tensor", "float",  "uint8",     "int8",       "uint16",  "int16",
                              "int32",     "int64",  "string",    "bool",       "float16", "double",
                              "uint32",    "uint64", "complex64", "complex128", "bfloat16"};
  const auto number = static_cast<Index>(type);
  return number >= 0 && number < std::ssize(kNames) ? kNames[number] : join({"type ", number});
}

/// Null for a type that is not supported.
inline const Encoding* encoding_for(DataType type) {
  switch (type) {
    case DataType::f32:
      return encoding_of(DType::f32);
    case DataType::f64:
      return encoding_of(DType::f64);
    case DataType::i32:
      return encoding_of(DType::i32);
    case DataType::boolean:
      return encoding_of(DType::boolean);
    case DataType::i64:
      return find_encoding(&Encoding::name, "I64");
    default:
      return nullptr;
  }
}

inline DataType data_type_of(DType dtype) {
  constexpr std::array kByDType{DataType::f32, DataType::f64, DataType::i32, DataType::boolean};
  return kByDType[static_cast<std::size_t>(dtype)];
}

/// What holds a supported type in a model whose `float` runs as `real`.
inline DType dtype_for(DataType type, DType real) {
  if (type == DataType::f32) return real;
  if (type == DataType::f64) return DType::f64;
  return type == DataType::boolean ? DType::boolean : DType::i32;
}

struct TensorProto {
  std::string name{};
  DataType type = DataType::none;
  Shape shape{};
  std::string bytes{};  // all its entries, if the type is supported

  double at(Index entry) const {
    const Encoding& encoding = *encoding_for(type);
    return encoding.read(bytes.data() + entry * encoding.bytes);
  }

  /// The number must fit the type.
  void push_back(double number) {
    const auto add = [&](auto entry) { bytes += as_text(&entry, sizeof(entry)); };
    if (type == DataType::i64) return add(static_cast<std::int64_t>(number));
    with_element(dtype_for(type, DType::f32), [&]<class T>(T) { add(static_cast<T>(number)); });
  }
};
using SharedTensor = std::shared_ptr<TensorProto>;

inline SharedTensor make_tensor(DataType type, const Shape& shape, const List<double>& entries) {
  SharedTensor tensor = share(new TensorProto{.type = type, .shape = shape});
  for (const double entry : entries) tensor->push_back(entry);
  return tensor;
}

inline SharedTensor copy_tensor(DType dtype, const Shape& shape, const void* data) {
  return share(new TensorProto{"", data_type_of(dtype), shape, std::string(encode(dtype, shape, data).bytes)});
}

struct Dimension {
  Index size = -1;     // if it is fixed
  std::string name{};  // if it is not
};

/// An input or an output of a graph.
struct ValueInfo {
  std::string name{};
  DataType type = DataType::none;
  std::optional<List<Dimension>> shape{};
};

struct GraphProto;

/// A single number or text is a list of one.
struct AttributeProto {
  enum class Type : std::int32_t { none, real, integer, text, tensor, graph, reals, integers, texts };

  std::string name{};
  Type type = Type::none;
  Indices integers{};
  List<double> reals{};
  List<std::string> texts{};
  SharedTensor tensor{};
  std::shared_ptr<GraphProto> graph{};
};

struct NodeProto {
  std::string op{};            // after its domain and a dot, unless that is ONNX's own
  List<std::string> inputs{};  // an empty name leaves one out
  List<std::string> outputs{};
  List<AttributeProto> attributes{};
  std::string name{};

  const AttributeProto* find(std::string_view wanted) const {
    for (const AttributeProto& attribute : attributes) {
      if (attribute.name == wanted) return &attribute;
    }
    return nullptr;
  }
};

struct GraphProto {
  List<NodeProto> nodes{};  // each after those that it reads
  List<SharedTensor> initializers{};
  List<ValueInfo> inputs{};  // without those that have an initializer
  List<ValueInfo> outputs{};
};

struct ModelProto {
  Index opset = 0;
  std::string description{};
  GraphProto graph{};
};

/// What protobuf allows in one message.
inline constexpr Index kLargestFile = std::numeric_limits<std::int32_t>::max();

// The numbers of the fields, by message.
namespace field {
enum Model : std::uint32_t { kIrVersion = 1, kProducer = 2, kDescription = 6, kGraph = 7, kOpset = 8 };
enum Opset : std::uint32_t { kOpsetDomain = 1, kOpsetVersion = 2 };
enum Graph : std::uint32_t { kNode = 1, kGraphName = 2, kInitializer = 5, kInput = 11, kOutput = 12, kSparse = 15 };
enum Node : std::uint32_t { kNodeInput = 1, kNodeOutput = 2, kNodeName = 3, kOp = 4, kAttribute = 5, kDomain = 7 };
enum Attribute : std::uint32_t {
  kAttributeName = 1,
  kReal = 2,
  kInteger = 3,
  kText = 4,
  kTensor = 5,
  kSubgraph = 6,
  kReals = 7,
  kIntegers = 8,
  kTexts = 9,
  kAttributeType = 20
};
enum Tensor : std::uint32_t {
  kDims = 1,
  kDataType = 2,
  kFloats = 4,
  kInt32s = 5,
  kInt64s = 7,
  kTensorName = 8,
  kRawData = 9,
  kDoubles = 10,
  kExternalData = 13
};
enum Entry : std::uint32_t { kKey = 1, kValue = 2 };
enum Info : std::uint32_t { kInfoName = 1, kInfoType = 2 };
enum TypeProto : std::uint32_t { kTensorType = 1 };
enum TensorType : std::uint32_t { kElementType = 1, kShape = 2 };
enum ShapeProto : std::uint32_t { kDimension = 1 };
enum Dim : std::uint32_t { kSize = 1, kSizeName = 2 };
}  // namespace field

}  // namespace skipgrad::detail::onnx
