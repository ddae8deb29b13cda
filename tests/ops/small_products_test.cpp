// Products of small matrices and vectors, at sizes on both sides of each choice between their kernels.

#include "support/support.hpp"

namespace {

struct ProductSizes {
  Index height;
  Index depth;
  Index columns;
  bool is_small = true;
};

/// How an operand of a product is given.
enum Given : std::uint8_t { kPlain, kTransposed, kShared };

constexpr Index kMatrices = 37;  // more than the lanes of a few vectors, and no multiple of any

Shape shape_given(Given given, Index down, Index across) {
  return given == kTransposed ? Shape{kMatrices, across, down} : Shape{given == kShared ? 1 : kMatrices, down, across};
}

template <class T>
T& entry_given(sg::Tensor<T>& x, Given given, Index n, Index i, Index j) {
  return given == kTransposed ? x(n, j, i) : x(given == kShared ? 0 : n, i, j);
}

/// Holds a product and its gradients against plain loops.
template <class T>
void check_product(const ProductSizes& sizes, Given left, Given right) {
  CAPTURE(sizeof(T), sizes.height, sizes.depth, sizes.columns, left, right);
  const Bools live = random_mask({kMatrices}, 3, 0.9);
  const auto drawn = [&](Given given, Index down, Index across, int seed) {
    const auto x = random_tensor<T>(shape_given(given, down, across), seed);
    return given == kShared ? x : poisoned(x, live);
  };
  auto a = drawn(left, sizes.height, sizes.depth, 1);
  auto b = drawn(right, sizes.depth, sizes.columns, 2);
  const auto weights = drawn(kPlain, sizes.height, sizes.columns, 3);
  auto product = sg::Tensor<T>::zeros(weights.shape());
  auto a_gradient = sg::Tensor<T>::zeros(a.shape());
  auto b_gradient = sg::Tensor<T>::zeros(b.shape());
  for (Index at = 0; at < product.size(); ++at) {
    const Index n = at / (sizes.height * sizes.columns);
    const Index i = at / sizes.columns % sizes.height;
    const Index j = at % sizes.columns;
    for (Index k = 0; k < sizes.depth && live.data()[n]; ++k) {
      product.data()[at] += entry_given(a, left, n, i, k) * entry_given(b, right, n, k, j);
      entry_given(a_gradient, left, n, i, k) += weights.data()[at] * entry_given(b, right, n, k, j);
      entry_given(b_gradient, right, n, k, j) += weights.data()[at] * entry_given(a, left, n, i, k);
    }
  }

  const sg::Parameters<T> params;
  const auto first = params.add("a", a);
  const auto second = params.add("b", b);
  const auto model = [&](sg::Var<T> cotangent, Flags flags) {
    const auto operand = [&](sg::Var<T> x, Given given) {
      if (given != kShared) x = sg::masked(x, flags);
      return given == kTransposed ? sg::transpose(x) : x;
    };
    const sg::Var<T> result = sg::matmul(operand(first, left), operand(second, right));
    return std::pair{sg::sum(result * cotangent), result};
  };
  const auto step = sg::compile(model);
  const double tolerance = sizeof(T) == 4 ? 1e-4 : 1e-12;
  check_close(step.backward(weights, live).second, product, tolerance);
  check_close(first.grad().value(), a_gradient, tolerance);
  check_close(second.grad().value(), b_gradient, tolerance);
  if (left == kPlain && right == kPlain)
    CHECK((step.explain().find("batched_matmul") == std::string::npos) == sizes.is_small);
}

/// The delta rule, whose carry is a matrix, in two ways of writing it.
struct DeltaRule {
  Index width;
  bool broadcasts;
  sg::Parameters<double> params{1};
  sg::Linear<double> keys{params / "keys", 3, width};
  sg::Linear<double> values{params / "values", 3, width};

  Real operator()(const Real& x, const Flags& live) const {
    const auto advance = [&](const Real& state, const std::pair<Real, Real>& step) {
      const Real key = sg::unsqueeze(step.first, 1);
      const Real column = sg::transpose(key);
      const Real held = broadcasts ? sg::sum(column * state, 1, true) : sg::matmul(key, state);
      const Real change = sg::unsqueeze(step.second, 1) - held;
      const Real next = state + (broadcasts ? column * change : sg::matmul(column, change));
      return std::pair{next, broadcasts ? sg::sum(next * key, 2, true) : sg::matmul(next, column)};
    };
    const Real in = sg::masked(x, live);
    const std::pair steps{sg::tanh(keys(in)) / 8, values(in)};
    return sg::mean(sg::sin(sg::scan(sg::zeros<double>({x.shape()[0], width, width}), steps, advance).second));
  }
};

}  // namespace

TEST_CASE("products of small matrices and vectors are what plain loops give", "[ops][matmul]") {
  const std::vector<ProductSizes> all{{1, 1, 1},   {2, 2, 1},          {4, 4, 2},     {3, 5, 2},
                                      {8, 8, 8},   {8, 9, 7},          {1, 70, 1},    {1, 19, 37},
                                      {37, 19, 1}, {9, 1, 75},         {5, 3, 21},    {33, 2, 3},
                                      {32, 2, 32}, {33, 2, 32, false}, {1, 128, 128}, {1, 129, 128, false}};
  const std::vector<std::pair<Given, Given>> ways{
      {kPlain, kPlain}, {kPlain, kTransposed}, {kTransposed, kTransposed}, {kShared, kPlain}, {kTransposed, kShared}};
  for (const ProductSizes& sizes : all) {
    const bool is_slow = sizes.depth >= 128;
    for (const auto& [left, right] : std::span(ways).first(is_slow ? 1 : ways.size())) {
      check_product<float>(sizes, left, right);
      check_product<double>(sizes, left, right);
    }
  }
}

TEST_CASE("a small product's bits depend on neither its neighbours nor the threads", "[ops][matmul]") {
  constexpr Index kMany = 1500;
  const auto sizes = GENERATE(ProductSizes{4, 4, 3}, ProductSizes{19, 11, 1}, ProductSizes{6, 7, 13});
  const Floats a = random_tensor<float>({kMany, sizes.height, sizes.depth}, 1);
  const Floats b = random_tensor<float>({kMany, sizes.depth, sizes.columns}, 2);
  const Bools live = random_mask({kMany}, 3);
  const auto product = [](Float x, Float y, Flags flags) { return sg::matmul(sg::masked(x, flags), y); };
  Floats expected = sg::compile(product, {.threads = 1})(a, b, Bools::full({kMany}, true));
  for (Index i = 0; i < expected.size(); ++i) {
    if (!live.data()[i / (sizes.height * sizes.columns)]) expected.data()[i] = 0;
  }
  const auto threaded = sg::compile(product, {.threads = 3});
  check_close(threaded(poisoned(a, live), poisoned(b, live), live), expected, 0);
  CHECK(threaded.stats().flops ==
        2 * sizes.height * sizes.depth * sizes.columns * std::count(live.begin(), live.end(), true));
}

TEST_CASE("products with a tiny weight, and its gradient, are what plain loops give", "[ops][matmul]") {
  const Index rows = GENERATE(7, 150);
  const auto sizes = GENERATE(ProductSizes{2, 4, 4}, ProductSizes{9, 8, 7}, ProductSizes{2, 16, 8},
                              ProductSizes{2, 17, 8}, ProductSizes{2, 3, 9});
  const Bools live = random_mask({rows}, 1, 0.8);
  const Doubles x = poisoned(random_tensor({rows, sizes.height, sizes.depth}, 2), live);
  const sg::Parameters<double> params(1);
  const sg::Linear<double> layer(params, sizes.depth, sizes.columns, {.bias = sizes.depth > 8});
  const Doubles weight = layer.weight().value();
  const Doubles cotangent = random_tensor({rows, sizes.height, sizes.columns}, 3);
  double loss = 0;
  Doubles gradient = Doubles::zeros(weight.shape());
  for (Index at = 0; at < cotangent.size(); ++at) {
    const Index row = at / sizes.columns;
    for (Index k = 0; k < sizes.depth && live.data()[row / sizes.height]; ++k)
      gradient(at % sizes.columns, k) += cotangent.data()[at] * x.data()[row * sizes.depth + k];
  }
  const auto step =
      sg::compile([&](Real in, Real g, Flags flags) { return sg::sum(layer(sg::masked(in, flags)) * g); });
  const double got = step.backward(x, cotangent, live).item();
  check_close(layer.weight().grad().value(), gradient);
  // The loss is linear in the parameters.
  for (const auto& parameter : params.list()) {
    const Doubles value = parameter.value();
    const Doubles slopes = parameter.grad().value();
    for (Index i = 0; i < value.size(); ++i) loss += value.data()[i] * slopes.data()[i];
  }
  CHECK(std::abs(got - loss) < 1e-9);
}

TEST_CASE("a loop over matrices stores one of them for each step, however its products are written", "[ops][large]") {
  constexpr Index kRows = 4;
  constexpr Index kSteps = 70;
  const Index width = GENERATE(5, 45, 65);
  const bool broadcasts = GENERATE(false, true);
  CAPTURE(width, broadcasts);
  const Bools live = random_mask({kRows, kSteps}, 1, 0.3);
  const Doubles x = poisoned(random_tensor({kRows, kSteps, 3}, 2), live);
  const DeltaRule model{width, broadcasts};
  const auto compiled = [&](const sg::Passes& passes) {
    return sg::compile([&](Real in, Flags flags) { return model(in, flags); }, {.passes = passes});
  };
  const auto results = [&](const auto& step) {
    const double loss = step.backward(x, live).item();
    std::vector<double> all = take_gradients(model.params);
    all.push_back(loss);
    return all;
  };
  const auto apart = compiled({.fused_kernels = false, .fuse_rows = false});
  const auto fused = compiled({});
  const std::vector<double> expected = results(compiled(sg::Passes::none()));
  check_close(results(apart), expected, 1e-12);
  check_close(results(fused), expected, 1e-12);
  const bool is_large = width > 5;
  const Index all_states = kRows * kSteps * width * width * Index{sizeof(double)};
  if (is_large) CHECK(fused.stats().memory_bytes < all_states * 3 / 2);
  if (broadcasts) return;

  // Even without fusion, the loops keep their products with large matrices. Only three gradients are hoisted, which
  // read saved matrices that no backward loop has in the cache.
  std::istringstream plan(apart.explain());
  int hoisted = 0;
  for (std::string line; std::getline(plan, line);) {
    if (mentions("batched_matmul").match(line) && mentions("hoisted").match(line)) ++hoisted;
  }
  CHECK((is_large ? hoisted == 3 : hoisted > 3));
}
