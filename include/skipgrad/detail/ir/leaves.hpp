#pragma once

// Parameters, states and constants as values of the open graph.

#include "skipgrad/detail/ir/builder.hpp"

namespace skipgrad::detail {

/// The parameter or state that a value is, if any.
inline Slot* slot_of(Value value) { return value.is<SlotLeaf>() ? &graph().slot(value.as<SlotLeaf>().of) : nullptr; }

inline bool is_parameter(Value value) { return slot_of(value) && !slot_of(value)->is_state; }
inline bool is_state(Value value) { return slot_of(value) && slot_of(value)->is_state; }

inline const char* label_of_leaf(const Slot& slot) { return slot.is_state ? "state" : "parameter"; }

inline Value leaf_of(const SlotPtr& slot) {
  Graph& g = graph();
  Id& known = g.known.entry(slot.get());
  if (known == kNoId) {
    const SlotLeaf leaf{{static_cast<Id>(g.slots.size())}};
    g.slots.push_back(slot);
    known = g.slot_leaves.push_back(add_node(Op(leaf, label_of_leaf(*slot)), {slot->shape, slot->dtype}, {})).id;
  }
  return {known};
}

SKIPGRAD_API Value constant(const Type& type, const void* data) {
  ConstantLeaf leaf{{type.dtype, std::string(static_cast<std::size_t>(type.shape.size() * bytes_of(type.dtype)), 0)}};
  copy_bytes(leaf.entries.bytes.data(), data, std::ssize(leaf.entries.bytes));
  graph().attributes.count(std::ssize(leaf.entries.bytes));
  return add_node(leaf, type, {});
}

/// Whether a number fits once it is truncated. C++ leaves the conversion of any other number undefined.
[[gnu::always_inline]] inline bool fits_int(double number) { return number > -0x1p31 - 1 && number < 0x1p31; }

SKIPGRAD_API void require_fits_int(const char* op, double number) {
  if (!fits_int(number)) fail(op, {number, " does not fit an int, which has 32 bits."});
}

SKIPGRAD_API Value scalar(DType dtype, double number) {
  if (dtype == DType::i32) require_fits_int("constant", number);
  Index bits = 0;
  with_element(dtype, [&]<class T>(T) {
    const auto value = static_cast<T>(number);
    std::memcpy(&bits, &value, sizeof(T));
  });
  Id& known = graph().known.entry("scalar", {static_cast<Index>(dtype), bits});
  if (known == kNoId) known = constant({{}, dtype}, &bits).id;
  return {known};
}

/// A value in a message.
inline std::string label_of(Value value) {
  return join({"%", value.id, " ", slot_of(value) ? slot_of(value)->name.c_str() : value.node().name(), " ",
               value.dtype(), value.shape()});
}

}  // namespace skipgrad::detail
