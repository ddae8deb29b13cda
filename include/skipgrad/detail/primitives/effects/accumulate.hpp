#pragma once

#include "skipgrad/detail/primitives/indexing/lookup.hpp"

namespace skipgrad::detail {

/// Adds to a parameter's gradient. It runs only if the cotangent has a live entry, and that is what makes the
/// gradient present.
struct AccumulateGradient {
  static constexpr const char* kName = "add_to_gradient";
  static constexpr Traits kTraits{.role = Role::sink};
  Slot* slot;  // its leaf keeps it alive

  std::string describe() const { return "of " + slot->name; }
  static Execution execution(Value /*result*/) { return {.unsplit = true}; }

  template <class T>
  void run(const Call& call) const {
    const bool adds = slot->gradient.open_whole();
    T* total = reinterpret_cast<T*>(slot->gradient.data());
    const Index size = slot->shape.size();
    call.pool->split(size, kAlignment, static_cast<double>(16 * size), [&](Range part, int) {
      const T* term = call.in<T>(0) + part.begin;
      adds ? kernel::add_to<T>(total + part.begin, term, part.size())
           : copy_bytes(total + part.begin, term, part.size() * Index{sizeof(T)});
    });
  }
};

}  // namespace skipgrad::detail
