// Faults that the oracle found, as programs of its own.

#include "oracle/compare.hpp"
#include "support/catch.hpp"

namespace oracle {

TEST_CASE("scaled attention over no positions gives a live query a live 0", "[oracle]") {
  const Program program{
      .inputs = {{.shape = {1, 2}, .learned = true, .name = 0}, {.shape = {0, 2}, .learned = true, .name = 1}},
      .statements = {{"scaled_attention", {0, 1, 1}, {0, 0}, {}, {2, 3}}},
      .outputs = {{2, true, true}},
      .names = 4};
  CHECK_THAT(fault_in(program), Catch::Matchers::Equals(""));
}

TEST_CASE("convolution leaves out a hole opposite a weight that is not finite", "[oracle]") {
  const int groups = GENERATE(1, 2);
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    const Program program{
        .inputs = {{.shape = {2, 6, 2}, .learned = true, .name = 0, .seed = seed + 100},
                   {.type = Type::flags, .shape = {2, 6, 2}, .bound = 60, .name = 1, .seed = seed + 200},
                   {.shape = {2, 2 / groups, 2}, .learned = true, .spiked = true, .name = 2, .seed = seed}},
        .statements = {{"masked", {0, 1}, {}, {}, {3}},
                       {"convolve", {3, 2}, {groups, 1, 1, 0, 0}, {}, {4}},
                       {"keep_finite", {4}, {}, {}, {5}}},
        .outputs = {{5, true, true}},
        .names = 6};
    CHECK_THAT(fault_in(program), Catch::Matchers::Equals(""));
  }
}

}  // namespace oracle
