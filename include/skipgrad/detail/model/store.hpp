#pragma once

#include "skipgrad/detail/ir/value.hpp"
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
  return std::any_of(views.begin(), views.end(), [&](const View& view) { return view.covers(slot); });
}

#if SKIPGRAD_DEFINITIONS

SKIPGRAD_API std::string View::full_name(const std::string& name) const {
  if (name.empty() || name.front() == '.' || name.back() == '.' || name.find("..") != std::string::npos) {
    fail("Parameters", {"\"", name, "\" is no name: it needs text between its dots."});
  }
  return prefix + name;
}

SKIPGRAD_API List<SlotPtr> View::slots(bool states) const {
  List<SlotPtr> found;
  for (const SlotPtr& slot : store->slots) {
    if (slot->is_state == states && covers(*slot)) found.push_back(slot);
  }
  return found;
}

/// The first few, for a message.
SKIPGRAD_API std::string listed_names(const View& view, bool states) {
  constexpr std::size_t kLongestList = 300;
  std::string known;
  for (const SlotPtr& slot : view.slots(states)) {
    if (known.size() >= kLongestList) return known + ", ...";
    known += join({known.empty() ? "" : ", ", view.name_of(*slot)});
  }
  return known.empty() ? "none." : known + ".";
}

SKIPGRAD_API void View::require_match(const char* op) const {
  const auto is_covered = [&](const SlotPtr& slot) { return covers(*slot); };
  if (prefix.empty() || std::any_of(store->slots.begin(), store->slots.end(), is_covered)) return;
  fail(op, {"the view \"", prefix.substr(0, prefix.size() - 1),
            "\" has no parameter. The names are: ", listed_names({store, ""}, false)});
}

SKIPGRAD_API SlotPtr View::add(const std::string& name, DType dtype, const Shape& shape, const void* data,
                               bool is_state) const {
  auto slot = share(new Slot);
  slot->name = full_name(name);
  slot->dtype = dtype;
  slot->shape = shape;
  slot->write() = Bytes(slot->bytes(), {"\"", slot->name, "\", of ", shape});
  slot->draws = store->draws;
  slot->is_state = is_state;
  slot->gradient = Gradient(dtype, shape);
  if (data) copy_bytes(slot->write().data(), data, slot->bytes());
  Id& position = store->positions.entry(slot->name);
  if (position != Table::kUnset) {
    fail("Parameters", {"\"", slot->name, "\" exists already. Give each layer its own view, as in params / \"name\", ",
                        "and build layers outside the compiled function."});
  }
  if (store->slots.empty()) store->draws->first_name = mix(0, slot->name);
  position = static_cast<Id>(store->slots.size());
  store->slots.push_back(slot);
  return slot;
}

SKIPGRAD_API SlotPtr View::at(const std::string& name, bool is_state) const {
  const Id position = store->positions.find(full_name(name));
  if (position != Table::kUnset && store->slots[position]->is_state == is_state) return store->slots[position];
  fail("Parameters", {"there is no ", is_state ? "state" : "parameter", " \"", prefix, name,
                      "\". This view has: ", listed_names(*this, is_state)});
}

#endif

}  // namespace skipgrad::detail
