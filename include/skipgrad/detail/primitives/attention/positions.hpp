#pragma once

// Positions that count live steps, so that padding changes none.

#include "skipgrad/detail/primitives/entrywise/exponentials.hpp"
#include "skipgrad/detail/primitives/movement/slice.hpp"
#include "skipgrad/detail/primitives/reduction/cumsum.hpp"
#include "skipgrad/detail/primitives/reduction/reduce.hpp"

namespace skipgrad::detail {

/// 1 for each live step of [rows..., steps, features], and else 0. It has size 1 on the row axes that the mask lacks.
inline Value step_flags(Value x) {
  const Mask tokens = live_rows(x, x.rank() - 1);
  return cast(spread(tokens, padded(shape_of(tokens), x.rank() - 1).with(-1, x.shape()[-2])), DType::i32);
}

SKIPGRAD_API Value live_positions(Value x) {
  return restrict(cumsum(step_flags(x), -1) + -1, live_rows(x, x.rank() - 1));
}
inline Value live_steps(Value x) { return zero_fill(sum(step_flags(x), {-1}, true)); }

/// The cosines and the sines of position * base^(-2 i / width), for i below width / 2. Angles are found in double.
inline std::pair<Value, Value> position_waves(Value positions, Index width, double base, DType dtype) {
  List<double> rates;
  for (Index i = 0; i < width; i += 2)
    rates.push_back(std::pow(base, -static_cast<double>(i) / static_cast<double>(width)));
  const Value angles =
      unsqueeze(widened(positions), positions.rank()) * constant({{std::ssize(rates)}, DType::f64}, rates.begin());
  return {cast(cos(angles), dtype), cast(sin(angles), dtype)};
}

SKIPGRAD_API Value sinusoids(Value positions, Index width, double base, DType dtype) {
  const auto [cosines, sines] = position_waves(positions, width, base, dtype);
  const int last = cosines.rank();
  const Value both = concat({unsqueeze(sines, last), unsqueeze(cosines, last)}, last);
  return slice(reshape(both, sines.shape().with(-1, 2 * sines.shape()[-1])), last - 1, 0, width);
}

/// Turns pairs of features in each head. Inputs: the tokens, and their cosines and sines.
struct Rotate {
  static constexpr const char* kName = "rotary";
  bool interleaved;
  bool backwards;
  SKIPGRAD_ATTRIBUTES(interleaved, backwards)

  void gradient(Backward& back) const {
    const int axes = back.result.node().row_axes;
    const Value g = fill_rows(back.cotangent, axes);
    back.gradients[0] = emit(Rotate{interleaved, !backwards}, g.type(),
                             {.operands = {g, back.input(1), back.input(2)}, .live = g.live(), .row_axes = axes});
  }
};

/// It reads a dead feature as 0, and keeps the mask.
SKIPGRAD_API Value rotary(Value x, Value positions, Index heads, double base, bool interleaved) {
  if (x.rank() < 2 || heads < 1 || x.shape()[-1] % (2 * heads) != 0)
    fail("rotary", {x.shape(), " is not [rows..., steps, ", heads, " x an even width]."});
  const Shape tokens = x.shape().without(-1);
  if (!positions) positions = live_positions(x);
  if (positions.rank() > tokens.rank() ||
      !fits_left(padded({}, tokens.rank() - positions.rank()) + positions.shape(), tokens))
    fail("rotary", {"positions of ", positions.shape(), " do not broadcast to ", tokens, "."});
  const auto [cosines, sines] =
      position_waves(with_rank(positions, tokens.rank()), x.shape()[-1] / heads, base, x.dtype());
  const Shape waves = x.shape().with(-1, cosines.shape()[-1]);
  const Value rows = fill_rows(x, tokens.rank());
  const Value turned = emit(Rotate{interleaved, false}, x.type(),
                            {.operands = {rows, expand(cosines, waves), expand(sines, waves)},
                             .live = rows.live() & cosines.live(),
                             .row_axes = tokens.rank()});
  return with_mask(turned, x.live() & cosines.live());
}

}  // namespace skipgrad::detail
