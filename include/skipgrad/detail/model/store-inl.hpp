#pragma once

#include <mutex>

#include "skipgrad/detail/model/store.hpp"
#include "skipgrad/tensor/platform/system.hpp"

namespace skipgrad::detail {

/// Concurrent calls may need the same value first.
SKIPGRAD_VISIBLE inline std::mutex fetching_mutex;

SKIPGRAD_API void Slot::fetch() const {
  const std::scoped_lock lock(fetching_mutex);
  if (is_in_memory()) return;
  if (!source_.read) {
    fail("Parameters",
         {"\"", name, "\" was freed by drop_unpacked_weights, and only the forward calls that read it in the ",
          "same precision still work. Load or assign it again."});
  }
  if (value_.size() != bytes()) value_ = platform::huge_bytes(bytes(), {"\"", name, "\", of ", shape});
  source_.read({0, bytes()}, value_.data());
  is_in_memory_.store(true, std::memory_order_release);
}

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
inline std::string listed_names(const View& view, bool states) {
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
  slot->write() = platform::huge_bytes(slot->bytes(), {"\"", slot->name, "\", of ", shape});
  slot->draws = store->draws;
  slot->is_state = is_state;
  slot->gradient = Gradient(dtype, shape);
  if (data) copy_bytes(slot->write().data(), data, slot->bytes());
  std::int32_t& position = store->positions.entry(slot->name);
  if (position != Table::kUnset) {
    fail("Parameters", {"\"", slot->name, "\" exists already. Give each layer its own view, as in params / \"name\", ",
                        "and build layers outside the compiled function."});
  }
  if (store->slots.empty()) store->draws->first_name = mix(0, slot->name);
  position = static_cast<std::int32_t>(store->slots.size());
  store->slots.push_back(slot);
  return slot;
}

SKIPGRAD_API SlotPtr View::at(const std::string& name, bool is_state) const {
  const std::int32_t position = store->positions.find(full_name(name));
  if (position != Table::kUnset && store->slots[position]->is_state == is_state) return store->slots[position];
  fail("Parameters", {"there is no ", is_state ? "state" : "parameter", " \"", prefix, name,
                      "\". This view has: ", listed_names(*this, is_state)});
}

}  // namespace skipgrad::detail
