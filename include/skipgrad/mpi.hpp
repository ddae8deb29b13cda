#pragma once

// Data-parallel training over MPI. Every rank must make the same calls in the same order.

#ifndef OMPI_SKIP_MPICXX
#define OMPI_SKIP_MPICXX  // the C++ bindings need a library of their own
#endif
#include <mpi.h>

#include <cstdio>
#include <cstdlib>
#include <exception>
#include <optional>

#include "skipgrad/tensor/platform/system.hpp"
#include "skipgrad/train/buckets.hpp"
#include "skipgrad/train/optimizer.hpp"

namespace skipgrad::detail {

/// MPI returns a failure only if the program has chosen MPI_ERRORS_RETURN.
inline void check_mpi(const char* call, int code) {
  if (code == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  if (MPI_Error_string(code, text.data(), &length) != MPI_SUCCESS) length = 0;
  fail(call, {"it failed with code ", code, ": ", std::string_view(text.data(), length)});
}

inline bool mpi_has_ended() {
  int ended = 0;
  return MPI_Finalized(&ended) != MPI_SUCCESS || ended != 0;
}

inline void require_mpi() {
  if (mpi_has_ended())
    fail("World", {"MPI has been finalised, and cannot start again. Call MPI_Finalize after the last use of a World."});
}

/// The record of an MPI that a World started. It is kept as the name of MPI_COMM_SELF, where every World finds it
/// without a global, even from another shared library.
struct MpiSession {
  int process = platform::process_id();
  int open_worlds = 0;
  int thrown = 0;  // whether an exception ended the last World

  /// Empty if the program started MPI itself.
  static std::optional<MpiSession> find() {
    std::array<char, MPI_MAX_OBJECT_NAME> name{};
    int length = 0;
    MpiSession found;
    if (MPI_Comm_get_name(MPI_COMM_SELF, name.data(), &length) != MPI_SUCCESS ||
        std::sscanf(name.data(), "skipgrad %d %d %d", &found.process, &found.open_worlds, &found.thrown) != 3)
      return std::nullopt;
    return found;
  }

  /// Returns MPI's code.
  int store() const {
    return MPI_Comm_set_name(MPI_COMM_SELF, join({"skipgrad ", process, " ", open_worlds, " ", thrown}).c_str());
  }

  /// Finalising waits for the other ranks. A rank that has failed skips it, so that its exit ends the job.
  static void finish(int exit_status) {
    if (exit_status != 0 || mpi_has_ended()) return;
    const std::optional<MpiSession> session = find();
    if (session && session->process == platform::process_id() && session->open_worlds == 0 && session->thrown == 0)
      MPI_Finalize();
  }

  /// MPI starts only once in a process, so it must last for any later World.
  static void finish_at_exit() {
#if defined(__GLIBC__)
    on_exit([](int status, void*) { finish(status); }, nullptr);
#else
    std::atexit([] { finish(0); });
#endif
  }
};

}  // namespace skipgrad::detail

namespace skipgrad::mpi {

/// How the ranks' gradients become one.
enum class Combine {
  mean,  // gradients from `accumulate`, weighted by their live counts
  sum,   // gradients from `backward`, for a loss that is a sum
};

/// Starts MPI if nobody has, and then ends it as the process exits. MPI's own errors end the job; or, if the
/// communicator has MPI_ERRORS_RETURN, are thrown.
class World {
 public:
  /// Starts MPI if the program has not.
  explicit World(MPI_Comm communicator = MPI_COMM_WORLD) {
    detail::require_mpi();
    if (communicator == MPI_COMM_NULL) detail::fail("World", {"the communicator is MPI_COMM_NULL."});
    int started = 0;
    detail::check_mpi("MPI_Initialized", MPI_Initialized(&started));
    int provided = 0;
    if (started == 0) {
      detail::check_mpi("MPI_Init_thread", MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided));
      detail::check_mpi("MPI_Comm_set_name", detail::MpiSession().store());
    }
    detail::check_mpi("MPI_Comm_rank", MPI_Comm_rank(communicator, &shard_.rank));
    detail::check_mpi("MPI_Comm_size", MPI_Comm_size(communicator, &shard_.ranks));
    detail::check_mpi("MPI_Comm_dup", MPI_Comm_dup(communicator, &communicator_));
    if (auto session = detail::MpiSession::find()) {
      ++session->open_worlds;
      detail::check_mpi("MPI_Comm_set_name", session->store());
    }
  }
  World(const World&) = delete;
  World& operator=(const World&) = delete;

  /// A rank that has thrown does nothing that could wait for the others.
  ~World() {
    if (detail::mpi_has_ended()) return;
    const bool thrown = std::uncaught_exceptions() > exceptions_;
    if (!thrown) MPI_Comm_free(&communicator_);
    if (auto session = detail::MpiSession::find()) {
      --session->open_worlds;
      session->thrown = thrown ? 1 : 0;
      session->store();
      // Not in the constructor: a World in static storage may outlive a handler from then.
      if (session->open_worlds == 0) detail::MpiSession::finish_at_exit();
    }
  }

  /// This process's number, from 0.
  int rank() const { return shard_.rank; }
  /// The number of processes.
  int size() const { return shard_.ranks; }
  /// This process's share of each epoch, for `Buckets::epoch`.
  Shard shard() const { return shard_; }

  /// Adds element by element. To average a metric, add its total and its count.
  std::vector<double> sum(std::vector<double> numbers) const {
    agree(numbers.size(), "sum", "the ranks gave different counts of numbers.");
    add_up(numbers.data(), std::ssize(numbers), MPI_DOUBLE);
    return numbers;
  }

  /// Rank 0's text, on every rank.
  std::string broadcast(std::string text) const {
    text.resize(from_first(text.size()));
    send(text.data(), std::ssize(text));
    return text;
  }

  /// Gives every rank rank 0's parameters, states and optimizers, and its own stream of random numbers.
  /// A recurrent layer's carried state stays each rank's own.
  template <class T, std::derived_from<Optimizer>... Optimizers>
  void broadcast(const Parameters<T>& parameters, Optimizers&... optimizers) const {
    broadcast_view(detail::Access::view(parameters));
    (broadcast_optimizer(optimizers), ...);
  }

  /// Leaves every rank with the gradients of all the ranks' batches joined. One that no rank reached stays absent.
  template <class T>
  void all_reduce(const Parameters<T>& parameters, Combine combine = Combine::mean) {
    const detail::List<detail::SlotPtr> slots = detail::Access::view(parameters).slots(false);
    agree(detail::mix(fingerprint(slots), static_cast<std::uint64_t>(combine)), "all_reduce", kDifferentModels);
    const std::vector<double> census = take_census(slots, combine);

    // One message holds each gradient that some rank has, and for a table, which of its rows were used.
    Index size = 0;
    for_each_reached(slots, census,
                     [&](detail::Slot& slot, Index row_flags) { size += slot.shape.size() + row_flags; });
    if (message_.size() < size * Index{sizeof(T)}) message_ = detail::Bytes(size * Index{sizeof(T)});
    T* at = message_.as<T>();
    for_each_reached(slots, census, [&](detail::Slot& slot, Index row_flags) {
      const Index count = slot.shape.size();
      if (slot.gradient.present()) {
        detail::copy_bytes(at, slot.gradient.data(), slot.bytes());
      } else {
        detail::zero_bytes(at, slot.bytes());
      }
      std::fill_n(at + count, row_flags, T{0});
      if (row_flags > 0) slot.gradient.for_each_range([&](Index first, Index width) { at[count + first / width] = 1; });
      at += count + row_flags;
    });
    add_up(message_.as<T>(), size, std::same_as<T, float> ? MPI_FLOAT : MPI_DOUBLE);

    at = message_.as<T>();
    for (const auto& slot : slots) slot->gradient.clear();
    for_each_reached(slots, census, [&](detail::Slot& slot, Index row_flags) {
      if (row_flags > 0) {
        slot.gradient.open_rows();
      } else {
        slot.gradient.open_whole();
      }
      detail::copy_bytes(slot.gradient.data(), at, slot.bytes());
      at += slot.shape.size();
      for (Index row = 0; row < row_flags; ++row) {
        if (*at++ > 0) slot.gradient.touch(row);
      }
      slot.gradient.is_accumulating = combine == Combine::mean;
      slot.gradient.weight = census[kWeight];
    });
  }

 private:
  static constexpr const char* kDifferentModels =
      "the ranks have different models: their names, shapes or types differ.";
  static constexpr Index kLargestMessage = Index{1} << 28;  // elements; MPI counts in int

  // The census has these, and then two counts of ranks for each parameter: that reached it, and that reached it whole.
  enum Census { kWeight, kMisused, kParameters };

  static std::uint64_t fingerprint(const detail::List<detail::SlotPtr>& slots) {
    std::uint64_t hash = 0;
    for (const auto& slot : slots) {
      hash = detail::mix(detail::mix(hash, slot->name), static_cast<std::uint64_t>(slot->dtype));
      for (const Index size : slot->shape) hash = detail::mix(hash, size);
    }
    return hash;
  }

  void reduce(void* data, Index count, MPI_Datatype type, MPI_Op op) const {
    detail::require_mpi();
    detail::check_mpi("MPI_Allreduce",
                      MPI_Allreduce(MPI_IN_PLACE, data, static_cast<int>(count), type, op, communicator_));
  }

  /// Throws on every rank unless all give the same number. Its message has a fixed size, so it cannot hang.
  void agree(std::uint64_t number, const char* op, const char* complaint) const {
    std::array<std::uint64_t, 2> bits{number, ~number};
    reduce(bits.data(), 2, MPI_UINT64_T, MPI_BOR);
    if ((bits[0] & bits[1]) != 0) detail::fail(op, {complaint});
  }

  template <class T>
  void add_up(T* data, Index count, MPI_Datatype type) const {
    for (Index first = 0; first < count; first += kLargestMessage) {
      reduce(data + first, std::min(kLargestMessage, count - first), type, MPI_SUM);
    }
  }

  void send(void* data, Index bytes) const {
    detail::require_mpi();
    for (Index first = 0; first < bytes; first += kLargestMessage) {
      const int count = static_cast<int>(std::min(kLargestMessage, bytes - first));
      detail::check_mpi("MPI_Bcast",
                        MPI_Bcast(static_cast<std::byte*>(data) + first, count, MPI_BYTE, 0, communicator_));
    }
  }

  template <class T>
  T from_first(T value) const {
    send(&value, sizeof(T));
    return value;
  }

  void broadcast_view(const detail::View& view) const {
    detail::List<detail::SlotPtr> slots;
    for (const auto& slot : view.store->slots) {
      if (view.covers(*slot) && !slot->is_carried) slots.push_back(slot);
    }
    agree(fingerprint(slots), "broadcast", kDifferentModels);
    for (const auto& slot : slots) send(slot->write().data(), slot->bytes());
    detail::Draws& draws = *view.store->draws;
    draws.seed = from_first(draws.seed);
    draws.calls = from_first(draws.calls.load());
    draws.stream = static_cast<std::uint64_t>(rank());
  }

  void broadcast_optimizer(Optimizer& optimizer) const {
    detail::OptimizerState& state = detail::OptimizerAccess::state(optimizer);
    std::uint64_t hash = detail::mix(state.learning_rates.size(), detail::OptimizerAccess::kind(optimizer));
    for (const detail::Tracked& tracked : state.tracked) hash = detail::mix(hash, fingerprint({tracked.slot}));
    agree(hash, "broadcast", "the ranks have different optimizers.");
    state.steps = from_first(state.steps);
    state.skipped_steps = from_first(state.skipped_steps);
    for (double& rate : state.learning_rates) rate = from_first(rate);
    for (detail::Tracked& tracked : state.tracked) {
      tracked.steps = from_first(tracked.steps);
      for (detail::Bytes& moment : tracked.moments) {
        const Index bytes = from_first(moment.size());
        if (bytes != moment.size()) moment = detail::Bytes(bytes);
        send(moment.data(), bytes);
      }
    }
  }

  std::vector<double> take_census(const detail::List<detail::SlotPtr>& slots, Combine combine) const {
    std::vector<double> census(kParameters);
    for (const auto& slot : slots) {
      const detail::Gradient& gradient = slot->gradient;
      census[kWeight] = std::max(census[kWeight], gradient.weight);
      if (gradient.present() && gradient.is_accumulating != (combine == Combine::mean)) census[kMisused] = 1;
      census.insert(census.end(),
                    {gradient.present() ? 1.0 : 0.0, gradient.present() && !gradient.by_rows() ? 1.0 : 0.0});
    }
    add_up(census.data(), std::ssize(census), MPI_DOUBLE);
    if (census[kMisused] > 0) {
      detail::fail("all_reduce", {"Combine::mean needs gradients from accumulate, not yet clipped, which know their "
                                  "live counts; Combine::sum needs them from backward."});
    }
    return census;
  }

  template <class F>
  static void for_each_reached(const detail::List<detail::SlotPtr>& slots, const std::vector<double>& census,
                               const F& f) {
    for (std::size_t i = 0; i < slots.size(); ++i) {
      if (census[kParameters + 2 * i] > 0) f(*slots[i], census[kParameters + 2 * i + 1] > 0 ? 0 : slots[i]->shape[0]);
    }
  }

  MPI_Comm communicator_ = MPI_COMM_NULL;
  Shard shard_;
  int exceptions_ = std::uncaught_exceptions();
  detail::Bytes message_;
};

}  // namespace skipgrad::mpi
