#pragma once

// The kernel of one step of beam search.

#include <cmath>
#include <tuple>

#include "skipgrad/detail/cpu/ops/kernel.hpp"
#include "skipgrad/detail/primitives/attention/beam_step.hpp"

namespace skipgrad::detail {

/// One step of the search in one row. A beam that is not in use has the score minus infinity.
template <class T>
struct BeamRow {
  Index beams;
  Index classes;
  Index max_length;
  Index step;
  int end_token;
  double length_penalty;
  bool greedy;

  const T* log_probabilities;  // [beams, classes]
  const T* scores;             // [beams]
  const int* histories;        // [beams, max_length]

  T* new_scores;
  int* new_histories;
  int* parents;  // [beams]
  int* tokens;   // [beams]
  T* best_score;
  int* best;  // [max_length + 2]: the best hypothesis so far, its length, and whether it ended

  void run() const {
    std::fill_n(new_scores, beams, kMinusInfinity<T>);
    std::fill_n(parents, beams, 0);
    std::fill_n(tokens, beams, 0);
    for (int beam = 0; beam < beams; ++beam) {
      for (int token = 0; token < classes && scores[beam] > kMinusInfinity<T>; ++token) {
        const T score = scores[beam] + log_probabilities[beam * classes + token];
        if (std::isnan(score)) fail("decoding", {"the model gave NaN scores at step ", step, "."});
        if (token == end_token && !greedy) {
          offer(beam, token, score);
        } else {
          keep(beam, token, score);
        }
      }
    }
    const bool last = step + 1 == max_length;
    if ((greedy && tokens[0] == end_token) || (last && best[max_length + 1] == 0))
      offer(parents[0], tokens[0], new_scores[0]);
    for (Index beam = 0; beam < beams; ++beam) {
      extend(parents[beam], tokens[beam], new_histories + beam * max_length);
      // Scores only fall, so the most that a hypothesis can reach is its score now, at the kindest length.
      const T reachable = std::max(penalised(new_scores[beam], step + 2), penalised(new_scores[beam], max_length));
      if (best[max_length + 1] == 1 && (greedy || reachable <= *best_score)) new_scores[beam] = kMinusInfinity<T>;
    }
  }

  T penalised(T score, Index length) const { return score / static_cast<T>(std::pow(length, length_penalty)); }

  void extend(Index beam, int token, int* to) const {
    std::copy_n(histories + beam * max_length, max_length, to);
    to[step] = token;
  }

  /// Sorts a candidate into the new beams, after any that are as good.
  void keep(int beam, int token, T score) const {
    for (Index at = beams - 1; at >= 0 && score > new_scores[at]; --at) {
      if (at + 1 < beams)
        std::tie(new_scores[at + 1], parents[at + 1], tokens[at + 1]) =
            std::tie(new_scores[at], parents[at], tokens[at]);
      std::tie(new_scores[at], parents[at], tokens[at]) = std::tie(score, beam, token);
    }
  }

  void offer(int beam, int token, T score) const {
    if (!(penalised(score, step + 1) > *best_score)) return;
    *best_score = penalised(score, step + 1);
    extend(beam, token, best);
    best[max_length] = static_cast<int>(step + 1);
    best[max_length + 1] = token == end_token ? 1 : 0;
  }
};

struct BeamStepKernel : BeamStep {
  static Cost cost(Value result) { return {.effort = 50 * row_size(result, 0)}; }
  static Execution execution(Value result) {
    return {.scratch = 8 * (row_size(result) + 1) * (result.input(2).shape()[2] + 3)};
  }

  template <class T>
  void run(const Call& call) const {
    const Index beams = call.in_row(1).size;
    const Index classes = call.in_row(0).size / beams;
    const Index length = call.in_row(2).size / beams;
    call.for_each_row([&](Index i, Index step, Index) {
      // A result that nothing reads has no memory of its own.
      std::byte* spare = call.scratch<std::byte>();
      const auto result = [&]<class U>(U, int index, Index size) {
        return call.outputs[index] ? call.out<U>(index) + i * size
                                   : reinterpret_cast<U*>(std::exchange(spare, spare + size * 8));
      };
      const BeamRow<T> row{beams,
                           classes,
                           length,
                           step % length,
                           end_token,
                           length_penalty,
                           greedy,
                           call.in<T>(0) + i * beams * classes,
                           call.in<T>(1) + i * beams,
                           call.in<int>(2) + i * beams * length,
                           result(T{}, 0, beams),
                           result(0, 1, beams * length),
                           result(0, 4, beams),
                           result(0, 5, beams),
                           result(T{}, 2, 1),
                           result(0, 3, length + 2)};
      *row.best_score = call.in<T>(3)[i];
      std::copy_n(call.in<int>(4) + i * (length + 2), length + 2, row.best);
      row.run();
    });
  }
};
BeamStepKernel kernel_for(const BeamStep&);

}  // namespace skipgrad::detail
