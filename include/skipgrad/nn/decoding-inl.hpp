#pragma once

#include "skipgrad/detail/definitions.hpp"
#include "skipgrad/nn/decoding.hpp"

SKIPGRAD_BEGIN_COLD

namespace skipgrad::detail {

/// An entry that the step returns dead keeps the value that it had `before`, as in a scan.
SKIPGRAD_API Value follow_parents(Value leaf, Value before, Value parents) {
  if (parents.shape()[1] == 1 || leaf.shape() != before.shape()) return leaf;
  if (!implies(before.live(), leaf.live())) leaf = where(leaf.live(), leaf, before, leaf.shape());
  return gather(zero_fill(leaf, parents.live()), 1,
                expand(reshape(parents, padded(parents.shape(), leaf.rank())), leaf.shape()));
}

SKIPGRAD_API std::pair<Value, Value> search(List<Value> initial, Value start, DType dtype, const ModelStep& step,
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
  const Value first_scores = where(first_beam, scalar(dtype, 0), impossible, beams);
  List<Value> others{full(DType::i32, beams + Shape{options.max_length}, 0), expand(impossible, {rows}),
                     full(DType::i32, {rows, options.max_length + 2}, 0),
                     expand(unsqueeze(zero_fill(start), 1), beams)};
  others.append(initial);

  Loop loop({first_scores}, {}, options.max_length, {});
  const Mask alive = as_mask(less(impossible, loop.carries()[kScores]));
  const Mask running = any_over(alive, beams, {rows});
  // Histories and paths are as long as the loop, so a row that has ended must not even load them.
  loop.carry_while(running, others);
  const List<Value>& now = loop.carries();
  List<Value> state(now.begin() + kSearchCarries, now.end());
  for (Value& leaf : state) leaf = restrict(leaf, alive);
  const List<Value> before = state;
  state = step(state, restrict(now[kTokens], alive));
  const Value scores = state.back();
  state.pop_back();
  if (scores.rank() != 3 || scores.shape().before(2) != beams)
    fail("decoding", {"the step gave scores of ", scores.shape(), ", not ", beams, " by classes."});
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

}  // namespace skipgrad::detail

SKIPGRAD_END_COLD
