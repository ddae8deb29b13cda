// An LSTM encoder and decoder on ragged pairs, with Bahdanau attention and without.

#include "harness.hpp"

namespace bench::seq2seq {
namespace {

constexpr Index kRows = 64;
constexpr Index kSteps = 50;
constexpr Index kEmbedding = 128;
constexpr Index kHidden = 256;

struct Model {
  Index classes;
  sg::Parameters<float> params{1};
  sg::Embedding<float> embed_source{params / "source", classes, kEmbedding};
  sg::Embedding<float> embed_target{params / "target", classes, kEmbedding};
  sg::Lstm<float> encoder{params / "encoder", kEmbedding, kHidden};
  sg::Lstm<float> plain{params / "plain", kEmbedding, kHidden};
  sg::AttentionLstmCell<float> attending{params / "attending", kEmbedding, kHidden, kHidden, kHidden};
  sg::Linear<float> head{params / "head", kHidden, classes};

  Real loss(bool attention, const Ids& source, const Ids& previous, const Ids& target) const {
    const auto [annotations, last] = encoder(embed_source(source));
    const sg::LstmState<float> start{last[0].h, sg::zeros_like(last[0].c)};
    if (!attention) return sg::cross_entropy(head(plain(embed_target(previous), {start}).outputs), target);
    const auto memory = attending.prepare(annotations);
    const auto advance = [&](const sg::LstmState<float>& before, const Real& x) {
      const sg::LstmState<float> after = attending(x, before, memory).state;
      return std::pair{after, after.h};
    };
    return sg::cross_entropy(head(sg::scan(start, embed_target(previous), advance).second), target);
  }
};

void run(benchmark::State& state, int threads, bool attention, bool masked, Index classes) {
  std::vector<int> source_lengths;
  std::vector<int> target_lengths;
  for (int row = 0; row < kRows; ++row) {
    source_lengths.push_back(5 + row * 17 % 46);
    target_lengths.push_back(std::clamp<int>(source_lengths.back() + row * 7 % 9 - 4, 1, kSteps));
  }
  const Model model{classes};
  const auto loss = [&](Ids source, Flags source_live, Ids previous, Ids target, Flags target_live) {
    return masked ? model.loss(attention, sg::masked(source, source_live), sg::masked(previous, target_live), target)
                  : model.loss(attention, source, previous, target);
  };
  sg::Adam adam(model.params);
  time_steps(state, sg::compile(loss, options(threads)), adam, threads, ids({kRows, kSteps}, classes, 1),
             sg::mask_from_lengths(source_lengths, kSteps), ids({kRows, kSteps}, classes, 2),
             ids({kRows, kSteps}, classes, 3), sg::mask_from_lengths(target_lengths, kSteps));
}

[[maybe_unused]] const bool registered = [] {
  for (const bool masked : {true, false}) {
    for (const bool attention : {true, false})
      add(std::string(masked ? "step/" : "unmasked/") + (attention ? "attention" : "no_attention"), run, attention,
          masked, 2000);
  }
  add("classes/attention_30000", run, true, true, 30000);
  return true;
}();

}  // namespace
}  // namespace bench::seq2seq
