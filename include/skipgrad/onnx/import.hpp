#pragma once

// Runs and trains a model from an ONNX file.

#include "skipgrad/detail/onnx/import/interpreter.hpp"
#include "skipgrad/detail/onnx/reader.hpp"
#include "skipgrad/io/named_tensors.hpp"

namespace skipgrad {

/// An input or an output of an ONNX model.
struct OnnxPort {
  std::string name;            ///< as in the graph
  std::string type;            ///< ONNX's word for its entries, such as "float", "int64" or "bool"
  std::string shape;           ///< as in "[batch, 20, 8]", where a name or `?` stands for any size
  bool decides_shape = false;  ///< an input that must be given as a Tensor, not as a Var
};

/// What `describe_onnx` returns.
struct OnnxSummary {
  std::vector<OnnxPort> inputs;          ///< without the weights
  std::vector<OnnxPort> outputs;         ///< in the graph's order
  Index opset = 0;                       ///< the version of ONNX's ops
  Index nodes = 0;                       ///< with those of loops and branches
  Index weights = 0;                     ///< the numbers that would be parameters and states
  bool needs_double = false;             ///< it has weights of `double`
  std::vector<std::string> unsupported;  ///< ops, attributes and types. The model can be loaded if there is none.
  std::string description;               ///< the file's own. `export_onnx` says there why an axis is fixed.
};

namespace detail::onnx {

inline std::string shape_text(const ValueInfo& port) {
  if (!port.shape) return "of any shape";
  std::string text;
  for (const Dimension& dimension : *port.shape) {
    const std::string name = dimension.name.empty() ? "?" : dimension.name;
    text += join({text.empty() ? "" : ", ", dimension.size >= 0 ? std::to_string(dimension.size) : name});
  }
  return "[" + text + "]";
}

inline bool fits(const ValueInfo& port, const Shape& shape) {
  const auto allows = [](const Dimension& dimension, Index size) {
    return dimension.size < 0 || dimension.size == size;
  };
  return !port.shape || std::equal(port.shape->begin(), port.shape->end(), shape.begin(), shape.end(), allows);
}

inline std::string listed_names(const List<ValueInfo>& ports) {
  std::string text;
  for (const ValueInfo& port : ports) text += join({text.empty() ? "" : ", ", port.name});
  return text;
}

}  // namespace detail::onnx

/// Reads what a file holds, even if it cannot be loaded. A damaged file is an error.
inline OnnxSummary describe_onnx(const std::filesystem::path& path) {
  namespace onnx = detail::onnx;
  const onnx::ModelProto model = onnx::Reader(path).read();
  const onnx::Survey survey(detail::name_of(path), model);
  OnnxSummary summary;
  for (const onnx::ValueInfo& port : model.graph.inputs)
    summary.inputs.push_back({port.name, to_string(port.type), shape_text(port), survey.required.contains(port.name)});
  for (const onnx::ValueInfo& port : model.graph.outputs)
    summary.outputs.push_back({port.name, to_string(port.type), shape_text(port)});
  summary.opset = model.opset;
  summary.nodes = survey.nodes;
  for (const onnx::SharedTensor& tensor : survey.initializers) {
    if (!is_weight(*tensor, survey)) continue;
    summary.weights += tensor->shape.size();
    summary.needs_double = summary.needs_double || tensor->type == onnx::DataType::f64;
  }
  summary.unsupported.assign(survey.unsupported.begin(), survey.unsupported.end());
  summary.description = model.description;
  return summary;
}

/// An input for an `Onnx` model.
class OnnxInput {
 public:
  /// Data. Its mask travels through the model. 64-bit ids are given as `int`.
  template <class T>
  OnnxInput(const Var<T>& data) : value_([data] { return detail::Value(data); }) {}

  /// What decides a shape. It is frozen into the function that is being traced.
  template <class T>
  OnnxInput(const Tensor<T>& known)
      : known_(detail::onnx::copy_tensor(detail::dtype_of<T>, known.shape(), known.data())) {}

 private:
  friend class Onnx;
  detail::Closure<detail::Value()> value_;
  detail::onnx::SharedTensor known_;
};

/// What a call of an `Onnx` model returns.
class OnnxOutputs {
 public:
  /// The output of this name. 64-bit integers are read as `int`.
  template <class T = float>
  Var<T> at(const std::string& name, Place place = caller()) const {
    const detail::At here(place);
    return Var<T>(find(name, detail::dtype_of<T>));
  }

 private:
  friend class Onnx;

  detail::Value find(const std::string& name, detail::DType dtype) const {
    const auto found = values_.find(name);
    if (found == values_.end())
      detail::fail("Onnx", {"there is no output \"", name, "\". The outputs are: ", names_, "."});
    const detail::Value value = found->second.value();
    if (value.dtype() != dtype)
      detail::fail("Onnx", {"\"", name, "\" holds ", value.dtype(), ". Read it with at<", value.dtype(), ">."});
    return value;
  }

  std::map<std::string, detail::Handle> values_;
  std::string names_;
};

/// A model from an ONNX file, as a layer. Its weights become parameters under their names in the file, and the running
/// statistics of its BatchNormalizations become states.
class Onnx {
 public:
  /// One error lists all that is not supported. With `Parameters<double>`, the model's `float` runs as `double`.
  template <class T>
  Onnx(const Parameters<T>& parameters, const std::filesystem::path& path)
      : Onnx(detail::Access::view(parameters), detail::dtype_of<T>, path) {}

  // Moving copies, so that the source stays usable.
  Onnx(const Onnx&) = default;
  Onnx& operator=(const Onnx&) = default;

  /// Traces the model on inputs that are given by name, as in `model({{"x", x}})`.
  OnnxOutputs operator()(const std::map<std::string, OnnxInput>& inputs, Place place = caller()) const {
    const detail::At at(place, name_);
    const detail::onnx::GraphProto& graph = imported_->model.graph;
    const detail::onnx::Arrays results = detail::onnx::Interpreter(*imported_, place).run(graph, in_order(inputs));
    OnnxOutputs outputs;
    for (std::size_t i = 0; i < results.size(); ++i)
      outputs.values_[graph.outputs[i].name] = detail::Handle(results[i].plain());
    outputs.names_ = listed_names(graph.outputs);
    return outputs;
  }

  /// Compiles the model and runs it once, on tensors. For many calls, trace it in a function of your own.
  NamedTensors run(const NamedTensors& inputs, CompileOptions options = {}, Place place = caller()) const {
    std::vector<std::string> names;
    const auto trace = [&] {
      std::map<std::string, OnnxInput> traced;
      for (const auto& [name, any] : inputs) {
        const bool decides_shape = imported_->survey.required.contains(name);
        const auto as_input = [&](const auto& tensor) {
          return decides_shape ? OnnxInput(tensor) : OnnxInput(constant(tensor));
        };
        traced.emplace(name, std::visit(as_input, any));
      }
      detail::List<detail::Value> values;
      for (const auto& [name, handle] : (*this)(traced, place).values_) {
        names.push_back(name);
        values.push_back(handle.value());
      }
      return values;
    };
    options.passes.keep = false;  // the inputs are constants, so it would keep every value
    const detail::List<detail::onnx::SharedTensor> results = detail::onnx::evaluate(trace, options);
    NamedTensors outputs;
    for (std::size_t i = 0; i < names.size(); ++i) {
      const detail::onnx::TensorProto& result = *results[i];
      detail::with_element(dtype_for(result.type, detail::DType::f32), [&]<class T>(T) {
        outputs[names[i]] = detail::tensor_from<T>(result.shape, result.bytes.data());
      });
    }
    return outputs;
  }

 private:
  Onnx(const detail::View& view, detail::DType real, const std::filesystem::path& path) : name_("Onnx", view) {
    namespace onnx = detail::onnx;
    const std::string file = detail::name_of(path);
    onnx::ModelProto model = onnx::Reader(path).read();
    const onnx::Survey survey(file, model);
    std::string unsupported;
    for (const std::string& each : survey.unsupported)
      unsupported += detail::join({unsupported.empty() ? "" : "; ", each});
    if (!unsupported.empty()) detail::fail(file, {"these are not supported: ", unsupported, "."});
    const auto imported = detail::share(new onnx::Imported{file, std::move(model), survey, real});
    add_weights(*imported, view);
    imported_ = imported;
  }

  /// Checks the inputs, and puts them in the graph's order.
  detail::onnx::Arrays in_order(const std::map<std::string, OnnxInput>& inputs) const {
    namespace onnx = detail::onnx;
    const detail::List<onnx::ValueInfo>& ports = imported_->model.graph.inputs;
    for (const auto& given : inputs) {
      if (std::none_of(ports.begin(), ports.end(),
                       [&](const onnx::ValueInfo& port) { return port.name == given.first; }))
        detail::fail("Onnx", {"there is no input \"", given.first, "\". The inputs are: ", listed_names(ports), "."});
    }
    onnx::Arrays arrays;
    for (const onnx::ValueInfo& port : ports) {
      const auto found = inputs.find(port.name);
      if (found == inputs.end())
        detail::fail("Onnx", {"the input \"", port.name, "\" is missing. The inputs are: ", listed_names(ports), "."});
      const OnnxInput& input = found->second;
      if (!input.known_ && imported_->survey.required.contains(port.name))
        detail::fail("Onnx", {"\"", port.name, "\" decides a shape, so give it as a Tensor, not as a Var."});
      const onnx::Array& x =
          arrays.push_back(input.known_ ? onnx::Array(input.known_, imported_->real) : onnx::Array(input.value_()));
      const detail::DType wanted = dtype_for(port.type, imported_->real);
      if (x.dtype != wanted || !fits(port, x.shape()))
        detail::fail("Onnx", {"\"", port.name, "\" is ", x.dtype, x.shape(), ", but the model takes ", wanted,
                              shape_text(port), "."});
    }
    return arrays;
  }

  detail::LayerName name_;
  std::shared_ptr<const detail::onnx::Imported> imported_;
};

}  // namespace skipgrad
