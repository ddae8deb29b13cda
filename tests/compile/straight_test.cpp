// A pinned plan without masks runs as a straight list of steps. It must give the bits of an ordinary call.

#include "support/support.hpp"

namespace straight {
namespace {

/// A random recurrent cell, of two carries.
struct Cell {
  sg::Parameters<float> params;
  std::uint64_t seed;
  Index width;
  sg::Linear<float> square{params / "square", width, width};
  sg::Linear<float> triple{params / "triple", width, 3 * width};
  sg::Linear<float> joined{params / "joined", 2 * width, width};
  sg::LstmCell<float> lstm{params / "lstm", width, width};
  sg::Parameter<float> gain = params.add_normal("gain", {width});

  std::pair<std::array<Float, 2>, Float> operator()(const std::array<Float, 2>& carries, const Float& x) const {
    sg::Random random(seed);
    std::vector<Float> values{x, carries[0], carries[1]};
    const auto any = [&] { return values[values.size() - 1 - random.below(std::min<Index>(std::ssize(values), 5))]; };
    for (Index ops = 1 + random.below(14); ops > 0; --ops) {
      const Float a = any();
      const Float b = any();
      const std::vector<std::function<std::vector<Float>()>> choices{
          [&] { return std::vector{a + b}; },
          [&] { return std::vector{a - b}; },
          [&] { return std::vector{a * b}; },
          [&] { return std::vector{a / (sg::square(b) + 1)}; },
          [&] { return std::vector{1 - a * gain}; },
          [&] {
            return std::vector{sg::sigmoid(a), sg::tanh(b)};
          },
          [&] { return std::vector{sg::relu(square(a))}; },
          [&] { return std::vector{sg::tanh(square(a) + b)}; },
          [&] {
            return std::vector{sg::gelu(joined(sg::concat({a, b}, -1)))};
          },
          [&] {
            return std::vector{sg::softmax(a), a - sg::mean(b, -1, true)};
          },
          [&] { return sg::chunk(triple(a), 3, -1); },
          [&] {
            const auto [h, c] = lstm(x, {a, b});
            return std::vector{h, c};
          }};
      for (const Float& made : choices[random.below(std::ssize(choices))]()) values.push_back(made);
    }
    const Float first = sg::tanh(any());
    return {{first, random.below(4) == 0 ? carries[0] : any()}, any()};
  }
};

}  // namespace

TEST_CASE("a pinned random cell gives the bits of an ordinary call", "[pinned]") {
  for (std::uint64_t seed = 0; seed < 150; ++seed) {
    sg::Random random(seed, 1);
    const auto one_of = [&](const std::vector<Index>& all) { return all[random.below(std::ssize(all))]; };
    const Index width = one_of({1, 3, 4, 8, 12, 16, 24, 40, 72, 136});
    const Shape shape{one_of({1, 1, 2, 5}), one_of({1, 2, 7}), width};
    const bool reverse = random.below(4) == 0;
    CAPTURE(seed, shape);
    const Cell cell{sg::Parameters<float>(seed), seed, width};
    const auto model = sg::compile([&](Float x, Float a, Float b) {
      const auto [last, outputs] = sg::scan(std::array{a, b}, x, cell, {.reverse = reverse});
      return std::tuple{cell.square(outputs), last[0], last[1]};
    });
    Floats y = Floats::zeros(shape);
    Floats a = random_tensor<float>({shape[0], width}, seed);
    Floats b = random_tensor<float>({shape[0], width}, seed + 1);
    sg::Pinned pinned = model.pin(y, a, b);
    for (std::uint64_t call = 0; call < 4; ++call) {
      if (call == 2) cell.gain.assign(random_tensor<float>({width}, seed + 2));
      const Floats x = random_tensor<float>(shape, seed + call);
      const auto [want_y, want_a, want_b] = model(x, a, b);
      const long before = allocations();
      pinned({x, a, b}, {y, a, b});
      CHECK(allocations() == before);
      check_close(y, want_y, 0);
      check_close(a, want_a, 0);
      check_close(b, want_b, 0);
    }
  }
}

TEMPLATE_TEST_CASE("a pinned stream follows its state, wherever that is kept", "[pinned]", sg::Lstm<float>,
                   sg::Gru<float>) {
  const Index width = GENERATE(8, 20);
  const Index block = GENERATE(1, 64);
  const sg::Parameters<float> params(1);
  const TestType layer(params / "layer", width, width, {.layers = 2});
  const sg::Stateful stream(params / "stream", layer, 1);
  const Floats all = random_tensor<float>({1, 4 * block, width}, 1);
  const Floats want = sg::compile([&](Float x) { return layer(x).outputs; })(all);

  Floats y = Floats::zeros({1, block, width});
  sg::Pinned pinned = sg::compile([&](Float x) { return stream(x).outputs; }).pin(y);
  const Floats spoiled = Floats::full(y.shape(), NAN);
  for (Index at = 0; at < all.size(); at += y.size()) {
    if (at == 2 * y.size()) stream.resize(1, sg::Mode::evaluation);  // which moves the state
    CHECK(pinned({std::span(all.data() + at, y.size())}, {y}) == 0);
    check_close(y, std::span(want.data() + at, y.size()), 0);
    CHECK(pinned({spoiled}, {y}) > 0);
  }
  stream.resize(2, sg::Mode::evaluation);
  CHECK_THROWS_WITH(pinned({spoiled}, {y}), mentions("resized"));
}

TEST_CASE("an error in a straight plan names its line, and leaves the state alone", "[pinned]") {
  const sg::Parameters<float> params;
  const sg::Embedding embed(params, 3, 2);
  const auto calls = params.add_state("calls", Floats::scalar(0));
  sg::Pinned pinned = sg::compile([&](Ids id) { return calls.update(calls + 1), embed(id); }).pin(0);
  std::array<float, 2> row{};
  for (const int id : {0, 2}) pinned({id}, {row});
  CHECK_THROWS_WITH(pinned({3}, {row}), mentions("straight_test.cpp"));
  CHECK(calls.value().item() == 2);
}

}  // namespace straight
