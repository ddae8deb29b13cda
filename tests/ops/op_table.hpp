#pragma once

// One row for each op and each of its interesting uses. op_test.cpp runs every check on every row.

#include "support/naive.hpp"

struct OpCase {
  enum Traits : unsigned {
    kPlain = 0,
    kPositive = 1,     // needs inputs above 0
    kFixedRows = 2,    // refers to rows by number or gives padding a value, so added rows change its result
    kFixedSteps = 4,   // the same for axis 1
    kFixedMask = 16,   // its masks are no finer than rows
    kLiveOverNone = 8  // a product: where the reference is dead it may be a live 0
  };

  std::string name;
  std::vector<Shape> shapes;  // Inputs whose axis 0 has kRows, and axis 1 kSteps, are masked and padded along them.
  unsigned traits;
  std::function<naive::Array(const std::vector<naive::Array>&)> reference;
  std::function<Real(const std::vector<Real>&)> in_double;
  std::function<Float(const std::vector<Float>&)> in_float;

  template <class F>
  OpCase(const char* label, std::vector<Shape> inputs, F f, unsigned flags = kPlain)
      : name(label), shapes(std::move(inputs)), traits(flags), reference(f), in_double(f), in_float(f) {}
};

inline constexpr Index kRows = 5;
inline constexpr Index kSteps = 3;
inline constexpr Index kWide = 19;  // more than a vector and not a multiple of one

template <class T, class U>
sg::Var<T> as_real(const sg::Var<T>& /*like*/, const sg::Var<U>& x) {
  return sg::cast<T>(x);
}

template <class T>
sg::Var<T> one_hot_like(const sg::Var<T>& x, const sg::Var<int>& index) {
  return sg::one_hot<T>(sg::squeeze(index, -1), x.shape()[-1]);
}

/// For a `fill` that is filler along all that `x` is masked on.
template <class T>
sg::Var<T> filled_where(const Flags& condition, const sg::Var<T>& x, const sg::Var<T>& fill) {
  return sg::where(condition, x, fill);
}

inline naive::Array filled_where(const naive::Array& condition, const naive::Array& x, const naive::Array& fill) {
  return naive::zip(where(condition, x, fill), x, [](double chosen, double /*live*/) { return chosen; });
}

#define OP(...) [](const auto& x) { return __VA_ARGS__; }

inline std::vector<OpCase> op_table() {
  using enum OpCase::Traits;
  const Shape wide{kRows, kSteps, kWide};
  const Shape full{kRows, kSteps, 4};
  const Shape column{kRows, kSteps, 1};
  const Shape tokens{kRows, kSteps};
  const unsigned fixed = kFixedRows | kFixedSteps;
  return {
      {"add", {wide, wide}, OP(x[0] + x[1])},
      {"add a bias", {wide, {kWide}}, OP(x[0] + x[1])},
      {"subtract a column", {wide, column}, OP(x[0] - x[1])},
      {"subtract from a number", {full}, OP(2 - x[0])},
      {"multiply across steps", {full, {kRows, 1, 4}}, OP(x[0] * x[1])},
      {"multiply by a scalar", {tokens, {}}, OP(x[0] * x[1])},
      {"multiply a column by a row", {column, {4}}, OP(x[0] * x[1])},
      {"multiply vectors", {{kRows}, {kRows}}, OP(x[0] * x[1])},
      {"divide", {wide, wide}, OP(x[0] / x[1]), kPositive},
      {"negate", {full}, OP(-x[0])},
      {"square", {wide}, OP(square(x[0]))},
      {"sqrt", {wide}, OP(sqrt(x[0])), kPositive},
      {"abs", {wide}, OP(abs(x[0]))},
      {"relu", {wide}, OP(relu(x[0]))},
      {"sigmoid", {wide}, OP(sigmoid(x[0] * 4))},
      {"tanh", {wide}, OP(tanh(x[0] * 4))},
      {"exp", {wide}, OP(exp(x[0]))},
      {"log", {wide}, OP(log(x[0])), kPositive},
      {"log1p", {wide}, OP(log1p(x[0])), kPositive},
      {"pow", {wide, wide}, OP(pow(x[0], x[1])), kPositive},
      {"pow by a number", {full}, OP(pow(x[0], 3))},
      {"sin", {wide}, OP(sin(x[0] * 9))},
      {"cos", {wide}, OP(cos(x[0] * 9))},
      {"atan2", {wide, wide}, OP(atan2(x[0], x[1]))},
      {"erf", {wide}, OP(erf(x[0]))},
      {"gelu", {wide}, OP(gelu(x[0] * 3))},
      {"silu", {wide}, OP(silu(x[0] * 3))},
      {"softplus", {wide}, OP(softplus(x[0] * 3))},
      {"leaky_relu", {wide}, OP(leaky_relu(x[0], 0.1))},
      {"clamp", {wide}, OP(clamp(x[0], -0.3, 0.5))},
      {"maximum", {wide, wide}, OP(maximum(x[0], x[1]))},
      {"minimum", {wide, column}, OP(minimum(x[0], x[1]))},
      {"rsqrt", {wide}, OP(rsqrt(x[0])), kPositive},
      {"expm1", {wide}, OP(expm1(x[0]))},
      {"logaddexp", {wide, wide}, OP(logaddexp(x[0] * 3, x[1]))},
      {"floor", {wide}, OP(floor(x[0] * 3))},
      {"ceil", {wide}, OP(ceil(x[0] * 3))},
      {"round", {wide}, OP(round(x[0] * 3))},
      {"sign", {wide}, OP(sign(x[0]))},
      {"remainder", {wide, wide}, OP(x[0] * 9 % (x[1] + sign(x[1])))},
      {"tan", {wide}, OP(tan(x[0]))},
      {"asin", {wide}, OP(asin(x[0] * 0.9))},
      {"acos", {wide}, OP(acos(x[0] * 0.9))},
      {"atan", {wide}, OP(atan(x[0] * 9))},
      {"lgamma", {wide}, OP(lgamma(square(x[0]) * 20 + 0.1))},
      {"lgamma below 0", {full}, OP(lgamma(tanh(x[0]) * 0.4 - 2.5))},
      {"elu", {wide}, OP(elu(x[0] * 3, 0.5))},
      {"prelu", {wide, {kWide}}, OP(prelu(x[0], x[1]))},
      {"glu", {full}, OP(glu(x[0]))},
      {"cast", {full, full}, OP(as_real(x[0], x[0] > 0) * as_real(x[0], x[1]))},

      {"where", {wide, wide, wide}, OP(where(x[0] > 0, x[1], x[2]))},
      {"where by rows", {column, full, {4}}, OP(where(x[0] <= 0, x[1], x[2] + 0 * x[1]))},
      {"where with filler", {column, full, {4}}, OP(filled_where(x[0] <= 0, x[1], x[2]))},
      {"where with a number", {full}, OP(where(x[0] >= 0, 1, x[0]))},
      {"logic", {full, full}, OP(where((x[0] < x[1] && !(x[0] > 0.5)) || x[0] == x[1], x[0], x[1]))},
      {"not equal", {full}, OP(where(x[0] != x[0], 0, x[0]))},
      {"masked", {full, tokens}, OP(masked(x[0], x[1] > 0))},
      {"unmask", {full}, OP(unmask(x[0], 7)), fixed},
      {"mask_of", {full, {4}}, OP(where(mask_of(x[0]), x[1], 3)), fixed},
      {"zeros_like", {full, {4}}, OP(zeros_like(x[0]) + x[1]), fixed},

      {"reshape features", {full}, OP(reshape(x[0], x[0].shape().before(2) + Shape{2, -1}))},
      {"reshape rows", {full}, OP(tanh(reshape(x[0], {-1, x[0].shape()[2]})))},
      {"reshape steps", {full}, OP(tanh(reshape(x[0], {x[0].shape()[0], -1})))},
      {"unsqueeze", {full}, OP(unsqueeze(unsqueeze(x[0], 1), 0))},
      {"squeeze", {column}, OP(squeeze(x[0], -1))},
      {"transpose rows", {full}, OP(transpose(tanh(x[0]), 0, 1))},
      {"transpose features", {full}, OP(transpose(tanh(x[0])))},
      {"expand", {{kRows, 1, 1}}, OP(expand(x[0], {2, x[0].shape()[0], 6, 4}))},
      {"select a row", {full}, OP(select(tanh(x[0]), 0, 2)), kFixedRows},
      {"select a step", {full}, OP(select(tanh(x[0]), 1, 2)), kFixedSteps},
      {"select a feature", {full}, OP(select(x[0], 2, 1))},
      {"slice steps", {full}, OP(slice(tanh(x[0]), 1, 1, 3)), kFixedSteps},
      {"slice features", {wide}, OP(slice(x[0], -1, 2, 18))},
      {"split features", {wide}, OP(split(x[0], 6, -1)[1] * split(x[0], 6, -1)[3])},
      {"split steps", {full}, OP(split(x[0], 2, 1)[1]), kFixedSteps},
      {"concat rows", {full, full}, OP(concat(std::vector{x[0], x[1]}, 0))},
      {"concat steps", {full, full}, OP(concat(std::vector{x[0], x[1], x[0]}, 1))},
      {"concat features", {full, column}, OP(concat(std::vector{x[0], x[1]}, -1))},
      {"concat many",
       {column},
       OP(concat(std::vector{x[0], x[0], -x[0], x[0], x[0], x[0], x[0], x[0], x[0], -x[0]}, -1))},

      {"permute", {full}, OP(permute(tanh(x[0]), {2, 0, 1}))},
      {"flatten_channels_first", {full}, OP(flatten_channels_first(x[0]))},
      {"stack", {full, full}, OP(stack(std::vector{x[0], x[1]}, 2))},
      {"pad", {full}, OP(pad(x[0], 1, 1, 2, 0.5))},
      {"flip steps", {full}, OP(flip(tanh(x[0]), 1))},
      {"flip features", {full}, OP(flip(x[0], -1))},
      {"gather features", {full, full}, OP(gather(tanh(x[0]), -1, argmax(x[1], -1, true)))},
      {"gather steps", {full, full}, OP(gather(tanh(x[0]), 1, argmax(x[1], 1, true)))},
      {"scatter_add", {full, full, column}, OP(scatter_add(x[0], -1, argmax(x[1], -1, true), x[2]))},
      {"gather rows",
       {full, column},
       OP(gather(tanh(x[0]), 1, expand(argmax(x[1], 1, true), x[0].shape().with(1, 2))))},
      {"index_select", {full, {4}}, OP(index_select(x[0], 2, argsort(x[1])))},
      {"interpolate", {full}, OP(interpolate(x[0], 1, {.scale_factor = 2.5})), kFixedSteps | kFixedMask},
      {"interpolate linearly",
       {full},
       OP(interpolate(x[0], 1, {.scale_factor = 2, .mode = sg::Interpolation::linear})),
       kFixedSteps | kFixedMask},
      {"pad by reflection", {full}, OP(pad(x[0], 2, 1, 2, sg::PadMode::reflect))},
      {"pad by replication", {full}, OP(pad(x[0], 1, 1, 2, sg::PadMode::replicate))},
      {"roll steps", {full}, OP(roll(x[0], -4, 1))},
      {"roll features", {wide}, OP(roll(x[0], 3, -1))},
      {"tril", {full}, OP(tril(x[0], 1))},
      {"triu", {full}, OP(triu(x[0], -1))},
      {"live_first", {full}, OP(live_first(x[0], 1))},
      {"sort", {wide}, OP(sort(x[0], -1, false).values)},
      {"sort steps", {full}, OP(sort(x[0], 1, true).values)},
      {"topk", {wide}, OP(topk(x[0], 3).values)},
      {"argsort", {full, full}, OP(gather(x[0], -1, argsort(x[1])))},
      {"one_hot", {full, full}, OP(one_hot_like(x[0], argmax(x[1], -1, true)) * x[0])},

      {"max", {wide}, OP(max(x[0], -1))},
      {"max of all", {full}, OP(max(x[0]))},
      {"min apart", {full}, OP(min(x[0], {0, 2}))},
      {"var", {full}, OP(var(x[0], {0, 1}, false, 1))},
      {"logsumexp", {full}, OP(logsumexp(x[0], {1, 2}))},
      {"softmax", {wide}, OP(softmax(x[0] * 3, -1))},
      {"softmax over steps", {full}, OP(softmax(x[0], 1))},
      {"log_softmax", {wide}, OP(log_softmax(x[0] * 3, -1))},
      {"sum", {wide}, OP(sum(x[0]))},
      {"sum rows", {full}, OP(sum(x[0], 0))},
      {"sum steps", {full}, OP(sum(x[0], 1, true))},
      {"sum apart", {full}, OP(sum(x[0], {0, 2}))},
      {"mean", {full}, OP(mean(x[0]))},
      {"mean steps", {full}, OP(mean(x[0], 1))},
      {"mean features", {wide}, OP(mean(x[0], -1))},
      {"norm", {full}, OP(norm(x[0], -1))},
      {"live_count", {full}, OP(live_count(x[0], 1)), kFixedRows},
      {"last_live", {full}, OP(last_live(x[0], 1))},
      {"cumsum steps", {full}, OP(cumsum(tanh(x[0]), 1))},
      {"cumsum features", {full}, OP(cumsum(x[0], -1))},
      {"max over steps", {full}, OP(max(x[0], 1))},
      {"std", {full}, OP(stddev(x[0], {0, 1}, false, 1))},
      {"prod", {full}, OP(prod(x[0], {1, 2}))},
      {"any", {full, column}, OP(where(any(x[0] > 0.5, -1, true), x[1], x[1] * 0 + 2))},
      {"all", {full}, OP(where(all(x[0] > -0.5, 1, true), x[0], -x[0]))},
      {"cumprod", {full}, OP(cumprod(x[0], 1))},
      {"cummax", {full}, OP(cummax(x[0], 1))},
      {"logcumsumexp", {full}, OP(logcumsumexp(x[0] * 3, -1))},
      {"cumsum along two axes", {full}, OP(cumsum(x[0], 1) - cumsum(x[0], 2))},

      {"matmul", {wide, {kWide, 7}}, OP(matmul(x[0], x[1])), kLiveOverNone},
      {"matmul, sum and relu", {full, {4, kWide}, wide}, OP(relu(unmask(matmul(x[0], x[1])) + x[2]))},
      {"matmul by a vector", {full, {4}}, OP(matmul(x[0], x[1])), kLiveOverNone},
      {"matmul over rows", {tokens, {kRows, 4}}, OP(matmul(transpose(x[0]), x[1])), kLiveOverNone | kFixedSteps},
      {"matmul in batches", {full, full}, OP(matmul(x[0], transpose(x[1]))), kLiveOverNone},
      {"matmul over steps", {full, wide}, OP(matmul(transpose(x[0]), x[1])), kLiveOverNone},

      {"einsum", {full, {7, 4}}, OP(einsum("...d,fd->...f", x[0], x[1])), kLiveOverNone},
      {"einsum in batches", {full, wide}, OP(einsum("bsd,bsf->bfd", x[0], x[1])), kLiveOverNone},
      {"einsum of three", {full, {4, 4}, {4}}, OP(einsum("bsd,ee,d", x[0], x[1], x[2])), kLiveOverNone},

      {"mse_loss", {full, full}, OP(mse_loss(x[0], x[1]))},
      {"l1_loss", {full, full}, OP(l1_loss(x[0], x[1]))},
      {"huber_loss", {full, full}, OP(huber_loss(x[0], x[1]))},
      {"cross_entropy", {wide, wide}, OP(cross_entropy(x[0], squeeze(argmax(x[1], -1, true), -1))), kFixedMask},
      {"binary_cross_entropy", {full, full}, OP(binary_cross_entropy(sigmoid(x[0]), sigmoid(x[1])))},
      {"binary_cross_entropy_with_logits", {full, full}, OP(binary_cross_entropy_with_logits(x[0] * 3, x[1]))},
      {"gaussian_nll_loss", {full, full, full}, OP(gaussian_nll_loss(x[0], x[1], sigmoid(x[2]) + 0.1))},
  };
}

#undef OP
