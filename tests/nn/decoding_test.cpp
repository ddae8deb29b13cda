#include "support/support.hpp"

namespace {

/// Decodes with a table of the next token's probabilities given the last.
auto decode_table(const Doubles& table, const Ints& start, const sg::DecodeOptions& options, bool greedy) {
  return sg::compile([&](Real probabilities, Ids first) {
    const auto step = [&](std::tuple<> state, Ids last) {
      return std::pair{state, sg::embedding(last, sg::log(probabilities))};
    };
    const Ids live = sg::masked(first, first >= 0);
    return greedy ? sg::greedy_decode(std::tuple(), live, step, options)
                  : sg::beam_search(std::tuple(), live, step, options);
  })(table, start);
}

}  // namespace

TEST_CASE("beam search goes on while a longer hypothesis can still win", "[decoding]") {
  // Tokens: the end, a, b and the start.
  const Doubles table({4, 4}, {1, 0, 0, 0, 0, 0, 1, 0, 1, 0, 0, 0, 0.6, 0.4, 0, 0});
  const Ints start({3}, {3, -1, 1});
  const auto [tokens, lengths, scores, finished] =
      decode_table(table, start, {.max_length = 4, .beams = 2, .length_penalty = 1}, false);
  check_close(tokens, {1, 2, 0, 0, 0, 0, 0, 0, 2, 0, 0, 0});
  check_close(lengths, {3, 0, 2});
  check_close(scores, {-0.305430, 0, 0}, 1e-6);
  check_close(finished, {1, 0, 1});
  check_close(std::get<1>(decode_table(table, start, {.max_length = 4, .beams = 2}, false)), {1, 0, 2});
  check_close(std::get<1>(decode_table(table, start, {.max_length = 4, .length_penalty = 1}, true)), {1, 0, 2});
  check_close(std::get<3>(decode_table(table, start, {.max_length = 1}, true)), {1, 0, 0});
}

TEST_CASE("a wide beam finds the best of all sequences, and finished rows stop costing", "[decoding]") {
  const sg::Parameters<double> params(5);
  const sg::Embedding embed(params / "embed", 3, 4);
  const sg::GruCell cell(params / "cell", 4, 3);
  const auto step = [&](sg::GruState<double> state, Ids last) {
    state = cell(embed(last), state);
    return std::pair{state, state.h * 4};
  };
  const Doubles h = random_tensor({6, 3}, 1);
  const auto search = sg::compile([&](Real first) {
    return sg::beam_search(sg::GruState<double>{first}, sg::full({6}, 1), step,
                           {.max_length = 4, .beams = 8, .length_penalty = 1})
        .scores;
  });
  const auto score = sg::compile([&](Real first, Ids inputs, Ids targets) {
    const Real scores = sg::scan(sg::GruState<double>{first}, sg::expand(inputs, {6, -1}), step).second;
    return -sg::mean(sg::cross_entropy(scores, sg::expand(targets, {6, -1}), {.reduction = sg::Reduction::none}), 1);
  });
  std::vector<double> best(6, -kInfinity);
  for (unsigned code = 1; code < 16; ++code) {  // the bits after the first 1 spell a sequence
    std::vector<int> inputs{1};
    for (unsigned rest = code; rest > 1; rest /= 2) inputs.push_back(1 + static_cast<int>(rest % 2));
    std::vector<int> targets(inputs.begin() + 1, inputs.end());
    targets.push_back(0);
    const Doubles found = score(h, Ints({std::ssize(inputs)}, inputs), Ints({std::ssize(inputs)}, targets));
    for (int row = 0; row < 6; ++row) best[row] = std::max(best[row], found(row));
  }
  check_close(search(h), best);

  const auto flops = [&](Index max_length) {
    const auto run = sg::compile([&](Real first) {
      return sg::beam_search(sg::GruState<double>{first}, sg::full({6}, 1), step, {.max_length = max_length}).scores;
    });
    run(h);
    return run.stats().flops;
  };
  CHECK(flops(400) - flops(200) <= 200 * 6 * 4);  // one comparison for each beam and step
}

TEST_CASE("the steps after every row has ended cost nothing", "[decoding]") {
  const Index beams = GENERATE(1, 3);
  const bool has_cache = GENERATE(true, false);
  const sg::Parameters<double> params(1);
  const sg::Embedding embed(params / "embed", 4, 4);
  const sg::MultiheadAttention layer(params / "layer", 4, 1, {.causal = true});
  // The next token is the last one less 1, so a row that starts with n has n tokens.
  const auto scores = [](const Real& y, const Ids& last) { return y + sg::one_hot<double>(last - 1, 4) * 50; };
  const auto bytes = [&](Index max_length) {
    const auto cache = layer.cache(params / std::to_string(max_length), 2, max_length);
    const auto along_path = [&](const sg::CachePath& path, const Ids& last) {
      const auto [y, next] = layer(sg::unsqueeze(embed(last), 2), cache, path);
      return std::pair{next, scores(sg::squeeze(y, 2), last)};
    };
    const auto over_steps = [&](const std::pair<Ids, Ids>& state, const Ids& last) {
      const Ids text = sg::where(sg::arange(max_length) == state.second, sg::unsqueeze(last, 2), state.first);
      const Real seen = embed(sg::masked(text, text >= 0));
      const Real y = layer(sg::unsqueeze(embed(last), 2), seen, seen).context;
      return std::pair{std::pair{text, state.second + 1}, scores(sg::squeeze(y, 2), last)};
    };
    const auto decode = sg::compile([&](const Ids& start) {
      const auto search = [&](const auto& initial, const auto& step) {
        const sg::DecodeOptions options{.max_length = max_length, .beams = beams};
        return beams == 1 ? sg::greedy_decode(initial, start, step, options).tokens
                          : sg::beam_search(initial, start, step, options).tokens;
      };
      const Ids tokens = has_cache ? search(cache.path(), along_path)
                                   : search(std::pair{sg::full({2, max_length}, -1), sg::full({2, 1}, 0)}, over_steps);
      return sg::slice(sg::unmask(tokens, -1), 1, 0, 4);
    });
    // A short call leaves nothing behind for a longer one, nor that for it.
    check_close(decode(Ints({2}, {1, 1})), {0, -1, -1, -1, 0, -1, -1, -1});
    check_close(decode(Ints({2}, {2, 3})), {1, 0, -1, -1, 2, 1, 0, -1});
    check_close(decode(Ints({2}, {2, 1})), {1, 0, -1, -1, 0, -1, -1, -1});
    return decode.stats().bytes;
  };
  CHECK(bytes(400) <= 4 * bytes(100));  // the steps that do run have a history of max_length
}

TEST_CASE("a step that updates a state does so for each token, and ended rows load nothing", "[decoding]") {
  const sg::Parameters<double> params;
  const auto latest = params.add_state("latest", Doubles::zeros({2, 1}));
  const auto step = [&](std::tuple<> state, const Ids& last) {
    latest.update(sg::cast<double>(last) + 10);
    return std::pair{state, sg::one_hot<double>(last - 1, 4) * 50};
  };
  const auto bytes = [&](Index max_length) {
    const auto decode = sg::compile([&](const Ids& start) {
      return sg::greedy_decode(std::tuple(), start, step, {.max_length = max_length}).lengths;
    });
    check_close(decode(Ints({2}, {3, 1})), {3, 1});
    check_close(latest.value(), {11, 11});
    return decode.stats().bytes;
  };
  CHECK(bytes(400) <= 4 * bytes(100));
}

TEST_CASE("decoding inside a loop or a branch ends anew each time", "[decoding]") {
  const sg::Passes passes = GENERATE(sg::Passes(), sg::Passes::none(), sg::Passes{.hoist = false});
  const auto count_down = [](std::tuple<> state, const Ids& last) {
    return std::pair{state, sg::one_hot<double>(last - 1, 5) * 50};
  };
  const auto lengths = [&](const Ids& start) {
    return sg::beam_search(std::tuple(), start, count_down, {.max_length = 9, .beams = 2}).lengths;
  };
  const auto f = sg::compile(
      [&](const Ids& starts, const Flags& on) {
        const auto step = [&](const Ids& total, const Ids& start) {
          const Ids found = sg::cond(
              on, [&] { return lengths(start); }, [&] { return start * 0; });
          return std::pair{total + found, found};
        };
        return sg::scan(sg::full({2}, 0), starts, step).second;
      },
      {.passes = passes});
  const Ints starts({2, 3}, {1, 4, 2, 2, 1, 1});
  check_close(f(starts, true), starts);
  check_close(f(starts, false), Ints::zeros({2, 3}));
}
