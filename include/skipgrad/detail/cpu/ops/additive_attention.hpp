#pragma once

// Score, softmax and context in one kernel, over the live positions of each live query's own row of memory.
// Keys and values are read where they are stored, so nothing of size queries x positions x width ever exists.

#include "skipgrad/detail/cpu/kernels/attention/additive.hpp"
#include "skipgrad/detail/cpu/kernels/rows/softmax.hpp"
#include "skipgrad/detail/cpu/ops/kernel.hpp"
#include "skipgrad/detail/primitives/attention/additive.hpp"

namespace skipgrad::detail {

/// What the kernels of attention and its gradients share.
struct AttentionKernels : AttentionSizes {
  static constexpr Index kAhead = 2;  // positions between the one that is fetched and the one that is scored
  Cost cost(Value /*result*/) const { return {.effort = positions * (20 * width + 4 * features)}; }

  /// The scratch holds a term and a number for each position, and then the scorer's activations.
  Index hidden_offset() const { return round_up(positions * Index{sizeof(Term<double>) + sizeof(double)}, kAlignment); }

  template <class T>
  struct Scratch {
    Term<T>* terms;
    T* numbers;
    T* hidden;
    Scratch(const AttentionKernels& a, const Call& call)
        : terms(call.scratch<Term<T>>()),
          numbers(reinterpret_cast<T*>(terms + a.positions)),
          hidden(reinterpret_cast<T*>(call.scratch_memory + a.hidden_offset())) {}
  };

  /// The memory of one query.
  template <class T>
  struct Row {
    const AttentionKernels& a;
    const Call& call;
    Index step;
    Index first;  // position, counted over all rows

    /// Calls `f(position, key, value)` for each live one, and counts the work.
    template <class F>
    Index for_each_live(const F& f) const {
      if (a.positions == 0) return 0;
      const bool* live = reinterpret_cast<const bool*>(call.lookups[kLive].find(step, first));
      if (!live) return 0;  // a row of flags that are all false need not be stored
      Packed::Cursor keys(*call.lookups[kKeys].packed, call.lookups[kKeys].own_step(step), first,
                          a.width * Index{sizeof(T)});
      Packed::Cursor values(*call.lookups[kValues].packed, call.lookups[kValues].own_step(step), first,
                            a.features * Index{sizeof(T)});
      Index count = 0;
      for (Index s = 0; s < a.positions; ++s) {
        const auto* key = reinterpret_cast<const T*>(keys.next());
        const auto* value = reinterpret_cast<const T*>(values.next());
        if (!live[s] || !key || !value) continue;  // one that is not stored is one that no demanded query reads
        f(s, key, value);
        ++count;
      }
      return count;
    }
  };

  template <class T, class F>
  void for_each_query(const Call& call, Index flops_per_pair, const F& f) const {
    Index pairs = 0;
    call.for_each_row([&](Index i, Index step, Index row) {
      pairs += f(i, Row<T>{*this, call, step, row / queries_per_memory * positions});
    });
    *call.flops += pairs * flops_per_pair;
  }

  template <class T>
  void run_forward(const Call& call) const {
    const Scorer<T> scorer{scoring, width, call.in<T>(kV)};
    const Scratch<T> scratch(*this, call);
    const auto activate = kernel::activate<T>.pointer();
    const auto dot = kernel::block_dot<T>.pointer();
    for_each_query<T>(call, 2 * (width + features), [&](Index i, const Row<T>& row) {
      const T* query = call.in<T>(kQuery) + i * width;
      T* weights = call.outputs[1] ? call.out<T>(1) + i * positions : scratch.numbers;
      std::fill_n(weights, positions, kMinusInfinity<T>);
      const Index live = row.for_each_live([&](Index s, const T* key, const T* value) {
        activate(scorer, query, key, scratch.hidden, {key + kAhead * width, value});
        weights[s] = scoring == Scoring::dot ? dot(query, key, width) : dot(scorer.v, scratch.hidden, width);
      });
      if (live > 0) {
        kernel::softmax_rows<T>(1, positions, weights, weights, false);
      } else {
        std::fill_n(weights, positions, T{0});
      }
      Term<T>* end = scratch.terms;
      row.for_each_live([&](Index s, const T*, const T* value) { *end++ = {value, weights[s]}; });
      kernel::weighted_sum<T>({scratch.terms, end}, features, call.out<T>(0) + i * features);
      return live;
    });
  }

  /// Results, for each query: its cotangent, that of its scores, and its share of that of v.
  template <class T>
  void run_backward(const Call& call) const {
    const Scorer<T> scorer{scoring, width, call.in<T>(kV)};
    const Scratch<T> scratch(*this, call);
    const auto activate = kernel::activate<T>.pointer();
    const auto dot = kernel::block_dot<T>.pointer();
    for_each_query<T>(call, 2 * (width + features), [&](Index i, const Row<T>& row) {
      const T* weights = call.in<T>(kWeights) + i * positions;
      T* d_scores = call.outputs[1] ? call.out<T>(1) + i * positions : scratch.numbers;
      T expected = 0;
      const Index live = row.for_each_live([&](Index s, const T* key, const T* value) {
        activate(scorer, call.in<T>(kQuery) + i * width, key, scratch.hidden + s * width,
                 {key + kAhead * width, value + kAhead * features});
        d_scores[s] =
            dot(call.in<T>(kDContext) + i * features, value, features) + call.in<T>(kDWeights)[i * positions + s];
        expected += weights[s] * d_scores[s];
      });
      Term<T>* end = scratch.terms;
      row.for_each_live([&](Index s, const T* key, const T*) {
        d_scores[s] = weights[s] * (d_scores[s] - expected);
        *end++ = {scoring == Scoring::dot ? key : scratch.hidden + s * width, d_scores[s]};
      });
      kernel::query_gradient<T>(scorer, {scratch.terms, end}, call.out<T>(0) + i * width,
                                call.outputs[2] ? call.out<T>(2) + i * width : nullptr);
      return live;
    });
  }

  /// The queries of a row of memory, over all steps, form a linked list.
  struct Link {
    Index previous;
    Index step;
    const bool* live;  // [positions]
  };

  /// The gradient of the keys, with d_scores as kWeights; or that of the values. It goes by rows of memory, so a row's
  /// queries stay in the cache. A thread's scratch holds its terms, and the shared scratch the lists.
  template <class T>
  void run_fold(const Call& call, bool of_keys) const {
    const Scorer<T> scorer{scoring, width, call.in<T>(kV)};
    const Index size = of_keys ? width : features;
    const T* vectors = call.in<T>(of_keys ? kQuery : kDContext);

    auto* latest = call.shared_scratch<Index>();               // [memories]
    auto* links = reinterpret_cast<Link*>(latest + memories);  // [call.rows]
    std::fill_n(latest, memories, -1);
    call.for_each_row([&](Index i, Index step, Index row) {
      const Index memory = row / queries_per_memory;
      links[i] = {std::exchange(latest[memory], i), step,
                  reinterpret_cast<const bool*>(call.lookups[kLive].find(step, memory * positions))};
    });
    call.threads.split(
        memories, 1, static_cast<double>(call.rows * positions * size * 8),
        [&](Range part, int seat) {
          Term<T>* const terms = call.scratch<Term<T>>(seat);
          Index pairs = 0;
          for (Index memory = part.begin; memory < part.end; ++memory) {
            for (Index s = 0, at = memory * positions * size; s < positions; ++s, at += size) {
              Term<T>* end = terms;
              for (Index i = latest[memory]; i >= 0; i = links[i].previous) {
                if (links[i].live && links[i].live[s])
                  *end++ = {vectors + i * size, call.in<T>(kWeights)[i * positions + s]};
              }
              pairs += end - terms;
              if (!of_keys || end == terms) {
                kernel::weighted_sum<T>({terms, end}, size, call.out<T>() + at);
                continue;
              }
              // A query with a cotangent was demanded, so its keys are stored; and they are the same at each of these
              // steps.
              const std::byte* key = call.lookups[kKeys].find(links[latest[memory]].step, at * Index{sizeof(T)});
              kernel::key_gradient<T>(scorer, {terms, end}, reinterpret_cast<const T*>(key), call.out<T>() + at);
            }
          }
          *call.flops += pairs * 2 * size;
        },
        Cut::uneven);
  }
};

struct AttentionKernel : AttentionKernels {
  explicit AttentionKernel(Value result) : AttentionKernels{result.as<Attention>()} {}

  Execution execution(Value result) const { return {.scratch = hidden_offset() + width * bytes_of(result.dtype())}; }

  template <class T>
  void run(const Call& call) const {
    run_forward<T>(call);
  }
};
AttentionKernel kernel_for(const Attention&);

struct AttentionGradientKernel : AttentionKernels {
  explicit AttentionGradientKernel(Value result) : AttentionKernels{result.as<AttentionGradient>()} {}

  Execution execution(Value result) const {
    return {.scratch = hidden_offset() + (scoring == Scoring::dot ? 0 : positions) * width * bytes_of(result.dtype())};
  }

  template <class T>
  void run(const Call& call) const {
    run_backward<T>(call);
  }
};
AttentionGradientKernel kernel_for(const AttentionGradient&);

struct MemoryGradientKernel : AttentionKernels {
  bool of_keys;
  Index most_terms;

  explicit MemoryGradientKernel(Value result)
      : AttentionKernels{result.as<MemoryGradient>().sizes},
        of_keys(result.as<MemoryGradient>().of_keys),
        most_terms(graph().frames[result.node().inner_frame].total_steps * queries_per_memory) {}

  Execution execution(Value /*result*/) const {
    return {
        .scratch = most_terms * Index{sizeof(Term<double>)},
        .shared_scratch = memories * Index{sizeof(Index)} + Shape{most_terms, memories, Index{sizeof(Link)}}.size()};
  }

  template <class T>
  void run(const Call& call) const {
    run_fold<T>(call, of_keys);
  }
};
MemoryGradientKernel kernel_for(const MemoryGradient&);

}  // namespace skipgrad::detail
