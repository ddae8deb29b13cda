#pragma once

#include "skipgrad/detail/cpu/plan.hpp"
#include "skipgrad/tensor/platform/system.hpp"

namespace skipgrad::detail {

/// Where a plan's buffers and layouts are during a call.
struct Memory {
  static constexpr Index kMostRoom = Index{256} << 20;

  std::shared_ptr<const Plan> plan;
  Bytes arena;
  List<Packed> values;  // by buffer
  List<Layout> layouts;

  std::byte* reserved(int reservation) const {
    return reservation == kAbsent ? nullptr : arena.data() + plan->reservations[reservation].offset;
  }
  const Layout* layout(int index) const { return index == kAbsent ? nullptr : &layouts[index]; }

  /// If this throws, it is bound to no plan.
  SKIPGRAD_NOINLINE void bind(const std::shared_ptr<const Plan>& wanted) {
    plan = nullptr;
    if (arena.size() < wanted->arena_bytes) {
      // Pages that no call touches cost nothing, and a new arena would have all of its own to fault in. So one that
      // has had to grow once is left room for the shapes to come.
      const Index room = arena.size() == 0 ? 0 : std::min(wanted->arena_bytes / 2, kMostRoom);
      arena = Bytes();  // first, so that the two never exist together
      arena = platform::huge_bytes(wanted->arena_bytes + room, {"the values of a plan"});
    }
    layouts.resize(wanted->layouts.size());
    values.resize(wanted->buffers.size());
    plan = wanted;
    for (std::size_t i = 0; i < layouts.size(); ++i) {
      layouts[i].rows = plan->layouts[i].rows;
      layouts[i].place(reserved(plan->layouts[i].reservation), plan->layouts[i].steps);
    }
    for (std::size_t i = 0; i < values.size(); ++i) {
      const Buffer& buffer = plan->buffers[i];
      values[i] = {reserved(buffer.reservation), 0, layout(buffer.layout), buffer.row_bytes, buffer.step_bytes};
    }
  }
};

}  // namespace skipgrad::detail
