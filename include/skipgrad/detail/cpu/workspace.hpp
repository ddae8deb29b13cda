#pragma once

// Runs a plan. Nothing here allocates, once a workspace has seen the plan and its threads have started.

#include <span>

#include "skipgrad/detail/cpu/gradients.hpp"
#include "skipgrad/detail/cpu/request.hpp"
#include "skipgrad/detail/cpu/run_stages.hpp"

namespace skipgrad::detail {

/// The memory and threads of one call at a time. All the plans of a function share it.
class Workspace {
 public:
  explicit Workspace(int threads) : team_(threads) {}

  Index arena_bytes() const { return memory_.arena.size(); }
  Index flops() const { return flops_ + state_.flops.load(); }
  Index bytes() const { return bytes_ + state_.bytes.load(); }

  /// Where the caller wants the results.
  List<void*> destinations;

  GradientsBefore gradients_before;
  List<char> spoiled_streams;  // scratch for commit_updates

  const Plan& plan() const { return *memory_.plan; }
  const std::shared_ptr<const Plan>& bound_plan() const { return memory_.plan; }
  const Memory& memory() const { return memory_; }

  // With Debug::profile.
  const List<double>& seconds() const { return state_.stopwatch.seconds(); }
  const TaskTimes& task_times() const { return task_times_; }

  /// Does now what the first calls would: it takes the page faults, fetches the parameters that were put off, and packs
  /// the weights, even those of branches that are off.
  [[gnu::cold]] void warm_up(std::span<const Argument> arguments) {
    zero_bytes(memory_.arena.data(), memory_.arena.size());
    bind_leaves(arguments);
    state_.guard = nullptr;
    const FlushDenormals flush;
    for (int at = 0; at < std::ssize(plan().instructions); ++at) {
      const Instruction& instruction = plan().instructions[at];
      if (!instruction.shared) continue;
      if (instruction.rows != kAbsent) {  // its one row says whether a call needs it
        constexpr bool kIsNeeded = true;
        memory_.layouts[instruction.rows].used = 0;
        memory_.layouts[instruction.rows].append(0, &kIsNeeded);
      }
      Replay(state_, {memory_, memory_.values.begin(), skipped_.begin(), nullptr}, {&team_, 0, 1}, at + 1)
          .run(at, at + 1);
    }
  }

  SKIPGRAD_NOINLINE void bind(const std::shared_ptr<const Plan>& plan) {
    if (plan == memory_.plan) return;
    memory_.plan = nullptr;
    skipped_.assign(plan->instructions.size(), 0);
    state_.stopwatch.clear();
    team_.set_mode(plan->options.debug.split_all, plan->options.debug.profile ? &task_times_ : nullptr);

    destinations.reserve(plan->results.size());
    for (const Commit& commit : plan->updates)
      spoiled_streams.resize(std::max<Index>(std::ssize(spoiled_streams), extent(commit.slot->shape, 0)));
    leaves_.clear();
    for (int i = 0; i < std::ssize(plan->buffers); ++i) {
      if (plan->buffers[i].reservation == kAbsent && !plan->buffers[i].is_only_packed) leaves_.push_back(i);
    }
    memory_.bind(plan);
    stages_.bind();
  }

  SKIPGRAD_NOINLINE void run(std::span<const Argument> arguments, std::uint64_t random_key, const double* batch_weight,
                             GradientListener listener = nullptr) {
    if (const std::uint64_t now = versions(); std::exchange(versions_, now) != now)
      std::fill(skipped_.begin(), skipped_.end(), 0);
    bind_leaves(arguments);
    for (std::size_t i = 0; i < memory_.layouts.size(); ++i) {
      memory_.layouts[i].used = 0;
      memory_.layouts[i].missing_steps = plan().layouts[i].steps;
    }
    flops_ = bytes_ = 0;
    state_.flops.store(0, std::memory_order_relaxed);
    state_.bytes.store(0, std::memory_order_relaxed);
    state_.random_key = random_key;
    state_.batch_weight = batch_weight;
    const bool profiles = plan().options.debug.profile;
    if (profiles) start_profile();
    const FlushDenormals flush;
    try {
      const bool has_fewer_threads = team_.seats() < plan().options.threads;  // as a pinned call has
      if (plan().stages.empty() || has_fewer_threads) {
        run_in_order(listener);
      } else {
        run_stages(listener);
      }
    } catch (...) {
      team_.rest();
      throw;
    }
    team_.rest();
    if (profiles) task_times_.stop();
  }

  /// Shows `recorder` the calls that a run would make once its cached results are there. The plan must have no layout.
  [[gnu::cold]] void rehearse(std::span<const Argument> arguments, Recorder recorder) {
    bind_leaves(arguments);
    const auto length = static_cast<int>(plan().instructions.size());
    for (int at = 0; at < length; ++at) skipped_[at] = plan().instructions[at].is_cached ? 1 : 0;
    state_.guard = nullptr;
    Replay(state_, {memory_, memory_.values.begin(), skipped_.begin(), nullptr}, {&team_, 0, 1}, length, &recorder)
        .run(0, length);
    std::fill(skipped_.begin(), skipped_.end(), 0);
  }

  /// Changes whenever a parameter does that the cached results are made from.
  std::uint64_t versions() const {
    std::uint64_t sum = 0;  // each only grows
    for (const Slot* slot : plan().cached_from) sum += slot->version();
    return sum;
  }

  /// Unpacks one of the plan's results, with zeros for the rows that are not stored.
  void read_result(std::size_t index, void* to) const {
    const Packed& value = memory_.values[plan().results[index]];
    value.read(0, 0, value.step_bytes, static_cast<std::byte*>(to));
  }

 private:
  void bind_leaves(std::span<const Argument> arguments) {
    for (const int i : leaves_) {
      const Buffer& buffer = plan().buffers[i];
      const void* data = buffer.slot ? buffer.slot->data() : buffer.address;
      if (buffer.argument != kAbsent) data = arguments[buffer.argument].data;
      memory_.values[i].data = static_cast<std::byte*>(const_cast<void*>(data));  // only packed weights are written
    }
  }

  SKIPGRAD_NOINLINE void start_profile() {
    state_.stopwatch.start(plan().instructions.size());
    task_times_.start();
  }

  void run_in_order(GradientListener listener) {
    const ArenaGuard guard(memory_.arena, plan().reservations);
    state_.guard = &guard;
    const auto length = static_cast<int>(plan().instructions.size());
    Replay replay(state_, {memory_, memory_.values.begin(), skipped_.begin(), nullptr}, {&team_, 0, team_.seats()},
                  length);
    for (int at = 0, end = length; at < length; at = end) {
      if (listener) end = std::max(at + 1, plan().instructions[at].body.end);
      replay.run(at, end);
      if (listener) report_gradients(listener, end);
    }
    flops_ = replay.flops();
    bytes_ = replay.bytes();
  }

  void run_stages(GradientListener listener) {
    state_.guard = nullptr;
    stages_.run([&](int end) {
      if (listener) report_gradients(listener, end);
    });
  }

  /// After the instructions before `end`. Until a gradient is final the call may still fail, so nothing is said.
  SKIPGRAD_NOINLINE void report_gradients(GradientListener listener, int end) const {
    const List<FinalGradient>& all = plan().final_gradients;
    const FinalGradient* const first_open =
        std::partition_point(all.begin(), all.end(), [&](const FinalGradient& each) { return each.end <= end; });
    if (first_open == all.begin() || plan().may_fail_late) return;
    listener([&](const Slot& slot) {
      return std::none_of(first_open, all.end(), [&](const FinalGradient& each) { return each.slot == &slot; });
    });
  }

  Memory memory_;
  List<char> skipped_;          // as in MemoryView
  List<int> leaves_;            // buffers
  std::uint64_t versions_ = 0;  // of the parameters that the cached results were made from
  Index flops_ = 0;
  Index bytes_ = 0;
  CallState state_;
  TaskTimes task_times_;
  Team team_;
  StageRunner stages_{memory_, skipped_, state_, team_};
};

}  // namespace skipgrad::detail
