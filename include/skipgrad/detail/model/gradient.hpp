#pragma once

#include <cmath>

#include "skipgrad/runtime/list.hpp"
#include "skipgrad/tensor/dtype.hpp"

namespace skipgrad::detail {

/// The gradient that a parameter has gathered. It may be absent; and while only lookups add to it, it knows the rows
/// that they touched, so that its cost follows them and not the table.
class Gradient {
 public:
  Gradient() = default;
  Gradient(DType dtype, const Shape& shape) : dtype_(dtype), size_(shape.size()), rows_(extent(shape, 0)) {}

  bool present() const { return present_; }
  bool by_rows() const { return present_ && by_rows_; }
  std::byte* data() const { return memory_.data(); }

  /// Whoever has just written to it may have seen that it is all finite, which spares the optimizer a pass.
  void vouch_finite() { known_finite_ = true; }
  bool known_finite() const { return known_finite_; }

  /// Whether the data is the weighted sum of the parts of a batch so far.
  bool is_accumulating = false;
  /// The total weight of those parts.
  double weight = 0;

  /// Prepares for every element to be written or added to. Returns whether they hold a gradient already.
  bool open_whole() {
    allocate();
    by_rows_ = zeroed_ = known_finite_ = false;
    return std::exchange(present_, true);
  }

  /// Prepares for additions to some rows, each to be announced to `touch`. The back end defines this, in
  /// cpu/gradients.hpp.
  void open_rows();

  void touch(Index row) {
    if (by_rows_ && std::exchange(is_touched_[row], 1) == 0) touched_.push_back(row);
  }

  /// While it is `by_rows`, all its other rows are zero.
  const List<Index>& touched_rows() const { return touched_; }

  /// For whoever has just zeroed those rows, which spares `clear` a pass.
  void forget_rows() {
    for (const Index row : touched_) is_touched_[row] = 0;
    touched_.clear();
  }

  /// The elements that may be other than zero.
  Index used_size() const {
    if (!present_) return 0;
    return by_rows_ ? std::ssize(touched_) * row_size() : size_;
  }
  Index row_size() const { return rows_ == 0 ? 0 : size_ / rows_; }

  /// Calls `f(pointer, count)` on some of those, which `used` counts through in their order.
  template <class F>
  void for_each_span(Range used, const F& f) const {
    with_real(dtype_, [&]<class T>(T) {
      if (!by_rows_) return f(memory_.as<T>() + used.begin, used.size());
      for (Index at = used.begin, count = 0; at < used.end; at += count) {
        const Index within = at % row_size();
        count = std::min(row_size() - within, used.end - at);
        f(memory_.as<T>() + touched_[at / row_size()] * row_size() + within, count);
      }
    });
  }

  /// Ends an accumulated batch, and returns what its weighted sum must be multiplied by to become its mean.
  double end_batch() {
    const double factor = weight > 0 ? 1 / weight : 1;
    if (is_accumulating && weight == 0) clear();  // a mean over nothing has no gradient
    is_accumulating = false;
    weight = 0;
    return factor;
  }

  /// For whoever multiplies it.
  void note_scaled(double factor) { known_finite_ = known_finite_ && std::abs(factor) <= 1; }

  SKIPGRAD_NOINLINE void clear() {
    if (by_rows())
      for_each_span({0, used_size()},
                    []<class T>(T* values, Index count) { zero_bytes(values, count * Index{sizeof(T)}); });
    if (present_) zeroed_ = by_rows_;
    present_ = false;
    is_accumulating = false;
    weight = 0;
  }

 private:
  void allocate() {
    if (memory_.size() == 0) memory_ = Bytes(size_ * bytes_of(dtype_));
  }

  DType dtype_ = DType::f32;
  Index size_ = 0;
  Index rows_ = 0;
  Bytes memory_;
  bool present_ = false;
  bool by_rows_ = false;
  bool zeroed_ = false;  // absent, and known to hold zeros
  bool known_finite_ = false;
  List<Index> touched_;
  List<char> is_touched_;
};

}  // namespace skipgrad::detail
