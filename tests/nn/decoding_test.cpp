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
