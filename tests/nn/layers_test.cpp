#include "support/naive.hpp"

TEST_CASE("Conv2d matches its definition, with strides, padding, dilation and groups", "[layers]") {
  const sg::Parameters<double> params(1);
  const sg::Conv2d conv(params, 4, 6, {3, 2}, {.stride = {2, 1}, .padding = {1, 2}, .dilation = {1, 2}, .groups = 2});
  const auto x = params.add_normal("x", {2, 5, 4, 4});
  const Doubles in = x.value();
  const Doubles weight = params.at("weight").value();
  const naive::Array want = naive::generate({2, 3, 6, 6}, [&](const naive::At& at) {
    double total = params.at("bias").value()(at[3]);
    naive::generate({2, 3, 2}, [&](const naive::At& tap) {
      const Index row = at[1] * 2 - 1 + tap[1];
      const Index column = at[2] - 2 + 2 * tap[2];
      if (row >= 0 && row < 5 && column >= 0 && column < 4)
        total += weight(at[3], tap[0], tap[1], tap[2]) * in(at[0], row, column, at[3] / 3 * 2 + tap[0]);
      return 0;
    });
    return total;
  });
  std::vector<double> values(want.entries.size());
  std::ranges::transform(want.entries, values.begin(), [](naive::Entry entry) { return entry.value_or(kNan); });
  check_close(sg::compile([&] { return conv(x); })(), values);
  check_gradients(params, [&] {
    return sg::sum(sg::max_pool2d(sg::tanh(conv(x)), 2)) +
           sg::sum(sg::square(sg::avg_pool2d(x, 3, {.stride = 2, .padding = 1})));
  });
}

TEST_CASE("sliding windows give a padded sequence what they give it alone", "[layers]") {
  const sg::Parameters<double> params(1);
  const sg::Conv1d same(params / "same", 2, 3, 3, {.padding = 1});
  const sg::Conv1d valid(params / "valid", 3, 3, 2, {.stride = 2});
  const sg::Conv1d wide(params / "wide", 3, 2, 2, {.padding = 1});
  const auto loss = [&](Real x, Flags live) {
    const Real y = valid(same(sg::masked(x, live)));
    return sg::mean(sg::max_pool1d(y, 3, {.stride = 1, .padding = 1})) + sg::mean(sg::avg_pool1d(y, 2));
  };
  const Doubles x = random_tensor({2, 12, 2}, 1);
  const Bools live = sg::mask_from_lengths({7, 0}, 12);
  check_close(sg::compile(loss)(poisoned(x, live), live),
              sg::compile(loss)(Doubles({1, 7, 2}, std::vector(x.begin(), x.begin() + 14)), Bools::ones({1, 7})));
  check_gradients(params, loss, poisoned(x, live), live);
  CHECK(sg::compile([&](Real in, Flags mask) { return sg::mask_of(wide(same(sg::masked(in, mask))), 2); })(x, live) ==
        sg::mask_from_lengths({8, 0}, 13));
}

TEST_CASE("LayerNorm and BatchNorm see live entries only", "[layers]") {
  const sg::Parameters<double> params(1);
  const sg::LayerNorm layer(params / "layer", 2, {.eps = 0});
  const sg::BatchNorm batch(params / "batch", 2, {.eps = 0, .momentum = 0.5});
  const Doubles x({3, 2}, {1, 10, kNan, kNan, 3, 30});
  const Bools live({3}, {true, false, true});
  const auto run = sg::compile([&](Real in, Flags mask) {
    return std::pair{layer(sg::masked(in, mask)), batch(sg::masked(in, mask))};
  });
  const auto [by_row, by_column] = run({.mode = sg::Mode::training}, x, live);
  check_close(by_row, {-1, 1, 0, 0, -1, 1});
  check_close(by_column, {-1, -1, 0, 0, 1, 1});
  run({.mode = sg::Mode::training}, x, Bools::zeros({3}));
  check_close(params.state("batch.running_mean").value(), {1, 10});
  check_close(params.state("batch.running_var").value(), {1.5, 100.5});
  CHECK(params.state<int>("batch.num_batches_tracked").value().item() == 1);
  check_close(run(x, live).second, {0, 0, 0, 0, 2 / std::sqrt(1.5), 20 / std::sqrt(100.5)});

  const sg::LayerNorm wide_layer(params / "wide_layer", 11);
  const sg::BatchNorm wide_batch(params / "wide_batch", 11);
  for (const int axes : {2, 3}) {
    const auto step = sg::compile(
        [&](Real in, Flags mask) { return sg::sum(sg::sigmoid(wide_batch(wide_layer(sg::masked(in, mask))))); });
    CHECK(sg::gradient_check(step, params, random_tensor({4, 3, 11}, 1), random_mask(Shape{4, 3, 11}.before(axes), 2)));
  }
}

TEST_CASE("cross-entropy smooths over possible classes, and checks live ids only", "[layers]") {
  const sg::Parameters<double> params;
  const auto scores = params.add("scores", Doubles({2, 3}, {std::log(3.0), 0, -kInfinity, 0, 0, 0}));
  const auto step = sg::compile(
      [&](Ids targets, Flags live) { return sg::cross_entropy(scores, targets, {.label_smoothing = 0.2}, live); });
  check_close(step.backward(Ints({2}, {0, -100}), Bools({2}, {true, false})),
              {-0.9 * std::log(0.75) - 0.1 * std::log(0.25)});
  CHECK_THROWS_WITH(step.backward(Ints({2}, {0, 3}), Bools::ones({2})), mentions("class 3 is outside 0 to 2"));
  check_close(scores.grad().value(), {-0.15, 0.15, 0, 0, 0, 0});
}

TEST_CASE("an embedding's gradient follows its ids, and lazy Adam touches only their rows", "[layers]") {
  const sg::Parameters<double> params(1);
  const sg::Embedding embed(params, 1000, 2);
  const auto step = sg::compile([&](Ids ids, Flags live) { return sg::sum(embed(sg::masked(ids, live))); });
  sg::Adam adam(params, {.learning_rate = 1, .eps = 0, .lazy = true});
  Doubles want = embed.weight().value();
  step.backward(Ints({3}, {7, 7, 5000}), Bools({3}, {true, true, false}));
  CHECK(step.stats().memory_bytes < 1000 * 2 * 8);
  CHECK_THROWS_WITH(step.backward(Ints({3}, {1, 1000, 1}), Bools::ones({3})), mentions("id 1000 is outside 0 to 999"));
  CHECK(embed.weight().grad().value()(7, 1) == 2);
  adam.step();
  step.backward(Ints({3}, {9, 9, 9}), Bools::ones({3}));
  CHECK(embed.weight().grad().value()(7, 1) == 0);
  adam.step();
  for (const int column : {0, 1}) {
    want(7, column) -= 1;
    want(9, column) -= 0.1 / 0.19 / std::sqrt(0.001 / 0.001999);
  }
  check_close(embed.weight().value(), want);
}

TEST_CASE("tied weights add their gradients", "[layers]") {
  const sg::Parameters<double> params(1);
  const sg::Embedding embed(params, 5, 3);
  const sg::Linear head(embed.weight());
  check_gradients(
      params,
      [&](Ids ids) { return sg::cross_entropy(head(embed(ids) + sg::embedding(ids, embed.weight() * 2)), ids); },
      Ints({2, 2}, {1, 4, 1, 0}));
}

TEST_CASE("keys and values of other widths have projections of their own", "[layers]") {
  const sg::Parameters<double> params(1);
  const sg::MultiheadAttention attention(params, 4, 2, {.bias = false, .kdim = 3, .vdim = 5});
  const auto [context, written_out] = sg::compile([&](Real q, Real k, Real v) {
    const Real heads = sg::scaled_dot_product_attention(sg::linear(q, params.at("q_proj_weight")),
                                                        sg::linear(k, params.at("k_proj_weight")),
                                                        sg::linear(v, params.at("v_proj_weight")), {.heads = 2})
                           .context;
    return std::pair{attention(q, k, v).context, sg::linear(heads, params.at("out_proj.weight"))};
  })(random_tensor({2, 3, 4}, 1), random_tensor({2, 6, 3}, 2), random_tensor({2, 6, 5}, 3));
  check_close(context, written_out);
}
