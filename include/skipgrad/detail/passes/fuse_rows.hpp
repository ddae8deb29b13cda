#pragma once

// Makes one node of each chain of entry-wise ops, broadcasts and reductions within rows that has one layout. It comes
// after the layouts, which stay as they are, and needs a first schedule to tell what runs in which loop. The sums over
// the rows of a chain become one more node, which takes in what only they need of it.
//
// Before:
//   %2 = argument : float[4, 3]
//   %3 = tanh(%2) : float[4, 3] {rows=1}
//   %4 = multiply(%3, %2) : float[4, 3] {rows=1}
//   %5 = exp(%4) : float[4, 3] {rows=1}
//   outputs {results=[%5]}
// After:
//   %2 = argument : float[4, 3]
//   %5 = fused{steps="tanh, multiply, exp"}(%2) : float[4, 3] {rows=1}
//   outputs {results=[%5]}

#include "skipgrad/detail/passes/fusion/program_writer.hpp"
#include "skipgrad/detail/passes/fusion/sum_groups.hpp"

namespace skipgrad::detail {

class RowFusion {
 public:
  explicit RowFusion(const Compilation& compilation)
      : compilation_(compilation),
        placements_(compilation.placements),
        fusing_(placements_),
        recomputes_(compilation.options.passes.recompute),
        is_saved_(placements_.size(), 0),
        reads_(placements_.size(), 0) {}

  void run(const List<Value>& roots, const List<Scheduled>& order) {
    List<List<Value>> chains = ChainFinder(order, fusing_, placements_).take();
    sums_ = SumGroups(compilation_, fusing_, chains);
    chains.append(sums_.groups);
    for (const Value root : roots) ++reads_[fusing_.source(root).id];
    for (const Scheduled& each : order) {
      if (each.is_loop()) continue;
      const bool is_backward = each.node.node().is_backward();
      for_each_source(each.node, [&](Value source) {
        ++reads_[source.id];
        if (is_backward) is_saved_[source.id] = 1;
      });
    }
    // A program that repeats a node of another makes that one's inputs results, so only then is their number known.
    do {
      plan_recipes(chains);
      count_readers(order, roots);
      for (const Planned& planned : std::exchange(recipes_, {})) {
        if (outputs_of(planned).size() > kMaxOperands) {
          halve(planned.members, chains);
        } else {
          recipes_.push_back(planned);
        }
      }
    } while (!chains.empty());
    // A program may repeat the nodes of another, so all are written before any node is replaced.
    List<Node> fused;
    for (Planned& planned : recipes_) write(planned, fused);
    for (const Node& node : fused) graph().replace_nodes(node);
  }

 private:
  struct Planned {
    List<Value> members;
    Recipe recipe;
  };

  static void halve(const List<Value>& chain, List<List<Value>>& chains) {
    const Value* middle = chain.begin() + chain.size() / 2;
    chains.push_back({chain.begin(), middle});
    chains.push_back({middle, chain.end()});
  }

  void plan_recipes(List<List<Value>>& chains) {
    while (!chains.empty()) {
      const List<Value> chain = chains.back();
      chains.pop_back();
      constexpr std::size_t kLongest = 64;  // as a recipe takes time in the square of its length
      if (chain.size() > kLongest) {
        halve(chain, chains);
        continue;
      }
      const Recipe recipe = recipe_for(chain);
      if (fits(recipe, chain)) {
        recipes_.push_back({chain, recipe});
      } else if (chain.size() == 1) {
        recipes_.push_back({chain, Recipe{chain, chain[0]}});
      } else {
        halve(chain, chains);
      }
    }
  }

  void count_readers(const List<Scheduled>& order, const List<Value>& roots) {
    readers_.assign(placements_.size(), 0);
    for (const Value root : roots) ++readers_[fusing_.source(root).id];
    for (const Scheduled& each : order) {
      if (!each.is_loop() && !fusing_.is_member(each.node) && !sums_.is_grouped(each.node))
        for_each_source(each.node, [&](Value source) { ++readers_[source.id]; });
    }
    for (const Planned& planned : recipes_) {
      for (const Value source : inputs_of(planned.recipe)) ++readers_[source.id];
    }
    late_readers_ = readers_;
    for (const Planned& planned : recipes_) {
      if (!planned.recipe.is_of_sums()) continue;
      for (const Value source : inputs_of(planned.recipe)) --late_readers_[source.id];
    }
  }

  List<Value> outputs_of(const Planned& planned) const {
    List<Value> outputs;
    for (const Value member : planned.members) {
      for (const Value result : member.node().results) {
        if (readers_[result.id] > 0) outputs.push_back(result);
      }
    }
    return outputs;
  }

  void for_each_source(Value node, Callback<void(Value)> f) const {
    for (const Operand& operand : node.node().operands) f(fusing_.source(operand.value));
  }

  List<Value> inputs_of(const Recipe& recipe) const {
    List<Value> inputs;
    for (const Value node : recipe.nodes) {
      for_each_source(node, [&](Value source) {
        if (!recipe.has(source.result(0)) && !contains(inputs, source)) inputs.push_back(source);
      });
    }
    return inputs;
  }

  /// Whether a node has room for its operands and results.
  bool fits(const Recipe& recipe, const List<Value>& chain) const {
    if (recipe.is_of_sums() && !recipe.rows_input(fusing_)) return false;
    List<Operand> inputs;
    Index results = 0;
    for (const Value node : recipe.nodes) {
      results += node.node().results.size();
      for (const Operand& operand : node.node().operands) {
        if (!recipe.has(fusing_.producer(operand.value)) && !contains(inputs, operand)) inputs.push_back(operand);
      }
    }
    if (inputs.size() > kMaxOperands || results <= kMaxOperands) return inputs.size() <= kMaxOperands;
    List<Value> own_reads;
    for (const Value member : chain) for_each_source(member, [&](Value source) { own_reads.push_back(source); });
    int outputs = 0;
    for (const Value member : chain) {
      for (const Value result : member.node().results) {
        const bool is_read_outside = reads_[result.id] > std::count(own_reads.begin(), own_reads.end(), result);
        if (is_read_outside) ++outputs;
      }
    }
    return outputs <= kMaxOperands;
  }

  /// Adds the nodes that make an operand again, if all that they read is small or is saved anyway.
  bool repeat(const Operand& operand, Value member, Index bytes, int depth, List<Value>& nodes) const {
    constexpr int kDeepest = 5;
    if (depth == kDeepest || !fusing_.can_repeat(operand, member)) return false;
    const Value value = fusing_.source(operand.value);
    for (const Operand& own : value.node().operands) {
      const Value source = fusing_.source(own.value);
      const bool is_small = 4 * source.bytes() <= bytes;
      if (own.read == Read::none || is_small || contains(nodes, source)) continue;
      const std::size_t before = nodes.size();
      if (own.read == Read::rows && repeat(own, member, bytes, depth + 1, nodes)) continue;
      nodes.resize(before);
      const bool is_saved = is_saved_[source.id] && member.node().is_backward() && !value.node().is_backward();
      if (!is_saved && !source.node().is_leaf()) return false;
      if (is_unstored(own, member)) add_with_sources(source, member, nodes);
    }
    nodes.push_back(value);
    return true;
  }

  /// Adds a node to the program of `member`, after those of its sources that run there too.
  void add_with_sources(Value node, Value member, List<Value>& nodes) const {
    for (const Operand& operand : node.node().operands) {
      const Value value = fusing_.source(operand.value);
      if (operand.read != Read::rows || contains(nodes, value.result(0)) || value.node().is_leaf()) continue;

      const std::size_t before = nodes.size();
      if (value.is<Expand>() && fusing_.can_repeat(operand, member)) {
        nodes.push_back(value);
      } else if (is_unstored(operand, member)) {
        add_with_sources(value, member, nodes);
      } else if (recomputes_ && is_large(value) && !repeat(operand, member, value.bytes(), 0, nodes)) {
        nodes.resize(before);
      }
    }
    nodes.push_back(node);
  }

  bool is_unstored(const Operand& operand, Value member) const {
    return operand.read == Read::rows && sums_.is_unstored(fusing_.source(operand.value)) &&
           fusing_.can_join(operand, member);
  }

  Recipe recipe_for(const List<Value>& chain) const {
    const Value first = chain.front();
    Recipe recipe{{}, first};
    for (const Value member : chain) add_with_sources(member, member, recipe.nodes);
    if (recipe.is_of_sums()) {
      recipe.row_axes = first.node().row_axes;
      return recipe;
    }
    // A part of a chain need not hang together, so its nodes may share fewer axes than each has rows.
    for (const Value node : recipe.nodes) {
      const int own = fusing_.is_looked_up(node, first) ? node.node().row_axes : Fusing::row_axes(node);
      recipe.row_axes = std::min({recipe.row_axes, own, common_axes(node.shape(), first.shape())});
    }
    return recipe;
  }

  void write(Planned& planned, List<Node>& fused) const {
    Recipe& recipe = planned.recipe;
    recipe.outputs = outputs_of(planned);
    if (recipe.nodes.size() == 1 || recipe.outputs.empty()) return;
    const ProgramWriter writer(recipe, fusing_, late_readers_);

    const Node& last = planned.members.back().node();
    Node node{.live = placements_[recipe.first_member.id].stored,
              .row_axes = recipe.row_axes,
              .frame = last.frame,
              .exact_rows = last.exact_rows,
              .inner_frame = last.inner_frame,
              .op = writer.op(),
              .phase = last.phase,
              .priority = last.priority,
              .site = last.site};
    for (const Operand& operand : writer.operands) node.operands.push_back(operand);
    for (const Value output : recipe.outputs) node.results.push_back(output);
    fused.push_back(node);
  }

  const Compilation& compilation_;
  const List<Placement>& placements_;
  Fusing fusing_;
  SumGroups sums_;
  bool recomputes_;
  ValueSet is_saved_;       // for the backward pass
  List<int> reads_;         // by value: before any fusion
  List<int> readers_;       // by value: the programs and other nodes that will read it from memory
  List<int> late_readers_;  // those but for sums, which tend to be done before a chain could write over the value
  List<Planned> recipes_;
};

inline void fuse_rows(Compilation& compilation) {
  RowFusion(compilation).run(compilation.graph.roots(), compilation.schedule);
  compilation.schedule.clear();
}

}  // namespace skipgrad::detail
