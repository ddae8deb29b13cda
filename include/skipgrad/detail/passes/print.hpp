#pragma once

// A graph as text, with comments on what the passes have found. It is for tests, and for looking into a pass.

#include "skipgrad/detail/ir/printer.hpp"
#include "skipgrad/detail/passes/compilation.hpp"

namespace skipgrad::detail {

inline std::string print_schedule(const List<Scheduled>& schedule, GraphPrinter& printer) {
  std::string text = "# order:";
  List<int> ends;
  for (int at = 0; at < std::ssize(schedule); ++at) {
    const Scheduled& each = schedule[at];
    text += each.is_loop() ? join({" loop ", each.loop, " ("}) : " " + printer.name_of(each.node);
    if (each.is_loop()) ends.push_back(each.body_end);
    for (; !ends.empty() && ends.back() == at + 1; ends.pop_back()) text += " )";
  }
  return text + "\n";
}

inline std::string print_compilation(Compilation& compilation) {
  // Masks and layouts that only the passes' tables name are printed too.
  const ValueSet& needed = compilation.analyses.needed();
  const auto is_placed = [&](Value value) { return value.id < std::ssize(compilation.placements); };
  List<Value> more;
  for (Id id = kFirstPrinted; id < std::ssize(needed); ++id) {
    if (!needed[id]) continue;
    more.push_back(value_of(compilation.demand_on({id})));
    if (is_placed({id}) && compilation.placements[id].rows) more.push_back(compilation.placements[id].rows);
    if (is_placed({id}) && compilation.placements[id].layout) more.push_back(compilation.placements[id].layout);
  }
  if (compilation.part_weight) more.append({compilation.part_weight, compilation.loss_cotangent});
  GraphPrinter printer(Detail::brief, more);

  std::string text = printer.text([&](Value value) {
    std::string comment;
    const auto add = [&](const std::string& fact) { comment += join({comment.empty() ? "" : ", ", fact}); };
    if (!needed[value.id] || value.node().is_leaf()) return comment;
    const Mask demand = compilation.demand_on(value);
    const Value rows = is_placed(value) ? compilation.placements[value.id].rows : Value{};
    if (rows) add("on " + printer.name_of(rows));
    if (!is_placed(value) && demand != kAll) add("demand " + printer.name_of(value_of(demand)));
    if (value.id < std::ssize(compilation.cached) && compilation.cached[value.id]) add("cached");
    return comment;
  });
  if (compilation.part_weight) {
    text += join({"# weight ", printer.name_of(compilation.part_weight), ", cotangent of the loss ",
                  printer.name_of(compilation.loss_cotangent), "\n"});
  }
  if (!compilation.schedule.empty()) text += print_schedule(compilation.schedule, printer);
  for (const ScheduledJob& job : compilation.jobs) {
    const std::string groups = job.groups > 1 ? join({", in ", job.groups, " groups of rows"}) : "";
    text += join({"# stage ", job.stage, ": places ", job.begin, " to ", job.end - 1, groups, "\n"});
  }
  for (const std::string& note : compilation.notes) text += join({"# note: ", note, "\n"});
  for (const std::string& warning : compilation.warnings) text += join({"# warning: ", warning, "\n"});
  return text;
}

}  // namespace skipgrad::detail
