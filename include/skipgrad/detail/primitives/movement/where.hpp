#pragma once

#include "skipgrad/detail/primitives/movement/strided.hpp"

namespace skipgrad::detail {

/// Inputs: one flag per row; what to take where it is false; and where it is true. Either may be a scalar.
struct Where {
  static constexpr const char* kName = "where";
  static constexpr Traits kTraits{.entrywise = true};
  std::array<Index, 2> strides;  // 0 for a scalar

  static std::string describe() { return {}; }  // the operands decide the rest

  Execution execution(Value /*result*/) const { return {.overwrites = strides[1] == 1 ? 2 : -1}; }

  void run(const Call& call) const {
    const bool* flags = call.in<bool>(0);
    const Index bytes = bytes_of(call.out_row().dtype);
    if (call.out_row().size == 1) {
      return with_element(call.out_row().dtype, [&]<class T>(T) {
        using Entry = std::conditional_t<std::same_as<T, bool>, std::uint8_t, T>;  // a dead flag may hold any bits
        map_spans(
            call.rows, call.out<Entry>(), [](std::uint8_t flag, Entry no, Entry yes) { return flag ? yes : no; },
            Span<std::uint8_t>(flags, 1), Span<Entry>(call.inputs[1], strides[0]),
            Span<Entry>(call.inputs[2], strides[1]));
      });
    }
    const Index row_bytes = call.out_row().bytes;
    for (Index row = 0, end = 0; row < call.rows; row = end) {
      while (end < call.rows && flags[end] == flags[row]) ++end;
      const Index stride = strides[flags[row]];
      std::byte* out = call.outputs[0] + row * row_bytes;
      const Index wanted = (end - row) * row_bytes;
      copy_bytes(out, call.inputs[1 + flags[row]] + row * stride * row_bytes, stride == 0 ? bytes : wanted);
      if (stride == 0) repeat_bytes(out, bytes, wanted);
    }
  }

  SKIPGRAD_COLD static void gradient(Backward& back) {
    const Mask flags = raw_mask(back.input(0));
    back.give(1, [&] { return restrict(back.cotangent, ~flags); });
    back.give(2, [&] { return restrict(back.cotangent, flags); });
  }

  static Mask needs(Value result, int input, Mask demand) {
    const Mask flags = raw_mask(result.input(0));
    const Mask chosen = input == 0 ? kAll : input == 1 ? ~flags : flags;
    return any_over(demand & chosen, result.shape(), result.input(input).shape());
  }
};

/// A Where that takes 0 where the flag is false. It is a view, if its last input stores no row outside its first.
struct ZeroFill : Where {
  static constexpr const char* kName = "unmask";
};

/// A Where whose last input is live on no other rows than those that it gives. It fetches them from where they are
/// stored, and may leave the others where they are.
struct ReplaceWhere : Where {
  static constexpr const char* kName = "replace_where";

  static Execution execution(Value /*result*/) { return {.overwrites = 1}; }

  static void run(const Call& call) {
    const bool* flags = call.in<bool>(0);
    const Index bytes = call.out_row().bytes;
    call.for_each_run_shared([&](Index first, Index step, Index row, Index count) {
      for (Index i = first, end = first; i < first + count; i = end) {
        while (end < first + count && flags[end] == flags[i]) ++end;
        std::byte* out = call.outputs[0] + i * bytes;
        flags[i] ? call.lookups[2].read(step, (row + i - first) * bytes, (end - i) * bytes, out)
                 : copy_bytes(out, call.inputs[1] + i * bytes, (end - i) * bytes);
      }
    });
  }
};

SKIPGRAD_FUNC Value emit_where(Mask flags, Value yes, Value no, const Shape& shape, Mask live,
                               bool is_zero_fill = false) {
  if (!is_zero_fill && is_wide(shape_of(flags))) flags = flags & steady_part(live, along_axis(shape.rank() - 1));
  const int axes = std::max(shape_of(flags).rank(), row_axes_of(shape));
  Node node{.operands = {spread(flags, shape.before(axes))}, .live = live, .row_axes = axes};
  Where op{};
  for (const Value side : {no, yes}) {
    const bool is_scalar = side.shape().size() == 1 && side.shape() != shape;
    op.strides[node.operands.size() - 1] = is_scalar ? 0 : 1;
    node.operands.push_back(is_scalar ? whole(side) : expand(side, shape));
  }
  if (op.strides == std::array<Index, 2>{1, 1} && axes < shape.rank() && shape_of(flags).rank() > 0 &&
      implies(yes.live(), flags)) {
    node.operands[2].read = Read::lookup;
    return emit(ReplaceWhere{op}, {shape, yes.dtype()}, node);
  }
  return emit(is_zero_fill ? Op(ZeroFill{op}) : Op(op), {shape, yes.dtype()}, node);
}

/// Each entry has the liveness of the one chosen.
SKIPGRAD_FUNC Value where(Mask flags, Value yes, Value no, const Shape& shape, Mask live = kAll) {
  if (yes.shape().size() != 1) yes = with_rank(yes, shape.rank());
  if (no.shape().size() != 1) no = with_rank(no, shape.rank());
  return emit_where(flags, yes, no, shape, choose(flags, yes.live(), no.live()) & live);
}

/// Live on `onto`, and zero where `x` is dead.
SKIPGRAD_FUNC Value zero_fill(Value x, Mask onto = kAll) {
  if (implies(onto, x.live())) return with_mask(x, onto);
  return emit_where(x.live(), x, scalar(x.dtype(), 0), x.shape(), onto, true);
}

/// Makes the mask no finer than the first `axes` axes, for a kernel that reads whole rows.
SKIPGRAD_FUNC Value fill_rows(Value x, int axes) { return zero_fill(x, live_rows(x, axes)); }

/// A copy that is a view, if its input is stored in that way already.
struct ByRows : Copy {
  static constexpr const char* kName = "by_rows";
};

/// Stores whole rows, each in one piece, for a kernel that finds them by a lookup.
SKIPGRAD_FUNC Value by_rows(Value x, int axes) {
  x = fill_rows(x, axes);
  return emit(ByRows{}, x.type(), {.operands = {x}, .live = x.live(), .row_axes = axes});
}

inline Value by_positions(Value x) { return by_rows(x, x.rank() - 1); }

SKIPGRAD_FUNC Value unmask(Value x, Value fill) { return where(x.live(), x, fill, x.shape()); }

SKIPGRAD_FUNC Value checked_unmask(Value x, double fill) {
  const Value filled = fill == 0 ? zero_fill(x) : unmask(x, fill_value("unmask", x.dtype(), fill));
  return alias(filled, {.says = Remark::unmasked, .op = "unmask"});
}

/// The cotangents of an op's first `count` results, all live on the same rows, with zeros for those that are absent.
SKIPGRAD_FUNC List<Value> aligned_cotangents(const Backward& back, int count) {
  Mask rows = kNone;
  for (const Value g : back.cotangents) rows = g ? rows | live_rows(g, back.result.node().row_axes) : rows;
  List<Value> aligned;
  for (int i = 0; i < count; ++i) {
    const Value g = back.cotangents[i];
    aligned.push_back(zero_fill(g ? g : full(back.result.dtype(), back.result.result(i).shape(), 0), rows));
  }
  return aligned;
}

}  // namespace skipgrad::detail
