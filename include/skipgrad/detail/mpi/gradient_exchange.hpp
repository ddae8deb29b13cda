#pragma once

// Sums gradients across ranks, in buckets that can leave while the backward pass still runs.

#include <vector>

#include "skipgrad/detail/model/slot.hpp"
#include "skipgrad/detail/mpi/session.hpp"
#include "skipgrad/runtime/closure.hpp"

namespace skipgrad::detail {

/// The sums are made in a copy, so the gradients stay as they are until `deliver`. Every rank must list the same
/// parameters, and so starts the same buckets in the same order.
template <class T>
class GradientExchange {
 public:
  /// The parameters go last first, as a backward pass usually finishes them in that order.
  GradientExchange(MPI_Comm communicator, const List<Slot*>& slots, Bytes& memory) : communicator_(communicator) {
    Index size = 0;
    for (Index i = std::ssize(slots) - 1; i >= 0; --i) {
      parts_.push_back({slots[i], size});
      size += slots[i]->shape.size();
    }
    if (memory.size() < size * Index{sizeof(T)}) memory = Bytes(size * Index{sizeof(T)});
    sums_ = memory.as<T>();
  }

  /// Starts the buckets whose gradients are all final, and lets MPI go on with the earlier ones.
  void advance(Callback<bool(const Slot&)> is_final) {
    for (; copied_parts_ < parts_.size() && is_final(*parts_[copied_parts_].slot); ++copied_parts_) {
      const auto [slot, offset] = parts_[copied_parts_];
      if (slot->gradient.present()) {
        copy_bytes(sums_ + offset, slot->gradient.data(), slot->bytes());
      } else {
        zero_bytes(sums_ + offset, slot->bytes());
      }
      const Index end = offset + slot->shape.size();
      if (end - started_ >= kBucket || copied_parts_ + 1 == parts_.size()) start_until(end);
    }
    int are_done = 0;
    check_mpi("MPI_Testall", MPI_Testall(request_count(), requests_.data(), &are_done, MPI_STATUSES_IGNORE));
  }

  /// Starts the remaining buckets, and waits for all.
  void finish() {
    advance([](const Slot& /*slot*/) { return true; });
    check_mpi("MPI_Waitall", MPI_Waitall(request_count(), requests_.data(), MPI_STATUSES_IGNORE));
  }

  /// Calls `take(slot, sum)` for each parameter.
  void deliver(Callback<void(Slot&, const T*)> take) const {
    for (const Part& part : parts_) take(*part.slot, sums_ + part.offset);
  }

 private:
  // In elements. A bucket of 1 MB takes far longer to send than to start, and MPI counts in int.
  static constexpr Index kBucket = (Index{1} << 20) / Index{sizeof(T)};
  static constexpr Index kLargestMessage = Index{1} << 28;

  struct Part {
    Slot* slot;
    Index offset;
  };

  int request_count() const { return static_cast<int>(requests_.size()); }

  void start_until(Index end) {
    while (started_ < end) {
      const Index count = std::min(kLargestMessage, end - started_);
      check_mpi("MPI_Iallreduce", MPI_Iallreduce(MPI_IN_PLACE, sums_ + started_, static_cast<int>(count),
                                                 std::same_as<T, float> ? MPI_FLOAT : MPI_DOUBLE, MPI_SUM,
                                                 communicator_, &requests_.emplace_back()));
      started_ += count;
    }
  }

  MPI_Comm communicator_;
  List<Part> parts_;
  T* sums_ = nullptr;
  std::size_t copied_parts_ = 0;
  Index started_ = 0;  // elements
  std::vector<MPI_Request> requests_;
};

}  // namespace skipgrad::detail
