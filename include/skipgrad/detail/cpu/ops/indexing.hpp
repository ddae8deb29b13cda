#pragma once

// The kernels that address entries and rows by index.

#include <bit>

#include "skipgrad/detail/cpu/kernels/rows/scattered.hpp"
#include "skipgrad/detail/cpu/kernels/rows/sums.hpp"
#include "skipgrad/detail/cpu/ops/kernel.hpp"
#include "skipgrad/detail/primitives/indexing/embed.hpp"

namespace skipgrad::detail {

inline void check_id(const char* op, Index id, Index count) {
  if (id < 0 || id >= count) fail(op, {"id ", id, " is outside 0 to ", count - 1, ". If it is padding, mask it."});
}

struct MoveByIndexKernel : MoveByIndex {
  static Cost cost(Value result) { return {.effort = 40 * row_size(result, 0)}; }

  void run(const Call& call) const {
    const int axis = call.types->row_axes;
    const Shape& table = *(scatters ? call.out_row() : call.in_row(2)).shape;
    const Index length = table[axis];
    const Index count = (*call.in_row(0).shape)[axis];
    const Index width = table.from(axis + 1).size();
    with_element(call.out_row().dtype, [&]<class T>(T) {
      std::fill_n(call.out<T>(), call.rows * call.out_row().size, T{0});
      const bool* const live = call.in<bool>(1);
      for (Index row = 0, pick = 0; row < call.rows; ++row) {
        for (Index end = pick + count * width, column = 0; pick < end;
             ++pick, column = column + 1 == width ? 0 : column + 1) {
          if (!live[pick]) continue;
          check_id(call.name(), call.in<int>(0)[pick], length);
          const Index entry = (row * length + call.in<int>(0)[pick]) * width + column;
          T& out = call.out<T>()[scatters ? entry : pick];
          out = scatters ? static_cast<T>(out + call.in<T>(2)[pick]) : call.in<T>(2)[entry];
        }
      }
    });
  }
};
MoveByIndexKernel kernel_for(const MoveByIndex&);

struct GatherRowsKernel {
  static void run(const Call& call) {
    const int axis = call.types->row_axes - 1;
    const Index length = (*call.in_row(1).shape)[axis];
    const Index count = (*call.out_row().shape)[axis];
    const Index bytes = call.out_row().bytes;
    call.for_each_row([&](Index i, Index step, Index row) {
      check_id("gather", call.in<int>(0)[i], length);
      call.lookups[1].read(step, (row / count * length + call.in<int>(0)[i]) * bytes, bytes,
                           call.outputs[0] + i * bytes);
    });
  }
};
GatherRowsKernel kernel_for(const GatherRows&);

struct ScatterRowsKernel {
  static Cost cost(Value result) { return {.effort = row_size(result, 2)}; }
  static Execution execution(Value /*result*/) { return {.counts_bytes = true}; }

  template <class T>
  static void run(const Call& call) {
    const Index count = call.in_row(0).size;
    const Index width = call.out_row().shape->from(call.types->row_axes + 1).size();
    const Index bytes = width * Index{sizeof(T)};
    const auto add_to = kernel::add_to<T>.pointer();
    Index moved = 0;
    call.for_each_row([&](Index i, Index step, Index row) {
      for (const bool adds : {false, true}) {
        for (Index k = 0; k < count; ++k) {
          if (!call.in<bool>(1)[i * count + k]) continue;
          check_id("scatter_add", call.in<int>(0)[i * count + k], (*call.out_row().shape)[call.types->row_axes]);
          T* out = call.out<T>() + i * call.out_row().size + call.in<int>(0)[i * count + k] * width;
          if (adds) {
            add_to(out, reinterpret_cast<const T*>(call.lookups[2].find(step, (row * count + k) * bytes)), width);
          } else {
            zero_bytes(out, bytes);
            ++moved;
          }
        }
      }
    });
    *call.bytes += 2 * moved * bytes;
  }
};
ScatterRowsKernel kernel_for(const ScatterRows&);

struct LookUpKernel {
  static void run(const Call& call) {
    const Index count = (*call.in_row(1).shape)[0];
    const Index row_bytes = call.out_row().bytes;
    for (Index row = 0; row < call.rows; ++row) {
      const Index id = call.in<int>(0)[row];
      check_id(call.name(), id, count);
      std::byte* out = call.outputs[0] + row * row_bytes;
      if (call.inputs[1]) {
        const Index coming = call.in<int>(0)[std::min(row + kRowsAhead, call.rows - 1)];
        if (coming >= 0 && coming < count) prefetch_row(call.inputs[1] + coming * row_bytes, row_bytes);
        copy_bytes(out, call.inputs[1] + id * row_bytes, row_bytes);
      } else {
        call.lookups[1].read(0, id * row_bytes, row_bytes, out);
      }
    }
  }
};
LookUpKernel kernel_for(const LookUp&);

/// Adds rows, input 0, to those of a table that their ids, input 1, name.
struct SumByIds {
  static Cost cost(Value result) { return {.flops = row_size(result, 0)}; }
  static Execution execution(Value /*result*/) { return {.unsplit = true}; }

  /// Returns whether the rows that it added to are finite.
  template <class T>
  static bool add_rows(const Call& call, T* table) {
    const Index width = call.in_row(0).size;
    std::atomic<bool> finite{true};
    // Threads share out the ids, so each sum is in the order of the rows.
    call.threads.split(IdClasses::kCount, 1, static_cast<double>(call.rows * width * 16), [&](Range classes, int) {
      if (!kernel::add_to_named_rows<T>(table, call.in<T>(0), call.in<int>(1), call.rows, width, {classes}))
        finite = false;
    });
    return finite;
  }
};

struct LookUpGradientKernel : SumByIds {
  template <class T>
  static void run(const Call& call) {
    const Index bytes = call.out_row().bytes;
    call.threads.split(bytes, kAlignment, static_cast<double>(2 * bytes),
                       [&](Range part, int) { zero_bytes(call.outputs[0] + part.begin, part.size()); });
    add_rows(call, call.out<T>());
  }
};
LookUpGradientKernel kernel_for(const LookUpGradient&);

struct AddToRowsKernel : SumByIds {
  Slot* slot;

  explicit AddToRowsKernel(Value result) : slot(&graph().slot(result.as<AddToRows>().to)) {}

  template <class T>
  void run(const Call& call) const {
    Gradient& gradient = slot->gradient;
    const bool was_finite = !gradient.present() || gradient.known_finite();
    gradient.open_rows();
    for (Index row = 0; row < call.rows; ++row) gradient.touch(call.in<int>(1)[row]);
    if (add_rows(call, reinterpret_cast<T*>(gradient.data())) && was_finite) gradient.vouch_finite();
  }
};
AddToRowsKernel kernel_for(const AddToRows&);

struct DistinctIdsKernel : DistinctIds {
  Execution execution(Value /*result*/) const { return {.scratch = count}; }

  void run(const Call& call) const {
    const Index size = call.out_row().size;
    bool* taken = call.scratch<bool>();
    copy_bytes(call.outputs[0], call.inputs[0], call.rows * call.out_row().bytes);
    for (Index first = 0; first < call.rows * size; first += size) {
      for (const bool takes : {false, true}) {
        for (Index i = first; i < first + size; ++i) {
          if (!call.in<bool>(1)[i]) continue;
          const Index id = call.in<int>(0)[i];
          check_id(call.name(), id, count);
          if (takes && taken[id]) fail(call.name(), {"two live rows have the id ", id, ". Each needs its own."});
          taken[id] = takes;
        }
      }
    }
  }
};
DistinctIdsKernel kernel_for(const DistinctIds&);

struct ReplaceRowsKernel {
  static Execution execution(Value /*result*/) { return {.overwrites = 0}; }

  static void run(const Call& call) {
    const Index count = (*call.out_row().shape)[0];
    const Index ids = call.in_row(1).size;
    const Index row_bytes = call.out_row().bytes / count;
    copy_bytes(call.outputs[0], call.inputs[0], call.rows * count * row_bytes);
    for (Index i = 0; i < call.rows * ids; ++i) {
      if (call.in<bool>(2)[i])
        copy_bytes(call.outputs[0] + (i / ids * count + call.in<int>(1)[i]) * row_bytes, call.inputs[3] + i * row_bytes,
                   row_bytes);
    }
  }
};
ReplaceRowsKernel kernel_for(const ReplaceRows&);

struct NumberIdsKernel : NumberIds {
  Execution execution(Value result) const { return {.scratch = buckets(result.shape().size()) * Index{sizeof(int)}}; }

  void run(const Call& call) const {
    const Index size = buckets(call.in_row(0).size);
    const int* const ids = call.in<int>(0);
    int* const numbers = call.out<int>(0);
    int* const firsts = call.scratch<int>();  // a hash table of the place where each id first appears, or -1
    std::fill_n(firsts, size, -1);
    std::fill_n(numbers, call.in_row(0).size, 0);
    const auto key = [&](Index at) { return ids[at] >= 0 && ids[at] < count ? ids[at] : count; };
    for (int i = 0, next = 0; i < call.in_row(0).size; ++i) {
      if (!call.in<bool>(1)[i]) continue;
      auto bucket = static_cast<Index>(mix(0, key(i)) & (size - 1));
      while (firsts[bucket] >= 0 && key(firsts[bucket]) != key(i)) bucket = (bucket + 1) & (size - 1);
      if (firsts[bucket] < 0) {
        firsts[bucket] = i;
        numbers[i] = next++;
      }
      numbers[i] = numbers[firsts[bucket]];
      if (call.outputs[1]) call.out<int>(1)[numbers[i]] = ids[i];
    }
  }
  Index buckets(Index ids) const {
    return static_cast<Index>(std::bit_ceil(static_cast<std::size_t>(2 * most_numbers(ids))));
  }
};
NumberIdsKernel kernel_for(const NumberIds&);

struct NamedRowsKernel {
  static void run(const Call& call) {
    zero_bytes(call.outputs[0], call.out_row().size);
    for (Index i = 0; i < call.in_row(0).size; ++i) {
      const Index id = call.in<int>(0)[i];
      if (call.in<bool>(1)[i] && id >= 0 && id < call.out_row().size) call.out<bool>()[id] = true;
    }
  }
};
NamedRowsKernel kernel_for(const NamedRows&);

}  // namespace skipgrad::detail
