#pragma once

// Reads an .onnx file, and the weights that it keeps in other files.

#include <charconv>
#include <map>
#include <protozero/pbf_reader.hpp>
#include <set>

#include "skipgrad/detail/onnx/proto.hpp"
#include "skipgrad/io/foreign.hpp"
#include "skipgrad/io/input.hpp"

namespace skipgrad::detail::onnx {

inline constexpr int kDeepestGraph = 16;
/// Of nodes, attributes, tensors and names together. Each takes far more memory than it does of the file.
inline constexpr Index kMostItems = 2'000'000;

class Reader {
 public:
  explicit Reader(const Path& path) : path_(path), name_(name_of(path)) {}

  ModelProto read() {
    const FileInput file(path_);
    refuse_known_format(name_, file.start());
    if (file.size() > kLargestFile) refuse({"it is larger than 2 GiB. Save its weights as external data."});
    const std::string bytes = file.text({0, file.size()});
    try {
      return read_model(Message(bytes));
    } catch (const protozero::exception&) {
      refuse({"it is truncated, or is no ONNX model."});
    }
  }

 private:
  using Message = protozero::pbf_reader;
  using Wire = protozero::pbf_wire_type;

  [[noreturn]] void refuse(std::initializer_list<MessagePart> reason) const { fail(name_, reason); }

  // protozero only asserts that a field has the type that is asked for.
  static void require(const Message& message, Wire wire) {
    if (message.wire_type() != wire) throw protozero::unknown_pbf_wire_type_exception();
  }

  std::string_view bytes_in(Message& message) {
    require(message, Wire::length_delimited);
    if (++items_ > kMostItems) refuse({"it has more than ", kMostItems, " nodes, attributes and names."});
    const protozero::data_view view = message.get_view();
    return {view.data(), view.size()};
  }

  Message message_in(Message& message) {
    const std::string_view bytes = bytes_in(message);
    return {bytes.data(), bytes.size()};
  }

  static Index integer_in(Message& message) {
    require(message, Wire::varint);
    return message.get_int64();
  }

  /// A repeated field may be packed or not.
  static void read_integers(Message& message, Indices& all) {
    if (message.wire_type() == Wire::length_delimited) {
      for (const std::int64_t each : message.get_packed_int64()) all.push_back(each);
    } else {
      all.push_back(integer_in(message));
    }
  }

  /// The bytes of one or more floats or doubles.
  std::string reals_in(Message& message) {
    if (message.wire_type() == Wire::length_delimited) return std::string(bytes_in(message));
    if (message.wire_type() == Wire::fixed64) {
      const double number = message.get_double();
      return std::string(as_text(&number, sizeof(number)));
    }
    require(message, Wire::fixed32);
    const float number = message.get_float();
    return std::string(as_text(&number, sizeof(number)));
  }

  static bool is_own_domain(std::string_view domain) { return domain.empty() || domain == "ai.onnx"; }

  ModelProto read_model(Message message) {
    ModelProto model;
    bool has_opsets = false;
    while (message.next()) {
      if (message.tag() == field::kGraph) {
        model.graph = read_graph(message_in(message), 0);
      } else if (message.tag() == field::kDescription) {
        model.description = bytes_in(message);
      } else if (message.tag() == field::kOpset) {
        has_opsets = true;
        model.opset = std::max(model.opset, read_opset(message_in(message)));
      } else {
        message.skip();
      }
    }
    if (!has_opsets || model.graph.outputs.empty()) refuse({"it is truncated, or is no ONNX model."});
    return model;
  }

  /// 0 for another domain's.
  Index read_opset(Message message) {
    std::string_view domain;
    Index version = 0;
    while (message.next()) {
      switch (message.tag()) {
        case field::kOpsetDomain:
          domain = bytes_in(message);
          break;
        case field::kOpsetVersion:
          version = integer_in(message);
          break;
        default:
          message.skip();
      }
    }
    return is_own_domain(domain) ? version : 0;
  }

  GraphProto read_graph(Message message, int depth) {
    if (depth > kDeepestGraph) refuse({"its graphs are nested more than ", kDeepestGraph, " deep."});
    GraphProto graph;
    List<ValueInfo> inputs;
    while (message.next()) {
      switch (message.tag()) {
        case field::kNode:
          graph.nodes.push_back(read_node(message_in(message), depth));
          break;
        case field::kInitializer:
          graph.initializers.push_back(read_tensor(message_in(message)));
          break;
        case field::kInput:
          inputs.push_back(read_info(message_in(message)));
          break;
        case field::kOutput:
          graph.outputs.push_back(read_info(message_in(message)));
          break;
        case field::kSparse:
          refuse({"it has a sparse initializer, which is not supported."});
        default:
          message.skip();
      }
    }
    // Older exporters list the weights among the inputs.
    std::set<std::string> weights;
    for (const SharedTensor& tensor : graph.initializers) weights.insert(tensor->name);
    for (const ValueInfo& input : inputs) {
      if (!weights.contains(input.name)) graph.inputs.push_back(input);
    }
    return graph;
  }

  NodeProto read_node(Message message, int depth) {
    NodeProto node;
    std::string_view domain;
    while (message.next()) {
      switch (message.tag()) {
        case field::kNodeInput:
          node.inputs.push_back(std::string(bytes_in(message)));
          break;
        case field::kNodeOutput:
          node.outputs.push_back(std::string(bytes_in(message)));
          break;
        case field::kNodeName:
          node.name = bytes_in(message);
          break;
        case field::kOp:
          node.op = bytes_in(message);
          break;
        case field::kDomain:
          domain = bytes_in(message);
          break;
        case field::kAttribute:
          node.attributes.push_back(read_attribute(message_in(message), depth));
          break;
        default:
          message.skip();
      }
    }
    if (!is_own_domain(domain)) node.op = join({domain, ".", node.op});
    while (!node.inputs.empty() && node.inputs.back().empty()) node.inputs.pop_back();
    while (!node.outputs.empty() && node.outputs.back().empty()) node.outputs.pop_back();
    return node;
  }

  AttributeProto read_attribute(Message message, int depth) {
    using Type = AttributeProto::Type;
    AttributeProto attribute;
    TensorProto reals{.type = DataType::f32};
    while (message.next()) {
      switch (message.tag()) {
        case field::kAttributeName:
          attribute.name = bytes_in(message);
          break;
        case field::kAttributeType:
          attribute.type = static_cast<Type>(integer_in(message));
          break;
        case field::kReal:
        case field::kReals:
          reals.bytes += reals_in(message);
          break;
        case field::kInteger:
        case field::kIntegers:
          read_integers(message, attribute.integers);
          break;
        case field::kText:
        case field::kTexts:
          attribute.texts.push_back(std::string(bytes_in(message)));
          break;
        case field::kTensor:
          attribute.tensor = read_tensor(message_in(message));
          break;
        case field::kSubgraph:
          attribute.graph = share(new GraphProto(read_graph(message_in(message), depth + 1)));
          break;
        default:
          message.skip();
      }
    }
    for (Index i = 0; i < std::ssize(reals.bytes) / Index{sizeof(float)}; ++i) attribute.reals.push_back(reals.at(i));
    // A writer for proto3 leaves out a zero.
    if (attribute.type == Type::integer) attribute.integers.resize(1);
    if (attribute.type == Type::real) attribute.reals.resize(1);
    if (attribute.type == Type::text) attribute.texts.resize(1);
    return attribute;
  }

  ValueInfo read_info(Message message) {
    ValueInfo info;
    while (message.next()) {
      if (message.tag() == field::kInfoName) {
        info.name = bytes_in(message);
      } else if (message.tag() == field::kInfoType) {
        Message type = message_in(message);
        if (type.next(field::kTensorType)) read_tensor_type(message_in(type), info);
      } else {
        message.skip();
      }
    }
    return info;
  }

  void read_tensor_type(Message message, ValueInfo& info) {
    while (message.next()) {
      if (message.tag() == field::kElementType) {
        info.type = static_cast<DataType>(integer_in(message));
      } else if (message.tag() == field::kShape) {
        List<Dimension>& shape = info.shape.emplace();
        for (Message sizes = message_in(message); sizes.next(field::kDimension);)
          shape.push_back(read_dimension(message_in(sizes)));
      } else {
        message.skip();
      }
    }
  }

  Dimension read_dimension(Message message) {
    Dimension dimension;
    while (message.next()) {
      switch (message.tag()) {
        case field::kSize:
          dimension.size = integer_in(message);
          break;
        case field::kSizeName:
          dimension.name = bytes_in(message);
          break;
        default:
          message.skip();
      }
    }
    return dimension;
  }

  using Entries = std::map<std::string, std::string>;

  void read_entry(Message message, Entries& entries) {
    std::string key;
    std::string value;
    while (message.next()) {
      switch (message.tag()) {
        case field::kKey:
          key = bytes_in(message);
          break;
        case field::kValue:
          value = bytes_in(message);
          break;
        default:
          message.skip();
      }
    }
    entries[key] = value;
  }

  SharedTensor read_tensor(Message message) {
    SharedTensor tensor = share(new TensorProto);
    Indices sizes;
    Indices integers;
    Entries external;
    while (message.next()) {
      switch (message.tag()) {
        case field::kDims:
          read_integers(message, sizes);
          break;
        case field::kDataType:
          tensor->type = static_cast<DataType>(integer_in(message));
          break;
        case field::kTensorName:
          tensor->name = bytes_in(message);
          break;
        case field::kRawData:
          tensor->bytes = bytes_in(message);
          break;
        case field::kFloats:
        case field::kDoubles:
          tensor->bytes += reals_in(message);
          break;
        case field::kInt32s:
        case field::kInt64s:
          read_integers(message, integers);
          break;
        case field::kExternalData:
          read_entry(message_in(message), external);
          break;
        default:
          message.skip();
      }
    }
    const std::string where = join({name_, ": \"", tensor->name, "\""});
    tensor->shape = checked_shape(where, std::vector<std::uint64_t>(sizes.begin(), sizes.end()));
    const Encoding* encoding = encoding_for(tensor->type);
    if (!encoding) return tensor;  // its type is listed with all else that is not supported

    const Index wanted = tensor->shape.size() * encoding->bytes;
    for (const Index& entry : integers) tensor->bytes += as_text(&entry, encoding->bytes);
    if (!external.empty()) tensor->bytes = read_external(where, external, wanted);
    if (std::ssize(tensor->bytes) != wanted)
      fail(where, {"it is damaged: ", tensor->shape, " takes ", wanted, " bytes, not ", tensor->bytes.size(), "."});
    return tensor;
  }

  /// A download cache links both files into another folder, so the folder that the model is linked to counts too.
  Path beside_model(const std::string& where, const std::string& location) const {
    namespace fs = std::filesystem;
    const Path relative(std::u8string(location.begin(), location.end()));
    std::error_code ignored;
    const Path folder = fs::absolute(path_, ignored).parent_path();
    Path target = fs::weakly_canonical(folder / relative, ignored);
    const auto holds_target = [&](const Path& outer) {
      return !outer.empty() &&
             std::mismatch(outer.begin(), outer.end(), target.begin(), target.end()).first == outer.end();
    };
    const bool stays_inside = !relative.has_root_path() && std::count(relative.begin(), relative.end(), "..") == 0;
    const bool is_inside =
        holds_target(fs::canonical(folder, ignored)) || holds_target(fs::canonical(path_, ignored).parent_path());
    if (!stays_inside || !is_inside) fail(where, {"its data is in \"", location, "\", outside the model's folder."});
    return target;
  }

  std::string read_external(const std::string& where, Entries& entries, Index size) {
    const auto number = [&](const char* key, Index otherwise) {
      if (!entries.contains(key)) return otherwise;
      const std::string& text = entries[key];
      Index value = -1;
      const char* end = std::from_chars(text.data(), text.data() + text.size(), value).ptr;
      if (value < 0 || end != text.data() + text.size()) fail(where, {"its ", key, " \"", text, "\" is no size."});
      return value;
    };
    const Path path = beside_model(where, entries["location"]);
    const FileInput file(path);
    const Index offset = number("offset", 0);
    if (number("length", size) != size || offset > file.size() - size)
      fail(where, {file.name(), " does not hold its ", size, " bytes. It is truncated, or belongs to another model."});
    // Tied weights may share their bytes, but a small file must not fill the memory.
    constexpr Index kMostReadings = 4;
    Index& taken = taken_from_[path];
    taken += size;
    if (taken / kMostReadings > file.size())
      refuse({"its weights take more than ", kMostReadings, " times the size of ", file.name(), "."});
    return file.text({offset, size});
  }

  Path path_;
  std::string name_;
  Index items_ = 0;
  std::map<Path, Index> taken_from_;  // bytes, by external file
};

}  // namespace skipgrad::detail::onnx
