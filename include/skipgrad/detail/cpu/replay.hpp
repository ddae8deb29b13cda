#pragma once

// Runs a stretch of a plan's instructions, on all their rows or on one block. Nothing here allocates.

#include "skipgrad/detail/cpu/build_layout.hpp"
#include "skipgrad/detail/cpu/debug.hpp"
#include "skipgrad/detail/cpu/double_buffer.hpp"
#include "skipgrad/detail/cpu/ops/packing.hpp"
#include "skipgrad/detail/cpu/prefetch.hpp"
#include "skipgrad/detail/cpu/stopwatch.hpp"

namespace skipgrad::detail {

/// What all the tasks of a call share, besides its memory.
struct CallState {
  std::uint64_t random_key = 0;
  const double* batch_weight = nullptr;
  const ArenaGuard* guard = nullptr;  // if the instructions run one at a time
  Stopwatch stopwatch;
  alignas(kAlignment) std::atomic<Index> flops{0};
  std::atomic<Index> bytes{0};
};

/// Decides, as a loop starts, which of its results take their inputs' memory.
inline void settle_aliases(const LoopBody& loop, const MemoryView& view) {
  for (const auto [output, input] : loop.guarded_aliases) {
    const bool fits = view.values[output].layout->matches(*view.values[input].layout);
    view.values[output].data = fits ? view.values[input].data : view.own(output, 0);
  }
}

/// Is shown a call in place of its kernel, with a bit for each input whose rows would be gathered first.
using Recorder = Callback<void(const Instruction&, const Call&, unsigned)>;

class Replay {
 public:
  /// It looks at no instruction from `horizon` on.
  Replay(CallState& state, const MemoryView& view, Threads threads, int horizon, const Recorder* recorder = nullptr)
      : state_(state), view_(view), memory_(view.memory), threads_(threads), horizon_(horizon), recorder_(recorder) {}

  /// What its instructions' rows tell. Kernels whose work depends on the data add to the call's counts themselves.
  Index flops() const { return flops_; }
  Index bytes() const { return bytes_; }

  /// `step` is that of the loop around them.
  void run(int begin, int end, Index step = 0) {
    for (int at = begin; at < end; ++at) {
      const Instruction& instruction = plan().instructions[at];
      const Range steps{step * instruction.steps, (step + 1) * instruction.steps};
      if (view_.skipped[at]) continue;
      if (instruction.is_loop()) {
        run_loop(at, steps);
        at = instruction.body.end - 1;
        continue;
      }
      allow(at);
      try {
        if (instruction.is_cached) {
          view_.skipped[at] = run_cached(instruction) ? 1 : 0;
        } else if (view_.block) {
          // A block's rows are adjacent only within a step.
          for (Index own = steps.begin; own < steps.end; ++own) run_kernel(instruction, {own, own + 1}, step);
        } else {
          run_kernel(instruction, steps, step);
        }
      } catch (Error& error) {
        locate(error, instruction.types.site);
        throw;
      }
      state_.stopwatch.charge(at);
    }
  }

 private:
  const Plan& plan() const { return *memory_.plan; }

  void allow(int at) const {
    if (ArenaGuard::kActive && state_.guard) state_.guard->allow(at);
  }

  /// Returns whether its results are now there for later calls. Nothing that is cached is in a loop.
  SKIPGRAD_NOINLINE bool run_cached(const Instruction& instruction) {
    const auto make = [&] {
      const auto is_there = [&](int source) { return view_.skipped[source] != 0; };
      return run_kernel(instruction, {0, 1}, 0) && all_of(instruction.cached_sources, is_there);
    };
    PackedWeights* const shared = instruction.shared;
    if (!shared) return make();
    if (shared->is_current()) return true;
    const PackedWeights::Writing writing(*shared);
    if (!shared->is_current() && make()) shared->mark_current();
    return shared->is_current();
  }

  void run_loop(int at, Range steps) {
    const LoopBody& loop = plan().instructions[at].body;
    allow(at);
    if (!view_.block) settle_aliases(loop, view_);
    const Index onward = loop.reverse ? -1 : 1;
    for (Index i = 0, step = loop.reverse ? steps.end - 1 : steps.begin; i < steps.size(); ++i, step += onward) {
      allow(at);
      for (const auto [buffer, count] : loop.chunk_buffers) {
        Packed& value = view_.values[buffer];
        const bool is_growing = value.layout && value.layout->missing_steps > 0;  // so this chunk's rows come next
        value.first =
            is_growing ? value.layout->used : positions_of(value.layout, {step * count, (step + 1) * count}).begin;
      }
      if (view_.block) {
        for (const int buffer : loop.step_buffers) view_.values[buffer].data = view_.own(buffer, step);
      }
      for (const DoubleBuffer& pair : loop.double_buffers)
        swap_halves(pair, step, i == 0, i + 1 < steps.size() ? step + onward : kAbsent, view_);
      run(at + 1, loop.end, step);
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

  /// Points a call at its inputs, and returns a bit for each whose rows must still be gathered. Other blocks have the
  /// first `earlier_rows`.
  unsigned find_inputs(const Instruction& instruction, Range steps, Range positions, Index earlier_rows,
                       Call& call) const {
    unsigned gathered = 0;
    for (int i = 0; i < std::ssize(instruction.inputs); ++i) {
      const Port& operand = instruction.inputs[i];
      call.inputs[i] = nullptr;
      if (operand.read == Read::none) continue;
      const Packed& value = view_.values[operand.buffer];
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
      call.inputs[i] = view_.reserved(operand.gathered, earlier_rows * call.in_row(i).bytes);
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
      write_panels(call, WeightRows(i), {0, (*call.in_row(i).shape)[0]}, stored_for(port.read),
                   memory_.reserved(port.panels));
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

  /// Narrows a call to some of its rows.
  static void keep_rows(const Instruction& instruction, Range rows, Call& call) {
    for (int i = 0; i < std::ssize(instruction.inputs); ++i) {
      if (instruction.inputs[i].read == Read::rows) call.inputs[i] += rows.begin * call.in_row(i).bytes;
    }
    for (int i = 0; i < std::ssize(instruction.outputs); ++i) {
      if (call.outputs[i]) call.outputs[i] += rows.begin * call.out_row(i).bytes;
    }
    call.rows = rows.size();
    call.first_row += rows.begin;
  }

  /// Gathers the rows of some inputs, and runs the kernel if it goes by rows.
  void run_by_rows(const Instruction& instruction, unsigned gathered, const Call& call) const {
    const auto run_part = [&](const Call& part) {
      if (gathered != 0) gather(gathered, part);
      if (instruction.by_rows) instruction.kernel(part);
    };
    const double work = static_cast<double>(call.rows) * instruction.work_per_row;
    if (!threads_.would_split(work)) return run_part(call);
    const auto run_rows = [&](Range rows, int seat) {
      Call part = call;
      keep_rows(instruction, rows, part);
      part.scratch_memory = call.scratch<std::byte>(seat);
      part.threads = {threads_.team, seat, 1};
      run_part(part);
    };
    threads_.split(call.rows, 1, work, run_rows, Cut::fine);
  }

  /// Returns false if it had no rows.
  bool run_kernel(const Instruction& instruction, Range steps, Index outer_step) {
    const bool folds = instruction.folds;
    Call call;  // left unset: clearing it would cost as much as a small kernel
    if (recorder_) call.lookups = {};
    call.layout = memory_.layout(instruction.rows);
    const Range positions = positions_of(call.layout, steps);
    const Range stored =
        folds ? positions_of(memory_.layout(instruction.result), {outer_step, outer_step + 1}) : positions;
    call.rows = positions.size() * instruction.subrows;
    call.outputs[0] = nullptr;
    for (int i = 0; i < std::ssize(instruction.outputs); ++i) {
      const int buffer = instruction.outputs[i].buffer;
      const bool holds_these_steps = buffer != kAbsent && instruction.parent != kAbsent && plan().buffers[buffer].local;
      if (holds_these_steps) view_.values[buffer].first = stored.begin;
      call.outputs[i] = buffer == kAbsent ? nullptr : view_.values[buffer].at(stored.begin);
    }
    const Range own = view_.block
                          ? view_.block->share(call.layout, steps.begin, instruction.rows_per_step, instruction.subrows)
                          : Range{0, call.rows};
    const bool empty_result =
        !instruction.outputs.empty() && view_.values[instruction.outputs[0].buffer].step_bytes == 0;
    if (empty_result || (folds ? stored : own).size() == 0) return false;

    call.scratch_memory = memory_.reserved(instruction.scratch) + threads_.seat * instruction.scratch_stride;
    call.scratch_stride = instruction.scratch_stride;
    call.shared_memory = memory_.reserved(instruction.shared_scratch);
    call.types = &instruction.types;
    call.threads = threads_;
    call.gemm_kernels = instruction.gemm_kernels;
    call.flops = &state_.flops;
    call.bytes = &state_.bytes;
    call.random_key = state_.random_key;
    call.batch_weight = state_.batch_weight;
    call.subrows = instruction.subrows;
    call.rows_per_step = instruction.rows_per_step;
    call.first_row = positions.begin * instruction.subrows;
    const unsigned gathered = find_inputs(instruction, steps, positions, own.begin, call);
    if (view_.block) keep_rows(instruction, own, call);
    if (!plan().options.passes.share_panels) lay_out_panels(instruction, call);
    flops_ += call.rows * instruction.flops;
    bytes_ += call.rows * instruction.bytes + (own.begin == 0 ? instruction.fixed_bytes : 0);
    for (int i = 0; gathered >> i != 0; ++i) bytes_ += (gathered >> i & 1U) * 2 * call.rows * call.in_row(i).bytes;
    Lookahead upcoming;
    call.upcoming = &upcoming;
    const bool repeats_in_block = view_.block && instruction.steps > 1;
    if (instruction.fetches && call.rows * instruction.flops >= kWorthFetching && !repeats_in_block)
      find_upcoming(view_, instruction, outer_step, horizon_, upcoming);

    if (recorder_) {
      (*recorder_)(instruction, call, gathered);
      return true;
    }
    if (instruction.by_rows || gathered != 0) run_by_rows(instruction, gathered, call);
    if (instruction.does == Instruction::Does::build_layout) {
      Layout& built = memory_.layouts[instruction.result];
      for (Index i = 0; i < steps.size(); ++i)
        append_step(built, steps.begin + i, call.in<bool>(0) + i * built.rows, threads_);
    } else if (!instruction.by_rows) {
      instruction.kernel(call);
    }
    if (plan().options.debug.find_nan) check_for_nan(plan(), instruction, call);
    return true;
  }

  CallState& state_;
  MemoryView view_;
  Memory& memory_;
  Threads threads_;
  int horizon_;
  const Recorder* recorder_;
  Index flops_ = 0;
  Index bytes_ = 0;
};

}  // namespace skipgrad::detail
