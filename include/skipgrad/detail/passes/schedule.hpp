#pragma once

// Orders the nodes, and finds the loops that must really be run step by step: the cycles of the graph. Every other
// node of a loop's body runs once, over the packed rows of all its steps. That is hoisting, and
// passes/hoisting.hpp has the exceptions.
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

#include "skipgrad/detail/passes/hoisting.hpp"
#include "skipgrad/detail/passes/layouts.hpp"

namespace skipgrad::detail {

class Scheduler {
 public:
  Scheduler(const List<Placement>& placements, bool hoist)
      : hoist_(hoist),
        placements_(placements),
        hoisting_(placements),
        visits_(placements.size()),
        learned_(descendants([](Value v) { return slot_of(v) != nullptr; }, Edges::data_and_masks)),
        chunked_loops_(graph().frames.size()),
        members_(graph().frames.size()) {
    for (Id loop = 0; loop < std::ssize(graph().frames); ++loop) {
      if (graph().frames[loop].is_chunked) chunked_loops_[graph().frames[loop].parent].push_back(loop);
    }
  }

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
  static constexpr Index kIdInRank = (Index{1} << 31) - 1;

  struct Visit {
    List<Id> sources;  // for a load, its store comes last
    Index rank = 0;    // by phase, priority and id
    Id tie = kNoId;    // one more source, which closes a ring of nodes that must share a loop
    bool found = false;
    bool pending = false;  // in the set being ordered, and in no component yet
    int number = 0;        // these three are Tarjan's
    int lowest = 0;
    std::size_t next = 0;

    // These are for tying chunks.
    Range component{};         // its places in the order that is being tied
    bool has_numbers = false;  // it is in a loop, and is not made from flags alone there
    bool is_inside = false;    // the chunked loop at hand
    int level = 0;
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

  void sort_by_rank(List<Id>& nodes) const {
    List<Index> ranks;  // side by side, as the visits of a large graph do not fit the cache
    ranks.reserve(nodes.size());
    for (const Id id : nodes) ranks.push_back(visits_[id].rank);
    std::sort(ranks.begin(), ranks.end());
    for (std::size_t i = 0; i < nodes.size(); ++i) nodes[i] = static_cast<Id>(ranks[i] & kIdInRank);
  }

  /// The strongly connected components of `nodes`, sources first and otherwise by phase and priority. So the whole
  /// forward pass, where errors are found, comes before anything is added to a gradient.
  List<List<Id>> components(List<Id>& nodes, Id scope) {
    sort_by_rank(nodes);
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

  static bool is_in_phase(Value value, Phase phase) { return value.node().phase == phase || value.node().is_mask; }

  /// Ties together the nodes that one phase has in a chunked loop, so that none is hoisted and kept for all the chunks.
  /// A level counts the times that the way to a node has left them: nodes of one level can share a loop.
  void tie_chunks(const List<List<Id>>& found, Id loop, Phase phase) {
    const bool reverse = graph().frames[loop].reverse != (phase == Phase::backward);
    List<Id> rings;  // by level: one of its nodes
    for (const List<Id>& component : found) {
      bool fits = true;
      bool belongs = false;  // masks of the arguments alone do not, as they are small
      for (const Id id : component) {
        const Value value{id};
        const bool runs_other_way =
            value.is<StoreCarry>() && value.frame() == loop && value.as<StoreCarry>().reverse != reverse;
        const bool is_free = visits_[id].tie == kNoId && !runs_other_way;
        fits = fits && graph().encloses(loop, value.frame()) && is_in_phase(value, phase) && is_free;
        belongs = belongs || value.dtype() != DType::boolean;
        for (const Id source : visits_[id].sources) belongs = belongs || visits_[source].is_inside;
      }
      int level = 0;
      for (const Id id : component) {
        for (const Id source : visits_[id].sources)
          level = std::max(level, visits_[source].level + (visits_[source].is_inside && !fits ? 1 : 0));
      }
      for (const Id id : component) {
        visits_[id].level = level;
        visits_[id].is_inside = fits && belongs;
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
    for (const List<Id>& component : found) {
      for (const Id id : component) {
        visits_[id].level = 0;
        visits_[id].is_inside = false;
      }
    }
  }

  /// Writes some components into `order`, from the place `at` on.
  void lay_down(const List<List<Id>>& found, Index at, List<Id>& order) {
    for (const List<Id>& component : found) {
      const Range places{at, at + std::ssize(component)};
      for (const Id id : component) {
        visits_[id].component = places;
        order[at++] = id;
      }
    }
  }

  /// Lists, for each loop just inside `scope`, the nodes that may belong in its chunks. `order` has sources first.
  void find_members(const List<List<Id>>& order, Id scope) {
    for (const List<Id>& component : order) {
      bool has_numbers = false;
      for (const Id id : component) {
        has_numbers = has_numbers || Value{id}.dtype() != DType::boolean;
        for (const Id source : visits_[id].sources) has_numbers = has_numbers || visits_[source].has_numbers;
      }
      for (const Id id : component) {
        const Id loop = loop_inside(scope, Value{id}.frame());
        visits_[id].has_numbers = has_numbers && loop != kTopFrame;
        if (visits_[id].has_numbers) members_[loop].push_back(id);
      }
    }
  }

  /// A tie changes the order only between the first and the last node that it joins. So each loop sees just that
  /// stretch, and a model of many loops is not ordered anew for each.
  void tie_chunked_loops(List<Id>& nodes, Id scope) {
    for (const Id loop : chunked_loops_[scope]) members_[loop].clear();
    const List<List<Id>> untied = components(nodes, scope);
    find_members(untied, scope);
    List<Id> order(nodes.size());
    lay_down(untied, 0, order);
    for (const Id loop : chunked_loops_[scope]) {
      for (const Phase phase : {Phase::forward, Phase::backward}) {
        Range places{std::ssize(order), 0};
        for (const Id id : members_[loop]) {
          if (!is_in_phase({id}, phase) || visits_[id].tie != kNoId) continue;
          places = {std::min(places.begin, visits_[id].component.begin),
                    std::max(places.end, visits_[id].component.end)};
        }
        if (places.begin >= places.end) continue;
        List<Id> stretch(order.begin() + places.begin, order.begin() + places.end);
        tie_chunks(components(stretch, scope), loop, phase);
        lay_down(components(stretch, scope), places.begin, order);
      }
    }
  }

  void schedule(List<Id>& nodes, Id scope) {
    for (const Id id : nodes) {
      visits_[id].tie = kNoId;
      // Within one step of its own loop, a load no longer waits for its store.
      if (Value{id}.node().store && Value{id}.frame() == scope) visits_[id].sources.pop_back();
    }
    if (!chunked_loops_[scope].empty()) tie_chunked_loops(nodes, scope);
    List<List<Id>> found = components(nodes, scope);
    hoisting_.keep_in_loops(found, scope, [&](Id id) -> const List<Id>& { return visits_[id].sources; });
    for (List<Id>& component : found) {
      if (component.size() == 1 && !needs_steps({component[0]}, scope)) {
        order_.push_back({Scheduled::Is::node, {component[0]}});
        continue;
      }
      Scheduled start{.is = Scheduled::Is::loop, .loop = loop_inside(scope, Value{component[0]}.frame())};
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
  HoistingLimits hoisting_;
  List<Visit> visits_;
  ValueSet learned_;
  List<List<Id>> chunked_loops_;  // by the frame that they are just inside
  List<List<Id>> members_;        // by chunked loop
  List<Scheduled> order_;
};

inline void order_nodes(Compilation& compilation) {
  compilation.schedule =
      Scheduler(compilation.placements, compilation.options.passes.hoist).run(compilation.graph.roots());
}

}  // namespace skipgrad::detail
