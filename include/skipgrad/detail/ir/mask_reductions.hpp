#pragma once

// Reducing masks with "any", over axes and over the steps of loops.

#include "skipgrad/detail/ir/mask_axes.hpp"

namespace skipgrad::detail {

/// Is true where any entry of its input is, along the axes on which its result has size 1.
struct AnyOverAxes {
  static constexpr const char* kName = "mask_any";
  static constexpr Traits kTraits{.entrywise = true, .merges = true};
};

/// An AnyOverAxes of a wide mask, of which it reads the rows that are stored.
struct AnyOverWide : AnyOverAxes {
  static constexpr const char* kName = "mask_any_of_rows";
};

struct AnyOverSteps {
  static constexpr const char* kName = "mask_any_step";
  static constexpr Traits kTraits{.role = Role::fold, .entrywise = true, .merges = true};
};

Mask any_over(Mask mask, const Shape& from, const Shape& to);
Mask any_step(Mask mask, Id inner, Id outer);

struct ReduceAxes {
  static constexpr const char* kName = "reduce_axes";
  Shape from;
  Shape to;
  SKIPGRAD_ATTRIBUTES(from, to)

  Mask derive(Mask mask) const { return any_over(mask, from, to); }
};

struct ReduceSteps {
  static constexpr const char* kName = "reduce_steps";
  Id inner;
  Id outer;
  SKIPGRAD_ATTRIBUTES(inner, outer)

  Mask derive(Mask mask) const { return any_step(mask, inner, outer); }
};

/// Reduces the mask of a value of shape `from` with "any", along the axes that `to` lacks or has as 1.
inline Mask any_over(Mask mask, const Shape& from, const Shape& to) {
  for (int axis = 0; axis < from.rank(); ++axis) {
    if (from[axis] == 0 && extent(to, axis) == 1) return kNone;
  }
  if (mask == kAll || mask == kNone) return mask;
  const auto reduce = [&](Value part) {
    const Shape own = trimmed(part.shape());
    Shape shape;
    for (int axis = 0; axis < own.rank(); ++axis) shape.push_back(extent(to, axis) == 1 ? 1 : own[axis]);
    const bool wide = is_wide(own) && own == part.shape();
    const Mask any = derived_mask(wide ? Op(AnyOverWide{}) : Op(AnyOverAxes{}), trimmed(shape),
                                  {.operands = {wide ? looked_up(part) : part}, .logic = {.has_any = true}});
    return diagram::with_origin(any, {{part.id}, ReduceAxes{from, to}});
  };
  const auto varies = [&](Value atom) { return !fits_left(trimmed(atom.shape()), to); };
  // Flags for each entry are reduced together with the masks on their rows, so that dead rows are not read.
  if (const Shape own = shape_of(mask);
      is_wide(own) && diagram::weight(mask) > 0 && varies(value_of(mask)) && value_of(mask).input(0).shape() == own)
    return reduce(value_of(mask)) & any_over(steady_part(mask, along_axis(own.rank() - 1)), from, to);
  return reduce_atoms(mask, varies, reduce);
}

/// Reduces a mask with "any" over the steps of the loops from `inner` out to `outer`.
inline Mask any_step(Mask mask, Id inner, Id outer) {
  const Graph& g = graph();
  if (g.encloses(inner, outer)) return mask;
  if (g.frames[inner].total_steps == 0) return kNone;
  const auto varies = [&](Value atom) { return !g.encloses(atom.frame(), outer); };
  return reduce_atoms(mask, varies, [&](Value part) {
    const Shape own = trimmed(part.shape());

    const Mask any =
        derived_mask(AnyOverSteps{}, own,
                     {.operands = {part}, .frame = outer, .inner_frame = part.frame(), .logic = {.has_any = true}});

    return diagram::with_origin(any, {{part.id}, ReduceSteps{inner, outer}});
  });
}

}  // namespace skipgrad::detail
