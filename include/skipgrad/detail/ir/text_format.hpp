#pragma once

// A graph as text, which ir/printer.hpp writes and ir/parser.hpp reads:
//
//   loop 1 {steps=5}
//   %2 = argument : float[4, 3]
//   %3 = argument{position=1} : bool[4]
//   %4 = parameter{of=@0"weight"} : float[3, 2]
//   %5 = matmul(%2, panels %4) : float[4, 2] {rows=1 live=%3}
//   outputs {results=[%5]}
//
// A node's line has its results, its kind and attributes, its operands with how each is read unless that is by rows,
// the types of its results, and its NodeFacts. Fields that hold only zeros are left out. A comment runs from # to the
// end of its line. Values are numbered in the order of their making, on which the logic of masks depends.

#include "skipgrad/detail/ir/mask.hpp"

namespace skipgrad::detail {

/// The values before this are the constant masks, which the text calls `none` and `all`.
inline constexpr Id kFirstPrinted = 2;

/// All of a node but its op, operands and results. The names are Node's, but for the first three.
struct NodeFacts {
  std::string name;  // of the op, if it is not its kind's
  int rows = 0;
  Id loop = kTopFrame;
  Mask live;
  Mask exact_rows;
  std::optional<Id> inner_frame;
  bool is_mask = false;
  Index decisions = 0;
  bool has_any = false;
  std::optional<Origin> origin;
  bool is_backward = false;
  std::optional<Id> priority;  // as the number of a value, if that is not its own
  Mask in_use;
  Value store;
  Value mean_of;
  Value mean_weights;
  Remark remark;
  bool is_alias = false;
  bool is_probed = false;
  bool is_checkpointed = false;
  std::string precision;
  SKIPGRAD_ATTRIBUTES(name, rows, loop, live, exact_rows, inner_frame, is_mask, decisions, has_any, origin, is_backward,
                      priority, in_use, store, mean_of, mean_weights, remark, is_alias, is_probed, is_checkpointed,
                      precision)

  /// Copies what needs no translation from a Node to NodeFacts, or back.
  static void copy_plain(const auto& from, auto& to) {
    to.live = from.live;
    to.exact_rows = from.exact_rows;
    to.is_mask = from.is_mask;
    to.in_use = from.in_use;
    to.store = from.store;
    to.mean_of = from.mean_of;
    to.mean_weights = from.mean_weights;
    to.remark = from.remark;
    to.is_alias = from.is_alias;
    to.is_probed = from.is_probed;
    to.is_checkpointed = from.is_checkpointed;
  }
};

inline void visit_frame(AttributeVisitor& visitor, Frame& frame) {
  visit_record(visitor, "parent, steps, reverse, running, is_chunked", frame.parent, frame.steps, frame.reverse,
               frame.running, frame.is_chunked);
}

inline void visit_outputs(AttributeVisitor& visitor, Graph& g) {
  visit_record(visitor, "results, effects, updates, watched, carries_whole_batch", g.results, g.effects, g.updates,
               g.watched, g.carries_whole_batch);
}

}  // namespace skipgrad::detail
