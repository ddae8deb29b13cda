#include "support/support.hpp"

namespace padding_checks {

struct Tagger {
  sg::Parameters<float> params{1};
  sg::Embedding<float> embed{params / "embed", 9, 4};
  sg::Lstm<float> lstm{params / "lstm", 4, 2, {.bidirectional = true}};
  sg::BatchNorm<float> norm{params / "norm", 4};
  Ints ids{{2, 3}, {1, 2, 3, 4, 8, 8}};

  Float loss(const Ids& tokens, const Ids& tags) const {
    const Float rows = sg::reshape(norm(lstm(embed(tokens)).outputs), {-1, 4});
    return sg::cross_entropy(sg::dropout(rows, 0.5), sg::reshape(tags, {-1}));
  }
};

TEST_CASE("padding_check pads by flags, lengths or an id, and leaves the model as it was", "[padding_check]") {
  const Tagger m;
  const Ints tags = Ints::ones({2, 3});
  const auto by_flags = sg::compile([&](Ids x, Flags padding, Ids y) { return m.loss(sg::masked(x, !padding), y); });
  const auto by_id = sg::compile([&](Ids x, Ids y) { return m.loss(sg::masked(x, x != 8), y); });
  const auto by_lengths = sg::compile([&](Ids x, Ids lengths, Ids y) {
    return m.loss(sg::masked(x, sg::arange(x.shape()[1]) < sg::unsqueeze(lengths, 1)), y);
  });
  for (const sg::PaddingCheck& check : {sg::padding_check(by_flags, m.params, m.ids, mask_from({"000", "011"}), tags),
                                        sg::padding_check({.left = true}, by_id, m.params, m.ids, tags),
                                        sg::padding_check(by_lengths, m.params, m.ids, Ints({2}, {3, 1}), tags)}) {
    INFO(to_string(check));
    CHECK(check.passed);
    CHECK(check.checked.size() == 2);
  }
  CHECK(m.params.state("norm.running_mean").value() == Floats::zeros({4}));
  CHECK(!m.params.list()[0].grad());
}

TEST_CASE("padding_check names the first op whose live values change", "[padding_check]") {
  const Tagger m;
  const auto check = [&](const std::function<Float(const Float&, const Flags&)>& model, bool left = false) {
    const auto f =
        sg::compile([&](Float x, Flags live) { return sg::mean(sg::tanh(model(x, live))); }, {.print_warnings = false});
    return sg::padding_check({.left = left}, f, m.params, random_tensor<float>({2, 3, 4}, 1),
                             mask_from({"111", "110"}));
  };
  CHECK(check([&](const Float& x, const Flags& live) { return m.lstm(sg::masked(x, live)).outputs; }));
  CHECK(check([&](const Float& x, const Flags& live) { return sg::masked(m.lstm(x).outputs, live); }).op == "scan");
  CHECK(check([](const Float& x, const Flags& live) { return sg::exp(sg::unmask(sg::masked(x, live))); }).op ==
        "unmask");
  CHECK(check([](const Float& x, const Flags& live) { return sg::masked(x, live) - sg::mean(x, 1, true); }).op ==
        "mean");
  CHECK(check([](const Float& x, const Flags& live) { return sg::sum(sg::masked(x, live), 1) / x.shape()[1]; }).op ==
        "divide");

  const auto first_step = [](const Float& x, const Flags& live) { return sg::select(sg::masked(x, live), 1, 0); };
  CHECK(check(first_step));
  CHECK(!check(first_step, true));
  CHECK_THROWS_WITH(check([](const Float& x, const Flags&) { return x; }), mentions("masks no axis"));
}

TEST_CASE("padding_check cuts off the padding that all rows have, which would hide a short reach", "[padding_check]") {
  const sg::Parameters<double> params(1);
  const sg::Conv1d<double> conv(params, 1, 1, 3, {.padding = 1});
  const auto f = sg::compile(
      [&](Real x, Flags live) { return sg::mean(sg::masked(conv(conv(sg::unmask(sg::masked(x, live)))), live)); });
  CHECK(sg::padding_check(f, params, random_tensor({2, 6, 1}, 1), mask_from({"111100", "110000"}))
            .fault.find("result 0 changes") != std::string::npos);
}

TEST_CASE("padding_check sees junk that reaches only a gradient, or only an error", "[padding_check]") {
  const sg::Parameters<double> params;
  const auto w = params.add("w", Doubles::ones({}));
  const auto leaks = sg::compile([&](Real x, Flags live) {
    const Real leak = sg::sum(x * w);
    return sg::sum(sg::masked(x, live)) + leak - sg::stop_gradient(leak);
  });
  const Doubles x = random_tensor({1, 2}, 1, 1, 2);
  CHECK_THAT(sg::padding_check(leaks, params, x, mask_from({"11"})).fault, mentions("the gradient of \"w\""));
  const auto last = sg::compile([](Real y, Flags live) { return sg::select(sg::masked(y, live), 1, -1); });
  CHECK_THAT(sg::padding_check(last, params, x, mask_from({"11"})).fault, mentions("last_live"));
}

}  // namespace padding_checks
