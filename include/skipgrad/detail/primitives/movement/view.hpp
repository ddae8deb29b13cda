#pragma once

// Ops that change what is live, or where gradients go, and leave the data alone. They cost nothing in a call.

#include "skipgrad/detail/ir/mask_reductions.hpp"
#include "skipgrad/detail/trace/tracer.hpp"

namespace skipgrad::detail {

struct MaskView {
  static constexpr const char* kName = "masked";
  static constexpr Traits kTraits{.role = Role::view, .entrywise = true};

  static void gradient(Backward& back) { back.gradients[0] = back.cotangent; }
};

/// Gives `x` a mask that lies within its own. A kernel's result is live on whole rows, which must not stay in the mask.
inline Value with_mask(Value x, Mask live) {
  return live == x.live() ? x : emit(MaskView{}, x.type(), {.operands = {x}, .live = live});
}

/// A view whose mask hides only zeros, and leaves some entry in each live row of its input. So to fill it, or to find
/// its rows, takes no flag for each entry.
struct MaskedZeros {
  static constexpr const char* kName = "masked_zeros";
  static constexpr Traits kTraits = MaskView::kTraits;
  int row_axes;  // along which alone its input's mask varies
  SKIPGRAD_ATTRIBUTES(row_axes)

  static void gradient(Backward& back) { MaskView::gradient(back); }
};

inline Value masked_zeros(Value rows, int row_axes, Mask live) {
  return emit(MaskedZeros{row_axes}, rows.type(), {.operands = {rows}, .live = live});
}

/// Whether a mask keeps or drops whole rows of a MaskedZeros.
inline bool spares_zeros(Value x, Mask mask) {
  return x.is<MaskedZeros>() && shape_of(mask).rank() <= x.as<MaskedZeros>().row_axes;
}

SKIPGRAD_API Value restrict(Value x, Mask mask) {
  const Mask live = x.live() & mask;
  if (live == x.live() || !spares_zeros(x, mask)) return with_mask(x, live);
  return masked_zeros(restrict(x.input(0), mask), x.as<MaskedZeros>().row_axes, live);
}

/// The rows, over the first `axes` axes, that hold a live entry.
SKIPGRAD_API Mask live_rows(Value x, int axes) {
  if (x.is<MaskedZeros>() && axes <= x.as<MaskedZeros>().row_axes) x = x.input(0);
  return any_over(x.live(), x.shape(), x.shape().before(axes));
}

/// A view of `x` that is a value of its own while the function is traced: to stand for another Var, or to bear a
/// remark. No plan has it: see passes/bypass_aliases.hpp.
inline Value alias(Value x, const Remark& remark = {}) {
  return add_node(MaskView{}, x.type(),
                  {.operands = {x},
                   .live = x.live(),
                   .frame = x.frame(),
                   .in_use = x.node().in_use,
                   .remark = remark,
                   .is_alias = true});
}

/// The value for a new Var. Each Var has its own, even from an op that returned its operand, so that a gradient follows
/// the paths of the user's program.
inline Value value_for_var(Value x) {
  const bool is_shared = has_var(x) || (x.node().is_leaf() && !x.is<ArgumentLeaf>());
  const bool is_seen_through = x.is<MaskedZeros>();
  if ((is_shared || is_seen_through) && is_real(x.dtype())) x = alias(x);
  tracer().notes_on(x).has_var = true;
  return tracer().vars.push_back(x);
}

/// For a pass: makes a value a view of another with the same meaning, so that all its readers read that.
inline void replace(Value old, Value with) {
  Node view{.operands = {with}, .live = old.live(), .frame = old.frame(), .op = MaskView{}, .results = {old}};
  view.phase = old.node().phase;
  view.priority = old.node().priority;
  view.in_use = old.node().in_use;
  graph().replace_nodes(view);
}

/// A user's flags as a mask for `shape`.
SKIPGRAD_API Mask mask_for(const char* op, Value flags, const Shape& shape) {
  if (!fits_left(flags.shape(), shape)) {
    fail(op, {"a mask of ", flags.shape(), " does not fit a value of ", shape,
              ". A mask aligns with the left of the shape, and each of its axes has the value's size or 1."});
  }
  return as_mask(flags);
}

/// `x` under a user's flags.
SKIPGRAD_API Value masked(const char* op, Value x, Value flags) {
  const Remark remark{.says = Remark::masked, .first = flags, .op = op};
  const Value result = restrict(x, mask_for(op, flags, x.shape()));
  if (result == x) return alias(x, remark);
  graph().node(result).remark = remark;
  return result;
}

struct StopGradient {
  static constexpr const char* kName = "stop_gradient";
  static constexpr Traits kTraits{.role = Role::view, .entrywise = true, .constant = true};
};

SKIPGRAD_API Value stop_gradient(Value x) {
  return emit(StopGradient{}, x.type(), {.operands = {x}, .live = x.live()});
}

/// The base of the views whose gradient reads a forward value, input 0. As an operand, that is computed wherever
/// needed.
struct ViewWithSetting {
  static constexpr Traits kTraits{.role = Role::view};

  static std::optional<Mask> needs(Value /*result*/, int input, Mask demand) {
    return input == 1 ? std::optional(demand) : std::nullopt;
  }
};

SKIPGRAD_API bool is_masked_along(Value x, int axis) { return varies_along(x.live(), axis); }

/// Which entries are live, over the first `axes` axes.
SKIPGRAD_API Value mask_of(Value x, int axes) {
  if (axes < 0 || axes > x.rank()) fail("mask_of", {x.shape(), " does not have ", axes, " axes."});
  return alias(spread(live_rows(x, axes), x.shape().before(axes)), {.says = Remark::mask_of, .first = x});
}

}  // namespace skipgrad::detail
