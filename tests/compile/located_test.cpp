// Errors, warnings and profiles name the user's line and the layer.

#include "support/support.hpp"

namespace located {
namespace {

auto starts_at(int line, const std::string& words) {
  return mentions("located_test.cpp:" + std::to_string(line) + ": skipgrad: " + words);
}

template <class F, class... Arguments>
std::string error_of(F model, const Arguments&... arguments) {
  try {
    sg::compile(model, {.debug = {.find_nan = true}})(arguments...);
  } catch (const sg::Error& error) {
    return error.what();
  }
  return "";
}

Float checked_product(const Float& x, sg::Place place = sg::caller()) { return sg::matmul(x, x, place); }

template <class A, class B>
concept Addable = requires(A a, B b) { a + b; };
template <class A, class B>
concept Comparable = requires(A a, B b) { a == b; };

}  // namespace

TEST_CASE("each operator names its line", "[located]") {
  const auto fails_at = [](int line, auto model) {
    CHECK_THAT(error_of(model, Floats::ones({3}), Floats::ones({4})), starts_at(line, ""));
  };
  fails_at(__LINE__, [](Float x, Float y) { return x + y; });
  fails_at(__LINE__, [](Float x, Float y) { return x - y; });
  fails_at(__LINE__, [](Float x, Float y) { return x * y; });
  fails_at(__LINE__, [](Float x, Float y) { return x / y; });
  fails_at(__LINE__, [](Float x, Float y) { return x % y; });
  fails_at(__LINE__, [](Float x, Float y) { return x < y; });
  fails_at(__LINE__, [](Float x, Float y) { return x >= y; });
  fails_at(__LINE__, [](Float x, Float y) { return x == y; });
  fails_at(__LINE__, [](Float x, Float y) { return x > 0 && y > 0; });
  fails_at(__LINE__, [](Float x, Float y) { return x *= y; });
  fails_at(__LINE__, [](Float x, Float y) { return sg::einsum("i,i->", x, y); });
  fails_at(__LINE__, [](Float x, Float /*y*/) { return 0 / (x - 1); });
  fails_at(__LINE__, [](Float x, Float /*y*/) { return checked_product(sg::unsqueeze(x, 0)); });

  STATIC_REQUIRE(Addable<sg::Parameter<float>, int>);
  STATIC_REQUIRE(!Addable<Float, Real>);
  STATIC_REQUIRE(!Addable<Ids, double>);
  STATIC_REQUIRE(!Comparable<Float, Ids>);
}

TEST_CASE("an error in a part of a layer names that part, and the user's call", "[located]") {
  const sg::Parameters<float> params;
  const sg::Linear head(params / "decoder" / "head", 16, 2);
  const sg::Lstm lstm(params / "lstm", 16, 2);
  const sg::TransformerEncoder encoder(params / "encoder", 16, 2, 2, {.norm_first = true});
  const Floats x = Floats::ones({3, 5, 8});
  std::string error = error_of([&](Float in) { return head(in); }, x);
  CHECK_THAT(error, starts_at(__LINE__ - 1, "decoder.head (Linear): the input is [3, 5, 8], but the layer takes 16"));
  error = error_of([&](Float in) { return lstm(in).outputs; }, x);
  CHECK_THAT(error, starts_at(__LINE__ - 1, "lstm (Lstm): "));
  error = error_of([&](Float in) { return encoder(in); }, x);
  CHECK_THAT(error, starts_at(__LINE__ - 1, "encoder.layers.0.norm1 (LayerNorm): the input is"));
}

TEST_CASE("an error in a scan's body has its own line, and one about the carry has the scan's", "[located]") {
  const auto bad_body = [](const Float& h, const Float& in) { return std::pair{sg::matmul(h, in), h}; };
  const auto bad_carry = [](const Float& h, const Float& in) { return std::pair{sg::concat({h, in}, 1), h}; };
  const Floats x = Floats::ones({3, 5, 8});
  std::string error = error_of([&](Float in) { return sg::scan(sg::select(in, 1, 0), in, bad_body); }, x);
  CHECK_THAT(error, starts_at(__LINE__ - 4, "matmul: "));
  error = error_of([&](Float in) { return sg::scan(sg::select(in, 1, 0), in, bad_carry); }, x);
  CHECK_THAT(error, starts_at(__LINE__ - 1, "scan: "));
}

TEST_CASE("a fault that only the data shows names its line, in a fused chain and on any thread", "[located]") {
  const sg::Parameters<float> params;
  const sg::Embedding words(params / "words", 10, 64);
  const auto embed = sg::compile([&](Ids ids) { return words(ids); }, {.threads = 2});
  Ints ids = Ints::zeros({20'000});
  ids(19'999) = 10;
  CHECK_THROWS_WITH(embed(ids), starts_at(__LINE__ - 3, "words (Embedding): id 10 is outside"));

  const auto chain = sg::compile([](Float x) {
    const Ids whole = sg::cast<int>(sg::exp(x));
    return sg::cast<float>(whole) + 1;
  });
  CHECK_THROWS_WITH(chain(Floats::full({4, 4}, 50)), starts_at(__LINE__ - 3, "cast: "));
}

TEST_CASE("a NaN of the backward pass names the line of its forward op", "[located]") {
  const sg::Parameters<float> params;
  const auto weight = params.add("weight", Floats::zeros({2}));
  const auto loss = [&] {
    const Float root = sg::sqrt(weight);
    return sg::sum(root * 0);
  };
  const auto step = sg::compile(loss, {.debug = {.find_nan = true}});
  CHECK_THROWS_WITH(step.backward(), starts_at(__LINE__ - 4, "sqrt") && mentions("backward pass"));
}

TEST_CASE("a warning, an explanation and a profile name lines and layers", "[located]") {
  const sg::Parameters<float> params;
  const sg::Gru gru(params / "gru", 2, 4, {.bidirectional = true});
  const sg::Linear head(params / "head", 8, 1);
  const auto loss = [&](Float x, Flags live) {
    const Float hidden = gru(x).outputs;
    return sg::mean(sg::masked(head(hidden), live));
  };
  const std::string line = "located_test.cpp:" + std::to_string(__LINE__ - 3);
  const auto step = sg::compile(loss, {.debug = {.profile = true}, .print_warnings = false});
  step.backward(Floats::ones({2, 3, 2}), mask_from({"111", "100"}));
  CHECK_THAT(step.warnings().at(0), mentions(line + ": gru (Gru): a mask on the loss"));
  CHECK_THAT(step.profile(sg::GroupBy::layer), mentions("%  gru (Gru)\n") && mentions("%  head (Linear)\n"));
  CHECK_THAT(step.profile(sg::GroupBy::line), mentions(line + "\n"));
  CHECK_THAT(step.explain(sg::GroupBy::layer), mentions("head (Linear):\n  %"));
  CHECK_THAT(step.explain(sg::GroupBy::line), mentions(line + ":\n  %"));
}

}  // namespace located
