#pragma once

// The kernels of the ops that copy, repeat, pick and join entries.

#include "skipgrad/detail/cpu/kernels/rows/choose.hpp"
#include "skipgrad/detail/cpu/ops/masks.hpp"
#include "skipgrad/detail/primitives/movement/slice.hpp"

namespace skipgrad::detail {

struct CopyKernel {
  static Execution execution(Value /*result*/) { return {.overwrites = 0}; }
  static void run(const Call& call) { copy_bytes(call.outputs[0], call.inputs[0], call.rows * call.out_row().bytes); }
};
CopyKernel kernel_for(const Copy&);

struct ReshapeRowsKernel {
  static Execution execution(Value result) { return {.lookup_groups = each_row_alone(result)}; }

  static void run(const Call& call) {
    const Index bytes = call.out_row().bytes;
    call.for_each_run_shared([&](Index i, Index step, Index row, Index count) {
      call.lookups[0].read(step, row * bytes, count * bytes, call.outputs[0] + i * bytes);
    });
  }
};
ReshapeRowsKernel kernel_for(const ReshapeRows&);

/// Repeats the first `have` bytes at `data` until there are `want`.
SKIPGRAD_NOINLINE inline void repeat_bytes(std::byte* data, Index have, Index want) {
  constexpr Index kCachedBytes = 4096;
  for (Index piece = have; have < want; have += piece) {
    piece = std::min(have <= kCachedBytes ? have : piece, want - have);
    copy_bytes(data + have, data, piece);
  }
}

struct StridedViewKernel : StridedCopyKernel {
  bool moves_rows;

  StridedViewKernel(const Strided& of, Value result)
      : StridedCopyKernel(of, result), moves_rows(result.node().read(0) == Read::lookup) {}

  void run(const Call& call) const {
    if (!moves_rows) return StridedCopyKernel::run(call);
    const Index bytes = bytes_of(call.out_row().dtype);
    const Index row_bytes = call.out_row().bytes;
    const Index read_bytes = view.strides.end()[-1] == 0 ? bytes : row_bytes;
    const Index alike = walk.run_strides()[0] == 0 ? walk.run_length() : 1;  // adjacent rows with one source
    call.for_each_run([&](Index i, Index step, Index row, Index count) {
      for (Index j = 0, copies = 1; j < count; j += copies) {
        if (alike > 1) copies = std::min(count - j, alike - (row + j) % alike);
        std::byte* out = call.outputs[0] + (i + j) * row_bytes;
        call.lookups[0].read(step, (view.offset + walk.offsets_of(row + j)[0]) * bytes, read_bytes, out);
        if (read_bytes < copies * row_bytes) repeat_bytes(out, read_bytes, copies * row_bytes);
      }
    });
  }
};

template <class View>
struct ViewKernel : StridedViewKernel {
  [[gnu::cold]] explicit ViewKernel(Value result)
      : StridedViewKernel(result.as<View>().view(result.input(0).shape(), result.shape()), result) {}

  Execution execution(Value result) const {
    const Shape& from = result.input(0).shape();
    int axes = 0;  // that it leaves as they are
    while (axes < common_axes(from, result.shape()) && view.strides[axes] == strides_of(from)[axes]) ++axes;
    return {.lookup_groups = groups_on(result, axes)};
  }
};
ViewKernel<Expand> kernel_for(const Expand&);
ViewKernel<Permute> kernel_for(const Permute&);
ViewKernel<Flip> kernel_for(const Flip&);
ViewKernel<Slice> kernel_for(const Slice&);

struct FillKernel {
  static void run(const Call& call) {
    copy_bytes(call.outputs[0], call.inputs[0], call.in_row(0).bytes);
    repeat_bytes(call.outputs[0], call.in_row(0).bytes, call.rows * call.out_row().bytes);
  }
};
FillKernel kernel_for(const Fill&);

struct WhereKernel {
  explicit WhereKernel(Value result) : strides{stride_of(result, 1), stride_of(result, 2)} {}

  static Index stride_of(Value result, int input) { return result.node().read(input) == Read::whole ? 0 : 1; }

  static Execution execution(Value result) { return {.overwrites = stride_of(result, 2) == 1 ? 2 : -1}; }

  void run(const Call& call) const {
    const bool* flags = call.in<bool>(0);
    const Index bytes = bytes_of(call.out_row().dtype);
    if (call.out_row().size == 1) {
      return with_element(call.out_row().dtype, [&]<class T>(T) {
        if constexpr (Real<T>) {
          kernel::choose_entries<T>(
              {call.rows, call.in<std::uint8_t>(0), {call.in<T>(1), call.in<T>(2)}, strides, call.out<T>()});
        } else {
          using Entry = std::conditional_t<std::same_as<T, bool>, std::uint8_t, T>;  // a dead flag may hold any bits
          map_spans(
              call.rows, call.out<Entry>(), [](std::uint8_t flag, Entry no, Entry yes) { return flag ? yes : no; },
              Span<std::uint8_t>(flags, 1), Span<Entry>(call.inputs[1], strides[0]),
              Span<Entry>(call.inputs[2], strides[1]));
        }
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
  std::array<Index, 2> strides;  // 0 for a scalar
};
WhereKernel kernel_for(const Where&);

struct ReplaceWhereKernel {
  static Execution execution(Value result) { return {.overwrites = 1, .lookup_groups = each_row_alone(result)}; }

  static void run(const Call& call) {
    const bool* flags = call.in<bool>(0);
    const Index bytes = call.out_row().bytes;
    call.for_each_run_shared([&](Index first, Index step, Index row, Index count) {
      for (Index i = first, end = first; i < first + count; i = end) {
        while (end < first + count && flags[end] == flags[i]) ++end;
        std::byte* out = call.outputs[0] + i * bytes;
        if (flags[i]) {
          call.lookups[2].read(step, (row + i - first) * bytes, (end - i) * bytes, out);
        } else {
          copy_bytes(out, call.inputs[1] + i * bytes, (end - i) * bytes);
        }
      }
    });
  }
};
ReplaceWhereKernel kernel_for(const ReplaceWhere&);

struct JoiningKernel : Joining {
  Execution execution(Value result) const { return {.lookup_groups = groups_on(result, axis)}; }

  void run(const Call& call) const {
    if (call.types->row_axes > axis) return fetch_rows(call);
    const Index bytes = call.out_row().bytes;
    const Index before = bytes / (*call.out_row().shape)[axis] * start;
    Index given = 0;
    for (int i = 0; i < parts; ++i) given += call.in_row(i).bytes;
    const Index together = rows_copied_together(bytes);
    for (Index first = 0; first < call.rows; first += together) {
      const Index rows = std::min(together, call.rows - first);
      std::byte* out = call.outputs[0] + first * bytes;
      if (given < bytes) zero_bytes(out, rows * bytes);
      out += before;
      for (int i = 0; i < parts; ++i) {
        const Index own = call.in_row(i).bytes;
        copy_pieces(out, bytes, call.inputs[i] + first * own, own, rows, own);
        out += own;
      }
    }
  }

  SKIPGRAD_NOINLINE void fetch_rows(const Call& call) const {
    const Shape& shape = *call.out_row().shape;
    const Index bytes = call.out_row().bytes;
    const Index inner = shape.before(call.types->row_axes).from(axis + 1).size();
    const Index line = shape[axis] * inner;
    call.for_each_row([&](Index i, Index step, Index row) {
      std::byte* const out = call.outputs[0] + i * bytes;
      Index at = row % line - start * inner;
      for (int part = 0; part < parts && at >= 0; ++part) {
        const Index own = (*call.in_row(part).shape)[axis] * inner;
        if (at < own) return call.lookups[part].read(step, (row / line * own + at) * bytes, bytes, out);
        at -= own;
      }
      zero_bytes(out, bytes);
    });
  }
};
JoiningKernel kernel_for(const Joining&);

struct SplitKernel : Split {
  void run(const Call& call) const {
    const Index bytes = call.in_row(0).bytes;
    const Index together = rows_copied_together(bytes);
    for (Index first = 0; first < call.rows; first += together) {
      const Index rows = std::min(together, call.rows - first);
      const std::byte* in = call.inputs[0] + first * bytes;
      for (int i = 0; i < parts; ++i) {
        const Index own = call.out_row(i).bytes;
        if (call.outputs[i]) copy_pieces(call.outputs[i] + first * own, own, in, bytes, rows, own);
        in += own;
      }
    }
  }
};
SplitKernel kernel_for(const Split&);

}  // namespace skipgrad::detail
