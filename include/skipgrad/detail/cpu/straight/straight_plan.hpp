#pragma once

// A plan without masks does the same at every call. So for a Pinned it is replayed once with no kernel run, and the
// calls that this would make are written down with their addresses, each loop unrolled. Running that list needs no
// bookkeeping, which is most of the time of a tiny model.

#include "skipgrad/detail/cpu/straight/encode.hpp"
#include "skipgrad/detail/cpu/straight/translate.hpp"
#include "skipgrad/detail/cpu/workspace.hpp"

namespace skipgrad::detail {

class StraightPlan {
 public:
  /// Longer plans would take more memory, and their calls are not dominated by bookkeeping.
  static constexpr double kMostCalls = 20000;

  [[gnu::cold]] static bool can_serve(const Plan& plan) {
    const PlanOptions& options = plan.options;
    const bool looks_at_each_op = options.debug.find_nan || options.debug.profile || !options.passes.share_panels;
    double calls = 0;
    for (const Instruction& instruction : plan.instructions) {
      double times = 1;
      for (int loop = instruction.parent; loop != kAbsent; loop = plan.instructions[loop].parent)
        times *= static_cast<double>(plan.instructions[loop].steps);
      calls += times;
    }
    return plan.layouts.empty() && !looks_at_each_op && calls <= kMostCalls;
  }

  /// Whether each parameter and state is still where it was recorded.
  bool is_current() const {
    bool is_same = true;
    for (const auto [slot, data] : slots_) is_same = is_same && slot->data() == data;
    return is_same;
  }

  /// The arguments must stay at these addresses. It allocates only the first time.
  [[gnu::cold]] void record(Workspace& workspace, std::span<const Argument> arguments) {
    clear();
    const auto keep = [&](const Kernel& kernel, const Call& call) { return keep_call(kernel, call); };
    Translation translation(drafts_.steps, keep);
    workspace.rehearse(arguments, [&](const Instruction& instruction, const Call& call, unsigned gathered) {
      for (int i = 0; gathered >> i != 0; ++i) {
        if ((gathered >> i & 1U) != 0) translation.add_gather(call, i);
      }
      translation.add(instruction.kernel, call);
    });
    note_ends(workspace.memory());
    drafts_.remove_copies();
    drafts_.delay_products();
    StraightEncoder(drafts_, steps_, tile_steps_).run();
    link();
  }

  void run() const {
    const FlushDenormals flush;
    run_({steps_.begin(), steps_.size()}, run_call);
  }

 private:
  struct BoundCall {
    Kernel kernel;
    Call call;
    Index first_operand;  // in `operands_`
    Index upcoming;       // in `upcoming_`
  };

  struct BoundSlot {
    const Slot* slot;
    const std::byte* data;
  };

  static void run_call(const void* bound) {
    const BoundCall& own = *static_cast<const BoundCall*>(bound);
    try {
      own.kernel(own.call);
    } catch (Error& error) {
      locate(error, own.call.types->site);
      throw;
    }
  }

  void clear() {
    drafts_.steps.clear();
    drafts_.results.clear();
    steps_.clear();
    tile_steps_.clear();
    calls_.clear();
    operands_.clear();
    upcoming_.clear();
    upcoming_.push_back({});  // for the calls that fetch nothing
    slots_.clear();
  }

  /// It copies what the call points to, as the replay changes that from step to step.
  [[gnu::cold]] Index keep_call(const Kernel& kernel, const Call& call) {
    const bool fetches = call.upcoming->size() > 0;
    calls_.push_back({kernel, call, std::ssize(operands_), fetches ? std::ssize(upcoming_) : 0});
    if (fetches) upcoming_.push_back(*call.upcoming);
    for (const Lookup& lookup : call.lookups) {
      if (lookup.packed) operands_.push_back(*lookup.packed);
    }
    return std::ssize(calls_) - 1;
  }

  /// Notes what a call starts from, and what is read after it.
  [[gnu::cold]] void note_ends(const Memory& memory) {
    for (const Buffer& buffer : memory.plan->buffers) {
      if (buffer.slot && !buffer.is_only_packed) slots_.push_back({buffer.slot, buffer.slot->data()});
    }
    const auto is_read = [&](int buffer) {
      if (buffer != kAbsent) drafts_.results.push_back({memory.values[buffer].at(0), memory.values[buffer].step_bytes});
    };
    for (const int buffer : memory.plan->results) is_read(buffer);
    for (const Commit& commit : memory.plan->updates) {
      for (const int buffer : {commit.values, commit.flags, commit.ids}) is_read(buffer);
    }
  }

  /// Turns indices into addresses, now that no list grows any more, and points calls past the copies that are gone.
  [[gnu::cold]] void link() {
    for (BoundCall& bound : calls_) {
      bound.call.upcoming = &upcoming_[bound.upcoming];
      Index next = bound.first_operand;
      for (Lookup& lookup : bound.call.lookups) {
        if (lookup.packed) lookup.packed = &operands_[next++];
      }
    }
    for (const StepDraft& draft : drafts_.steps) {
      if (draft.does != StepDraft::Does::call || draft.is_opaque) continue;
      for (std::size_t i = 0; i < draft.in.size(); ++i) calls_[draft.call].call.inputs[i] = draft.in[i].data;
    }
    const TileStep* next = tile_steps_.begin();
    for (StraightStep& step : steps_) {
      if (step.does == StraightStep::Does::call) step.in[0] = &calls_[step.count];
      if (step.does == StraightStep::Does::formulas) step.in[0] = std::exchange(next, next + step.depth);
    }
  }

  kernel::run_straight_key<float>::Type run_ = kernel::run_straight<float>.pointer();
  List<StraightStep> steps_;
  List<TileStep> tile_steps_;
  List<BoundCall> calls_;
  List<Packed> operands_;
  List<Lookahead> upcoming_;
  List<BoundSlot> slots_;
  StepDrafts drafts_;  // kept for its memory
};

}  // namespace skipgrad::detail
