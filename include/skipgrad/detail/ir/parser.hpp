#pragma once

// Reads a graph in the format of ir/text_format.hpp.

#include "skipgrad/detail/ir/attribute_reader.hpp"

namespace skipgrad::detail {

/// Fills the open graph, which must be new.
class GraphParser {
 public:
  GraphParser(const std::string& text, const Vocabulary& vocabulary) : in_(text, vocabulary), vocabulary_(vocabulary) {}

  void parse() {
    graph().slots = vocabulary_.slots;
    graph().code = vocabulary_.code;
    while (in_.take("loop")) read_loop();
    while (!in_.take("outputs")) read_node();
    visit_outputs(in_.present(), graph());
    if (!in_.is_at_end()) in_.refuse({"something follows the outputs"});
    for (Id id = kFirstPrinted; id <= in_.highest(); ++id) {
      if (!graph().is_made({id})) in_.refuse({"%", id, " is never made"});
    }
    for (Id id = kFirstPrinted; id < graph().size(); ++id) index({id});
  }

 private:
  void require_loop(Id loop) const {
    if (loop < 0 || loop >= std::ssize(graph().frames)) in_.refuse({"there is no loop ", loop});
  }

  void read_loop() {
    List<Frame>& frames = graph().frames;
    if (in_.read<Id>() != std::ssize(frames)) in_.refuse({"loop ", frames.size(), " should come next"});
    Frame frame;
    visit_frame(in_.present(), frame);
    require_loop(frame.parent);
    frame.depth = frames[frame.parent].depth + 1;
    frame.total_steps = Shape{frames[frame.parent].total_steps, frame.steps}.size();
    frames.push_back(frame);
  }

  void read_node() {
    Node node;
    do {
      if (node.results.size() == kMaxOperands) in_.refuse({"there are too many results"});
      node.results.push_back(in_.read<Value>());
    } while (in_.take(","));
    in_.expect("=");
    node.op = in_.read<Op>();
    if (in_.take("(")) read_operands(node);
    in_.expect(":");
    for (const Value result : node.results) {
      while (graph().size() <= result.id) graph().add_value({});
      if (graph().is_made(result)) in_.refuse({"a value is made twice"});
      const DType dtype = in_.read_dtype();
      graph().set_type(result, {in_.read<Shape>(), dtype});
      in_.take(",");
    }
    set_facts(in_.read<NodeFacts>(), node);
    graph().replace_nodes(node);
  }

  void read_operands(Node& node) {
    for (; !in_.take(")"); in_.take(",")) {
      if (node.operands.size() == kMaxOperands) in_.refuse({"there are too many operands"});
      const std::string_view name = in_.next_name();
      const bool is_by_rows = name.empty() || name == "all" || name == "none";
      const Read read = is_by_rows ? Read::rows : in_.read<Read>();
      node.operands.push_back({in_.read<Value>(), read});
    }
  }

  void set_facts(const NodeFacts& facts, Node& node) const {
    NodeFacts::copy_plain(facts, node);
    if (!facts.name.empty()) node.op.name = copy_to_graph(facts.name);
    node.row_axes = facts.rows;
    node.frame = facts.loop;
    node.inner_frame = facts.inner_frame.value_or(kNoId);
    require_loop(facts.loop);
    require_loop(facts.inner_frame.value_or(kTopFrame));
    node.logic = {facts.decisions, facts.has_any, facts.origin};
    node.phase = facts.is_backward ? Phase::backward : Phase::forward;
    node.priority = facts.priority.value_or(node.results[0].id);
    for (const MixedPrecision* precision : vocabulary_.precisions) {
      if (precision->name == facts.precision) node.precision = precision;
    }
    if (!facts.precision.empty() && !node.precision) in_.refuse({"the precision ", facts.precision, " is not known"});
  }

  /// Enters a value in the graph's tables, as building it would have.
  void index(Value value) const {
    Graph& g = graph();
    const Node& node = value.node();
    if (value.index() > 0) return;
    if (node.op.traits().merges) equal_node(node, value.type()) = value.id;
    if (value.is<Decision>()) diagram::index_decision(value);
    if (value.is<ArgumentLeaf>()) g.arguments.push_back(value);
    if (value.is<SlotLeaf>()) index_slot(value);
  }

  void index_slot(Value leaf) const {
    Graph& g = graph();
    Slot& slot = *slot_of(leaf);
    g.known.entry(&slot) = g.slot_leaves.push_back(leaf).id;
    if (leaf.as<SlotLeaf>().of.index < std::ssize(vocabulary_.slots)) return;
    slot.dtype = leaf.dtype();
    slot.shape = leaf.shape();
    slot.is_state = std::string_view(leaf.node().name()) == "state";
    slot.write() = Bytes::zeros(slot.bytes());
    slot.gradient = Gradient(slot.dtype, slot.shape);
  }

  AttributeReader in_;
  const Vocabulary& vocabulary_;
};

/// It checks the text's form. Whether the graph makes sense is for ir/verify.hpp.
inline Graph read_graph(const std::string& text, const Vocabulary& vocabulary) {
  Graph made;
  const OpenGraph open(made);
  GraphParser(text, vocabulary).parse();
  return made;
}

}  // namespace skipgrad::detail
