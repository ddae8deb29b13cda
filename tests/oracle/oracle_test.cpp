// Random programs, held against a naive interpreter of docs/masks.md that shares no code with the library.

#include "oracle/shrink.hpp"
#include "support/catch.hpp"
#include "support/seeds.hpp"

namespace oracle {
namespace {

/// Empty if the library is right about this seed's program, and otherwise a small program on which it is wrong.
std::string report_on(std::uint64_t seed) {
  for (Dice dice(seed);;) {
    const Program program = Builder(all_ops(), dice.bits()).build();
    try {
      if (fault_in(program).empty()) return "";
    } catch (const Unsettled&) {
      continue;  // only the whole program shows that its gradients are ill-conditioned
    }
    const Program small = shrunk(program);
    return fault_in(small) + listing(small);
  }
}

}  // namespace

TEST_CASE("random programs mean what the docs say", "[programs][oracle]") {
  for_each_seed([](std::uint64_t seed) {
    CAPTURE(seed);
    const std::string report = report_on(seed);
    INFO(report);
    CHECK(report.empty());
  });
}

}  // namespace oracle
