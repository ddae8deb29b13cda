#pragma once

// Descriptions of a plan, for people.

#include "skipgrad/detail/cpu/plan.hpp"
#include "skipgrad/detail/ir/leaves.hpp"
#include "skipgrad/detail/primitives/control/carry.hpp"
#include "skipgrad/runtime/barrier_cost.hpp"
#include "skipgrad/runtime/instructions.hpp"

namespace skipgrad::detail {

/// The last lines of a profile.
inline std::string estimate_for(const TaskTimes& tasks, int threads) {
  const double barrier = barrier_cost(threads);
  const double path = tasks.critical_path(threads, barrier);
  std::array<char, 400> text{};
  std::snprintf(text.data(), text.size(),
                "cut for %d threads: %.3f ms of work, %.1f%% of it serial, and %ld barriers of %.2f us\n"
                "critical path: %.3f ms, which is an estimate that leaves out memory bandwidth\n",
                threads, 1e3 * tasks.work(), 100 * tasks.serial_work() / tasks.work(),
                static_cast<long>(tasks.barriers()), 1e6 * barrier, 1e3 * path);
  return text.data();
}

class Explanation {
 public:
  explicit Explanation(const Plan& plan) : plan_(plan), graph_(plan.graph), open_(graph_) {}

  std::string listing(GroupBy by) const {
    std::string text = join({plan_.instructions.size(), " instructions, ", plan_.arena_bytes,
                             " bytes; vector instructions: ", vector_instructions(), "\n"});
    text += by == GroupBy::op ? in_order() : in_groups(by);
    for (const std::string& note : plan_.notes) text += join({"note: ", note, "\n"});
    for (const std::string& warning : plan_.warnings) text += join({"warning: ", warning, "\n"});
    return text;
  }

  /// Values are solid, masks dashed, and the backward pass grey.
  std::string graphviz() const {
    std::string text = "digraph plan {\n  node [shape=box];\n";
    const auto declare = [&](Value value) {
      std::string name = label_of(value);
      std::replace_if(
          name.begin(), name.end(), [](char letter) { return letter == '"' || letter == '\\'; }, '\'');
      const char* style = value.node().is_backward() ? ", style=filled" : "";
      if (value.node().is_mask) style = ", style=dashed";
      text += join({"  n", value.id, " [label=\"", name, "\"", style, "];\n"});
    };
    for (const Instruction& instruction : plan_.instructions) {
      if (instruction.is_loop()) continue;
      declare(instruction.value);
      for (const Operand& operand : instruction.value.node().operands) {
        const Value source = producer(operand.value);
        if (source.node().is_leaf()) declare(source);
        text += join({"  n", source.id, " -> n", instruction.value.id, ";\n"});
      }
    }
    return text + "}\n";
  }

  /// `seconds` is by instruction.
  std::string profile(const List<double>& seconds, GroupBy by) const {
    const List<Group> groups = groups_of(by);
    List<double> times;  // by group
    double total = 0;
    for (const Group& group : groups) {
      double& time = times.push_back(0);
      for (const int at : group.members) time += seconds[at];
      total += time;
    }
    std::string text = join({"        ms  share  ", word_at("op layer line", static_cast<Index>(by)), "\n"});
    for (std::size_t printed = 0; printed < groups.size(); ++printed) {
      double* slowest = std::max_element(times.begin(), times.end());
      const double time = std::exchange(*slowest, -1);
      std::array<char, 64> numbers{};
      std::snprintf(numbers.data(), numbers.size(), "%10.3f %5.1f%%  ", 1e3 * time, 100 * time / total);
      text += join({numbers.data(), groups[slowest - times.begin()].name, "\n"});
    }
    return text;
  }

 private:
  struct Group {
    std::string name;
    List<int> members;  // instructions
  };

  static std::string group_of(const Instruction& instruction, GroupBy by) {
    if (by == GroupBy::op) return join({instruction.types.name, " ", instruction.value.shape()});
    const Site* site = instruction.types.site;
    std::string name = by == GroupBy::line ? line_of(site) : name_of_layer(site ? site->layer : nullptr);
    if (!name.empty()) return name;
    return by == GroupBy::line ? "(no line)" : "(no layer)";
  }

  /// In the order of their first instructions.
  List<Group> groups_of(GroupBy by) const {
    List<Group> groups;
    Table positions;
    for (int at = 0; at < std::ssize(plan_.instructions); ++at) {
      if (plan_.instructions[at].is_loop()) continue;
      const std::string name = group_of(plan_.instructions[at], by);
      Id& position = positions.entry(name);
      if (position == Table::kUnset) {
        position = static_cast<Id>(groups.size());
        groups.push_back({name, {}});
      }
      groups[position].members.push_back(at);
    }
    return groups;
  }

  /// By instruction.
  List<std::string> headings_of_jobs() const {
    List<std::string> headings(plan_.instructions.size());
    for (const Stage& stage : plan_.stages) {
      for (const Job& job : stage.jobs) {
        headings[job.begin] =
            join({"-- stage ", &stage - plan_.stages.begin(), ", job ", &job - stage.jobs.begin(),
                  job.groups > 1 ? join({", in blocks of ", job.groups, " groups of rows"}) : "", "\n"});
      }
    }
    return headings;
  }

  std::string in_order() const {
    std::string text;
    List<int> open_loops;
    const List<std::string> headings = headings_of_jobs();
    for (int at = 0; at < std::ssize(plan_.instructions); ++at) {
      text += headings[at];
      while (!open_loops.empty() && open_loops.back() <= at) open_loops.pop_back();
      const Instruction& instruction = plan_.instructions[at];
      text += std::string(2 * open_loops.size(), ' ');
      text += !instruction.is_loop()
                  ? describe(instruction)
                  : join({"loop of ", instruction.steps, " steps", instruction.body.reverse ? ", last first" : ""});
      text += '\n';
      if (instruction.is_loop()) open_loops.push_back(instruction.body.end);
    }
    return text;
  }

  std::string in_groups(GroupBy by) const {
    std::string text;
    for (const Group& group : groups_of(by)) {
      text += group.name + ":\n";
      for (const int at : group.members) {
        const Instruction& instruction = plan_.instructions[at];
        text += join({"  ", describe(instruction), instruction.parent == kAbsent ? "" : "; in a loop", "\n"});
      }
    }
    return text;
  }

  Value producer(Value value) const {
    const Value source = plan_.sources[value.id];
    return source.index() > 0 ? source.result(0) : source;
  }

  std::string describe(const Instruction& instruction) const {
    const Value value = instruction.value;
    std::string text = label_of(value);
    const char* separator = " of ";
    for (int i = 0; i < std::ssize(instruction.inputs); ++i) {
      const Value source = producer(value.input(i));
      if (instruction.inputs[i].read != Read::none)
        text +=
            join({std::exchange(separator, ", "), slot_of(source) ? slot_of(source)->name : join({"%", source.id})});
    }
    if (const std::string attributes = detail::describe(value.node().op, graph_); !attributes.empty())
      text += join({"; ", attributes});
    if (precision_of(value)) text += join({"; ", precision_of(value)->name});
    if (const Node& node = value.node(); node.op.traits().multiplies && node.precision && !node.precision->is_available)
      text += join({"; float, as no bf16 instructions are in use: ", node.precision->obstacle});
    if (instruction.rows != kAbsent)
      text += join({"; on the rows of mask %", plan_.layouts[instruction.rows].value.id});
    if (instruction.shared) {
      text += join({"; ", value.bytes(), " bytes, shared with other plans"});
    } else if (!instruction.outputs.empty() && !value.is<StoreCarry>()) {
      const int reservation = plan_.buffers[instruction.outputs[0].buffer].reservation;
      text += join({"; ", plan_.reservations[reservation].bytes, " bytes"});
    }
    if (instruction.steps > 1) text += join({"; hoisted over ", instruction.steps, " steps"});
    return text;
  }

  const Plan& plan_;
  Graph graph_;
  OpenGraph open_;
};

}  // namespace skipgrad::detail
