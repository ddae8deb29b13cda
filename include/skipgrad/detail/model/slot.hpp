#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "skipgrad/detail/model/gradient.hpp"

namespace skipgrad::detail {

/// The position in a model's random numbers.
struct Draws {
  std::uint64_t seed = 0;
  std::uint64_t stream = 0;             // differs between the replicas of one model
  std::uint64_t first_name = 0;         // a hash, which tells apart the models that were given no seed
  std::atomic<std::uint64_t> calls{0};  // that drew
};

/// Stands for a function that makes gradients.
struct GradientSource {
  std::atomic<std::uint64_t> steps{0};  // that have applied them
  int threads = 1;                      // that the function may use
};

/// Which function last added to a parameter's gradient.
struct GradientHistory {
  std::shared_ptr<GradientSource> source{};
  std::uint64_t steps = 0;  // of that source, at the time
  /// Another function added to it after the rest of that one's gradients had been applied, so it is a leftover.
  bool is_stale = false;
};

struct PackedWeights;

/// The storage of a parameter or a state.
struct Slot {
  std::string name;
  DType dtype = DType::f32;
  Shape shape;

  std::shared_ptr<Draws> draws;
  bool is_state = false;
  bool is_carried = false;   // a state that belongs to the data being read, not to the model
  bool may_be_tied = false;  // it is an embedding table or a shared weight, so a file may have it under more names
  bool frozen = false;
  bool must_stay_finite = true;  // of a state
  Gradient gradient;
  GradientHistory history;
  const Slot* first_of_streams = nullptr;     // of the states that hold the same streams together, if there are several
  std::weak_ptr<const Slot> filled_by;        // of a table of a cache: the weight of the layer whose keys it holds
  const Slot* fallback = nullptr;             // the state whose value it takes from a checkpoint that lacks its own
  List<std::weak_ptr<PackedWeights>> packed;  // what plans have made of it: see cpu/packed_weights.hpp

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
