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
