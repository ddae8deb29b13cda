// Cuts a failing program down until any further cut would hide the fault.
#pragma once

#include "oracle/compare.hpp"

namespace oracle {

inline void drop_unused(std::vector<Statement>& statements, std::set<Name>& used) {
  for (auto at = statements.end(); at != statements.begin();) {
    --at;
    if (std::ranges::none_of(at->results, [&](Name name) { return used.contains(name); })) {
      at = statements.erase(at);
      continue;
    }
    used.insert(at->operands.begin(), at->operands.end());
    for (Block& block : at->blocks) {
      used.insert(block.results.begin(), block.results.end());
      drop_unused(block.statements, used);
    }
  }
}

inline Program pruned(Program program) {
  std::set<Name> used;
  for (const Output& output : program.outputs) used.insert(output.name);
  drop_unused(program.statements, used);
  for (const Input& input : program.inputs) {
    if (input.poisoned_by && used.contains(input.name)) used.insert(*input.poisoned_by);
  }
  std::erase_if(program.inputs, [&](const Input& input) { return !used.contains(input.name); });
  return program;
}

/// Uses `substitute` wherever `name` was used.
inline Program bypassed(Program program, Name name, Name substitute) {
  for_each_statement(program.statements, [&](Statement& statement) {
    std::ranges::replace(statement.operands, name, substitute);
    for (Block& block : statement.blocks) std::ranges::replace(block.results, name, substitute);
  });
  for (Output& output : program.outputs) output.name = output.name == name ? substitute : output.name;
  return program;
}

/// Takes one from a size everywhere, so that shapes go on fitting.
inline Program narrowed(Program program, int size) {
  for (Input& input : program.inputs) {
    std::ranges::replace(input.shape, size, size - 1);
    if (input.type == Type::ids && input.bound == size) --input.bound;
  }
  for_each_statement(program.statements, [&](Statement& s) {
    if (s.op == "reshape" || s.op == "expand") std::ranges::replace(s.settings, size, size - 1);
  });
  return program;
}

/// Programs that are a little simpler. Many are malformed, which the interpreter finds out.
inline std::vector<Program> simpler_than(const Program& program) {
  std::vector<Program> all{program};  // pruning alone may do
  for (int i = 0; i < std::ssize(program.outputs); ++i) {
    std::vector<Output>& outputs = all.emplace_back(program).outputs;
    outputs.erase(outputs.begin() + i);
  }
  Interpreter values(all_ops(), program);
  values.run();
  for_each_statement(program.statements, [&](const Statement& statement) {
    for (const Name result : statement.results) {
      const Array& x = values[result];
      for (const Name operand : statement.operands) {
        if (values[operand].type == x.type) all.push_back(bypassed(program, result, operand));
      }
      if (x.type == Type::ids) continue;
      Program& cut = all.emplace_back(bypassed(program, result, program.names));
      cut.inputs.push_back({.type = x.type,
                            .shape = x.shape,
                            .learned = x.type == Type::real,
                            .bound = 60,
                            .name = cut.names++,
                            .seed = static_cast<std::uint64_t>(result)});
    }
  });
  for (int size = 20; size > 1; --size) all.push_back(narrowed(program, size));
  return all;
}

/// How much there is to read. Shrinking lowers it, and so ends.
inline int bulk(const Program& program) {
  int sum = static_cast<int>(program.outputs.size());
  for (const Input& input : program.inputs) sum += 1 + std::reduce(input.shape.begin(), input.shape.end());
  for_each_statement(program.statements, [&](const Statement&) { sum += 100; });
  return sum;
}

inline Program shrunk(Program program) {
  const auto throws = [](const std::string& fault) { return fault.starts_with("the library throws"); };
  const bool threw = throws(fault_in(program));
  const auto still_fails = [&](const Program& candidate) {
    try {
      const std::string fault = fault_in(candidate);
      return !fault.empty() && throws(fault) == threw;
    } catch (const Unsettled&) {
      return false;
    }
  };
  for (bool progress = true; progress;) {
    progress = false;
    for (const Program& simpler : simpler_than(program)) {
      const Program candidate = pruned(simpler);
      progress = bulk(candidate) < bulk(program) && still_fails(candidate);
      if (!progress) continue;
      program = candidate;
      break;
    }
  }
  return program;
}

}  // namespace oracle
