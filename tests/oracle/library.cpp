// Runs a program through the library. No other file of the oracle includes it.

#include <skipgrad/skipgrad.hpp>
// The library comes first, as it does for a user who wants no false warnings.
#include <map>

#include "oracle/program.hpp"

namespace oracle {
namespace {

namespace sg = skipgrad;
using Real = sg::Var<double>;
using Flags = sg::Var<bool>;
using Ids = sg::Var<int>;
using Reals = std::vector<Real>;
using Layer = std::function<Real(const Real&)>;

sg::Shape shape_from(const Sizes& sizes) {
  sg::Shape shape;
  for (const int size : sizes) shape = shape + sg::Shape{size};
  return shape;
}

template <class T>
sg::Tensor<T> tensor_from(const Sizes& shape, const std::vector<double>& values) {
  auto tensor = sg::Tensor<T>::empty(shape_from(shape));
  for (std::size_t i = 0; i < values.size(); ++i) tensor.data()[i] = static_cast<T>(values[i]);
  return tensor;
}

sg::Tensor<double> loss_weights(const sg::Shape& shape) {
  auto weights = sg::Tensor<double>::empty(shape);
  for (int i = 0; i < weights.size(); ++i) weights.data()[i] = loss_weight(i);
  return weights;
}

/// One of the three, by the type of its name.
struct Value {
  Value() = default;
  Value(const Real& x) : real(x) {}
  Value(const Flags& x) : flags(x) {}
  Value(const Ids& x) : ids(x) {}

  std::optional<Real> real;
  std::optional<Flags> flags;
  std::optional<Ids> ids;
};

struct Trace {
  std::vector<Value> values;
  const std::map<const Statement*, Layer>& layers;
  const std::map<Name, std::vector<sg::Parameter<double>>>& copies;

  void run(const std::vector<Statement>& statements);

  Reals run(const Block& block, const std::vector<Value>& arguments) {
    for (std::size_t i = 0; i < arguments.size(); ++i) values[block.parameters[i]] = arguments[i];
    run(block.statements);
    Reals results;
    for (const Name name : block.results) results.push_back(*values[name].real);
    return results;
  }
};

/// A statement while it is traced.
struct Site {
  Trace& trace;
  const Statement& statement;

  int operands() const { return static_cast<int>(statement.operands.size()); }
  const Value& value(int i) const { return trace.values[statement.operands[i]]; }
  Real operator[](int i) const { return *value(i).real; }
  Flags flags(int i) const { return *value(i).flags; }
  Ids ids(int i) const { return *value(i).ids; }
  int setting(int i) const { return statement.settings[i]; }
  bool on(int i) const { return setting(i) != 0; }
  Real layer() const { return trace.layers.at(&statement)((*this)[0]); }

  /// Hands out a result after the first.
  void give(int i, const Real& result) const { trace.values[statement.results[i]] = result; }

  sg::Axes axes() const {
    std::vector<int> chosen;
    for (int axis = 0; axis < (*this)[0].rank(); ++axis) {
      if (setting(0) >> axis & 1) chosen.push_back(axis);
    }
    return chosen;
  }
  sg::Reduction reduction() const { return static_cast<sg::Reduction>(setting(0)); }
  sg::OptionalMask loss_mask() const { return operands() > 2 ? sg::OptionalMask(flags(2)) : std::nullopt; }
  Real neutralised(const Real& product) const { return on(0) ? sg::unmask(product) : product; }
};

Value pool(const Site& s, bool largest) {
  if (s.statement.settings.size() == 4) {
    const sg::PoolOptions options{.stride = s.setting(1), .padding = s.setting(2), .causal = s.on(3)};
    return largest ? sg::max_pool1d(s[0], s.setting(0), options) : sg::avg_pool1d(s[0], s.setting(0), options);
  }
  const sg::Size2d size(s.setting(0), s.setting(3));
  const sg::PoolOptions options{.stride = sg::Size2d(s.setting(1), s.setting(4)),
                                .padding = sg::Size2d(s.setting(2), s.setting(5))};
  return largest ? sg::max_pool2d(s[0], size, options) : sg::avg_pool2d(s[0], size, options);
}

Value attended(const Site& s, const sg::Attended<double>& result) {
  s.give(1, result.weights);
  return s.neutralised(result.context);
}

Value head_attention(const Site& s) {
  sg::DotProductOptions options{.causal = s.on(1),
                                .align = s.on(2) ? sg::Align::last : sg::Align::first,
                                .scale = s.setting(6) / 4.0,
                                .heads = s.setting(4),
                                .key_heads = s.setting(5)};
  if (s.on(3)) options.window = s.setting(3);
  return attended(s, sg::scaled_dot_product_attention(s[0], s[1], s[2], options, {s.flags(3), s[4]}));
}

Value gather_rows(const Site& s) {
  Ids index = s.ids(1);
  const int axis = index.rank() - 1;
  while (index.rank() < s[0].rank()) index = sg::unsqueeze(index, -1);
  return sg::gather(s[0], axis, sg::expand(index, s[0].shape().with(axis, index.shape()[axis])));
}

Value scan(const Site& s) {
  const int carries = static_cast<int>(s.statement.settings.size()) - 3;
  using Inputs = std::pair<Reals, std::vector<Flags>>;
  Reals initial;
  Inputs inputs;
  for (int i = 0; i < s.operands(); ++i) {
    if (s.value(i).flags) inputs.second.push_back(s.flags(i));
    if (s.value(i).real) (i < carries ? initial : inputs.first).push_back(s[i]);
  }
  const auto body = [&](const Reals& carry, const Inputs& step) {
    std::vector<Value> arguments(carry.begin(), carry.end());
    arguments.insert(arguments.end(), step.first.begin(), step.first.end());
    arguments.insert(arguments.end(), step.second.begin(), step.second.end());
    const Reals results = s.trace.run(s.statement.blocks[0], arguments);
    return std::pair{Reals(results.begin() + 1, results.end()), results[0]};
  };
  const sg::ScanOptions options{.axis = s.setting(0),
                                .reverse = s.on(1),
                                .carry_row_axes = {s.statement.settings.begin() + 3, s.statement.settings.end()},
                                .output_row_axes = {s.setting(2)},
                                .keep_every = s.statement.results[0] % 4};
  const auto [finals, stacked] = sg::scan(initial, inputs, body, options);
  for (int i = 0; i < carries; ++i) s.give(i + 1, finals[i]);
  return stacked;
}

/// The first branch of a gate, which also hands out a value on the side.
Real first_branch(const Site& s, const std::vector<Value>& arguments) {
  const Reals results = s.trace.run(s.statement.blocks[0], arguments);
  s.give(1, s.on(0) ? sg::mean(results[1]) : sg::tanh(results[1]));
  return results[0];
}

Value cond(const Site& s) {
  return sg::cond(
      s.flags(0), [&] { return first_branch(s, {}); }, [&] { return s.trace.run(s.statement.blocks[1], {})[0]; });
}

Value gated(const Site& s) {
  return sg::gated(s.flags(1), s[0], [&](const Real& kept) { return first_branch(s, {kept}); });
}

Value custom_gradient(const Site& s) {
  const auto rule = [captured = s[1]](const Reals&, const Real& result, const Real& cotangent) {
    return Reals{cotangent * captured * sg::cos(result)};
  };
  return sg::custom_gradient<double>(sg::tanh(s[0]), {s[0]}, s.setting(0), rule);
}

/// Reverses each row, by a kernel of its own, and scales the gradient by a captured value.
Value apply(const Site& s) {
  const sg::Index width = s[0].shape()[-1];
  const auto kernel = [width](const sg::Rows<double>& rows) {
    for (sg::Index at = 0; at < rows.count * width; at += width) {
      std::reverse_copy(rows.inputs[0] + at, rows.inputs[0] + at + width, rows.result + at);
    }
  };
  const auto rule = [captured = s[1]](const Reals&, const Real&, const Real& cotangent) {
    return Reals{sg::flip(cotangent, -1) * captured};
  };
  return sg::apply<double>({"reverse", s[0].rank() - 1, {width}, kernel, rule}, {s[0]});
}

Value crf(const Site& s) {
  const sg::Parameters<double> own;
  const sg::Crf<double> layer(own, s[0].shape()[-1]);
  for (const auto& parameter : own.list()) parameter.assign(loss_weights(parameter.shape()));
  return layer.log_partition(s[0]);
}

Value derivative(const Site& s) {
  const Real x = s[0] * 1;
  const Real y = s.trace.run(s.statement.blocks[0], {x})[0];
  return s.setting(0) == 0 ? sg::grad(y, x) : s.setting(0) == 1 ? sg::vjp(y, x, s[1]) : sg::jvp(y, x, s[1]);
}

/// Each layer has its own copy of a parameter.
Value parameter_gradient(const Site& s) {
  Real total = sg::zeros<double>(s[1].shape());
  for (const Real& part : sg::grad(s[0], s.trace.copies.at(s.statement.operands[1]))) total = total + part;
  return total;
}

Value recompute(const Site& s) {
  return sg::recompute([&](const Real& x) { return s.trace.run(s.statement.blocks[0], {x})[0]; })(s[0]);
}

// A lambda for each of these would bury the calls.
#define CALL(expression) [](const Site& s) -> Value { return expression; }

const std::map<std::string, Value (*)(const Site&)>& calls() {
  static const std::map<std::string, Value (*)(const Site&)> table{
      {"tanh", CALL(sg::tanh(s[0]))},
      {"sigmoid", CALL(sg::sigmoid(s[0]))},
      {"sin", CALL(sg::sin(s[0]))},
      {"exp", CALL(sg::exp(s[0]))},
      {"log", CALL(sg::log(s[0]))},
      {"square", CALL(sg::square(s[0]))},
      {"relu", CALL(sg::relu(s[0]))},
      {"abs", CALL(sg::abs(s[0]))},
      {"expm1", CALL(sg::expm1(s[0]))},
      {"rsqrt", CALL(sg::rsqrt(s[0]))},
      {"floor", CALL(sg::floor(s[0]))},
      {"logaddexp", CALL(sg::logaddexp(s[0], s[1]))},
      {"remainder", CALL(s[0] % s[1])},
      {"shift", CALL(s[0] + s.setting(0) / 4.0)},
      {"add", CALL(s[0] + s[1])},
      {"subtract", CALL(s[0] - s[1])},
      {"multiply", CALL(s[0] * s[1])},
      {"divide", CALL(s[0] / s[1])},
      {"maximum", CALL(sg::maximum(s[0], s[1]))},
      {"minimum", CALL(sg::minimum(s[0], s[1]))},
      {"less", CALL(s[0] < s[1])},
      {"at_least", CALL(s[0] >= s[1])},
      {"and", CALL(s.flags(0) && s.flags(1))},
      {"or", CALL(s.flags(0) || s.flags(1))},
      {"not", CALL(!s.flags(0))},
      {"cast", CALL(sg::cast<double>(s.flags(0)))},
      {"where", CALL(sg::where(s.flags(0), s[1], s[2]))},
      {"masked", CALL(sg::masked(s[0], s.flags(1)))},
      {"masked_ids", CALL(sg::masked(s.ids(0), s.flags(1)))},
      {"keep_finite", CALL(sg::masked(s[0], sg::abs(s[0]) < 1e30))},
      {"unmask", CALL(sg::unmask(s[0], s.setting(0) / 4.0))},
      {"unmask_flags", CALL(sg::unmask(s.flags(0), s.on(0)))},
      {"mask_of", CALL(sg::mask_of(s[0], s.setting(0)))},
      {"stop_gradient", CALL(sg::stop_gradient(s[0]))},
      {"gate_gradient", CALL(sg::gate_gradient(s[0], s.flags(1)))},
      {"scale_gradient", CALL(sg::scale_gradient(s[0], s.setting(0) / 4.0))},
      {"custom_gradient", custom_gradient},
      {"apply", apply},
      {"sum", CALL(sg::sum(s[0], s.axes(), s.on(1)))},
      {"mean", CALL(sg::mean(s[0], s.axes(), s.on(1)))},
      {"max", CALL(sg::max(s[0], s.axes(), s.on(1)))},
      {"min", CALL(sg::min(s[0], s.axes(), s.on(1)))},
      {"norm", CALL(sg::norm(s[0], s.axes(), s.on(1)))},
      {"var", CALL(sg::var(s[0], s.axes(), s.on(1), 0))},
      {"logsumexp", CALL(sg::logsumexp(s[0], s.axes(), s.on(1)))},
      {"live_count", CALL(sg::live_count(s[0], s.axes(), s.on(1)))},
      {"softmax", CALL(sg::softmax(s[0], s.setting(0)))},
      {"log_softmax", CALL(sg::log_softmax(s[0], s.setting(0)))},
      {"cumsum", CALL(sg::cumsum(s[0], s.setting(0)))},
      {"cumprod", CALL(sg::cumprod(s[0], s.setting(0)))},
      {"cummax", CALL(sg::cummax(s[0], s.setting(0)))},
      {"logcumsumexp", CALL(sg::logcumsumexp(s[0], s.setting(0)))},
      {"roll", CALL(sg::roll(s[0], -1, s.setting(0)))},
      {"sort", CALL(sg::sort(s[0], s.setting(0)).values)},
      {"gather_rows", gather_rows},
      {"convolve_transposed", CALL(s.layer())},
      {"last_live", CALL(sg::last_live(s[0], s.setting(0)))},
      {"layer_norm", CALL(s.layer())},
      {"mse_loss", CALL(sg::mse_loss(s[0], s[1], {s.reduction()}, s.loss_mask()))},
      {"l1_loss", CALL(sg::l1_loss(s[0], s[1], {s.reduction()}, s.loss_mask()))},
      {"huber_loss", CALL(sg::huber_loss(s[0], s[1], {s.reduction()}, s.loss_mask()))},
      {"logit_loss", CALL(sg::binary_cross_entropy_with_logits(s[0], s[1], {s.reduction()}, s.loss_mask()))},
      {"cross_entropy", CALL(sg::cross_entropy(s[0], s.ids(1), {s.reduction()}, s.loss_mask()))},
      {"nll_loss", CALL(sg::nll_loss(s[0], s.ids(1), {s.reduction()}, s.loss_mask()))},
      {"kl_div", CALL(sg::kl_div(s[0], sg::exp(s[1]), {s.reduction()}, s.loss_mask()))},
      {"soft_cross_entropy", CALL(sg::cross_entropy(s[0], s[1], {sg::Reduction::none}))},
      {"crf", crf},
      {"ctc_loss", CALL(sg::ctc_loss(s[0], sg::full(s[0].shape().without(-1).with(-1, 1), 1), {sg::Reduction::none}))},
      {"reshape", CALL(sg::reshape(s[0], shape_from(s.statement.settings)))},
      {"permute", CALL(sg::permute(s[0], s.statement.settings))},
      {"flatten", CALL(sg::flatten_channels_first(s[0], s.setting(0)))},
      {"unsqueeze", CALL(sg::unsqueeze(s[0], s.setting(0)))},
      {"expand", CALL(sg::expand(s[0], shape_from(s.statement.settings)))},
      {"flip", CALL(sg::flip(s[0], s.setting(0)))},
      {"slice", CALL(sg::slice(s[0], s.setting(0), s.setting(1), s.setting(2)))},
      {"select", CALL(sg::select(s[0], s.setting(0), s.setting(1)))},
      {"concat", CALL(sg::concat({s[0], s[1]}, s.setting(0)))},
      {"pad", CALL(sg::pad(s[0], s.setting(0), s.setting(1), s.setting(2), 0.25))},
      {"gather", CALL(sg::gather(s[0], s.setting(0), s.ids(1)))},
      {"scatter_add", CALL(sg::scatter_add(s[0], s.setting(0), s.ids(1), s[2]))},
      {"embedding", CALL(sg::embedding(s.ids(1), s[0]))},
      {"matmul", CALL(s.neutralised(sg::matmul(s[0], s[1])))},
      {"linear", CALL(s.neutralised(s.operands() > 2 ? sg::linear(s[0], s[1], s[2]) : sg::linear(s[0], s[1])))},
      {"dot_attention", CALL(attended(s, sg::dot_attention(s[0], {s[1], s[2]})))},
      {"scaled_attention", CALL(attended(s, sg::scaled_dot_product_attention(s[0], s[1], s[2], {.causal = s.on(1)})))},
      {"rotary", CALL(sg::rotary(s[0], s.setting(0), {100, s.on(1)}))},
      {"head_attention", head_attention},
      {"convolve", CALL(s.layer())},
      {"max_pool", CALL(pool(s, true))},
      {"avg_pool", CALL(pool(s, false))},
      {"scan", scan},
      {"cond", cond},
      {"gated", gated},
      {"recompute", recompute},
      {"derivative", derivative},
      {"parameter_gradient", parameter_gradient},
  };
  return table;
}

#undef CALL

void Trace::run(const std::vector<Statement>& statements) {
  for (const Statement& statement : statements) {
    values[statement.results[0]] = calls().at(statement.op)({*this, statement});
  }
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

}  // namespace

Outcome run_library(const Program& program) {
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
  const auto step = sg::compile(
      traced, {.threads = 1, .passes = program.passes ? sg::Passes() : sg::Passes::none(), .print_warnings = false});
  const auto call = [&](const auto&... arguments) {
    return program.backward ? step.backward(arguments...) : step(arguments...);
  };
  const auto [loss, shown] =
      call(reals[0], reals[1], flags[0], flags[1], flags[2], flags[3], flags[4], flags[5], ids[0]);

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

}  // namespace oracle
