// Holds the library against the interpreter, and says in words what differs and in which program.
#pragma once

#include <sstream>

#include "oracle/ops.hpp"
#include "support/refusals.hpp"

namespace oracle {

template <class Numbers>
std::string listed(const Numbers& numbers, const char* prefix = "") {
  std::ostringstream text;
  text.precision(12);
  for (std::size_t i = 0; i < numbers.size(); ++i) text << (i > 0 ? ", " : "") << prefix << numbers[i];
  return text.str();
}

inline std::string listing(const std::vector<Statement>& statements, const std::string& indent) {
  std::string text;
  for (const Statement& s : statements) {
    text += indent + listed(s.results, "v") + " = " + s.op + "(" + listed(s.operands, "v") + ")";
    text += s.settings.empty() ? "\n" : " {" + listed(s.settings) + "}\n";
    for (const Block& block : s.blocks) {
      text += indent + "  given (" + listed(block.parameters, "v") + "):\n";
      text += listing(block.statements, indent + "    ");
      text += indent + "    return " + listed(block.results, "v") + "\n";
    }
  }
  return text;
}

inline std::string listing(const Program& program) {
  std::ostringstream text;
  for (const Input& input : program.inputs) {
    const char* real = input.learned ? "parameter" : "data";
    const char* kind = input.type == Type::real ? real : input.type == Type::flags ? "flags" : "ids";
    text << "v" << input.name << " = " << kind << "[" << listed(input.shape) << "]";
    if (input.type != Type::real || input.spiked) text << " " << listed(contents(program, input));
    if (input.poisoned_by) text << ", spoiled outside v" << *input.poisoned_by;
    text << "\n";
  }
  text << listing(program.statements, "");
  for (const Output& output : program.outputs) {
    text << "output v" << output.name << (output.in_loss ? ", in the loss" : "") << (output.shown ? ", shown\n" : "\n");
  }
  text << (program.backward ? "backward" : "forward") << (program.passes ? "" : ", without passes");
  return text.str();
}

/// Empty if they agree. Rounding follows the largest number, since the others may be differences of such.
inline std::string difference(const std::string& what, const std::vector<double>& got,
                              const std::vector<double>& want) {
  double scale = 1;
  for (const double number : want) scale = std::isfinite(number) ? std::max(scale, std::abs(number)) : scale;
  const auto agree = [&](double a, double b) {
    return a == b || (std::isnan(a) && std::isnan(b)) || std::abs(a - b) <= 1e-9 * scale;
  };
  if (std::ranges::equal(got, want, agree)) return "";
  return what + " is " + listed(got) + "\nbut should be " + listed(want) + "\n";
}

inline std::string difference(const Program& program, const Outcome& got, const Outcome& want) {
  std::size_t next = 0;
  for (const Output& output : program.outputs) {
    if (!output.shown) continue;
    const std::string name = "v" + std::to_string(output.name);
    const Shown& a = got.shown[next];
    const Shown& b = want.shown[next++];
    if (a.shape != b.shape)
      return "the shape of " + name + " is " + listed(a.shape) + ", not " + listed(b.shape) + "\n";
    if (a.mask != b.mask) return difference("the mask of " + name, a.mask, b.mask);
    if (auto text = difference("the value of " + name, a.values, b.values); !text.empty()) return text;
  }
  if (auto text = difference("the loss", {got.loss}, {want.loss}); !text.empty()) return text;
  for (std::size_t i = 0; i < program.inputs.size(); ++i) {
    const std::string name = "the gradient of v" + std::to_string(program.inputs[i].name);
    const Gradient& a = got.gradients[i];
    const Gradient& b = want.gradients[i];
    if (auto text = difference(name, a.values, b.values); !text.empty()) return text;
    if (b.presence == Presence::either || a.presence == b.presence) continue;
    return name + (a.presence == Presence::absent ? " is absent, but should be 0\n" : " is 0, but should be absent\n");
  }
  return "";
}

/// Empty if the library agrees, and else how it differs or its error. Throws Unsettled if the interpreter cannot say.
inline std::string verdict_on(const Program& program) {
  const Outcome want = Interpreter(all_ops(), program).run();
  try {
    return difference(program, run_library(program), want);
  } catch (const std::exception& error) {
    return std::string("the library throws: ") + error.what() + "\n";
  }
}

/// Empty if the library is right, or refuses.
inline std::string fault_in(const Program& program) {
  const std::string verdict = verdict_on(program);
  return is_refusal(verdict) ? "" : verdict;
}

}  // namespace oracle
