#pragma once

#include "skipgrad/ops/checked.hpp"
#include "skipgrad/ops/slice.hpp"

namespace skipgrad {
namespace detail {

/// Running sums of [rows, length, width] along the middle axis. Floats are summed as doubles. For bool they are
/// running ors.
class RunningSum : public Op {
 public:
  RunningSum(Form form, const Shape& shape, DType dtype, bool backwards)
      : Op((form.flops = shape.from(form.row_axes).size(),
            form.scratch = shape.from(form.row_axes + 1).size() * Index{sizeof(double)},
            form.identity = join({backwards ? "backwards" : "forwards", form.row_axes}), form)),
        length_(shape[form.row_axes]),
        width_(shape.from(form.row_axes + 1).size()),
        dtype_(dtype),
        backwards_(backwards) {}

  void run(const Call& call) const override {
    with_element(dtype_, [&]<class T>(T) {
      using Total = std::conditional_t<Real<T>, double, T>;
      const T* in = call.in<T>(0);
      T* out = call.out<T>();
      Total* totals = call.scratch<Total>();
      const Index step = backwards_ ? -width_ : width_;
      for (Index row = 0; row < call.rows; ++row) {
        Index at = (row * length_ + (backwards_ ? length_ - 1 : 0)) * width_;
        for (Index k = 0; k < length_; ++k, at += step) {
          for (Index i = 0; i < width_; ++i) {
            totals[i] = k == 0 ? in[at + i] : static_cast<Total>(totals[i] + in[at + i]);
            out[at + i] = static_cast<T>(totals[i]);
          }
        }
      }
    });
  }

 private:
  Index length_;
  Index width_;
  DType dtype_;
  bool backwards_;
};

/// Live up to and including the last live entry along an axis.
[[gnu::cold]] inline Mask up_to_last(Mask mask, int axis) {
  return reduce_atoms(
      mask, [&](Value atom) { return extent(atom.shape(), axis) != 1; },
      [&](Value part) {
        const Form form{.name = "mask_up_to_last", .row_axes = axis};
        const Mask made =
            derived_mask(make_op<RunningSum>(form, part.shape(), DType::boolean, true), {part}, part.shape());
        return diagram::with_origin(made, {{part.id}, [=](Mask steady) { return up_to_last(steady, axis); }});
      });
}

[[gnu::cold]] inline Value cumsum(Value x, int axis) {
  if (x.dtype() == DType::i32) return cast(cumsum(widened(x), axis), DType::i32, "cumsum");
  axis = x.shape().resolve(axis, "cumsum");
  const Form form{.name = "cumsum", .row_axes = axis};
  const auto needs = [=](Mask m) { return up_to_last(m, axis); };
  const auto gradient = [=](Value g) {
    const OpPtr op = make_op<RunningSum>(form, g.shape(), g.dtype(), true);
    return emit(op, {fill_rows(g, axis)}, g.shape(), g.dtype(), needs(g.live()));
  };
  const OpPtr op = make_ruled_op<RunningSum>(Rules{gradient, needs}, form, x.shape(), x.dtype(), false);
  return emit(op, {fill_rows(x, axis)}, x.shape(), x.dtype(), x.live());
}

}  // namespace detail

/// Reads dead entries as 0, and keeps the mask.
template <detail::Number T>
Var<T> cumsum(const Var<T>& x, int axis) {
  return Var<T>(detail::cumsum(x, axis));
}

}  // namespace skipgrad
