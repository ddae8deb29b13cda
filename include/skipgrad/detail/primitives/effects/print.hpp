#pragma once

#include <functional>

#include "skipgrad/detail/ir/mask_reductions.hpp"

namespace skipgrad::detail {

using WriteLine = std::function<void(const std::string&)>;

/// Inputs: a value, and which of its entries are live.
struct Print {
  static constexpr const char* kName = "print";
  static constexpr Traits kTraits{.role = Role::sink};
  std::string label;
  Id writer;  // in Graph::code
  SKIPGRAD_ATTRIBUTES(label, writer)
};

SKIPGRAD_API void print(const std::string& label, Value x, const WriteLine& write) {
  const Mask taken = ignoring(scope().branch, [&](Value atom) { return !graph().encloses(atom.frame(), x.frame()); });
  const Value sink = emit(Print{label, add_code(own(new WriteLine(write)))}, {},
                          {.operands = {x, spread(x.live(), x.shape())}, .frame = x.frame(), .exact_rows = taken});
  graph().effects.push_back(sink);
}

}  // namespace skipgrad::detail
