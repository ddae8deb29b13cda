#pragma once

// A carry takes a value from one step of a loop to the next. It is four nodes:
//   open   outside the loop: a dense buffer that starts as the initial value
//   load   at each step: some rows of the buffer
//   store  at each step, after the load: overwrites some rows, so the others pass through
//   close  outside again: the buffer after the last step
// The cotangent of a carry is one too, and so may be the masks of both.

#include "skipgrad/detail/primitives/movement/where.hpp"

namespace skipgrad::detail {

/// The base of the kinds that hand a carry on as it is.
struct Carrying {
  static int source_axis(Value /*result*/, int /*input*/, int axis) { return axis; }
  static bool mixes(Value /*result*/, int /*input*/, int /*axis*/) { return false; }
};

struct OpenCarry {
  static constexpr const char* kName = "open";
  static constexpr Traits kTraits{.entrywise = true};
  /// A row that the initial value does not store is dead or not needed, so it is left unset. Only a fill or a mask
  /// counts on such rows to read as zero.
  bool stored_only;
  SKIPGRAD_ATTRIBUTES(stored_only)

  static void gradient(Backward& back) { back.gradients[0] = back.cotangent; }
};

struct LoadCarry : Carrying {
  static constexpr const char* kName = "load";
  static constexpr Traits kTraits{.loads_carry = true};
};

/// Inputs: the open, the load, and the next value. If a plan gives it a result, that is the memory of the next load,
/// and it writes there instead.
struct StoreCarry : Carrying {
  static constexpr const char* kName = "store";
  static constexpr Traits kTraits{.role = Role::sink};
  static constexpr int kOpen = 0;  // its inputs
  static constexpr int kLoad = 1;
  static constexpr int kNext = 2;
  bool reverse;  // whether the loop runs from its last step to its first
  /// After a step at which it stores no row, no carry on its cycle changes again, so the loop may stop there.
  bool ends_loop = false;
  SKIPGRAD_ATTRIBUTES(reverse, ends_loop)
};

/// Inputs: the open and the store.
struct CloseCarry : Carrying {
  static constexpr const char* kName = "close";
};

inline bool is_carry_node(Value value) {
  return value.is<OpenCarry>() || value.is<LoadCarry>() || value.is<StoreCarry>() || value.is<CloseCarry>();
}

class Carry {
 public:
  Carry() = default;

  /// `loaded` says which rows are read at each step.
  Carry(Value initial, Id loop, bool reverse, Mask loaded, bool is_mask = false)
      : loop_(loop), reverse_(reverse), is_mask_(is_mask), axes_(is_mask ? 0 : row_axes_of(initial.shape())) {
    open_ = add(OpenCarry{!data_of(initial).is<ZeroFill>() && !data_of(initial).node().is_mask}, {looked_up(initial)},
                initial.live(), graph().frames[loop].parent);
    load_ = add(LoadCarry{}, {looked_up(open_)}, loaded, loop);
  }

  Value load() const { return load_; }

  /// See StoreCarry::ends_loop.
  void let_end_loop() { ends_loop_ = true; }

  /// Stores the entries `written` of `next` at each step, and returns the final value.
  Value close(Value next, Mask written, Mask live) const {
    const Shape& shape = load_.shape();
    const Mask rows = any_over(written, shape, shape.before(axes_));
    if (rows != written) next = emit_where(written, next, load_, shape, rows);
    const Value store = add(StoreCarry{{}, reverse_, ends_loop_}, {looked_up(open_), unread(load_), next}, kAll, loop_);
    graph().node(store).exact_rows = rows;
    graph().node(load_).store = store;
    return add(CloseCarry{}, {open_, unread(store)}, live, open_.frame());
  }

 private:
  Value add(const Op& op, const Operands& operands, Mask live, Id frame) const {
    return add_node(op, operands[0].value.type(),
                    {.operands = operands, .live = live, .row_axes = axes_, .frame = frame, .is_mask = is_mask_});
  }

  Id loop_ = kNoId;
  bool reverse_ = false;
  bool is_mask_ = false;
  bool ends_loop_ = false;
  int axes_ = 0;
  Value open_;
  Value load_;
};

}  // namespace skipgrad::detail
