#pragma once

// Decoding inside the graph: a scan whose mask is computed as it goes, so finished rows and pruned beams cost nothing.

#include "skipgrad/nn/linear.hpp"
#include "skipgrad/ops/gather.hpp"
#include "skipgrad/ops/logic.hpp"
#include "skipgrad/ops/scan.hpp"
#include "skipgrad/ops/softmax.hpp"

#if SKIPGRAD_DEFINITIONS
#include "skipgrad/detail/primitives/attention/beam_step.hpp"
#endif

namespace skipgrad {

/// For `greedy_decode` and `beam_search`.
struct DecodeOptions {
  int end_token = 0;          ///< a row is finished once it gives this
  Index max_length = 100;     ///< with the end token
  Index beams = 4;            ///< greedy_decode ignores this
  double length_penalty = 0;  ///< a hypothesis scores log p / length^length_penalty
};

/// What decoding returns.
template <class T>
struct Decoded {
  Var<int> tokens;     ///< [rows, max_length], dead after the end token
  Var<int> lengths;    ///< [rows], with the end token
  Var<T> scores;       ///< [rows]
  Var<bool> finished;  ///< [rows]: false if no hypothesis ended within max_length

  /// Makes it a tree.
  auto fields() const { return std::tuple{tokens, lengths, scores, finished}; }
};

namespace detail {

/// Takes the model's state and [rows, beams] tokens; gives the next state, with the scores as one more leaf.
using ModelStep = Callback<List<Value>(const List<Value>&, Value)>;
/// Returns the best score and BeamRow's `best` for each row.
std::pair<Value, Value> search(List<Value> initial, Value start, DType dtype, const ModelStep& step,
                               const DecodeOptions& options, bool greedy);

template <class State, class Step>
auto decode(const State& initial, const Var<int>& start, Step& step, const DecodeOptions& options, bool greedy) {
  using T = typename std::tuple_element_t<1, std::invoke_result_t<Step&, Traced<State>, Var<int>>>::value_type;
  const auto model = [&](const List<Value>& state, Value tokens) {
    return leaves_of(step(with_leaves(initial, state), Var<int>(tokens)));
  };
  const auto [score, best] = search(leaves_of(initial), start, dtype_of<T>, model, options, greedy);
  const Var<int> lengths(select(best, 1, -2));
  const Var<int> tokens(slice(best, 1, 0, options.max_length));
  return Decoded<T>{masked(tokens, arange(options.max_length) < skipgrad::unsqueeze(lengths, 1)), lengths,
                    Var<T>(score), Var<int>(select(best, 1, -1)) == 1};
}

}  // namespace detail

/// `initial` is a tree of [rows, ...], and keeps its masks; `start` is [rows], dead for padding. `step(state, tokens)
/// -> pair{state, scores}` sees an axis of beams after the rows, and gives unnormalised scores of [rows, beams,
/// classes]. A row stops only when no longer hypothesis can still win.
template <class State, class Step>
auto beam_search(const State& initial, const Var<int>& start, Step&& step, const DecodeOptions& options) {
  return detail::decode(initial, start, step, options, false);
}

/// Takes the likeliest token at each step. `step` is the same as for beam_search, and sees one beam.
template <class State, class Step>
auto greedy_decode(const State& initial, const Var<int>& start, Step&& step, const DecodeOptions& options) {
  return detail::decode(initial, start, step, options, true);
}

#if SKIPGRAD_DEFINITIONS

namespace detail {

/// An entry that the step returns dead keeps the value that it had `before`, as in a scan.
SKIPGRAD_FUNC Value follow_parents(Value leaf, Value before, Value parents) {
  if (parents.shape()[1] == 1 || leaf.shape() != before.shape()) return leaf;
  if (!implies(before.live(), leaf.live())) leaf = where(leaf.live(), leaf, before, leaf.shape());
  return gather(zero_fill(leaf, parents.live()), 1,
                expand(reshape(parents, padded(parents.shape(), leaf.rank())), leaf.shape()));
}

SKIPGRAD_FUNC std::pair<Value, Value> search(List<Value> initial, Value start, DType dtype, const ModelStep& step,
                                             const DecodeOptions& options, bool greedy) {
  enum Carry { kScores, kHistories, kBestScore, kBest, kTokens, kSearchCarries };
  require_positive("decoding", {options.beams, options.max_length});
  if (start.rank() != 1) fail("decoding", {"the start tokens are ", start.shape(), ", not [rows]."});
  const Index rows = start.shape()[0];
  const Shape beams{rows, greedy ? 1 : options.beams};
  for (Value& leaf : initial) {
    if (leaf.shape().before(1) != start.shape())
      fail("decoding", {"a state of ", leaf.shape(), " does not have ", rows, " rows."});
    leaf = expand(unsqueeze(leaf, 1), beams + leaf.shape().from(1));
  }
  const Value impossible = scalar(dtype, kMinusInfinity<double>);
  const Mask first_beam = pad_mask(start.live(), 1, 0, 1, beams[1]);
  List<Value> carries{where(first_beam, scalar(dtype, 0), impossible, beams),
                      full(DType::i32, beams + Shape{options.max_length}, 0), expand(impossible, {rows}),
                      full(DType::i32, {rows, options.max_length + 2}, 0),
                      expand(unsqueeze(zero_fill(start), 1), beams)};
  carries.append(initial);

  const Loop loop(carries, {}, options.max_length, {});
  const List<Value>& now = loop.carries();
  const Mask alive = as_mask(less(impossible, now[kScores]));
  List<Value> state(now.begin() + kSearchCarries, now.end());
  for (Value& leaf : state) leaf = restrict(leaf, alive);
  const List<Value> before = state;
  state = step(state, restrict(now[kTokens], alive));
  const Value scores = state.back();
  state.pop_back();
  if (scores.rank() != 3 || scores.shape().before(2) != beams)
    fail("decoding", {"the step gave scores of ", scores.shape(), ", not ", beams, " by classes."});
  const Mask running = any_over(alive, beams, {rows});
  const Value log_probabilities = softmax(restrict(scores, alive), -1, true);
  List<Value> next =
      beam_step({unmask(log_probabilities, impossible), now[kScores], now[kHistories], now[kBestScore], now[kBest]},
                running, {options.end_token, options.length_penalty, greedy});
  const Value parents = next[kTokens];
  next[kTokens] = next.back();
  next.pop_back();
  for (std::size_t i = 0; i < state.size(); ++i)
    next.push_back(i < before.size() ? follow_parents(state[i], before[i], parents) : state[i]);
  loop.check_shapes(next);
  const List<Value> finals = loop.close(next);
  loop.leave({});
  // A row whose state is padding has dead scores, and so no hypothesis.
  const Mask found = start.live() & as_mask(less(impossible, finals[kBestScore]));
  return {restrict(finals[kBestScore], found), restrict(finals[kBest], found)};
}

}  // namespace detail

#endif

}  // namespace skipgrad
