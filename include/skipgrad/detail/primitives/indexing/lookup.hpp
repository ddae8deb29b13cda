#pragma once

// Reading and replacing the rows of a table by id.

#include "skipgrad/detail/primitives/indexing/gather.hpp"
#include "skipgrad/detail/primitives/product/weight_gradient.hpp"

namespace skipgrad::detail {

/// Adds rows, input 0, to those of a table that their ids, input 1, name.
struct SumByIds {
  static Cost cost(Value result) { return {.flops = row_size(result, 0)}; }
  static Execution execution(Value /*result*/) { return {.unsplit = true}; }

  template <class T>
  static void add_rows(const Call& call, T* table) {
    const Index width = call.in_row(0).size;
    call.pool->split(width, kAlignment, static_cast<double>(call.rows * width * 8), [&](Range part, int) {
      const auto add_to = kernel::add_to<T>.pointer();
      for (Index row = 0; row < call.rows; ++row)
        add_to(table + call.in<int>(1)[row] * width + part.begin, call.in<T>(0) + row * width + part.begin,
               part.size());
    });
  }
};

struct LookUpGradient : SumByIds {
  static constexpr const char* kName = "lookup_gradient";
  static constexpr Traits kTraits{.role = Role::fold};

  template <class T>
  static void run(const Call& call) {
    zero_bytes(call.outputs[0], call.out_row().bytes);
    add_rows(call, call.out<T>());
  }

  static void gradient(Backward& back);
};

/// The same straight into a parameter's gradient, which then knows the rows that were touched. No table is built.
struct AddToRows : SumByIds {
  static constexpr const char* kName = "add_to_rows";
  static constexpr Traits kTraits{.role = Role::sink};
  Slot* slot;  // its leaf keeps it alive

  std::string describe() const { return "of " + slot->name; }

  template <class T>
  void run(const Call& call) const {
    slot->gradient.open_rows();
    for (Index row = 0; row < call.rows; ++row) slot->gradient.touch(call.in<int>(1)[row]);
    add_rows(call, reinterpret_cast<T*>(slot->gradient.data()));
  }
};

/// Inputs: the ids, and the table, whole or as it is stored.
struct LookUp {
  static constexpr const char* kName = "look_up";

  static void run(const Call& call) {
    const Index count = (*call.in_row(1).shape)[0];
    const Index row_bytes = call.out_row().bytes;
    for (Index row = 0; row < call.rows; ++row) {
      const Index id = call.in<int>(0)[row];
      check_id(call.name(), id, count);
      std::byte* out = call.outputs[0] + row * row_bytes;
      call.inputs[1] ? copy_bytes(out, call.inputs[1] + id * row_bytes, row_bytes)
                     : call.lookups[1].read(0, id * row_bytes, row_bytes, out);
    }
  }

  SKIPGRAD_COLD static void gradient(Backward& back) {
    const Value ids = back.input(0);
    const Value table = back.input(1);
    const Value g = fill_rows(back.cotangent, ids.rank());
    back.gradients[1] =
        emit_weight_fold(LookUpGradient{}, table.type(), {g, ids}, g, ids.rank(), gradient_frame(table));
  }
};

/// [ids..., the table's axes after the first]. An id is checked only where it is live. `op` is a kind of LookUp.
SKIPGRAD_FUNC Value look_up(const Op& op, Value table, Value ids) {
  if (table.rank() == 0 || table.shape()[0] == 0) fail(op.name, {"a table of ", table.shape(), " has no rows."});
  if (shape_of(table.live()).rank() > 0)
    fail(op.name, {"the table is masked. Use unmask, or gather, which keeps a mask."});
  return emit(op, {ids.shape() + table.shape().from(1), table.dtype()},
              {.operands = {zero_fill(ids), whole(table)}, .live = ids.live() & table.live(), .row_axes = ids.rank()});
}

SKIPGRAD_COLD inline void LookUpGradient::gradient(Backward& back) {
  back.gradients[0] =
      look_up(LookUp{}, fill_rows(back.cotangent, 0), restrict(back.input(1), back.result.node().exact_rows));
}

/// Passes [n] ids on, if the live ones are distinct and in range. Input 1 says which those are.
struct DistinctIds {
  static constexpr const char* kName = "distinct_ids";
  Index count;

  std::string describe() const { return join({"below ", count}); }
  Execution execution(Value /*result*/) const { return {.scratch = count}; }

  void run(const Call& call) const {
    const Index size = call.out_row().size;
    bool* taken = call.scratch<bool>();
    copy_bytes(call.outputs[0], call.inputs[0], call.rows * call.out_row().bytes);
    for (Index first = 0; first < call.rows * size; first += size) {
      for (const bool takes : {false, true}) {
        for (Index i = first; i < first + size; ++i) {
          if (!call.in<bool>(1)[i]) continue;
          const Index id = call.in<int>(0)[i];
          check_id(call.name(), id, count);
          if (takes && taken[id]) fail(call.name(), {"two live rows have the id ", id, ". Each needs its own."});
          taken[id] = takes;
        }
      }
    }
  }
};

/// Inputs: the table, [n] ids, whether each is live, and [n, ...] rows.
struct ReplaceRows {
  static constexpr const char* kName = "replace_rows";

  static Execution execution(Value /*result*/) { return {.overwrites = 0}; }

  static void run(const Call& call) {
    const Index count = (*call.out_row().shape)[0];
    const Index ids = call.in_row(1).size;
    const Index row_bytes = call.out_row().bytes / count;
    copy_bytes(call.outputs[0], call.inputs[0], call.rows * count * row_bytes);
    for (Index i = 0; i < call.rows * ids; ++i) {
      if (call.in<bool>(2)[i])
        copy_bytes(call.outputs[0] + (i / ids * count + call.in<int>(1)[i]) * row_bytes, call.inputs[3] + i * row_bytes,
                   row_bytes);
    }
  }
};

/// The live ids must be distinct and in range.
SKIPGRAD_FUNC Value replace_rows(Value table, Value ids, Value rows) {
  return emit(ReplaceRows{}, table.type(), {.operands = {table, ids, spread(ids.live(), ids.shape()), rows}});
}

SKIPGRAD_FUNC Value distinct_ids(const char* op, Value ids, Index count) {
  return restrict(emit(Op(DistinctIds{count}, op), ids.type(), {.operands = {ids, spread(ids.live(), ids.shape())}}),
                  ids.live());
}

}  // namespace skipgrad::detail
