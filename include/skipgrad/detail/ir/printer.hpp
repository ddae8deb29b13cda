#pragma once

// Writes the open graph in the format of ir/text_format.hpp.

#include "skipgrad/detail/ir/reach.hpp"
#include "skipgrad/detail/ir/text_format.hpp"

namespace skipgrad::detail {

enum class Detail : bool {
  brief,     // for people: values keep their ids, as in explain(), and what only steers other passes is left out
  complete,  // it reads back. Values are numbered without gaps.
};

/// Prints the arguments, the slots and the outputs, with all that they refer to.
class GraphPrinter final : public AttributeWriter {
 public:
  /// `more` are printed too.
  explicit GraphPrinter(Detail detail, const List<Value>& more = {})
      : AttributeWriter(graph()), detail_(detail), is_printed_(graph().size(), 0) {
    // Writing a line is how it learns which values that names.
    for (const List<Value>& values : {graph().arguments, graph().slot_leaves, more}) {
      for (const Value value : values) name_of(value);
    }
    loops();
    outputs();
    while (!unwritten_.empty()) {
      const Value value = unwritten_.back();
      unwritten_.pop_back();
      line_of(value.result(0));
    }
    Id count = kFirstPrinted;
    for (const char is_printed : is_printed_) numbers_.push_back(std::exchange(count, count + is_printed));
    numbers_.push_back(count);
  }

  /// `comment(value)` may give one for the line of a node, by its first result.
  std::string text(Callback<std::string(Value)> comment = nullptr) {
    std::string all = loops();
    for (const Value value : sources_first()) {
      if (!is_printed_[value.id] || value.index() > 0) continue;
      const std::string remark = comment ? comment(value) : "";
      all += join({line_of(value), remark.empty() ? "" : "  # ", remark, "\n"});
    }
    return all + outputs();
  }

 private:
  Id number_of(Value value) override {
    if (std::exchange(is_printed_[value.id], 1) == 0) unwritten_.push_back(value);
    return numbers_.empty() || detail_ == Detail::brief ? value.id : numbers_[value.id];
  }

  std::string text_of(const Numbers& numbers) override {
    std::string text;
    for (Index at = 0; at < std::ssize(numbers.bytes); at += bytes_of(numbers.dtype)) {
      const double entry = with_element(numbers.dtype, [&]<class T>(T held) -> double {
        std::memcpy(&held, &numbers.bytes[at], sizeof(T));
        return held;
      });
      text += join({at > 0 ? ", " : "", exactly(entry)});
    }
    return join({numbers.dtype, "(", text, ")"});
  }

  std::string loops() {
    std::string text;
    for (Id loop = kTopFrame + 1; loop < std::ssize(graph().frames); ++loop) {
      const std::string facts = write([&](AttributeVisitor& self) { visit_frame(self, graph().frames[loop]); });
      text += join({"loop ", loop, " ", facts, "\n"});
    }
    return text;
  }

  std::string outputs() {
    return join({"outputs ", write([](AttributeVisitor& self) { visit_outputs(self, graph()); }), "\n"});
  }

  std::string line_of(Value value) {
    const Node& node = value.node();
    std::string names;
    std::string types;
    for (const Value result : node.results) {
      names += join({names.empty() ? "" : ", ", name_of(result)});
      types += join({types.empty() ? "" : ", ", result.dtype(), result.shape()});
    }
    std::string operands;
    for (const auto [input, read] : node.operands) {
      operands += operands.empty() ? "(" : ", ";
      if (read != Read::rows) operands += join({word_at(names_of(read), static_cast<Index>(read)), " "});
      operands += name_of(input);
    }
    if (!operands.empty()) operands += ')';
    NodeFacts facts = facts_of(value);
    const std::string more = write([&](AttributeVisitor& self) { visit_attribute(self, facts); });
    return join(
        {names, " = ", node.op.kind->name, write(node.op), operands, " : ", types, more.empty() ? "" : " ", more});
  }

  NodeFacts facts_of(Value value) const {
    const Node& node = value.node();
    NodeFacts facts;
    NodeFacts::copy_plain(node, facts);
    if (std::string_view(node.name()) != node.op.kind->name) facts.name = node.name();
    facts.rows = node.row_axes;
    facts.loop = node.frame;
    if (node.inner_frame != kNoId) facts.inner_frame = node.inner_frame;
    facts.is_backward = node.is_backward();
    if (node.precision) facts.precision = node.precision->name;
    if (detail_ == Detail::brief) {
      facts.remark = {};
      return facts;
    }
    facts.decisions = node.logic.decisions;
    facts.has_any = node.logic.has_any;
    facts.origin = node.logic.origin;
    if (!numbers_.empty() && numbers_[node.priority] != numbers_[value.id]) facts.priority = numbers_[node.priority];
    return facts;
  }

  Detail detail_;
  ValueSet is_printed_;
  List<Value> unwritten_;
  List<Id> numbers_;  // by value, and one more: its number in complete text
};

inline std::string print_graph() { return GraphPrinter(Detail::complete).text(); }

}  // namespace skipgrad::detail
