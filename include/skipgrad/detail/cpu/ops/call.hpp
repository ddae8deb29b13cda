#pragma once

// What a kernel is given.

#include <array>
#include <atomic>

#include "skipgrad/detail/cpu/kernels/gemm/table.hpp"
#include "skipgrad/detail/cpu/ops/packed.hpp"
#include "skipgrad/detail/ir/node.hpp"
#include "skipgrad/runtime/team.hpp"

namespace skipgrad::detail {

/// An operand as it is stored, for kernels that find their own rows in it.
struct Lookup {
  const Packed* packed;
  Index repeat;  // the reader's steps per step of the operand, which may come from outside the loop

  std::byte* find(Index step, Index offset) const { return packed->find(own_step(step), offset); }
  void read(Index step, Index offset, Index count, std::byte* to) const {
    packed->read(own_step(step), offset, count, to);
  }
  /// The first of `count` successive pieces of `bytes` that is stored, and how many are. They are adjacent.
  SKIPGRAD_NOINLINE std::pair<const std::byte*, Index> stored_among(Index step, Index piece, Index count,
                                                                    Index bytes) const {
    Packed::Cursor pieces(*packed, own_step(step), piece, bytes);
    std::pair<const std::byte*, Index> found{nullptr, 0};
    for (Index i = 0; i < count; ++i) {
      if (const std::byte* stored = pieces.next(); stored && found.second++ == 0) found.first = stored;
    }
    return found;
  }
  Index own_step(Index step) const { return repeat == 1 ? step : step / repeat; }
};

/// One row of a value, as a kernel sees it. All of a step is one row, for a value that is not taken by rows.
struct RowType {
  Index size = 0;  // in elements
  Index bytes = 0;
  DType dtype = DType::boolean;
  const Shape* shape = nullptr;  // of the whole value
};

/// What is the same in all the calls of one instruction.
struct CallTypes {
  const char* name;  // for errors
  int row_axes;
  List<RowType> inputs;
  List<RowType> outputs;
  const Site* site;  // for errors and profiles
};

/// What a kernel is given: some adjacent stored rows. Most kernels need only `rows`, `in` and `out`.
struct Call {
  Index rows;
  const CallTypes* types;
  std::array<const std::byte*, kMaxOperands> inputs;
  std::array<std::byte*, kMaxOperands> outputs;  // null for a further result that nothing reads
  std::array<Lookup, kMaxOperands> lookups;

  std::byte* scratch_memory;  // this thread's Execution::scratch bytes. They do not last through a split.
  Index scratch_stride;       // from one seat's to the next
  std::byte* shared_memory;   // Execution::shared_scratch bytes
  Threads threads;            // for ops that are not split by rows
  std::atomic<Index>* flops;  // for ops whose work depends on the data
  std::atomic<Index>* bytes;
  std::uint64_t random_key;    // of this call of the function
  const double* batch_weight;  // of this part of an accumulated batch, or null

  const void* gemm_kernels;   // for an op that multiplies: the GemmKernels of its type and precision
  const Lookahead* upcoming;  // for a product: the memory that the next instructions will find cold

  const Layout* layout;  // may be coarser than the op's rows...
  Index subrows;         // ...by this factor
  Index rows_per_step;
  Index first_row;

  const char* name() const { return types->name; }
  const RowType& in_row(int index) const { return types->inputs[index]; }
  const RowType& out_row(int index = 0) const { return types->outputs[index]; }

  template <class T>
  const T* in(int index) const {
    return reinterpret_cast<const T*>(inputs[index]);
  }
  template <class T>
  T* out(int index = 0) const {
    return reinterpret_cast<T*>(outputs[index]);
  }
  template <class T>
  T* scratch() const {
    return reinterpret_cast<T*>(scratch_memory);
  }
  /// That of the thread which runs a part of a split.
  template <class T>
  T* scratch(int seat) const {
    return reinterpret_cast<T*>(scratch_memory + (seat - threads.seat) * scratch_stride);
  }

  template <class T>
  T* shared_scratch() const {
    return reinterpret_cast<T*>(shared_memory);
  }

  template <class T>
  const GemmKernels<T>& gemm() const {
    return *static_cast<const GemmKernels<T>*>(gemm_kernels);
  }

  /// The logical id of the call's row i: `step * rows_per_step + row`.
  Index id_of(Index i) const {
    const Index position = (first_row + i) / subrows;
    return (layout ? layout->ids[position] : position) * subrows + (first_row + i) % subrows;
  }

  /// Calls `f(i, step, row, count)`: the call's rows from i on are `count` logical rows of `step` from `row` on.
  template <class F>
  void for_each_run(const F& f) const {
    if (rows == 0) return;
    // Small steps would spend their time dividing, so that is done only where it must be.
    Index position = subrows == 1 ? first_row : first_row / subrows;
    Index within = first_row - position * subrows;
    Index step = 0;
    for (Index i = 0; i < rows; within = 0) {
      const Index id = (layout ? layout->ids[position] : position) * subrows + within;
      if (id < step * rows_per_step || id >= (step + 1) * rows_per_step) step = id / rows_per_step;
      const Index row = id - step * rows_per_step;
      Index count = subrows - within;
      for (++position; layout && i + count < rows && row + count < rows_per_step &&
                       layout->ids[position] == layout->ids[position - 1] + 1;
           ++position) {
        count += subrows;
      }
      f(i, step, row, std::min(count, rows - i));
      i += count;
    }
  }

  /// Calls `f(i, its logical id)` for each of the call's rows. Short rows would not repay the search for runs.
  template <class F>
  void for_each_id(const F& f) const {
    if (rows == 0) return;
    const std::int32_t* const ids = layout ? layout->ids : nullptr;
    const Index each = subrows;
    Index position = first_row / each;
    for (Index i = 0, end = rows, within = first_row % each; i < end; ++i) {
      f(i, (ids ? ids[position] : position) * each + within);
      if (++within < each) continue;
      within = 0;
      ++position;
    }
  }

  /// Copies an input's share of the call's rows, if they are short and its layout numbers them as the call's does.
  /// Returns whether it did.
  bool gather_short_rows(int input, std::byte* to) const {
    const Packed& value = *lookups[input].packed;
    const bool has_same_ids =
        layout && value.layout && layout->rows == value.layout->rows && lookups[input].repeat == 1;
    if (!has_same_ids || value.row_bytes > kShortRow || first_row % subrows != 0 || rows % subrows != 0) return false;
    value.read_short_rows(layout->ids + first_row / subrows, rows / subrows, to);
    return true;
  }

  /// A `for_each_run` that is compiled once, for kernels whose runs are long.
  SKIPGRAD_NOINLINE void for_each_run_shared(Callback<void(Index, Index, Index, Index)> f) const { for_each_run(f); }

  /// Calls `f(i, step, row)` for each of the call's rows.
  template <class F>
  void for_each_row(const F& f) const {
    for_each_run_shared([&](Index i, Index step, Index row, Index count) {
      for (Index j = 0; j < count; ++j) f(i + j, step, row + j);
    });
  }
};

}  // namespace skipgrad::detail
