#pragma once

// Runs a plan. Nothing here allocates, once a workspace has seen the plan.

#include <chrono>
#include <span>

#include "skipgrad/detail/cpu/debug.hpp"
#include "skipgrad/detail/cpu/double_buffer.hpp"
#include "skipgrad/detail/cpu/gradients.hpp"
#include "skipgrad/detail/cpu/ops/packing.hpp"
#include "skipgrad/detail/cpu/prefetch.hpp"
#include "skipgrad/detail/cpu/request.hpp"

namespace skipgrad::detail {

/// The memory and threads of one call at a time. All the plans of a function share it.
class Workspace {
 public:
  explicit Workspace(int threads) : pool_(threads) {}

  Index arena_bytes() const { return memory_.arena.size(); }
  Index flops() const { return flops_ + data_dependent_flops_.load(); }
  Index bytes() const { return bytes_ + data_dependent_bytes_.load(); }

  /// Where the caller wants the results.
  List<void*> destinations;

  GradientsBefore gradients_before;
  List<char> spoiled_streams;  // scratch for commit_updates

  const Plan& plan() const { return *memory_.plan; }
  const std::shared_ptr<const Plan>& bound_plan() const { return memory_.plan; }
  const List<double>& seconds() const { return seconds_; }
  const Memory& memory() const { return memory_; }

  /// Takes the page faults now.
  void touch_memory() { zero_bytes(memory_.arena.data(), memory_.arena.size()); }

  SKIPGRAD_NOINLINE void bind(const std::shared_ptr<const Plan>& plan) {
    if (plan == memory_.plan) return;
    memory_.plan = nullptr;
    skipped_.assign(plan->instructions.size(), 0);
    seconds_.clear();

    destinations.reserve(plan->results.size());
    for (const Commit& commit : plan->updates)
      spoiled_streams.resize(std::max<Index>(std::ssize(spoiled_streams), extent(commit.slot->shape, 0)));
    leaves_.clear();
    for (int i = 0; i < std::ssize(plan->buffers); ++i) {
      if (plan->buffers[i].reservation == kAbsent) leaves_.push_back(i);
    }
    memory_.bind(plan);
  }

  SKIPGRAD_NOINLINE void run(std::span<const Argument> arguments, std::uint64_t random_key,
                             const double* batch_weight) {
    std::uint64_t versions = 0;  // each only grows
    for (const Slot* slot : plan().cached_from) versions += slot->version();
    if (std::exchange(versions_, versions) != versions) std::fill(skipped_.begin(), skipped_.end(), 0);
    for (const int i : leaves_) {
      const Buffer& buffer = plan().buffers[i];
      const void* data = buffer.slot ? buffer.slot->data() : buffer.address;
      if (buffer.argument != kAbsent) data = arguments[buffer.argument].data;
      memory_.values[i].data = static_cast<std::byte*>(const_cast<void*>(data));  // only packed weights are written
    }
    for (std::size_t i = 0; i < memory_.layouts.size(); ++i) {
      memory_.layouts[i].used = 0;
      memory_.layouts[i].missing_steps = plan().layouts[i].steps;
    }
    flops_ = bytes_ = 0;
    data_dependent_flops_.store(0, std::memory_order_relaxed);
    data_dependent_bytes_.store(0, std::memory_order_relaxed);
    random_key_ = random_key;
    batch_weight_ = batch_weight;
    if (plan().options.debug.profile) start_profile();
    const ArenaGuard guard(memory_.arena, plan().reservations);
    const FlushDenormals flush;
    try {
      run_block(0, static_cast<int>(plan().instructions.size()), 0, guard);
    } catch (...) {
      pool_.rest();
      throw;
    }
    pool_.rest();
  }

  /// Unpacks one of the plan's results, with zeros for the rows that are not stored.
  void read_result(std::size_t index, void* to) const {
    const Packed& value = memory_.values[plan().results[index]];
    value.read(0, 0, value.step_bytes, static_cast<std::byte*>(to));
  }

 private:
  using Clock = std::chrono::steady_clock;

  /// The seconds since the last lap.
  double lap() {
    const Clock::time_point now = Clock::now();
    return std::chrono::duration<double>(now - std::exchange(last_lap_, now)).count();
  }

  /// Reading the clock takes as long as a small instruction, so it is read once for each, and its own time taken off.
  SKIPGRAD_NOINLINE void start_profile() {
    constexpr int kLaps = 64;
    seconds_.assign(plan().instructions.size(), 0);
    clock_cost_ = lap();
    for (int i = 0; i < kLaps; ++i) clock_cost_ = std::min(clock_cost_, lap());
    lap();
  }

  void run_block(int begin, int end, Index step, const ArenaGuard& guard) {
    for (int at = begin; at < end; ++at) {
      const Instruction& instruction = plan().instructions[at];
      const Range steps{step * instruction.steps, (step + 1) * instruction.steps};
      if (skipped_[at]) continue;
      if (!instruction.is_loop()) {
        guard.allow(at);
        try {
          if (instruction.is_cached) {
            skipped_[at] = run_cached(instruction) ? 1 : 0;
          } else {
            run_kernel(instruction, steps, step);
          }
        } catch (Error& error) {
          locate(error, instruction.types.site);
          throw;
        }
        if (!seconds_.empty()) seconds_[at] += std::max(0.0, lap() - clock_cost_);
        continue;
      }
      run_loop(at, steps, guard);
      at = instruction.body.end - 1;
    }
  }

  /// Returns whether its results are now there for later calls. Nothing that is cached is in a loop.
  SKIPGRAD_NOINLINE bool run_cached(const Instruction& instruction) {
    const auto make = [&] {
      const auto is_there = [&](int source) { return skipped_[source] != 0; };
      return run_kernel(instruction, {0, 1}, 0) && all_of(instruction.cached_sources, is_there);
    };
    PackedWeights* const shared = instruction.shared;
    if (!shared) return make();
    if (shared->is_current()) return true;
    const PackedWeights::Writing writing(*shared);
    if (!shared->is_current() && make()) shared->mark_current();
    return shared->is_current();
  }

  void run_loop(int at, Range steps, const ArenaGuard& guard) {
    const LoopBody& loop = plan().instructions[at].body;
    guard.allow(at);
    for (const auto [output, input] : loop.guarded_aliases) {
      const bool fits = memory_.values[output].layout->matches(*memory_.values[input].layout);
      memory_.values[output].data = fits ? memory_.values[input].data : memory_.own(output);
    }
    const Index onward = loop.reverse ? -1 : 1;
    for (Index i = 0, step = loop.reverse ? steps.end - 1 : steps.begin; i < steps.size(); ++i, step += onward) {
      guard.allow(at);
      for (const auto [buffer, count] : loop.chunk_buffers) {
        Packed& value = memory_.values[buffer];
        const bool is_growing = value.layout && value.layout->missing_steps > 0;  // so this chunk's rows come next
        value.first =
            is_growing ? value.layout->used : positions_of(value.layout, {step * count, (step + 1) * count}).begin;
      }
      for (const DoubleBuffer& pair : loop.double_buffers)
        swap_halves(pair, step, i == 0, i + 1 < steps.size() ? step + onward : kAbsent, memory_, skipped_);
      run_block(at + 1, loop.end, step, guard);
      if (loop.exit_layout != kAbsent && memory_.layouts[loop.exit_layout].range({step, step + 1}).size() == 0) break;
    }
  }

  /// The operand's own memory, if it happens to store just the rows wanted, in their order; otherwise null.
  static const std::byte* already_packed(const Lookup& operand, const Layout* wanted, Range steps, Range positions) {
    const Packed& value = *operand.packed;
    if (operand.repeat > 1 && steps.size() > 1) return nullptr;
    const Range own_steps{operand.own_step(steps.begin), operand.own_step(steps.begin) + steps.size()};
    const Range own = positions_of(value.layout, own_steps);
    const bool same =
        wanted && value.layout && operand.repeat == 1 && wanted->rows == value.layout->rows &&
        own.size() == positions.size() &&
        std::equal(wanted->ids + positions.begin, wanted->ids + positions.end, value.layout->ids + own.begin);
    return same || (is_dense(wanted, steps, positions) && is_dense(value.layout, own_steps, own)) ? value.at(own.begin)
                                                                                                  : nullptr;
  }

  /// Points a call at its inputs, and returns a bit for each whose rows must still be gathered.
  unsigned find_inputs(const Instruction& instruction, Range steps, Range positions, Call& call) const {
    unsigned gathered = 0;
    for (int i = 0; i < std::ssize(instruction.inputs); ++i) {
      const Port& operand = instruction.inputs[i];
      call.inputs[i] = nullptr;
      if (operand.read == Read::none) continue;
      const Packed& value = memory_.values[operand.buffer];
      const Lookup lookup = call.lookups[i] = {&value, operand.repeat};
      if (is_lookup(operand.read) || call.rows == 0) continue;
      const bool whole = is_whole(operand.read);
      if (operand.gathered == kAbsent) {
        call.inputs[i] = value.at(whole ? lookup.own_step(steps.begin) : positions.begin);
        continue;
      }
      const Range first_step{steps.begin, steps.begin + 1};
      call.inputs[i] = whole ? already_packed(lookup, nullptr, first_step, first_step)
                             : already_packed(lookup, call.layout, steps, positions);
      if (call.inputs[i]) continue;
      call.inputs[i] = memory_.reserved(operand.gathered);
      if (whole) {
        lookup.read(steps.begin, 0, value.step_bytes, memory_.reserved(operand.gathered));
      } else {
        gathered |= 1U << i;
      }
    }
    return gathered;
  }

  void lay_out_panels(const Instruction& instruction, Call& call) const {
    for (int i = 0; i < std::ssize(instruction.inputs) && call.rows > 0; ++i) {
      const Port& port = instruction.inputs[i];
      if (!is_panels(port.read)) continue;
      write_panels(call, i, stored_for(port.read), memory_.reserved(port.panels));
      call.inputs[i] = memory_.reserved(port.panels);
    }
  }

  static void gather(unsigned which, const Call& call) {
    for (int i = 0; which >> i != 0; ++i) {
      if ((which >> i & 1U) == 0 || call.gather_short_rows(i, const_cast<std::byte*>(call.inputs[i]))) continue;
      const Index bytes = call.in_row(i).bytes;
      call.for_each_run([&](Index at, Index step, Index row, Index count) {
        call.lookups[i].read(step, row * bytes, count * bytes, const_cast<std::byte*>(call.inputs[i]) + at * bytes);
      });
    }
  }

  /// The part of a call that covers some of its rows.
  static Call row_slice(const Instruction& instruction, Call call, Range rows, int worker) {
    for (int i = 0; i < std::ssize(instruction.inputs); ++i) {
      if (instruction.inputs[i].read == Read::rows) call.inputs[i] += rows.begin * call.in_row(i).bytes;
    }
    for (int i = 0; i < std::ssize(instruction.outputs); ++i) {
      if (call.outputs[i]) call.outputs[i] += rows.begin * call.out_row(i).bytes;
    }
    call.rows = rows.size();
    call.first_row += rows.begin;
    call.scratch_memory = call.scratch<std::byte>(worker);
    return call;
  }

  /// Returns false if it had no rows.
  bool run_kernel(const Instruction& instruction, Range steps, Index outer_step) {
    const bool folds = instruction.folds;
    Call call;  // left unset: clearing it would cost as much as a small kernel
    call.layout = memory_.layout(instruction.rows);
    const Range positions = positions_of(call.layout, steps);
    const Range stored =
        folds ? positions_of(memory_.layout(instruction.result), {outer_step, outer_step + 1}) : positions;
    call.rows = positions.size() * instruction.subrows;
    call.outputs[0] = nullptr;
    for (int i = 0; i < std::ssize(instruction.outputs); ++i) {
      const int buffer = instruction.outputs[i].buffer;
      if (buffer != kAbsent && plan().buffers[buffer].local) memory_.values[buffer].first = stored.begin;
      call.outputs[i] = buffer == kAbsent ? nullptr : memory_.values[buffer].at(stored.begin);
    }
    const bool empty_result =
        !instruction.outputs.empty() && memory_.values[instruction.outputs[0].buffer].step_bytes == 0;
    if (empty_result || (folds ? stored.size() : call.rows) == 0) return false;

    call.scratch_memory = memory_.reserved(instruction.scratch);
    call.scratch_stride = instruction.scratch_stride;
    call.types = &instruction.types;
    call.pool = &pool_;
    call.gemm_kernels = instruction.gemm_kernels;
    call.flops = &data_dependent_flops_;
    call.bytes = &data_dependent_bytes_;
    call.random_key = random_key_;
    call.batch_weight = batch_weight_;
    call.subrows = instruction.subrows;
    call.rows_per_step = instruction.rows_per_step;
    call.first_row = positions.begin * instruction.subrows;
    const unsigned gathered = find_inputs(instruction, steps, positions, call);
    if (!plan().options.passes.share_panels) lay_out_panels(instruction, call);
    flops_ += call.rows * instruction.flops;
    bytes_ += call.rows * instruction.bytes + instruction.fixed_bytes;
    for (int i = 0; gathered >> i != 0; ++i) bytes_ += (gathered >> i & 1U) * 2 * call.rows * call.in_row(i).bytes;
    Lookahead upcoming;
    call.upcoming = &upcoming;
    if (instruction.fetches && call.rows * instruction.flops >= kWorthFetching)
      find_upcoming(memory_, instruction, outer_step, upcoming);

    const bool by_rows = instruction.by_rows;
    const double work = by_rows || gathered != 0 ? static_cast<double>(call.rows) * instruction.work_per_row : 0;
    const auto run_part = [&](const Call& part) {
      if (gathered != 0) gather(gathered, part);
      if (by_rows) instruction.kernel(part);
    };
    if (pool_.would_split(work)) {
      pool_.split(call.rows, 1, work,
                  [&](Range rows, int worker) { run_part(row_slice(instruction, call, rows, worker)); });
    } else {
      run_part(call);
    }
    if (instruction.does == Instruction::Does::build_layout) {
      Layout& built = memory_.layouts[instruction.result];
      for (Index i = 0; i < steps.size(); ++i) built.append(steps.begin + i, call.in<bool>(0) + i * built.rows);
    } else if (!by_rows) {
      instruction.kernel(call);
    }
    if (plan().options.debug.find_nan) check_for_nan(plan(), instruction, call);
    return true;
  }

  Memory memory_;
  List<char> skipped_;  // by instruction: its result is cached, or a double buffer does not need it at this step
  List<int> leaves_;    // buffers
  std::uint64_t versions_ = 0;  // of the parameters that the cached results were made from
  Clock::time_point last_lap_;
  double clock_cost_ = 0;
  ThreadPool pool_;
  List<double> seconds_;  // by instruction, when profiling
  Index flops_ = 0;
  std::atomic<Index> data_dependent_flops_{0};
  Index bytes_ = 0;
  std::atomic<Index> data_dependent_bytes_{0};
  std::uint64_t random_key_ = 0;
  const double* batch_weight_ = nullptr;
};

}  // namespace skipgrad::detail
