#pragma once

// A product's kernel reads dead factors as 0, which is right unless the other factor is infinite or NaN. So where masks
// are finer than the rows that the kernel skips, the entries that came out as NaN are summed again, term by term.

#include "skipgrad/kernels/finite.hpp"
#include "skipgrad/ops/where.hpp"

namespace skipgrad::detail {

/// An operand of a product.
struct Factor {
  Value data;
  Mask live;
  List<int> axes;  // for each of its own: an axis of the result, or ~n for contracted axis n
};

/// Inputs: the product, and then each factor's data and mask.
class LeaveOutDead : public Op {
 public:
  /// The steps of the loops from `inner` out to the product's are contracted too.
  LeaveOutDead(Value product, const std::array<Factor, 2>& factors, const Shape& contracted, Id inner)
      : Op({.name = "leave_out_dead",
            .row_axes = row_axes_of(product.shape()),
            .reads = inner == product.frame() ? "rllll" : "lllll",
            .overwrites = inner == product.frame() ? 0 : -1,
            .inner_frame = inner == product.frame() ? kNoId : inner}),
        entries_(product.shape(), strides(factors, product.rank(), false)),
        terms_(contracted, strides(factors, contracted.rank(), true)),
        steps_(graph().frames[inner].total_steps / std::max<Index>(1, graph().frames[product.frame()].total_steps)),
        width_(product.shape().from(form().row_axes).size()),
        dtype_(product.dtype()) {}

  void run(const Call& call) const override {
    const Index row_bytes = width_ * bytes_of(dtype_);
    call.for_each_run([&](Index i, Index step, Index row, Index count) {
      std::byte* out = call.outputs[0] + i * row_bytes;
      call.inputs[0] ? copy_bytes(out, call.inputs[0] + i * row_bytes, count * row_bytes)
                     : call.lookups[0].packed->read(step, row * row_bytes, count * row_bytes, out);
      if (all_finite(dtype_, out, count * width_)) return;
      with_real(dtype_, [&]<class T>(T) {
        for (Index j = 0; j < count * width_; ++j) {
          T& entry = reinterpret_cast<T*>(out)[j];
          if (std::isnan(entry)) entry = static_cast<T>(sum_live_terms(call, step, row * width_ + j));
        }
      });
    });
  }

  void differentiate(Backward& back) const override { back.gradients[0] = back.cotangent; }

  /// The product has asked for its factors already.
  std::optional<Mask> needs(Value /*result*/, int input, Mask demand) const override {
    return input == 0 ? demand : kNone;
  }
  int source_axis(Value /*result*/, int input, int axis) const override { return input == 0 ? axis : -1; }

 private:
  /// Of the four inputs after the first, along the result's axes or the contracted ones.
  [[gnu::cold]] static std::array<Shape, 4> strides(const std::array<Factor, 2>& factors, int rank, bool contracted) {
    std::array<Shape, 4> all;
    for (int i = 0; i < 4; ++i) {
      const Factor& factor = factors[i / 2];
      const Shape own =
          strides_of(i % 2 == 0 ? factor.data.shape() : padded(shape_of(factor.live), factor.data.rank()));
      for (int axis = 0; axis < rank; ++axis) {
        const int* found = std::find(factor.axes.begin(), factor.axes.end(), contracted ? ~axis : axis);
        all[i].push_back(found == factor.axes.end() ? 0 : own[static_cast<int>(found - factor.axes.begin())]);
      }
    }
    return all;
  }

  [[gnu::cold]] double sum_live_terms(const Call& call, Index step, Index entry) const {
    const auto first = entries_.offsets_of(entry);
    double sum = 0;
    for (Index term = 0; term < steps_ * terms_.size() && !std::isnan(sum); ++term) {
      const auto offsets = terms_.offsets_of(term % terms_.size());
      const auto find = [&](int i, Index bytes) {
        return call.lookups[i + 1].find(step * steps_ + term / terms_.size(), (first[i] + offsets[i]) * bytes);
      };
      const auto is_live = [&](int i) {
        return find(i + 1, 1) && *find(i + 1, 1) != std::byte{0} && find(i, bytes_of(dtype_));
      };
      if (!is_live(0) || !is_live(2)) continue;
      sum += with_real(dtype_, [&]<class T>(T) -> double {
        return *reinterpret_cast<const T*>(find(0, sizeof(T))) * *reinterpret_cast<const T*>(find(2, sizeof(T)));
      });
    }
    return sum;
  }

  StridedWalk<4> entries_;
  StridedWalk<4> terms_;
  Index steps_;  // that are contracted
  Index width_;
  DType dtype_;
};

[[gnu::cold]] inline Value leave_out_dead(Value product, const Factor& a, const Factor& b, const Shape& contracted,
                                          Id inner = kNoId) {
  const OpPtr op =
      make_op<LeaveOutDead>(product, std::array{a, b}, contracted, inner == kNoId ? product.frame() : inner);
  return emit(op, {product, a.data, node_of(a.live), b.data, node_of(b.live)}, product.shape(), product.dtype(),
              product.live(), product.frame());
}

/// For Factor::axes: the first `count` axes of the result, or of the contracted ones, and then some more.
[[gnu::cold]] inline List<int> leading_axes(int count, bool contracted, const List<int>& more) {
  List<int> axes;
  for (int axis = 0; axis < count; ++axis) axes.push_back(contracted ? ~axis : axis);
  axes.append(more);
  return axes;
}

}  // namespace skipgrad::detail
