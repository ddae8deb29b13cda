// Grows a random program. Each statement is interpreted as it is drawn, and taken back if it is unsettled.
#pragma once

#include <set>

#include "oracle/interpreter.hpp"

namespace oracle {

class Builder : public Dice {
 public:
  Builder(const std::vector<Op>& ops, std::uint64_t seed, bool with_gradients)
      : Dice(seed), ops_(ops), interpreter_(ops, program_) {
    program_.has_gradients = with_gradients;
    // With few sizes to choose from, they often coincide.
    for (int i = 1 + below(3); i > 0; --i) sizes_.push_back(one_of<int>({1, 2, 2, 2, 3, 3, 3, 4, 4, 5}));
    if (one_in(12)) sizes_.insert(sizes_.end(), {sizes_[0], sizes_[0], 0});
    if (one_in(20)) sizes_.push_back(one_of<int>({9, 17}));
    // Each program leaves out half of the ops, so that the others meet more often.
    for (const Op& op : ops) {
      const bool is_offered = (op.traits & kDerives) != 0 ? with_gradients : !one_in(2) || op.name == "masked";
      menu_.insert(menu_.end(), is_offered ? op.frequency : 0, &op);
    }
  }

  Program build() {
    while (visible_.empty()) attempt([&] { fresh(shape(1 + below(3))); });
    grow(2 + below(10));
    std::set<Name> used;
    for_each_statement(open_.back(), [&](const Statement& s) { used.insert(s.operands.begin(), s.operands.end()); });
    const bool shows = !one_in(3);
    for (const Name name : visible_) {
      const Array& x = (*this)[name];
      if (x.type != Type::real || (used.contains(name) && !one_in(8))) continue;
      program_.outputs.push_back({name, Interpreter::is_moderate(x) && !one_in(8), shows && !one_in(4)});
    }
    program_.statements = open_.back();
    program_.passes = !one_in(5);
    program_.backward = !one_in(8);
    return program_;
  }

  const Array& operator[](Name name) const { return interpreter_[name]; }
  const Sizes& shape_of(Name name) const { return (*this)[name].shape; }
  int axis_of(Name name) { return below((*this)[name].rank()); }
  int depth() const { return static_cast<int>(open_.size()) - 1; }

  int size() { return one_of(sizes_); }
  Sizes shape(int rank) {
    Sizes sizes(rank);
    for (int& entry : sizes) entry = size();
    return sizes;
  }
  Sizes with_some_ones(Sizes sizes) {
    for (int& entry : sizes) entry = one_in(4) ? 1 : entry;
    return sizes;
  }
  Sizes mask_shape(const Sizes& sizes) {
    return with_some_ones(leading(sizes, one_in(10) || sizes.empty() ? 0 : 1 + below(rank_of(sizes))));
  }

  /// Takes back all that `draw` did, if it comes to something unsettled.
  template <class Draw>
  bool attempt(const Draw& draw) {
    const std::size_t blocks = open_.size();
    const std::size_t statements = open_.back().size();
    const std::size_t inputs = program_.inputs.size();
    const Names visible = visible_;
    try {
      draw();
      return true;
    } catch (const Unsettled&) {
      open_.resize(blocks);
      open_.back().resize(statements);
      program_.inputs.resize(inputs);
      visible_ = visible;
      return false;
    }
  }

  void grow(int statements) {
    for (int tries = 4 * statements; statements > 0 && tries > 0; --tries) {
      const Op& op = *one_of(menu_);
      if (attempt([&] { one_in(8) ? draw_twin() : op.draw(*this, op.name); })) --statements;
    }
  }

  /// Returns the first result.
  Name emit(Statement statement) {
    statement.results.clear();
    for (Array& result : interpreter_.evaluate(statement)) statement.results.push_back(define(std::move(result)));
    open_.back().push_back(statement);
    return statement.results[0];
  }

  /// `draw` gets the parameters, which stand for these samples meanwhile, and returns the results.
  template <class Draw>
  Block block(const std::vector<Array>& samples, const Draw& draw) {
    const Names outside = visible_;
    Block made;
    for (const Array& sample : samples) made.parameters.push_back(define(sample));
    open_.emplace_back();
    made.results = draw(made.parameters);
    made.statements = std::move(open_.back());
    open_.pop_back();
    visible_ = outside;
    return made;
  }

  /// A new input, which `pick` does not offer.
  Name input(Input made) {
    made.name = program_.names++;
    made.seed = bits();
    made.spiked = made.spiked && !program_.has_gradients;  // whether 0 times infinity counts is left open
    program_.inputs.push_back(made);
    interpreter_.load(made);
    return made.name;
  }
  Name parameter(const Sizes& sizes) { return input({.shape = sizes, .learned = true}); }
  Name new_flags(const Sizes& sizes) {
    return offer(input({.type = Type::flags, .shape = sizes, .bound = one_of<int>({30, 50, 70, 70, 85, 85, 100})}));
  }

  /// A new input, often masked, with NaN where it is dead.
  Name fresh(const Sizes& sizes, bool spiked = false) {
    Input made{.shape = sizes, .learned = !one_in(4), .spiked = spiked};
    if (one_in(2)) return offer(input(made));
    return masked_input(made, new_flags(mask_shape(sizes)));
  }
  Name masked_input(Input made, Name flags) {
    made.poisoned_by = flags;
    return emit({made.type == Type::ids ? "masked_ids" : "masked", {input(made), flags}});
  }
  Name ids(const Sizes& sizes, int bound) {
    const Input made{.type = Type::ids, .shape = sizes, .bound = bound};
    return one_in(2) ? input(made) : masked_input(made, new_flags(mask_shape(sizes)));
  }

  /// Prefers recent values, so that programs grow deep, but takes old ones too, so that they share.
  template <class Suits>
  std::optional<Name> pick(Type type, const Suits& suits) {
    std::optional<Name> found;
    for (auto name = visible_.rbegin(); name != visible_.rend(); ++name) {
      if ((*this)[*name].type != type || !suits(shape_of(*name))) continue;
      found = *name;
      if (!one_in(3)) break;
    }
    return found;
  }
  std::optional<Name> pick_parameter() {
    const Input& input = program_.inputs[below(static_cast<int>(program_.inputs.size()))];
    return input.learned ? std::optional(input.name) : std::nullopt;
  }

  Name real(int least_rank = 0) {
    const auto found = pick(Type::real, [&](const Sizes& sizes) { return rank_of(sizes) >= least_rank; });
    return found ? *found : fresh(shape(least_rank + below(2)));
  }
  /// One of this shape, other than `unwanted`.
  Name real_like(const Sizes& wanted, Name unwanted = -1) {
    const auto found = pick(Type::real, [&](const Sizes& sizes) { return sizes == wanted; });
    return found && *found != unwanted && !one_in(4) ? *found : fresh(wanted);
  }
  /// One that broadcasts to the shape of `x`.
  Name partner_of(Name x) {
    const Sizes& sizes = shape_of(x);
    return real_like(one_in(2) ? sizes : with_some_ones(trailing(sizes, below(rank_of(sizes) + 1))), x);
  }
  Name mask_for(const Sizes& sizes) {
    const auto found = pick(Type::flags, [&](const Sizes& mask) { return fits_left(mask, sizes); });
    return found && !one_in(3) ? *found : new_flags(mask_shape(sizes));
  }
  Name flags_like(const Sizes& wanted) {
    const auto found = pick(Type::flags, [&](const Sizes& sizes) { return sizes == wanted; });
    return found && !one_in(3) ? *found : new_flags(wanted);
  }

 private:
  Name offer(Name name) {
    visible_.push_back(name);
    return name;
  }

  Name define(Array value) {
    value.input.reset();
    interpreter_.bind(program_.names, std::move(value));
    return offer(program_.names++);
  }

  /// Repeats a statement as it is, or with one thing changed, to tempt the library into a wrong merge.
  void draw_twin() {
    const std::vector<Statement>& around = open_[below(depth() + 1)];
    require(!around.empty());
    Statement twin = one_of(around);
    require(depth() == 0 || twin.op != "parameter_gradient");
    const Name original = twin.results[0];
    if (!twin.settings.empty() && !one_in(3)) {
      const int setting = below(rank_of(twin.settings));
      twin.settings[setting] += twin.settings[setting] == 0 || one_in(2) ? 1 : -1;
    } else if (const auto draw = interpreter_.op(twin.op).draw) {
      std::vector<std::string> relatives;
      for (const Op& op : ops_) {
        if (op.draw == draw) relatives.push_back(op.name);
      }
      twin.op = one_of(relatives);
    }
    const Name copy = emit(twin);
    if ((*this)[copy].type == Type::real && one_in(2)) attempt([&] { emit({"multiply", {original, copy}}); });
  }

  const std::vector<Op>& ops_;
  Program program_;
  Interpreter interpreter_;
  std::vector<const Op*> menu_;
  Sizes sizes_;
  Names visible_;
  std::vector<std::vector<Statement>> open_{1};  // the program's statements, and those of each unfinished block
};

}  // namespace oracle
