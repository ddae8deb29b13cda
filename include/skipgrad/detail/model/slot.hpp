#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "skipgrad/detail/model/gradient.hpp"
#include "skipgrad/runtime/closure.hpp"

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
  /// Gives a value that is not in memory yet. Only a file can be asked for less than all its bytes.
  struct Source {
    Closure<void(Range bytes, std::byte* to)> read{};
    bool is_file = false;
  };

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

  /// It draws or reads a value that was put off. One that has been dropped is an error.
  const std::byte* data() const {
    if (!is_in_memory()) fetch();
    return value_.data();
  }

  /// The way to change the value. A plan keeps what it made of it until this is called again.
  Bytes& write() {
    if (!is_in_memory()) fetch();
    count_change();
    return value_;
  }
  std::uint64_t version() const { return version_.load(std::memory_order_relaxed); }

  /// For a value that is replaced whole, and so need not be fetched: fill this, which may be empty, and call
  /// `replaced`.
  Bytes& storage() { return value_; }
  void replaced() {
    put_off({});
    is_in_memory_.store(true, std::memory_order_release);
  }

  /// From now on the value is what `source` gives, once it is needed.
  void put_off(Source source) {
    if (source.is_file) value_ = Bytes();
    source_ = std::move(source);
    lasting_.clear();
    is_in_memory_.store(false, std::memory_order_release);
    count_change();
    source_version_ = version();
  }

  /// Frees the value. What has been packed from it then lasts as long as the slot, as only a file could give it again.
  void drop() {
    for (const std::weak_ptr<PackedWeights>& made : packed) lasting_.push_back(made.lock());
    value_ = Bytes();
    if (!source_.is_file || version() != source_version_) source_ = {};
    is_in_memory_.store(false, std::memory_order_release);
  }

  bool is_in_memory() const { return is_in_memory_.load(std::memory_order_acquire); }
  bool is_in_file() const { return !is_in_memory() && source_.is_file; }
  void read_from_file(Range bytes, std::byte* to) const { source_.read(bytes, to); }

 private:
  void fetch() const;

  /// Threads that write parts of the value together need only change the number, and an atomic addition is slow.
  void count_change() { version_.store(version() + 1, std::memory_order_relaxed); }

  mutable Bytes value_;
  mutable std::atomic<bool> is_in_memory_{true};
  std::atomic<std::uint64_t> version_{0};
  Source source_;
  std::uint64_t source_version_ = 0;  // that it gives
  List<std::shared_ptr<PackedWeights>> lasting_;
};

using SlotPtr = std::shared_ptr<Slot>;

}  // namespace skipgrad::detail
