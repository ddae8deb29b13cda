#pragma once

// Reading and replacing the rows of a table by id.

#include "skipgrad/ops/product.hpp"
#include "skipgrad/ops/row_kernel.hpp"

namespace skipgrad::detail {

inline void check_id(const char* op, Index id, Index count) {
  if (id < 0 || id >= count) fail(op, {"id ", id, " is outside 0 to ", count - 1, ". If it is padding, mask it."});
}

/// Adds the rows of `g` to the table's gradient. For a parameter that is done in place, so no table is ever built.
[[gnu::cold]] inline void lookup_gradient(Backward& back) {
  const Value ids = back.input(0);
  const Value table = back.input(1);
  const Value g = fill_rows(back.cotangent, ids.rank());
  const Index width = table.shape().from(1).size();
  Slot* slot = slot_of(table);
  const auto kernel = [=, bytes = table.node().bytes()]<class T>(T, const Call& call) {
    slot ? slot->gradient.open_rows() : zero_bytes(call.outputs[0], bytes);
    T* total = slot ? reinterpret_cast<T*>(slot->gradient.data()) : call.out<T>();
    const int* rows = call.in<int>(1);
    for (Index row = 0; slot && row < call.rows; ++row) slot->gradient.touch(rows[row]);
    call.pool->split(width, kAlignment, static_cast<double>(call.rows * width * 8), [&](Range part, int) {
      for (Index row = 0; row < call.rows; ++row)
        add_to(total + rows[row] * width + part.begin, call.in<T>(0) + row * width + part.begin, part.size());
    });
  };
  const Form form{.name = "lookup_gradient",
                  .role = slot ? Role::sink : Role::fold,
                  .row_axes = ids.rank(),
                  .flops = width,
                  .unsplit = true,
                  .exact_rows = g.live(),
                  .inner_frame = slot ? kNoId : g.frame()};
  const OpPtr op = real_op(form, g.dtype(), kernel);
  if (slot) {
    back.side_effects.push_back(emit(op, {g, ids}, g.shape(), g.dtype(), g.live()));
  } else {
    back.gradients[1] = emit(op, {g, ids}, table.shape(), g.dtype(), reaches(g, table), table.frame());
  }
}

class LookUp : public Op {
 public:
  LookUp(const char* name, Value ids, Value table, const char* reads = "rw")
      : Op({.name = name, .row_axes = ids.rank(), .reads = reads}),
        count_(table.shape()[0]),
        row_bytes_(table.shape().from(1).size() * bytes_of(table.dtype())) {}

  void run(const Call& call) const override {
    for (Index row = 0; row < call.rows; ++row) {
      const Index id = call.in<int>(0)[row];
      check_id(form().name, id, count_);
      std::byte* out = call.outputs[0] + row * row_bytes_;
      call.inputs[1] ? copy_bytes(out, call.inputs[1] + id * row_bytes_, row_bytes_)
                     : call.lookups[1].read(0, id * row_bytes_, row_bytes_, out);
    }
  }
  void differentiate(Backward& back) const override { lookup_gradient(back); }

 private:
  Index count_;
  Index row_bytes_;
};

/// [ids..., the table's axes after the first]. An id is checked only where it is live.
template <class Kind = LookUp>
[[gnu::cold]] Value look_up(const char* op, Value table, Value ids) {
  if (table.rank() == 0 || table.shape()[0] == 0) fail(op, {"a table of ", table.shape(), " has no rows."});
  if (shape_of(table.live()).rank() > 0) fail(op, {"the table is masked. Use unmask, or gather, which keeps a mask."});
  return emit(make_op<Kind>(op, ids, table), {zero_fill(ids), table}, ids.shape() + table.shape().from(1),
              table.dtype(), ids.live() & table.live());
}

/// Inputs: the table, [n] ids, whether each is live, and [n, ...] rows.
class ReplaceRows : public Op {
 public:
  ReplaceRows(const char* name, const Shape& table, Index ids, DType dtype)
      : Op({.name = name, .scratch = table[0], .overwrites = 0}),
        count_(table[0]),
        ids_(ids),
        row_bytes_(table.from(1).size() * bytes_of(dtype)) {}

  void run(const Call& call) const override {
    copy_bytes(call.outputs[0], call.inputs[0], call.rows * count_ * row_bytes_);
    bool* taken = call.scratch<bool>();
    for (Index i = 0; i < call.rows * ids_; ++i) {
      if (i % ids_ == 0) zero_bytes(taken, count_);
      if (!call.in<bool>(2)[i]) continue;
      const Index id = call.in<int>(1)[i];
      check_id(form().name, id, count_);
      if (std::exchange(taken[id], true))
        fail(form().name, {"two live rows have the id ", id, ". Each needs its own."});
      copy_bytes(call.outputs[0] + (i / ids_ * count_ + id) * row_bytes_, call.inputs[3] + i * row_bytes_, row_bytes_);
    }
  }

 private:
  Index count_;
  Index ids_;
  Index row_bytes_;
};

[[gnu::cold]] inline Value replace_rows(const char* op, Value table, Value ids, Value rows) {
  return emit(make_op<ReplaceRows>(op, table.shape(), ids.shape()[0], table.dtype()),
              {table, ids, spread(ids.live(), ids.shape()), rows}, table.shape(), table.dtype(), kAll);
}

}  // namespace skipgrad::detail
