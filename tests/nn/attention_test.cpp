#include "support/support.hpp"

namespace {

struct Attending {
  sg::Parameters<double> params{1};
  Bools source = mask_from({"11111", "00000", "01101", "10000"});
  Bools target = mask_from({"101", "111", "110", "000"});
  sg::Parameter<double> memory = params.add("memory", poisoned(random_tensor({4, 5, 3}, 1), source));
  sg::Parameter<double> queries = params.add("queries", poisoned(random_tensor({4, 3, 2}, 2), target));

  using Attend = std::function<sg::Attended<double>(Real query, Real memory)>;

  /// Runs in a loop whose carry depends on the context, with a loss on the weights too.
  auto loss(const Attend& attend) const {
    return [this, attend](Flags source_live, Flags target_live) {
      const Real annotations = sg::masked(memory, source_live);
      const auto body = [&](Real h, Real query) {
        const auto [context, weights] = attend(query + h, annotations);
        return std::pair{sg::tanh(sg::slice(context, 1, 0, 2)), std::pair{context, weights}};
      };
      const auto [contexts, weights] =
          sg::scan(sg::zeros<double>({4, 2}), sg::masked(queries, target_live), body).second;
      return sg::mean(sg::square(contexts + 1)) + sg::mean(sg::square(weights));
    };
  }

  void check_equal(const Attend& fused, const std::function<Real(Real, Real)>& scores) const {
    const auto written_out = [&](Real query, Real annotations) {
      const Real weights = sg::softmax(scores(query, annotations), 1);
      return sg::Attended<double>{
          sg::masked(sg::unmask(sg::sum(sg::unsqueeze(weights, 2) * annotations, 1)), sg::mask_of(query, 1)), weights};
    };
    const Doubles want = sg::compile(loss(written_out)).backward(source, target);
    const auto gradients = take_gradients(params);
    check_close(sg::compile(loss(fused)).backward(source, target), want);
    check_close(take_gradients(params), gradients);
    check_gradients(params, loss(fused), source, target);
  }
};

}  // namespace

TEST_CASE("fused Bahdanau attention matches its formula on ragged batches", "[attention]") {
  for (const auto activation : {sg::ScoreActivation::tanh, sg::ScoreActivation::relu}) {
    const Attending m;
    // That many features take a block of vectors, a single one and a tail.
    const sg::BahdanauAttention attention(m.params, 2, 3, 43, {activation});
    m.check_equal([&](Real query, Real memory) { return attention(query, attention.prepare(memory)); },
                  [&](Real query, Real memory) {
                    const Real sum = sg::unsqueeze(sg::linear(query, m.params.at("query.weight")), 1) +
                                     sg::linear(memory, m.params.at("key.weight"), m.params.at("key.bias"));
                    return sg::squeeze(
                        sg::linear(activation == sg::ScoreActivation::tanh ? sg::tanh(sum) : sg::relu(sum),
                                   m.params.at("score.weight")),
                        2);
                  });
  }
}

TEST_CASE("Luong attention matches its formula", "[attention]") {
  const Attending m;
  const sg::LuongAttention attention(m.params, 2, 3);
  m.check_equal([&](Real query, Real memory) { return attention(query, attention.prepare(memory)); },
                [&](Real query, Real memory) {
                  return sg::sum(sg::unsqueeze(query, 1) * sg::linear(memory, m.params.at("key.weight")), 2);
                });
}

TEST_CASE("attention is stable for large scores", "[attention]") {
  const auto [context, weights] = sg::compile([](Float query, Float keys) {
    return sg::dot_attention(query, {keys, keys});
  })(Floats({1}, {1e4F}), Floats({3, 1}, {9, 10, 10}));
  check_close(weights, {0, 0.5, 0.5});
  check_close(context, {10});
}

TEMPLATE_TEST_CASE("attention cells run in a scan, with scheduled sampling", "[attention]",
                   sg::AttentionLstmCell<double>, sg::AttentionGruCell<double>) {
  const Attending m;
  const TestType cell(m.params / "cell", 2, 4, 3, 5);
  const sg::Embedding embed(m.params / "embed", 4, 2);
  const auto step = sg::compile([&](Ids truth, Flags source, Flags target, Real own_share) {
    const auto memory = cell.prepare(sg::masked(m.memory, source));
    const auto body = [&](auto carry, Ids token) {
      const auto next = cell(embed(sg::where(sg::bernoulli(own_share, {4}), carry.second, token)), carry.first, memory);
      return std::pair{std::pair{next.state, sg::argmax(next.state.h, 1)}, next.state.h};
    };
    return sg::cross_entropy(
        sg::scan(std::pair{cell.initial_state({4}), sg::zeros<int>({4})}, sg::masked(truth, target), body).second,
        truth);
  });
  const Ints truth({4, 3}, {1, -1, 2, 3, 0, 1, 2, 2, -1, -1, -1, -1});
  for (const double share : {0.0, 0.5}) CHECK(sg::gradient_check(step, m.params, truth, m.source, m.target, share));
  CHECK(step(truth, m.source, m.target, 0) != step(truth, m.source, m.target, 1));
  CHECK(step.stats().plans == 1);
}

TEST_CASE("causal multi-head attention sees neither padding nor the future", "[attention]") {
  const sg::Parameters<double> params(1);
  const sg::MultiheadAttention attention(params, 4, 2, {.causal = true});
  const Bools live = mask_from({"1101", "0000"});
  const Doubles x = poisoned(random_tensor({2, 4, 4}, 1), live);
  const auto run = sg::compile([&](Real in, Flags mask) { return attention(sg::masked(in, mask)).context; });
  const Doubles start({1, 2, 4}, std::vector(x.begin(), x.begin() + 8));
  check_close(std::span<const double>(run(x, live).data(), 8), run(start, Bools::ones({1, 2})));
  check_gradients(
      params, [&](Real in, Flags mask) { return sg::mean(sg::square(attention(sg::masked(in, mask)).context)); }, x,
      live);
}
