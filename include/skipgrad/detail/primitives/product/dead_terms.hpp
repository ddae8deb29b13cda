#pragma once

// A product's kernel reads dead factors as 0, which is right unless the other factor is infinite or NaN. So where masks
// are finer than the rows that the kernel skips, the entries that came out as NaN are summed again, term by term.

#include "skipgrad/detail/cpu/kernels/rows/finite.hpp"
#include "skipgrad/detail/primitives/movement/view.hpp"

namespace skipgrad::detail {

/// An operand of a product.
struct Factor {
  Value data;
  Mask live;
  List<int> axes;  // for each of its own: an axis of the result, or ~n for contracted axis n
};

/// Inputs: the product, and then each factor's data and mask.
struct LeaveOutDead {
  static constexpr const char* kName = "leave_out_dead";
  StridedWalk<4> entries;  // these two follow the four inputs after the first
  StridedWalk<4> terms;
  Index steps;  // of loops, that are contracted too

  std::string describe() const { return join({terms.size(), " terms at ", steps, " steps"}); }
  static Execution execution(Value result) { return {.overwrites = result.node().read(0) == Read::rows ? 0 : -1}; }

  template <class T>
  void run(const Call& call) const {
    const Index width = call.out_row().size;
    const Index row_bytes = call.out_row().bytes;
    call.for_each_run_shared([&](Index i, Index step, Index row, Index count) {
      std::byte* out = call.outputs[0] + i * row_bytes;
      call.inputs[0] ? copy_bytes(out, call.inputs[0] + i * row_bytes, count * row_bytes)
                     : call.lookups[0].packed->read(step, row * row_bytes, count * row_bytes, out);
      if (all_finite(dtype_of<T>, out, count * width)) return;
      for (Index j = 0; j < count * width; ++j) {
        T& entry = reinterpret_cast<T*>(out)[j];
        if (std::isnan(entry)) entry = static_cast<T>(sum_live_terms(call, step, row * width + j));
      }
    });
  }

  static void gradient(Backward& back) { back.gradients[0] = back.cotangent; }

  /// The product has asked for its factors already.
  static Mask needs(Value /*result*/, int input, Mask demand) { return input == 0 ? demand : kNone; }
  static int source_axis(Value /*result*/, int input, int axis) { return input == 0 ? axis : -1; }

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

/// Of each factor's data and mask, along the result's axes or the contracted ones.
SKIPGRAD_FUNC std::array<Shape, 4> factor_strides(const std::array<Factor, 2>& factors, int rank, bool contracted) {
  std::array<Shape, 4> all;
  for (int i = 0; i < 4; ++i) {
    const Factor& factor = factors[i / 2];
    const Shape own = strides_of(i % 2 == 0 ? factor.data.shape() : padded(shape_of(factor.live), factor.data.rank()));
    for (int axis = 0; axis < rank; ++axis) {
      const int* found = std::find(factor.axes.begin(), factor.axes.end(), contracted ? ~axis : axis);
      all[i].push_back(found == factor.axes.end() ? 0 : own[static_cast<int>(found - factor.axes.begin())]);
    }
  }
  return all;
}

/// The steps of the loops from `inner` out to the product's are contracted too.
SKIPGRAD_FUNC Value leave_out_dead(Value product, const Factor& a, const Factor& b, const Shape& contracted,
                                   Id inner = kNoId) {
  const Id frame = product.frame();
  if (inner == frame) inner = kNoId;
  const List<Frame>& frames = graph().frames;
  const std::array factors{a, b};
  const LeaveOutDead op{
      {product.shape(), factor_strides(factors, product.rank(), false)},
      {contracted, factor_strides(factors, contracted.rank(), true)},
      frames[inner == kNoId ? frame : inner].total_steps / std::max<Index>(1, frames[frame].total_steps)};
  return emit(op, product.type(),
              {.operands = {inner == kNoId ? product : looked_up(product), looked_up(a.data),
                            looked_up(value_of(a.live)), looked_up(b.data), looked_up(value_of(b.live))},
               .live = product.live(),
               .row_axes = row_axes_of(product.shape()),
               .frame = frame,
               .inner_frame = inner});
}

/// For Factor::axes: the first `count` axes of the result, or of the contracted ones, and then some more.
SKIPGRAD_FUNC List<int> leading_axes(int count, bool contracted, const List<int>& more) {
  List<int> axes;
  for (int axis = 0; axis < count; ++axis) axes.push_back(contracted ? ~axis : axis);
  axes.append(more);
  return axes;
}

}  // namespace skipgrad::detail
