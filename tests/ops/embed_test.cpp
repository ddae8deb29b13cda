#include "support/support.hpp"

namespace {

struct Characters {
  static constexpr Index kCount = 9;
  static constexpr Index kFeatures = 32;

  sg::Parameters<double> params{1};
  sg::Embedding<double> embed{params / "embed", kCount, kFeatures};
  sg::Linear<double> head{params / "head", kFeatures, 3};
  sg::Gru<double> gru{params / "gru", kFeatures, 2, {.bidirectional = true}};
  Bools live = mask_from({"1111", "0000", "1011"});
  Ints ids = Ints({3, 4}, {2, 5, 2, 0, -1, 99, 7, 7, 5, -4, 6, 2});  // 1, 3, 4, 7 and 8 are at no live place

  using Use = std::function<Real(Real embedded, Flags live)>;

  /// Multiplying by one hides from a product where its rows came from.
  void check(const Use& use) const {
    const auto loss = [&](bool hidden) {
      return [&, hidden](Ids text, Flags is_live) {
        const Real embedded = embed(sg::masked(text, is_live));
        return sg::sum(sg::square(use(hidden ? embedded * 1 : embedded, is_live)));
      };
    };
    const auto plain = sg::compile(loss(true));
    const Doubles want = plain.backward(ids, live);
    const std::vector<double> gradients = take_gradients(params);
    CHECK(sg::compile(loss(false)).backward(ids, live) == want);
    check_close(take_gradients(params), gradients);
    for (const sg::Passes passes : {sg::Passes::none(), sg::Passes{.demand = false}, sg::Passes{.hoist = false}}) {
      check_close(sg::compile(loss(false), {.passes = passes}).backward(ids, live), want);
      check_close(take_gradients(params), gradients);
    }
  }
};

}  // namespace

TEST_CASE("a product with rows of a small table is that with the same rows from anywhere", "[ops][embedding]") {
  const Characters m;
  m.embed.weight().assign(
      poisoned(m.embed.weight().value(), Bools({9}, {true, false, true, false, false, true, true, false, false})));
  m.check([&](Real x, Flags) { return m.head(x); });
  m.check([&](Real x, Flags) { return m.gru(x).outputs; });
  m.check([&](Real x, Flags) { return sg::select(m.gru(x).outputs, 0, 2); });
  m.check([&](Real x, Flags) { return m.head(sg::stop_gradient(x)); });
  m.check([&](Real x, Flags live) { return m.head(sg::gate_gradient(x, sg::select(live, 1, 1))); });
  m.check([&](Real x, Flags live) { return sg::gate_gradient(m.head(x), sg::select(live, 1, 1)); });
  m.check([&](Real x, Flags) { return m.head(sg::masked(x, x > 0)); });
  m.check([&](Real x, Flags) { return sg::matmul(x, sg::transpose(sg::slice(m.embed.weight(), 0, 5, 2), 0, 1)); });
  m.check([&](Real x, Flags live) {
    const auto inner = [&](Real h, Real input) { return std::pair{sg::tanh(h + m.head(input)), h}; };
    const auto outer = [&](Real h, Flags running) {
      const Real next = sg::scan(sg::masked(h, running), x, inner).first;
      return std::pair{next, next};
    };
    return sg::scan(sg::zeros<double>({3, 3}), !live, outer).second;
  });
  for (const Index row : {0, 1}) {
    m.check([&](Real x, Flags live) {
      const Flags taken = sg::select(sg::select(live, 0, row), 0, 0);
      return sg::cond(
          taken, [&] { return m.head(x); }, [&] { return sg::slice(x, 2, 0, 3); });
    });
  }
}

TEST_CASE("such a product costs one row for each id that is needed, and keeps the gradient by rows",
          "[ops][embedding]") {
  Characters m;
  const auto step = sg::compile([&](Ids text, Flags live) { return sg::sum(sg::masked(m.head(m.embed(text)), live)); });
  const auto flops = [&](const Ints& ids) {
    step(ids, Bools::ones({3, 4}));
    return step.stats().flops;
  };
  Ints ids = Ints::zeros({3, 4});
  const Index for_one = flops(ids);
  ids(2, 2) = 8;
  CHECK(flops(ids) - for_one == 2 * Characters::kFeatures * 3);
  ids(1, 1) = 9;
  CHECK_THROWS_WITH(flops(ids), mentions("embedding: id 9 is outside 0 to 8"));
  CHECK_THROWS_WITH(flops(Ints({3, 4}, {0, 1, 2, 3, 4, 5, 6, 7, 8, -1, 20, 30})), mentions("is outside 0 to 8"));

  sg::AdamW adam(m.params, {.lazy = true});
  const Doubles before = m.embed.weight().value();
  step.backward(sg::Tensor<int>({3, 4}, {2, 5, 2, 0, 1, 1, 7, 7, 5, 3, 6, 2}), m.live);
  adam.step();
  const Doubles after = m.embed.weight().value();
  std::string moved;
  for (Index row = 0; row < Characters::kCount; ++row) moved += after(row, 0) == before(row, 0) ? '0' : '1';
  CHECK(moved == "101001100");
}

TEST_CASE("such a product serves a large table too, and padding changes no bit of its gradient", "[ops][embedding]") {
  constexpr Index kWords = 3000;
  constexpr Index kSteps = 300;
  const sg::Parameters<double> params(1);
  const sg::Embedding embed(params / "embed", kWords, 128);
  const sg::Linear head(params / "head", 128, 3);
  const auto compiled = [&](bool hidden) {
    return sg::compile([&, hidden](Ids text, Flags live) {
      const Real embedded = embed(sg::masked(text, live));
      return sg::sum(sg::square(head(hidden ? embedded * 1 : embedded)));
    });
  };
  const auto text = [](Index padded, Index words) {
    Ints ids = Ints::full({2, padded}, -7);
    for (Index i = 0; i < 2 * kSteps; ++i) ids(i % 2, i / 2) = static_cast<int>(i % words * 37 % kWords);
    return ids;
  };
  const auto live = [](Index padded) { return sg::mask_from_lengths(std::vector<int>(2, kSteps), padded); };
  const auto step = compiled(false);
  for (const Index words : {Index{1}, Index{250}, 2 * kSteps}) {
    CAPTURE(words);
    const Doubles want = compiled(true).backward(text(kSteps, words), live(kSteps));
    const std::vector<double> plain = take_gradients(params);
    CHECK(step.backward(text(kSteps, words), live(kSteps)) == want);
    const std::vector<double> gradients = take_gradients(params);
    check_close(gradients, plain);
    step.backward(text(2000, words), live(2000));
    CHECK(take_gradients(params) == gradients);
  }
  const auto flops = [&](Index words) {
    step(text(kSteps, words), live(kSteps));
    return step.stats().flops;
  };
  CHECK(flops(250) - flops(1) == 249 * 2 * 128 * 3);
}

TEST_CASE("the ids and the masks of such a product may be computed, even from its own weight", "[ops][embedding]") {
  const Characters m;
  m.check([&](Real x, Flags) { return m.head(m.embed(sg::argmax(m.head(x), -1))); });
  m.check([&](Real x, Flags) { return sg::masked(m.head(x), sg::select(m.head(x), 2, 0) > 0); });
  m.check([&](Real x, Flags) {
    const auto body = [&](Real h, Real input) {
      const Real next = sg::tanh(h + m.head(sg::masked(input, sg::select(h, 1, 0) < 0.3)));
      return std::pair{next, next};
    };
    return sg::scan(sg::zeros<double>({3, 3}), x, body).second;
  });

  // Only the loss has the mask, and an id in the padding is out of range.
  const auto step = sg::compile([&](Ids text, Real table, Flags live) {
    return sg::sum(sg::masked(m.head(m.embed(sg::argmax(sg::embedding(text, table), -1))), live));
  });
  CHECK_NOTHROW(step.backward(m.ids, random_tensor({9, 4}, 1), m.live));
}

TEST_CASE("the search for NaN passes over the rows that no id names, and can be explained", "[ops][embedding]") {
  const Characters m;
  Doubles table = m.embed.weight().value();
  table(8, 0) = kNan;
  m.embed.weight().assign(table);
  const auto step = sg::compile([&](Ids text, Flags live) { return sg::sum(m.head(m.embed(sg::masked(text, live)))); },
                                {.passes = {.demand = false}, .debug = {.find_nan = true}});
  CHECK(std::isfinite(step.backward(m.ids, m.live).item()));
  const auto plain = sg::compile([](Real x, Flags live) { return sg::sum(sg::tanh(sg::masked(x, live))); },
                                 {.debug = {.find_nan = true}});
  plain(Doubles::ones({3, 4}), m.live);
  CHECK(plain.warnings().empty());
}
