#pragma once

// Sums over live entries, along axes and over the steps of loops.

#include "skipgrad/kernels/sums.hpp"
#include "skipgrad/ops/where.hpp"

namespace skipgrad::detail {

/// [rows, length, width] to [rows, width].
class SumAxis : public Op {
 public:
  SumAxis(int axis, Index length, Index width, DType dtype)
      : Op({.name = "sum",
            .row_axes = axis,
            .flops = length * width,
            .scratch = width * bytes_of(dtype),
            .aligned = true}),
        length_(length),
        width_(width),
        dtype_(dtype) {}

  void run(const Call& call) const override {
    with_number(dtype_, [&]<class T>(T) {
      for (Index row = 0; row < call.rows; ++row) {
        sum_rows(call.in<T>(0) + row * length_ * width_, length_, width_, width_, call.out<T>() + row * width_,
                 call.scratch<T>());
      }
    });
  }

 private:
  Index length_;
  Index width_;
  DType dtype_;
};

/// Adds each live row, at every step, to the row `row % kept` of a [kept, width] result.
class SumRows : public Op {
 public:
  SumRows(const Form& form, Index kept, Index width, DType dtype)
      : Op(form), kept_(kept), width_(width), dtype_(dtype) {}

  void run(const Call& call) const override {
    with_number(dtype_, [&]<class T>(T) {
      const auto work = static_cast<double>(call.rows * width_ * 8);
      if (kept_ > 1) zero_bytes(call.outputs[0], kept_ * width_ * Index{sizeof(T)});
      call.pool->split(width_, kAlignment, work, [&](Range columns, int part) {
        const T* in = call.in<T>(0) + columns.begin;
        T* out = call.out<T>() + columns.begin;
        kept_ == 1 ? sum_rows(in, call.rows, width_, columns.size(), out, call.scratch<T>(part))
                   : sum_blocks(call, in, columns.size(), out, call.scratch<T>(part));
      });
    });
  }

 private:
  /// A block is `kept` adjacent rows, live or not. They are summed in chunks, as `sum_rows` sums rows.
  /// chunk: [kept, columns] of scratch, if there can be more than one.
  template <class T>
  void sum_blocks(const Call& call, const T* in, Index columns, T* out, T* chunk) const {
    const auto end_chunk = [&] {
      for (Index row = 0; row < kept_; ++row) add_chunk(out + row * width_, chunk + row * columns, columns);
    };
    Index blocks = 0;
    Index last_step = -1;
    Index first_row = 0;  // of the block
    call.for_each_row([&](Index i, Index step, Index row) {
      if (step != last_step || row >= first_row + kept_) {
        if (blocks == kSumChunk) zero_bytes(chunk, kept_ * columns * Index{sizeof(T)});
        if (blocks > kSumChunk && blocks % kSumChunk == 0) end_chunk();
        ++blocks, last_step = step, first_row = row - row % kept_;
      }
      row -= first_row;
      add_to(blocks > kSumChunk ? chunk + row * columns : out + row * width_, in + i * width_, columns);
    });
    if (blocks > kSumChunk) end_chunk();
  }

  Index kept_;
  Index width_;
  DType dtype_;
};

/// Sums the leading `summed` axes, and the steps of loops out to `frame`, without unpacking.
[[gnu::cold]] inline Value sum_leading(Value x, int summed, Id frame) {
  const Shape from = x.shape();
  const int axes = row_axes_of(from);
  const Shape shape = padded({}, summed) + from.from(summed);
  const Mask live = any_step(any_over(x.live(), from, shape), x.frame(), frame);
  const Index width = from.from(axes).size();
  const Index blocks = from.before(summed).size() * graph().frames[x.frame()].total_steps;
  const Form form{.name = "sum_rows",
                  .role = Role::fold,
                  .row_axes = axes,
                  .flops = width,
                  .scratch = (blocks > kSumChunk ? shape.size() : width) * bytes_of(x.dtype()),
                  .aligned = true,
                  .exact_rows = live_rows(x, axes),
                  .inner_frame = x.frame()};
  const OpPtr op = make_ruled_op<SumRows>(Rules{[=](Value g) { return expand(g, from); }}, form,
                                          shape.before(axes).size(), width, x.dtype());
  return emit(op, {fill_rows(x, axes)}, shape, x.dtype(), live, frame);
}

/// Undoes broadcasting to `x` from `shape`, and from outside the loops within `frame`. A sum over none is dead.
/// Ints are not checked for overflow.
[[gnu::cold]] inline Value sum_to(Value x, const Shape& shape, Id frame = kNoId) {
  const Shape target = padded({}, x.rank() - shape.rank()) + shape;
  if (frame == kNoId || graph().encloses(x.frame(), frame)) frame = x.frame();
  int leading = 0;
  while (leading < row_axes_of(target) && target[leading] == 1) ++leading;
  const bool mixes_rows = x.shape().before(leading).size() != 1;
  if (mixes_rows) x = sum_leading(x, leading, frame);
  for (int end = x.rank(); end > 0; --end) {
    int axis = end;
    while (axis > 0 && x.shape()[axis - 1] != target[axis - 1]) --axis;
    if (axis == end) continue;
    const Shape from = x.shape();
    const Shape to = padded(from.before(axis), end) + from.from(end);
    const Mask live = any_over(x.live(), from, to);
    const OpPtr op = make_ruled_op<SumAxis>(Rules{[=](Value g) { return expand(g, from); }}, axis,
                                            from.before(end).from(axis).size(), from.from(end).size(), x.dtype());
    x = emit(op, {zero_fill(x, live)}, to, x.dtype(), live);
  }
  if (!graph().encloses(x.frame(), frame)) x = sum_leading(x, 0, frame);
  return reshape(x, shape);
}

}  // namespace skipgrad::detail
