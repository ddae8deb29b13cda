#pragma once

// Turns one traced graph into an ONNX graph. Masks become values of bool, and each loop becomes a Scan.

#include <set>

#include "skipgrad/detail/onnx/export/table.hpp"

namespace skipgrad::detail::onnx {

/// By argument and by result. An argument that only stands for the length of a vector has none.
struct PortNames {
  List<Name> inputs;
  List<Name> outputs;
};

class Translator {
 public:
  /// Without `sizes`, the result serves only to be compared with others.
  Translator(const Graph& graph, const PortNames& names, const Sizes* sizes)
      : graph_(graph), names_(names), out_(result_, sizes), needed_(find_needed()) {
    refuse_unknown_kinds();
    for (std::size_t i = 0; i < graph.arguments.size(); ++i) {
      if (!names.inputs[i].empty()) result_.inputs.push_back(port(names.inputs[i], graph.arguments[i]));
    }
    for (const StateUpdate& update : graph.updates)
      result_.inputs.push_back(port(graph.slot(update.slot).name, graph.slot_leaves[update.slot.index]));
    name_all_in_order();
    for (std::size_t i = 0; i < graph.results.size(); ++i) add_output(names.outputs[i], graph.results[i]);
    for (const StateUpdate& update : graph.updates) add_output(graph.slot(update.slot).name + ".next", update.value);
  }

  GraphProto& result() { return result_; }
  const List<double>& noted() const { return out_.noted; }

 private:
  /// The outermost graph, or the body of a Scan.
  struct Body {
    Id frame;
    Body* outer;
    GraphProto* graph;
    std::map<Id, Name> names{};  // by value
    List<Value> loads{};         // of the carries that it has come to need
    List<Value> steps{};         // the nodes that bring its inputs into the loop
  };

  const Node& node(Value value) const { return graph_.node(value); }
  std::string_view kind(Value value) const { return Source::kind_of(node(value)); }
  bool is_inward(Value value) const { return kind(value) == "move_steps" && node(value).inner_frame == kNoId; }

  /// What a node needs for its data. It needs no mask that it does not read.
  List<Value> sources(Value value) const {
    const Node& own = node(value);
    if (own.is_view()) return {own.operands.back().value};
    if (kind(value) == "leave_out_dead") return {own.operands[0].value};
    List<Value> all{Value{own.exact_rows.id}};
    for (const Operand& operand : own.operands) all.push_back(operand.value);
    if (own.store) all.push_back(own.store);
    return all;
  }

  /// Goes upstream from `pending`, but not on from a value for which `visit` returns false.
  void walk(List<Value> pending, Callback<bool(Value)> visit) const {
    List<char> is_seen(graph_.size(), 0);
    while (!pending.empty()) {
      const Value value = pending.back();
      pending.pop_back();
      if (std::exchange(is_seen[value.id], 1) == 0 && visit(value)) pending.append(sources(value));
    }
  }

  List<Value> find_needed() const {
    List<Value> roots = graph_.results;
    for (const StateUpdate& update : graph_.updates) roots.push_back(update.value);
    List<Value> needed;
    walk(roots, [&](Value value) { return static_cast<bool>(needed.push_back(value)); });
    std::sort(needed.begin(), needed.end(), [](Value a, Value b) { return a.id < b.id; });
    return needed;
  }

  void refuse_unknown_kinds() const {
    constexpr std::array<std::string_view, 5> kOfLoops{"load", "store", "close", "move_steps", "mask_any_step"};
    std::set<std::string> unknown;
    for (const Value value : needed_) {
      const Node& own = node(value);
      const bool is_of_loop = std::find(kOfLoops.begin(), kOfLoops.end(), kind(value)) != kOfLoops.end();
      const bool sums_steps = own.is_fold() && own.inner_frame != own.frame;
      if (own.is_leaf() || own.is_view() || is_of_loop || (rule_for_kind(kind(value)) && !sums_steps)) continue;
      unknown.insert(own.site && own.site->file ? join({own.name(), " at ", line_of(own.site)}) : own.name());
    }
    std::string list;
    for (const std::string& each : unknown) list += join({list.empty() ? "" : "; ", each});
    if (!list.empty()) fail("export_onnx", {"these ops cannot be exported: ", list, "."});
  }

  ValueInfo port(const Name& name, Value value) {
    return {name, data_type_of(graph_.type(value).dtype), out_.dimensions(graph_.type(value).shape)};
  }

  void add_output(const Name& name, Value value) {
    const Name own = name_of(value);
    result_.nodes.push_back({"Identity", {own}, {name}});
    result_.outputs.push_back(port(name, value));
  }

  /// So that `name_of` does not recurse through a deep model. A rule may leave a mask or a constant unread.
  void name_all_in_order() {
    for (const Value value : needed_) {
      const Node& own = node(value);
      if (own.frame == kTopFrame && !own.is_mask && !own.is_leaf()) name_of(value);
    }
  }

  /// Adds the value to the graph of its own loop, if it is not there yet.
  Name name_of(Value value) {
    Body* owner = body_;
    while (owner->frame != node(value).frame) owner = owner->outer;
    if (!owner->names.contains(value.id)) {
      const Override<Body*> body(body_, owner);
      const Override<GraphProto*> graph(out_.graph, owner->graph);
      const List<Name> made = translate(node(value).results[0]).all;
      for (int i = 0; i < std::ssize(made); ++i) owner->names[node(value).results[i].id] = made[i];
    }
    return owner->names.at(value.id);
  }

  Results translate(Value value) {
    const auto names = [this](Value source) { return name_of(source); };
    const Source x{graph_, value, out_, names};
    if (x.node.is_view()) return name_of(x.node.operands.back().value);
    if (kind(value) == "argument") return names_.inputs[x.fields.integer("position")];
    if (kind(value) == "parameter") return translate_slot({static_cast<Id>(x.fields.integer("of"))});
    if (kind(value) == "load" || is_inward(value)) {
      (is_inward(value) ? body_->steps : body_->loads).push_back(value);
      return out_.new_name();
    }
    if (kind(value) == "mask_any_step") return any_over_steps(x, x.node.frame);
    if (const Id loop = loop_left_by(value); loop != kNoId) return translate_loop(value, loop);

    const KindRule& rule = *rule_for_kind(kind(value));
    if (rule.write) return rule.write(x);
    List<Name> inputs;
    for (int i = 0; i < x.node.operands.size(); ++i) inputs.push_back(x[i]);
    return out_.op(rule.same, inputs);
  }

  Name translate_slot(SlotId id) {
    const Slot& slot = graph_.slot(id);
    const auto updates_it = [&](const StateUpdate& update) { return update.slot.index == id.index; };
    if (std::any_of(graph_.updates.begin(), graph_.updates.end(), updates_it)) return slot.name;
    // Two models may have a parameter of the same name.
    const int count = ++slots_by_name_[slot.name];
    Name name = count == 1 ? slot.name : join({slot.name, "#", count});
    if (out_.is_final()) result_.initializers.push_back(copy_tensor(slot.dtype, slot.shape, slot.data()))->name = name;
    return name;
  }

  /// The loop whose final carry or stacked steps a value is, if any.
  Id loop_left_by(Value value) const {
    if (kind(value) == "close") return node(node(value).operands[1].value).frame;
    return kind(value) == "move_steps" ? node(value).inner_frame : kNoId;
  }

  /// Whether one result of a loop needs another that no Scan has given yet, as it may for a mask.
  bool waits_for_another(Value result, Id loop) const {
    bool waits = false;
    walk(sources(result), [&](Value value) {
      const Id frame = node(value).frame;
      if (kind(value) == "load" && frame != loop && graph_.encloses(frame, loop)) return false;
      waits = waits || (loop_left_by(value) == loop && !body_->names.contains(value.id));
      return loop_left_by(value) != loop;
    });
    return waits;
  }

  /// One Scan gives `wanted`, and all the loop's other results that are ready.
  Name translate_loop(Value wanted, Id loop) {
    List<Value> finals;
    List<Value> stacked;
    for (const Value value : needed_) {
      if (loop_left_by(value) != loop || body_->names.contains(value.id)) continue;
      if (value == wanted || !waits_for_another(value, loop))
        (kind(value) == "close" ? finals : stacked).push_back(value);
    }
    Indices axes;
    for (const Value value : stacked) axes.push_back(Fields(node(value).op).integer("axis"));
    List<Value> loads;
    for (const Value value : finals) loads.push_back(node(node(value).operands[1].value).operands[1].value);
    const List<Name> names = scan(loop, loads, axes, [&] {
      for (const Value value : stacked) {
        const Value step = node(value).operands[0].value;
        const Shape shape = graph_.type(value).shape.without(Fields(node(value).op).axis("axis"));
        add_step_output(out_.with_rank(name_of(step), graph_.type(step).shape.rank(), shape.rank()),
                        {shape, graph_.type(step).dtype});
      }
    });
    finals.append(stacked);
    for (std::size_t i = 0; i < finals.size(); ++i) body_->names[finals[i].id] = names[i];
    return body_->names.at(wanted.id);
  }

  /// Reduces the flags of a mask_any_step over the steps of the loops inside `frame`.
  Name any_over_steps(const Source& x, Id frame) {
    if (frame == x.node.inner_frame) return x.aligned(x.input(0), x.rank());
    Id loop = x.node.inner_frame;
    while (graph_.frames[loop].parent != frame) loop = graph_.frames[loop].parent;
    const Name steps = scan(loop, {}, {0}, [&] { add_step_output(any_over_steps(x, loop), {x.shape()}); })[0];
    return out_.op("Squeeze", {out_.any(steps, {0}), out_.literals({0})});
  }

  void add_step_output(const Name& name, const Type& type) {
    const Name own = out_.op("Identity", {name});
    body_->graph->outputs.push_back({own, data_type_of(type.dtype), out_.dimensions(type.shape)});
  }

  /// Adds a Scan with the outputs that `add_outputs` gives its body, stacked along `axes`, and with whatever carries
  /// and inputs those need. Returns the final values of the carries `loads`, and then those outputs.
  List<Name> scan(Id loop, const List<Value>& loads, const Indices& axes, Callback<void()> add_outputs) {
    constexpr int kDeepest = 64;
    if (open_scans_ == kDeepest)
      fail("export_onnx", {"a loop whose masks depend on its own results cannot be exported."});
    const Override<int> depth(open_scans_, open_scans_ + 1);
    GraphProto graph;
    Body body{loop, body_, &graph};
    {
      const Override<Body*> inside(body_, &body);
      const Override<GraphProto*> own(out_.graph, &graph);
      for (const Value load : loads) name_of(load);
      add_outputs();
      const List<ValueInfo> stacked = std::exchange(graph.outputs, {});
      for (std::size_t i = 0; i < body.loads.size(); ++i) add_next_carry(body.loads[i]);  // which may need more
      graph.outputs.append(stacked);
    }

    List<Name> inputs;
    Indices input_axes;
    for (const Value load : body.loads) {
      inputs.push_back(name_of(node(load).operands[0].value));
      graph.inputs.push_back(port(body.names.at(load.id), load));
    }
    for (const Value step : body.steps) {
      const Value whole = node(step).operands[0].value;
      inputs.push_back(
          out_.with_rank(name_of(whole), graph_.type(whole).shape.rank(), graph_.type(step).shape.rank() + 1));
      input_axes.push_back(Fields(node(step).op).integer("axis"));
      graph.inputs.push_back(port(body.names.at(step.id), step));
    }
    if (body.steps.empty()) {  // a Scan counts its steps by an input
      inputs.push_back(out_.positions(graph_.frames[loop].steps));
      input_axes.push_back(0);
      graph.inputs.push_back({out_.new_name(), DataType::i64, List<Dimension>()});
    }
    const Index direction = graph_.frames[loop].reverse ? 1 : 0;
    Attributes attributes{subgraph("body", std::move(graph)), integer("num_scan_inputs", std::ssize(input_axes)),
                          integers("scan_input_axes", input_axes),
                          integers("scan_input_directions", Indices(input_axes.size(), direction))};
    if (!axes.empty())
      attributes.append(
          {integers("scan_output_axes", axes), integers("scan_output_directions", Indices(axes.size(), direction))});
    const List<Name> all = out_.several(body.loads.size() + axes.size(), "Scan", inputs, attributes);
    List<Name> wanted(all.begin(), all.begin() + loads.size());
    wanted.append({all.begin() + body.loads.size(), all.end()});
    return wanted;
  }

  /// The rows that are not stored keep their value.
  void add_next_carry(Value load) {
    const Node& store = node(node(load).store);
    const Type& type = graph_.type(load);
    Name next = name_of(store.operands[2].value);
    if (const Value rows{store.exact_rows.id}; store.exact_rows != kAll) {
      const Name flags = out_.with_rank(name_of(rows), graph_.type(rows).shape.rank(), type.shape.rank());
      next = out_.where(flags, next, name_of(load), data_type_of(type.dtype));
    }
    add_step_output(next, type);
  }

  const Graph& graph_;
  const PortNames& names_;
  GraphProto result_;
  Emitter out_;
  List<Value> needed_;
  Body outermost_{kTopFrame, nullptr, &result_};
  Body* body_ = &outermost_;
  int open_scans_ = 0;
  std::map<std::string, int> slots_by_name_;
};

}  // namespace skipgrad::detail::onnx
