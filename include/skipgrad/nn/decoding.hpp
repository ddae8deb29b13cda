#pragma once

// Decoding inside the graph: a scan whose mask is computed as it goes, so finished rows and pruned beams cost nothing.
// It stops when every row has finished.

#include "skipgrad/nn/linear.hpp"
#include "skipgrad/ops/gather.hpp"
#include "skipgrad/ops/logic.hpp"
#include "skipgrad/ops/scan.hpp"
#include "skipgrad/ops/softmax.hpp"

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
auto beam_search(const State& initial, const Var<int>& start, Step&& step, const DecodeOptions& options,
                 Place place = caller()) {
  const detail::At at(place);
  return detail::decode(initial, start, step, options, false);
}

/// Takes the likeliest token at each step. `step` is the same as for beam_search, and sees one beam.
template <class State, class Step>
auto greedy_decode(const State& initial, const Var<int>& start, Step&& step, const DecodeOptions& options,
                   Place place = caller()) {
  const detail::At at(place);
  return detail::decode(initial, start, step, options, true);
}

}  // namespace skipgrad

#if SKIPGRAD_DEFINITIONS
#include "skipgrad/nn/decoding-inl.hpp"
#endif
