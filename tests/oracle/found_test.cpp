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
  CHECK(fault_in(program) == std::string());
}

}  // namespace oracle
