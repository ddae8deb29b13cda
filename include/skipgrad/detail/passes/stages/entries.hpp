#pragma once

// The top level of a schedule, as passes/stages.hpp sees it: nodes and whole loops, and what each must wait for.

#include <numeric>

#include "skipgrad/detail/cpu/ops/packing.hpp"
#include "skipgrad/detail/passes/compilation.hpp"
#include "skipgrad/detail/passes/work.hpp"
#include "skipgrad/detail/primitives/custom/custom.hpp"
#include "skipgrad/detail/primitives/effects/accumulate.hpp"
#include "skipgrad/detail/primitives/product/weight_gradient.hpp"

namespace skipgrad::detail {

/// The parameters whose gradients a node adds to.
inline List<SlotId> gradients_added_by(Value node) {
  if (node.is<AccumulateGradient>()) return {node.as<AccumulateGradient>().to};
  if (node.is<AddToRows>()) return {node.as<AddToRows>().to};
  List<SlotId> slots;
  if (!node.is<AddWeightGradients>()) return slots;
  for (const SlotId slot : node.as<AddWeightGradients>().weights) slots.push_back(slot);
  for (const SlotId slot : node.as<AddWeightGradients>().biases) slots.push_back(slot);
  return slots;
}

/// Counts of groups, as in ScheduledJob, combine by their greatest common divisor. So 1 says that rows mix, and this
/// that any count will do.
inline constexpr Index kAnyGroups = 0;

/// The groups in which a node reads an operand, each from the same group of that.
inline Index groups_of_read(Value node, Read read) {
  if (read == Read::none) return kAnyGroups;
  if (read == Read::rows) return rows_per_step(node);
  return read == Read::lookup ? execution_of(node).lookup_groups : 1;
}

/// A product of fewer rows spends much of its time reading its weight.
inline constexpr Index kPlentyOfRows = 32;

struct Entry {
  struct Source {
    int entry;
    Index groups;  // in which it is read
  };
  struct Release {
    int maker;  // an entry
    double bytes;
  };

  int begin;  // in the schedule
  int end;
  bool is_loop;
  bool is_forward = false;
  double work = 0;  // if all its rows are live
  Index groups = kAnyGroups;
  List<Source> sources{};
  double bytes = 0;  // of its results that later entries read
  bool packs_weights = false;
  bool saves_memory = false;  // it belongs to a checkpoint, which the user has asked for
  List<Release> releases{};   // the values that it is the last to read
};

class EntryFinder {
 public:
  explicit EntryFinder(const Compilation& compilation)
      : compilation_(compilation),
        makers_(compilation.placements.size(), kNoEntry),
        last_readers_(makers_),
        last_adders_(compilation.graph.slots.size(), kNoEntry) {}

  List<Entry> run() {
    const List<Scheduled>& schedule = compilation_.schedule;
    for (int at = 0; at < std::ssize(schedule); at = entries_.back().end) {
      const bool is_loop = schedule[at].is_loop();
      Entry& entry = entries_.push_back({at, is_loop ? schedule[at].body_end : at + 1, is_loop});
      for (int inner = at; inner < entry.end; ++inner) {
        if (!schedule[inner].is_loop()) {
          add_node(schedule[inner].node, entry);
        } else if (inner > at || !has_plain_steps(schedule[at].loop)) {
          entry.groups = 1;
        }
      }
    }
    find_releases();
    return std::move(entries_);
  }

 private:
  static constexpr int kNoEntry = -1;

  int current() const { return static_cast<int>(entries_.size()) - 1; }
  Value source(Value value) const { return compilation_.placements[value.id].source; }
  bool is_cached(Value node) const { return !compilation_.cached.empty() && compilation_.cached[node.id] != 0; }

  static bool has_plain_steps(Id loop) { return !graph().frames[loop].is_chunked && graph().frames[loop].steps > 1; }

  /// Whether its kernel can run on one block of rows while other threads run it on others.
  bool takes_blocks(Value value, const Entry& entry) const {
    const Node& node = value.node();
    const Execution execution = execution_of(value);
    const bool is_by_rows =
        !node.is_fold() && !value.is<MakeLayout>() && (!execution.unsplit || execution.takes_blocks);
    if (!is_by_rows || execution.shared_scratch > 0 || is_cached(value)) return false;
    if (any_of(node.results, [](Value result) { return result.bytes() == 0; })) return false;
    const auto is_laid_out_at_each_call = [&](const Operand& operand) {
      const Value read = source(operand.value);
      const bool may_be_gathered = compilation_.placements[read.id].layout && read.frame() != kTopFrame;
      return is_panels(operand.read) || (is_whole(operand.read) && may_be_gathered);
    };
    if (any_of(node.operands, is_laid_out_at_each_call)) return false;
    if (entry.is_loop) return node.frame == compilation_.schedule[entry.begin].loop;
    // A block has a piece of each step, so what was hoisted goes step by step again.
    const bool is_hoisted_product = node.frame != kTopFrame && node.op.traits().multiplies;
    const bool has_few_rows = rows_per_step(value) < kPlentyOfRows * std::max(2, compilation_.options.threads);
    return total_steps(node.frame) > 0 && !(is_hoisted_product && has_few_rows);
  }

  void add_node(Value value, Entry& entry) {
    const Node& node = value.node();
    const Placement& placement = compilation_.placements[value.id];
    entry.is_forward = entry.is_forward || (!node.is_backward() && !node.is_mask);
    entry.packs_weights = value.is<MakePanels>() && !entry.is_loop;
    entry.saves_memory = entry.saves_memory || node.is_checkpointed || graph().frames[node.frame].is_chunked;
    const auto rows = static_cast<double>(total_steps(frame_of_rows(node)) * rows_per_step(value));
    const auto calls = static_cast<double>(entry.is_loop ? total_steps(node.frame) : 1);
    if (!is_cached(value)) entry.work += rows * work_per_row(value) + calls * work_per_call(value);
    entry.groups = std::gcd(entry.groups, takes_blocks(value, entry) ? rows_per_step(value) : 1);

    for (const Value layout : {placement.layout, placement.rows}) {
      if (layout) add_read(layout, 1, entry);
    }
    for (const auto [input, read] : node.operands) add_read(source(input), groups_of_read(value, read), entry);
    for (const Value result : node.results) makers_[result.id] = current();
    order_effects(value, entry);
  }

  void add_read(Value value, Index groups, Entry& entry) {
    const int maker = makers_[value.id];
    if (maker == current()) {
      entry.groups = std::gcd(entry.groups, groups);
    } else if (maker != kNoEntry) {
      entry.sources.push_back({maker, groups});
      last_readers_[value.id] = current();
    }
  }

  /// The terms of a gradient are added in one order, and so are checks, prints and the user's own kernels run.
  void order_effects(Value value, Entry& entry) {
    const auto follow = [&](int& last) {
      if (last != kNoEntry && last != current()) entry.sources.push_back({last, 1});
      last = current();
    };
    const List<SlotId> slots = gradients_added_by(value);
    for (const SlotId slot : slots) follow(last_adders_[slot.index]);
    const bool is_check_or_print = value.node().is_sink() && slots.empty() && execution_of(value).unsplit;
    if (is_check_or_print || value.is<UserCode>()) follow(last_effect_);
  }

  void find_releases() {
    for (Id id = 0; id < std::ssize(makers_); ++id) {
      const Value value{id};
      if (last_readers_[id] == kNoEntry || value.node().is_sink() || is_cached(value.result(0))) continue;
      const double bytes = static_cast<double>(value.bytes()) * static_cast<double>(total_steps(value.frame()));
      entries_[makers_[id]].bytes += bytes;
      entries_[last_readers_[id]].releases.push_back({makers_[id], bytes});
    }
  }

  const Compilation& compilation_;
  List<Entry> entries_;
  List<int> makers_;        // by value: entries
  List<int> last_readers_;  // the same
  List<int> last_adders_;   // by slot
  int last_effect_ = kNoEntry;
};

}  // namespace skipgrad::detail
