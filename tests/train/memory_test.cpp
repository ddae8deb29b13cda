// Training holds no lasting copy of the weights beside the gradients and the optimizer's moments.

#include "support/support.hpp"

TEST_CASE("accumulate takes no more memory than backward", "[accumulate]") {
  constexpr Index kWidth = 128;
  const sg::Parameters<float> params;
  std::vector<sg::Linear<float>> layers;
  layers.reserve(8);
  for (int i = 0; i < 8; ++i) layers.emplace_back(params / std::to_string(i), kWidth, kWidth);
  const auto loss = [&](Float x) {
    for (const auto& layer : layers) x = sg::relu(layer(x));
    return sg::mean(x);
  };
  const auto whole = sg::compile(loss);
  const auto in_parts = sg::compile(loss);
  whole.backward(Floats::ones({2, kWidth}));
  params.clear_grads();
  in_parts.accumulate(Floats::ones({2, kWidth}));
  const Index one_weight = kWidth * kWidth * Index{sizeof(float)};
  CHECK(in_parts.stats().memory_bytes < whole.stats().memory_bytes + one_weight);
}
