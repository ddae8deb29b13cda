#include "support/support.hpp"

TEST_CASE("a function takes trees", "[function]") {
  const auto weigh =
      sg::compile([](const std::vector<Real>& terms, std::pair<Real, Ids> scale, const sg::LstmState<double>& state) {
        Real total = sg::sum(state.h * state.c);
        for (const Real& term : terms) total += sg::sum(term) * scale.first * sg::cast<double>(scale.second);
        return total;
      });
  const Doubles two({2}, {1, 2});
  const auto state = std::tie(two, two);
  CHECK(weigh(std::vector{two, Doubles::ones({3})}, std::pair{2.0, 5}, state).item() == 65);
  CHECK(weigh(std::vector<Doubles>(), std::pair{2.0, 5}, state).item() == 5);

  const auto gradients = weigh.argument_gradients(std::vector{two}, std::pair{2.0, 5}, state).second;
  check_close(std::get<0>(gradients).at(0), {10, 10});
  check_close(std::get<0>(std::get<1>(gradients)), {15});
  check_close(std::get<1>(std::get<2>(gradients)), two);

  double total = 0;
  weigh.pin(std::vector{two}, std::pair{2.0, 5}, state)({two, 1.0, 1, two, two}, {total});
  CHECK(total == 8);

  const auto generic =
      sg::compile([](const auto& first, const auto& second) { return std::ssize(first) * 10.0 + sg::stack(second); });
  check_close(generic(std::vector{1.0}, std::vector{1.0, 2.0}), {11, 12});
  check_close(generic(std::vector{1.0, 1.0}, std::vector{2.0}), {22});
}

TEST_CASE("a state takes only the rows that are written, and of those only the finite ones", "[function]") {
  const sg::Parameters<float> params;
  const auto table = params.add_state("table", Floats::zeros({1000, 64}));
  const auto before = params.add_state("before", Floats::ones({1000, 64}));
  const auto write = sg::compile([&](Float rows, Flags which) { table.update(sg::masked(rows, which)); });
  Bools which = Bools::zeros({1000});
  which(7) = true;
  Floats rows = poisoned(Floats::ones({1000, 64}), which);
  write(rows, which);
  CHECK(write.stats().bytes < 1000 * 64);
  which(8) = true;
  rows(7, 0) = 5;
  write(rows, which);
  CHECK(write.stats().withheld_updates == 1);
  sg::compile([&] { table.update(before), before.update(table); })();
  CHECK(std::ranges::count(before.value(), 1) == 63);
  CHECK(before.value()(7, 0) == 5);
  CHECK(before.value()(8, 0) == 0);
  CHECK(table.value() == Floats::ones({1000, 64}));
}
