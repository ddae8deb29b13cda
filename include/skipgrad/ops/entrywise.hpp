#pragma once

// The machinery of entry-wise ops. An op's own code is a rule: a struct with its vector formula and its gradient.

#include "skipgrad/kernels/math.hpp"
#include "skipgrad/ops/reshape.hpp"

namespace skipgrad::detail {

/// For Form::settings: every bit of a number, where a message would show six digits.
inline std::string exact_setting(double number) { return join({same_bits<std::int64_t>(number)}); }

/// Two operands, broadcast no further than a kernel needs: it reads a column, a row or a scalar as it is.
struct Pairing {
  struct Strides {
    Index row;
    Index column;
  };

  Form form;
  List<Value> inputs;
  Shape shape;
  Mask live;
  Index width;
  std::array<Strides, 2> strides{};

  [[gnu::cold]] Pairing(const char* name, Value a, Value b)
      : inputs{a, b}, shape(broadcast(name, a.shape(), b.shape())) {
    const int axes = row_axes_of(shape);
    width = shape.from(axes).size();
    form = {.name = name, .row_axes = axes, .flops = width, .aligned = true};
    for (int i = 0; i < 2; ++i) {
      Value& x = inputs[i];
      if (x.shape().size() != 1) x = with_rank(x, shape.rank());
      const bool own_rows = x.rank() == shape.rank() && x.shape().before(axes) == shape.before(axes);
      const bool shared = !own_rows && x.shape().before(axes).size() == 1;
      if (!own_rows && !shared) x = expand(x, shape.with(-1, x.shape()[-1]));
      const Index columns = x.shape().from(axes).size();
      strides[i] = {shared ? 0 : columns, columns == width && (width > 1 || !shared) ? 1 : 0};
      form.reads += shared ? 'w' : 'r';
      if (x.shape() == shape && form.overwrites < 0) form.overwrites = i;
    }
    live = inputs[0].live() & inputs[1].live();
  }
};

class PairedOp : public Op {
 public:
  explicit PairedOp(const Pairing& pairing)
      : Op(pairing.form), dtype_(pairing.inputs[0].dtype()), width_(pairing.width), strides_(pairing.strides) {}

 protected:
  /// Calls `f(count, a, a_step, b, b_step, offset of the result)`: once if the rows can be run together.
  template <class T, class F>
  [[gnu::always_inline]] void for_each_span(const Call& call, const F& f) const {
    const auto [a, b] = strides_;
    const bool flat = a.row == a.column * width_ && b.row == b.column * width_;
    for (Index row = 0; row < (flat ? 1 : call.rows); ++row) {
      f(flat ? call.rows * width_ : width_, call.in<T>(0) + row * a.row, a.column, call.in<T>(1) + row * b.row,
        b.column, row * width_);
    }
  }

  DType dtype() const { return dtype_; }

 private:
  DType dtype_;
  Index width_;
  std::array<Pairing::Strides, 2> strides_;
};

template <class Rule>
class Binary : public PairedOp {
 public:
  Binary(const Pairing& pairing, const Rule& rule) : PairedOp(pairing), rule_(rule) {}

  void run(const Call& call) const override {
    const auto kernel = [&]<class T>(T) {
      for_each_span<T>(call, [&](Index count, const T* a, Index a_step, const T* b, Index b_step, Index at) {
        T* out = call.out<T>() + at;
        const Vec<T> first_a(*a);
        const Vec<T> first_b(*b);
        for_lanes<T>(count, [&](Lanes<T> lanes) {
          lanes.store(out, rule_.value(a_step ? lanes.load(a) : first_a, b_step ? lanes.load(b) : first_b));
        });
      });
    };
    if constexpr (requires { Rule::kIntegers; }) {
      with_number(dtype(), kernel);
    } else {
      with_real(dtype(), kernel);
    }
  }

  void differentiate(Backward& back) const override {
    if constexpr (requires { rule_.differentiate(back); }) rule_.differentiate(back);
  }

 private:
  Rule rule_;
};

[[gnu::cold]] inline Value emit_paired(const OpPtr& op, const Pairing& pairing, DType dtype) {
  return emit(op, pairing.inputs, pairing.shape, dtype, pairing.live);
}

template <class Rule>
[[gnu::cold, gnu::noinline]] Value binary(Value a, Value b, const Rule& rule = {}) {
  Pairing pairing(Rule::kName, a, b);
  if constexpr (requires { rule.setting; }) pairing.form.settings = exact_setting(rule.setting);
  return emit_paired(make_op<Binary<Rule>>(pairing, rule), pairing, a.dtype());
}

/// The gradient of a unary rule, as a binary rule on the cotangent and one saved value.
template <class Rule>
struct Slope {
  static constexpr const char* kName = Rule::kSlopeName;
  Rule rule;
  template <class T>
  Vec<T> value(Vec<T> g, Vec<T> saved) const {
    return rule.slope(g, saved);
  }
};

/// `Rule::slope(g, saved)` is given the result if the rule has `kFromResult`, and otherwise the input.
template <class Rule>
class Unary : public Op {
 public:
  Unary(const Form& form, DType dtype, const Rule& rule) : Op(form), dtype_(dtype), rule_(rule) {}

  void run(const Call& call) const override {
    with_real(dtype_, [&]<class T>(T) {
      const T* in = call.in<T>(0);
      T* out = call.out<T>();
      for_lanes<T>(call.rows * form().flops, [&](Lanes<T> lanes) { lanes.store(out, rule_.value(lanes.load(in))); });
    });
  }

  void differentiate(Backward& back) const override {
    const Value saved = requires { Rule::kFromResult; } ? back.result : back.input(0);
    back.gradients[0] = binary(back.cotangent, saved, Slope<Rule>{rule_});
  }

 private:
  DType dtype_;
  Rule rule_;
};

/// An op that maps each entry to one entry, at one flop apiece.
[[gnu::cold]] inline Form entrywise_form(const char* name, const Shape& shape) {
  const Index width = shape.from(row_axes_of(shape)).size();
  return {.name = name, .row_axes = row_axes_of(shape), .flops = width, .overwrites = 0, .aligned = true};
}

template <class Rule>
[[gnu::cold, gnu::noinline]] Value unary(Value x, const Rule& rule = {}) {
  Form form = entrywise_form(Rule::kName, x.shape());
  if constexpr (requires { rule.setting; }) form.settings = exact_setting(rule.setting);
  return emit(make_op<Unary<Rule>>(form, x.dtype(), rule), {x}, x.shape(), x.dtype(), x.live());
}

}  // namespace skipgrad::detail
