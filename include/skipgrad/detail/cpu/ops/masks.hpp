#pragma once

// The kernels of the logic of masks.

#include <functional>

#include "skipgrad/detail/cpu/kernels/rows/spans.hpp"
#include "skipgrad/detail/cpu/kernels/rows/strided.hpp"
#include "skipgrad/detail/cpu/ops/kernel.hpp"
#include "skipgrad/detail/ir/mask_reductions.hpp"

namespace skipgrad::detail {

struct DecisionKernel {
  using Flag = std::uint8_t;
  StridedWalk<4> walk;         // through the operands and the result: their rows, if it is wide
  std::array<Index, 3> steps;  // 0 for an operand that is the same at each step of a loop, or along a wide row

  [[gnu::cold]] explicit DecisionKernel(Value result) : walk(walk_for(result)), steps{} {
    for (int i = 0; i < 3; ++i) {
      const Shape own = operand_shape(result, i);
      if (result.node().read(i) == Read::lookup) steps[i] = strides_of(own)[-1];
      if (result.node().read(i) == Read::rows) steps[i] = own.size();
    }
  }

  static Shape operand_shape(Value result, int input) {
    return padded(shape_of({result.input(input).id}), result.rank());
  }

  [[gnu::cold]] static StridedWalk<4> walk_for(Value result) {
    const Shape& shape = result.shape();
    const auto walked = [&](const Shape& all) {
      if (is_wide(shape)) return all.without(-1);
      const bool goes_across = shape.rank() > 1 && shape[-1] < kSpanChunk;  // so that the inner loop is long
      return goes_across ? Shape{all[-1]} + all.without(-1) : all;
    };
    const auto strides = [&](int input) { return walked(strides_of(operand_shape(result, input))); };
    return {walked(shape), {strides(0), strides(1), strides(2), walked(strides_of(shape))}};
  }

  static Flag decide(Flag atom, Flag high, Flag low) { return (atom & high) | (~atom & low); }

  static Execution execution(Value result) { return {.scratch = is_wide(result.shape()) ? 3 * result.shape()[-1] : 0}; }

  void run(const Call& call) const {
    if (call.types->row_axes > 0) return run_wide(call);
    const auto strides = walk.run_strides();
    const Index length = walk.run_length();
    for (Index row = 0; row < call.rows; ++row) {
      walk.for_each_run([&](Index /*flat*/, const auto& at) {
        const auto flags = [&](int i) { return Span<Flag>(call.in<Flag>(i) + row * steps[i] + at[i], strides[i]); };
        Flag* out = call.out<Flag>() + row * walk.size() + at[3];
        if (strides[3] == 1)
          return map_spans(
              length, out, [](Flag a, Flag b, Flag c) { return decide(a, b, c); }, flags(0), flags(1), flags(2));
        const auto in = [&](int i) { return call.in<Flag>(i) + row * steps[i] + at[i]; };
        decide_strided(length, in(0), in(1), in(2), out, strides);
      });
    }
  }

  static void decide_strided(Index count, const Flag* atom, const Flag* high, const Flag* low, Flag* out,
                             const std::array<Index, 4> strides) {
    for (; count > 0; --count, atom += strides[0], high += strides[1], low += strides[2], out += strides[3])
      *out = decide(*atom, *high, *low);
  }

  void run_wide(const Call& call) const {
    const Index width = call.out_row().size;
    call.for_each_row([&](Index i, Index step, Index row) {
      const auto at = walk.offsets_of(row);
      const auto line = [&](int input) {
        std::byte* own = call.scratch<std::byte>() + input * width;
        call.lookups[input].read(step, at[input], steps[input] == 0 ? 1 : width, own);
        return own;
      };
      const std::byte* high = line(1);
      const std::byte* low = line(2);
      Flag* const out = call.out<Flag>() + i * width;
      const bool is_one_flag =
          steps[1] == 0 && steps[2] == 0 && *high == *low;  // as where both parts of a concat are live
      if (is_one_flag) {
        std::fill_n(out, width, static_cast<Flag>(*high));
        return;
      }
      map_spans(
          width, out, [](Flag a, Flag b, Flag c) { return decide(a, b, c); }, Span<Flag>(line(0), steps[0]),
          Span<Flag>(high, steps[1]), Span<Flag>(low, steps[2]));
    });
  }
};
DecisionKernel kernel_for(const Decision&);

/// Copies a strided view of each row.
struct StridedCopyKernel {
  Strided view;
  StridedWalk<1> walk;  // through a row; or through the rows, for a kernel that looks them up

  [[gnu::cold]] StridedCopyKernel(const Strided& of, Value result) : view(of), walk(walk_for(of, result.node())) {}

  [[gnu::cold]] static StridedWalk<1> walk_for(const Strided& view, const Node& node) {
    if (node.read(0) == Read::lookup) return {view.shape.without(-1), {view.strides.without(-1)}};
    return {view.shape.from(node.row_axes), {view.strides.from(node.row_axes)}};
  }

  void run(const Call& call) const {
    const Index bytes = bytes_of(call.out_row().dtype);
    const Index in_bytes = call.in_row(0).bytes;
    const Index out_bytes = call.out_row().bytes;
    const Index length = walk.run_length();
    const Index stride = walk.run_strides()[0];
    const Index together = rows_copied_together(out_bytes);
    for (Index first = 0; first < call.rows; first += together) {
      const Index rows = std::min(together, call.rows - first);
      walk.for_each_run([&](Index flat, const auto& at) {
        std::byte* out = call.outputs[0] + first * out_bytes + flat * bytes;
        const std::byte* in = call.inputs[0] + first * in_bytes + (view.offset + at[0]) * bytes;
        // The inner loop goes down the rows, unless a run is longer than that.
        if (stride == 1) {
          copy_pieces(out, out_bytes, in, in_bytes, rows, length * bytes);
        } else if (length < rows) {
          for (Index i = 0; i < length; ++i)
            copy_pieces(out + i * bytes, out_bytes, in + i * stride * bytes, in_bytes, rows, bytes);
        } else {
          for (Index row = 0; row < rows; ++row)
            copy_strided(out + row * out_bytes, in + row * in_bytes, length, stride, bytes);
        }
      });
    }
  }
};

struct RearrangeMaskKernel : StridedCopyKernel {
  explicit RearrangeMaskKernel(Value result) : StridedCopyKernel(result.as<RearrangeMask>().view, result) {}
};
RearrangeMaskKernel kernel_for(const RearrangeMask&);

struct SpreadMaskKernel : StridedCopyKernel {
  [[gnu::cold]] explicit SpreadMaskKernel(Value result)
      : StridedCopyKernel({result.shape(), strides_of(padded(trimmed(result.input(0).shape()), result.rank()))},
                          result) {}

  void run(const Call& call) const {
    if (call.types->row_axes == 0) return StridedCopyKernel::run(call);
    const Index width = call.out_row().size;
    const bool repeats = view.strides[-1] == 0;
    call.for_each_row([&](Index i, Index step, Index row) {
      std::byte* out = call.outputs[0] + i * width;
      call.lookups[0].read(step, walk.offsets_of(row)[0], repeats ? 1 : width, out);
      if (repeats) std::memset(out, static_cast<int>(*out), static_cast<std::size_t>(width));
    });
  }
};
SpreadMaskKernel kernel_for(const SpreadMask&);

struct FirstEntriesKernel : FirstEntries {
  void run(const Call& call) const {
    zero_bytes(call.outputs[0], call.out_row().bytes);
    std::fill_n(call.out<bool>(), count, true);
  }
};
FirstEntriesKernel kernel_for(const FirstEntries&);

/// Ors each entry of the input into the entry `offset + index . strides` of the result, which is otherwise false.
struct ScatterMaskKernel {
  Strided view;
  StridedWalk<2> walk;

  [[gnu::cold]] explicit ScatterMaskKernel(Value result)
      : view(view_for(result)), walk(view.shape, {strides_of(view.shape), view.strides}) {}

  [[gnu::cold]] static Strided view_for(Value result) {
    const Shape own = trimmed(result.input(0).shape());
    const Shape strides = strides_of(padded(result.shape(), own.rank()));
    if (!result.is<PadMask>()) return {own, strides};
    return {own, strides, result.as<PadMask>().start * strides[result.as<PadMask>().axis]};
  }

  void run(const Call& call) const { scatter(call, call.rows, call.out_row().size); }

  void scatter(const Call& call, Index results, Index out_step) const {
    zero_bytes(call.outputs[0], results * call.out_row().size);
    const Index in_stride = walk.run_strides()[0];
    const Index out_stride = walk.run_strides()[1];
    const Index length = walk.run_length();
    for (Index row = 0; row < call.rows; ++row) {
      walk.for_each_run([&](Index /*flat*/, const auto& at) {
        const auto* in = call.in<std::uint8_t>(0) + row * call.in_row(0).size + at[0];
        auto* out = call.out<std::uint8_t>() + row * out_step + view.offset + at[1];
        if (out_stride == 0 && in_stride == 1) {
          *out |= std::memchr(in, 1, static_cast<std::size_t>(length)) ? 1 : 0;
        } else {
          for (Index i = 0; i < length; ++i) out[i * out_stride] |= in[i * in_stride];
        }
      });
    }
  }
};
ScatterMaskKernel kernel_for(const PadMask&);
ScatterMaskKernel kernel_for(const AnyOverAxes&);

/// Calls `f(row, flags)` for those of a wide mask's `rows` lines that are stored, and returns the flags that it read.
/// The mask is the call's first input, and the scratch holds a line.
template <class F>
Index for_each_stored_line(const Call& call, Index step, Index rows, Index width, const F& f) {
  const Lookup& flags = call.lookups[0];
  const bool is_in_pieces = flags.packed->row_bytes < width;
  Packed::Cursor stored(*flags.packed, flags.own_step(step), 0, width);
  Index read = 0;
  for (Index row = 0; row < rows; ++row) {
    const std::byte* line = is_in_pieces ? call.scratch<std::byte>() : stored.next();
    if (!line) continue;
    if (is_in_pieces) flags.read(step, row * width, width, call.scratch<std::byte>());
    f(row, line);
    read += width;
  }
  return read;
}

struct AnyOverWideKernel : ScatterMaskKernel {
  [[gnu::cold]] explicit AnyOverWideKernel(Value result) : ScatterMaskKernel(result) {
    walk = {view.shape.without(-1), {strides_of(view.shape).without(-1), view.strides.without(-1)}};
  }

  static Execution execution(Value result) { return {.scratch = result.input(0).shape()[-1], .counts_bytes = true}; }

  void run(const Call& call) const {
    using Flag = std::uint8_t;
    const Index width = view.shape[-1];
    Index read = call.rows * call.out_row().size;
    zero_bytes(call.outputs[0], read);
    call.for_each_row([&](Index i, Index step, Index /*row*/) {
      read += for_each_stored_line(call, step, walk.size(), width, [&](Index row, const std::byte* line) {
        Flag* out = call.out<Flag>() + i * call.out_row().size + walk.offsets_of(row)[1];
        if (view.strides[-1] != 0) {
          map_spans(width, out, std::bit_or<Flag>(), Span<Flag>(out, 1), Span<Flag>(line, 1));
        } else if (std::memchr(line, 1, static_cast<std::size_t>(width))) {
          *out = 1;
        }
      });
    });
    *call.bytes += read;
  }
};
AnyOverWideKernel kernel_for(const AnyOverWide&);

struct AnyOverStepsKernel : ScatterMaskKernel {
  using ScatterMaskKernel::ScatterMaskKernel;

  void run(const Call& call) const { scatter(call, 1, 0); }
};
AnyOverStepsKernel kernel_for(const AnyOverSteps&);

}  // namespace skipgrad::detail
