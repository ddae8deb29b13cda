#pragma once

// Turns drafts into the steps that run. Adjacent formulas become one step, in which a result stays in registers for
// the next formula, and is stored only if something else reads it.

#include "skipgrad/detail/cpu/straight/drafts.hpp"

namespace skipgrad::detail {

class StraightEncoder {
 public:
  StraightEncoder(const StepDrafts& drafts, List<StraightStep>& steps, List<TileStep>& tile_steps)
      : drafts_(drafts), steps_(steps), tile_steps_(tile_steps) {}

  /// It leaves in[0] of calls and formulas unset, as their lists may still move. A call's `count` is its index.
  void run() {
    for (Index at = 0, end = 0; at < std::ssize(drafts_.steps); at = end) {
      const StepDraft& d = drafts_.steps[at];
      end = d.does == StepDraft::Does::formulas ? add_formulas(at) : at + 1;
      if (d.does == StepDraft::Does::formulas || d.is_idle()) continue;
      const Index count = d.does == StepDraft::Does::copy ? d.out[0].bytes : entries_of(d.out[0]);
      steps_.push_back({d.does,
                        d.does == StepDraft::Does::call ? d.call : count,
                        entries_of(d.in[0]),
                        {d.in[0].data, d.in[1].data, d.in[2].data},
                        {array_of(d.out[0]), array_of(d.out[1])}});
    }
  }

 private:
  using Does = TileStep::Does;

  static Index entries_of(ByteSpan span) { return span.bytes / Index{sizeof(float)}; }
  static float* array_of(ByteSpan span) { return reinterpret_cast<float*>(const_cast<std::byte*>(span.data)); }

  static Does swapped(Does does) {
    if (does == Does::subtract) return Does::subtract_swapped;
    return does == Does::divide ? Does::divide_swapped : does;
  }

  /// Formulas that run together go a tile at a time. So what one writes must be just what another uses, or apart from
  /// it.
  static bool writes_part_of(const StepDraft& writer, const StepDraft& other) {
    const auto is_part = [&](ByteSpan span) { return span.overlaps(writer.out[0]) && span != writer.out[0]; };
    return is_part(other.in[0]) || is_part(other.in[1]) || is_part(other.out[0]);
  }

  /// The next draft from `at` on that is not idle, if it can run with those from `first` on; or else the end of all.
  Index next_in_run(Index first, Index at) const {
    constexpr Index kLongestRun = 64;
    const List<StepDraft>& all = drafts_.steps;
    while (at < std::ssize(all) && all[at].is_idle()) ++at;
    bool fits = at < std::min<Index>(std::ssize(all), first + kLongestRun) &&
                all[at].does == StepDraft::Does::formulas && all[at].out[0].bytes == all[first].out[0].bytes;
    for (Index i = first; fits && i < at; ++i)
      fits = !writes_part_of(all[i], all[at]) && !writes_part_of(all[at], all[i]);
    return fits ? at : std::ssize(all);
  }

  /// Returns the end of the drafts that it took.
  Index add_formulas(Index first) {
    const List<StepDraft>& all = drafts_.steps;
    const Index before = std::ssize(tile_steps_);
    const Index count = entries_of(all[first].out[0]);
    const auto add = [&](Does does, ByteSpan span) {
      tile_steps_.push_back({does, entries_of(span) != count, array_of(span)});
    };
    ByteSpan in_tile;
    for (Index at = first;;) {
      const StepDraft& d = all[at];
      const bool is_swapped = in_tile.data && d.in[1] == in_tile;
      if (!is_swapped && d.in[0] != in_tile) add(Does::load, d.in[0]);
      add(is_swapped ? swapped(d.formula) : d.formula, d.in[is_swapped ? 0 : 1]);
      in_tile = d.out[0];
      const Index next = next_in_run(first, at + 1);
      const bool is_last = next == std::ssize(all);
      const bool is_handed_on = !is_last && (all[next].in[0] == in_tile) != (all[next].in[1] == in_tile);
      if (!is_handed_on || (all[next].out[0] != in_tile && drafts_.is_needed(in_tile, next + 1)))
        add(Does::store, in_tile);
      if (is_last) {
        steps_.push_back({StepDraft::Does::formulas, count, std::ssize(tile_steps_) - before});
        return at + 1;
      }
      at = next;
    }
  }

  const StepDrafts& drafts_;
  List<StraightStep>& steps_;
  List<TileStep>& tile_steps_;
};

}  // namespace skipgrad::detail
