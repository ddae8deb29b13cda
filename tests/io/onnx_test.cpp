// ONNX in and out, on models that are made here. tests/programs/onnx holds both ways against ONNX Runtime.

#if __has_include(<protozero/pbf_reader.hpp>)
#include <skipgrad/onnx.hpp>

#include "support/fuzz.hpp"
#include "support/through_onnx.hpp"

std::optional<Doubles> through_onnx(const std::function<Real(Real, Flags)>& layer,
                                    const std::vector<sg::State<double>>& states,
                                    const std::pair<Doubles, Bools>& example, const std::pair<Doubles, Bools>& batch) {
  const ScratchFolder folder;
  sg::export_onnx(folder / "layer.onnx", sg::compile(layer), {{"x", "live"}, {"y"}}, example.first, example.second);
  const std::vector<sg::OnnxPort> ports = sg::describe_onnx(folder / "layer.onnx").inputs;
  const bool is_dynamic = ports[1].shape == "[batch, x_axis1]";
  if (!is_dynamic && batch.first.shape() != example.first.shape()) return std::nullopt;
  const sg::Onnx model(sg::Parameters<double>(), folder / "layer.onnx");
  sg::NamedTensors inputs{{"x", batch.first}, {"live", batch.second}};
  for (const sg::State<double>& state : states) {
    if (std::ranges::count(ports, state.name(), &sg::OnnxPort::name) > 0) inputs[state.name()] = state.value();
  }
  return std::get<Doubles>(model.run(inputs, {.threads = 1}).at("y"));
}

namespace onnx_test {
namespace {

namespace onnx = sg::detail::onnx;
using Catch::Matchers::Contains;
using onnx::DataType;
using onnx::integer;
using onnx::integers;

/// Builds a model. All its inputs and outputs may have any shape.
struct Maker {
  onnx::ModelProto model{.opset = 18};
  ScratchFolder folder{};

  void input(const std::string& name, DataType type = DataType::f32) { model.graph.inputs.push_back({name, type}); }
  void output(const std::string& name, DataType type = DataType::f32) { model.graph.outputs.push_back({name, type}); }

  void add(const char* op, const sg::detail::List<std::string>& inputs, const sg::detail::List<std::string>& outputs,
           const onnx::Attributes& attributes = {}) {
    model.graph.nodes.push_back({op, inputs, outputs, attributes});
  }

  void weight(const std::string& name, const Doubles& values) {
    model.graph.initializers
        .push_back(onnx::make_tensor(DataType::f32, values.shape(), {values.begin(), values.end()}))
        ->name = name;
  }

  void weight(const std::string& name, const Shape& shape) {
    weight(name, random_tensor(shape, model.graph.initializers.size()));
  }

  void sizes(const std::string& name, const sg::detail::List<double>& values) {
    model.graph.initializers.push_back(onnx::make_tensor(DataType::i64, {std::ssize(values)}, values))->name = name;
  }

  std::filesystem::path file() const { return folder.write("model.onnx", serialize(model)); }
};

/// [rows, channels, steps] through a convolution, a normalisation, a pooling and a bidirectional GRU, to [rows, 2].
void make_network(Maker& m) {
  m.input("x");
  m.weight("conv.weight", {4, 3, 3});
  m.weight("conv.bias", {4});
  for (const char* name : {"norm.weight", "norm.bias", "norm.mean"}) m.weight(name, {4});
  m.weight("norm.var", Doubles({4}, {1, 2, 0.5, 3}));
  m.weight("gru.W", {2, 9, 4});
  m.weight("gru.R", {2, 9, 3});
  m.weight("head", {2, 6});
  m.sizes("joined", {0, 0, -1});
  m.sizes("steps", {0});
  m.add("Conv", {"x", "conv.weight", "conv.bias"}, {"a"}, {integers("pads", {2, 0})});
  m.add("BatchNormalization", {"a", "norm.weight", "norm.bias", "norm.mean", "norm.var"}, {"b"});
  m.add("Tanh", {"b"}, {"c"});
  m.add("AveragePool", {"c"}, {"d"},
        {integers("kernel_shape", {3}), integers("strides", {2}), integers("pads", {1, 1}), integer("ceil_mode", 1)});
  m.add("Transpose", {"d"}, {"e"}, {integers("perm", {2, 0, 1})});
  m.add("GRU", {"e", "gru.W", "gru.R"}, {"f"}, {onnx::text("direction", "bidirectional")});
  m.add("Transpose", {"f"}, {"g"}, {integers("perm", {0, 2, 1, 3})});
  m.add("Reshape", {"g", "joined"}, {"h"});
  m.add("ReduceMean", {"h", "steps"}, {"i"}, {integer("keepdims", 0)});
  m.add("Gemm", {"i", "head"}, {"y"}, {integer("transB", 1)});
  m.output("y");
}

TEST_CASE("an imported model trains, and padding changes neither its results nor its gradients", "[onnx]") {
  Maker m;
  make_network(m);
  const sg::Parameters<double> params;
  const sg::Onnx model(params / "net", m.file());
  CHECK(params.list().size() == 7);
  CHECK(params.state("net.norm.var").value()(3) == 3);

  const auto loss = [&](Real x, Flags live) {
    return sg::sum(sg::square(model({{"x", sg::transpose(sg::masked(x, live), 1, 2)}}).at<double>("y")));
  };
  const Bools live = mask_from({"111111100", "111100000", "011111111"});
  const Doubles x = poisoned(random_tensor({3, 9, 3}, 1), live);
  check_gradients(params, loss, x, live);
  CHECK(sg::padding_check(sg::compile(loss), params, x, live));

  const auto step = sg::compile(loss);
  (params / "net.conv").freeze();
  step.backward(x, live);
  CHECK_FALSE(params.at("net.conv.weight").grad());
  step(random_tensor({3, 9, 3}, 1), Bools::ones({3, 9}));
  const Index all_live = step.stats().flops;
  step(x, mask_from({"110000000", "000000000", "000000000"}));
  CHECK(5 * step.stats().flops < all_live);
}

TEST_CASE("an imported LSTM is ours with its gates in another order, and its lengths skip work", "[onnx]") {
  const sg::Parameters<double> own(1);
  const sg::Lstm lstm(own, 3, 2);
  const auto in_onnx_order = [&](const char* name) {
    const auto reorder = [](Real w) {
      const auto gates = sg::chunk(sg::cast<double>(sg::cast<float>(w)), 4, 0);
      return sg::unsqueeze(sg::concat({gates[0], gates[3], gates[1], gates[2]}, 0), 0);
    };
    return sg::at_once(reorder, own.at(name).value());
  };
  Maker m;
  m.input("x");
  m.input("lengths", DataType::i32);
  m.weight("W", in_onnx_order("weight_ih_l0"));
  m.weight("R", in_onnx_order("weight_hh_l0"));
  m.weight("B", sg::at_once(
                    [](Real a, Real b) {
                      return sg::concat({a, b}, 1);
                    },
                    in_onnx_order("bias_ih_l0"), in_onnx_order("bias_hh_l0")));
  m.weight("one", Doubles::scalar(1));
  m.add("LSTM", {"x", "W", "R", "B", "lengths"}, {"all", "last"}, {integer("layout", 1)});
  m.add("Add", {"all", "one"}, {"y"});
  m.output("y");
  m.output("last");
  const sg::Onnx model(sg::Parameters<double>(), m.file());
  const auto imported = sg::compile([&](Real x, Ids lengths) {
    const sg::OnnxOutputs outputs = model({{"x", x}, {"lengths", lengths}});
    return std::pair{outputs.at<double>("y"), outputs.at<double>("last")};
  });
  const auto native = sg::compile([&](Real x, Flags live) {
    const auto [outputs, last] = lstm(sg::masked(x, live));
    return std::pair{sg::unmask(outputs) + 1, last[0].h};
  });
  const Doubles x = random_tensor({3, 20, 3}, 2);
  const auto [all, last] = imported(x, Ints({3}, {5, 0, 2}));
  const Index flops = imported.stats().flops;
  const auto [wanted_all, wanted_last] = native(x, sg::mask_from_lengths({5, 0, 2}, 20));
  check_close(all, wanted_all, 1e-6);
  check_close(last, wanted_last, 1e-6);
  imported(x, Ints::full({3}, 20));
  CHECK(4 * flops < imported.stats().flops);
}

TEST_CASE("the transposes around channels-first ops cancel", "[onnx]") {
  Maker m;
  m.input("x");
  m.weight("first", {4, 3, 3, 3});
  m.weight("second", {5, 4, 3, 3});
  m.weight("shift", {4, 1, 1});
  m.add("Transpose", {"x"}, {"a"}, {integers("perm", {0, 3, 1, 2})});
  m.add("Conv", {"a", "first"}, {"b"});
  m.add("Add", {"b", "shift"}, {"c"});
  m.add("MaxPool", {"c"}, {"d"}, {integers("kernel_shape", {2, 2})});
  m.add("Conv", {"d", "second"}, {"e"});
  m.add("Transpose", {"e"}, {"y"}, {integers("perm", {0, 2, 3, 1})});
  m.output("y");
  const sg::Onnx model(sg::Parameters<float>(), m.file());
  const auto f = sg::compile([&](Float x) { return model({{"x", x}}).at("y"); });
  CHECK(f(Floats::ones({7, 11, 11, 3})).shape() == Shape{7, 6, 6, 5});
  std::istringstream plan(f.explain());
  for (std::string line; std::getline(plan, line);) {
    const bool moves_batch = line.find("permute") != std::string::npos && line.find("[7, ") != std::string::npos;
    CHECK_FALSE(moves_batch);
  }
}

TEST_CASE("shape arithmetic folds, and an input that decides a shape is a tensor", "[onnx]") {
  Maker m;
  m.input("x");
  m.input("parts", DataType::i64);
  m.sizes("first", {1});
  m.sizes("endless", {0x1p62});
  m.add("Shape", {"x"}, {"shape"});
  m.add("Div", {"shape", "parts"}, {"each"});
  m.add("Concat", {"parts", "each"}, {"wanted"}, {integer("axis", 0)});
  m.add("Reshape", {"x", "wanted"}, {"rows"});
  m.add("Cast", {"endless"}, {"end"}, {integer("to", 7)});
  m.add("Slice", {"rows", "first", "end"}, {"y"});
  m.output("y");
  CHECK(sg::describe_onnx(m.file()).inputs[1].decides_shape);
  const sg::Onnx model(sg::Parameters<float>(), m.file());
  const Floats x({6}, {1, 2, 3, 4, 5, 6});
  const auto with = [&](const auto& inputs_for) {
    return sg::at_once([&](Float v) { return model(inputs_for(v)).at("y"); }, x);
  };
  using Inputs = std::map<std::string, sg::OnnxInput>;
  CHECK(with([](Float v) { return Inputs{{"x", v}, {"parts", Ints({1}, {3})}}; }) == Floats({2, 2}, {3, 4, 5, 6}));
  CHECK_THROWS_WITH(with([](Float v) {
                      return Inputs{{"x", v}, {"parts", sg::full({1}, 3)}};
                    }),
                    Contains("give it as a Tensor"));
  CHECK_THROWS_WITH(with([](Float v) { return Inputs{{"x", v}}; }), Contains("\"parts\" is missing"));
  CHECK_THROWS_WITH(with([](Float v) { return Inputs{{"z", v}}; }), Contains("The inputs are: x, parts"));
  CHECK_THROWS_WITH(with([](Float v) {
                      return Inputs{{"x", sg::cast<int>(v)}};
                    }),
                    Contains("is int[6], but the model takes float"));
}

TEST_CASE("64-bit ids are checked where they are live", "[onnx]") {
  Maker m;
  m.input("ids", DataType::i64);
  m.weight("table", Doubles({3, 1}, {10, 20, 30}));
  m.add("Gather", {"table", "ids"}, {"y"});
  m.output("y");
  const sg::Onnx model(sg::Parameters<float>(), m.file());
  const auto f = sg::compile([&](Ids ids, Flags live) { return model({{"ids", sg::masked(ids, live)}}).at("y"); });
  CHECK(f(Ints({3}, {-1, 99, 1}), Bools({3}, {true, false, true})) == Floats({3, 1}, {30, 0, 20}));
  CHECK_THROWS_AS(f(Ints({3}, {-4, 0, 0}), Bools::ones({3})), sg::Error);

  m.sizes("large", {0x1p40});
  m.add("Add", {"ids", "large"}, {"sum"});
  m.output("sum", DataType::i64);
  CHECK_THROWS_WITH(sg::Onnx(sg::Parameters<float>(), m.file()).run({{"ids", Ints::zeros({1})}}),
                    Contains("\"large\"") && Contains("does not fit int"));
}

TEST_CASE("an imported If runs only the branch that is taken", "[onnx]") {
  Maker m;
  m.input("x");
  m.input("flag", DataType::boolean);
  m.weight("w", Doubles({1}, {3}));
  const auto branch = [](const char* op, const sg::detail::List<std::string>& inputs) {
    return onnx::GraphProto{.nodes = {{op, inputs, {"own"}}}, .outputs = {{"own", DataType::f32}}};
  };
  m.add(
      "If", {"flag"}, {"y"},
      {onnx::subgraph("then_branch", branch("Mul", {"x", "w"})), onnx::subgraph("else_branch", branch("Neg", {"x"}))});
  m.output("y");
  const sg::Parameters<float> params;
  const sg::Onnx model(params, m.file());
  const auto f = sg::compile([&](Float x, Flags flag) { return sg::sum(model({{"x", x}, {"flag", flag}}).at("y")); });
  CHECK(f.backward(Floats({1}, {2}), false).item() == -2);
  CHECK_FALSE(params.at("w").grad());
  CHECK(f.backward(Floats({1}, {2}), true).item() == 6);
  CHECK(params.at("w").grad().value().item() == 2);
}

TEST_CASE("one error lists all that is not supported, and adds no parameter", "[onnx]") {
  Maker m;
  m.input("x", static_cast<DataType>(10));
  m.weight("w", {2});
  m.add("NonZero", {"x"}, {"a"});
  m.add("Relu", {"x"}, {"b"}, {integer("leak", 1)});
  m.add("Pad", {"x"}, {"c"}, {onnx::text("mode", "mirror")});
  m.add("MaxPool", {"x"}, {"d", "e"});
  m.output("a");
  const sg::Parameters<float> params;
  CHECK_THROWS_WITH(sg::Onnx(params, m.file()), Contains("MaxPool with 2 outputs; NonZero; Pad with mode=mirror; "
                                                         "Relu with the attribute leak; the type float16."));
  CHECK(params.list().empty());
}

TEST_CASE("a cyclic, deep or damaged file is refused", "[onnx]") {
  Maker m;
  m.add("Relu", {"b"}, {"a"});
  m.add("Relu", {"a"}, {"b"});
  m.output("b");
  CHECK_THROWS_WITH(sg::describe_onnx(m.file()), Contains("cyclic"));
  for (int depth = 0; depth < 20; ++depth)
    m.model.graph = {.nodes = {{"If", {}, {"b"}, {onnx::subgraph("then_branch", m.model.graph)}}}, .outputs = {{"b"}}};
  CHECK_THROWS_WITH(sg::describe_onnx(m.file()), Contains("nested more than 16 deep"));

  Maker whole;
  make_network(whole);
  const std::string bytes = serialize(whole.model);
  CHECK_THROWS_WITH(sg::describe_onnx(m.folder.write("cut.onnx", bytes.substr(0, bytes.size() / 2))),
                    Contains("truncated"));
  CHECK_THROWS_WITH(sg::describe_onnx(m.folder.write("empty.onnx", "")), Contains("no ONNX model"));
  CHECK_THROWS_WITH(sg::describe_onnx(m.folder.write("pointer.onnx", "version https://git-lfs")), Contains("Git LFS"));
  whole.model.graph.initializers[0]->shape = {1 << 20, 1 << 20};
  CHECK_THROWS_WITH(sg::describe_onnx(whole.file()), Contains("\"conv.weight\": it is damaged"));
}

TEST_CASE("external weights are read from the model's folder alone", "[onnx]") {
  const ScratchFolder folder;
  const std::array numbers{1.0F, 2.0F, 3.0F};
  for (const char* name : {"models/data/w.bin", "secret.bin"})
    folder.write(name, std::string(sg::detail::as_text(numbers.data(), 12)));
  const auto load = [&](const std::string& location, const char* offset) {
    std::string bytes;
    onnx::MessageWriter model(bytes);
    onnx::write_message(model, onnx::field::kOpset,
                        [](onnx::MessageWriter& opset) { opset.add_int64(onnx::field::kOpsetVersion, 18); });
    onnx::write_message(model, onnx::field::kGraph, [&](onnx::MessageWriter& graph) {
      onnx::write_graph(graph, onnx::GraphProto{.outputs = {{"w", DataType::f32}}});
      onnx::MessageWriter tensor(graph, onnx::field::kInitializer);
      onnx::write_tensor(tensor, onnx::TensorProto{"w", DataType::f32, {2}});
      for (const auto& [key, value] : {std::pair{"location", location.c_str()}, {"offset", offset}}) {
        onnx::MessageWriter entry(tensor, onnx::field::kExternalData);
        entry.add_string(onnx::field::kKey, key);
        entry.add_string(onnx::field::kValue, value);
      }
    });
    const sg::Parameters<float> params;
    const sg::Onnx loaded(params, folder.write("models/model.onnx", bytes));
    return params.at("w").value();
  };
  CHECK(load("data/w.bin", "4") == Floats({2}, {2, 3}));
  CHECK_THROWS_WITH(load("data/w.bin", "8"), Contains("does not hold its 8 bytes"));
  CHECK_THROWS_WITH(load("../secret.bin", "0"), Contains("outside the model's folder"));
  CHECK_THROWS_WITH(load((folder / "secret.bin").string(), "0"), Contains("outside the model's folder"));
#if !defined(_WIN32)
  std::filesystem::create_symlink(folder / "secret.bin", folder / "models/link.bin");
  CHECK_THROWS_WITH(load("link.bin", "0"), Contains("outside the model's folder"));
#endif
}

TEST_CASE("a mutated model is refused, or is traced", "[onnx][fuzz]") {
  Maker m;
  make_network(m);
  const int accepted = fuzz<sg::Error>(serialize(m.model), [&](const std::string& bytes) {
    std::filesystem::remove(m.folder / "mutated.onnx");  // writing over a file waits for the disk
    const sg::Onnx model(sg::Parameters<float>(), m.folder.write("mutated.onnx", bytes));
    const auto f = sg::compile([&](Float x) { return model({{"x", x}}).at("y"); });
    sg::detail::onnx::trace_for_export(sg::detail::Access::trace_request(f, Floats::zeros({2, 3, 6})));
  });
  CHECK(accepted > 0);
}

TEST_CASE("an exported state is an input and an output, and fixes the batch", "[onnx]") {
  const ScratchFolder folder;
  const sg::Parameters<float> params(1);
  const sg::Stateful gru(params / "gru", sg::Gru(params / "gru", 3, 4), 2);
  const auto f = sg::compile([&](Float x) { return gru(x).outputs; });
  const Floats x = random_tensor<float>({2, 6, 3}, 1);
  sg::export_onnx(folder / "gru.onnx", f, {{"x"}, {"y"}}, Floats::zeros({2, 9, 3}));
  CHECK(sg::describe_onnx(folder / "gru.onnx").inputs[0].shape == "[2, x_axis1, 3]");

  const sg::Parameters<float> loaded;
  const sg::Onnx model(loaded, folder / "gru.onnx");
  CHECK(loaded.at("gru.weight_hh_l0").value() == params.at("gru.weight_hh_l0").value());
  sg::NamedTensors inputs{{"x", x}, {"gru.evaluation_state.0", Floats::zeros({2, 4})}};
  for (int call = 0; call < 2; ++call) {
    const sg::NamedTensors outputs = model.run(inputs);
    check_close(std::get<Floats>(outputs.at("y")), f(x), 1e-6);
    inputs["gru.evaluation_state.0"] = outputs.at("gru.evaluation_state.0.next");
  }
}

TEST_CASE("an export fixes the axes that its ops depend on, and says why", "[onnx]") {
  const ScratchFolder folder;
  const auto summary_of = [&](const std::function<Float(Float, Float)>& f, const Shape& first, const Shape& second) {
    sg::export_onnx(folder / "f.onnx", sg::compile(f), {{"a", "b"}}, Floats::zeros(first), Floats::zeros(second));
    return sg::describe_onnx(folder / "f.onnx");
  };
  const auto joined = summary_of([](Float a, Float b) { return sg::concat({a, b}, 1); }, {3, 8}, {3, 8});
  CHECK(joined.outputs[0].shape == "[batch, b_axis1+a_axis1]");
  const auto cut = summary_of([](Float a, Float b) { return sg::slice(a + b, 1, 0, 100); }, {3, 8}, {3, 8});
  CHECK(cut.inputs[0].shape == "[batch, 8]");
  CHECK_THAT(cut.description, Contains("Axis 1 of a is fixed at 8"));
  const auto square = summary_of([](Float a, Float b) { return sg::matmul(a, b); }, {6}, {6, 6});
  CHECK(square.inputs[1].shape == "[batch, b_axis1]");

  CHECK_THROWS_WITH(summary_of([](Float a, Float b) { return sg::lgamma(a) + sg::rand<float>(b.shape()); }, {2}, {2}),
                    Contains("cannot be exported") && Contains("onnx_test.cpp"));
  CHECK_THROWS_WITH(
      sg::export_onnx(folder / "f.onnx", sg::compile([](Float a) { return a; }), {{"a"}, {"a"}}, Floats::zeros({2})),
      Contains("name of something else"));
}

}  // namespace
}  // namespace onnx_test
#endif
