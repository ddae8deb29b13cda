#pragma once

// What can be said of a model before it is traced: whether it is whole and supported, and which values decide shapes.

#include <set>

#include "skipgrad/detail/onnx/import/table.hpp"

namespace skipgrad::detail::onnx {

using Names = std::set<std::string>;

class Survey {
 public:
  /// Throws if the model is damaged.
  Survey(const std::string& file, const ModelProto& model) : file_(file) {
    for (const auto* ports : {&model.graph.inputs, &model.graph.outputs}) {
      for (const ValueInfo& port : *ports) note_type(port.type);
    }
    check_graph(model.graph);
    find_known(model.graph);
  }

  Names unsupported;
  Names required;                   // the values that must be known while tracing
  Names wanted;                     // those, and others that help if they are
  Names statistics;                 // the values that a BatchNormalization reads as its running mean or variance
  List<SharedTensor> initializers;  // of all the graphs
  Index nodes = 0;

 private:
  void note_type(DataType type) {
    if (!encoding_for(type))
      unsupported.insert(type == DataType::none ? "sequences, maps and optionals" : "the type " + to_string(type));
  }

  void require_defined(const std::string& name, const std::string& reader) const {
    const auto has_it = [&](const Names& names) { return names.contains(name); };
    if (std::none_of(scopes_.begin(), scopes_.end(), has_it))
      fail(file_,
           {reader, " reads \"", name, "\" before any node makes it. The graph is cyclic, damaged or not sorted."});
  }

  void define(const std::string& name) {
    if (!name.empty() && !scopes_.back().insert(name).second)
      fail(file_, {"it is damaged: \"", name, "\" is made twice."});
  }

  void check_graph(const GraphProto& graph) {
    scopes_.emplace_back();
    for (const ValueInfo& input : graph.inputs) define(input.name);
    for (const SharedTensor& tensor : graph.initializers) {
      define(tensor->name);
      note_type(tensor->type);
      initializers.push_back(tensor);
    }
    for (const NodeProto& node : graph.nodes) {
      ++nodes;
      for (const std::string& name : node.inputs) {
        if (!name.empty()) require_defined(name, node.op);
      }
      for (const AttributeProto& attribute : node.attributes) {
        if (attribute.tensor) note_type(attribute.tensor->type);
        if (attribute.graph) check_graph(*attribute.graph);
      }
      check_node(node);
      for (const std::string& name : node.outputs) define(name);
    }
    for (const ValueInfo& output : graph.outputs) require_defined(output.name, "an output");
    scopes_.pop_back();
  }

  void check_node(const NodeProto& node) {
    const OpRule* rule = rule_for(node.op);
    if (!rule) {
      unsupported.insert(node.op);
      return;
    }
    if (node.outputs.empty()) fail(file_, {"it is damaged: a ", node.op, " has no output."});
    if (node.outputs.size() > rule->outputs)
      unsupported.insert(join({node.op, " with ", node.outputs.size(), " outputs"}));
    if (!node.inputs.empty() && rule->input(node.inputs.size() - 1).empty())
      unsupported.insert(join({node.op, " with ", node.inputs.size(), " inputs"}));
    for (std::size_t i = 0; i < std::max(node.inputs.size(), words_of(rule->inputs).size()); ++i) {
      const bool is_given = i < node.inputs.size() && !node.inputs[i].empty();
      if (!is_given && !rule->input(i).empty() && !rule->marks(i, '?'))
        unsupported.insert(join({node.op, " without input ", i}));
    }
    for (const AttributeProto& attribute : node.attributes) check_attribute(*rule, attribute);
    if (node.op == "BatchNormalization" && node.inputs.size() == 5) statistics.insert({node.inputs[3], node.inputs[4]});
  }

  void check_attribute(const OpRule& rule, const AttributeProto& attribute) {
    for (std::string_view word : words_of(rule.attributes)) {
      if (word.substr(0, word.find_first_of("=#")) != attribute.name) continue;
      word.remove_prefix(attribute.name.size());
      List<std::string> values = attribute.texts;
      for (const Index value : attribute.integers) values.push_back(std::to_string(value));
      if (word.starts_with('#') && std::ssize(values) > word[1] - '0')
        unsupported.insert(join({rule.name, " with a ", attribute.name, " of ", values.size(), " axes"}));
      if (!word.starts_with('=')) return;
      const List<std::string_view> allowed = words_of(word.substr(1), '|');
      for (const std::string& value : values) {
        if (std::find(allowed.begin(), allowed.end(), value) == allowed.end())
          unsupported.insert(join({rule.name, " with ", attribute.name, "=", value}));
      }
      return;
    }
    unsupported.insert(join({rule.name, " with the attribute ", attribute.name}));
  }

  /// Goes from the last node to the first.
  void find_known(const GraphProto& graph) {
    for (const NodeProto* node = graph.nodes.end(); node != graph.nodes.begin();) {
      --node;
      const OpRule* rule = rule_for(node->op);
      if (!rule) continue;
      const auto makes_one_of = [&](const Names& names) {
        return std::any_of(node->outputs.begin(), node->outputs.end(),
                           [&](const std::string& name) { return names.contains(name); });
      };
      const bool is_required = makes_one_of(required);
      const bool is_wanted = makes_one_of(wanted);
      const auto note = [&](const std::string& name, bool must_be_known, bool helps) {
        if (must_be_known && !name.empty()) required.insert(name);
        if ((must_be_known || helps) && !name.empty()) wanted.insert(name);
      };
      for (std::size_t i = 0; i < node->inputs.size(); ++i) {
        if (rule->input(i) != "shape")
          note(node->inputs[i], is_required || rule->marks(i, '!'), is_wanted || rule->marks(i, '~'));
      }
      for (const AttributeProto& attribute : node->attributes) {
        if (!attribute.graph) continue;
        for (std::size_t i = 0; i < std::min(node->outputs.size(), attribute.graph->outputs.size()); ++i)
          note(attribute.graph->outputs[i].name, required.contains(node->outputs[i]),
               wanted.contains(node->outputs[i]));
        find_known(*attribute.graph);
      }
    }
  }

  std::string file_;
  std::vector<Names> scopes_;  // what each open graph has defined so far
};

}  // namespace skipgrad::detail::onnx
