#pragma once

// Reading and replacing the rows of a table by id.

#include "skipgrad/detail/primitives/indexing/gather.hpp"
#include "skipgrad/detail/primitives/product/weight_gradient.hpp"

namespace skipgrad::detail {

/// Adds rows, input 0, to those of a table of zeros that their ids, input 1, name.
struct LookUpGradient {
  static constexpr const char* kName = "lookup_gradient";
  static constexpr Traits kTraits{.role = Role::fold};

  static void gradient(Backward& back);
};

/// A LookUpGradient straight into a parameter's gradient, which then knows the rows that were touched. No table is
/// built.
struct AddToRows {
  static constexpr const char* kName = "add_to_rows";
  static constexpr Traits kTraits{.role = Role::sink};
  SlotId to;
  SKIPGRAD_ATTRIBUTES(to)
};

/// Inputs: the ids, and the table, whole or as it is stored.
struct LookUp {
  static constexpr const char* kName = "look_up";

  static void gradient(Backward& back) {
    const Value ids = back.input(0);
    const Value table = back.input(1);
    const Value g = fill_rows(back.cotangent, ids.rank());
    back.gradients[1] =
        emit_weight_fold(LookUpGradient{}, table.type(), {g, ids}, g, ids.rank(), gradient_frame(table));
  }
};

/// [ids..., the table's axes after the first]. An id is checked only where it is live. `op` is a kind of LookUp.
inline Value look_up(const Op& op, Value table, Value ids) {
  if (table.rank() == 0 || table.shape()[0] == 0) fail(op.name, {"a table of ", table.shape(), " has no rows."});
  if (shape_of(table.live()).rank() > 0)
    fail(op.name, {"the table is masked. Use unmask, or gather, which keeps a mask."});
  return emit(op, {ids.shape() + table.shape().from(1), table.dtype()},
              {.operands = {zero_fill(ids), whole(table)}, .live = ids.live() & table.live(), .row_axes = ids.rank()});
}

inline void LookUpGradient::gradient(Backward& back) {
  back.gradients[0] =
      look_up(LookUp{}, fill_rows(back.cotangent, 0), restrict(back.input(1), back.result.node().exact_rows));
}

/// Passes [n] ids on, if the live ones are distinct and in range. Input 1 says which those are.
struct DistinctIds {
  static constexpr const char* kName = "distinct_ids";
  Index count;
  SKIPGRAD_ATTRIBUTES(count)
};

/// Inputs: the table, [n] ids, whether each is live, and [n, ...] rows.
struct ReplaceRows {
  static constexpr const char* kName = "replace_rows";
};

/// The live ids must be distinct and in range.
inline Value replace_rows(Value table, Value ids, Value rows) {
  return emit(ReplaceRows{}, table.type(), {.operands = {table, ids, spread(ids.live(), ids.shape()), rows}});
}

inline Value distinct_ids(const char* op, Value ids, Index count) {
  return restrict(emit(Op(DistinctIds{count}, op), ids.type(), {.operands = {ids, spread(ids.live(), ids.shape())}}),
                  ids.live());
}

}  // namespace skipgrad::detail
