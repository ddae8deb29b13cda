#pragma once

// Cuts a job into blocks of rows at each call, by the rows that are live.

#include "skipgrad/detail/cpu/memory.hpp"
#include "skipgrad/detail/passes/work.hpp"

namespace skipgrad::detail {

/// Some of a job's groups of rows, which one thread takes through all of the job.
struct Block {
  Range groups;
  Index of;         // the job's groups
  std::byte* area;  // for the values that only this block uses

  /// Its share of what a step stores. A whole step has `items`, and each row of the layout `per_row`.
  Range share(const Layout* layout, Index step, Index items, Index per_row) const {
    const Index per_group = items / of;
    return {stored_among_first(layout, step, groups.begin * per_group, per_row),
            stored_among_first(layout, step, groups.end * per_group, per_row)};
  }
};

/// Keeps buffers whose sizes are powers of two from sharing cache sets. It grows with the offset, so none overlap.
inline Index skew_of(Index offset_in_group) { return offset_in_group / (8 * kAlignment) * kAlignment; }

inline Index offset_in_block(Index offset_in_group, Index groups) {
  return offset_in_group * groups + skew_of(offset_in_group);
}

inline Index most_blocks(const Job& job, int threads) {
  return std::min({job.groups, std::max<Index>(4 * threads, job.groups / kRowsOfBlock), Fork::kMostParts});
}

/// The work of a load in this call. A layout that is not built yet counts as all live.
inline double live_work(const Load& load, const Memory& memory) {
  const Layout* const layout = memory.layout(load.layout);
  Index positions = load.steps;
  if (layout) positions = layout->missing_steps == 0 ? layout->used : load.steps * layout->rows;
  return positions == 0 ? 0 : static_cast<double>(positions) * load.work_per_position + load.work_of_weights;
}

inline double live_work(const Job& job, const Memory& memory) {
  double work = 0;
  for (const Load& load : job.loads) work += live_work(load, memory);
  return work;
}

/// Finds where blocks begin, so that each has as many live steps of the job's heaviest load.
class BlockCutter {
 public:
  BlockCutter(const Job& job, const Memory& memory) : job_(job), memory_(memory), heaviest_(job.loads.begin()) {
    for (const Load& load : job.loads) {
      if (live_work(load, memory) > live_work(*heaviest_, memory)) heaviest_ = &load;
    }
    layout_ = memory.layout(heaviest_->layout);
    if (layout_ && layout_->rows % job.groups != 0) layout_ = nullptr;  // it keeps or drops many groups together
  }

  /// Leaves in `bounds` the first group of each block, and then the end of the last. It leaves none if the job is
  /// better run as a whole, with each instruction divided among the threads.
  void cut(Threads threads, List<Index>& bounds) const {
    bounds.clear();
    const double work = live_work(job_, memory_);
    const Index sharing = threads.count_for(work);
    const Index total = weight_before(job_.groups);
    const Index blocks = count_blocks(sharing, total);
    if (blocks < 2 || total == 0 || !are_whole_operands_stored()) return;

    Index heaviest = 0;
    Index weight = 0;
    bounds.push_back(0);
    for (Index block = 1; block <= blocks; ++block) {
      const Index end = block == blocks ? job_.groups : nearest_bound(total * block / blocks, bounds.back());
      if (end == bounds.back()) continue;
      bounds.push_back(end);
      const Index before = std::exchange(weight, weight_before(end));
      heaviest = std::max(heaviest, weight - before);
    }
    const double largest_share = static_cast<double>(heaviest) / static_cast<double>(total);
    if (!memory_.plan->options.debug.split_all && !pays(work, static_cast<double>(sharing), largest_share))
      bounds.clear();
  }

 private:
  /// The live rows of the first groups, over all the steps.
  Index weight_before(Index group) const {
    if (!layout_) return group * heaviest_->steps;
    Index rows = 0;
    for (Index step = 0; step < heaviest_->steps; ++step)
      rows += stored_among_first(layout_, step, group * (layout_->rows / job_.groups), 1);
    return rows;
  }

  /// As many for each thread.
  Index count_blocks(Index threads, Index total) const {
    constexpr Index kFewestRows = 60;  // with which a product is as fast as with many
    const Index rows_of_step = total / heaviest_->steps;
    const Index rows_of_thread = rows_of_step / threads;
    const Index for_slow_cores = threads > 1 ? std::min<Index>(4, rows_of_thread / kFewestRows) : 1;
    const Index each = std::max({Index{1}, for_slow_cores, rows_of_thread / kRowsOfBlock});
    return std::min(threads * each, most_blocks(job_, memory_.plan->options.threads));
  }

  /// The group, from `first` on, before which the weight is nearest to `wanted`.
  Index nearest_bound(Index wanted, Index first) const {
    Index low = first;
    for (Index high = job_.groups; low < high;) {
      const Index middle = (low + high) / 2;
      if (weight_before(middle) < wanted) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    const bool is_earlier_nearer = low > first && wanted - weight_before(low - 1) < weight_before(low) - wanted;
    return is_earlier_nearer ? low - 1 : low;
  }

  /// Otherwise each block would copy them to the same place.
  bool are_whole_operands_stored() const {
    return all_of(job_.whole_operands, [&](const WholeOperand& operand) {
      const Layout& layout = memory_.layouts[operand.layout];
      const Layout* const rows = memory_.layout(memory_.plan->instructions[operand.reader].rows);
      return layout.used == layout.rows || (rows && rows->used == 0);
    });
  }

  /// Blocks need no barriers, but each reads all of the weights, and a long row cannot be shared.
  bool pays(double work, double threads, double largest_share) const {
    constexpr Index kCachedBytes = Index{512} << 10;
    constexpr double kCostOfMovingRows = 1.1;  // between the threads' caches, from one instruction to the next
    const bool keeps_weights_cached = job_.has_loop && job_.step_weight_bytes <= kCachedBytes;
    const double reading_weights = (keeps_weights_cached ? 1 : 3) * job_.weight_bytes;
    const double in_blocks = std::max(work * std::max(largest_share, 1 / threads), reading_weights);
    const double sharing = std::clamp(work / job_.kernel_calls / kSmallestPart, 1.0, threads);
    const double barriers = sharing > 1 ? job_.kernel_calls * kSmallestPart : 0;
    return in_blocks <= kCostOfMovingRows * std::max(work, reading_weights) / sharing + barriers;
  }

  const Job& job_;
  const Memory& memory_;
  const Load* heaviest_;
  const Layout* layout_;
};

}  // namespace skipgrad::detail
