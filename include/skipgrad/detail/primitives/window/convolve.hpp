#pragma once

#include "skipgrad/detail/primitives/movement/slice.hpp"
#include "skipgrad/detail/primitives/product/weight_gradient.hpp"
#include "skipgrad/detail/primitives/window/taps.hpp"

namespace skipgrad::detail {

/// The base of the kinds of convolution. The weight is [groups * out, taps * in].
struct Convolution : Tapping {
  enum MoreInput { kSourceEntries = kFirstOther, kOwnEntries, kBias = kOwnEntries, kWeight };

  Index groups;
  Index in;  // channels of a group
  Index out;

  bool is_depthwise() const { return in == 1 && out == 1; }
  Index depth() const { return taps() * in; }
  Index strides() const { return reverse ? sliding.windows.down.stride * sliding.windows.across.stride : 1; }

  /// SKIPGRAD_ATTRIBUTES cannot list those of a base too.
  static void visit_attributes(Convolution& self, AttributeVisitor& visitor) {
    visit_record(visitor, "taps, groups, in, out", static_cast<Tapping&>(self), self.groups, self.in, self.out);
  }
};

Value emit_convolution(const Convolution& op, Value source, Value weight, Value bias, Mask live);

/// Flags for each entry, if the mask is finer than rows.
inline Operand entry_flags(Value x) {
  return varies_along(x.live(), x.rank() - 1) ? looked_up(spread(x.live(), x.shape())) : unread(value_of(kAll));
}

/// The gradient of the source, from the cotangent and the weight.
inline Value convolve_back(const Convolution& op, Value g, Value weight, Mask wanted) {
  const Value swapped = reshape(permute(reshape(weight, {op.groups, op.out, op.taps(), op.in}), {0, 3, 2, 1}),
                                {op.groups * op.in, op.taps() * op.out});
  return emit_convolution({{op.sliding, !op.reverse}, op.groups, op.out, op.in}, g, swapped, {},
                          op.seen_by(g.live(), g.shape()) & wanted);
}

/// The source of a node of a Convolution, with the mask that it was given.
inline Value given_source(Value result) {
  return restrict(result.input(Tapping::kSource), raw_mask(result.input(Convolution::kSourceEntries)));
}

struct ConvWeightGradient : Convolution {
  static constexpr const char* kName = "conv_weight_gradient";
  static constexpr Traits kTraits{.role = Role::fold, .multiplies = true};

  void gradient(Backward& back) const {
    const Value g = restrict(back.input(kOwn), raw_mask(back.input(kOwnEntries)));
    const Value weight = fill_rows(back.cotangent, 0);
    back.give(kOwn, [&] {
      return emit_convolution(*this, given_source(back.result), weight, {}, back.result.node().exact_rows);
    });
    back.give(kSource, [&] { return convolve_back(*this, g, weight, back.input(kSource).live()); });
  }
};

/// Its first input is left for passes/pack_weights.hpp to fill.
struct Convolve : Convolution {
  static constexpr const char* kName = "conv";
  static constexpr Traits kTraits{.multiplies = true};

  void gradient(Backward& back) const {
    const Value weight = back.input(kWeight);
    const Value g = back.cotangent;
    back.give(kSource, [&] { return convolve_back(*this, g, weight, back.input(kSource).live()); });
    back.give(kWeight, [&] {
      const Value rows = fill_rows(g, g.rank() - 1);
      Operands all{rows};
      for (int i = kSource; i <= kSourceEntries; ++i) all.push_back(back.result.node().operands[i]);
      all.push_back(looked_up(spread(g.live(), g.shape().with(-1, extent(shape_of(g.live()), g.rank() - 1)))));
      return weight_gradient(ConvWeightGradient{*this}, all, rows, weight);
    });
    back.gradients[kBias] = g;
  }
};

/// `bias` may be absent. `live` is on rows.
inline Value emit_convolution(const Convolution& op, Value source, Value weight, Value bias, Mask live) {
  // Taps that are multiplied one by one could split a pair, and a depthwise convolution has no matrices.
  const Override<const MixedPrecision*> precision(scope().precision,
                                                  op.strides() > 1 || op.is_depthwise() ? nullptr : scope().precision);
  Operands operands = op.operands(unread(value_of(kAll)), source);
  for (const Operand more : {entry_flags(source), bias ? whole(bias) : unread(value_of(kAll)), whole(weight)})
    operands.push_back(more);
  return emit(Convolve{op}, {op.result_shape(op.groups * op.out), source.dtype()},
              {.operands = operands,
               .live = live & weight.live() & (bias ? bias.live() : kAll),
               .row_axes = source.rank() - 1});
}

inline void require_channels(const char* op, Value x, Index channels) {
  if (x.shape()[-1] != channels)
    fail(op, {"the input is ", x.shape(), ", but the layer takes ", channels, " channels. Channels go last."});
}

/// weight: PyTorch's [filters, channels / groups, kernel...]. `bias` may be absent.
SKIPGRAD_API Value convolve(const char* op, Value x, Value weight, Value bias, const WindowSizes& sizes, Index groups) {
  const Shape& kernel = weight.shape();
  const Sliding sliding(op, x, kernel.rank() - 2, sizes);
  require_channels(op, x, kernel[1] * groups);
  if (kernel[1] == 1 && groups > 1 && groups != kernel[0]) {
    // It is depthwise once each channel is repeated for its filters.
    x = reshape(expand(unsqueeze(x, x.rank()), x.shape() + Shape{kernel[0] / groups}), x.shape().with(-1, kernel[0]));
    groups = kernel[0];
  }
  const Value by_taps = reshape(permute(weight, sliding.axes == 2 ? List{0, 2, 3, 1} : List{0, 2, 1}),
                                {kernel[0], kernel.from(1).size()});
  const Convolution convolution{{sliding, false}, groups, kernel[1], kernel[0] / groups};
  return checked_windows(op, emit_convolution(convolution, x, by_taps, bias, sliding.live_windows()), x, convolution);
}

/// weight: PyTorch's [channels, filters / groups, kernel...].
SKIPGRAD_API Value convolve_transposed(const char* op, Value x, Value weight, Value bias, const WindowSizes& sizes,
                                       WindowSizes::Pair extra, Index groups) {
  const Shape& kernel = weight.shape();
  const Sliding sliding = Sliding::producing(op, x, kernel.rank() - 2, sizes, extra);
  require_channels(op, x, kernel[0]);
  const Convolution convolution{{sliding, true}, groups, kernel[0] / groups, kernel[1]};
  const Value by_taps =
      permute(reshape(weight, {groups, convolution.in, convolution.out, convolution.taps()}), {0, 2, 3, 1});
  const Value weights = reshape(by_taps, {groups * convolution.out, convolution.depth()});
  return checked_windows(op, emit_convolution(convolution, x, weights, bias, sliding.positions), x, convolution);
}

}  // namespace skipgrad::detail
