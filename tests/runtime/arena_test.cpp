#include "skipgrad/runtime/arena.hpp"
#include "skipgrad/detail/cpu/offsets.hpp"
#include "skipgrad/detail/cpu/ops/packed.hpp"
#include "support/support.hpp"

TEST_CASE("reservations that are in use together never overlap, and others share", "[arena]") {
  sg::Random random(1);
  sg::detail::List<sg::detail::Reservation> all;
  Index total = 0;
  for (int i = 0; i < 300; ++i) {
    const auto first = static_cast<int>(random.below(200));
    all.push_back({random.below(5000), first, first + static_cast<int>(random.below(20))});
    total += all.back().bytes;
  }
  const Index size = sg::detail::plan_memory(all, 220, true);
  int clashes = 0;
  for (const auto& a : all) {
    CHECK(a.offset + a.bytes <= size);
    for (const auto& b : all) {
      clashes += &a != &b && a.first <= b.last && b.first <= a.last && a.offset < b.offset + b.bytes &&
                 b.offset < a.offset + a.bytes;
    }
  }
  CHECK(clashes == 0);
  CHECK(size < total / 5);
}

TEST_CASE("sizes that would overflow an offset or a row's id are errors", "[arena]") {
  sg::detail::List<sg::detail::Reservation> all(200, {Index{1} << 56, 0, 1});
  CHECK_THROWS_WITH(sg::detail::plan_memory(all, 1, true), mentions("out of memory"));
  CHECK_THROWS_WITH(sg::detail::Layout::bytes(65536, 32768), mentions("65536 steps of 32768 rows"));
}
