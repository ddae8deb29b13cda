#pragma once

// Embeddings, and the ops with which passes/share_lookups.hpp multiplies each distinct one only once.

#include "skipgrad/detail/primitives/control/steps.hpp"
#include "skipgrad/detail/primitives/indexing/lookup.hpp"

namespace skipgrad::detail {

/// Numbers the distinct ids in the order in which they appear, which padding does not change. All that are outside the
/// table count as one. Inputs, from outside any loop: ids, and a flag for each. Results: the number of each flagged id,
/// and the id of each number.
struct NumberIds {
  static constexpr const char* kName = "number_ids";
  Index count;  // of the table's rows
  SKIPGRAD_ATTRIBUTES(count)

  Index most_numbers(Index ids) const { return std::min(ids, count + 1); }
};

/// Inputs, from outside any loop: ids, and a flag for each. Result: for each row of a table, whether a flagged id names
/// it.
struct NamedRows {
  static constexpr const char* kName = "mask_of_ids";
  static constexpr Traits kTraits{.merges = true};
};

inline Mask named_rows(Value ids, Mask flags, Index count) {
  return derived_mask(NamedRows{}, {count}, {.operands = {ids, spread(flags, ids.shape())}});
}

/// Looks up rows in a table of which only those that are needed are stored, and only those get a gradient.
struct LookUpStored : LookUp {
  static constexpr const char* kName = "look_up_stored";
  // The ids came from `given`, outside any loop; perhaps along an axis into one.
  Value given;
  std::optional<int> axis;
  Id loop;
  SKIPGRAD_ATTRIBUTES(given, axis, loop)

  void gradient(Backward& back) const {
    LookUp::gradient(back);
    back.gradients[1] = restrict(back.gradients[1], rows_for(back.result, back.cotangent.live()));
  }

  std::optional<Mask> needs(Value result, int input, Mask demand) const {
    return input == 1 ? std::optional(rows_for(result, demand)) : std::nullopt;
  }

  Mask rows_for(Value result, Mask entries) const {
    Mask flags = any_step(any_over(entries, result.shape(), result.input(0).shape()), result.frame(), loop);
    if (axis) flags = any_step(stack_mask(flags, *axis, loop), graph().frames[loop].parent, kTopFrame);
    return named_rows(given, flags, result.input(1).shape()[0]);
  }
};

struct Embed : LookUp {
  static constexpr const char* kName = "embedding";
};

/// Whether it is an Embed, or the lookup of distinct ids that took the place of one.
inline bool is_embedding(Value value) {
  return value.is<Embed>() || (value.is<LookUp>() && std::string_view(value.node().name()) == Embed::kName);
}

SKIPGRAD_API Value embedding(Value ids, Value table) { return look_up(Embed{}, table, ids); }

}  // namespace skipgrad::detail
