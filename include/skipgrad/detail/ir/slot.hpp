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
  Bytes value;
  std::shared_ptr<Draws> draws;
  bool is_state = false;
  bool is_carried = false;  // a state that belongs to the data being read, not to the model
  bool frozen = false;
  Gradient gradient;

  Index bytes() const { return shape.size() * bytes_of(dtype); }
};

using SlotPtr = std::shared_ptr<Slot>;

}  // namespace skipgrad::detail
