#pragma once

// The library's call for each op of a program.

#include <skipgrad/skipgrad.hpp>
// The library comes first, as it does for a user who wants no false warnings.
#include <map>
#include <skipgrad/signal.hpp>

#include "oracle/program.hpp"
#include "support/decompositions.hpp"

namespace oracle::library {

namespace sg = skipgrad;
using Real = sg::Var<double>;
using Flags = sg::Var<bool>;
using Ids = sg::Var<int>;
using Reals = std::vector<Real>;
using Layer = std::function<Real(const Real&)>;

inline sg::Shape shape_from(const Sizes& sizes) {
  sg::Shape shape;
  for (const int size : sizes) shape = shape + sg::Shape{size};
  return shape;
}

inline sg::Tensor<double> loss_weights(const sg::Shape& shape) {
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

inline Value pool(const Site& s, bool largest) {
  if (s.statement.settings.size() == 4) {
    const sg::PoolOptions options{.stride = s.setting(1), .padding = s.setting(2), .causal = s.on(3)};
    return largest ? sg::max_pool1d(s[0], s.setting(0), options) : sg::avg_pool1d(s[0], s.setting(0), options);
  }
  const sg::Size2d size(s.setting(0), s.setting(3));
  const sg::PoolOptions options{.stride = sg::Size2d(s.setting(1), s.setting(4)),
                                .padding = sg::Size2d(s.setting(2), s.setting(5))};
  return largest ? sg::max_pool2d(s[0], size, options) : sg::avg_pool2d(s[0], size, options);
}

inline Value attended(const Site& s, const sg::Attended<double>& result) {
  s.give(1, result.weights);
  return s.neutralised(result.context);
}

inline Value head_attention(const Site& s) {
  sg::DotProductOptions options{.causal = s.on(1),
                                .align = s.on(2) ? sg::Align::last : sg::Align::first,
                                .scale = s.setting(6) / 4.0,
                                .heads = s.setting(4),
                                .key_heads = s.setting(5)};
  if (s.on(3)) options.window = s.setting(3);
  return attended(s, sg::scaled_dot_product_attention(s[0], s[1], s[2], options, {s.flags(3), s[4]}));
}

/// Operand 1, repeated along the axes that it lacks.
inline Ids index_of_rows(const Site& s) {
  Ids index = s.ids(1);
  const int axis = index.rank() - 1;
  while (index.rank() < s[0].rank()) index = sg::unsqueeze(index, -1);
  return sg::expand(index, s[0].shape().with(axis, index.shape()[axis]));
}

inline Value scan(const Site& s) {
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
inline Real first_branch(const Site& s, const std::vector<Value>& arguments) {
  const Reals results = s.trace.run(s.statement.blocks[0], arguments);
  s.give(1, s.on(0) ? sg::mean(results[1]) : sg::tanh(results[1]));
  return results[0];
}

inline Value cond(const Site& s) {
  return sg::cond(
      s.flags(0), [&] { return first_branch(s, {}); }, [&] { return s.trace.run(s.statement.blocks[1], {})[0]; });
}

inline Value gated(const Site& s) {
  return sg::gated(s.flags(1), s[0], [&](const Real& kept) { return first_branch(s, {kept}); });
}

inline Value custom_gradient(const Site& s) {
  const auto rule = [captured = s[1]](const Reals&, const Real& result, const Real& cotangent) {
    return Reals{cotangent * captured * sg::cos(result)};
  };
  return sg::custom_gradient<double>(sg::tanh(s[0]), {s[0]}, s.setting(0), rule);
}

/// Reverses each row, by a kernel of its own, and scales the gradient by a captured value.
inline Value apply(const Site& s) {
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

inline Value crf(const Site& s) {
  const sg::Parameters<double> own;
  const sg::Crf<double> layer(own, s[0].shape()[-1]);
  for (const auto& parameter : own.list()) parameter.assign(loss_weights(parameter.shape()));
  return layer.log_partition(s[0]);
}

inline Value derivative(const Site& s) {
  const Real x = s[0] * 1;
  const Real y = s.trace.run(s.statement.blocks[0], {x})[0];
  return s.setting(0) == 0 ? sg::grad(y, x) : s.setting(0) == 1 ? sg::vjp(y, x, s[1]) : sg::jvp(y, x, s[1]);
}

/// Each layer has its own copy of a parameter.
inline Value parameter_gradient(const Site& s) {
  Real total = sg::zeros<double>(s[1].shape());
  for (const Real& part : sg::grad(s[0], s.trace.copies.at(s.statement.operands[1]))) total = total + part;
  return total;
}

inline Value recompute(const Site& s) {
  return sg::recompute([&](const Real& x) { return s.trace.run(s.statement.blocks[0], {x})[0]; })(s[0]);
}

/// Applies `f` to the matrix that meaning::of_submatrix describes, and gives the result that one's mask.
inline Value on_submatrix(const Site& s, Real (*f)(const Real&, int)) {
  const sg::Index size = s[0].shape()[-1];
  const Flags lines = sg::unmask(s.flags(1));
  const Flags entries = sg::unsqueeze(lines, -1) && sg::unsqueeze(lines, -2);
  const Real part = sg::unmask(sg::tanh(s[0])) / (8 * static_cast<double>(size));
  const Real a = part + sg::transpose(part) + sg::diag_embed(sg::cast<double>(sg::arange(size)) + 1);
  return sg::masked(sg::expand(f(sg::masked(a, entries), s.setting(0)), a.shape()), entries);
}

inline Real inverse(const Real& a, int how) {
  const Real identity = sg::expand(sg::eye<double>(a.shape()[-1]), a.shape());
  if (how < 3) return inverse_by_decomposition(a, std::max(how, 0));
  if (how == 3) return sg::solve(a, identity);
  return how == 4 ? sg::cholesky_solve(identity, sg::cholesky(a)) : sg::inv(a);
}

inline Real log_determinant(const Real& a, int how) {
  const Real found = how < 3 ? sg::logdet(a) : sg::slogdet(a).logabsdet;
  return sg::unsqueeze(sg::unsqueeze(how == 0 ? sg::log(sg::det(a)) : found, -1), -1);
}

inline Value rnnt_loss(const Site& s) {
  const sg::Shape shape = s[0].shape();
  const Real logits = sg::expand(sg::unsqueeze(s[0], -2), shape.inserted(shape.rank() - 1, 2));
  return sg::rnnt_loss(logits, sg::zeros<int>(shape.without(-1).with(-1, 1)), {sg::Reduction::none});
}

// A lambda for each of these would bury the calls.
#define CALL(expression) [](const Site& s) -> Value { return expression; }

inline const std::map<std::string, Value (*)(const Site&)>& calls() {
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
      {"gather_rows", CALL(sg::gather(s[0], s.ids(1).rank() - 1, index_of_rows(s)))},
      {"scatter_rows", CALL(sg::scatter_add(s[0], s.ids(1).rank() - 1, index_of_rows(s), s[2]))},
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
      {"live_first", CALL(sg::live_first(s[0], s.setting(0)))},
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
      {"atan", CALL(sg::atan(s[0]))},
      {"tan", CALL(sg::tan(s[0]))},
      {"asin", CALL(sg::asin(s[0]))},
      {"elu", CALL(sg::elu(s[0]))},
      {"lgamma", CALL(sg::lgamma(s[0]))},
      {"normal_density", CALL(sg::Normal(s[1], sg::exp(s[1])).log_prob(s[0]))},
      {"index_select", CALL(sg::index_select(s[0], s.setting(0), s.ids(1)))},
      {"interpolate", CALL(sg::interpolate(s[0], s.setting(0), {.scale_factor = 2}))},
      {"stft", CALL(sg::stft(s[0], 2, sg::full({2}, 1.0), {1, false}).real)},
      {"group_norm", CALL(sg::GroupNorm(sg::Parameters<double>(), 1, s[0].shape()[-1], {0.1, false})(s[0]))},
      {"rnnt_loss", rnnt_loss},
      {"inverse", CALL(on_submatrix(s, inverse))},
      {"cholesky", CALL(on_submatrix(s, [](const Real& a, int /*how*/) { return sg::cholesky(a); }))},
      {"matrix_exp", CALL(on_submatrix(s, [](const Real& a, int /*how*/) { return sg::matrix_exp(a / 10); }))},
      {"logdet", CALL(on_submatrix(s, log_determinant))},
      {"diagonal",
       CALL(on_submatrix(s, [](const Real& a, int /*how*/) { return sg::unsqueeze(sg::diagonal(a), -1); }))},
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

inline void Trace::run(const std::vector<Statement>& statements) {
  for (const Statement& statement : statements) {
    values[statement.results[0]] = calls().at(statement.op)({*this, statement});
  }
}

}  // namespace oracle::library
