#pragma once

// A register carries a value from one step of a loop to the next. It is four nodes:
//   open   outside the loop: a dense buffer that starts as the initial value
//   load   at each step: some rows of the buffer
//   store  at each step, after the load: overwrites some rows, so the others pass through
//   close  outside again: the buffer after the last step
// Carries, their cotangents, and the masks of both are all registers.

#include "skipgrad/ops/where.hpp"

namespace skipgrad::detail {

/// Calls `f(offset in the call's rows, address in the register, bytes)`. A register is dense.
template <class F>
void for_each_register_run(const Call& call, Index row_bytes, const F& f) {
  std::byte* data = nullptr;
  Index data_step = -1;
  call.for_each_run([&](Index i, Index step, Index row, Index count) {
    if (std::exchange(data_step, step) != step) data = call.lookups[0].find(step, 0);
    f(i * row_bytes, data + row * row_bytes, count * row_bytes);
  });
}

/// A row that the initial value does not store is dead or not needed, so it is left unset. Only a fill counts on such
/// rows to read as zero.
class Open : public Op {
 public:
  Open(const Form& form, Index row_bytes, Value initial)
      : Op(form), row_bytes_(row_bytes), stored_only_(data_of(initial).node().role() != Role::zero_fill) {}

  void run(const Call& call) const override {
    const Lookup& initial = call.lookups[0];
    call.for_each_run([&](Index i, Index step, Index row, Index count) {
      initial.packed->read(initial.own_step(step), row * row_bytes_, count * row_bytes_,
                           call.outputs[0] + i * row_bytes_, stored_only_);
    });
  }

 private:
  Index row_bytes_;
  bool stored_only_;
};

class Load : public Op {
 public:
  Load(const Form& form, Index row_bytes) : Op(form), row_bytes_(row_bytes) {}
  void run(const Call& call) const override {
    for_each_register_run(call, row_bytes_, [&](Index at, const std::byte* kept, Index bytes) {
      copy_bytes(call.outputs[0] + at, kept, bytes);
    });
  }

 private:
  Index row_bytes_;
};

/// Inputs: the open, the load, and the next value. If a plan gives it a result, that is the memory of the next load,
/// and it writes there instead.
class StoreRows : public Op {
 public:
  StoreRows(const Form& form, Index row_bytes, bool backwards) : Op(form), reverse(backwards), row_bytes_(row_bytes) {}
  void run(const Call& call) const override {
    if (call.outputs[0]) return copy_bytes(call.outputs[0], call.inputs[2], call.rows * row_bytes_);
    for_each_register_run(call, row_bytes_, [&](Index at, std::byte* kept, Index bytes) {
      copy_bytes(kept, call.inputs[2] + at, bytes);
    });
  }

  bool reverse;  // whether the loop runs from its last step to its first

 private:
  Index row_bytes_;
};

class Register {
 public:
  Register() = default;

  /// `loaded` says which rows are read at each step.
  [[gnu::cold]] Register(Value initial, Id loop, bool reverse, Mask loaded, bool is_mask = false)
      : loop_(loop),
        reverse_(reverse),
        is_mask_(is_mask),
        axes_(is_mask ? 0 : row_axes_of(initial.shape())),
        row_bytes_(initial.shape().from(axes_).size() * bytes_of(initial.dtype())) {
    const Form form{
        .name = "open", .role = Role::open, .row_axes = axes_, .reads = "l", .overwrites = 0, .aligned = true};
    const OpPtr op = make_ruled_op<Open>(Rules{[](Value g) { return g; }}, form, row_bytes_, initial);
    open_ = add(op, {initial}, initial.live(), graph().frames[loop].parent);
    const Form reading{.name = "load", .role = Role::load, .row_axes = axes_, .reads = "l"};
    load_ = add(make_op<Load>(reading, row_bytes_), {open_}, loaded, loop);
  }

  Value load() const { return load_; }

  /// Stores the entries `written` of `next` at each step, and returns the final value.
  [[gnu::cold]] Value close(Value next, Mask written, Mask live) const {
    const Shape& shape = load_.shape();
    const Mask rows = any_over(written, shape, shape.before(axes_));
    if (rows != written) next = emit_where(Role::rowwise, written, next, load_, shape, rows);
    const Form writing{.name = "store", .role = Role::store, .row_axes = axes_, .reads = "lnr", .exact_rows = rows};
    const Value store = add(make_op<StoreRows>(writing, row_bytes_, reverse_), {open_, load_, next}, kAll, loop_);
    graph().nodes[load_.id].store = store.id;
    const Form form{.name = "close", .role = Role::close, .row_axes = axes_, .reads = "rn"};
    return add(make_op<Copy>(form, shape, load_.dtype()), {open_, store}, live, open_.frame());
  }

 private:
  Value add(const OpPtr& op, const List<Value>& inputs, Mask live, Id frame) const {
    return graph().add({.op = op,
                        .inputs = inputs,
                        .shape = inputs[0].shape(),
                        .dtype = inputs[0].dtype(),
                        .live = live,
                        .frame = frame,
                        .is_mask = is_mask_});
  }

  Id loop_ = kNoId;
  bool reverse_ = false;
  bool is_mask_ = false;
  int axes_ = 0;
  Index row_bytes_ = 0;
  Value open_;
  Value load_;
};

}  // namespace skipgrad::detail
