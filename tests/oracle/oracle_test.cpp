// Random programs, held against a naive interpreter of docs/reference/masks.md. It shares no code with the library.

#include "oracle/shrink.hpp"
#include "support/catch.hpp"
#include "support/seeds.hpp"

namespace oracle {
namespace {

/// Empty if the library is right about this seed's program, and otherwise a small program on which it is wrong.
std::string report_on(std::uint64_t seed, bool with_gradients, Refusals& refusals) {
  for (Dice dice(seed);;) {
    const Program program = Builder(all_ops(), dice.bits(), with_gradients).build();
    bool derives = false;
    for_each_statement(program.statements, [&](const Statement& s) {
      derives = derives || s.op == "derivative" || s.op == "parameter_gradient";
    });
    if (derives != with_gradients) continue;
    try {
      const std::string verdict = verdict_on(program);
      refusals.count(is_refusal(verdict));
      if (verdict.empty() || is_refusal(verdict)) return "";
    } catch (const Unsettled&) {
      continue;  // only the whole program shows that its gradients are ill-conditioned
    }
    const Program small = shrunk(program);
    return fault_in(small) + listing(small);
  }
}

}  // namespace

void check_programs(bool with_gradients) {
  Refusals refusals;
  for_each_seed([&](std::uint64_t seed) {
    CAPTURE(seed);
    const std::string report = report_on(seed, with_gradients, refusals);
    INFO(report);
    CHECK(report.empty());
  });
  CHECK(refusals.are_rare());
}

TEST_CASE("random programs mean what the docs say", "[programs][oracle]") { check_programs(false); }

TEST_CASE("random programs with gradients in them mean what the docs say", "[programs][oracle][gradients]") {
  check_programs(true);
}

}  // namespace oracle
