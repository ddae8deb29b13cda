#include "support/expected_output.hpp"

#include "support/catch.hpp"

TEST_CASE("the docs' outputs are compared word by word, and to the digits shown", "[docs]") {
  using expected_output::matches;
  CHECK(matches("loss 0.123\n[1, 0]", "loss  0.12341 [0.99999994, -0]\r\n"));
  CHECK(matches("0.123 1.50e-03", "0.124 0.001507"));
  CHECK(matches("... takes 16 ... ms", "model.cpp:42: the layer takes 16\nfeatures, 3.5 ms"));
  CHECK(matches("... a ...", "a"));
  CHECK_FALSE(matches("0.123", "0.125"));
  CHECK_FALSE(matches("0.5", "0.6"));
  CHECK_FALSE(matches("0.5", "-0.5"));
  CHECK_FALSE(matches("0.5", "nan"));
  CHECK_FALSE(matches("1", "1.2"));
  CHECK_FALSE(matches("1000000", "1000001"));
  CHECK_FALSE(matches("float32", "float64"));
  CHECK_FALSE(matches("loss", "loss 1"));
  CHECK_FALSE(matches("... a ... b", "b a"));
  CHECK_FALSE(matches("a", ""));
}
