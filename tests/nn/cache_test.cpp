// Generating with a cache equals recomputing the prefix, and streaming equals the whole sequence.

#include "support/support.hpp"

namespace {

/// Feeds pieces of a few ragged rows to `next`, and holds each live step's result against that of `whole` on the row's
/// steps so far. Rows are reset now and then.
template <class Next, class Whole>
void check_pieces(const Next& next, const Whole& whole, Index features, bool has_holes) {
  constexpr Index kRows = 3;
  sg::Random random(5);
  std::array<std::vector<double>, kRows> seen;
  for (std::uint64_t piece = 0; piece < 14; ++piece) {
    const Index steps = piece % 3 == 0 ? 6 : 1;
    Bools live = random_mask({kRows, steps}, piece, has_holes ? 0.7 : 1);
    for (Index row = 0; row < kRows; ++row) {
      for (Index step = random.below(steps + 1) / 2; step-- > 0;) live(row, step) = false;
      for (Index step = steps - random.below(2); step < steps; ++step) live(row, step) = false;
    }
    Bools reset = random_mask({kRows}, piece + 50, 0.2);
    for (Index row = 0; row < kRows; ++row)
      reset(row) = reset(row) && std::count(&live(row, 0), &live(row, 0) + steps, true) > 0;
    const Doubles x = poisoned(random_tensor({kRows, steps, features}, piece), live);
    const Doubles got = next(x, live, reset);
    const Index width = got.shape()[2];
    for (Index row = 0; row < kRows; ++row) {
      if (reset(row)) seen[row].clear();
      for (Index step = 0; step < steps; ++step) {
        if (!live(row, step)) continue;
        CAPTURE(piece, row, step);
        seen[row].insert(seen[row].end(), &x(row, step, 0), &x(row, step, 0) + features);
        const Doubles want = whole(Doubles({1, std::ssize(seen[row]) / features, features}, seen[row]));
        check_close(std::span(&got(row, step, 0), width), std::span(want.end() - width, width));
      }
    }
  }
}

sg::TransformerOptions causal(const sg::DotProductOptions& attention = {.causal = true}) {
  return {.dim_feedforward = 6, .norm_first = true, .self_attention = attention};
}

}  // namespace

TEST_CASE("attention with a cache equals attention over the prefix", "[cache]") {
  const auto attention =
      GENERATE(sg::DotProductOptions{.causal = true},
               sg::DotProductOptions{.causal = true, .window = 3, .key_heads = 1, .rotary = sg::RotaryOptions{}});
  const sg::Passes passes = GENERATE(sg::Passes(), sg::Passes::none());
  const sg::Parameters<double> params(1);
  const sg::TransformerEncoder layers(params / "layers", 4, 2, 2, causal(attention));
  const auto cache = layers.cache(params / "cache", 3, 40);
  const auto next = sg::compile(
      [&](Real x, Flags live, Flags reset) {
        cache.reset(reset);
        x = sg::masked(x, live);
        return layers(x + sg::sinusoidal_positions<double>(cache.positions(x), 4), cache);
      },
      {.passes = passes});
  check_pieces(next, sg::compile([&](Real x) { return layers(x + sg::sinusoidal_positions(x)); }), 4, true);
}

TEST_CASE("a full cache refuses a step, and stays as it was", "[cache]") {
  const sg::Parameters<float> params(1);
  const sg::MultiheadAttention attention(params / "attention", 64, 2, {.causal = true});
  const auto cache = attention.cache(params / "cache", 2, 1000);
  const auto next = sg::compile([&](Float x, Flags live) { return attention(sg::masked(x, live), cache); });
  next(random_tensor<float>({2, 1000, 64}, 1), sg::mask_from_lengths({10, 1000}, 1000));
  const Floats x = random_tensor<float>({2, 1, 64}, 2);
  CHECK_THROWS_WITH(next(x, Bools::ones({2})), mentions("it is full"));
  check_close(cache.lengths(), {10, 1000});
  for (int i = 0; i < 2; ++i) next(x, Bools({2}, {true, false}));
  CHECK(next.stats().bytes < 1000 * 64 * 4);  // a step costs its own prefix, and no copy of the cache
  cache.reset(Bools({2}, {false, true}));
  next(x, Bools::ones({2}));
  check_close(cache.lengths(), {13, 1});
}

TEST_CASE("decoding with a path equals decoding that recomputes each hypothesis", "[cache]") {
  const Index beams = GENERATE(1, 3);
  constexpr Index kLongest = 6;
  const sg::Parameters<double> params(3);
  const sg::Embedding embed(params / "embed", 7, 4);
  const sg::TransformerDecoder layers(params / "layers", 4, 2, 2,
                                      causal({.causal = true, .rotary = sg::RotaryOptions{}}));
  const sg::Linear head(params / "head", 4, 7);
  const auto cache = layers.cache(params / "cache", 2, 3 + kLongest);
  const sg::DecodeOptions options{.end_token = 6, .max_length = kLongest, .beams = beams, .length_penalty = 1};
  const auto search = [&](const auto& initial, const auto& step) {
    const Ids start = sg::full({2}, 1);
    return beams == 1 ? sg::greedy_decode(initial, start, step, options)
                      : sg::beam_search(initial, start, step, options);
  };
  const auto cached = sg::compile([&](Ids prompt, Flags live, Real memory) {
    layers(embed(sg::masked(prompt, live)), memory, cache);
    return search(cache.path(), [&](const sg::CachePath& path, const Ids& token) {
      const auto [y, next] = layers(sg::unsqueeze(embed(token), 2), sg::unsqueeze(memory, 1), cache, path);
      return std::pair{next, head(sg::squeeze(y, 2)) * 4};
    });
  });
  const auto recomputed = sg::compile([&](Ids prompt, Flags live, Real memory) {
    const Ids room = sg::concat({sg::unmask(sg::masked(prompt, live), -1), sg::full({2, kLongest}, -1)}, 1);
    return search(std::pair{room, sg::full({2, 1}, 3)}, [&](const std::pair<Ids, Ids>& state, const Ids& token) {
      const Ids text = sg::where(sg::arange(3 + kLongest) == state.second, sg::unsqueeze(token, 2), state.first);
      const Real y = layers(embed(sg::masked(text, text >= 0)), sg::unsqueeze(memory, 1));
      return std::pair{std::pair{text, state.second + 1}, head(sg::last_live(y, 2)) * 4};
    });
  });
  const Ints prompt({2, 3}, {2, 3, 4, -5, 5, 0});
  const Doubles memory = random_tensor({2, 5, 4}, 1);
  const auto got = cached(prompt, mask_from({"111", "011"}), memory);
  const auto want = recomputed(prompt, mask_from({"111", "011"}), memory);
  check_close(std::get<0>(got), std::get<0>(want));
  check_close(std::get<2>(got), std::get<2>(want));
  CHECK(std::get<1>(got)(0) > 2);
  check_close(cache.lengths(), {3, 2});
}

TEST_CASE("a streaming convolution equals one over the whole sequence", "[cache]") {
  const sg::Parameters<double> params(1);
  const Index kernel = GENERATE(1, 3);
  const sg::Conv1d conv(params / "conv", 2, 4, kernel, {.dilation = 2, .causal = true});
  const sg::StatefulConv1d streaming(params / "conv", conv, 3);
  const auto next =
      sg::compile([&](Real x, Flags live, Flags reset) { return streaming(sg::masked(x, live), {.reset = reset}); });
  check_pieces(next, sg::compile([&](Real x) { return conv(x); }), 2, false);

  const sg::Conv1d strided(params / "strided", 1, 1, 3, {.stride = 2, .causal = true});
  const sg::StatefulConv1d halving(params / "strided", strided, 1);
  const auto pair = sg::compile([&](Real x) { return halving(x); });
  const double first = pair(Doubles({1, 2, 1}, {1, 2})).item();
  check_close(sg::compile([&](Real x) { return strided(x); })(Doubles({1, 4, 1}, {1, 2, 3, 4})),
              {first, pair(Doubles({1, 2, 1}, {3, 4})).item()});
  CHECK_THROWS_WITH(pair(Doubles::ones({1, 3, 1})), mentions("multiple"));
}

TEST_CASE("sampling keeps the classes that its options leave", "[cache]") {
  const auto shares = [](const sg::SamplingOptions& options) {
    constexpr Index kDraws = 20000;
    return sg::compile([&](Real p) {
      return sg::mean(sg::one_hot<double>(sg::sample(sg::expand(sg::log(p), {kDraws, 4}), options), 4), 0);
    })(Doubles({4}, {0.2, 0.4, 0.1, 0.3}));
  };
  check_close(shares({}), {0.2, 0.4, 0.1, 0.3}, 0.01);
  check_close(shares({.temperature = 0}), {0, 1, 0, 0});
  check_close(shares({.temperature = 0.5}), {4 / 30.0, 16 / 30.0, 1 / 30.0, 9 / 30.0}, 0.01);
  check_close(shares({.top_k = 3}), {2 / 9.0, 4 / 9.0, 0, 3 / 9.0}, 0.01);
  check_close(shares({.top_p = 0.65}), {0, 4 / 7.0, 0, 3 / 7.0}, 0.01);
  CHECK_THROWS_WITH(shares({.top_p = 0}), mentions("top_p"));
}

TEST_CASE("a cache in a branch takes the steps of the side that is on, and is not copied", "[cache]") {
  const sg::Passes passes = GENERATE(sg::Passes(), sg::Passes::none());
  const sg::Parameters<double> params(1);
  const sg::MultiheadAttention layer(params / "layer", 4, 1, {.causal = true});
  using Cache = sg::KeyValueCache<double>;
  const auto first = [](const Flags& on) { return sg::select(on, 0, 0); };
  // Each is a branch, and then the same with no branch.
  using Program = std::function<Real(Real, Flags, const Cache&)>;
  const std::vector<std::pair<Program, Program>> programs{
      {[&](Real x, Flags on, const Cache& cache) {
         return sg::cond(
             first(on), [&] { return layer(x, cache); }, [&] { return x; });
       },
       [&](Real x, Flags on, const Cache& cache) {
         return sg::where(first(on), layer(sg::masked(x, first(on)), cache), x);
       }},
      {[&](Real x, Flags on, const Cache& cache) { return sg::gated(on, x, [&](Real v) { return layer(v, cache); }); },
       [&](Real x, Flags on, const Cache& cache) {
         return sg::where(sg::reshape(on, {2, 1, 1}), layer(sg::masked(x, on), cache), x);
       }},
      {[&](Real x, Flags on, const Cache& cache) {
         return sg::cond(
             first(on), [&] { return layer(x, cache); }, [&] { return layer(-x, cache); });
       },
       [&](Real x, Flags on, const Cache& cache) { return layer(sg::where(first(on), x, -x), cache); }}};
  for (std::size_t i = 0; i < programs.size(); ++i) {
    CAPTURE(i);
    const Cache large = layer.cache(params / ("large" + std::to_string(i)), 2, 5000);
    const Cache small = layer.cache(params / ("small" + std::to_string(i)), 2, 8);
    const auto branch =
        sg::compile([&](Real x, Flags on) { return programs[i].first(x, on, large); }, {.passes = passes});
    const auto plain = sg::compile([&](Real x, Flags on) { return programs[i].second(x, on, small); });
    for (const int bits : {3, 0, 1, 2, 3}) {
      const Bools on({2}, {(bits & 1) != 0, (bits & 2) != 0});
      const Doubles x = random_tensor({2, 1, 4}, bits);
      check_close(branch(x, on), plain(x, on));
      CHECK(large.lengths() == small.lengths());
      CHECK(branch.stats().bytes < 32000);  // a tenth of one table
    }
  }
}
