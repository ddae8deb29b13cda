#include "support/support.hpp"

namespace recomputing {
namespace {

struct Run {
  std::vector<double> numbers;  // the loss, the gradients and a state
  sg::Stats stats;
};

using Model = std::function<Real(const sg::Parameters<double>&, const sg::State<double>&, const Real&)>;

Run run(const Model& model, Index steps, int length) {
  const sg::Parameters<double> params(1);
  const auto seen = params.add_state("seen", Doubles::scalar(1));
  const auto step = sg::compile(
      [&](const Real& x, const Flags& live) { return sg::mean(sg::square(model(params, seen, sg::masked(x, live)))); });
  const Bools live = sg::mask_from_lengths(std::vector{length, length / 2, 0, length}, steps);
  const double loss = step.backward(poisoned(random_tensor({4, steps, 16}, 2), live), live).item();
  Run result{take_gradients(params), step.stats()};
  result.numbers.insert(result.numbers.end(), {loss, seen.value().item()});
  return result;
}

TEST_CASE("recomputed blocks give the same numbers in less memory, and still skip", "[recompute]") {
  const auto blocks = [](bool again) {
    return [=](const sg::Parameters<double>& params, const sg::State<double>& seen, Real x) {
      for (int i = 0; i < 12; ++i) {
        const auto block = [&, own = params / std::to_string(i)](const Real& in) {
          seen.update(seen + sg::mean(in));
          return in + sg::Linear(own / "down", 128, 16)(sg::dropout(sg::gelu(sg::Linear(own / "up", 16, 128)(in))));
        };
        x = again ? sg::recompute(block)(x) : block(x);
      }
      return x;
    };
  };
  const Run kept = run(blocks(false), 200, 200);
  const Run again = run(blocks(true), 200, 200);
  check_close(again.numbers, kept.numbers);
  CHECK(again.stats.memory_bytes < kept.stats.memory_bytes / 3);
  CHECK(run(blocks(true), 200, 20).stats.flops < again.stats.flops / 5);
}

TEST_CASE("a loop that keeps few carries gives the same numbers in less memory, and still skips", "[recompute][scan]") {
  const bool reverse = GENERATE(false, true);
  const auto loop = [&](Index every) {
    return [=](const sg::Parameters<double>& params, const sg::State<double>& seen, const Real& x) {
      const sg::LstmCell cell(params, 16, 64);
      const auto body = [&](const sg::LstmState<double>& state, const Real& step) {
        seen.update(sg::sum(step));
        const auto next = cell(sg::dropout(step), state);
        return std::pair{next, sg::mean(next.h, -1)};
      };
      return sg::scan(cell.initial_state({4}), x, body, {.reverse = reverse, .keep_every = every}).second;
    };
  };
  const Run kept = run(loop(0), 1000, 1000);
  const Run again = run(loop(30), 1000, 1000);
  check_close(again.numbers, kept.numbers);
  CHECK(again.stats.memory_bytes < kept.stats.memory_bytes / 4);
  CHECK(run(loop(30), 1000, 100).stats.flops < again.stats.flops / 5);
}

TEST_CASE("there is a gradient between the results of a recomputed block", "[recompute][gradients]") {
  const sg::Parameters<double> params;
  const auto x = params.add("x", random_tensor({2, 3}, 1));
  const auto block = [](Real in) {
    const Real hidden = sg::tanh(sg::exp(in));
    return std::pair{hidden, sg::square(sg::sin(hidden))};
  };
  const auto run = [&](const auto& f) {
    const auto loss = sg::compile([&] {
                        const auto [hidden, y] = f(x);
                        return sg::sum(sg::grad(y, hidden) * y);
                      }).backward();
    std::vector<double> all = take_gradients(params);
    all.push_back(loss.item());
    return all;
  };
  check_close(run(sg::recompute(block)), run(block));
}

TEST_CASE("a loop without inputs may end within a chunk", "[recompute][scan]") {
  const auto loop = [](Index every, bool reverse) {
    return [=](const sg::Parameters<double>& params, const sg::State<double>&, const Real& x) {
      const sg::Linear field(params, 16, 16);
      const auto body = [&](const Real& y) { return std::pair{y + sg::tanh(field(y)), y}; };
      const auto [last, all] = sg::scan(x, 7, body, {.axis = -2, .reverse = reverse, .keep_every = every});
      return last + sg::select(all, -2, 1) + sg::sum(all, -2);
    };
  };
  for (const bool reverse : {false, true})
    check_close(run(loop(3, reverse), 5, 4).numbers, run(loop(0, reverse), 5, 4).numbers);
}

}  // namespace
}  // namespace recomputing
