#pragma once

// Sums a product's entries again where a dead factor has made them NaN: see primitives/product/dead_terms.hpp.

#include "skipgrad/detail/cpu/kernels/rows/finite.hpp"
#include "skipgrad/detail/cpu/kernels/rows/strided.hpp"
#include "skipgrad/detail/cpu/ops/kernel.hpp"
#include "skipgrad/detail/primitives/product/dead_terms.hpp"

namespace skipgrad::detail {

struct LeaveOutDeadKernel {
  static Execution execution(Value result) { return {.overwrites = result.node().read(0) == Read::rows ? 0 : -1}; }

  template <class T>
  void run(const Call& call) const {
    const Index width = call.out_row().size;
    const Index row_bytes = call.out_row().bytes;
    call.for_each_run_shared([&](Index i, Index step, Index row, Index count) {
      std::byte* out = call.outputs[0] + i * row_bytes;
      if (call.inputs[0]) {
        copy_bytes(out, call.inputs[0] + i * row_bytes, count * row_bytes);
      } else {
        call.lookups[0].packed->read(step, row * row_bytes, count * row_bytes, out);
      }
      if (all_finite(dtype_of<T>, out, count * width)) return;
      for (Index j = 0; j < count * width; ++j) {
        T& entry = reinterpret_cast<T*>(out)[j];
        if (std::isnan(entry)) entry = static_cast<T>(sum_live_terms(call, step, row * width + j));
      }
    });
  }
  StridedWalk<4> entries;  // these two follow the four inputs after the first
  StridedWalk<4> terms;
  Index steps;  // of loops, that are contracted too

  [[gnu::cold]] explicit LeaveOutDeadKernel(Value result)
      : entries(walk_along(result, false)), terms(walk_along(result, true)), steps(contracted_steps(result.node())) {}

  /// Through the result's axes, or the contracted ones.
  [[gnu::cold]] static StridedWalk<4> walk_along(Value result, bool is_contracted) {
    const auto& op = result.as<LeaveOutDead>();
    const Shape& shape = is_contracted ? op.contracted : result.shape();
    std::array<Shape, 4> strides;
    for (int i = 0; i < 4; ++i) {
      const List<int>& axes = i < 2 ? op.left_axes : op.right_axes;
      const Shape own = strides_of(padded(result.input(i + 1).shape(), static_cast<int>(axes.size())));
      for (int axis = 0; axis < shape.rank(); ++axis) {
        const int* found = std::find(axes.begin(), axes.end(), is_contracted ? ~axis : axis);
        strides[i].push_back(found == axes.end() ? 0 : own[static_cast<int>(found - axes.begin())]);
      }
    }
    return {shape, strides};
  }

  static Index contracted_steps(const Node& node) {
    const List<Frame>& frames = graph().frames;
    const Id inner = node.inner_frame == kNoId ? node.frame : node.inner_frame;
    return frames[inner].total_steps / std::max<Index>(1, frames[node.frame].total_steps);
  }

  SKIPGRAD_NOINLINE double sum_live_terms(const Call& call, Index step, Index entry) const {
    const DType dtype = call.out_row().dtype;
    const auto first = entries.offsets_of(entry);
    double sum = 0;
    for (Index term = 0; term < steps * terms.size() && !std::isnan(sum); ++term) {
      const auto offsets = terms.offsets_of(term % terms.size());
      const auto find = [&](int i, Index bytes) {
        return call.lookups[i + 1].find(step * steps + term / terms.size(), (first[i] + offsets[i]) * bytes);
      };
      const auto is_live = [&](int i) {
        return find(i + 1, 1) && *find(i + 1, 1) != std::byte{0} && find(i, bytes_of(dtype));
      };
      if (!is_live(0) || !is_live(2)) continue;
      sum += with_real(dtype, [&]<class T>(T) -> double {
        return *reinterpret_cast<const T*>(find(0, sizeof(T))) * *reinterpret_cast<const T*>(find(2, sizeof(T)));
      });
    }
    return sum;
  }
};
LeaveOutDeadKernel kernel_for(const LeaveOutDead&);

}  // namespace skipgrad::detail
