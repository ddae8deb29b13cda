#pragma once

// Orders the nodes, and finds the loops that must really be run step by step: the cycles of the graph. Every other
// node of a loop's body runs once, over the packed rows of all its steps. That is all there is to hoisting.
//
// Before:
//   loop 1 {steps=5}
//   %2 = argument : float[4, 3]
//   %3 = argument{position=1} : float[5, 4, 3]
//   %4 = open{stored_only=true}(lookup %2) : float[4, 3] {rows=1}
//   %5 = load(lookup %4) : float[4, 3] {rows=1 loop=1 store=%9}
//   %6 = move_steps{loop=1 inward=true}(lookup %3) : float[4, 3] {name="step_of" rows=1 loop=1}
//   %7 = tanh(%6) : float[4, 3] {rows=1 loop=1}
//   %8 = add(%5, %7) : float[4, 3] {rows=1 loop=1}
//   %9 = store(lookup %4, unread %5, %8) : float[4, 3] {rows=1 loop=1}
//   %10 = close(%4, unread %9) : float[4, 3] {rows=1}
//   outputs {results=[%10]}
// After:
//   loop 1 {steps=5}
//   %2 = argument : float[4, 3]
//   %3 = argument{position=1} : float[5, 4, 3]
//   %4 = open{stored_only=true}(lookup %2) : float[4, 3] {rows=1}
//   %5 = load(lookup %4) : float[4, 3] {rows=1 loop=1 store=%9}
//   %6 = move_steps{loop=1 inward=true}(lookup %3) : float[4, 3] {name="step_of" rows=1 loop=1}
//   %7 = tanh(%6) : float[4, 3] {rows=1 loop=1}
//   %8 = add(%5, %7) : float[4, 3] {rows=1 loop=1}
//   %9 = store(lookup %4, unread %5, %8) : float[4, 3] {rows=1 loop=1}
//   %10 = close(%4, unread %9) : float[4, 3] {rows=1}
//   outputs {results=[%10]}
//   # order: %4 %6 %7 loop 1 ( %5 %8 %9 ) %10

#include "skipgrad/detail/passes/layouts.hpp"

namespace skipgrad::detail {

class Scheduler {
 public:
  Scheduler(const List<Placement>& placements, bool hoist)
      : hoist_(hoist),
        placements_(placements),
        visits_(placements.size()),
        learned_(descendants([](Value v) { return slot_of(v) != nullptr; }, Edges::data_and_masks)) {}

  List<Scheduled> run(const List<Value>& roots) {
    List<Id> pending;
    pending.reserve(roots.size());
    for (const Value root : roots) pending.push_back(producer(root));
    List<Id> nodes;
    while (!pending.empty()) {
      const Id id = pending.back();
      pending.pop_back();
      if (std::exchange(visits_[id].found, true) || Value{id}.node().is_leaf()) continue;
      nodes.push_back(id);
      const Node& node = Value{id}.node();
      visits_[id].rank = Index{node.is_backward()} << 62 | Index{node.priority} << 31 | id;
      find_sources({id});
      pending.append(visits_[id].sources);
    }
    schedule(nodes, kTopFrame);
    return std::move(order_);
  }

 private:
  struct Visit {
    List<Id> sources;  // for a load, its store comes last
    Index rank = 0;    // by phase, priority and id
    Id tie = kNoId;    // one more source, which closes a ring of nodes that must share a loop
    bool found = false;
    bool pending = false;  // in the set being ordered, and in no component yet
    int number = 0;        // these three are Tarjan's
    int lowest = 0;
    std::size_t next = 0;
  };

  Id producer(Value value) const {
    const Value source = placements_[value.id].source;
    return (source.index() > 0 ? source.result(0) : source).id;
  }

  void find_sources(Value value) {
    List<Id>& sources = visits_[value.id].sources;
    for (const Value layout : {placements_[value.id].layout, placements_[value.id].rows}) {
      if (layout) sources.push_back(layout.id);
    }
    for (const Operand& operand : value.node().operands) sources.push_back(producer(operand.value));
    if (value.node().store) sources.push_back(value.node().store.id);
  }

  /// What the arguments alone decide is settled first, so that a product knows which weights will be needed next.
  bool is_early_layout(Id id) const {
    return Value{id}.is<MakeLayout>() && Value{id}.frame() == kTopFrame && !learned_[id];
  }

  /// The strongly connected components of `nodes`, sources first and otherwise by phase and priority. So the whole
  /// forward pass, where errors are found, comes before anything is added to a gradient.
  List<List<Id>> components(List<Id>& nodes, Id scope) {
    const auto is_sooner = [&](Id a, Id b) { return visits_[a].rank < visits_[b].rank; };
    std::partial_sort(nodes.begin(), nodes.end(), nodes.end(), is_sooner);  // a third of std::sort's code
    for (const Id id : nodes) {
      Visit& visit = visits_[id];
      visit.pending = true;
      visit.number = 0;
      visit.next = 0;
    }
    List<List<Id>> found;
    List<Id> path;
    List<Id> stack;
    int count = 0;
    const auto enter = [&](Id id) {
      visits_[id].number = visits_[id].lowest = ++count;
      path.push_back(id);
      stack.push_back(id);
    };
    List<Id> starts;
    for (const Id id : nodes) {
      if (scope == kTopFrame && is_early_layout(id)) starts.push_back(id);
    }
    starts.append(nodes);
    for (const Id start : starts) {
      if (visits_[start].pending) enter(start);
      while (!path.empty()) {
        const Id id = path.back();
        Visit& visit = visits_[id];
        if (visit.next < visit.sources.size() + (visit.tie == kNoId ? 0 : 1)) {
          const Id source = visit.next < visit.sources.size() ? visit.sources[visit.next] : visit.tie;
          if (visits_[source].pending && visits_[source].number == 0) {
            enter(source);
            continue;
          }
          if (visits_[source].pending) visit.lowest = std::min(visit.lowest, visits_[source].lowest);
          ++visit.next;
          continue;
        }
        path.pop_back();
        if (visit.lowest != visit.number) continue;
        found.push_back({});
        for (; visit.pending; stack.pop_back()) {
          visits_[stack.back()].pending = false;
          found.back().push_back(stack.back());
        }
      }
    }
    return found;
  }

  /// Whether a node must run once for each step of a loop inside `scope`, although it is on no cycle there.
  bool needs_steps(Value value, Id scope) const {
    const Node& node = value.node();
    bool stepwise = (!hoist_ || node.is_fold()) && node.frame != scope;
    for (const Operand& operand : node.operands) {
      const Id frame = placements_[operand.value.id].source.frame();
      stepwise = stepwise || (is_whole(operand.read) && !graph().encloses(frame, scope));
    }
    return stepwise;
  }

  /// Ties together the nodes that one phase has in a chunked loop, so that none is hoisted and kept for all the chunks.
  /// A level counts the times that the way to a node has left them: nodes of one level can share a loop.
  void tie_chunks(const List<List<Id>>& found, Id loop, Phase phase) {
    const bool reverse = graph().frames[loop].reverse != (phase == Phase::backward);
    List<int> levels(visits_.size(), 0);
    ValueSet inside(visits_.size(), 0);
    List<Id> rings;  // by level: one of its nodes
    for (const List<Id>& component : found) {
      bool fits = true;
      bool belongs = false;  // masks of the arguments alone do not, as they are small
      for (const Id id : component) {
        const Value value{id};
        const bool is_in_phase = value.node().phase == phase || value.node().is_mask;
        const bool runs_other_way =
            value.is<StoreCarry>() && value.frame() == loop && value.as<StoreCarry>().reverse != reverse;
        const bool is_free = visits_[id].tie == kNoId && !runs_other_way;
        fits = fits && graph().encloses(loop, value.frame()) && is_in_phase && is_free;
        belongs = belongs || value.dtype() != DType::boolean;
        for (const Id source : visits_[id].sources) belongs = belongs || inside[source];
      }
      int level = 0;
      for (const Id id : component) {
        for (const Id source : visits_[id].sources)
          level = std::max(level, levels[source] + (inside[source] && !fits ? 1 : 0));
      }
      for (const Id id : component) {
        levels[id] = level;
        inside[id] = fits && belongs ? 1 : 0;
      }
      if (!fits || !belongs) continue;
      while (std::ssize(rings) <= level) rings.push_back(kNoId);

      Id& own = visits_[component[0]].tie = component[0];
      if (rings[level] == kNoId) {
        rings[level] = own;
      } else {
        std::swap(own, visits_[rings[level]].tie);
      }
    }
  }

  void schedule(List<Id>& nodes, Id scope) {
    const Graph& g = graph();
    for (const Id id : nodes) {
      visits_[id].tie = kNoId;
      // Within one step of its own loop, a load no longer waits for its store.
      if (Value{id}.node().store && Value{id}.frame() == scope) visits_[id].sources.pop_back();
    }
    for (Id loop = 0; loop < std::ssize(g.frames); ++loop) {
      if (!g.frames[loop].is_chunked || g.frames[loop].parent != scope) continue;
      for (const Phase phase : {Phase::forward, Phase::backward}) tie_chunks(components(nodes, scope), loop, phase);
    }
    for (List<Id>& component : components(nodes, scope)) {
      if (component.size() == 1 && !needs_steps({component[0]}, scope)) {
        order_.push_back({Scheduled::Is::node, {component[0]}});
        continue;
      }
      Scheduled start{.is = Scheduled::Is::loop, .loop = Value{component[0]}.frame()};
      while (start.loop != kTopFrame && g.frames[start.loop].parent != scope) start.loop = g.frames[start.loop].parent;
      if (start.loop == kTopFrame)
        fail("compile", {"the graph has a cycle outside its loops. This is a bug in skipgrad."});
      for (const Id id : component) {
        const Value value{id};
        if (value.is<StoreCarry>() && value.frame() == start.loop) start.reverse = value.as<StoreCarry>().reverse;
      }
      const std::size_t at = order_.size();
      order_.push_back(start);
      schedule(component, start.loop);
      order_[at].body_end = static_cast<int>(order_.size());
    }
  }

  bool hoist_;
  const List<Placement>& placements_;
  List<Visit> visits_;
  ValueSet learned_;
  List<Scheduled> order_;
};

inline void order_nodes(Compilation& compilation) {
  compilation.schedule =
      Scheduler(compilation.placements, compilation.options.passes.hoist).run(compilation.graph.roots());
}

}  // namespace skipgrad::detail
