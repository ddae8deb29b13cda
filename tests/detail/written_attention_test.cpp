// Attention that is written with matmul and softmax runs as flash attention, and means the same.

#include "support/support.hpp"

namespace written_attention {
namespace {

enum class Pairs { all, causal, window, scattered, by_head };

Bools pair_flags(Pairs pairs, const Shape& shape, std::uint64_t seed) {
  if (pairs == Pairs::by_head) return random_mask(shape.with(0, 1), seed, 0.4);
  if (pairs == Pairs::scattered) return random_mask(shape.with(1, 1), seed, 0.3);
  Bools flags = Bools::ones({1, 1, shape[2], shape[3]});
  for (Index query = 0; query < shape[2] && pairs != Pairs::all; ++query) {
    for (Index key = 0; key < shape[3]; ++key)
      flags(0, 0, query, key) = key <= query && (pairs == Pairs::causal || key > query - 3);
  }
  return flags;
}

struct Outcome {
  std::vector<double> numbers;
  bool is_fused;
};

/// Each token is scaled by a parameter, so a NaN shows there if it is given a gradient of 0 where it should have none.
Outcome outcome_of(std::uint64_t seed, bool fuses) {
  sg::Random random(seed);
  const auto coin = [&] { return random.below(2) == 0; };
  const Index steps = 1 + random.below(coin() ? 8 : 40);
  const Shape shape{2, 2, steps, coin() ? steps : 1 + random.below(coin() ? 8 : 120)};
  const Index width = 2 + random.below(9);
  const Bools pairs = pair_flags(static_cast<Pairs>(random.below(5)), shape, seed);
  const Bools asking = random_mask({2, 1, shape[2]}, seed + 1, coin() ? 1 : 0.7);
  const Bools present = random_mask({2, 1, shape[3]}, seed + 2, coin() ? 1 : 0.7);
  const Bools counted = random_mask({2, 1, shape[2]}, seed + 3, coin() ? 1 : 0.3);
  std::array tokens{random_tensor({2, 2, shape[2], width}, seed), random_tensor({2, 2, shape[3], width}, seed + 1),
                    random_tensor({2, 2, shape[3], 3}, seed + 2),
                    random_tensor(coin() ? shape.from(1) : Shape{2, 1, 1, shape[3]}, seed + 3)};
  if (coin()) {
    Doubles& spoiled = tokens[random.below(4)];
    spoiled.data()[random.below(spoiled.size())] = &spoiled == &tokens[3] && coin() ? -kInfinity : kNan;
  }
  const bool has_bias = coin();
  const double dropout = random.below(4) == 0 ? 0.3 : 0;

  const sg::Parameters<double> params(seed);
  std::vector<sg::Parameter<double>> gains;
  for (const char* name : {"queries", "keys", "values"}) gains.push_back(params.add(name, Doubles::scalar(1.5)));
  const auto bias = params.add("bias", tokens[3]);
  const bool turns_as_onnx = coin();  // in one permutation with the heads, and then scaled
  const auto model = [&](Real q, Real k, Real v, Flags has_query, Flags has_key, Flags visible, Flags in_loss) {
    const Real keys = sg::masked(k, has_key) * gains[1];
    const Real columns =
        turns_as_onnx ? sg::permute(sg::transpose(keys, 1, 2), {0, 2, 3, 1}) * 0.5 : sg::transpose(keys);
    Real scores = sg::matmul(sg::masked(q, has_query) * gains[0], columns);
    scores = has_bias ? (scores / 2 - bias) * 0.7 : scores;
    const Real weights = sg::dropout(sg::softmax(sg::masked(scores, visible)), dropout);
    const Real context = sg::matmul(weights, sg::masked(v, has_key) * gains[2]);
    return std::tuple{sg::sum(sg::sin(sg::masked(context, in_loss))), context, sg::mask_of(context)};
  };
  const auto step = sg::compile(model, {.threads = 1, .passes = {.fused_kernels = fuses}, .print_warnings = false});
  const auto [loss, context, live] =
      step.backward({.seed = seed}, tokens[0], tokens[1], tokens[2], asking, present, pairs, counted);

  std::vector<double> all{loss.item()};
  all.insert(all.end(), context.begin(), context.end());
  all.insert(all.end(), live.begin(), live.end());
  for (const double entry : take_gradients(params)) all.push_back(entry);
  const bool is_fused = step.explain().find("attention_heads") != std::string::npos;
  CHECK(is_fused == (fuses && shape[2] >= 4 && shape[3] >= 4));
  return {all, is_fused};
}

}  // namespace

TEST_CASE("attention that is written by hand means the same when it is fused", "[attention][passes]") {
  for (std::uint64_t seed = 0; seed < 150; ++seed) {
    CAPTURE(seed);
    check_close(outcome_of(seed, true).numbers, outcome_of(seed, false).numbers);
  }
}

TEST_CASE("attention that is written by hand pays only for the live pairs", "[attention][cost][large]") {
  constexpr Index kSteps = 800;
  const sg::Parameters<float> params;
  const auto gain = params.add("gain", Floats::scalar(1));
  const auto step = sg::compile([&](Float x, Ids reach) {
    x = x * gain;
    const Ids distance = sg::unsqueeze(sg::arange(kSteps), 1) - sg::arange(kSteps);
    const Flags seen = sg::unsqueeze(distance < reach && distance > -reach, 0);
    return sg::sum(sg::matmul(sg::softmax(sg::masked(sg::matmul(x, sg::transpose(x)) / 4, seen)), x));
  });
  const auto flops_within = [&](int reach) {
    step.backward(random_tensor<float>({2, kSteps, 16}, 1), reach);
    return static_cast<double>(step.stats().flops);
  };
  const double all_pairs = flops_within(kSteps);
  CHECK(flops_within(kSteps / 20) <= 0.25 * all_pairs);  // a tenth of the pairs, in tiles of up to 64 queries
}

TEST_CASE("attention whose weights are read too is not computed twice", "[attention][passes]") {
  const auto f = sg::compile([](Real x) {
    const Real weights = sg::softmax(sg::matmul(x, sg::transpose(x)));
    return std::pair{sg::matmul(weights, x), weights};
  });
  f(random_tensor({2, 8, 4}, 1));
  CHECK_THAT(f.explain(), !mentions("attention_heads"));
}

}  // namespace written_attention
