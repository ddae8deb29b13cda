#pragma once

// Sums over live entries, along axes and over the steps of loops.

#include "skipgrad/detail/cpu/kernels/rows/sums.hpp"
#include "skipgrad/detail/primitives/movement/where.hpp"

namespace skipgrad::detail {

/// [rows, length, width] to [rows, width].
struct SumAxis {
  static constexpr const char* kName = "sum";
  static constexpr Traits kTraits{.entrywise = true};

  static Cost cost(Value result) { return {.flops = row_size(result, 0)}; }
  static Execution execution(Value result) { return {.scratch = row_size(result) * bytes_of(result.dtype())}; }

  template <class T>
  static void run(const Call& call) {
    const Index width = call.out_row().size;
    kernel::sum_each_block<T>(call.in<T>(0), call.rows, call.in_row(0).size / width, width, call.out<T>(),
                              call.scratch<T>());
  }

  static void gradient(Backward& back) { back.gradients[0] = expand(back.cotangent, back.input(0).shape()); }
};

/// The same along masked axes. Its input stores the live rows alone, or has zeros in the others.
struct SumStoredRows : SumAxis {
  static constexpr const char* kName = "sum_stored_rows";

  static Cost cost(Value result) { return {.effort = row_size(result, 0)}; }
  static Execution execution(Value result) {
    return {.scratch = SumAxis::execution(result).scratch, .counts_bytes = true};
  }

  template <class T>
  static void run(const Call& call) {
    const Index width = call.out_row().size;
    const Index length = call.in_row(0).shape->from(call.types->row_axes).size() / width;
    Index terms = 0;
    call.for_each_row([&](Index i, Index step, Index row) {
      const auto [first, count] = call.lookups[0].stored_among(step, row * length, length, call.out_row().bytes);
      kernel::sum_each_block<T>(reinterpret_cast<const T*>(first), 1, count, width, call.out<T>() + i * width,
                                call.scratch<T>());
      terms += count;
    });
    *call.flops += terms * width;
    *call.bytes += (terms + call.rows) * call.out_row().bytes;
  }
};

/// Adds each live row, at every step, to the row `row % kept` of a [kept, width] result.
struct SumRows {
  static constexpr const char* kName = "sum_rows";
  static constexpr Traits kTraits{.role = Role::fold, .entrywise = true};

  static Cost cost(Value result) { return {.flops = row_size(result, 0)}; }

  static Execution execution(Value result) {
    const Index terms = result.input(0).shape().size() * graph().frames[result.node().inner_frame].total_steps;
    const bool has_chunks = terms > kSumChunk * result.shape().size();
    return {.scratch = has_chunks ? result.bytes() : row_size(result, 0) * bytes_of(result.dtype())};
  }

  template <class T>
  static void run(const Call& call) {
    const Index width = call.in_row(0).size;
    const Index kept = call.out_row().size / width;
    if (kept > 1) zero_bytes(call.outputs[0], call.out_row().bytes);
    call.pool->split(width, kAlignment, static_cast<double>(call.rows * width * 8), [&](Range columns, int part) {
      const T* in = call.in<T>(0) + columns.begin;
      T* out = call.out<T>() + columns.begin;
      kept == 1 ? kernel::sum_rows<T>(in, call.rows, width, columns.size(), out, call.scratch<T>(part))
                : sum_blocks(call, in, kept, columns.size(), out, call.scratch<T>(part));
    });
  }

  static void gradient(Backward& back) { back.gradients[0] = expand(back.cotangent, back.input(0).shape()); }

  /// A block is `kept` adjacent rows, live or not. They are summed in chunks, as `sum_rows` sums rows.
  /// chunk: [kept, columns] of scratch, if there can be more than one.
  template <class T>
  static void sum_blocks(const Call& call, const T* in, Index kept, Index columns, T* out, T* chunk) {
    const Index width = call.in_row(0).size;
    const auto add_to = kernel::add_to<T>.pointer();
    const auto end_chunk = [&] {
      for (Index row = 0; row < kept; ++row) kernel::add_chunks<T>(out + row * width, chunk + row * columns, columns);
    };
    Index blocks = 0;
    Index last_step = -1;
    Index first_row = 0;  // of the block
    call.for_each_row([&](Index i, Index step, Index row) {
      if (step != last_step || row >= first_row + kept) {
        if (blocks == kSumChunk) zero_bytes(chunk, kept * columns * Index{sizeof(T)});
        if (blocks > kSumChunk && blocks % kSumChunk == 0) end_chunk();
        ++blocks, last_step = step, first_row = row - row % kept;
      }
      row -= first_row;
      add_to(blocks > kSumChunk ? chunk + row * columns : out + row * width, in + i * width, columns);
    });
    if (blocks > kSumChunk) end_chunk();
  }
};

/// Sums the leading `summed` axes, and the steps of loops out to `frame`, without unpacking.
SKIPGRAD_FUNC Value sum_leading(Value x, int summed, Id frame) {
  const Shape from = x.shape();
  const int axes = std::min(row_axes_of(from), std::max({1, summed, shape_of(x.live()).rank()}));
  const Shape shape = padded({}, summed) + from.from(summed);
  const Mask live = any_step(any_over(x.live(), from, shape), x.frame(), frame);
  return emit(SumRows{}, {shape, x.dtype()},
              {.operands = {fill_rows(x, axes)},
               .live = live,
               .row_axes = axes,
               .frame = frame,
               .exact_rows = live_rows(x, axes),
               .inner_frame = x.frame()});
}

/// Undoes broadcasting to `x` from `shape`, and from outside the loops within `frame`. A sum over none is dead.

SKIPGRAD_FUNC Value sum_to(Value x, const Shape& shape, Id frame = kNoId) {
  const Shape target = padded({}, x.rank() - shape.rank()) + shape;
  if (frame == kNoId || graph().encloses(x.frame(), frame)) frame = x.frame();
  int leading = 0;
  while (leading < row_axes_of(target) && target[leading] == 1) ++leading;
  const bool mixes_rows = x.shape().before(leading).size() != 1;
  if (mixes_rows) x = sum_leading(x, leading, frame);
  for (int end = x.rank(); end > 0; --end) {
    int axis = end;
    while (axis > 0 && x.shape()[axis - 1] != target[axis - 1]) --axis;
    if (axis == end) continue;
    const Shape from = x.shape();
    // Axes along which the mask varies are summed apart from those within the live rows.
    const int masked = shape_of(x.live()).rank();
    if (masked > axis && masked < end && from.before(end).from(masked).size() != 1) axis = masked;
    const Shape to = padded(from.before(axis), end) + from.from(end);
    const Mask live = any_over(x.live(), from, to);
    x = masked > axis && masked <= end && end < from.rank() && from.size() > 0
            ? emit(SumStoredRows{}, {to, x.dtype()},
                   {.operands = {looked_up(zero_fill(by_rows(x, end), live))}, .live = live, .row_axes = axis})
            : emit(SumAxis{}, {to, x.dtype()}, {.operands = {zero_fill(x, live)}, .live = live, .row_axes = axis});
  }
  if (!graph().encloses(x.frame(), frame)) x = sum_leading(x, 0, frame);
  return reshape(x, shape);
}

}  // namespace skipgrad::detail
