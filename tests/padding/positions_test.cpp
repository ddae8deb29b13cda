// Positions on a padded axis give the right result, or refuse just the batches that would be wrong.

#include "support/support.hpp"

namespace positions {

/// `model` on one row, in which NaN is padding. Dead entries come out as -1.
Doubles through(const std::function<Real(const Real&)>& model, const std::vector<double>& steps) {
  const auto f =
      sg::compile([&](Real x) { return sg::unmask(model(sg::masked(x, sg::select(x < kInfinity, 2, 0))), -1); });
  return f(Doubles({1, std::ssize(steps), 1}, steps));
}

TEST_CASE("a position from the end is refused only where the end is padding", "[padding][positions]") {
  const auto last = [](const Real& x) { return sg::select(x, 1, -1); };
  const auto last_two = [](const Real& x) { return sg::slice(x, 1, -2); };
  check_close(through(last, {kNan, 1, 2}), {2});
  check_close(through(last, {kNan, kNan}), {-1});
  check_close(through(last_two, {kNan, 1, 2}), {1, 2});
  CHECK_THROWS_WITH(through(last, {1, 2, kNan}), mentions("last_live"));
  CHECK_THROWS_WITH(through(last_two, {1, 2, kNan}), mentions("last_live"));

  const auto in_branch = [&](const Real& x) {
    return sg::cond(
        sg::sum(x) > 5, [&] { return last(x); }, [&] { return sg::sum(x, 1); });
  };
  check_close(through(in_branch, {1, 2, kNan}), {3});
  CHECK_THROWS_WITH(through(in_branch, {4, 2, kNan}), mentions("last_live"));
}

TEST_CASE("a negative end cuts each sequence short", "[padding][positions]") {
  const auto inputs = [](const Real& x) { return sg::slice(x, 1, 0, -1); };
  check_close(through(inputs, {1, 2, 3, kNan}), {1, 2, -1});
  check_close(through(inputs, {kNan, 1, 2, 3}), {-1, 1, 2});
}

TEST_CASE("windows refuse padding that a concat has enclosed, and take it once it is closed up",
          "[padding][positions]") {
  const auto appended = [](const Real& x) { return sg::concat({x, sg::full({1, 1, 1}, 6.0)}, 1); };
  const auto pool = [](const Real& x) { return sg::avg_pool1d(x, 2, {.stride = 1}); };
  check_close(through([&](const Real& x) { return pool(appended(x)); }, {kNan, 2, 4}), {-1, 3, 5});
  CHECK_THROWS_WITH(through([&](const Real& x) { return pool(sg::tanh(appended(x))); }, {2, 4, kNan}),
                    mentions("live_first"));
  check_close(through([&](const Real& x) { return pool(sg::live_first(appended(x), 1)); }, {2, 4, kNan}), {3, 5, -1});
  check_close(through([&](const Real& x) { return sg::cumsum(appended(x), 1); }, {2, 4, kNan}), {2, 6, -1, 12});
}

TEST_CASE("a shift refuses padding that a concat has enclosed", "[padding][positions]") {
  const auto targets = [](const Real& x) { return sg::slice(sg::concat({x, sg::full({1, 1, 1}, 6.0)}, 1), 1, 1); };
  check_close(through(targets, {2, 4}), {4, 6});
  CHECK_THROWS_WITH(through(targets, {2, 4, kNan}), mentions("live_first"));
  const auto inputs = [](const Real& x) {
    return sg::concat({sg::zeros<double>({1, 1, 1}), sg::slice(x, 1, 0, -1)}, 1);
  };
  check_close(through(inputs, {2, 4, kNan}), {0, 2, -1});
  CHECK_THROWS_WITH(through(inputs, {kNan, 2, 4}), mentions("Shift it with pad"));
}

TEST_CASE("spreading strided windows out again refuses a start between two strides", "[padding][positions]") {
  const sg::Parameters<double> params;
  const sg::ConvTranspose1d<double> up(params, 1, 1, 2, {.stride = 2, .bias = false});
  params.at("weight").assign(Doubles::ones({1, 1, 2}));
  const auto down = [](const Real& x) { return sg::max_pool1d(x, 2); };
  const auto repeated = [](const Real& x) {
    return sg::reshape(sg::expand(sg::unsqueeze(x, 2), {1, x.shape()[1], 2, 1}), {1, -1, 1});
  };
  for (const auto& spread : std::vector<std::function<Real(const Real&)>>{up, repeated}) {
    const auto skip = [&](const Real& x) { return x + spread(down(x)); };
    check_close(through(skip, {kNan, kNan, 1, 2}), {-1, -1, 3, 4});
    CHECK_THROWS_WITH(through(skip, {kNan, 1, 2, kNan}), mentions("live_first"));
  }
  // The first stride is not undone.
  const auto inner = [&](const Real& x) { return down(x) + up(down(down(x))); };
  check_close(through(inner, {kNan, 1, 2, 3, 4, kNan, kNan, kNan}), {6, 8, -1, -1});
}

TEST_CASE("a causal query starts at the first live key, unless both are the same steps", "[padding][positions]") {
  const auto across = [](const Real& keys) {
    return sg::scaled_dot_product_attention(sg::zeros<double>({1, 2, 1}), keys, keys, {.causal = true}).context;
  };
  check_close(through(across, {2, 4}), {2, 3});
  check_close(through(across, {kNan, kNan, 2, 4}), {2, 3});
  const auto to_itself = [](const Real& keys) {
    return sg::scaled_dot_product_attention(sg::unmask(keys) * 0, keys, keys, {.causal = true}).context;
  };
  check_close(through(to_itself, {kNan, 2, 4}), {0, 2, 3});
}

TEST_CASE("a mask along a contracted axis of size 1 leaves out its term, and one on rows passes",
          "[padding][positions]") {
  const auto f = sg::compile([](Real x, Flags rows, Flags steps) {
    x = sg::masked(sg::masked(x, rows), steps);
    x = sg::reshape(sg::reshape(x, {-1, 2}), x.shape());
    const Real pooled = sg::matmul(sg::full({3, 1, x.shape()[1]}, 1.0), x);
    const Real attended = sg::matmul(sg::softmax(sg::matmul(x, sg::transpose(x))), x);
    return std::pair{sg::mask_of(pooled, 1), sg::mask_of(attended, 1)};
  });
  for (const Bools& steps : {mask_from({"1", "0", "1"}), mask_from({"10", "00", "10"})}) {
    const auto [pooled, attended] = f(Doubles::ones(steps.shape() + Shape{2}), Bools({3}, {true, true, false}), steps);
    CHECK(pooled == Bools({3}, {true, true, false}));
    CHECK(attended == Bools({3}, {true, false, false}));
  }
}

TEST_CASE("a mask over pairs goes to the rows or the heads by where its axis came from", "[padding][positions]") {
  const Doubles x = random_tensor({2, 3, 4}, 1);
  const auto attend = [](const Real& v, const Flags& mask) {
    return sg::scaled_dot_product_attention(v, v, v, {.heads = 2}, {.mask = mask}).context;
  };
  const auto is_near = [](const Real& v) { return sg::matmul(v, sg::transpose(v)) > 0; };
  CHECK(sg::at_once([&](Real v) { return attend(v, is_near(v)); }, x) ==
        sg::at_once([&](Real v) { return attend(v, sg::unsqueeze(is_near(v), 1)); }, x));
  const Bools pairs = random_mask({2, 3, 3}, 2);
  CHECK(sg::at_once([&](Real v) { return attend(v, sg::constant(pairs)); }, x) ==
        sg::at_once([&](Real v) { return attend(v, sg::unsqueeze(sg::constant(pairs), 0)); }, x));
  CHECK_THROWS_WITH(sg::at_once(attend, x, pairs), mentions("the rows or the heads"));
}

TEST_CASE("a mask on the loss is warned of along steps, and never if the input has one there", "[padding][debug]") {
  const sg::Parameters<double> params;
  const sg::Conv1d<double> conv(params / "conv", 2, 2, 3, {.padding = 1});
  const sg::MultiheadAttention<double> attention(params / "attention", 2, 1);
  const sg::Linear<double> linear(params / "linear", 2, 2);
  const auto warns = [](const std::function<Real(const Real&, const Flags&)>& model) {
    const auto f =
        sg::compile([&](Real x, Flags live, Flags chosen) { return sg::mse_loss(model(x, live), x, chosen); },
                    {.print_warnings = false});
    f.backward(Doubles::ones({2, 3, 2}), Bools::ones({2, 3}), Bools::ones({2, 3}));
    return !f.warnings().empty();
  };
  CHECK(warns([&](const Real& x, const Flags&) { return linear(conv(x)); }));
  CHECK(warns([&](const Real& x, const Flags&) { return attention(x).context; }));
  CHECK(warns([&](const Real& x, const Flags& live) { return conv(sg::masked(x, sg::any(live, 1))); }));
  CHECK(!warns([&](const Real& x, const Flags&) {  // steps that the model makes have no padding
    const auto advance = [&](const Real& h) { return std::pair{linear(h), h}; };
    return sg::cumsum(sg::scan(sg::select(x, 1, 0), 3, advance).second, 1);
  }));
  CHECK(!warns([&](const Real& x, const Flags&) { return x + sg::softmax(linear(x), -1); }));
  CHECK(!warns([&](const Real& x, const Flags& live) { return attention(sg::masked(x, live)).context; }));
  CHECK(!warns([&](const Real& x, const Flags& live) { return conv(sg::unmask(sg::masked(x, live))); }));
}

TEST_CASE("causal attention refuses enclosed padding only where it would move a query", "[padding][positions]") {
  const auto attending = [](sg::Align align) {
    return sg::compile([=](Real past, Flags known, Real fresh) {
      const Real keys = sg::concat({sg::masked(past, known), fresh}, 1);
      return sg::scaled_dot_product_attention(fresh * 0, keys, keys, {.causal = true, .align = align}).context;
    });
  };
  const Doubles past({1, 2, 1}, {2, kNan});
  const Doubles fresh({1, 2, 1}, {4, 9});
  check_close(attending(sg::Align::last)(past, mask_from({"10"}), fresh), {3, 5});
  CHECK_THROWS_WITH(attending(sg::Align::first)(past, mask_from({"10"}), fresh), mentions("live_first"));
}

}  // namespace positions
