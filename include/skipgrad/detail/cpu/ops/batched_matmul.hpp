#pragma once

// Multiplies the live rows of each matrix of a batch, over the extents of its live depth and columns.

#include "skipgrad/detail/cpu/kernels/rows/strided.hpp"
#include "skipgrad/detail/cpu/ops/packing.hpp"
#include "skipgrad/detail/primitives/product/matmul.hpp"

namespace skipgrad::detail {

struct BatchedKernel : BatchedMatmul {
  static constexpr Index kChunk = 96;  // rows at a time

  Index height;
  Index depth;
  Index columns;
  StridedWalk<2> batch;  // through the matrices of both operands, which may be broadcast along it

  [[gnu::cold]] explicit BatchedKernel(Value result)
      : BatchedMatmul(result.as<BatchedMatmul>()),
        height(result.shape()[-2]),
        depth(result.input(kDepthFlags).shape()[-1]),
        columns(result.shape()[-1]),
        batch(batch_of(result),
              {strides_of(batch_of(result.input(kLeft))), strides_of(batch_of(result.input(kRight)))}) {}

  static Shape batch_of(Value matrices) { return matrices.shape().before(matrices.rank() - 2); }

  Cost cost(Value /*result*/) const { return {.effort = 2 * depth * columns}; }

  /// In elements: the right operand as panels; it, or a chunk of the left one, as it is stored; and a line of that.
  Index panels_room() const { return depth * round_up(columns, kAlignment / 4); }
  Index block_room() const { return depth * std::max(columns, std::min(height, kChunk)); }

  Execution execution(Value result) const {
    return {.scratch = (panels_room() + block_room() + height) * bytes_of(result.dtype()) + depth + columns,
            .counts_bytes = true};
  }

  /// From the first flag to the last.
  static Range read_extent(const Lookup& flags, Index step, Index matrix, Index count, bool* to) {
    flags.read(step, matrix * count, count, reinterpret_cast<std::byte*>(to));
    Range live{std::find(to, to + count, true) - to, count};
    while (live.end > live.begin && !to[live.end - 1]) --live.end;
    return live;
  }

  template <class T>
  class Matrix {
   public:
    Matrix(const BatchedKernel& op, const Call& call)
        : op_(op),
          call_(call),
          panels_(call.scratch<T>()),
          block_(panels_ + op.panels_room()),
          line_(block_ + op.block_room()),
          has_term_(reinterpret_cast<bool*>(line_ + op.height)) {}

    /// Notes that the call's next row is this one.
    void add_row(Index step, Index row) {
      if (step != step_ || row < index_ * op_.height || row >= (index_ + 1) * op_.height) {
        flush();
        enter(step, row / op_.height);
      }
      rows_[count_++] = row - index_ * op_.height;
      if (count_ == kChunk) flush();
    }

    SKIPGRAD_NOINLINE void flush() {
      if (count_ == 0) return;
      const bool transposed = op_.is_transposed(kLeft);
      const Range span{rows_[0], rows_[count_ - 1] + 1};
      if (span.size() == count_) {
        read(kLeft, transposed ? terms_ : span, transposed ? span : terms_, block_);
      } else if (transposed) {
        for (Index k = 0; k < terms_.size(); ++k) {
          read(kLeft, {terms_.begin + k, terms_.begin + k + 1}, span, line_);
          for (Index i = 0; i < count_; ++i) block_[k * count_ + i] = line_[rows_[i] - span.begin];
        }
      } else {
        for (Index i = 0; i < count_; ++i) read(kLeft, {rows_[i], rows_[i] + 1}, terms_, block_ + i * terms_.size());
      }
      clear_holes(count_, transposed);
      T* out = call_.out<T>() + done_ * op_.columns;
      if (live_columns_.size() < op_.columns) zero_bytes(out, count_ * op_.columns * kSize);
      Lookahead ahead;
      call_.gemm<T>().multiply({.rows = count_,
                                .depth = terms_.size(),
                                .columns = live_columns_.size(),
                                .left = block_,
                                .left_stride = transposed ? 1 : terms_.size(),
                                .left_step = transposed ? count_ : 1,
                                .right = panels_,
                                .out = out + live_columns_.begin,
                                .out_stride = op_.columns},
                               ahead);
      flops += 2 * count_ * terms_.size() * live_columns_.size();
      done_ += std::exchange(count_, 0);
    }

    Index flops = 0;
    Index bytes = 0;  // that it read

   private:
    static constexpr Index kSize = sizeof(T);

    SKIPGRAD_NOINLINE void enter(Index step, Index index) {
      step_ = step;
      index_ = index;
      operand_indices_ = op_.batch.offsets_of(index);
      terms_ = read_extent(call_.lookups[kDepthFlags], step, index, op_.depth, has_term_);
      live_columns_ = read_extent(call_.lookups[kColumnFlags], step, index, op_.columns, has_term_ + op_.depth);
      const Index width = live_columns_.size();
      const bool transposed = op_.is_transposed(kRight);
      read(kRight, transposed ? live_columns_ : terms_, transposed ? terms_ : live_columns_, block_);
      clear_holes(width, !transposed);
      if (transposed) {
        call_.gemm<T>().transposed_to_panels(block_, terms_.size(), width, panels_);
      } else {
        call_.gemm<T>().to_panels(block_, width, terms_.size(), width, panels_);
      }
    }

    /// Copies a block of an operand as it is stored.
    SKIPGRAD_NOINLINE void read(Input input, Range down, Range across, T* to) {
      bytes += down.size() * across.size() * kSize;
      const Shape& shape = *call_.in_row(input).shape;
      const Index together = across.size() == shape[-1] ? down.size() : 1;
      for (Index i = down.begin; i < down.end; i += together, to += across.size()) {
        call_.lookups[input].read(step_, ((operand_indices_[input] * shape[-2] + i) * shape[-1] + across.begin) * kSize,
                                  together * across.size() * kSize, reinterpret_cast<std::byte*>(to));
      }
    }

    /// The block is [terms, count], or its transpose.
    void clear_holes(Index count, bool terms_go_down) const {
      for (Index k = 0; k < terms_.size(); ++k) {
        for (Index i = 0; !has_term_[terms_.begin + k] && i < count; ++i)
          block_[terms_go_down ? k * count + i : i * terms_.size() + k] = 0;
      }
    }

    const BatchedKernel& op_;
    const Call& call_;
    T* panels_;
    T* block_;
    T* line_;
    bool* has_term_;
    Index step_ = -1;
    Index index_ = 0;  // in the batch
    std::array<Index, 2> operand_indices_{};
    Range terms_;
    Range live_columns_;
    std::array<Index, kChunk> rows_;  // that wait
    Index count_ = 0;
    Index done_ = 0;
  };

  template <class T>
  void run(const Call& call) const {
    Matrix<T> matrix(*this, call);
    call.for_each_row([&](Index /*i*/, Index step, Index row) { matrix.add_row(step, row); });
    matrix.flush();
    *call.flops += matrix.flops;
    *call.bytes += matrix.bytes + call.rows * call.out_row().bytes;
  }
};

BatchedKernel kernel_for(const BatchedMatmul&);

}  // namespace skipgrad::detail
