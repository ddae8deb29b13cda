#pragma once

// Data-parallel training over MPI. Every rank must make the same calls in the same order.

#include <exception>

#include "skipgrad/compile/function.hpp"
#include "skipgrad/detail/mpi/gradient_exchange.hpp"
#include "skipgrad/train/buckets.hpp"
#include "skipgrad/train/optimizer.hpp"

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
    const Census census = take_census(slots, combine, false);
    detail::GradientExchange<T> exchange(communicator_, census.reached, message_);
    exchange.finish();
    take_sums(exchange, census);
  }

  /// Does `step.accumulate(arguments...)` and then `all_reduce(parameters)`, but sends each gradient as soon as the
  /// backward pass has finished it. The arguments may start with a `CallOptions`. If one rank's call throws, all do.
  template <class T, class F, class... Arguments>
  auto accumulate(const Parameters<T>& parameters, const Function<F>& step, const Arguments&... arguments) {
    return overlap(parameters, Combine::mean, step, arguments...);
  }

  /// Does `step.backward(arguments...)` and then `all_reduce(parameters, Combine::sum)`, overlapped as in `accumulate`.
  template <class T, class F, class... Arguments>
  auto backward(const Parameters<T>& parameters, const Function<F>& step, const Arguments&... arguments) {
    return overlap(parameters, Combine::sum, step, arguments...);
  }

 private:
  static constexpr const char* kDifferentModels =
      "the ranks have different models: their names, shapes or types differ.";
  static constexpr Index kLargestMessage = Index{1} << 28;  // elements; MPI counts in int

  /// What the ranks' gradients are together.
  struct Census {
    Combine combine;
    double weight = 0;
    detail::List<detail::Slot*> reached;  // by some rank
    detail::List<detail::Slot*> tables;   // those of them that only lookups have reached
  };

  template <class T, class F, class... Arguments>
  auto overlap(const Parameters<T>& parameters, Combine combine, const Function<F>& step,
               const Arguments&... arguments) {
    return overlap(parameters, combine, step, CallOptions{}, arguments...);
  }

  /// Nobody knows yet which parameters the ranks will reach, so all that are not frozen are sent.
  template <class T, class F, class... Arguments>
  auto overlap(const Parameters<T>& parameters, Combine combine, const Function<F>& step, const CallOptions& options,
               const Arguments&... arguments) {
    detail::List<detail::SlotPtr> slots;
    detail::List<detail::Slot*> sent;
    for (const detail::SlotPtr& slot : detail::Access::view(parameters).slots(false)) {
      if (!slot->frozen) sent.push_back(slots.push_back(slot).get());
    }
    agree(detail::mix(~fingerprint(slots), static_cast<std::uint64_t>(combine)), "all_reduce",
          "the ranks make different calls, or have different models: their names, shapes, types or frozen parts.");
    detail::GradientExchange<T> exchange(communicator_, sent, message_);
    const auto send_final = [&](detail::Callback<bool(const detail::Slot&)> is_final) { exchange.advance(is_final); };
    auto results = [&] {
      try {
        return detail::Access::train(step, combine == Combine::mean, options, send_final, arguments...);
      } catch (...) {
        exchange.finish();  // the other ranks are waiting
        take_census(slots, combine, true);
        throw;
      }
    }();
    exchange.finish();
    take_sums(exchange, take_census(slots, combine, false));
    return results;
  }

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

  /// Throws if another rank has failed, unless this one has too.
  Census take_census(const detail::List<detail::SlotPtr>& slots, Combine combine, bool has_failed) const {
    // After these come two counts of ranks for each parameter: that reached it, and that reached it whole.
    enum Count { kWeight, kMisused, kFailed, kParameters };
    std::vector<double> counts(kParameters);
    counts[kFailed] = has_failed ? 1 : 0;
    for (const auto& slot : slots) {
      const detail::Gradient& gradient = slot->gradient;
      counts[kWeight] = std::max(counts[kWeight], gradient.weight);
      if (gradient.present() && gradient.is_accumulating != (combine == Combine::mean)) counts[kMisused] = 1;
      counts.insert(counts.end(),
                    {gradient.present() ? 1.0 : 0.0, gradient.present() && !gradient.by_rows() ? 1.0 : 0.0});
    }
    add_up(counts.data(), std::ssize(counts), MPI_DOUBLE);
    if (has_failed) return {};
    if (counts[kFailed] > 0) {
      detail::fail("all_reduce", {"another rank's call has failed. This rank keeps its own gradients: to go on with "
                                  "another batch, call clear_grads() on every rank."});
    }
    if (counts[kMisused] > 0) {
      detail::fail("all_reduce", {"Combine::mean needs gradients from accumulate, not yet clipped, which know their "
                                  "live counts; Combine::sum needs them from backward."});
    }
    Census census{combine, counts[kWeight], {}, {}};
    for (std::size_t i = 0; i < slots.size(); ++i) {
      if (counts[kParameters + 2 * i] == 0) {
        slots[i]->gradient.clear();
        continue;
      }
      census.reached.push_back(slots[i].get());
      if (counts[kParameters + 2 * i + 1] == 0) census.tables.push_back(slots[i].get());
    }
    return census;
  }

  /// A flag for each row of each table, which is set if some rank has used that row.
  std::vector<int> used_rows(const detail::List<detail::Slot*>& tables) const {
    std::vector<int> flags;
    for (const detail::Slot* table : tables) {
      const std::size_t first = flags.size();
      flags.resize(first + table->shape[0]);
      if (!table->gradient.by_rows()) continue;
      for (const Index row : table->gradient.touched_rows()) flags[first + row] = 1;
    }
    add_up(flags.data(), std::ssize(flags), MPI_INT);
    return flags;
  }

  template <class T>
  void take_sums(const detail::GradientExchange<T>& exchange, const Census& census) const {
    const std::vector<int> is_used = used_rows(census.tables);
    exchange.deliver([&](detail::Slot& slot, const T* sum) {
      if (!detail::contains(census.reached, &slot)) return;
      slot.gradient.clear();
      if (detail::contains(census.tables, &slot)) {
        slot.gradient.open_rows();
      } else {
        slot.gradient.open_whole();
      }
      detail::copy_bytes(slot.gradient.data(), sum, slot.bytes());
      slot.gradient.is_accumulating = census.combine == Combine::mean;
      slot.gradient.weight = census.weight;
    });
    auto flag = is_used.begin();
    for (detail::Slot* table : census.tables) {
      for (Index row = 0; row < table->shape[0]; ++row) {
        if (*flag++ > 0) table->gradient.touch(row);
      }
    }
  }

  MPI_Comm communicator_ = MPI_COMM_NULL;
  Shard shard_;
  int exceptions_ = std::uncaught_exceptions();
  detail::Bytes message_;
};

}  // namespace skipgrad::mpi
