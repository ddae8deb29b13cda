#pragma once

// The kernels that find the largest entries, and sort.

#include <algorithm>
#include <functional>

#include "skipgrad/detail/cpu/kernels/rows/spans.hpp"
#include "skipgrad/detail/cpu/kernels/rows/strided.hpp"
#include "skipgrad/detail/cpu/ops/entrywise.hpp"
#include "skipgrad/detail/cpu/ops/masks.hpp"
#include "skipgrad/detail/primitives/reduction/extrema.hpp"
#include "skipgrad/detail/primitives/reduction/order.hpp"

namespace skipgrad::detail {

struct ExtremeKernel : Extreme {
  static Cost cost(Value result) {
    return {.flops = result.node().read(0) == Read::rows ? row_size(result, 0) : 0, .effort = 8 * row_size(result, 0)};
  }
  static Execution execution(Value result) { return {.scratch = row_size(result) * bytes_of(result.input(0).dtype())}; }

  void run(const Call& call) const {
    with_number(call.in_row(0).dtype, [&]<class T>(T) {
      if (largest) return find<T>(call, std::less_equal());
      find<T>(call, std::greater_equal());
    });
  }

  template <class T, class Loses>
  void find(const Call& call, Loses loses) const {
    const Index width = call.out_row().size;
    const Index bytes = width * Index{sizeof(T)};
    const auto wins = [=](T entry, T best) {
      const bool is_number = !std::isnan(best);
      return !loses(entry, best) && is_number;
    };
    Index looked_up = 0;
    call.for_each_row([&](Index i, Index step, Index row) {
      T* const best = position ? call.scratch<T>() : call.out<T>() + i * width;
      int* const places = position ? call.out<int>() + i * width : nullptr;
      const bool* const live = call.inputs[1] ? call.in<bool>(1) + i * length : nullptr;
      if (width == 1 && length > 0 && !live) {
        const T* const in = call.in<T>(0) + i * length;
        T top = in[0];
        Index place = 0;
        for (Index k = 1; k < length; ++k) {
          if (loses(in[k], top)) [[likely]]
            continue;
          if (std::isnan(top)) break;
          top = in[place = k];
        }
        if (places) {
          *places = static_cast<int>(place);
        } else {
          *best = top;
        }
        return;
      }
      bool is_first = true;
      for (Index k = 0; k < length; ++k) {
        if (live && !live[k]) continue;
        if (!call.inputs[0]) ++looked_up;
        const T* in = call.inputs[0]
                          ? call.in<T>(0) + (i * length + k) * width
                          : reinterpret_cast<const T*>(call.lookups[0].find(step, (row * length + k) * bytes));
        if (!is_first && !places && width > 1) {
          map_spans(
              width, best, [=](T entry, T known) { return wins(entry, known) ? entry : known; }, Span<T>(in, 1),
              Span<T>(best, 1));
          continue;
        }
        for (Index j = 0; j < width; ++j) {
          if (!is_first && !wins(in[j], best[j])) continue;
          best[j] = in[j];
          if (places) places[j] = static_cast<int>(k);
        }
        is_first = false;
      }
      if (is_first) zero_bytes(call.outputs[0] + i * call.out_row().bytes, call.out_row().bytes);
    });
    if (looked_up == 0) return;
    *call.flops += looked_up * width;
    *call.bytes += looked_up * bytes;
  }
};
ExtremeKernel kernel_for(const Extreme&);

struct IsNotLess {
  bool operator()(auto a, auto b) const { return !(a < b); }
};
CompareKernel<IsNotLess> kernel_for(const NotLess&);

struct CountFlagsKernel {
  using Flag = std::uint8_t;
  StridedWalk<1> walk;  // through the rows of the flags, to their counts
  Index width;
  bool counts_within_rows;

  [[gnu::cold]] explicit CountFlagsKernel(Value result)
      : walk(result.input(0).shape().without(-1), {strides_of(result.shape()).without(-1)}),
        width(result.input(0).shape()[-1]),
        counts_within_rows(result.shape()[-1] == 1) {}

  Execution execution(Value /*result*/) const { return {.scratch = width, .counts_bytes = true}; }

  void run(const Call& call) const {
    Index read = 0;
    zero_bytes(call.outputs[0], call.rows * call.out_row().bytes);
    call.for_each_row([&](Index i, Index step, Index /*row*/) {
      read += for_each_stored_line(call, step, walk.size(), width, [&](Index row, const std::byte* line) {
        add_line(line, call.out<int>() + i * call.out_row().size + walk.offsets_of(row)[0]);
      });
    });
    *call.flops += read;
    *call.bytes += read + call.rows * call.out_row().bytes;
  }

  void add_line(const std::byte* line, int* counts) const {
    if (counts_within_rows) {
      *counts += static_cast<int>(std::count(line, line + width, std::byte{1}));
    } else {
      map_spans(width, counts, std::plus<int>(), Span<int>(counts, 1), Span<Flag>(line, 1));
    }
  }
};
CountFlagsKernel kernel_for(const CountFlags&);

struct OrderKernel : Order {
  static Cost cost(Value result) { return {.flops = row_size(result, 0), .effort = 200 * row_size(result, 0)}; }
  static Execution execution(Value result) { return {.scratch = row_size(result, 0) * Index{sizeof(int)}}; }

  void run(const Call& call) const {
    const Index length = call.in_row(0).size;
    const Index wanted = call.out_row().size;
    int* const order = call.scratch<int>();
    with_number(call.in_row(0).dtype, [&]<class T>(T) {
      for (Index row = 0; row < call.rows; ++row) {
        const T* in = call.in<T>(0) + row * length;
        const auto is_less = [&](int a, int b) { return in[a] < in[b] || (std::isnan(in[b]) && !std::isnan(in[a])); };
        const auto comes_first = [&](int a, int b) {
          if (is_less(a, b) || is_less(b, a)) return is_less(a, b) != descending;
          return a < b;
        };
        Index count = 0;
        for (int i = 0; i < length; ++i) {
          if (!call.inputs[1] || call.in<bool>(1)[row * length + i]) order[count++] = i;
        }
        const Index found = std::min(count, wanted);
        std::partial_sort(order, order + found, order + count, comes_first);
        std::fill_n(std::copy_n(order, found, call.out<int>() + row * wanted), wanted - found, 0);
      }
    });
  }
};
OrderKernel kernel_for(const Order&);

}  // namespace skipgrad::detail
