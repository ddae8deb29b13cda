#pragma once

#include "skipgrad/detail/model/slot.hpp"
#include "skipgrad/runtime/closure.hpp"
#include "skipgrad/runtime/table.hpp"

namespace skipgrad::detail {

/// The slots of one model, by full name.
struct Store {
  Table positions;
  List<SlotPtr> slots;  // in the order of their adding
  std::shared_ptr<Draws> draws = share(new Draws);
};

/// The part of a store under a prefix: all of `Parameters` that does not depend on the scalar type.
struct View {
  std::shared_ptr<Store> store;
  std::string prefix;  // empty, or ending in a dot

  SKIPGRAD_NOINLINE bool covers(const Slot& slot) const {
    const bool is_named = slot.name.size() + 1 == prefix.size() && prefix.starts_with(slot.name);
    return slot.draws == store->draws && (is_named || slot.name.starts_with(prefix));
  }

  /// A slot's name within this view.
  std::string name_of(const Slot& slot) const { return slot.name.substr(std::min(prefix.size(), slot.name.size())); }
  std::string full_name(const std::string& name) const;
  List<SlotPtr> slots(bool states) const;
  SlotPtr at(const std::string& name, bool is_state) const;

  /// A name that nothing is under is most likely misspelled.
  void require_match(const char* op) const;

  /// With no `data`, the caller writes the value.
  SlotPtr add(const std::string& name, DType dtype, const Shape& shape, const void* data, bool is_state) const;
};

inline bool covers(const List<View>& views, const Slot& slot) {
  return any_of(views, [&](const View& view) { return view.covers(slot); });
}

}  // namespace skipgrad::detail
