// Describes an ONNX model, or runs it on the arrays of a .npz file.

#include <skipgrad/npz.hpp>
#include <skipgrad/onnx/import.hpp>

#include "common/program.hpp"

namespace example::onnx_model {
namespace {

struct Settings : CommonFlags {
  fs::path model;
  fs::path inputs;
  fs::path outputs;
};

void print_ports(const char* title, const std::vector<sg::OnnxPort>& ports) {
  std::printf("%s:\n", title);
  for (const sg::OnnxPort& port : ports) {
    std::printf("  %s: %s %s%s\n", port.name.c_str(), port.type.c_str(), port.shape.c_str(),
                port.decides_shape ? ", which decides a shape" : "");
  }
}

void describe(const Settings& s, const sg::OnnxSummary& model) {
  if (s.json) {
    print_json({{"opset", model.opset},
                {"nodes", model.nodes},
                {"weights", model.weights},
                {"unsupported", model.unsupported.size()}});
  } else {
    print_ports("inputs", model.inputs);
    print_ports("outputs", model.outputs);
    std::puts(
        text_of("size: ", model.nodes, " nodes of opset ", model.opset, ", and ", model.weights, " weights").c_str());
    if (!model.description.empty()) std::puts(model.description.c_str());
    for (const std::string& each : model.unsupported) std::printf("not supported: %s\n", each.c_str());
  }
  if (!model.unsupported.empty()) reject(s.model, 0, "cannot be loaded, as not all of it is supported");
}

/// Each is converted to the type that the model takes. Other arrays in the file are left alone.
template <class T>
sg::NamedTensors read_inputs(const fs::path& file, const std::vector<sg::OnnxPort>& ports) {
  const std::vector<std::string> names = sg::npz_names(file);
  sg::NamedTensors inputs;
  for (const sg::OnnxPort& port : ports) {
    if (std::find(names.begin(), names.end(), port.name) == names.end())
      reject(file, 0, "has no array named " + excerpt(port.name) + ", which the model takes");
    if (port.type == "float") {
      inputs[port.name] = sg::load_npz<T>(file, port.name);
    } else if (port.type == "double") {
      inputs[port.name] = sg::load_npz<double>(file, port.name);
    } else if (port.type == "bool") {
      inputs[port.name] = sg::load_npz<bool>(file, port.name);
    } else {
      inputs[port.name] = sg::load_npz<int>(file, port.name);
    }
  }
  return inputs;
}

template <class T>
void run(const Settings& s, const sg::OnnxSummary& summary) {
  const sg::Onnx model(sg::Parameters<T>(), s.model);
  sg::NamedTensors outputs = model.run(read_inputs<T>(s.inputs, summary.inputs), {.threads = s.threads});
  sg::NpzOptions options;
  for (const sg::OnnxPort& port : summary.outputs) {
    if (port.type == "int64") options.int64.insert(port.name);
    const auto* wide = std::get_if<sg::Tensor<double>>(&outputs.at(port.name));
    if (wide && port.type == "float")
      outputs[port.name] = Floats(wide->shape(), std::vector<float>(wide->begin(), wide->end()));
  }
  sg::save_npz(s.outputs, outputs, options);
  progress("Wrote " + s.outputs.string());
}

void run(const Settings& s) {
  const sg::OnnxSummary summary = sg::describe_onnx(s.model);
  if (s.inputs.empty()) return describe(s, summary);
  for (const fs::path& read : {s.model, s.inputs}) {
    std::error_code ignored;
    if (fs::equivalent(read, s.outputs, ignored)) reject(s.outputs, 0, "is also read, so --outputs needs another name");
  }
  if (summary.needs_double) return run<double>(s, summary);
  run<float>(s, summary);
}

}  // namespace
}  // namespace example::onnx_model

int main(int argc, char** argv) {
  CLI::App app("Describes an ONNX model, or runs it.", "examples/run onnx_model");
  example::onnx_model::Settings settings;
  app.add_option("FILE", settings.model, "The model")->required();
  auto* inputs = app.add_option("--inputs", settings.inputs, "A .npz file, with an array under the name of each input");
  auto* outputs = app.add_option("--outputs", settings.outputs, "The .npz file to write the outputs to");
  inputs->needs(outputs);
  outputs->needs(inputs);
  return example::run_program(app, settings, argc, argv, [&] { example::onnx_model::run(settings); });
}
