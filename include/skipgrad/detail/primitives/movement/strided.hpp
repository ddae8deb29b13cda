#pragma once

// Ops that repeat or reorder entries: each result is a strided view of its input.

#include <cmath>
#include <numeric>

#include "skipgrad/detail/primitives/movement/copy.hpp"

namespace skipgrad::detail {

/// Repeats the first `have` bytes at `data` until there are `want`.
SKIPGRAD_INLINE void repeat_bytes(std::byte* data, Index have, Index want) {
  constexpr Index kCachedBytes = 4096;
  for (Index piece = have; have < want; have += piece) {
    piece = std::min(have <= kCachedBytes ? have : piece, want - have);
    copy_bytes(data + have, data, piece);
  }
}

/// The base of the kinds that view a value. If rows move but their features stay together, it fetches each row from
/// wherever the input stores it, so both keep only their live rows.
struct StridedView : StridedCopy {
  static constexpr Traits kTraits{.rearranges = true};
  bool moves_rows;

  /// It leaves the first `kept` axes alone.
  SKIPGRAD_NOINLINE StridedView(const Strided& of, int kept)
      : StridedCopy(of, kept), moves_rows(kept < of.shape.rank() - 1 && (of.strides[-1] == 0 || of.strides[-1] == 1)) {
    if (moves_rows) walk = {of.shape.without(-1), {of.strides.without(-1)}};
  }

  void run(const Call& call) const {
    if (!moves_rows) return StridedCopy::run(call);
    const Index bytes = bytes_of(call.out_row().dtype);
    const Index row_bytes = call.out_row().bytes;
    const Index read_bytes = view.strides.end()[-1] == 0 ? bytes : row_bytes;
    const bool has_one_source = walk.run_length() == walk.size() && walk.run_strides()[0] == 0;
    call.for_each_run([&](Index i, Index step, Index row, Index count) {
      const Index copies = has_one_source ? count : 1;
      for (Index j = 0; j < count; j += copies) {
        std::byte* out = call.outputs[0] + (i + j) * row_bytes;
        call.lookups[0].read(step, (view.offset + walk.offsets_of(row + j)[0]) * bytes, read_bytes, out);
        if (read_bytes < copies * row_bytes) repeat_bytes(out, read_bytes, copies * row_bytes);
      }
    });
  }

  static int source_axis(Value /*result*/, int /*input*/, int axis) { return axis; }
};

/// `op` is of a kind that is built on StridedView, with the same `kept`.
SKIPGRAD_FUNC Value emit_view(const Op& op, Value x, int kept, Mask live) {
  const auto& own = *static_cast<const StridedView*>(op.attributes);
  return emit(op, {own.view.shape, x.dtype()},
              {.operands = {own.moves_rows ? looked_up(x) : x},
               .live = live,
               .row_axes = own.moves_rows ? own.view.shape.rank() - 1 : kept});
}

/// Repeats one number.
struct Fill {
  static constexpr const char* kName = "fill";
  static constexpr Traits kTraits{.entrywise = true};

  static void run(const Call& call) {
    copy_bytes(call.outputs[0], call.inputs[0], call.in_row(0).bytes);
    repeat_bytes(call.outputs[0], call.in_row(0).bytes, call.rows * call.out_row().bytes);
  }

  static void gradient(Backward& back) { back.gradients[0] = back.cotangent; }
};

struct Expand : StridedView {
  static constexpr const char* kName = "expand";
  static constexpr Traits kTraits{.rearranges = true, .repeats = true};

  static void gradient(Backward& back) { back.gradients[0] = back.cotangent; }

  static Mask needs(Value result, int /*input*/, Mask demand) {
    return any_over(demand, result.shape(), result.input(0).shape());
  }
};

SKIPGRAD_FUNC Value expand(Value x, const Shape& shape) {
  if (x.shape() == shape) return x;
  if (x.rank() > shape.rank() || broadcast("expand", x.shape(), shape) != shape) {
    fail("expand", {x.shape(), " cannot grow to ", shape, ": only axes of size 1 can."});
  }
  if (x.shape().size() == 1)
    return emit(Fill{}, {shape, x.dtype()}, {.operands = {whole(x)}, .live = x.live(), .row_axes = row_axes_of(shape)});
  x = with_rank(x, shape.rank());
  const int kept = common_axes(x.shape(), shape);
  return emit_view(Expand{{{shape, strides_of(x.shape())}, kept}}, x, kept, x.live());
}

SKIPGRAD_FUNC Value full(DType dtype, const Shape& shape, double value) { return expand(scalar(dtype, value), shape); }

SKIPGRAD_FUNC Value full_like(Value x, double value) {
  return alias(full(x.dtype(), x.shape(), value), {.says = Remark::like, .first = x});
}

/// A number that a user gives to fill entries with.
SKIPGRAD_FUNC Value fill_value(const char* op, DType dtype, double value) {
  if (dtype == DType::i32) require_fits_int(op, value);
  if (dtype == DType::i32 && value != std::trunc(value))
    fail(op, {"the fill ", value, " is no int. Cast the value to float first, or round the fill."});
  return scalar(dtype, value);
}

/// The ints from 0 on.
SKIPGRAD_FUNC Value numbered(Index count) {
  List<int> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return constant({{count}, DType::i32}, numbers.begin());
}

Value permute(Value x, List<int> order);

struct Permute : StridedView {
  static constexpr const char* kName = "permute";
  Shape inverse;  // for each axis of the input, where it went

  std::string describe() const { return join({"axes go to ", inverse}); }

  void gradient(Backward& back) const { back.gradients[0] = permute(back.cotangent, {inverse.begin(), inverse.end()}); }
  Mask needs(Value /*result*/, int /*input*/, Mask demand) const {
    return permute_mask(demand, {inverse.begin(), inverse.end()});
  }
  int source_axis(Value /*result*/, int /*input*/, int axis) const {
    return static_cast<int>(std::find(inverse.begin(), inverse.end(), axis) - inverse.begin());
  }
};

SKIPGRAD_FUNC Value permute(Value x, List<int> order) {
  Shape inverse;
  while (inverse.rank() < x.rank()) inverse.push_back(-1);
  Strided view;
  int kept = 0;
  if (static_cast<int>(order.size()) != x.rank())
    fail("permute", {x.shape(), " needs ", x.rank(), " axes, not ", order.size(), "."});
  for (int i = 0; i < x.rank(); ++i) {
    const int axis = order[i] = x.shape().resolve(order[i], "permute");
    if (inverse[axis] >= 0) fail("permute", {"axis ", axis, " of ", x.shape(), " is named twice."});
    inverse = inverse.with(axis, i);
    kept += axis == i && kept == i ? 1 : 0;
    view.shape.push_back(x.shape()[axis]);
    view.strides.push_back(strides_of(x.shape())[axis]);
  }
  if (kept == x.rank()) return x;
  return emit_view(Permute{{view, kept}, inverse}, x, kept, permute_mask(x.live(), order));
}

SKIPGRAD_FUNC Value transpose(Value x, int a, int b) {
  List<int> order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[x.shape().resolve(a, "transpose")], order[x.shape().resolve(b, "transpose")]);
  return permute(x, order);
}

Value flip(Value x, int axis);

SKIPGRAD_FUNC Mask flip_mask(Mask mask, int axis, Index size) { return slice_mask(mask, axis, size - 1, size, -1); }

struct Flip : StridedView {
  static constexpr const char* kName = "flip";
  int axis;

  void gradient(Backward& back) const { back.gradients[0] = flip(back.cotangent, axis); }
  Mask needs(Value result, int /*input*/, Mask demand) const { return flip_mask(demand, axis, result.shape()[axis]); }
  bool mixes(Value /*result*/, int /*input*/, int own) const { return own == axis; }
};

SKIPGRAD_FUNC Value flip(Value x, int axis) {
  axis = x.shape().resolve(axis, "flip");
  const Index size = x.shape()[axis];
  if (size < 2) return x;
  const Shape strides = strides_of(x.shape());
  const Strided view{x.shape(), strides.with(axis, -strides[axis]), (size - 1) * strides[axis]};
  return emit_view(Flip{{view, axis}, axis}, x, axis, flip_mask(x.live(), axis, size));
}

}  // namespace skipgrad::detail
