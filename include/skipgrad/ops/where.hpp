#pragma once

#include "skipgrad/ops/reshape.hpp"

namespace skipgrad {
namespace detail {

/// Inputs: one flag per row; what to take where it is false; and where it is true. Either may be a scalar.
class Where : public Op {
 public:
  Where(const Form& form, Index width, DType dtype) : Op(form), width_(width), bytes_(bytes_of(dtype)) {}

  void run(const Call& call) const override {
    const bool* flags = call.in<bool>(0);
    const std::array<Index, 2> strides{form().read(1) == Read::rows ? 1 : 0, form().read(2) == Read::rows ? 1 : 0};
    if (width_ == 1) {
      const auto pick = [&]<class Word>(Word word) {
        constexpr Index kSize = sizeof(Word);
        for (Index i = 0; i < call.rows; ++i) {
          std::memcpy(&word, call.inputs[1 + flags[i]] + i * strides[flags[i]] * kSize, kSize);
          std::memcpy(call.outputs[0] + i * kSize, &word, kSize);
        }
      };
      return bytes_ == 1 ? pick(std::uint8_t{}) : bytes_ == 4 ? pick(std::uint32_t{}) : pick(std::uint64_t{});
    }
    const Index row_bytes = width_ * bytes_;
    for (Index row = 0, end = 0; row < call.rows; row = end) {
      while (end < call.rows && flags[end] == flags[row]) ++end;
      const Index stride = strides[flags[row]];
      std::byte* out = call.outputs[0] + row * row_bytes;
      const Index wanted = (end - row) * row_bytes;
      copy_bytes(out, call.inputs[1 + flags[row]] + row * stride * row_bytes, stride == 0 ? bytes_ : wanted);
      if (stride == 0) repeat_bytes(out, bytes_, wanted);
    }
  }

  void differentiate(Backward& back) const override {
    const Mask flags = raw_mask(back.input(0));
    back.give(1, [&] { return restrict(back.cotangent, ~flags); });
    back.give(2, [&] { return restrict(back.cotangent, flags); });
  }

  std::optional<Mask> needs(Value result, int input, Mask demand) const override {
    const Mask flags = raw_mask(result.input(0));
    const Mask chosen = input == 0 ? kAll : input == 1 ? ~flags : flags;
    return any_over(demand & chosen, result.shape(), result.input(input).shape());
  }

 private:
  Index width_;
  Index bytes_;
};

[[gnu::cold]] inline Value emit_where(Role role, Mask flags, Value yes, Value no, const Shape& shape, Mask live) {
  const int axes = std::max(shape_of(flags).rank(), row_axes_of(shape));
  List<Value> inputs{spread(flags, shape.before(axes))};
  std::string reads = "r";
  for (const Value side : {no, yes}) {
    const bool is_scalar = side.shape().size() == 1 && side.shape() != shape;
    inputs.push_back(is_scalar ? side : expand(side, shape));
    reads += is_scalar ? 'w' : 'r';
  }
  const Form form{.name = role == Role::zero_fill ? "unmask" : "where",
                  .role = role,
                  .row_axes = axes,
                  .reads = reads,
                  .overwrites = reads[2] == 'r' ? 2 : -1,
                  .aligned = true};
  return emit(make_op<Where>(form, shape.from(axes).size(), yes.dtype()), inputs, shape, yes.dtype(), live);
}

/// Each entry has the liveness of the one chosen.
[[gnu::cold]] inline Value where(Mask flags, Value yes, Value no, const Shape& shape, Mask live = kAll) {
  if (yes.shape().size() != 1) yes = with_rank(yes, shape.rank());
  if (no.shape().size() != 1) no = with_rank(no, shape.rank());
  return emit_where(Role::rowwise, flags, yes, no, shape, choose(flags, yes.live(), no.live()) & live);
}

/// Live on `onto`, and zero where `x` is dead.
[[gnu::cold]] inline Value zero_fill(Value x, Mask onto = kAll) {
  if (implies(onto, x.live())) return restrict(x, onto);
  return emit_where(Role::zero_fill, x.live(), x, scalar(x.dtype(), 0), x.shape(), onto);
}

/// Makes the mask no finer than the first `axes` axes, for a kernel that reads whole rows.
inline Value fill_rows(Value x, int axes) { return zero_fill(x, live_rows(x, axes)); }

inline Value unmask(Value x, Value fill) { return where(x.live(), x, fill, x.shape()); }

[[gnu::cold]] inline Value checked_where(Value condition, Value yes, Value no) {
  const Shape shape = broadcast("where", condition.shape(), broadcast("where", yes.shape(), no.shape()));
  if (condition.rank() != 0 && condition.rank() != shape.rank()) {
    fail("where", {"a condition of ", condition.shape(), " would pick along the last axes of ", shape,
                   ". Give it the result's rank with unsqueeze."});
  }
  return where(raw_mask(condition), yes, no, shape, condition.live());
}

/// The cotangents of an op's first results, all live on the same rows, with zeros for those that are absent.
[[gnu::cold]] inline List<Value> aligned_cotangents(const Backward& back, const List<Shape>& shapes) {
  Mask rows = kNone;
  for (const Value g : back.cotangents) rows = g ? rows | live_rows(g, back.result.node().form().row_axes) : rows;
  List<Value> aligned;
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    const Value g = back.cotangents[i];
    aligned.push_back(zero_fill(g ? g : full(back.result.dtype(), shapes[i], 0), rows));
  }
  return aligned;
}

}  // namespace detail

/// Picks from `yes` or `no`, either of which may be a number. No gradient, not even NaN, goes to the other side.
template <class A, class B>
  requires detail::Operands<A, B>
auto where(const Var<bool>& condition, const A& yes, const B& no) {
  using T = detail::CommonElement<A, B>;
  return Var<T>(detail::checked_where(condition, detail::operand<T>(yes), detail::operand<T>(no)));
}

/// Makes every entry live, with `fill` in those that were dead.
template <class T>
Var<T> unmask(const Var<T>& x, std::type_identity_t<T> fill = 0) {
  return Var<T>(fill == 0 ? detail::zero_fill(x) : detail::unmask(x, detail::operand<T>(fill)));
}

}  // namespace skipgrad
