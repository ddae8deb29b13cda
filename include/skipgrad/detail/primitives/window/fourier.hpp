#pragma once

// The Fourier transform of rows, and the frames of a signal. Each is linear, so its gradient is its adjoint.

#include "skipgrad/detail/ir/routines.hpp"
#include "skipgrad/detail/primitives/window/resample.hpp"

namespace skipgrad::detail {

/// Along the last axis, between `size` reals and their spectrum: its real parts, and then its imaginary ones.
struct Fourier {
  static constexpr const char* kName = "fourier";
  Index size;
  bool is_adjoint;
  Id routine;  // a Transform in Graph::code
  SKIPGRAD_ATTRIBUTES(size, is_adjoint, routine)

  Value of(Value x) const {
    x = fill_rows(x, x.rank() - 1);
    return emit(*this, {x.shape().with(-1, is_adjoint ? size : 2 * (size / 2 + 1)), x.dtype()},
                {.operands = {x}, .live = x.live(), .row_axes = x.rank() - 1});
  }

  void gradient(Backward& back) const { back.gradients[0] = Fourier{size, !is_adjoint, routine}.of(back.cotangent); }
};

SKIPGRAD_API Value fourier(const char* op, Value x, Index size, bool is_adjoint, const Transform& routine) {
  if (varies_along(x.live(), x.rank() - 1)) {
    fail(op, {"the last axis of ", x.shape(), " is masked, and a spectrum depends on the padded length. Use stft for ",
              "signals of different lengths, or unmask to read the padding as zeros."});
  }
  return Fourier{size, is_adjoint, add_code(own(new Transform(routine)))}.of(x);
}

/// The base of the two kinds below. Their first input is [rows..., 2]: where each row's signal starts, and its length.
struct Framing {
  Index size;
  Index hop;
  Index before;  // samples of reflection
  SKIPGRAD_ATTRIBUTES(size, hop, before)

  Index frames_in(Index length) const {
    return length == 0 || length + 2 * before < size ? 0 : (length + 2 * before - size) / hop + 1;
  }

  static int source_axis(Value result, int input, int axis) {
    const int samples = result.input(0).rank() - 1;
    return axis < samples || (input == 1 && axis == samples) ? axis : -1;
  }
  static bool mixes(Value result, int /*input*/, int axis) { return axis >= result.input(0).rank() - 1; }
  static Mask needs(Value result, int /*input*/, Mask demand) {
    return any_over(demand, result.shape(), result.input(0).shape().without(-1));
  }
};

Value overlap_add(const Framing& framing, Value extents, Value frames, Index samples);

/// [rows..., samples] to [rows..., frames, size].
struct Frames : Framing {
  static constexpr const char* kName = "frames";

  void gradient(Backward& back) const {
    back.gradients[1] = overlap_add(*this, back.input(0), back.cotangent, back.input(1).shape()[-1]);
  }
};

inline Value frames_of(const Framing& framing, Value extents, Value signal, Mask live) {
  const Shape shape = signal.shape().with(-1, framing.frames_in(signal.shape()[-1])) + Shape{framing.size};
  return emit(Frames{framing}, {shape, signal.dtype()},
              {.operands = {looked_up(extents), looked_up(by_rows(signal, signal.rank() - 1))},
               .live = live & live_rows(signal, signal.rank() - 1),
               .row_axes = signal.rank()});
}

/// The last input has the flags of the live frames.
struct OverlapAdd : Framing {
  static constexpr const char* kName = "overlap_add";

  void gradient(Backward& back) const {
    back.gradients[1] = frames_of(*this, back.input(0), back.cotangent, raw_mask(back.input(2)));
  }
};

inline Value overlap_add(const Framing& framing, Value extents, Value frames, Index samples) {
  const int axes = frames.rank() - 2;
  frames = by_rows(frames, axes + 1);
  return emit(OverlapAdd{framing}, {frames.shape().before(axes) + Shape{samples}, frames.dtype()},
              {.operands = {extents, looked_up(frames), spread(frames.live(), frames.shape().without(-1))},
               .live = live_rows(frames, axes),
               .row_axes = axes});
}

/// The live frames are those that each signal would have alone. If it starts at f, they start at f / hop.
SKIPGRAD_API Value frames(const char* op, Value signal, Index size, Index hop, bool is_centred) {
  const int axis = signal.rank() - 1;
  const Framing framing{size, hop, is_centred ? size / 2 : 0};
  const auto [first, length] = extent_along(op, signal, axis);
  const Shape column = signal.shape().with(-1, 1);
  const Value extents =
      cast(concat({zero_fill(expand(first, column)), zero_fill(expand(length, column))}, axis), DType::i32);
  Mask live = kAll;
  if (first.rank() > 0) {
    const Value every = scalar(DType::f64, static_cast<double>(hop));
    const Value numbers = widened(with_rank(numbered(framing.frames_in(signal.shape()[-1])), axis + 1));
    const Value start = (numbers - floor(first / every)) * every;
    live = as_mask(less_equal(scalar(DType::f64, 0), start)) &
           as_mask(less_equal(start, length + static_cast<double>(2 * framing.before - size)));
  }
  return frames_of(framing, extents, signal, live);
}

}  // namespace skipgrad::detail
