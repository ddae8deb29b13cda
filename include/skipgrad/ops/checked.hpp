#pragma once

// Ops that refuse some values: casts to int, and checks of a range. Only a live entry can be at fault.

#include <cmath>

#include "skipgrad/ops/entrywise.hpp"
#include "skipgrad/ops/where.hpp"

namespace skipgrad::detail {

/// The input of a kernel that may throw: 0 in dead entries, and in a branch that is off.
[[gnu::cold]] inline Value for_checking(Value x) {
  return zero_fill(view("masked", x, x.live(), [](Value g) { return g; }));  // a new node takes the branches' mask
}

/// Such a kernel needs whole rows, so that it never judges an entry that was left uncomputed.
[[gnu::cold]] inline Rules checking_rules(const Shape& shape) {
  return {[](Value g) { return g; },
          [=](Mask demand) { return any_over(demand, shape, shape.before(row_axes_of(shape))); }};
}

struct Allowed {
  const char* what;
  double low;
  double high;
  bool nan = false;  // passes, to stay visible in the result
};

class CheckRange : public Op {
 public:
  CheckRange(const Form& form, DType dtype, const Allowed& allowed) : Op(form), dtype_(dtype), allowed_(allowed) {}

  void run(const Call& call) const override {
    with_real(dtype_, [&]<class T>(T) {
      for (Index i = 0; i < call.rows * form().flops; ++i) {
        const T value = call.out<T>()[i] = call.in<T>(0)[i];
        if ((value >= allowed_.low && value <= allowed_.high) || (allowed_.nan && std::isnan(value))) continue;
        fail(form().name, {allowed_.what, " is ", value, ", which is outside ", allowed_.low, " to ", allowed_.high,
                           ". If it is padding, mask it."});
      }
    });
  }

 private:
  DType dtype_;
  Allowed allowed_;
};

/// `x` as it is. The range must include 0.
[[gnu::cold]] inline Value checked(const char* op, Value x, const Allowed& allowed) {
  const OpPtr check =
      make_ruled_op<CheckRange>(checking_rules(x.shape()), entrywise_form(op, x.shape()), x.dtype(), allowed);
  return emit(check, {for_checking(x)}, x.shape(), x.dtype(), x.live());
}

class Cast : public Op {
 public:
  Cast(const Form& form, DType from, DType to) : Op(form), from_(from), to_(to) {}

  void run(const Call& call) const override {
    with_element(from_, [&]<class From>(From) {
      with_element(to_, [&]<class To>(To) {
        const From* in = call.in<From>(0);
        To* out = call.out<To>();
        for (Index i = 0, count = call.rows * form().flops; i < count; ++i) {
          if constexpr (std::same_as<To, int> && Real<From>) require_fits_int(form().name, in[i]);
          out[i] = static_cast<To>(in[i]);
        }
      });
    });
  }

 private:
  DType from_;
  DType to_;
};

/// An error is reported under the name `op`.
[[gnu::cold]] inline Value cast(Value x, DType to, const char* op = "cast") {
  const DType from = x.dtype();
  if (from == to) return x;
  Form form = entrywise_form(op, x.shape());
  form.overwrites = -1;
  const bool may_fail = to == DType::i32 && is_real(from);
  const Rules rules = may_fail ? checking_rules(x.shape()) : Rules{[=](Value g) { return cast(g, from); }};
  return emit(make_ruled_op<Cast>(rules, form, from, to), {may_fail ? for_checking(x) : x}, x.shape(), to, x.live());
}

/// Ints are added and multiplied as doubles, in which a result that fits an int is exact. The cast back finds overflow.
[[gnu::cold]] inline Value widened(Value x) { return cast(x, DType::f64); }

}  // namespace skipgrad::detail
