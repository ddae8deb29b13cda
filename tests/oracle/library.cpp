// Runs a program through the library. The reference side of the oracle never includes that.

#include "oracle/calls.hpp"

namespace oracle {
namespace library {
namespace {

template <class T>
sg::Tensor<T> tensor_from(const Sizes& shape, const std::vector<double>& values) {
  auto tensor = sg::Tensor<T>::empty(shape_from(shape));
  for (std::size_t i = 0; i < values.size(); ++i) tensor.data()[i] = static_cast<T>(values[i]);
  return tensor;
}

Layer make_layer(const sg::Parameters<double>& home, const Statement& statement, const Sizes& weight) {
  if (statement.op == "layer_norm") return sg::LayerNorm<double>(home, weight[0], {.eps = kNormEpsilon});
  const std::vector<int>& s = statement.settings;
  const int groups = s[0];
  if (statement.op == "convolve_transposed")
    return sg::ConvTranspose1d<double>(home, weight[0], weight[1] * groups, weight[2],
                                       {s[2], s[3], s[4], groups, false, s[1]});
  const bool bias = statement.operands.size() > 2;
  if (weight.size() == 3) {
    return sg::Conv1d<double>(
        home, weight[1] * groups, weight[0], weight[2],
        {.stride = s[2], .padding = s[3], .dilation = s[1], .groups = groups, .bias = bias, .causal = s[4] != 0});
  }
  return sg::Conv2d<double>(
      home, weight[1] * groups, weight[0], {weight[2], weight[3]},
      {.stride = {s[2], s[5]}, .padding = {s[3], s[6]}, .dilation = {s[1], s[4]}, .groups = groups, .bias = bias});
}

/// The parameters of a program. A layer makes its own, so several may stand for one input.
struct Model {
  explicit Model(const Program& program) {
    const auto data = [&](const Input& input) { return tensor_from<double>(input.shape, contents(program, input)); };
    for (const Input& input : program.inputs) {
      if (input.learned) copies[input.name].push_back(parameters.add("v" + std::to_string(input.name), data(input)));
    }
    for_each_statement(program.statements, [&](const Statement& statement) {
      if (!statement.op.starts_with("convolve") && statement.op != "layer_norm") return;
      const sg::Parameters<double> home = parameters / ("layer" + std::to_string(layers.size()));
      layers[&statement] = make_layer(home, statement, program.input(statement.operands[1])->shape);
      for (std::size_t i = 1; i < statement.operands.size(); ++i) {
        const sg::Parameter<double> parameter = home.at(i == 1 ? "weight" : "bias");
        parameter.assign(data(*program.input(statement.operands[i])));
        copies[statement.operands[i]].push_back(parameter);
      }
    });
  }

  Gradient gradient(const Input& input) {
    Gradient total{.values = std::vector<double>(count_of(input.shape))};
    for (const auto& parameter : copies[input.name]) {
      const auto part = parameter.grad();
      if (!part) continue;
      total.presence = Presence::present;
      for (std::size_t i = 0; i < total.values.size(); ++i) total.values[i] += part->data()[i];
    }
    return total;
  }

  sg::Parameters<double> parameters{0};
  std::map<Name, std::vector<sg::Parameter<double>>> copies;
  std::map<const Statement*, Layer> layers;
};

/// The data of one type. A function has a fixed number of arguments, so what does not fit becomes a constant.
template <class T>
class Data {
 public:
  Data(const Program& program, Type type) {
    for (const Input& input : program.inputs) {
      if (input.type != type || input.learned) continue;
      names_.push_back(input.name);
      tensors_.push_back(tensor_from<T>(input.shape, contents(program, input)));
    }
  }

  sg::Tensor<T> operator[](std::size_t i) const { return i < tensors_.size() ? tensors_[i] : sg::Tensor<T>::zeros({}); }

  void bind(Trace& trace, const std::vector<sg::Var<T>>& arguments) const {
    for (std::size_t i = 0; i < names_.size(); ++i) {
      trace.values[names_[i]] = i < arguments.size() ? arguments[i] : sg::constant(tensors_[i]);
    }
  }

 private:
  Names names_;
  std::vector<sg::Tensor<T>> tensors_;
};

/// The loss, and the values and the mask of each output that is shown.
std::pair<Real, Reals> results_of(const Program& program, const Trace& trace) {
  Real loss = sg::zeros<double>({});
  Reals shown;
  for (const Output& output : program.outputs) {
    const Real x = *trace.values[output.name].real;
    if (output.shown) shown.insert(shown.end(), {x, sg::cast<double>(sg::mask_of(x))});
    if (!output.in_loss) continue;
    loss = loss + sg::sum(x * sg::constant(loss_weights(x.shape())));
  }
  return {loss, shown};
}

Outcome outcome_of(const Program& program) {
  Model model(program);
  const Data<double> reals(program, Type::real);
  const Data<bool> flags(program, Type::flags);
  const Data<int> ids(program, Type::ids);
  const auto traced = [&](Real x, Real y, Flags a, Flags b, Flags c, Flags d, Flags e, Flags f, Ids i) {
    Trace trace{std::vector<Value>(program.names), model.layers, model.copies};
    for (const auto& [name, copies] : model.copies) trace.values[name] = Real(copies[0]);
    reals.bind(trace, {x, y});
    flags.bind(trace, {a, b, c, d, e, f});
    ids.bind(trace, {i});
    trace.run(program.statements);
    return results_of(program, trace);
  };
  const int threads = std::array{1, 1, 1, 2, 7, 64}[program.names % 6];
  const auto step = sg::compile(traced, {.threads = threads,
                                         .passes = program.passes ? sg::Passes() : sg::Passes::none(),
                                         .debug = {.split_all = true},
                                         .print_warnings = false});
  const auto call = [&](const auto&... arguments) {
    return program.backward ? step.backward(arguments...) : step(arguments...);
  };
  const std::tuple batch{reals[0], reals[1], flags[0], flags[1], flags[2], flags[3], flags[4], flags[5], ids[0]};
  auto [loss, shown] = std::apply(call, batch);
  if (!program.backward && threads == 1) {
    // These results come from a pinned call's second run, which goes straight if the program has no masks.
    std::vector<sg::Pinned::Output> outputs{loss};
    outputs.insert(outputs.end(), shown.begin(), shown.end());
    const auto run_twice = [&](const auto&... arguments) {
      sg::Pinned pinned = step.pin(arguments...);
      const std::array<sg::Pinned::Input, sizeof...(arguments)> inputs{arguments...};
      for (int i = 0; i < 2; ++i) pinned(inputs, outputs);
    };
    std::apply(run_twice, batch);
  }

  Outcome outcome;
  outcome.loss = loss.item();
  for (std::size_t i = 0; i < shown.size(); i += 2) {
    Sizes shape;
    for (int axis = 0; axis < shown[i].shape().rank(); ++axis) shape.push_back(shown[i].shape()[axis]);
    outcome.shown.push_back({shape, {shown[i].begin(), shown[i].end()}, {shown[i + 1].begin(), shown[i + 1].end()}});
  }
  for (const Input& input : program.inputs) outcome.gradients.push_back(model.gradient(input));
  return outcome;
}

}  // namespace
}  // namespace library

Outcome run_library(const Program& program) { return library::outcome_of(program); }

}  // namespace oracle
