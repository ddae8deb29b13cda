#include "skipgrad/detail/definitions.hpp"
#include "support/support.hpp"

TEST_CASE("masks that are equal by logic are one node", "[mask]") {
  sg::compile([](Flags first, Flags second) {
    using namespace sg::detail;
    const Mask a = as_mask(first);
    const Mask b = as_mask(second);
    CHECK((a & (a | b)) == a);
    CHECK(((a & b) | (a & ~b)) == a);
    CHECK((a & b) == (b & a));
    CHECK(implies(a & b, b));
    CHECK(!implies(a | b, b));
    CHECK(any_over(a & b, {2, 3}, {2}) == (a & any_over(b, {2, 3}, {2})));
  })(Bools::ones({2}), Bools::ones({2, 3}));
}

TEST_CASE("logic whose diagram would be exponential is still right", "[mask]") {
  constexpr Index kPairs = 40;
  const auto any_pair = sg::compile([](Flags flags) {
    std::vector<Flags> each;
    for (Index i = 0; i < 2 * kPairs; ++i) each.push_back(sg::select(flags, 0, i));
    Flags any = each[0] && each[kPairs];
    for (Index i = 1; i < kPairs; ++i) any = any || (each[i] && each[kPairs + i]);
    return any;
  });
  const Bools flags = random_mask({2 * kPairs, 50}, 1, 0.13);
  Bools want = Bools::zeros({50});
  for (Index i = 0; i < kPairs; ++i) {
    for (Index j = 0; j < 50; ++j) want(j) = want(j) || (flags(i, j) && flags(kPairs + i, j));
  }
  CHECK(any_pair(flags) == want);
}
