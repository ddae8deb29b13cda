#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "skipgrad/detail/ir/gradient.hpp"

namespace skipgrad::detail {

/// The position in a model's random numbers.
struct Draws {
  std::uint64_t seed = 0;
  std::uint64_t stream = 0;             // differs between the replicas of one model
  std::atomic<std::uint64_t> calls{0};  // that drew
};

/// The storage of a parameter or a state.
struct Slot {
  std::string name;
  DType dtype = DType::f32;
  Shape shape;

  std::shared_ptr<Draws> draws;
  bool is_state = false;
  bool is_carried = false;  // a state that belongs to the data being read, not to the model
  bool frozen = false;
  bool must_stay_finite = true;  // of a state
  Gradient gradient;

  Index bytes() const { return shape.size() * bytes_of(dtype); }
  const std::byte* data() const { return value_.data(); }

  /// The only way to change the value. A plan keeps what it made of it until this is called again.
  Bytes& write() {
    version_.fetch_add(1, std::memory_order_relaxed);
    return value_;
  }
  std::uint64_t version() const { return version_.load(std::memory_order_relaxed); }

 private:
  Bytes value_;
  std::atomic<std::uint64_t> version_{0};
};

using SlotPtr = std::shared_ptr<Slot>;

}  // namespace skipgrad::detail
