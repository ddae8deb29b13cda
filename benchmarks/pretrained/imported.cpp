// Times a model from an ONNX file. benchmarks/compare/onnx_models.py runs it beside ONNX Runtime.
//
//   imported frames FILE INPUTS.npz OUTPUTS.npz   pinned calls of a model of floats, and then some steps of fine-tuning
//   imported text FILE INPUTS.npz OUTPUTS.npz     a BERT whose ids are masked, in float and with integer products
//
// It writes the outputs, and prints lines of a name and a number.

#include <skipgrad/npz.hpp>
#include <skipgrad/onnx/import.hpp>

#include "../timing.hpp"

namespace bench::imported {
namespace {

using Floats = sg::Tensor<float>;
using Path = std::filesystem::path;

/// Teaches the model to halve its first output.
template <class Run>
void fine_tune(const sg::Parameters<float>& params, const Run& run, const std::vector<Floats>& inputs,
               const Floats& first) {
  const auto step =
      sg::compile([&](const std::vector<Real>& x) { return sg::mse_loss(run(x)[0], sg::constant(first) / 2); });
  sg::Adam adam(params, {.learning_rate = 1e-4});
  report("first_loss", step(inputs).item());
  for (int i = 0; i < 30; ++i) {
    step.backward(inputs);
    adam.step();
  }
  report("last_loss", step(inputs).item());
}

sg::NamedTensors time_frames(const Path& file, const Path& arrays) {
  const sg::OnnxSummary summary = sg::describe_onnx(file);
  const sg::Parameters<float> params;
  const sg::Onnx model(params, file);
  const auto run = [&](const std::vector<Real>& given) {
    std::map<std::string, sg::OnnxInput> named;
    for (std::size_t i = 0; i < given.size(); ++i) named.emplace(summary.inputs[i].name, given[i]);
    const sg::OnnxOutputs outputs = model(named);
    std::vector<Real> results;
    results.reserve(summary.outputs.size());
    for (const sg::OnnxPort& port : summary.outputs) results.push_back(outputs.at(port.name));
    return results;
  };
  std::vector<Floats> inputs;
  inputs.reserve(summary.inputs.size());
  for (const sg::OnnxPort& port : summary.inputs) inputs.push_back(sg::load_npz<float>(arrays, port.name));
  const auto function = sg::compile(run, {.threads = 1, .debug = {.profile = profiles()}});
  std::vector<Floats> outputs = function(inputs);
  if (profiles()) {
    function(inputs);
    std::fprintf(stderr, "%s%s", function.explain().c_str(), function.profile().c_str());
  }

  sg::Pinned pinned = function.pin(inputs);
  const std::vector<sg::Pinned::Input> read(inputs.begin(), inputs.end());
  const std::vector<sg::Pinned::Output> written(outputs.begin(), outputs.end());
  report("ms", median_milliseconds([&] { pinned(read, written); }));
  fine_tune(params, run, inputs, outputs[0]);

  sg::NamedTensors named;
  for (std::size_t i = 0; i < outputs.size(); ++i) named[summary.outputs[i].name] = outputs[i];
  return named;
}

sg::NamedTensors time_text(const Path& file, const Path& arrays) {
  const sg::Onnx model(sg::Parameters<float>(), file);
  const std::string output = sg::describe_onnx(file).outputs[0].name;
  const auto encode = [&](const Ids& ids, const Ids& mask) {
    return model({{"input_ids", sg::masked(ids, mask == 1)},
                  {"attention_mask", mask},
                  {"token_type_ids", sg::zeros_like(ids)}})
        .at(output);
  };
  const auto ids = sg::load_npz<int>(arrays, "input_ids");
  const auto mask = sg::load_npz<int>(arrays, "attention_mask");
  sg::NamedTensors results;
  for (const auto& [name, precision] : {std::pair{"float", sg::Precision::full()}, {"int8", sg::Precision::int8()}}) {
    const auto function = sg::compile(encode, {.threads = 1, .debug = {.profile = profiles()}, .precision = precision});
    report(std::string("first_ms_") + name, milliseconds([&, key = name] { results[key] = function(ids, mask); }));
    report(std::string("ms_") + name, median_milliseconds([&] { function(ids, mask); }));
    if (profiles()) std::fputs(function.profile().c_str(), stderr);
  }
  return results;
}

}  // namespace
}  // namespace bench::imported

int main(int argc, char** argv) {
  if (argc != 5) {
    std::fputs("usage: imported frames|text FILE INPUTS.npz OUTPUTS.npz\n", stderr);
    return 2;
  }
  const bool has_frames = std::string_view(argv[1]) == "frames";
  skipgrad::save_npz(argv[4],
                     (has_frames ? bench::imported::time_frames : bench::imported::time_text)(argv[2], argv[3]));
  return 0;
}
