#include "support/support.hpp"

TEST_CASE("tensors take ops at once", "[eager]") {
  const Floats x({2, 3}, {1, 2, 3, 4, 5, 6});
  check_close(2 * x - sg::mean(x, 0) / 0.5, {-3, -3, -3, 3, 3, 3});
  check_close(sg::where(x > 2 && !sg::eq(x, 5), -x, 0), {0, 0, -3, -4, 0, -6});
  check_close(sg::slice(sg::transpose(x), 0, -2), {2, 5, 3, 6});
  CHECK(sg::stack({x, x}, 1).shape() == Shape{2, 2, 3});
  CHECK(sg::concat(std::vector{x, sg::select(sg::unsqueeze(x, 0), 0, 0)}).shape() == Shape{4, 3});
  CHECK(sg::argmax(x, 1) == Ints({2}, {2, 2}));
  CHECK(sg::sum(sg::cast<int>(x / 2)).item() == 9);
  check_close(sg::matmul(x, Floats::ones({3})), {6, 15});
  Floats y = x;
  y += 1e-6;
  CHECK((sg::allclose(x, y) && !sg::allclose(x, y, 0, 0) && !sg::allclose(x, sg::reshape(x, {-1}))));
  CHECK(sg::allclose(x / 0, x / 0));
  CHECK(!sg::allclose(x, x / 0));
  CHECK_THROWS_WITH(x + Floats::ones({2}), mentions("do not broadcast"));
  check_close(sg::compile([&](const Float& v) { return v + sg::constant(sg::sum(x)); })(1.F), {22});
}

TEST_CASE("small ops on tensors plan once, whatever the number beside them", "[eager]") {
  const Floats x = random_tensor<float>({16}, 1);
  const auto affine = [&](double factor) { return x * factor + 1; };
  affine(2);
  const long before = allocations();
  const Floats y = affine(0.1);
  CHECK(allocations() - before <= 4);  // two numbers and two results
  CHECK(y == sg::at_once([](const Float& v) { return v * 0.1 + 1; }, x));
}

TEST_CASE("tensors are joined as Vars are", "[eager]") {
  const Doubles a = random_tensor({2, 3, 4}, 1);
  const Doubles b = random_tensor({2, 3, 4}, 2);
  for (int axis = -3; axis < 3; ++axis) {
    const std::vector uneven{a, sg::slice(b, axis, 0, 0), sg::slice(b, axis, 1)};
    CHECK(sg::concat(uneven, axis) == sg::at_once([&](const auto& all) { return sg::concat(all, axis); }, uneven));
  }
  const std::vector alike{a, b, a};
  for (int axis = -4; axis < 4; ++axis)
    CHECK(sg::stack(alike, axis) == sg::at_once([&](const auto& all) { return sg::stack(all, axis); }, alike));
  CHECK(sg::stack({Ints::scalar(4), Ints::scalar(5)}) == Ints({2}, {4, 5}));
  CHECK_THROWS_WITH(sg::concat({a, sg::slice(b, 1, 1)}, 0), mentions("differ outside axis 0"));
  CHECK_THROWS_WITH(sg::stack({a, sg::slice(b, 0, 1)}), mentions("differ"));
  CHECK_THROWS_WITH(sg::stack(std::vector<Doubles>{}), mentions("nothing to join"));
  CHECK_THROWS_AS(sg::stack(alike, 4), sg::Error);
}

TEST_CASE("sequences are padded into values and a mask", "[eager]") {
  const auto [ids, live] =
      sg::pad_sequences(std::vector<std::vector<int>>{{7, 8}, {}, {9}}, {.left = true, .value = -1});
  check_close(ids, {7, 8, -1, -1, -1, 9});
  CHECK(live == mask_from({"11", "00", "01"}));
  sg::Random random(1);
  const std::vector sequences{sg::randn({2, 4}, random), sg::rand({1, 4}, random)};
  const auto batch = sg::pad_sequences(sequences, {.steps = 3, .rows = 3});
  CHECK(batch.live == mask_from({"110", "100", "000"}));
  CHECK(sg::slice(sg::select(batch.values, 0, 1), 0, 0, 1) == sequences[1]);
  CHECK_THROWS_WITH(sg::pad_sequences(sequences, {.steps = 1}), mentions("do not fit [2, 1]"));
  const Ints dice = sg::randint(1, 7, {1000}, random);
  CHECK((sg::min(dice).item() == 1 && sg::max(dice).item() == 6));
}
