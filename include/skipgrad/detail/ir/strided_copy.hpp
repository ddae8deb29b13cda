#pragma once

#include "skipgrad/detail/ir/graph.hpp"
#include "skipgrad/detail/cpu/kernels/rows/strided.hpp"

namespace skipgrad::detail {

/// A result whose entry at an index is the input's entry at `offset + index . strides`.
struct Strided {
  Shape shape;
  Shape strides;
  Index offset = 0;
};

/// The base of the kinds that copy a strided view of each row.
struct StridedCopy {
  Strided view;
  StridedWalk<1> walk;

  StridedCopy(const Strided& of, int row_axes) : view(of), walk(of.shape.from(row_axes), {of.strides.from(row_axes)}) {}

  std::string describe() const { return join({"strides ", view.strides, " from ", view.offset}); }

  void run(const Call& call) const {
    const Index bytes = bytes_of(call.out_row().dtype);
    for (Index row = 0; row < call.rows; ++row) {
      std::byte* out = call.outputs[0] + row * call.out_row().bytes;
      const std::byte* in = call.inputs[0] + row * call.in_row(0).bytes + view.offset * bytes;
      walk.for_each_run([&](Index flat, const auto& at) {
        copy_strided(out + flat * bytes, in + at[0] * bytes, walk.run_length(), walk.run_strides()[0], bytes);
      });
    }
  }
};

}  // namespace skipgrad::detail
