#pragma once

// A table of a model's layers, for people.

#include "skipgrad/detail/cpu/memory.hpp"
#include "skipgrad/detail/cpu/plan_cache.hpp"

namespace skipgrad::detail {

class Summary {
 public:
  /// `memory` is as the last call of this trace left it.
  Summary(const Trace& trace, const Memory& memory) {
    for (const Value var : trace.tracer.vars) {
      const Site* site = trace.graph.node(var).site;
      if (site) note_result(site->layer, trace.graph.type(var).shape);
    }
    for (const Slot* slot : trace.slots) {
      if (!slot->is_state) note_parameter(*slot);
    }
    for (const Instruction& instruction : memory.plan->instructions) note_work(instruction, memory);
  }

  std::string text() const {
    List<Cells> lines{{"layer", "output", "parameters", "live"}};
    for (const Row& row : rows_) lines.push_back(cells_of(row));
    lines.push_back(cells_of(total_));
    std::array<std::size_t, kColumns> widths{};
    for (const Cells& cells : lines) {
      for (std::size_t i = 0; i < kColumns; ++i) widths[i] = std::max(widths[i], cells[i].size());
    }
    std::string text;
    for (const Cells& cells : lines) {
      const auto gap = [&](std::size_t i) { return std::string(widths[i] - cells[i].size() + 2, ' '); };
      text += join({cells[0], gap(0), cells[1], gap(1), gap(2), cells[2], gap(3), cells[3]});
      text.erase(text.find_last_not_of(' ') + 1);
      text += '\n';
    }
    return text;
  }

 private:
  static constexpr std::size_t kColumns = 4;
  using Cells = std::array<std::string, kColumns>;

  struct Row {
    std::string name;
    std::string path{};
    std::string shape{};
    Index parameters = 0;
    double padded_work = 0;  // if every row were live
    double work = 0;
  };

  static Cells cells_of(const Row& row) {
    const std::string live = row.padded_work > 0 ? join({std::lround(100 * row.work / row.padded_work), "%"}) : "";
    return {row.name, row.shape, join({row.parameters}), live};
  }

  /// A layer comes after the one that it is a part of.
  Row& row_of(const LayerCall& layer) {
    std::string name = name_of_layer(&layer);
    for (const LayerCall* outer = layer.outer; outer; outer = outer->outer) name.insert(0, "  ");
    Id& position = positions_.entry(name);
    if (position == kNoId) {
      if (layer.outer) row_of(*layer.outer);
      position = static_cast<Id>(rows_.size());
      rows_.push_back({name, layer.path});
    }
    return rows_[position];
  }

  /// The last Var that a layer makes is its output.
  void note_result(const LayerCall* layer, const Shape& shape) {
    for (; layer; layer = layer->outer) row_of(*layer).shape = to_string(shape);
  }

  /// It counts for each layer whose path it is under, and has a row of its own if there is none.
  void note_parameter(const Slot& slot) {
    total_.parameters += slot.shape.size();
    bool has_layer = false;
    for (Row& row : rows_) {
      const bool is_under_path = row.path.empty() ? slot.name.find('.') == std::string::npos
                                                  : slot.name == row.path || slot.name.starts_with(row.path + ".");
      if (!is_under_path) continue;
      row.parameters += slot.shape.size();
      has_layer = true;
    }
    if (!has_layer) rows_.push_back({slot.name, slot.name, to_string(slot.shape), slot.shape.size()});
  }

  /// It leaves out work on flags and ids, which is small, and work that has no rows, such as packing a weight.
  void note_work(const Instruction& instruction, const Memory& memory) {
    if (instruction.does != Instruction::Does::call_kernel || instruction.types.row_axes == 0) return;
    if (!is_real(instruction.types.outputs[0].dtype)) return;
    Index steps = instruction.steps;
    for (int loop = instruction.parent; loop != kAbsent; loop = memory.plan->instructions[loop].parent)
      steps *= memory.plan->instructions[loop].steps;
    const Index padded_rows = steps * instruction.rows_per_step;
    const Layout* layout = memory.layout(instruction.rows);
    const Index rows = layout ? layout->used * instruction.subrows : padded_rows;
    const auto add_to = [&](Row& row) {
      row.padded_work += static_cast<double>(padded_rows) * instruction.work_per_row;
      row.work += static_cast<double>(rows) * instruction.work_per_row;
    };
    add_to(total_);
    const Site* site = instruction.types.site;
    for (const LayerCall* layer = site ? site->layer : nullptr; layer; layer = layer->outer) add_to(row_of(*layer));
  }

  List<Row> rows_;
  Table positions_;  // by name
  Row total_{"total"};
};

}  // namespace skipgrad::detail
