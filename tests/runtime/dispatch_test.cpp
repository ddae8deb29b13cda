// tests/programs/dispatch runs this under each setting, and on emulated processors.

#include "support/support.hpp"

TEST_CASE("a model trains on the instructions that are reported", "[dispatch]") {
  const std::string reported = sg::vector_instructions();
  if (const char* expected = std::getenv("SKIPGRAD_EXPECTED_INSTRUCTIONS")) CHECK(reported == expected);
  if (const char* most = std::getenv("SKIPGRAD_INSTRUCTIONS")) {
    CHECK(!reported.starts_with("AVX-512"));
    CHECK((most != std::string("sse2") || reported.starts_with("SSE2")));
  }

  const sg::Parameters<float> params(1);
  const sg::Lstm lstm(params / "lstm", 2, 20);
  const sg::LayerNorm norm(params / "norm", 20);
  const auto step =
      sg::compile([&](Float x, Ids targets) { return sg::cross_entropy(norm(lstm(x).outputs), targets); });
  sg::Adam adam(params, {.learning_rate = 0.05});
  float loss = 0;
  for (int i = 0; i < 100; ++i) {
    loss = step.backward(random_tensor<float>({3, 2, 2}, 1), Ints({3, 2}, {0, 1, 2, 3, 4, 5})).item();
    adam.step();
  }
  CHECK(loss < 0.1F);
}
