#pragma once

// What every pass is handed: a graph, what is asked of it, and what the passes before have found.

#include "skipgrad/detail/ir/reach.hpp"
#include "skipgrad/detail/passes/options.hpp"
#include "skipgrad/detail/primitives/movement/view.hpp"

namespace skipgrad::detail {

struct Placement {
  Value source;        // the value that holds its data: itself, unless it is a view
  Mask stored = kAll;  // its rows
  Value layout;        // of the result; empty when dense
  Value rows;          // the layout that its kernel runs over: the same, except for folds and sinks
};

/// A node to run, or the start of a loop whose body is the entries up to `body_end`.
struct Scheduled {
  enum class Is : bool { node, loop } is;
  Value node{};
  Id loop = kNoId;
  bool reverse = false;
  int body_end = 0;

  bool is_loop() const { return is == Is::loop; }
};

/// A stretch of the schedule that needs nothing from the other jobs of its stage.
struct ScheduledJob {
  int stage;
  int begin;
  int end;
  /// Cut the rows of each of its values into this many equal groups, and each group needs nothing from the others.
  Index groups;
};

/// What a call asks of its plan.
struct Goal {
  Gradients gradients = Gradients::none;
  ValueTest is_trained{};  // picks the slots' leaves that get gradients
  void (*weigh)(Compilation&) = nullptr;
  bool takes_notes = false;  // for explain()
};

/// Facts that follow from the graph. Each is found when it is first asked for, and stays as it is during a pass.
class Analyses {
 public:
  /// The values that the outputs depend on.
  const ValueSet& needed() {
    if (needed_.empty()) needed_ = needed_by(graph().roots());
    return needed_;
  }

  /// Every value after its sources.
  const List<Value>& order() {
    if (order_.empty()) order_ = sources_first();
    return order_;
  }

  /// By value, how many needed nodes and outputs read it.
  const List<int>& readers() {
    if (!readers_.empty()) return readers_;
    readers_.resize(needed().size());
    for (const Value root : graph().roots()) ++readers_[root.id];
    for (Id id = 0; id < std::ssize(needed_); ++id) {
      for (const Value source : sources_of({id}, Edges::data)) readers_[source.id] += needed_[id];
    }
    return readers_;
  }

 private:
  ValueSet needed_;
  List<Value> order_;
  List<int> readers_;
};

/// Its graph must be the open one.
struct Compilation {
  Graph& graph;
  PlanOptions options{};
  Goal goal{};
  Analyses analyses{};

  // Each of these is empty until its pass has run.
  Value part_weight{};           // weigh_part: of one part of an accumulated batch...
  Value loss_cotangent{};        // ...and what that gives the loss in place of 1
  List<Slot*> trained{};         // add_backward: the parameters that a call may add gradients to
  List<Mask> demand{};           // find_demand: by value
  List<Placement> placements{};  // choose_layouts: by value
  List<Scheduled> schedule{};    // order_nodes
  ValueSet cached{};             // find_cached: by the first result of a node
  List<ScheduledJob> jobs{};     // form_stages, if threads can gain: in order
  List<std::string> notes{};     // for explain()
  List<std::string> warnings{};

  Mask demand_on(Value value) const { return value.id < std::ssize(demand) ? demand[value.id] : kAll; }
};

/// The driver of local rewrites. It calls `pattern` with the first result of each needed node. A pattern may edit that
/// node, or `replace` its results; what it adds takes the node's phase, priority and precision, and is not visited.
inline void rewrite(Compilation& compilation, Callback<void(Value)> pattern) {
  const ValueSet& needed = compilation.analyses.needed();
  for (Id id = 0; id < std::ssize(needed); ++id) {
    const Value value{id};
    if (!needed[id] || value.index() > 0) continue;
    const Node& node = value.node();
    const Override<Scope> beside(scope(),
                                 {.phase = node.phase, .priority = node.priority, .precision = node.precision});
    const At at(node.site);
    pattern(value);
  }
}

}  // namespace skipgrad::detail
