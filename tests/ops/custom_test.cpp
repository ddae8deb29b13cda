#include "support/support.hpp"

TEST_CASE("a custom op sees live rows only, inside a scan too", "[ops][custom]") {
  Index rows_seen = 0;
  const sg::CustomOp<double> cross{.name = "cross",
                                   .row_axes = 1,
                                   .kernel =
                                       [&](const sg::Rows<double>& rows) {
                                         rows_seen += rows.count;
                                         for (Index i = 0; i < rows.count; ++i)
                                           rows.result[i] = rows.inputs[0][2 * i] * rows.inputs[1][2 * i + 1] -
                                                            rows.inputs[0][2 * i + 1] * rows.inputs[1][2 * i];
                                       },
                                   .gradient =
                                       [](const std::vector<Real>& x, const Real&, const Real& g) {
                                         const Real signs = sg::unsqueeze(g, 1) * sg::constant(Doubles({2}, {1, -1}));
                                         return std::vector{signs * sg::flip(x[1], 1), -signs * sg::flip(x[0], 1)};
                                       }};
  const sg::Parameters<double> params(1);
  const auto w = params.add_normal("w", {3, 2});
  const auto loss = [&](Real x, Flags live) {
    const auto body = [&](Real h, Real step) {
      return std::pair{sg::tanh(step + sg::unsqueeze(sg::apply(cross, {h, w}), 1)), h};
    };
    return sg::sum(sg::scan(w * 2 + 1, sg::masked(x, live), body).first);
  };
  const Bools live = mask_from({"111", "000", "101"});
  const Doubles x = poisoned(random_tensor({3, 3, 2}, 1), live);
  sg::compile(loss)(x, live);
  CHECK(rows_seen == 5);
  check_gradients(params, loss, x, live);
}

TEST_CASE("a custom gradient replaces the true one, and gradient_check says so", "[ops][custom]") {
  const sg::Parameters<double> params;
  const auto w = params.add("w", Doubles({2}, {1.6, 2.2}));
  const auto step = sg::compile([&] {
    const Real rounded = sg::cast<double>(sg::cast<int>(w));
    return sg::sum(sg::square(
        sg::custom_gradient(rounded, {w}, 1, [](const auto&, const Real&, const Real& g) { return std::vector{g}; })));
  });
  CHECK(step.backward().item() == 5);
  const sg::GradientCheck check = sg::gradient_check(step, params);
  CHECK((!check && check.name == "w" && check.index == 1 && check.analytic == 4));
  check_close(w.grad().value(), {2, 4});
}

TEST_CASE("gradients with respect to arguments leave the parameters alone", "[ops][custom]") {
  const sg::Parameters<double> params;
  const auto w = params.add("w", Doubles::scalar(3));
  const auto f =
      sg::compile([&](Real x, Flags live, Real factor) { return factor * sg::sum(sg::masked(w * x * x, live)); });
  const auto [value, gradients] = f.argument_gradients(Doubles({2}, {2, kNan}), Bools({2}, {true, false}), 10);
  CHECK(value.item() == 120);
  check_close(std::get<0>(gradients), {120, 0});
  check_close(std::get<2>(gradients), {12});
  CHECK(!w.grad());
}

TEST_CASE("a gradient rule holds in a gate that is open, but keeps nothing live", "[ops][custom]") {
  const sg::Parameters<double> params;
  const auto weight = params.add("weight", Doubles({2}, {1, 2}));
  const auto model = [&](Real x, Real other, Flags live, Flags keep) {
    const auto branch = [&](const Real& /*kept*/) {
      const Real factor = 3 * weight;
      const auto rule = [&](const std::vector<Real>& /*inputs*/, const Real& /*result*/, const Real& cotangent) {
        return std::vector{cotangent * factor};
      };
      return sg::custom_gradient<double>(weight * other, {weight}, 0, rule);
    };
    return sg::sum(sg::gated(keep, sg::masked(x, live), branch));
  };
  const Doubles ones = Doubles::ones({2});
  CHECK(sg::compile(model).backward(ones, ones, Bools::zeros({2}), Bools::ones({2})).item() == 3);
  check_close(weight.grad().value(), Doubles({2}, {3, 6}), 0);
}
