#include "support/support.hpp"

TEST_CASE("gates nest, under masks and inside a scan", "[ops][gates]") {
  const sg::Parameters<double> params(1);
  const sg::Linear outer(params / "outer", 2, 2);
  const sg::Linear inner(params / "inner", 2, 2);
  const sg::Linear other(params / "other", 2, 2);
  const Bools live = mask_from({"111", "011", "000"});
  const Doubles x = poisoned(random_tensor({3, 3, 2}, 1), live);
  const auto loss = [&](bool written_out) {
    return [&, written_out](Real in, Flags mask, Flags rows, Flags flag) {
      const auto body = [&](Real h, auto step) {
        const auto choose = [&](Real y) {
          return written_out ? sg::where(flag, inner(y), other(y))
                             : sg::cond(
                                   flag, [&] { return inner(y); }, [&] { return other(y); });
        };
        const auto branch = [&](Real y) { return sg::tanh(choose(outer(y))); };
        const Real sum = h + step.first;
        h = written_out ? sg::where(sg::unsqueeze(step.second, 1), branch(sum), sum)
                        : sg::gated(step.second, sum, branch);
        return std::pair{h, h};
      };
      return sg::mean(
          sg::square(sg::scan(sg::zeros<double>({3, 2}), std::pair{sg::masked(in, mask), rows}, body).second));
    };
  };
  const Bools some = mask_from({"101", "110", "111"});
  for (const bool flag : {false, true}) {
    check_gradients(params, loss(false), x, live, some, flag);
    check_close(sg::compile(loss(false))(x, live, some, flag), sg::compile(loss(true))(x, live, some, flag));
  }
  const auto step = sg::compile(loss(false));
  step.backward(x, live, mask_from({"000", "100", "111"}), true);  // open only at dead steps
  CHECK(take_gradients(params) == std::vector(6, kInfinity));
  step.backward(x, live, some, true);
  CHECK((inner.weight().grad() && !other.weight().grad()));
}

TEST_CASE("any pattern of 54 gates uses one plan, and costs what is open", "[ops][gates]") {
  const sg::Parameters<float> params(1);
  std::vector<sg::Linear<float>> blocks;
  while (blocks.size() < 54) blocks.emplace_back(params / std::to_string(blocks.size()), 32, 32);
  const auto step = sg::compile([&](Float x, Flags gates) {
    for (int i = 0; i < 54; ++i)
      x = sg::gated(sg::select(gates, 0, i), x, [&](Float in) { return in + blocks[i](in) * 0.1; });
    return sg::mean(x);
  });
  const Floats x = random_tensor<float>({8, 32}, 1);
  step.backward(x, Bools::ones({54}));
  const auto all = static_cast<double>(step.stats().flops);
  for (int seed = 0; seed < 5; ++seed) {
    params.clear_grads();
    const Bools gates = random_mask({54}, seed, 0.2 * seed);
    step.backward(x, gates);
    for (int i = 0; i < 54; ++i) CHECK(blocks[i].weight().grad().has_value() == gates(i));
    CHECK(std::abs(static_cast<double>(step.stats().flops) / all -
                   static_cast<double>(std::ranges::count(gates, true)) / 54) < 0.02);
  }
  CHECK(step.stats().plans == 1);
}

TEST_CASE("gate_gradient keeps the forward pass whole, and skips closed rows through an LSTM", "[ops][gates]") {
  const sg::Parameters<double> params(1);
  const sg::Lstm lstm(params, 2, 16);
  const Doubles x = random_tensor({10, 4, 2}, 1);
  const Bools one = mask_from({"0001000000"}).reshaped({10});
  const auto gated =
      sg::compile([&](Real in, Flags keep) { return sg::sum(sg::gate_gradient(lstm(in).outputs, keep)); });
  const Doubles whole = gated(x, one);
  const Index forward = gated.stats().flops;
  gated.backward(x, Bools::ones({10}));
  const Index backward = gated.stats().flops - forward;
  params.clear_grads();

  CHECK(gated.backward(x, one) == whole);
  CHECK(gated.stats().flops - forward < backward / 9);
  const auto gradients = take_gradients(params);
  sg::compile([&](Real in, Flags keep) { return sg::sum(sg::masked(lstm(in).outputs, keep)); }).backward(x, one);
  check_close(gradients, take_gradients(params));
  gated.backward(x, Bools::zeros({10}));
  CHECK(take_gradients(params) == std::vector(4, kInfinity));
}

TEST_CASE("scale_gradient changes the gradient alone", "[ops][gates]") {
  const sg::Parameters<double> params;
  const auto w = params.add("w", Doubles::scalar(3));
  CHECK(sg::compile([&](Real factor) { return sg::scale_gradient(w * 2, -factor); }).backward(0.25).item() == 6);
  CHECK(w.grad() == Doubles::scalar(-0.5));
}

TEST_CASE("frozen parameters, and those outside a view, get no gradient and cost none", "[ops][gates]") {
  const sg::Parameters<double> params(1);
  const sg::Linear generator(params / "generator", 8, 8);
  const sg::Linear critic(params / "critic", 8, 8);
  const auto step = sg::compile([&](Real x) { return sg::mean(critic(generator(x))); });
  const Doubles x = random_tensor({4, 8}, 1);
  step.backward(x);
  const Index all = step.stats().flops;
  const auto wanted = generator.weight().grad();
  params.clear_grads();

  step.backward({.only = params / "generator"}, x);
  CHECK((generator.weight().grad() == wanted && !critic.weight().grad()));
  CHECK(step.stats().flops <= all - 2 * 4 * 8 * 8);
  params.clear_grads();
  (params / "generator").freeze();
  step.backward(x);
  CHECK((!generator.weight().grad() && critic.weight().grad()));
  CHECK(step.stats().flops <= all - 4 * 4 * 8 * 8);
  params.unfreeze();
  step.backward(x);
  CHECK(generator.weight().grad() == wanted);
  CHECK(step.stats().traces == 1);
}
