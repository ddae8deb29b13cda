// The right value for each kind of fault that padding, loops, gates and gradient rules have had.

#include <unistd.h>

#include "support/support.hpp"

namespace {

/// [1, steps, 1], dead where it is NaN. Dead entries of the result are -1.
template <class Layer>
Doubles along_one_sequence(const Layer& layer, const std::vector<double>& values) {
  const auto f =
      sg::compile([&](Real x) { return sg::unmask(layer(sg::masked(x, sg::squeeze(x < HUGE_VAL, -1))), -1); });
  return f(Doubles({1, std::ssize(values), 1}, values));
}

sg::Conv1d<double> summing(Index kernel, sg::ConvOptions<Index> options) {
  const sg::Parameters<double> params;
  options.bias = false;
  sg::Conv1d<double> layer(params, 1, 1, kernel, options);
  params.at("weight").assign(Doubles::ones({1, 1, kernel}));
  return layer;
}

std::string standard_error_of(const std::function<void()>& f) {
  const ScratchFolder folder;
  std::FILE* file = std::fopen((folder / "errors").string().c_str(), "wb");
  const int saved = dup(STDERR_FILENO);
  dup2(fileno(file), STDERR_FILENO);
  f();
  dup2(saved, STDERR_FILENO);
  close(saved);
  std::fclose(file);
  return read_file(folder / "errors");
}

}  // namespace

TEST_CASE("a mask means the same however large its formula is", "[padding]") {
  for (const int terms : {0, 2, 5, 40}) {
    CAPTURE(terms);
    const auto f = sg::compile([&](Real x, Flags live, Flags memory, Flags always) {
      Real queries = sg::masked(x, live);
      for (int i = 0; i < terms; ++i)
        queries = sg::masked(queries, sg::select(always, 0, 2 * i) || sg::select(always, 0, 2 * i + 1));
      const Real keys = sg::masked(queries, memory);
      const Real centred = keys - sg::mean(keys, 1, true);
      return sg::live_count(sg::scaled_dot_product_attention(queries, centred, keys).context, {1, 2});
    });
    check_close(
        f(Doubles::ones({2, 4, 1}), mask_from({"1100", "0111"}), mask_from({"1111", "0000"}), Bools::ones({80, 2, 4})),
        {2, 3});
  }
}

TEST_CASE("windows start at a sequence's first live step, and keep its holes", "[padding]") {
  check_close(along_one_sequence(summing(3, {.padding = 2}), {kNan, kNan, 1, 2, 3}), {-1, -1, 1, 3, 6, 5, 3});
  check_close(along_one_sequence(summing(2, {.stride = 2}), {kNan, 1, 2, 3, 4, 5, kNan, kNan}), {3, 7, -1, -1});
  check_close(along_one_sequence(summing(3, {.padding = 1}), {1, kNan, 2, kNan}), {1, 3, 2, -1});
  check_close(along_one_sequence(summing(2, {.dilation = 2, .causal = true}), {kNan, 1, 2, 4, kNan}),
              {-1, 1, 2, 5, -1});
  const auto average = [](const Real& x) { return sg::avg_pool1d(x, 3, {.stride = 1, .padding = 1}); };
  check_close(along_one_sequence(average, {kNan, 3, 3, kNan, 3, kNan}), {-1, 2, 3, 3, 1.5, -1});
  const auto running_max = [](const Real& x) { return sg::max_pool1d(x, 2, {.stride = 1, .causal = true}); };
  check_close(along_one_sequence(running_max, {-5, -7, kNan, kNan, -9, kNan}), {-5, -5, -7, -1, -9, -1});
  const auto pad = [](const Real& x) { return sg::pad(x, 1, 1, 2, 7); };
  check_close(along_one_sequence(pad, {kNan, 1, kNan, 2, kNan}), {-1, 7, 1, -1, 2, 7, 7, -1});
  CHECK_THROWS_AS(along_one_sequence(summing(3, {.padding = 1, .causal = true}), {1, 2, 3}), sg::Error);
}

TEST_CASE("a dead entry is left out opposite an infinity", "[padding]") {
  const sg::Parameters<double> params;
  const auto a = params.add("a", Doubles({2, 2}, {2, 9, 1, 1}));
  const auto b = params.add("b", Doubles({2, 2}, {1, 3, kInfinity, 5}));
  for (const bool batched : {false, true}) {
    const auto f = sg::compile([&](Flags live, Flags counted) {
      const Real right = batched ? sg::unsqueeze(b, 0) : Real(b);
      const Real y = sg::reshape(sg::matmul(sg::masked(a, live), right), {2, 2});
      return std::pair{sg::sum(sg::masked(y, counted)), y};
    });
    check_close(f.backward(mask_from({"10", "11"}), mask_from({"11", "01"})).second, {2, 6, kInfinity, 8});
    check_close(take_gradients(params), {4, 0, 3, 5, 2, 3, 0, 1});
  }
}

TEST_CASE("under a mask on the loss alone, causal layers keep NaN in later steps out of the gradients", "[padding]") {
  const sg::Parameters<double> params(1);
  const sg::Linear<double> first(params / "first", 2, 2);
  const sg::MultiheadAttention<double> attention(params / "attention", 2, 1, {.causal = true});
  const sg::Conv1d<double> conv(params / "conv", 2, 2, 2, {.causal = true});
  const auto step = sg::compile(
      [&](Real x, Flags live) {
        const Real mixed = sg::avg_pool1d(conv(attention(first(x)).context), 2, {.stride = 1, .causal = true});
        return sg::mean(sg::masked(mixed, live));
      },
      {.print_warnings = false});
  const Bools live = mask_from({"1110", "1000"});
  const Doubles x = random_tensor({2, 4, 2}, 1);
  const Doubles loss = step.backward(x, live);
  const std::vector<double> clean = take_gradients(params);
  check_close(step.backward(poisoned(x, live), live), loss);
  check_close(take_gradients(params), clean);
}

TEST_CASE("scatter_add sends no gradient from a dead entry", "[padding]") {
  const sg::Parameters<double> params;
  const auto source = params.add("source", Doubles({2, 1}, {4, -1}));
  const auto step = sg::compile([&](Flags live) {
    return sg::sum(
        sg::masked(sg::scatter_add(sg::zeros<double>({2, 2}), 1, sg::zeros<int>({2, 1}), sg::sqrt(source)), live));
  });
  for (const Bools& live : {Bools({2}, {true, false}), mask_from({"11", "01"})}) {
    step.backward(live);
    check_close(take_gradients(params), {0.25, 0});
  }
}

TEST_CASE("a weight that is masked anew at each step is packed for each", "[padding][scan]") {
  const auto f = sg::compile([](Real x, Real w, Flags on) {
    const auto body = [&](std::tuple<> none, std::pair<Real, Flags> step) {
      return std::pair{none, sg::matmul(step.first, sg::masked(w, step.second))};
    };
    return sg::scan(std::tuple<>(), std::pair{x, on}, body, {.axis = 0}).second;
  });
  check_close(f(Doubles::ones({3, 2}), Doubles({2, 2}, {1, 2, 3, 4}), Bools({3}, {true, false, true})),
              {4, 6, 0, 0, 4, 6});
  CHECK(f.warnings().empty());
}

TEST_CASE("the body, and not a size, decides whether a carry has rows", "[padding][scan]") {
  const auto run = [](const sg::ScanOptions& options, bool counts) {
    const auto f = sg::compile([&](Real x, Flags live) {
      const auto body = [&](Real total, Real step) {
        return std::pair{counts ? total + 1 : total + sg::mean(step, 0), std::tuple<>()};
      };
      return sg::scan(sg::zeros<double>({3}), sg::masked(x, live), body, options).first;
    });
    return f(Doubles::ones({3, 2, 3}), mask_from({"11", "10", "00"}));
  };
  check_close(run({}, false), {2, 2, 2});
  CHECK_THROWS_WITH(run({}, true), mentions("carry_row_axes"));
  check_close(run({.carry_row_axes = {1}}, true), {2, 1, 0});
  check_close(run({.carry_row_axes = {0}}, true), {2, 2, 2});

  const auto counted = sg::compile([](Real x, Flags live) {
    const auto body = [](Real count, Real) { return std::pair{count + 1, std::tuple<>()}; };
    return sg::scan(sg::zeros_like(sg::select(x, 1, 0)), sg::masked(x, live), body).first;
  });
  check_close(counted(Doubles::ones({3, 2}), mask_from({"11", "10", "00"})), {2, 1, 0});
}

TEST_CASE("a scalar that leaves a closed gate is 0", "[padding][gates]") {
  const auto f = sg::compile([](Real x, Flags live, Flags keep) {
    Real side;
    x = sg::gated(keep, sg::masked(x, live), [&](const Real& kept) { return side = sg::mean(kept) + 10, kept * 2; });
    return sg::sum(x) + side;
  });
  const Bools first({2}, {true, false});
  check_close(f(Doubles::ones({2}), first, first), {13});
  check_close(f(Doubles::ones({2}), first, Bools::zeros({2})), {1});
  check_close(f(Doubles::ones({2}), first, Bools({2}, {false, true})), {1});
}

TEST_CASE("a side value that is the same at every step is dead at those that skip its branch", "[padding][gates]") {
  const auto f = sg::compile([](const Real& steady, const Real& x, const Flags& open) {
    const auto step = [&](const Real& total, const std::tuple<Real, Flags>& in) {
      Real side;
      Real side_scalar;
      sg::gated(std::get<1>(in), std::get<0>(in), [&](const Real& kept) {
        side = steady * 2;
        side_scalar = sg::sum(steady);
        return kept + side;
      });
      return std::pair{total + side_scalar, side};
    };
    return sg::scan(sg::zeros<double>({}), std::tuple{x, open}, step, {.axis = 0});
  });
  const auto [total, sides] = f(Doubles::ones({2}), Doubles::ones({3, 2}), Bools({3}, {true, false, true}));
  CHECK(total.item() == 4);
  check_close(sides, {2, 2, 0, 0, 2, 2});
}

TEST_CASE("a gate on a batch of one step keeps its flags on the steps", "[padding][gates]") {
  const auto f = sg::compile([](const Real& given, const Flags& live, const Flags& keep) {
    const Real x = sg::gated(keep, sg::masked(given, live), [](const Real& kept) { return sg::sin(kept); });
    const Real memory = sg::masked(x, keep);
    return x + sg::matmul(sg::unsqueeze(sg::sum(memory, -1), 1), memory);  // a sum over no step is a live 0
  });
  check_close(f(Doubles::full({1, 1, 1}, 3), Bools::ones({1, 1}), Bools::zeros({1, 1})), {3});
}

TEST_CASE("a gradient rule is ordinary traced code", "[padding][custom]") {
  const sg::Parameters<double> params(1);
  const auto w = params.add("w", Doubles::ones({2, 2}));
  const auto unseen = (params / "other").add("unseen", Doubles::scalar(3));
  const auto state = params.add_state("state", Doubles::scalar(5));
  const auto with_rule = [&](const std::function<Real(const Real& captured, const Real& g)>& rule) {
    return sg::compile([&, rule](Flags live) {
      const Real local = w * 2;
      const auto by_reference = [&](const std::vector<Real>&, const Real&, const Real& g) {
        return std::vector{rule(local, g)};
      };
      return sg::sum(sg::masked(sg::custom_gradient<double>(w * 1, {w}, 1, by_reference), live));
    });
  };
  const Bools first({2}, {true, false});
  const auto gradient = [&](const auto& step, const sg::CallOptions& options = {}) {
    params.clear_grads();
    step.backward(options, first);
    return w.grad().value();
  };
  check_close(
      gradient(with_rule([&](const Real& local, const Real& g) { return g * sg::sum(local) + unseen * state; })),
      {23, 23, 0, 0});
  CHECK(!unseen.grad());

  const auto by_mode = with_rule([](const Real&, const Real& g) { return sg::is_training() ? g : -g; });
  check_close(gradient(by_mode), {1, 1, 0, 0});
  check_close(gradient(by_mode, {.mode = sg::Mode::evaluation}), {-1, -1, 0, 0});

  const auto noisy = with_rule([](const Real&, const Real& g) { return g * sg::rand<double>(g.shape()); });
  CHECK(gradient(noisy) != gradient(noisy));

  const auto looped = with_rule([](const Real& local, const Real& g) {
    return sg::scan(g, 3, [&](const Real& y) { return std::pair{y * local, std::tuple<>()}; }).first;
  });
  check_close(gradient(looped), {8, 8, 0, 0});

  const auto updating = with_rule([&](const Real&, const Real& g) { return state.update(sg::sum(g)), g; });
  CHECK(updating(first).item() == 2);
  CHECK_THROWS_AS(updating.backward(first), sg::Error);
}

TEST_CASE("attention to no position, or to one that is dead, gives a live 0", "[padding][attention]") {
  for (const Index positions : {0, 1, 2}) {
    const auto f = sg::compile([](Real query, Real memory, Flags live) {
      const Real keys = sg::masked(memory, live);
      const Real single = sg::dot_attention(query, {keys, keys}).context + 1;
      return sg::sum(single) +
             sg::sum(sg::scaled_dot_product_attention(sg::unsqueeze(query, 1), keys, keys).context + 10);
    });
    const auto [value, gradients] = f.argument_gradients(Doubles::ones({3, 2}), Doubles::full({3, positions, 2}, kNan),
                                                         Bools::zeros({3, positions}));
    CHECK(value.item() == 66);
    CHECK(std::get<0>(gradients) == Doubles::zeros({3, 2}));
  }
}

TEST_CASE("a pinned call may write its results over its arguments", "[padding][pinned]") {
  const sg::Parameters<double> params;
  const auto last = params.add_state("last", Doubles::zeros({1}));
  Doubles now = Doubles::full({1}, 5);
  Doubles before = Doubles::full({1}, 3);
  auto step = sg::compile([&](Real a, Real b) { return last.update(b), std::pair{a + b, a}; }).pin(now, before);
  step({now, before}, {now, before});
  check_close(std::vector{now.item(), before.item(), last.value().item()}, {8, 5, 3});
}

TEST_CASE("a warning is printed once, unless it is silenced", "[padding][debug]") {
  const auto careless = [](Real x, Flags live) { return sg::sum(sg::masked(sg::softmax(x, 1), live)); };
  const auto printed = [&](const auto& function, bool print) {
    return standard_error_of([&] {
      const auto f = sg::compile(function, {.print_warnings = print});
      for (const Index steps : {3, 3, 40}) f(Doubles::ones({2, steps}), Bools::ones({2, steps}));
    });
  };
  const std::string text = printed(careless, true);
  CHECK(text.starts_with("skipgrad: warning: "));
  CHECK_THAT(text, mentions("faults_test.cpp:") && mentions(": a mask on the loss reaches"));
  CHECK(std::ranges::count(text, '\n') == 1);
  CHECK(printed(careless, false).empty());
  CHECK(
      printed([](Real x, Flags live) { return sg::masked(sg::softmax(sg::masked(x, live), 1), live); }, true).empty());
}

TEST_CASE("retrace sees a change of direction, window or scoring", "[padding][debug]") {
  const auto notices = [](const std::function<Real(const Real&, bool)>& model) {
    bool changed = false;
    const auto f = sg::compile([&](Real x) { return model(x, changed); }, {.debug = {.retrace = true}});
    f(Doubles::ones({4, 4, 4}));
    changed = true;
    CHECK_THROWS_AS(f(Doubles::ones({4, 4, 4})), sg::Error);
  };
  notices([](const Real& x, bool changed) {
    const auto body = [](const Real& h, const Real& step) { return std::pair{h + step, h}; };
    return sg::scan(sg::zeros<double>({4, 4}), x, body, {.reverse = changed}).second;
  });
  notices([](const Real& x, bool changed) { return sg::max_pool1d(x, changed ? 3 : 4, {.stride = 4}); });
  notices([](const Real& x, bool changed) { return sg::gather(x, changed ? 1 : 2, sg::zeros<int>(x.shape())); });
}

TEST_CASE("a gate that keeps only padding hands out nothing live", "[padding]") {
  const auto f = sg::compile([](Real x, Flags live, Flags keep) {
    Real side;
    sg::gated(keep, sg::masked(x, live), [&](const Real& kept) { return side = sg::tanh(x), kept; });
    return sg::live_count(side);
  });
  const Bools first({2}, {true, false});
  check_close(f(Doubles::ones({2}), first, first), {2});
  check_close(f(Doubles::ones({2}), first, Bools({2}, {false, true})), {0});
}

TEST_CASE("an empty masked axis stays masked through a reshape, so pad adds nothing to it", "[padding]") {
  const auto f = sg::compile([](Real x, Flags live) {
    return sg::live_count(sg::pad(sg::reshape(sg::reshape(sg::masked(x, live), {0, 3}), x.shape()), 1, 1, 1));
  });
  check_close(f(Doubles::ones({2, 0, 3}), Bools::ones({2, 0})), {0});
}
