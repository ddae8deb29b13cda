#pragma once

#include "skipgrad/graph/mode.hpp"
#include "skipgrad/ops/branch.hpp"
#include "skipgrad/ops/logic.hpp"
#include "skipgrad/runtime/random.hpp"

namespace skipgrad {
namespace detail {

/// Keys a row's numbers by the call, the op, and the row's coordinates, steps of loops included. Coordinates, unlike
/// a flat index, stay the same when an axis is padded further.
class RowKeys {
 public:
  [[gnu::cold]] explicit RowKeys(const Shape& rows) : op_(graph().random_ops++), rows_(rows) {
    for (Id loop = graph().frame; loop != kTopFrame; loop = graph().frames[loop].parent)
      loops_.push_back(graph().frames[loop].steps);
  }

  std::uint64_t operator()(const Call& call, Index step, Index row) const {
    std::uint64_t key = mix(call.random_key, op_);
    for (const Index steps : loops_) key = mix(key, step % steps), step /= steps;
    for (const Index* size = rows_.end(); size-- != rows_.begin(); row /= *size) key = mix(key, row % *size);
    return key;
  }

 private:
  std::uint64_t op_;
  Shape rows_;
  List<Index> loops_;  // innermost first
};

class Draw : public Op {
 public:
  Draw(const Shape& shape, DType dtype, bool normal)
      : Op({.name = normal ? "randn" : "rand",
            .row_axes = row_axes_of(shape),
            .reads = "n",
            .effort = 200 * shape.from(row_axes_of(shape)).size()}),
        keys_(shape.before(row_axes_of(shape))),
        width_(shape.from(row_axes_of(shape)).size()),
        dtype_(dtype),
        normal_(normal) {}

  void run(const Call& call) const override {
    with_real(dtype_, [&]<class T>(T) {
      call.for_each_row([&](Index i, Index step, Index row) {
        const std::uint64_t key = keys_(call, step, row);
        for (Index j = 0; j < width_; ++j)
          call.out<T>()[i * width_ + j] =
              normal_ ? static_cast<T>(standard_normal(mix(key, j))) : unit_interval<T>(mix(key, j));
      });
    });
  }

 private:
  RowKeys keys_;
  Index width_;
  DType dtype_;
  bool normal_;
};

/// A random op belongs to the open loop even if its inputs do not, so it is drawn anew at each step.
[[gnu::cold]] inline Value draw(const Shape& shape, DType dtype, bool normal) {
  return emit(make_op<Draw>(shape, dtype, normal), {node_of(kAll)}, shape, dtype, kAll, graph().frame);
}

[[gnu::cold]] inline Value probability(const char* op, Value p) {
  return checked(op, stop_gradient(p), {"a probability", 0, 1});
}

[[gnu::cold]] inline Value single_probability(const char* op, Value p) {
  if (p.shape().size() != 1) fail(op, {"the probability is ", p.shape(), ", not a scalar."});
  return probability(op, reshape(p, {}));
}

/// Inputs: the value and the probability. The gradient is the same op, which draws the same numbers again.
class Dropout : public Op {
 public:
  Dropout(const Shape& shape, DType dtype, RowKeys keys) : Op(form_for(shape)), keys_(std::move(keys)), dtype_(dtype) {}

  void run(const Call& call) const override {
    with_real(dtype_, [&]<class T>(T) {
      const T p = *call.in<T>(1);
      const auto threshold = static_cast<std::uint64_t>(std::ldexp(static_cast<double>(p), 32));
      const std::array<T, 2> factors{0, p < 1 ? 1 / (1 - p) : 0};
      const Index width = form().flops;
      call.for_each_row([&](Index i, Index step, Index row) {
        const std::uint64_t key = keys_(call, step, row);
        const T* in = call.in<T>(0) + i * width;
        T* out = call.out<T>() + i * width;
        for (Index j = 0; j < width; j += 2) {
          const std::uint64_t bits = mix(key, j);
          out[j] = in[j] * factors[bits >> 32U >= threshold];
          if (j + 1 < width) out[j + 1] = in[j + 1] * factors[(bits & 0xFFFFFFFFU) >= threshold];
        }
      });
    });
  }

  void differentiate(Backward& back) const override {
    const Value g = back.cotangent;
    back.gradients[0] =
        emit(back.result.node().op, {g, back.input(1)}, g.shape(), dtype_, g.live(), back.result.frame());
  }

 private:
  static Form form_for(const Shape& shape) {
    Form form = entrywise_form("dropout", shape);
    form.reads = "rw";
    form.effort = 80 * form.flops;
    return form;
  }

  RowKeys keys_;
  DType dtype_;
};

[[gnu::cold]] inline Value dropout(Value x, Value p) {
  p = single_probability("dropout", p);
  const OpPtr op = make_op<Dropout>(x.shape(), x.dtype(), RowKeys(x.shape().before(row_axes_of(x.shape()))));
  return emit(op, {x, p}, x.shape(), x.dtype(), x.live() & p.live(), graph().frame);
}

}  // namespace detail

/// Uniform on [0, 1).
template <detail::Real T>
Var<T> rand(const Shape& shape) {
  return Var<T>(detail::draw(shape, detail::dtype_of<T>, false));
}

template <detail::Real T>
Var<T> randn(const Shape& shape) {
  return Var<T>(detail::draw(shape, detail::dtype_of<T>, true));
}

/// True with probability `p`, which broadcasts to `shape`.
template <detail::Real T>
Var<bool> bernoulli(const Var<T>& p, const Shape& shape) {
  return rand<T>(shape) < Var<T>(detail::expand(detail::probability("bernoulli", p), shape));
}

template <detail::Real T>
Var<bool> bernoulli(const Var<T>& p) {
  return bernoulli(p, p.shape());
}

inline Var<bool> bernoulli(double p, const Shape& shape) { return bernoulli(full<double>({}, p), shape); }

/// In training, zeroes each entry with probability `p` and scales the others up to keep the mean.
template <detail::Real T>
Var<T> dropout(const Var<T>& x, const detail::Scalar<T>& p = 0.5) {
  return p.known() != 0.0 && is_training() ? Var<T>(detail::dropout(x, p.value())) : x;
}

struct StochasticDepthOptions {
  bool per_row = false;  // draw for each index of axis 0, not once for the batch
};

/// x + branch(x). In training the branch runs with probability `survival`, and is divided by that.
template <detail::Real T, class Branch>
Var<T> stochastic_depth(const Var<T>& x, const detail::Scalar<T>& survival, Branch&& branch,
                        StochasticDepthOptions options = {}) {
  const auto residual = [&](const Var<T>& rows) {
    Var<T> y = branch(rows);
    if (y.shape() != x.shape())
      detail::fail("stochastic_depth",
                   {"the branch turns ", x.shape(), " into ", y.shape(), ". A residual keeps the shape."});
    return y;
  };
  if (survival.known() == 1.0 || !is_training()) return x + residual(x);
  const Var<T> p(detail::single_probability("stochastic_depth", survival.value()));
  return gated(rand<T>(x.shape().before(options.per_row ? 1 : 0)) < p, x,
               [&](const Var<T>& rows) { return rows + residual(rows) * (1 / p); });
}

}  // namespace skipgrad
