#pragma once

// Reductions that need the largest live entry, and others built on reductions.

#include "skipgrad/detail/kernels/exponentials.hpp"
#include "skipgrad/detail/primitives/bounds.hpp"
#include "skipgrad/detail/primitives/logic.hpp"
#include "skipgrad/detail/primitives/reduce.hpp"

namespace skipgrad::detail {

/// Over the last axis of [rows, length]. Inputs: the values, and which are live. NaN wins, and of equals the first.
struct Extreme {
  static constexpr const char* kName = "extreme";
  static constexpr Traits kTraits{.constant = true};
  bool largest;
  bool position;

  const char* name() const { return position ? (largest ? "argmax" : "argmin") : (largest ? "max" : "min"); }
  std::string describe() const { return name(); }
  static Cost cost(Value result) { return {.flops = row_size(result, 0), .effort = 30 * row_size(result, 0)}; }

  void run(const Call& call) const {
    with_number(call.in_row(0).dtype, [&]<class T>(T) {
      for (Index row = 0, length = call.in_row(0).size; row < call.rows; ++row) {
        const T* in = call.in<T>(0) + row * length;
        Index best = -1;
        for (Index i = 0; i < length && (best < 0 || !std::isnan(in[best])); ++i) {
          if (call.in<bool>(1)[row * length + i] && (best < 0 || !(largest ? in[i] <= in[best] : in[i] >= in[best])))
            best = i;
        }
        position ? void(call.out<int>()[row] = static_cast<int>(best))
                 : void(call.out<T>()[row] = best < 0 ? 0 : in[best]);
      }
    });
  }
};

/// In the shape `reduced.kept`, with no gradient. A position counts through all the reduced axes.
SKIPGRAD_FUNC Value extreme(Value x, const Reduced& reduced, bool largest, bool position) {
  List<int> order;
  int kept = 0;
  for (const bool reduces : {false, true}) {
    kept = static_cast<int>(order.size());
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (reduced.reduces[axis] == reduces) order.push_back(axis);
    }
  }
  // Said of the axes as they are, an "any" is known to hold wherever `x` is live.
  const Mask live = any_over(x.live(), x.shape(), reduced.kept);
  x = permute(x, order);
  x = reshape(x, x.shape().before(kept) + Shape{x.shape().from(kept).size()});
  const Extreme op{largest, position};
  const Value found =
      emit(Op(op, op.name()), {x.shape().without(-1), position ? DType::i32 : x.dtype()},
           {.operands = {x, spread(x.live(), x.shape())}, .live = live_rows(x, kept), .row_axes = kept});
  return narrow(reshape(found, reduced.kept), live);
}

/// Views `reduced`, which was found from `x`, under a kind that gives the whole reduction's gradient.
SKIPGRAD_FUNC Value with_gradient(const Op& op, Value x, Value reduced) {
  return emit(op, reduced.type(), {.operands = {x, stop_gradient(reduced)}, .live = reduced.live()});
}

/// Equal extremes share the gradient.
struct SharedExtreme {
  static constexpr const char* kName = "shared_extreme";
  static constexpr Traits kTraits{.role = Role::view, .entrywise = true};
  bool largest;

  std::string describe() const { return largest ? "max" : "min"; }

  SKIPGRAD_COLD void gradient(Backward& back) const {
    const Value x = back.input(0);
    const Value found = back.input(1);
    const Value winners = restrict(x, ~raw_mask(largest ? less(x, found) : less(found, x)));
    const Value share = back.cotangent / count_live(winners, found.shape(), x.dtype());
    back.gradients[0] = restrict(expand(share, x.shape()), winners.live());
  }
};

SKIPGRAD_FUNC Value reduce_to_extreme(Value x, const AxisList& axes, bool keepdim, bool largest) {
  const Reduced reduced(largest ? "max" : "min", x.shape(), axes, keepdim);
  return reduced.finish(with_gradient(SharedExtreme{largest}, x, extreme(x, reduced, largest, false)));
}

SKIPGRAD_FUNC Value position_of_extreme(Value x, const AxisList& axes, bool keepdim, bool largest) {
  const Reduced reduced(largest ? "argmax" : "argmin", x.shape(), axes, keepdim);
  return reduced.finish(extreme(x, reduced, largest, true));
}

/// What to take off `x` so that its exponentials stay in range: the largest entry, but finite. It has no gradient.
SKIPGRAD_FUNC Value finite_top(Value x, const Reduced& reduced) {
  const double most = x.dtype() == DType::f32 ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();
  const Value top = extreme(x, reduced, true, false);
  return minimum(maximum(top, scalar(x.dtype(), -most), 1), scalar(x.dtype(), most), 1);
}

SKIPGRAD_FUNC Value logsumexp(Value x, const AxisList& axes, bool keepdim) {
  const Reduced reduced("logsumexp", x.shape(), axes, keepdim);
  const Value shift = finite_top(x, reduced);
  return reduced.finish(unary<formula::LogOfTotal>(sum_to(unary<formula::Exp>(x - shift), reduced.kept)) + shift);
}

struct Norm {
  static constexpr const char* kName = "norm";
  static constexpr Traits kTraits{.role = Role::view, .entrywise = true};

  SKIPGRAD_COLD static void gradient(Backward& back) {
    back.gradients[0] = zero_where_zero(back.input(0) / back.result * back.cotangent, back.result);
  }
};

SKIPGRAD_FUNC Value norm(Value x, const AxisList& axes, bool keepdim) {
  const Reduced reduced("norm", x.shape(), axes, keepdim);
  const auto squares = [&](Value entries) { return sum_to(unary<formula::Square>(entries), reduced.kept); };
  const Value scale = binary<formula::NormScale>(squares(x), scalar(x.dtype(), 1));
  return reduced.finish(with_gradient(Norm{}, x, unary<formula::Sqrt>(squares(x * scale)) / scale));
}

SKIPGRAD_FUNC Value variance(Value x, const AxisList& axes, bool keepdim, double correction) {
  const Reduced reduced("var", x.shape(), axes, keepdim);
  const Value squares = sum_to(unary<formula::Square>(centred(x, axes)), reduced.kept);
  const Value count = count_live(x, reduced.kept, x.dtype());
  return reduced.finish(squares / maximum(count + -correction, scalar(x.dtype(), 0), 1));
}

}  // namespace skipgrad::detail
