#pragma once

// What every graph must satisfy. Builds with SKIPGRAD_VERIFY check it after each pass.

#include "skipgrad/detail/ir/mask_reductions.hpp"
#include "skipgrad/detail/ir/reach.hpp"

namespace skipgrad::detail {

inline void require(bool holds, const char* pass, Value value, const char* what) {
  if (!holds) fail("verify", {"after ", pass, ", ", label_of(value), " ", what, ". This is a bug in skipgrad."});
}

inline void verify_node(const char* pass, Value value) {
  const Graph& g = graph();
  const Node& node = value.node();
  const auto check = [&](bool holds, const char* what) { require(holds, pass, value, what); };
  const Id reader = node.inner_frame == kNoId ? node.frame : node.inner_frame;
  const Shape rows = (node.is_fold() ? value.input(0) : value).shape().before(node.row_axes);
  check(node.is_fold() || node.is_sink() || node.exact_rows == kAll, "names exact rows, but is no fold or sink");
  check(!node.is_fold() || node.inner_frame != kNoId, "is a fold with no inner frame");
  check(g.encloses(node.frame, reader), "reads a loop that is not inside it");
  check(value_of(node.live).dtype() == DType::boolean && fits_left(shape_of(node.live), value.shape()),
        "has a mask that does not fit");
  check(fits_left(shape_of(node.exact_rows), rows), "has exact rows that do not fit");
  check(g.encloses(frame_of(node.live), node.frame) && g.encloses(frame_of(node.exact_rows), reader),
        "has a mask from a loop that it is not in");
  check(node.results.size() == 1 || shape_of(node.live).rank() <= node.row_axes,
        "has several results, and a mask finer than rows");
  for (const Value result : node.results)
    check(node.is_fold() || result.shape().before(node.row_axes) == rows, "has results with different rows");
  if (node.is_view()) {
    check(last_input(value).shape() == value.shape() && last_input(value).dtype() == value.dtype(),
          "is a view of another type");
  }
  for (const auto [input, read] : node.operands) {
    check(!input.node().is_sink() || read == Read::none, "reads a sink");
    check(node.is_backward() || !input.node().is_backward() || input.node().is_mask,
          "is forward, but reads the backward pass");
    check(read == Read::none || g.encloses(input.frame(), reader), "reads a value of a loop that it is not in");
    check(read != Read::rows || node.is_view() || input.shape().before(node.row_axes) == rows,
          "reads other rows than its own");
    check(!is_panels(read) || input.rank() == 2, "reads panels of what is no matrix");
  }
}

inline void verify_graph(const char* pass, const List<Value>& roots) {
  const ValueSet needed = needed_by(roots);
  ValueSet listed(needed.size(), 0);
  for (const Value value : sources_first()) {
    listed[value.id] = 1;
    if (!needed[value.id] || value.node().is_leaf()) continue;
    for (const Value source : sources_of(value, Edges::data_and_masks))
      require(listed[source.id], pass, value, "is on a cycle that no carry breaks");
    if (value.index() == 0) verify_node(pass, value);
  }
}

}  // namespace skipgrad::detail
