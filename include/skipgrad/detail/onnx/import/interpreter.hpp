#pragma once

// Traces an imported model, node by node.

#include <map>

#include "skipgrad/detail/onnx/import/evaluate.hpp"
#include "skipgrad/detail/onnx/import/survey.hpp"

namespace skipgrad::detail::onnx {

/// A file that has been read and checked, with its weights in a store.
struct Imported {
  std::string file;
  ModelProto model;
  Survey survey;
  DType real;  // what its `float` runs as
  std::map<const TensorProto*, SlotPtr> slots{};
};

/// A number with no axes is a constant, such as an epsilon, and so is what decides a shape.
inline bool is_weight(const TensorProto& tensor, const Survey& survey) {
  const bool holds_reals = tensor.type == DataType::f32 || tensor.type == DataType::f64;
  return holds_reals && tensor.shape.rank() > 0 && tensor.shape.size() > 0 && !survey.required.contains(tensor.name);
}

/// A parameter's name needs text between its dots.
inline std::string parameter_name(const std::string& name) {
  std::string own;
  for (const char letter : name + ".") {
    if (letter == '.' && (own.empty() || own.back() == '.')) own += '_';
    own += letter;
  }
  own.pop_back();
  return own;
}

/// Moves the weights into the store.
inline void add_weights(Imported& imported, const View& view) {
  List<SharedTensor> weights;
  for (const SharedTensor& tensor : imported.survey.initializers) {
    if (!is_weight(*tensor, imported.survey)) continue;
    if (dtype_for(tensor->type, imported.real) != imported.real)
      fail(imported.file, {"\"", tensor->name, "\" holds double. Load the model into Parameters<double>."});
    weights.push_back(tensor);
  }
  std::map<std::string, int> uses;  // the branches of an If may each have a weight of one name
  for (const SharedTensor& tensor : weights) {
    std::string name = parameter_name(tensor->name);
    if (const int count = ++uses[name]; count > 1) name = join({name, "#", count});
    const SlotPtr slot =
        view.add(name, imported.real, tensor->shape, nullptr, imported.survey.statistics.contains(tensor->name));
    decode_block(name, *encoding_for(tensor->type), 0, std::exchange(tensor->bytes, {}), imported.real,
                 slot->write().data());
    imported.slots[tensor.get()] = slot;
  }
}

class Interpreter {
 public:
  Interpreter(const Imported& imported, Place place) : imported_(imported), place_(place) {}

  /// Each of the results has its value in the open graph.
  Arrays run(const GraphProto& graph, const Arrays& inputs) {
    if (inputs.size() != graph.inputs.size())
      fail(imported_.file, {"a graph takes ", graph.inputs.size(), " inputs, not ", inputs.size(), "."});
    Values own{.outer = values_};
    const Override<Values*> inside(values_, &own);
    for (std::size_t i = 0; i < inputs.size(); ++i) own.by_name[graph.inputs[i].name] = inputs[i];
    for (const SharedTensor& tensor : graph.initializers) {
      const auto slot = imported_.slots.find(tensor.get());
      own.by_name[tensor->name] =
          slot == imported_.slots.end() ? Array(tensor, imported_.real) : Array(Handle(slot->second).value());
    }
    for (const NodeProto& node : graph.nodes) {
      const Arrays results = run(node);
      if (results.size() < node.outputs.size())
        fail(node.op, {"output ", results.size(), " is not supported with these attributes."});
      for (std::size_t i = 0; i < node.outputs.size(); ++i) own.by_name[node.outputs[i]] = results[i];
    }
    Arrays outputs;
    for (const ValueInfo& output : graph.outputs) outputs.push_back(with_value(find(output.name), output.name));
    return outputs;
  }

 private:
  /// Those of one graph, which sees those of the graphs around it too.
  struct Values {
    std::map<std::string, Array> by_name{};
    Values* outer;
  };

  Array& find(const std::string& name) const {
    Values* values = values_;
    while (!values->by_name.contains(name)) values = values->outer;  // the survey has seen that there is one
    return values->by_name[name];
  }

  Array& with_value(Array& x, const std::string& name) const {
    if (!x.stored) x.stored = as_constant(*x.known, x.dtype, imported_.survey.required.contains(name));
    return x;
  }

  static bool reads_data(const OpRule& rule, std::size_t input) {
    return rule.input(input) != "shape" && !rule.marks(input, '!');
  }

  static void check_inputs(const OpRule& rule, const Call& call) {
    std::optional<DType> shared;
    for (std::size_t i = 0; i < call.inputs.size(); ++i) {
      if (!call.has(i)) continue;
      const std::string_view word = rule.input(i).substr(0, rule.input(i).find_first_of("!~?*"));
      const DType dtype = call[i].dtype;
      const bool is_tied = word == "real" || word == "number" || word == "any";
      if (is_tied && !shared) shared = dtype;
      const bool is_wrong = (is_tied && dtype != shared) || (word == "real" && !is_real(dtype)) ||
                            (word == "number" && dtype == DType::boolean) || (word == "int" && dtype != DType::i32) ||
                            (word == "bool" && dtype != DType::boolean);
      if (is_wrong) call.refuse({"input ", i, " holds ", dtype, ", which is not supported there."});
      if (rule.marks(i, '!') && !call[i].known)
        call.refuse({"\"", call.node.inputs[i], "\" decides a shape, but is not known while tracing."});
    }
  }

  /// Shape arithmetic is computed at once, by the same rules.
  bool folds(const OpRule& rule, const Call& call) const {
    bool has_data = false;
    for (std::size_t i = 0; i < call.inputs.size(); ++i) {
      if (call.has(i) && !call[i].known && rule.input(i) != "shape") return false;
      has_data = has_data || reads_data(rule, i);
    }
    const auto is_wanted = [&](const std::string& name) { return imported_.survey.wanted.contains(name); };
    const auto has_graph = [](const AttributeProto& attribute) { return attribute.graph != nullptr; };
    const bool is_known_anyway = !has_data && call.node.op != "ConstantOfShape" && call.node.op != "EyeLike";
    return !is_known_anyway && std::any_of(call.node.outputs.begin(), call.node.outputs.end(), is_wanted) &&
           std::none_of(call.node.attributes.begin(), call.node.attributes.end(), has_graph);
  }

  Arrays fold(const OpRule& rule, Call& call) const {
    for (std::size_t i = 0; i < call.inputs.size(); ++i) {
      Array& x = call.inputs[i];
      if (rule.input(i) == "shape") x = Array(share(new TensorProto{"", data_type_of(x.dtype), x.shape()}), x.dtype);
      x.stored = {};  // which belongs to the outer trace
    }
    const auto trace = [&] {
      for (std::size_t i = 0; i < call.inputs.size(); ++i) {
        if (call.has(i) && reads_data(rule, i)) with_value(call.inputs[i], call.node.inputs[i]);
      }
      List<Value> values = plain_values(rule.import(call).all);
      for (const Value value : values) checked_count(rule.name, static_cast<double>(value.shape().size()));
      return values;
    };
    Arrays results;
    for (const SharedTensor& tensor : evaluate(trace, {.threads = 1, .passes = Passes::none()}))
      results.push_back({tensor, DType::f32});
    return results;
  }

  Arrays run(const NodeProto& node) {
    const OpRule& rule = *rule_for(node.op);
    LayerName layer(rule.name);
    layer.path = node.name.empty() ? node.outputs.back() : node.name;
    const At at(place_, layer);
    const auto run_graph = [this](const GraphProto& graph, const Arrays& inputs) { return run(graph, inputs); };
    Call call{node, imported_.model.opset, imported_.real, {}, run_graph};
    for (const std::string& name : node.inputs) call.inputs.push_back(name.empty() ? Array() : find(name));
    check_inputs(rule, call);
    if (folds(rule, call)) return fold(rule, call);
    for (std::size_t i = 0; i < node.inputs.size(); ++i) {
      if (call.has(i) && reads_data(rule, i)) call.inputs[i] = with_value(find(node.inputs[i]), node.inputs[i]);
    }
    return rule.import(call).all;
  }

  const Imported& imported_;
  Place place_;
  Values* values_ = nullptr;
};

}  // namespace skipgrad::detail::onnx
