// Runs a program the slow and obvious way.
#pragma once

#include <map>

#include "oracle/array.hpp"

namespace oracle {

class Builder;
class Interpreter;

/// A statement while it is interpreted.
struct Call {
  Interpreter& interpreter;
  const Statement& statement;

  int operands() const { return rank_of(statement.operands); }
  const Array& operator[](int i) const;

  int setting(int i, int least, int most) const {
    require(i < rank_of(statement.settings) && statement.settings[i] >= least && statement.settings[i] <= most);
    return statement.settings[i];
  }
  bool on(int i) const { return setting(i, 0, 1) == 1; }
  int axis() const { return setting(0, 0, (*this)[0].rank() - 1); }
  double quarters() const { return setting(0, -8, 8) / 4.0; }
};

struct Results : std::vector<Array> {
  Results(Array only) { push_back(std::move(only)); }
  Results(std::vector<Array> all) : std::vector<Array>(std::move(all)) {}
};

using Meaning = std::function<Results(const Call&)>;

enum Trait : unsigned {
  kLoose = 1,     // live entries that it leaves unused may get a zero gradient instead of none
  kTolerant = 2,  // its operands and results may be infinite or NaN
  kDerives = 4
};

struct Op {
  std::string name;
  int frequency;                                  // relative to the others; 0 for one that only others draw
  void (*draw)(Builder&, const std::string& op);  // ops that share it take the same operands, and make near twins
  Meaning meaning;
  unsigned traits = 0;
};

class Interpreter {
 public:
  Interpreter(const std::vector<Op>& ops, const Program& program) : ops_(ops), program_(program) { tape = {}; }

  const Program& program() const { return program_; }
  const Array& operator[](Name name) const { return values_.at(name); }
  void bind(Name name, Array value) { values_[name] = std::move(value); }
  const Op& op(const std::string& name) const { return *std::ranges::find(ops_, name, &Op::name); }

  void load(const Input& input) {
    if (input.poisoned_by) require(fits_left(program_.input(*input.poisoned_by)->shape, input.shape));
    const std::vector<double> numbers = contents(program_, input);
    Array x(input.shape, [&](const Position& at) {
      return Entry(numbers[offset_in(input.shape, at)], input.learned ? tape.add_node() : kNoNode);
    });
    x.input = input.name;
    x.is_data = Sizes(input.shape.size(), program_.is_argument(input) ? 1 : 0);
    if (input.type != Type::real) x.is_data.reset();
    bind(input.name, std::move(x).masked_as({}).typed(input.type));
  }

  std::vector<Array> evaluate(const Statement& statement) {
    const Op& entry = op(statement.op);
    const bool tolerant = (entry.traits & kTolerant) != 0;
    for (const Name name : statement.operands) require(tolerant || is_moderate((*this)[name]));
    std::vector<Array> results = entry.meaning({*this, statement});
    for (Array& result : results) {
      require(tolerant || is_moderate(result));
      result.input.reset();
      result.through_unmask = statement.op == "unmask_flags";
      for (const Name name : statement.operands) {
        result.after_unstarted |= (*this)[name].after_unstarted;
        result.follows_steps |= (*this)[name].follows_steps;
        result.chosen_by.insert((*this)[name].chosen_by.begin(), (*this)[name].chosen_by.end());
        if (result.through_unmask && (*this)[name].input) result.chosen_by.insert(*(*this)[name].input);
      }
    }
    if ((entry.traits & kLoose) != 0) allow_zero_gradients(statement, results);
    return results;
  }

  void run(const std::vector<Statement>& statements) {
    for (const Statement& statement : statements) {
      std::vector<Array> results = evaluate(statement);
      for (std::size_t i = 0; i < results.size(); ++i) bind(statement.results[i], std::move(results[i]));
    }
  }

  std::vector<Array> run(const Block& block, const std::vector<Array>& arguments) {
    for (std::size_t i = 0; i < arguments.size(); ++i) bind(block.parameters[i], arguments[i]);
    run(block.statements);
    std::vector<Array> results;
    for (const Name name : block.results) results.push_back((*this)[name]);
    return results;
  }

  Outcome run() {
    for (const Input& input : program_.inputs) load(input);
    run(program_.statements);
    Outcome outcome;
    Entries terms;
    for (const Output& output : program_.outputs) {
      const Array& x = (*this)[output.name];
      if (output.shown) outcome.shown.push_back(shown(x));
      if (!output.in_loss) continue;
      require(is_moderate(x));
      for (int i = 0; i < std::ssize(x.entries); ++i) terms.push_back(x.entries[i] * loss_weight(i));
    }
    const Entry loss = total(live_only(terms));
    outcome.loss = loss.value;
    const auto adjoints = tape.adjoints(program_.backward ? loss.node : kNoNode);
    for (const Input& input : program_.inputs) {
      Gradient& found = outcome.gradients.emplace_back(gradient((*this)[input.name], adjoints));
      // A higher derivative that is 0 may be none.
      if (program_.has_gradients) found.presence = std::min(found.presence, Presence::either);
    }
    return outcome;
  }

  static bool is_moderate(const Array& x) {
    return std::ranges::all_of(x.entries, [](Entry entry) { return std::abs(entry.value) < 100; });
  }

 private:
  /// Ties every result to every operand, by edges that carry nothing.
  void allow_zero_gradients(const Statement& statement, std::vector<Array>& results) const {
    const int hub = tape.add_node();
    for (const Name name : statement.operands) {
      for (const Entry entry : (*this)[name].entries) tape.add_edge(hub, entry.node, std::nullopt);
    }
    for (Array& result : results) {
      for (Entry& entry : result.entries) {
        entry = derived(entry.value, {{entry, 1}});
        if (entry.live) tape.add_edge(entry.node, hub, std::nullopt);
      }
    }
  }

  static Shown shown(const Array& x) {
    Shown seen{x.shape, {}, {}};
    for (const Entry entry : x.entries) {
      seen.values.push_back(entry.value);
      seen.mask.push_back(entry.live ? 1 : 0);
    }
    return seen;
  }

  static Gradient gradient(const Array& x, const std::vector<Tape::Adjoint>& adjoints) {
    Gradient found{x.entries.empty() ? Presence::either : Presence::absent};
    for (const Entry entry : x.entries) {
      const Tape::Adjoint adjoint = entry.node == kNoNode ? Tape::Adjoint() : adjoints[entry.node];
      require(std::abs(adjoint.value) < 1e4);
      found.presence = std::max(found.presence, adjoint.presence);
      found.values.push_back(adjoint.value);
    }
    return found;
  }

  const std::vector<Op>& ops_;
  const Program& program_;
  std::map<Name, Array> values_;
};

inline const Array& Call::operator[](int i) const { return interpreter[statement.operands[i]]; }

}  // namespace oracle
