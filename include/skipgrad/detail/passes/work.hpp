#pragma once

// How much a node's kernel has to do, for sharing it among threads.

#include "skipgrad/detail/cpu/ops/kernel.hpp"

namespace skipgrad::detail {

/// A block of more rows than this gains nothing in its products, and its values leave the cache.
inline constexpr Index kRowsOfBlock = 384;

inline Index total_steps(Id frame) { return graph().frames[frame].total_steps; }

/// For sizes of which either may be 0.
inline Index ratio(Index many, Index few) { return few == 0 ? 0 : many / few; }

/// The frame whose steps a node's kernel runs over.
inline Id frame_of_rows(const Node& node) { return node.is_fold() ? node.inner_frame : node.frame; }

/// The rows that it runs over at each of those steps, live or not.
inline Index rows_per_step(Value value) {
  return (value.node().is_fold() ? value.input(0) : value).shape().before(value.node().row_axes).size();
}

/// In arithmetic operations, with what a core could compute while it moves the row's bytes.
inline double work_per_row(Value value) {
  constexpr Index kFlopsPerByte = 2;
  const Node& node = value.node();
  Index moved = ratio(value.bytes(), rows_per_step(value));
  for (int i = 0; i < node.operands.size(); ++i) {
    if (node.read(i) == Read::rows) moved += row_size(value, i) * bytes_of(value.input(i).dtype());
  }
  const Cost cost = cost_of(value);
  return static_cast<double>(cost.flops + cost.effort + kFlopsPerByte * moved);
}

/// What a product takes to read its weight, however few rows it has.
inline double work_per_call(Value value) {
  Index bytes = 0;
  for (const auto [input, read] : value.node().operands) bytes += is_whole(read) ? input.bytes() : 0;
  return value.node().op.traits().multiplies ? static_cast<double>(bytes) : 0;
}

}  // namespace skipgrad::detail
