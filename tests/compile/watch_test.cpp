// Looking inside a function after a call.

#include "support/support.hpp"

namespace watching {

TEST_CASE("a watched value and its gradient are those that the function could return", "[watch]") {
  const sg::Parameters<double> params(1);
  const sg::Embedding words(params / "words", 5, 128);  // wide enough for its lookups to be shared
  const sg::Linear layer(params / "layer", 128, 3);
  const Bools live = mask_from({"1110", "1000"});
  const Ints ids({2, 4}, {0, 1, 1, 9, 4, 9, 9, 9});
  const auto loss_of = [&](const Real& x) { return sg::mean(sg::square(sg::tanh(layer(x)))); };
  const auto step = sg::compile([&](Ids in, Flags flags) {
    return loss_of(sg::watch("embedded", words(sg::watch("ids", sg::masked(in, flags)))));
  });
  const auto [value, gradient] = sg::compile([&](Ids in, Flags flags) {
    const Real x = words(sg::masked(in, flags));
    return std::pair{x, sg::grad(loss_of(x), x)};
  })(ids, live);

  step(ids, live);
  CHECK(step.watched<double>("embedded").value == value);
  CHECK(!step.watched<double>("embedded").grad);
  params.freeze();  // a watched value gets its gradient even if nothing before it does
  step.backward(ids, live);
  CHECK(sg::allclose(step.watched<double>("embedded").grad.value(), gradient));
  CHECK(step.watched<int>("ids").value == Ints({2, 4}, {0, 1, 1, 0, 4, 0, 0, 0}));
  CHECK_THROWS_WITH(step.watched("embedded"), mentions("watched<double>"));
  CHECK_THROWS_WITH(step.watched("hidden"), mentions("It has \"ids\", \"embedded\"."));
  CHECK_THROWS_AS(step(ids, Bools::ones({2, 4})), sg::Error);
  CHECK_THROWS_WITH(step.watched<int>("ids"), mentions("must have succeeded"));
}

TEST_CASE("a value that is watched in a scan has all its steps", "[watch]") {
  const Index keep_every = GENERATE(0, 2);
  const auto step = sg::compile([&](Real x, Flags live) {
    const auto advance = [](const Real& h, const Real& in) {
      const Real next = sg::watch("h", 2 * h + in);
      return std::pair{next, sg::watch("h", in)};
    };
    return sg::sum(sg::scan(sg::zeros<double>({2, 1}), sg::masked(x, live), advance, {.keep_every = keep_every}).first);
  });
  step.backward(Doubles::ones({2, 4, 1}), mask_from({"1111", "1100"}));
  const auto [value, gradient] = step.watched<double>("h");
  const Shape shape = keep_every == 0 ? Shape{4, 2, 1} : Shape{2, 2, 2, 1};
  CHECK(value == Doubles(shape, {1, 1, 3, 3, 7, 0, 15, 0}));
  CHECK(gradient.value() == Doubles(shape, {8, 2, 4, 1, 2, 0, 1, 0}));
  CHECK(step.watched<double>("h#2").value == Doubles(shape, {1, 1, 1, 1, 1, 0, 1, 0}));
  CHECK(!step.watched<double>("h#2").grad);
}

TEST_CASE("a summary gives each layer's output, parameters and live share", "[watch]") {
  const sg::Parameters<float> params;
  const sg::Embedding words(params / "words", 10, 8);
  const sg::Lstm lstm(params / "lstm", 8, 4);
  const auto scale = params.add("scale", Floats::ones({4}));
  const auto model =
      sg::compile([&](Ids ids, Flags live) { return lstm(words(sg::masked(ids, live))).outputs * scale; });
  CHECK_THROWS_AS(model.summary(), sg::Error);
  model(Ints::zeros({2, 50}), sg::mask_from_lengths({40, 10}, 50));
  const std::string summary = model.summary();
  CHECK_THAT(summary, mentions("words (Embedding)  [2, 50, 8]            80   50%\n"));
  CHECK_THAT(summary, mentions("lstm (Lstm)        [2, 50, 4]           224   50%\n"));
  CHECK_THAT(summary, mentions("scale              [4]                    4\n"));
  CHECK_THAT(summary, mentions("total                                   308"));
}

}  // namespace watching
