#pragma once

#include <functional>

#include "skipgrad/detail/ir/mask_axes.hpp"
#include "skipgrad/tensor/print.hpp"

namespace skipgrad::detail {

/// Inputs: a value, and which of its entries are live.
struct Print {
  static constexpr const char* kName = "print";
  static constexpr Traits kTraits{.role = Role::sink};
  std::string label;
  std::function<void(const std::string&)> write;
  bool in_loop;

  std::string describe() const { return label; }
  static Execution execution(Value /*result*/) { return {.unsplit = true}; }

  void run(const Call& call) const {
    const RowType& type = call.in_row(0);
    call.for_each_row([&](Index i, Index step, Index) {
      const std::string text =
          printed(type.dtype, *type.shape, call.inputs[0] + i * type.bytes, call.in<bool>(1) + i * type.size);
      write(join({label, in_loop ? join({" at step ", step}) : "", ": ", text, "\n"}));
    });
  }
};

SKIPGRAD_FUNC void print(const std::string& label, Value x, const std::function<void(const std::string&)>& write) {
  const Mask taken = ignoring(graph().branch, [&](Value atom) { return !graph().encloses(atom.frame(), x.frame()); });
  const Value sink = emit(Print{label, write, x.frame() != kTopFrame}, {},
                          {.operands = {x, spread(x.live(), x.shape())}, .frame = x.frame(), .exact_rows = taken});
  graph().effects.push_back(sink);
}

}  // namespace skipgrad::detail
