#pragma once

// One row for each op and each of its interesting uses. op_test.cpp runs every check on every row.

#include "support/naive.hpp"

struct OpCase {
  enum Traits : unsigned {
    kPlain = 0,
    kPositive = 1,     // needs inputs above 0
    kFixedRows = 2,    // refers to rows by number or gives padding a value, so added rows change its result
    kFixedSteps = 4,   // the same for axis 1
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

      {"where", {wide, wide, wide}, OP(where(x[0] > 0, x[1], x[2]))},
      {"where by rows", {column, full, {4}}, OP(where(x[0] <= 0, x[1], x[2]))},
      {"where with a number", {full}, OP(where(x[0] >= 0, 1, x[0]))},
      {"logic", {full, full}, OP(where((x[0] < x[1] && !(x[0] > 0.5)) || x[0] == x[1], x[0], x[1]))},
      {"not equal", {full}, OP(where(x[0] != x[0], 0, x[0]))},
      {"masked", {full, tokens}, OP(masked(x[0], x[1] > 0))},
      {"unmask", {full}, OP(unmask(x[0], 7)), fixed},
      {"mask_of", {full, {4}}, OP(where(mask_of(x[0]), x[1], 3)), fixed},
      {"zeros_like", {full, {4}}, OP(zeros_like(x[0]) + x[1]), fixed},

      {"reshape features", {full}, OP(reshape(x[0], x[0].shape().before(2) + Shape{2, 2}))},
      {"reshape rows", {full}, OP(tanh(reshape(x[0], {-1, 4})))},
      {"reshape steps", {full}, OP(tanh(reshape(x[0], {x[0].shape()[0], -1})))},
      {"unsqueeze", {full}, OP(unsqueeze(unsqueeze(x[0], 1), 0))},
      {"squeeze", {column}, OP(squeeze(x[0], -1))},
      {"transpose rows", {full}, OP(transpose(tanh(x[0]), 0, 1))},
      {"transpose features", {full}, OP(transpose(tanh(x[0])))},
      {"expand", {{kRows, 1, 1}}, OP(expand(x[0], {2, x[0].shape()[0], 6, 4}))},
      {"select a row", {full}, OP(select(tanh(x[0]), 0, 2)), kFixedRows},
      {"select a step", {full}, OP(select(tanh(x[0]), 1, -1)), kFixedSteps},
      {"select a feature", {full}, OP(select(x[0], 2, 1))},
      {"slice steps", {full}, OP(slice(tanh(x[0]), 1, 1, 3)), kFixedSteps},
      {"slice features", {wide}, OP(slice(x[0], -1, 2, 18))},
      {"split features", {wide}, OP(split(x[0], 6, -1)[1] * split(x[0], 6, -1)[3])},
      {"split steps", {full}, OP(split(x[0], 2, 1)[1]), kFixedSteps},
      {"concat rows", {full, full}, OP(concat(std::vector{x[0], x[1]}, 0))},
      {"concat steps", {full, full}, OP(concat(std::vector{x[0], x[1], x[0]}, 1))},
      {"concat features", {full, column}, OP(concat(std::vector{x[0], x[1]}, -1))},
      {"concat many", {column}, OP(concat(std::vector{x[0], x[0], -x[0], x[0], x[0], x[0], x[0], x[0], x[0], -x[0]}, -1))},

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

      {"matmul", {wide, {kWide, 7}}, OP(matmul(x[0], x[1])), kLiveOverNone},
      {"matmul, sum and relu", {full, {4, kWide}, wide}, OP(relu(unmask(matmul(x[0], x[1])) + x[2]))},
      {"matmul by a vector", {full, {4}}, OP(matmul(x[0], x[1])), kLiveOverNone},
      {"matmul over rows", {tokens, {kRows, 4}}, OP(matmul(transpose(x[0]), x[1])), kLiveOverNone | kFixedSteps},
      {"matmul in batches", {full, full}, OP(matmul(x[0], transpose(x[1]))), kLiveOverNone},
      {"matmul over steps", {full, wide}, OP(matmul(transpose(x[0]), x[1])), kLiveOverNone},

      {"mse_loss", {full, full}, OP(mse_loss(x[0], x[1]))},
      {"l1_loss", {full, full}, OP(l1_loss(x[0], x[1]))},
  };
}

#undef OP
