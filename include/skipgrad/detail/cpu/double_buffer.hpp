#pragma once

// A carry is dense, so that rows can sit out a step. But mostly the same rows run at one step and the next, and
// then the value is computed right where it is to be loaded, or copied there, and the dense carry is left out of date.

#include "skipgrad/detail/cpu/memory_view.hpp"

namespace skipgrad::detail {

/// Whether two layouts are known to store the same rows at a step of each.
inline bool same_rows(const Layout* a, Index step_a, const Layout* b, Index step_b) {
  if ((a && a->missing_steps > 0) || (b && b->missing_steps > 0)) return false;
  const Range in_a = positions_of(a, {step_a, step_a + 1});
  const Range in_b = positions_of(b, {step_b, step_b + 1});
  if (!a || !b || a->rows != b->rows)
    return is_dense(a, {step_a, step_a + 1}, in_a) && is_dense(b, {step_b, step_b + 1}, in_b);
  if (in_a.size() != in_b.size()) return false;
  const auto shift = static_cast<std::int32_t>((step_b - step_a) * a->rows);
  for (Index i = 0; i < in_a.size(); ++i) {
    if (a->ids[in_a.begin + i] + shift != b->ids[in_b.begin + i]) return false;
  }
  return true;
}

/// Before `step`, points the two halves of a double buffer at their memory, and says which of its instructions to skip.
/// `next_step` is kAbsent at the last one.
inline void swap_halves(const DoubleBuffer& pair, Index step, bool is_first, Index next_step, const MemoryView& view) {
  const Plan& plan = view.plan();
  char* const skipped = view.skipped;
  const Instruction& store = plan.instructions[pair.store];
  const int buffer = plan.instructions[pair.load].outputs[0].buffer;
  const bool local = plan.buffers[buffer].local;
  Packed& loaded = view.values[buffer];
  const auto position = [&](Index of) { return positions_of(loaded.layout, {of, of + 1}).begin; };
  std::byte*& target = view.values[store.outputs[0].buffer].data;
  const bool has_arrived = !is_first && target;
  skipped[pair.load] = has_arrived ? 1 : 0;
  if (local) loaded.data = view.own_half(buffer, step);
  if (local && has_arrived) loaded.first = position(step);

  // The next store must cover the same rows too, or the dense carry would stay out of date.
  const Layout* stored = view.memory.layout(store.rows);
  const bool goes_straight = next_step != kAbsent && same_rows(stored, step, loaded.layout, next_step) &&
                             (stored == loaded.layout || same_rows(stored, step, stored, next_step));
  target = nullptr;
  if (goes_straight) target = local ? view.own_half(buffer, next_step) : loaded.at(position(next_step));
  if (pair.next == kAbsent) return;
  view.values[pair.next].data = goes_straight ? target : view.own(pair.next, step);
  const bool is_unread = pair.producer != kAbsent && next_step == kAbsent;
  if (pair.producer != kAbsent) skipped[pair.producer] = is_unread ? 1 : 0;
  skipped[pair.store] = goes_straight || is_unread ? 1 : 0;
}

}  // namespace skipgrad::detail
