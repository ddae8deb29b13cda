#include "skipgrad/tensor/eigen.hpp"
#include "support/support.hpp"

TEST_CASE("a tensor has value semantics and checks its indices", "[tensor]") {
  Ints a({2, 3}, {1, 2, 3, 4, 5, 6});
  const Ints b = a;
  a(1, 2) = 9;
  CHECK(b(1, 2) == 6);
  CHECK(a.data()[5] == 9);
  CHECK_THROWS_WITH(a(2, 0), mentions("index [2, 0] is outside [2, 3]"));
  CHECK_THROWS_AS(a(0), sg::Error);
  CHECK_THROWS_AS(a.item(), sg::Error);
  CHECK_THROWS_WITH(Ints({2, 2}, {1, 2, 3}), mentions("needs 4 values"));
}

TEST_CASE("impossible shapes are refused", "[tensor]") {
  CHECK_THROWS_WITH(Floats::zeros({Index{1} << 40, Index{1} << 40}), mentions("overflows"));
  CHECK_THROWS_WITH(Floats::zeros({2, -3}), mentions("negative"));
  CHECK_THROWS_WITH(Shape({1, 1, 1, 1, 1, 1, 1, 1, 1}), mentions("the limit is 8"));
}

TEST_CASE("a size that no memory holds is an error that names it", "[tensor]") {
  constexpr Index kLarge = Index{1} << 25;
  CHECK_THROWS_AS(Floats::zeros({kLarge, kLarge}), sg::Error);
  CHECK_THROWS_WITH(Floats::zeros({kLarge, kLarge}), mentions("4.5036e+06 GB for a tensor of [33554432, 33554432]"));
  CHECK_THROWS_WITH(sg::detail::List<char>(kLarge * kLarge), mentions("1.1259e+06 GB"));

  const sg::Parameters<float> params;
  CHECK_THROWS_WITH(sg::Linear(params / "wide", kLarge, kLarge), mentions("\"wide.weight\", of [33554432, 33554432]"));
  CHECK_THROWS_AS(sg::Lstm(params / "lstm", kLarge, kLarge), sg::Error);
  CHECK_THROWS_AS(sg::Embedding(params / "embed", kLarge, kLarge), sg::Error);
  CHECK(params.list().empty());

  const auto pairs = sg::compile([](Float x) {
    const Float square = sg::reshape(x, {-1, 1}) * x;
    return sg::sum(sg::exp(sg::reshape(square, {-1, 1}) * sg::reshape(square, {-1})));
  });
  CHECK_THROWS_WITH(pairs(Floats::zeros({4096})), mentions("GB for the values of a plan"));
  CHECK(pairs(Floats::zeros({2})).item() == 16);
}

TEST_CASE("lengths become a mask", "[tensor]") {
  CHECK(sg::mask_from_lengths({2, 0, 3}, 3) == mask_from({"110", "000", "111"}));
  CHECK_THROWS_WITH(sg::mask_from_lengths({4}, 3), mentions("length 4"));
}

TEST_CASE("Eigen views share a tensor's memory", "[tensor]") {
  Doubles tensor = Doubles::zeros({2, 2, 3});
  sg::as_matrix(tensor).row(3).setConstant(7);
  CHECK(tensor(1, 1, 2) == 7);
  check_close(sg::from_eigen(sg::as_matrix(tensor).bottomRows(2).transpose() * 2), {0, 14, 0, 14, 0, 14});
}
