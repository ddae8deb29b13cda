#include "support/support.hpp"

TEST_CASE("the fused LSTM cell matches its formula", "[recurrent]") {
  const sg::Parameters<double> params(1);
  const sg::LstmCell cell(params, 3, 11);
  const auto h = params.add_normal("h", {4, 11});
  const auto c = params.add_normal("c", {4, 11});
  const Bools live({4}, {true, false, true, true});
  const Doubles x = poisoned(random_tensor({4, 3}, 1), live);
  const auto fused = [&](Real in, Flags mask) {
    const auto next = cell(sg::masked(in, mask), {h, c});
    return sg::sum(next.h + sg::square(next.c));
  };
  const auto written_out = [&](Real in, Flags mask) {
    const auto gate = sg::chunk(sg::linear(sg::masked(in, mask), params.at("weight_ih"), params.at("bias_ih")) +
                                    sg::linear(h, params.at("weight_hh"), params.at("bias_hh")),
                                4, -1);
    const Real next = sg::sigmoid(gate[1]) * c + sg::sigmoid(gate[0]) * sg::tanh(gate[2]);
    return sg::sum(sg::sigmoid(gate[3]) * sg::tanh(next) + sg::square(next));
  };
  const Doubles want = sg::compile(written_out).backward(x, live);
  const auto gradients = take_gradients(params);
  check_close(sg::compile(fused).backward(x, live), want);
  check_close(take_gradients(params), gradients);
}

TEMPLATE_TEST_CASE("a stacked bidirectional layer gives each ragged row what it would get alone", "[recurrent]",
                   sg::Lstm<double>, sg::Gru<double>, sg::LayerNormLstm<double>) {
  const sg::Parameters<double> params(1);
  const TestType layer(params, 2, 3, {.layers = 2, .bidirectional = true});
  const Bools live = mask_from({"1111", "0000", "0101", "1000"});
  const Doubles x = poisoned(random_tensor({4, 4, 2}, 1), live);
  const auto run = sg::compile([&](Real in, Flags mask) {
    const auto [outputs, last] = layer(sg::masked(in, mask));
    return std::pair{sg::sum(outputs, 1), last[3].h};
  });
  const auto [sums, last] = run(x, live);
  for (Index row = 0; row < 4; ++row) {
    std::vector<double> steps(x.data() + row * 8, x.data() + row * 8 + 8);
    std::erase_if(steps, [](double value) { return std::isnan(value); });
    const Index length = std::ssize(steps) / 2;
    const auto [own_sum, own_last] = run(Doubles({1, length, 2}, steps), Bools::ones({1, length}));
    check_close(std::span(sums.data() + row * 6, 6), own_sum);
    check_close(std::span(last.data() + row * 3, 3), own_last);
  }
  const auto loss = [&](Real in, Flags mask) {
    const auto [outputs, state] = layer(sg::masked(in, mask));
    return sg::mean(sg::square(outputs)) + sg::sum(state[1].h);
  };
  check_gradients(params, loss, x, live);
}

TEMPLATE_TEST_CASE("a layer advanced a step at a time gives what its scan gives", "[recurrent]", sg::Lstm<double>,
                   sg::Gru<double>) {
  const sg::Parameters<double> params(1);
  const TestType layer(params, 2, 3, {.layers = 2});
  const Bools live = mask_from({"111", "000", "101"});
  const auto [scanned, stepped] = sg::compile([&](Real in, Flags mask) {
    const Real x = sg::masked(in, mask);
    auto state = layer.initial_state({3});
    std::vector<Real> outputs(3);
    for (int t = 0; t < 3; ++t) std::tie(outputs[t], state) = layer.step(sg::select(x, 1, t), state).fields();
    return std::pair{layer(x), typename TestType::Result{sg::stack(outputs, 1), state}};
  })(poisoned(random_tensor({3, 3, 2}, 1), live), live);
  CHECK(scanned == stepped);
}

TEST_CASE("a projected LSTM feeds back and hands out its projection", "[recurrent]") {
  const sg::Parameters<double> params(1);
  const sg::Lstm lstm(params, 2, 4, {.bias = false, .proj_size = 3});
  CHECK(params.at("weight_hh_l0").shape() == Shape{16, 3});
  const auto [outputs, written_out] = sg::compile([&](Real x) {
    Real h = sg::zeros<double>({2, 3});
    Real c = sg::zeros<double>({2, 4});
    std::vector<Real> all;
    for (int t = 0; t < 3; ++t) {
      const auto gate = sg::chunk(
          sg::linear(sg::select(x, 1, t), params.at("weight_ih_l0")) + sg::linear(h, params.at("weight_hh_l0")), 4, -1);
      c = sg::sigmoid(gate[1]) * c + sg::sigmoid(gate[0]) * sg::tanh(gate[2]);
      h = all.emplace_back(sg::linear(sg::sigmoid(gate[3]) * sg::tanh(c), params.at("weight_hr_l0")));
    }
    return std::pair{lstm(x).outputs, sg::stack(all, 1)};
  })(random_tensor({2, 3, 2}, 1));
  check_close(outputs, written_out);
  CHECK_THROWS_WITH(sg::Gru(params / "gru", 2, 4, {.proj_size = 3}), mentions("only Lstm and LstmCell"));
  CHECK_THROWS_WITH(sg::Lstm(params / "wide", 2, 4, {.proj_size = 4}), mentions("less than the 4 hidden units"));
}
