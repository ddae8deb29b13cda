#pragma once

// Packed weights belong to their parameters, and not to a plan. So all shapes, functions, Pinneds and threads read one
// copy, which whoever needs it first after a change of the parameters makes anew. It goes with the last plan that
// reads it.

#include <atomic>
#include <string>
#include <thread>

#include "skipgrad/detail/model/slot.hpp"

namespace skipgrad::detail {

/// The results of one node that packs parameters, or slices or joins them on the way to that.
struct PackedWeights {
  std::string recipe;              // the node and its operands, as text that is the same in every plan
  List<Slot*> parameters;          // that it is made from. The first lists it.
  List<Owner> kept;                // its memory, and the PackedWeights that its recipe names by their addresses
  List<const std::byte*> results;  // null where one is not stored

  /// Each parameter's only grows, so their sum changes whenever one does.
  std::uint64_t wanted_version() const {
    std::uint64_t sum = 1;
    for (const Slot* parameter : parameters) sum += parameter->version();
    return sum;
  }

  bool is_current() const { return version_.load(std::memory_order_acquire) == wanted_version(); }
  void mark_current() { version_.store(wanted_version(), std::memory_order_release); }

  /// The right to write the results. Only calls that find them out of date ask for it, and they wait for each other.
  class Writing {
   public:
    explicit Writing(PackedWeights& weights) : is_taken_(weights.is_being_written_) {
      while (is_taken_.exchange(true, std::memory_order_acquire)) std::this_thread::yield();
    }
    Writing(const Writing&) = delete;
    Writing& operator=(const Writing&) = delete;
    ~Writing() { is_taken_.store(false, std::memory_order_release); }

   private:
    std::atomic<bool>& is_taken_;
  };

 private:
  std::atomic<std::uint64_t> version_{0};
  std::atomic<bool> is_being_written_{false};
};

}  // namespace skipgrad::detail
