#pragma once

#include "skipgrad/ops/attend_kernels.hpp"
#include "skipgrad/ops/matmul.hpp"
#include "skipgrad/ops/row_kernel.hpp"

namespace skipgrad::detail {

class Attention : AttentionKernels {
 public:
  using AttentionKernels::AttentionKernels;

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

  [[gnu::cold]] Value fold(List<Value> inputs, Value factors, Mask rows, Value memory, bool of_keys) const {
    const Id loop = inputs[kWeights].frame();
    Form folding =
        form(of_keys ? "attention_keys_gradient" : "attention_values_gradient", of_keys ? "rlnlwrn" : "nnnlnrr");
    folding.role = Role::fold;
    folding.exact_rows = rows;
    folding.inner_frame = loop;
    const Index steps = graph().frames[loop].total_steps;
    const Index most_terms = steps * queries_per_memory_;
    folding.scratch = most_terms * Index{sizeof(Term<double>)} +
                      queries_.before(memory_axes_).size() * Index{sizeof(Index)} +
                      Shape{steps, queries_.size(), Index{sizeof(Link)}}.size();
    inputs[kWeights] = factors;
    inputs.pop_back();
    const Mask live = any_over(rows, queries_, queries_.before(memory_axes_)) & raw_mask(inputs[kLive]);
    const auto kernel = [a = *this, of_keys, most_terms]<class T>(T, const Call& call) {
      a.run_fold<T>(call, of_keys, most_terms);
    };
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
};

/// Stores each position's features side by side, which is how the kernel reads them.
[[gnu::cold]] inline Value by_positions(Value x) {
  x = fill_rows(x, x.rank() - 1);
  const Form form{.name = "memory", .row_axes = x.rank() - 1};
  return emit(make_ruled_op<Copy>(Rules{[](Value g) { return g; }}, form, x.shape(), x.dtype()), {x}, x.shape(),
              x.dtype(), x.live());
}

/// The `queries` that are left once the mask of a memory, whose positions are on `axis`, has passed to the context.
/// With a single position, a mask that was given with that axis is still one on positions.
[[gnu::cold]] inline Mask attending_rows(Mask queries, Mask live, const Shape& memory, int axis) {
  if (memory[axis] != 1) return queries & steady_part(live, along_axes({axis, memory.rank()}));
  if (implies(queries, live)) return queries;
  const Mask rows = ignoring(live, [&](Value atom) { return atom.rank() > axis; });
  const Mask certain = ignoring(rows, [](Value atom) { return atom.node().is_mask; });
  if (!implies(queries & certain, rows)) {
    warn("attention",
         {"a masked axis of size 1 in the memory ", memory,
          " looks like a mask on rows, so an empty memory gives a dead context and not 0. Pad that axis to 2."});
  }
  return queries & rows;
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
  if (keys.shape()[-1] == 0 || values.shape()[-1] == 0)
    fail("attention", {"keys of ", keys.shape(), " and values of ", values.shape(), " must have features."});
  const Mask rows = attending_rows(live_rows(query, query.rank() - 1), keys.live() & values.live(), keys.shape(), axes);
  keys = by_positions(keys);
  values = by_positions(values);
  query = fill_rows(query, query.rank() - 1);
  const Mask live = keys.shape()[-2] == 0 ? kNone : keys.live() & values.live();

  const Value context =
      Attention(scoring, query.shape(), values.shape(), query.dtype()).forward(query, keys, values, v, live, rows);
  Mask weights_live = live;
  for (int axis = axes; axis < query.rank() - 1; ++axis) weights_live = shift_axes(weights_live, axis, true);
  return {context, restrict(sibling(context, 1), weights_live)};
}

}  // namespace skipgrad::detail
