#pragma once

// Passes over the gradients of many parameters. Threads share them as if they were one array, so small parameters cost
// no barrier each.

#include "skipgrad/detail/cpu/kernels/rows/finite.hpp"
#include "skipgrad/detail/cpu/kernels/rows/sums.hpp"
#include "skipgrad/detail/model/slot.hpp"
#include "skipgrad/runtime/team.hpp"

namespace skipgrad::detail {

/// The Euclidean length, also where the squares are beyond T's range.
template <class T>
double length_of(const T* data, Index count) {
  const auto plain = static_cast<double>(kernel::dot<T>(data, data, count));
  if (std::isnan(plain) || (std::isfinite(plain) && plain > std::sqrt(std::numeric_limits<T>::min())))
    return std::sqrt(plain);
  double top = 0;
  for (Index i = 0; i < count; ++i) top = std::max<double>(top, std::abs(data[i]));
  if (top == 0 || std::isinf(top)) return top;
  double squares = 0;
  for (Index i = 0; i < count; ++i) squares += (data[i] / top) * (data[i] / top);
  return top * std::sqrt(squares);
}

/// It keeps its lists, so that a step after the first allocates nothing.
class GradientPasses {
 public:
  explicit GradientPasses(int threads) : team_(threads) {}

  /// Those that the passes go over.
  List<Slot*> slots;

  void rest() { team_.rest(); }

  /// Calls `f(index of a slot, some of its elements)`, on as many elements of each as `size_of` gives for its index.
  void share(Callback<Index(Index)> size_of, Index grain, double work_of_element, Callback<void(Index, Range)> f) {
    sizes_.clear();
    for (Index i = 0; i < std::ssize(slots); ++i) sizes_.push_back(size_of(i));
    Threads{&team_, 0, team_.seats()}.split_arrays(sizes_, grain, work_of_element, f);
  }

  /// Turns the weighted sums of accumulated batches into their means.
  void end_batches() {
    numbers_.clear();
    for (Slot* slot : slots) numbers_.push_back(slot->gradient.end_batch());
    scale_each();
  }

  void scale(double factor) {
    numbers_.assign(slots.size(), factor);
    scale_each();
  }

  /// The first whose gradient is not finite, or null.
  const Slot* first_not_finite() {
    std::atomic<Index> first{std::ssize(slots)};
    const auto unchecked = [&](Index i) { return gradient(i).known_finite() ? 0 : gradient(i).used_size(); };
    share(unchecked, kAlignment, kWorkOfReading, [&](Index i, Range used) {
      gradient(i).for_each_span(used, [&]<class T>(T* values, Index count) {
        if (kernel::are_finite<T>(values, count)) return;
        for (Index known = first; i < known && !first.compare_exchange_weak(known, i);) {
        }
      });
    });
    return first < std::ssize(slots) ? slots[first] : nullptr;
  }

  /// Of all the gradients together. Threads find the lengths of chunks of a fixed size, which are then joined in order.
  double length() {
    constexpr Index kChunk = Index{16} << 10;
    first_chunks_.assign(1, 0);
    for (const Slot* slot : slots)
      first_chunks_.push_back(first_chunks_.back() + ceil_div(slot->gradient.used_size(), kChunk));
    numbers_.assign(first_chunks_.back(), 0);
    const auto measure = [&](Index i, Range used) {
      for (Index at = used.begin; at < used.end; at += kChunk) {
        double& own = numbers_[first_chunks_[i] + at / kChunk];
        gradient(i).for_each_span({at, std::min(at + kChunk, used.end)}, [&]<class T>(T* data, Index count) {
          own = joint_length(own, length_of(data, count));
        });
      }
    };
    share([&](Index i) { return gradient(i).used_size(); }, kChunk, kWorkOfReading, measure);
    double total = 0;
    for (const double own : numbers_) total = joint_length(total, own);
    return total;
  }

 private:
  /// A pass waits for memory, which takes as long as this many operations for each element.
  static constexpr double kWorkOfReading = 12;

  /// Unlike hypot, it gives NaN even beside an infinity.
  static double joint_length(double a, double b) { return std::isnan(a + b) ? a + b : std::hypot(a, b); }

  Gradient& gradient(Index i) { return slots[i]->gradient; }

  void scale_each() {
    for (Index i = 0; i < std::ssize(slots); ++i) gradient(i).note_scaled(numbers_[i]);
    const auto changing = [&](Index i) { return numbers_[i] == 1 ? 0 : gradient(i).used_size(); };
    share(changing, kAlignment, kWorkOfReading, [&](Index i, Range used) {
      const double factor = numbers_[i];
      gradient(i).for_each_span(used, [&]<class T>(T* values, Index count) {
        if (std::isnormal(static_cast<T>(factor))) return kernel::scale<T>(values, count, static_cast<T>(factor));
        for (Index at = 0; at < count; ++at) values[at] = static_cast<T>(values[at] * factor);
      });
    });
  }

  Team team_;
  List<Index> sizes_;         // by slot
  List<Index> first_chunks_;  // by slot
  List<double> numbers_;      // a factor for each slot, or a length for each chunk
};

}  // namespace skipgrad::detail
