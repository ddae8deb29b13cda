// What a plan keeps of the parameters must follow every way of writing them.

#include <skipgrad/io.hpp>

#include "support/support.hpp"

TEST_CASE("a call sees the parameters as they are, however they were written", "[kept]") {
  const ScratchFolder folder;
  const auto model_of = [](const sg::Parameters<double>& p) {
    return [lstm = sg::Lstm(p / "lstm", 3, 5), conv = sg::Conv1d(p / "conv", 5, 2, 2)](Real x, Flags open) {
      return sg::mean(sg::cond(
          open, [&] { return conv(lstm(x).outputs); }, [&] { return sg::slice(sg::slice(x, 1, 1), 2, 1); }));
    };
  };
  const sg::Parameters<double> params(1);
  const sg::Parameters<double> other(2);
  const auto model = model_of(params);
  model_of(other);
  const Doubles x = random_tensor({2, 4, 3}, 1);
  const auto keeping = sg::compile(model);
  const auto afresh = sg::compile(model, {.passes = {.keep = false}});
  sg::Pinned pinned = keeping.pin(x, true);
  sg::Adam adam(params);
  sg::save(folder / "first", params, adam);
  sg::save_weights(folder / "other", other);

  const std::vector<std::function<void()>> writes{[] {},
                                                  [&] { afresh.backward(x, true), adam.step(); },
                                                  [&] {
                                                    params.at("conv.weight").assign(random_tensor({2, 5, 2}, 3));
                                                  },
                                                  [&] { sg::load_weights(folder / "other", params); },
                                                  [&] { sg::load(folder / "first", params, adam); },
                                                  [&] { sg::blend_parameters(other, params, 0.5); },
                                                  [&] { sg::copy_parameters(other, params); }};
  double last = 0;
  for (const auto& write : writes) {
    write();
    const double want = afresh(x, true).item();
    CHECK(want != std::exchange(last, want));
    for (const bool open : {false, true, true}) {
      double got = 0;
      pinned({x, open}, {got});
      CHECK(keeping(x, open).item() == got);
      CHECK(got == afresh(x, open).item());
    }
    CHECK(keeping.stats().bytes < afresh.stats().bytes);
  }
  CHECK(sg::gradient_check(keeping, params, x, true));
  CHECK(keeping(x, true).item() == last);

  const auto accumulated = [&](const auto& step) {
    for (const double shift : {0.0, 0.0, 1.0}) {
      params.at("lstm.weight_hh_l0").assign(random_tensor({20, 5}, 4, shift - 1, shift));
      step.accumulate(x, true);
      step.accumulate(x, true);
    }
    return take_gradients(params);
  };
  check_close(accumulated(keeping), accumulated(afresh), 0);
}
