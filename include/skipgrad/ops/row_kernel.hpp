#pragma once

#include "skipgrad/ops/where.hpp"

namespace skipgrad::detail {

/// An op from a function `kernel(T zero, call)` for float and double, and a function for its gradient.
template <class Kernel>
class RealKernel : public Op {
 public:
  RealKernel(const Form& form, DType dtype, Kernel kernel, Closure<void(Backward&)> gradient)
      : Op(form), dtype_(dtype), kernel_(std::move(kernel)), gradient_(std::move(gradient)) {}

  void run(const Call& call) const override {
    with_real(dtype_, [&](auto zero) { kernel_(zero, call); });
  }
  void differentiate(Backward& back) const override { gradient_ ? gradient_(back) : Op::differentiate(back); }

 private:
  DType dtype_;
  Kernel kernel_;
  Closure<void(Backward&)> gradient_;
};

template <class Kernel>
OpPtr real_op(const Form& form, DType dtype, const Kernel& kernel, const Closure<void(Backward&)>& gradient = nullptr) {
  return make_op<RealKernel<Kernel>>(form, dtype, kernel, gradient);
}

/// An op on the last axis, with some flops and other effort for each entry.
inline Form feature_form(const char* name, const Shape& shape, Index flops, Index effort, int overwrites = -1) {
  return {.name = name,
          .row_axes = shape.rank() - 1,
          .flops = flops * shape[-1],
          .effort = effort * shape[-1],
          .overwrites = overwrites};
}

}  // namespace skipgrad::detail
