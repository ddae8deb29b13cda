#pragma once

// The kernels of sums and running sums.

#include <functional>

#include "skipgrad/detail/cpu/kernels/rows/spans.hpp"
#include "skipgrad/detail/cpu/kernels/rows/sums.hpp"
#include "skipgrad/detail/cpu/ops/kernel.hpp"
#include "skipgrad/detail/primitives/reduction/cumsum.hpp"
#include "skipgrad/detail/primitives/reduction/sum.hpp"

namespace skipgrad::detail {

struct SumAxisKernel {
  static Cost cost(Value result) { return {.flops = row_size(result, 0)}; }
  static Execution execution(Value result) { return {.scratch = row_size(result) * bytes_of(result.dtype())}; }

  template <class T>
  static void run(const Call& call) {
    const Index width = call.out_row().size;
    kernel::sum_each_block<T>(call.in<T>(0), call.rows, call.in_row(0).size / width, width, call.out<T>(),
                              call.scratch<T>());
  }
};
SumAxisKernel kernel_for(const SumAxis&);

struct SumStoredRowsKernel {
  static Cost cost(Value result) { return {.effort = row_size(result, 0)}; }
  static Execution execution(Value result) {
    return {.scratch = SumAxisKernel::execution(result).scratch,
            .counts_bytes = true,
            .lookup_groups = each_row_alone(result)};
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
SumStoredRowsKernel kernel_for(const SumStoredRows&);

/// A sum over rows first sums each stretch of this many, and then those sums. So threads can share the stretches.
inline Index rows_in_stretch(Index width) {
  constexpr Index kEntries = Index{32} << 10;
  return round_up(ceil_div(kEntries, std::max<Index>(1, width)), 2 * kSumChunk);
}

/// The room for the stretches' sums of a SumRows, or of a node that has taken its place.
inline Index stretch_sums_bytes(Value sum) {
  const Node& node = sum.node();
  const List<Frame>& frames = graph().frames;
  const Index steps = frames[node.inner_frame].total_steps / std::max<Index>(1, frames[node.frame].total_steps);
  const Index rows = steps * sum.input(0).shape().before(node.row_axes).size();
  return ceil_div(rows, rows_in_stretch(sum.shape().size())) * sum.bytes();
}

struct SumRowsKernel {
  static Cost cost(Value result) { return {.flops = row_size(result, 0)}; }

  static Execution execution(Value result) {
    const Index terms = result.input(0).shape().size() * graph().frames[result.node().inner_frame].total_steps;
    const bool has_chunks = terms > kSumChunk * result.shape().size();
    const bool has_one_row = result.shape().size() == row_size(result, 0);
    return {.scratch = has_chunks ? result.bytes() : row_size(result, 0) * bytes_of(result.dtype()),
            .shared_scratch = has_one_row ? stretch_sums_bytes(result) : 0};
  }

  template <class T>
  static void run(const Call& call) {
    const Index width = call.in_row(0).size;
    const Index kept = call.out_row().size / width;
    if (kept == 1 && call.rows > rows_in_stretch(width)) return sum_stretches<T>(call);
    if (kept > 1) zero_bytes(call.outputs[0], call.out_row().bytes);
    call.threads.split(width, kAlignment, static_cast<double>(call.rows * width * 8), [&](Range columns, int seat) {
      const T* in = call.in<T>(0) + columns.begin;
      T* out = call.out<T>() + columns.begin;
      if (kept == 1) {
        kernel::sum_rows<T>(in, call.rows, width, columns.size(), out, call.scratch<T>(seat));
      } else {
        sum_blocks(call, in, kept, columns.size(), out, call.scratch<T>(seat));
      }
    });
  }

  template <class T>
  static void sum_stretches(const Call& call) {
    const Index width = call.in_row(0).size;
    const Index stretch = rows_in_stretch(width);
    const Index stretches = ceil_div(call.rows, stretch);
    T* const sums = call.shared_scratch<T>();  // [stretches, width]
    call.threads.split(stretches, 1, static_cast<double>(call.rows * width * 8), [&](Range own, int seat) {
      for (Index i = own.begin; i < own.end; ++i) {
        kernel::sum_rows<T>(call.in<T>(0) + i * stretch * width, std::min(stretch, call.rows - i * stretch), width,
                            width, sums + i * width, call.scratch<T>(seat));
      }
    });
    kernel::sum_rows<T>(sums, stretches, width, width, call.out<T>(), call.scratch<T>());
  }

  /// A block is `kept` adjacent rows, live or not. They are summed in chunks, as `sum_rows` sums rows.
  /// chunk: [kept, columns] of scratch, if there can be more than one.
  template <class T>
  static void sum_blocks(const Call& call, const T* in, Index kept, Index columns, T* out, T* chunk) {
    const Index width = call.in_row(0).size;
    const auto end_chunk = [&] {
      if (columns == width) return kernel::add_chunks<T>(out, chunk, kept * width);
      for (Index row = 0; row < kept; ++row) kernel::add_chunks<T>(out + row * width, chunk + row * columns, columns);
    };
    // Rows may be tiny, so the kernel gets many at a time.
    std::array<T*, 64> totals;
    std::size_t listed = 0;
    const auto add_listed = [&] {
      kernel::add_each_to<T>({totals.data(), listed}, in, width, columns);
      in += static_cast<Index>(std::exchange(listed, 0)) * width;
    };
    Index blocks = 0;
    Range block;  // its ids
    call.for_each_id([&](Index /*i*/, Index id) {
      if (id < block.begin || id >= block.end) {
        if (blocks == kSumChunk) zero_bytes(chunk, kept * columns * Index{sizeof(T)});
        if (blocks > kSumChunk && blocks % kSumChunk == 0) {
          add_listed();
          end_chunk();
        }
        ++blocks;
        block = {id - id % kept, id - id % kept + kept};
      }
      const Index row = id - block.begin;
      totals[listed++] = blocks > kSumChunk ? chunk + row * columns : out + row * width;
      if (listed == totals.size()) add_listed();
    });
    add_listed();
    if (blocks > kSumChunk) end_chunk();
  }
};
SumRowsKernel kernel_for(const SumRows&);

struct RunningSumKernel : RunningSum {
  static Cost cost(Value result) { return {.flops = row_size(result)}; }

  static Execution execution(Value result) {
    return {.scratch = result.shape().from(result.node().row_axes + 1).size() * Index{sizeof(double)}};
  }

  void run(const Call& call) const {
    const Index length = (*call.out_row().shape)[call.types->row_axes];
    const Index width = call.out_row().size / length;
    with_element(call.out_row().dtype, [&]<class T>(T) {
      using Total = std::conditional_t<Real<T>, double, T>;
      const T* in = call.in<T>(0);
      T* out = call.out<T>();
      Total* totals = call.scratch<Total>();
      const Index step = backwards ? -width : width;
      for (Index row = 0; row < call.rows; ++row) {
        Index at = (row * length + (backwards ? length - 1 : 0)) * width;
        for (Index k = 0; k < length; ++k, at += step) {
          for (Index i = 0; i < width; ++i) {
            totals[i] = k == 0 ? in[at + i] : static_cast<Total>(totals[i] + in[at + i]);
            out[at + i] = static_cast<T>(totals[i]);
          }
        }
      }
    });
  }
};
RunningSumKernel kernel_for(const RunningSum&);

struct RunningSumOfRowsKernel : RunningSumOfRows {
  static Cost cost(Value result) { return RunningSumKernel::cost(result); }

  static Execution execution(Value result) {
    return {.scratch = row_size(result) * Index{sizeof(double)}, .overwrites = 0, .unsplit = true};
  }

  template <class T>
  void run(const Call& call) const {
    const Index width = call.out_row().size;
    const Index length = (*call.out_row().shape)[call.types->row_axes - 1];
    auto* totals = call.scratch<double>();
    for (Index done = 0, line = -1; done < call.rows; ++done) {
      const Index row = backwards ? call.rows - 1 - done : done;
      if (const Index own = call.id_of(row) / length; std::exchange(line, own) != own) std::fill_n(totals, width, 0);
      map_spans(width, totals, std::plus<double>(), Span<double>(totals, 1), Span<T>(call.in<T>(0) + row * width, 1));
      map_spans(
          width, call.out<T>() + row * width, [](double total) { return static_cast<T>(total); },
          Span<double>(totals, 1));
    }
  }
};
RunningSumOfRowsKernel kernel_for(const RunningSumOfRows&);

struct RunningOrKernel : RunningSumKernel {
  explicit RunningOrKernel(Value /*result*/) : RunningSumKernel{{.backwards = true}} {}
};
RunningOrKernel kernel_for(const RunningOr&);

}  // namespace skipgrad::detail
