// Batches that each have a shape of their own, as when each is padded to its own longest row. An iteration compiles a
// function and feeds it all the batches twice. `first_over_again` is the first round's time, with its tracing and
// planning, over the second's. `largest/NAME` feeds the largest batch alone, to compare the peak memory with.

#include <chrono>

#include "crf_tagger.hpp"
#include "harness.hpp"

namespace bench::changing {
namespace {

constexpr Index kBatches = 40;

/// All the sizes from `least` on, in a mixed order.
Index size_of_batch(Index batch, Index least) { return least + batch * 17 % kBatches; }

enum class Feed : bool { every_shape, largest };

/// `make_batch(size)` gives a tuple of arguments, and `call(function, arguments...)` runs one.
template <class Model, class MakeBatch, class Call>
void time_rounds(benchmark::State& state, int threads, Feed feed, Index least, const Model& model,
                 const MakeBatch& make_batch, const Call& call) {
  using Clock = std::chrono::steady_clock;
  std::array<double, 2> seconds{};
  for ([[maybe_unused]] auto iteration : state) {
    const auto function = sg::compile(model, options(threads));
    for (double& of_round : seconds) {
      for (Index batch = 0; batch < kBatches; ++batch) {
        const auto arguments = make_batch(feed == Feed::largest ? least + kBatches - 1 : size_of_batch(batch, least));
        const Clock::time_point start = Clock::now();
        std::apply([&](const auto&... each) { call(function, each...); }, arguments);
        of_round += std::chrono::duration<double>(Clock::now() - start).count();
      }
    }
  }
  const auto calls = static_cast<double>(state.iterations() * kBatches);
  state.counters["first_ms"] = 1e3 * seconds[0] / calls;
  state.counters["again_ms"] = 1e3 * seconds[1] / calls;
  state.counters["first_over_again"] = seconds[0] / seconds[1];
}

template <class Loss, class MakeBatch>
void time_training(benchmark::State& state, int threads, Feed feed, Index least, const sg::Parameters<float>& params,
                   const Loss& loss, const MakeBatch& make_batch) {
  sg::Adam adam(params);
  adam.set_threads(threads);
  time_rounds(state, threads, feed, least, loss, make_batch, [&](const auto& step, const auto&... batch) {
    step.backward(batch...);
    if (!adam.step()) state.SkipWithError("a gradient was not finite");
  });
}

sg::TransformerEncoder<float> encoder_of(const sg::Parameters<float>& params, Index width, Index heads, Index layers) {
  return {params,
          width,
          heads,
          layers,
          {.dim_feedforward = 4 * width, .dropout = 0, .activation = sg::Activation::gelu, .norm_first = true}};
}

/// The model of `step/transformer`, on 57 to 96 steps.
void transformer(benchmark::State& state, int threads, Feed feed) {
  constexpr Index kRows = 48;
  constexpr Index kWords = 4000;
  constexpr Index kClasses = 17;
  const sg::Parameters<float> params(1);
  const sg::Embedding embed(params / "embed", kWords, 192);
  const sg::Embedding position(params / "position", 96, 192);
  const auto encoder = encoder_of(params / "encoder", 192, 6, 3);
  const sg::Linear head(params / "head", 192, kClasses);
  const auto loss = [&](Ids text, Flags live, Ids labels) {
    const Real x = embed(sg::masked(text, live));
    return sg::cross_entropy(head(encoder(x + position(sg::live_positions(x)))), labels);
  };
  time_training(state, threads, feed, 57, params, loss, [&](Index steps) {
    return std::tuple{ids({kRows, steps}, kWords, 1), Ragged{kRows, steps, 2}.live(), ids({kRows, steps}, kClasses, 2)};
  });
}

/// The model of `step/crf`, on 57 to 96 steps.
void crf(benchmark::State& state, int threads, Feed feed) {
  constexpr Index kRows = 48;
  const CrfTagger model;
  const auto loss = [&](Real x, Flags live, Ids tags) { return model.loss(sg::masked(x, live), tags); };
  time_training(state, threads, feed, 57, model.params, loss, [&](Index steps) {
    return std::tuple{normal({kRows, steps, CrfTagger::kFeatures}, 1), Ragged{kRows, steps, 2}.live(),
                      ids({kRows, steps}, CrfTagger::kTags, 2)};
  });
}

/// Samples 20 futures for each person of 8 scenes, with a `scan` for each, and learns from the best. The largest scene
/// has 10 to 49 people.
void crowd(benchmark::State& state, int threads, Feed feed) {
  constexpr Index kScenes = 8;
  constexpr Index kPast = 8;
  constexpr Index kFuture = 12;
  constexpr Index kWidth = 32;
  constexpr Index kNoise = 8;
  constexpr int kSamples = 20;
  const sg::Parameters<float> params(1);
  const sg::Lstm encoder(params / "encoder", 2, kWidth);
  const sg::Linear start(params / "start", 2 * kWidth + kNoise, kWidth);
  const sg::Linear embed(params / "embed", 2, 16);
  const sg::LstmCell decoder(params / "decoder", 16, kWidth);
  const sg::Linear head(params / "head", kWidth, 2);
  // past and future: [scenes, people, steps, 2]; present: [scenes, people]
  const auto loss = [&](Real past, Real future, Flags present) {
    const Real own = sg::select(encoder(sg::masked(past, present)).outputs, 2, -1);
    const Real others = sg::expand(sg::max(own, 1, true), own.shape());
    std::vector<Real> errors;
    for (int sample = 0; sample < kSamples; ++sample) {
      const Real noise = sg::randn<float>(own.shape().with(-1, kNoise));
      const Real h = sg::tanh(start(sg::concat({own, others, noise}, -1)));
      const auto step = [&](sg::LstmState<float> carry) {
        const sg::LstmState<float> next = decoder(sg::relu(embed(head(carry.h))), carry);
        return std::pair{next, head(next.h)};
      };
      const Real moves = sg::scan(sg::LstmState<float>{h, h}, kFuture, step, {.axis = 2}).second;
      errors.push_back(sg::sum(sg::square(sg::cumsum(moves, 2) - future), {2, 3}));
    }
    return sg::mean(sg::min(sg::stack(errors, 2), 2));
  };
  time_training(state, threads, feed, 10, params, loss, [&](Index people) {
    return std::tuple{normal({kScenes, people, kPast, 2}, 1), normal({kScenes, people, kFuture, 2}, 2),
                      Ragged{kScenes, people, 1}.live()};
  });
}

/// Six layers of width 384 embed one query of 5 to 44 tokens.
void serve(benchmark::State& state, int threads, Feed feed) {
  constexpr Index kWords = 30'000;
  constexpr Index kWidth = 384;
  const sg::Parameters<float> params(1);
  const sg::Embedding embed(params / "embed", kWords, kWidth);
  const sg::Embedding position(params / "position", 64, kWidth);
  const auto encoder = encoder_of(params / "encoder", kWidth, 12, 6);
  const auto model = [&](Ids text) {
    const Real x = embed(text);
    return sg::mean(encoder(x + position(sg::live_positions(x))), 1);
  };
  time_rounds(
      state, threads, feed, 5, model,
      [&](Index tokens) {
        return std::tuple{ids({1, tokens}, kWords, 1)};
      },
      [](const auto& function, const auto& text) { benchmark::DoNotOptimize(function(text)); });
}

[[maybe_unused]] const bool registered = [] {
  for (const Feed feed : {Feed::every_shape, Feed::largest}) {
    const std::string suite = feed == Feed::largest ? "largest/" : "changing/";
    add(suite + "transformer", transformer, feed);
    add(suite + "crf", crf, feed);
    add(suite + "crowd", crowd, feed);
    add(suite + "serve", serve, feed);
    add_in(sg::Precision::int8(), suite + "serve_int8", serve, feed);
  }
  return true;
}();

}  // namespace
}  // namespace bench::changing
