#include "support/support.hpp"

TEST_CASE("views go by whole path components", "[parameters]") {
  sg::Parameters<float> params(1);
  const sg::Linear first(params / "layer1", 2, 2);
  const sg::Linear tenth(params / "layer10", 2, 2);
  CHECK((params / "layer1").list().size() == 2);
  CHECK(params.list().size() == 4);
  CHECK((params / "layer10").at("bias").name() == "layer10.bias");
  CHECK_THROWS_WITH(params.at("layer2.bias"), mentions("layer1.weight"));
  CHECK_THROWS_WITH(sg::Linear(params / "layer1", 2, 2), mentions("\"layer1.weight\" exists already"));
  CHECK_THROWS_WITH(first.weight().assign(Floats::zeros({4})), mentions("is [2, 2], but the new value is [4]"));
}

TEST_CASE("initial values depend on the seed and the name alone", "[parameters]") {
  const auto weight = [](std::uint64_t seed, bool another_layer) {
    const sg::Parameters<float> params(seed);
    if (another_layer) params.add_normal("other", {3});
    return sg::Linear(params / "head", 16, 8).weight().value();
  };
  const Floats values = weight(1, false);
  CHECK(values == weight(1, true));
  CHECK(values != weight(2, false));
  const auto [lowest, highest] = std::minmax_element(values.begin(), values.end());
  CHECK((*lowest >= -0.25F && *lowest < -0.2F && *highest <= 0.25F && *highest > 0.2F));
}
