#include "support/support.hpp"

namespace {

struct DemandModel {
  sg::Parameters<double> params{1};
  sg::Lstm<double> lstm{params / "lstm", 2, 16};
  sg::Linear<double> head{params / "head", 16, 2};
  Doubles x = random_tensor({10, 10, 2}, 1);

  /// The work of a step under a mask, as a share of that with everything live.
  template <class F>
  double share(const F& f, const Bools& live) const {
    const auto step = sg::compile(f);
    step.backward(x, Bools::ones(live.shape()));
    const auto all = static_cast<double>(step.stats().flops);
    step.backward(x, live);
    CHECK(step.stats().plans == 1);
    params.clear_grads();
    return static_cast<double>(step.stats().flops) / all;
  }
};

bool about(double got, double want) { return std::abs(got - want) < 0.03; }

}  // namespace

TEST_CASE("a mask on the loss skips rows in the whole model", "[demand]") {
  const DemandModel m;
  const Bools four = mask_from({"0110010001"}).reshaped({10});
  const auto plain = [&](Real x, Flags live) { return sg::mse_loss(m.head(m.lstm(x).outputs), x, live); };
  CHECK(about(m.share(plain, four), 0.4));

  SECTION("through a final state, a sum over steps and a change of shape") {
    CHECK(
        about(m.share([&](Real x, Flags live) { return sg::sum(sg::masked(m.lstm(x).last[0].h, live)); }, four), 0.4));
    CHECK(about(
        m.share([&](Real x, Flags live) { return sg::sum(sg::masked(sg::cumsum(m.lstm(x).outputs, 1), live)); }, four),
        0.4));
    const auto flattened = [&](Real x, Flags live) {
      return sg::sum(sg::masked(sg::reshape(m.head(sg::reshape(m.lstm(x).outputs, {100, 16})), {10, 20}), live));
    };
    CHECK(about(m.share(flattened, four), 0.4));
  }
  SECTION("past a choice that depends on the model") {
    const auto chosen = [&](Real x, Flags live) {
      const Real y = m.head(m.lstm(x).outputs);
      return sg::sum(sg::masked(sg::where(y > 0, y, y * y), live));
    };
    CHECK(about(m.share(chosen, four), 0.4));
  }
  SECTION("but not past an op that mixes rows") {
    const auto mixed = [&](Real x, Flags live) {
      const Real y = m.lstm(x).outputs;
      return sg::sum(sg::masked(y - sg::mean(y, 0), live));
    };
    CHECK(m.share(mixed, four) > 0.95);
  }
}

TEST_CASE("demand widens to the last step that is needed, and makes no dead step", "[demand]") {
  const DemandModel m;
  const Bools third = mask_from(std::vector<std::string>(10, "0010000000"));
  const auto loss = [&](Real x, Flags live) { return sg::sum(sg::masked(m.lstm(x).outputs, live)); };
  // From a state of zeros the first step would cost less than the others.
  const auto from_ones = [&](Real x, Flags live) {
    auto state = m.lstm.initial_state({10});
    state[0].h = state[0].h + 1;
    return sg::sum(sg::masked(m.lstm(x, state).outputs, live));
  };
  CHECK(about(m.share(from_ones, third), 0.3));
  const auto whole =
      sg::compile([&](Real x) { return sg::sum(sg::select(m.lstm(x).outputs, 1, 2)); }, {.passes = sg::Passes::none()});
  check_close(sg::compile(loss)(m.x, third), whole(m.x));
}

TEST_CASE("NaN that no loss needs reaches no gradient", "[demand]") {
  sg::Parameters<double> params(1);
  const sg::Lstm lstm(params, 2, 3);
  const Bools live = sg::mask_from_lengths({3, 0, 1}, 4);
  const auto loss = [&](Real x, Flags mask) { return sg::mean(sg::masked(sg::cumsum(lstm(x).outputs, 1), mask)); };
  check_gradients(params, loss, poisoned(random_tensor({3, 4, 2}, 1), live), live);
}
