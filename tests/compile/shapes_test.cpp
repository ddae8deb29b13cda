// What it costs to call a function with one shape after another.

#include <thread>

#include "support/support.hpp"

namespace shapes {
namespace {

constexpr Index kWidth = 64;
constexpr Index kWeightBytes = kWidth * kWidth * Index{sizeof(float)};

Floats rows_of(Index count) { return random_tensor<float>({count, kWidth}, count); }

}  // namespace

TEST_CASE("all shapes, functions and Pinneds read one copy of the packed weights", "[function][shapes]") {
  const sg::Parameters<float> params(1);
  const sg::Linear layer(params, kWidth, kWidth);
  const auto model = [&](const Float& x) { return layer(x); };
  const auto first = sg::compile(model);
  const auto second = sg::compile(model);
  first(rows_of(1));
  CHECK(first.stats().bytes > 3 * kWeightBytes);  // it read them, packed them, and multiplied
  const Floats two = first(rows_of(2));
  CHECK(first.stats().bytes < 2 * kWeightBytes);
  CHECK(second(rows_of(2)) == two);
  CHECK(second.stats().bytes < 2 * kWeightBytes);

  const Floats x = rows_of(2);
  const long before = allocated_bytes();
  auto pinned = first.pin(x);
  CHECK(allocated_bytes() - before < kWeightBytes);

  // Whoever is called first after a change packs them for the others.
  params.at("weight").assign(Floats::zeros({kWidth, kWidth}));
  params.at("bias").assign(Floats::ones({kWidth}));
  Floats y = Floats::zeros({2, kWidth});
  pinned({x}, {y});
  CHECK(y == Floats::ones({2, kWidth}));
  CHECK(second(x) == y);
  CHECK(second.stats().bytes < 2 * kWeightBytes);
  CHECK(first(rows_of(1)) == Floats::ones({1, kWidth}));
}

TEST_CASE("one parameter that is packed in several ways has a copy for each", "[function][shapes]") {
  const sg::Parameters<float> params(1);
  const auto weight = params.add_uniform("weight", {kWidth, kWidth}, 1);
  const auto other = params.add_uniform("other", {kWidth, kWidth}, 1);
  const auto product = [&](int way, const Float& x) {
    switch (way) {
      case 0:
        return sg::linear(x, weight);
      case 1:
        return sg::matmul(x, weight);
      case 2:
        return sg::linear(x, sg::slice(weight, 0, 0, 20));
      case 3:
        return sg::linear(x, sg::slice(weight, 0, 20, 40));
      case 4:
        return sg::linear(x, sg::concat({weight, other}, 0));
      case 5:
        return sg::linear(x, sg::concat({weight, weight}, 0));
      case 6:
        return sg::linear(x, sg::flip(weight, 0));
      case 7:
        return sg::linear(x, sg::flip(weight, 1));
      default:
        return sg::linear(x, weight * way);
    }
  };
  const auto function_for = [&](int way, const sg::CompileOptions& options) {
    return sg::compile([&, way](const Float& x) { return product(way, x); }, options);
  };
  std::vector<decltype(function_for(0, {}))> shared;
  std::vector<decltype(function_for(0, {}))> alone;
  for (const sg::Precision precision : {sg::Precision::full(), sg::Precision::int8_weights()}) {
    for (int way = 0; way < 10; ++way) {
      shared.push_back(function_for(way, {.precision = precision}));
      alone.push_back(function_for(way, {.passes = {.keep = false}, .precision = precision}));
    }
  }
  for (const Index rows : {1, 3, 1}) {
    for (std::size_t i = 0; i < shared.size(); ++i) {
      CAPTURE(rows, i);
      CHECK(shared[i](rows_of(rows)) == alone[i](rows_of(rows)));
    }
    other.assign(other.value() + 1);
  }
}

TEST_CASE("threads that find the packed weights out of date at once all get the new ones", "[threads][shapes]") {
  const sg::Parameters<float> params(1);
  const auto weight = params.add("weight", Floats::zeros({kWidth, kWidth}));
  const auto f = sg::compile([&](const Float& x) { return sg::mean(sg::linear(x, weight)); }, {.threads = 1});
  for (int round = 1; round <= 20; ++round) {
    weight.assign(Floats::full({kWidth, kWidth}, static_cast<float>(round)));
    std::array<float, 3> means{};
    std::vector<std::thread> threads;
    threads.reserve(means.size());
    for (Index i = 0; i < std::ssize(means); ++i)
      threads.emplace_back([&, i] { means[i] = f(Floats::ones({1 + i, kWidth})).item(); });
    for (std::thread& thread : threads) thread.join();
    for (const float mean : means) CHECK(mean == Approx(round * kWidth));
  }
}

TEST_CASE("the plans of a function are bounded in bytes, but the latest always stays", "[function][shapes]") {
  const auto deep = [](Real x) {
    for (int layer = 0; layer < 50; ++layer) x = sg::cumsum(sg::tanh(x), 0);
    return x;
  };
  const auto plans_after_ten = [&](Index bytes) {
    const auto f = sg::compile(deep, {.max_plan_bytes = bytes});
    for (Index size = 1; size <= 10; ++size) f(Doubles::ones({size + 1}));
    CHECK_THAT(f.explain(), mentions("[11]"));
    return f.stats().plans;
  };
  CHECK(plans_after_ten(0) == 1);
  const Index some = plans_after_ten(Index{500} << 10);
  CHECK((some > 1 && some < 10));
  CHECK(plans_after_ten(Index{1} << 30) == 10);
}

}  // namespace shapes
