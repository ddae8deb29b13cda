#pragma once

// Score, softmax and context in one kernel, over the live positions of each live query's own row of memory.
// Keys and values are read where they are stored, so nothing of size queries x positions x width ever exists.

#include "skipgrad/kernels/attention.hpp"
#include "skipgrad/ops/matmul.hpp"
#include "skipgrad/ops/row_kernel.hpp"

namespace skipgrad::detail {

class Attention {
 public:
  /// query: [rows..., more..., width]; keys: [rows..., positions, width]; values: [rows..., positions, features].
  Attention(Scoring scoring, const Shape& query, const Shape& values, DType dtype)
      : scoring_(scoring),
        dtype_(dtype),
        queries_(query.without(-1)),
        memory_axes_(values.rank() - 2),
        queries_per_memory_(queries_.from(memory_axes_).size()),
        positions_(values[-2]),
        width_(query[-1]),
        features_(values[-1]) {}

  /// Returns the context, whose sibling is the weights. `live` is a mask on [rows..., positions].
  [[gnu::cold]] Value forward(Value query, Value keys, Value values, Value v, Mask live, Mask result_live) const {
    const auto kernel = [a = *this]<class T>(T, const Call& call) { a.run_forward<T>(call); };
    const OpPtr op = make_op<Forward<decltype(kernel)>>(*this, kernel);
    const Value flags = spread(live, keys.shape().without(-1));
    const Value context = emit(op, {query, keys, values, flags, v}, queries_ + Shape{features_}, dtype_, result_live);
    emit_sibling(context, queries_ + Shape{positions_}, dtype_);
    return context;
  }

 private:
  static constexpr Index kAhead = 2;  // positions between the one that is fetched and the one that is scored

  // Every kernel has these inputs, or a stand-in that it does not read.
  enum Input { kQuery, kKeys, kValues, kLive, kV, kWeights, kDContext, kDWeights };

  template <class Kernel>
  class Forward : public RealKernel<Kernel> {
   public:
    Forward(const Attention& a, const Kernel& kernel)
        : RealKernel<Kernel>(a.form("attention", "rlllw"), a.dtype_, kernel,
                             [a](Backward& back) { a.differentiate(back); }),
          memory_axes_(a.memory_axes_) {}

    std::optional<Mask> needs(Value result, int input, Mask demand) const override {
      if (input == kQuery || input == kV) return std::nullopt;
      return any_over(demand, result.shape(), result.shape().before(memory_axes_));
    }

   private:
    int memory_axes_;
  };

  /// The scratch holds one number for each position, and then the scorer's activations, [hidden_rows, width].
  Form form(const char* name, const char* reads, Index hidden_rows = 0) const {
    return {.name = name,
            .row_axes = queries_.rank(),
            .reads = reads,
            .effort = positions_ * (20 * width_ + 4 * features_),
            .scratch = (round_up(positions_, kAlignment) + hidden_rows * width_) * bytes_of(dtype_)};
  }

  /// The memory of one query.
  template <class T>
  struct Row {
    const Attention& a;
    const Call& call;
    Index step;
    Index first;  // position, counted over all rows

    /// Calls `f(position, key, value)` for each live one, and counts the work.
    template <class F>
    Index for_each_live(const F& f) const {
      const bool* live = reinterpret_cast<const bool*>(call.lookups[kLive].find(step, first));
      Packed::Cursor keys(*call.lookups[kKeys].packed, call.lookups[kKeys].own_step(step), first,
                          a.width_ * Index{sizeof(T)});
      Packed::Cursor values(*call.lookups[kValues].packed, call.lookups[kValues].own_step(step), first,
                            a.features_ * Index{sizeof(T)});
      Index count = 0;
      for (Index s = 0; s < a.positions_; ++s) {
        const auto* key = reinterpret_cast<const T*>(keys.next());
        const auto* value = reinterpret_cast<const T*>(values.next());
        if (live[s] && key && value)
          f(s, key, value), ++count;  // one that is not stored is one that no demanded query reads
      }
      return count;
    }
  };

  template <class T, class F>
  void for_each_query(const Call& call, Index flops_per_pair, const F& f) const {
    Index pairs = 0;
    call.for_each_row([&](Index i, Index step, Index row) {
      pairs += f(i, Row<T>{*this, call, step, row / queries_per_memory_ * positions_});
    });
    *call.flops += pairs * flops_per_pair;
  }

  template <class T>
  void run_forward(const Call& call) const {
    const Scorer<T> scorer{scoring_, width_, call.in<T>(kV)};
    for_each_query<T>(call, 2 * (width_ + features_), [&](Index i, const Row<T>& row) {
      T* context = call.out<T>(0) + i * features_;
      T* weights = call.outputs[1] ? call.out<T>(1) + i * positions_ : call.scratch<T>();
      std::fill_n(context, features_, T{0});
      std::fill_n(weights, positions_, kMinusInfinity<T>);
      const T* query = call.in<T>(kQuery) + i * width_;
      const Index live = row.for_each_live([&](Index s, const T* key, const T* value) {
        weights[s] = scorer.score(query, key, {key + kAhead * width_, value});
      });
      live > 0 ? softmax_row(weights, positions_, weights) : void(std::fill_n(weights, positions_, T{0}));
      return row.for_each_live(
          [&](Index s, const T*, const T* value) { add_scaled(context, weights[s], value, features_); });
    });
  }

  /// Results, for each query: its cotangent, that of its scores, and its share of that of v.
  template <class T>
  void run_backward(const Call& call) const {
    const Scorer<T> scorer{scoring_, width_, call.in<T>(kV)};
    for_each_query<T>(call, 2 * (width_ + features_), [&](Index i, const Row<T>& row) {
      const T* weights = call.in<T>(kWeights) + i * positions_;
      T* d_query = call.out<T>(0) + i * width_;
      T* d_scores = call.outputs[1] ? call.out<T>(1) + i * positions_ : call.scratch<T>();
      T* d_v = call.outputs[2] ? call.out<T>(2) + i * width_ : nullptr;
      std::fill_n(d_query, width_, T{0});
      if (d_v) std::fill_n(d_v, width_, T{0});
      T expected = 0;
      const T* query = call.in<T>(kQuery) + i * width_;
      T* hidden = call.scratch<T>() + round_up(positions_, kAlignment);
      row.for_each_live([&](Index s, const T* key, const T* value) {
        scorer.activate(query, key, hidden + s * width_, {key + kAhead * width_, value + kAhead * features_});
        d_scores[s] =
            dot(call.in<T>(kDContext) + i * features_, value, features_) + call.in<T>(kDWeights)[i * positions_ + s];
        expected += weights[s] * d_scores[s];
      });
      return row.for_each_live([&](Index s, const T* key, const T*) {
        d_scores[s] = weights[s] * (d_scores[s] - expected);
        scorer.add_query_gradient(d_scores[s], key, hidden + s * width_, d_query, d_v);
      });
    });
  }

  /// The gradient of the keys, with d_scores as kWeights; or that of the values. It goes by rows of memory, over the
  /// queries of all steps, so a row's keys and their gradient stay in the cache.
  template <class T>
  void run_fold(const Call& call, bool of_keys) const {
    const Scorer<T> scorer{scoring_, width_, call.in<T>(kV)};
    const Index size = of_keys ? width_ : features_;
    const Index memories = queries_.before(memory_axes_).size();
    Index* latest = call.scratch<Index>();  // [memories]: each one's queries form a linked list
    Index* links = latest + memories;       // [call.rows, 2]: the query before, and the step
    std::fill_n(latest, memories, -1);
    call.for_each_row([&](Index i, Index step, Index row) {
      links[2 * i] = std::exchange(latest[row / queries_per_memory_], i);
      links[2 * i + 1] = step;
    });
    call.pool->split(memories, 1, static_cast<double>(call.rows * positions_ * size * 8), [&](Range part, int) {
      Index pairs = 0;
      for (Index memory = part.begin; memory < part.end; ++memory) {
        T* out = call.out<T>() + memory * positions_ * size;
        std::fill_n(out, positions_ * size, T{0});
        for (Index i = latest[memory]; i >= 0; i = links[2 * i]) {
          pairs += Row<T>{*this, call, links[2 * i + 1], memory * positions_}.for_each_live(
              [&](Index s, const T* key, const T*) {
                const T factor = call.in<T>(kWeights)[i * positions_ + s];
                of_keys ? scorer.add_key_gradient(factor, call.in<T>(kQuery) + i * width_, key, out + s * size)
                        : add_scaled(out + s * size, factor, call.in<T>(kDContext) + i * features_, size);
              });
        }
      }
      *call.flops += pairs * 2 * size;
    });
  }

  [[gnu::cold]] Value fold(List<Value> inputs, Value factors, Mask rows, Value memory, bool of_keys) const {
    const Id loop = inputs[kWeights].frame();
    Form folding =
        form(of_keys ? "attention_keys_gradient" : "attention_values_gradient", of_keys ? "rlllwrn" : "nlllnrr");
    folding.role = Role::fold;
    folding.exact_rows = rows;
    folding.inner_frame = loop;
    folding.scratch = Shape{2 * graph().frames[loop].total_steps + 1,
                            std::max<Index>(queries_.size(), memory.shape().before(memory_axes_).size())}
                          .size() *
                      Index{sizeof(Index)};
    inputs[kWeights] = factors;
    inputs.pop_back();
    const Mask live = any_over(rows, queries_, queries_.before(memory_axes_)) & raw_mask(inputs[kLive]);
    const auto kernel = [a = *this, of_keys]<class T>(T, const Call& call) { a.run_fold<T>(call, of_keys); };
    const Id frame = of_keys ? graph().deeper(memory.frame(), inputs[kV].frame()) : memory.frame();  // v is read whole
    return emit(real_op(folding, dtype_, kernel), inputs, memory.shape(), dtype_, any_step(live, loop, frame), frame);
  }

  [[gnu::cold]] void differentiate(Backward& back) const {
    const Value weights = sibling(back.result, 1);
    const List<Value> g = aligned_cotangents(back, {back.result.shape(), weights.shape()});
    List<Value> inputs = back.result.node().inputs;
    inputs.append(List{weights, g[0], g[1]});
    const Mask rows =
        g[0].live() & any_over(raw_mask(inputs[kLive]), inputs[kLive].shape(), queries_.before(memory_axes_));
    const auto kernel = [a = *this]<class T>(T, const Call& call) { a.run_backward<T>(call); };
    const Value d_query =
        emit(real_op(form("attention_gradient", "rlllw", scoring_ == Scoring::dot ? 0 : positions_), dtype_, kernel),
             inputs, inputs[kQuery].shape(), dtype_, rows);
    const Value d_scores = emit_sibling(d_query, weights.shape(), dtype_);
    back.gradients[kV] = emit_sibling(d_query, d_query.shape(), dtype_);
    back.gradients[kQuery] = d_query;
    back.give(kKeys, [&] { return fold(inputs, d_scores, rows, inputs[kKeys], true); });
    if (back.cotangent)
      back.give(kValues, [&] {
        return fold(inputs, weights, live_rows(back.cotangent, queries_.rank()), inputs[kValues], false);
      });
  }

  Scoring scoring_;
  DType dtype_;
  Shape queries_;
  int memory_axes_;
  Index queries_per_memory_;
  Index positions_;
  Index width_;
  Index features_;
};

/// Stores each position's features side by side, which is how the kernel reads them.
[[gnu::cold]] inline Value by_positions(Value x) {
  x = fill_rows(x, x.rank() - 1);
  const Form form{.name = "memory", .row_axes = x.rank() - 1};
  return emit(make_ruled_op<Copy>(Rules{[](Value g) { return g; }}, form, x.shape(), x.dtype()), {x}, x.shape(),
              x.dtype(), x.live());
}

/// Returns the context and the weights. `v`, of [width], is unused by Scoring::dot.
[[gnu::cold]] inline std::pair<Value, Value> attend(Scoring scoring, Value query, Value keys, Value values, Value v) {
  const int axes = keys.rank() - 2;
  if (axes < 0 || query.rank() <= axes || query.shape().before(axes) != keys.shape().before(axes) ||
      query.shape()[-1] != keys.shape()[-1] || values.rank() != keys.rank() ||
      values.shape().without(-1) != keys.shape().without(-1)) {
    fail("attention",
         {"a query of ", query.shape(), ", keys of ", keys.shape(), " and values of ", values.shape(),
          " do not fit [rows..., width], [rows..., positions, width] and [rows..., positions, features]."});
  }
  keys = by_positions(keys);
  values = by_positions(values);
  query = fill_rows(query, query.rank() - 1);
  const Mask live = keys.shape()[-2] == 0 ? kNone : keys.live() & values.live();
  const Mask rows = query.live() & uncontracted(keys.live() & values.live(), axes);
  const Value context =
      Attention(scoring, query.shape(), values.shape(), query.dtype()).forward(query, keys, values, v, live, rows);
  Mask weights_live = live;
  for (int axis = axes; axis < query.rank() - 1; ++axis) weights_live = shift_axes(weights_live, axis, true);
  return {context, restrict(sibling(context, 1), weights_live)};
}

}  // namespace skipgrad::detail
