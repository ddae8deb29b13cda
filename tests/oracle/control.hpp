// Loops and gates: what they mean, and how they are drawn.
#pragma once

#include "oracle/products.hpp"
#include "oracle/reductions.hpp"

namespace oracle::meaning {

/// One step of the inputs, with the rows that are live in all of them. A step past the end is dead.
class Step {
 public:
  Step(const std::vector<Array>& sequences, int axis, int number) {
    for (const Array& x : sequences) {
      const auto entry_at = [&](const Position& at) {
        return number < x.shape[axis] ? x[inserted(at, axis, number)] : Entry();
      };
      inputs_.push_back(Array(without(x.shape, axis), entry_at).typed(x.type));
    }
    running_ = Array(leading(sequences[0].shape, axis), [&](const Position& row) {
      return kept_if(std::ranges::none_of(inputs_, [&](const Array& x) { return live_only(x.row(row)).empty(); }), 1);
    });
  }

  /// A value that has only the first of the row axes runs while any row along the others does.
  Array while_running(const Array& x, int row_axes) const {
    require(starts_with(x.shape, leading(running_.shape, row_axes)));
    return masked(x, live_rows(running_, row_axes)).masked_as({Factor::opaque(x.shape)}).with_data({}).of_step(true);
  }

  std::vector<Array> arguments(std::vector<Array> carries, const Sizes& row_axes) const {
    for (std::size_t i = 0; i < carries.size(); ++i) carries[i] = while_running(carries[i], row_axes[i]);
    for (const Array& x : inputs_) carries.push_back(while_running(x, running_.rank()));
    return carries;
  }

 private:
  std::vector<Array> inputs_;
  Array running_;
};

/// The final carry is dead in the rows that had no live step, if the initial one was filler along the rows.
inline Array final_carry(Array last, const Array& initial, const std::vector<Array>& inputs, int axis, int row_axes) {
  const Sizes rows = leading(initial.shape, row_axes);
  std::vector<bool> started(count_of(rows));
  for_each_position(leading(inputs[0].shape, axis + 1), [&](const Position& at) {
    const bool is_live = std::ranges::none_of(inputs, [&](const Array& x) { return live_only(x.row(at)).empty(); });
    if (is_live) started[offset_in(rows, at)] = true;
  });
  const auto has_started = [&](const Position& at) { return started[offset_in(rows, at)]; };
  bool is_at_stake = false;
  for_each_position(last.shape,
                    [&](const Position& at) { is_at_stake = is_at_stake || (last[at].live && !has_started(at)); });
  // A final carry that is handed on comes back to life where this loop has steps: the padding test does that.
  require(!initial.after_unstarted || std::ranges::all_of(initial.entries, &Entry::live));
  const auto on_all_rows = [&](const Factor& f) {
    return f.source && starts_with(f.shape, rows) && starts_with(f.along, counting(row_axes));
  };
  if (row_axes == 0 || std::ranges::any_of(initial.factors, on_all_rows)) return last;
  add_factors(last.factors, {Factor::opaque(rows)});
  last.after_unstarted = true;
  if (!is_at_stake) return last;
  require(initial.is_data && initial.factors.empty() && !initial.after_unstarted);
  const auto data_axes = std::ranges::count(leading(*initial.is_data, row_axes), 1);
  require(data_axes == 0 || data_axes == row_axes);
  for_each_position(last.shape, [&](const Position& at) {
    if (data_axes == 0 && !has_started(at)) last.entries[offset_in(last.shape, at)] = Entry();
  });
  return last;
}

/// Settings: the axis, reverse, the output's row axes, and each carry's. Operands: the carries, then the inputs.
/// The body returns the output and then the carries, and so does the loop.
inline Results scan(const Call& call) {
  const int count = rank_of(call.statement.settings) - 3;
  const int axis = call.setting(0, 0, call[count].rank() - 1);
  const int steps = call[count].shape[axis];
  const int output_row_axes = call.setting(2, 0, axis);
  std::vector<Array> carries;
  std::vector<Array> inputs;
  Sizes row_axes;
  for (int i = 0; i < call.operands(); ++i) (i < count ? carries : inputs).push_back(call[i]);
  for (int i = 0; i < count; ++i) row_axes.push_back(call.setting(3 + i, 0, axis));
  for (const Array& x : inputs) require(starts_with(x.shape, leading(call[count].shape, axis + 1)));

  std::vector<std::set<int>> advanced(count);
  std::vector<Array> outputs(std::max(steps, 1));  // without steps, a dead one gives the output's shape
  for (int turn = 0; turn < std::ssize(outputs); ++turn) {
    const int number = call.on(1) ? static_cast<int>(outputs.size()) - 1 - turn : turn;
    const Step step(inputs, axis, number);
    const std::vector<Array> seen = step.arguments(carries, row_axes);
    const std::vector<Array> returned = call.interpreter.run(call.statement.blocks[0], seen);
    outputs[number] = step.while_running(returned[0], output_row_axes);
    for (int i = 0; i < count; ++i) {
      const Array& next = returned[i + 1];
      require(next.shape == carries[i].shape);
      const auto entry_at = [&](const Position& at) {
        if (seen[i][at].live && next[at].live) advanced[i].insert(offset_in(next.shape, at));
        return (seen[i][at].live && next[at].live ? next : carries[i])[at];
      };
      carries[i] = Array(next.shape, entry_at).masked_as(carries[i].factors);
    }
  }
  for (int i = 0; i < count; ++i) {
    carries[i] = final_carry(carries[i], call[i], inputs, axis, row_axes[i]).with_data({});
    if (is_masked_throughout(call[i], call[i])) continue;
    // Filler also dies where a mask in the body keeps it from ever advancing, if that mask came from outside the loop.
    for (int entry = 0; entry < std::ssize(carries[i].entries); ++entry)
      require(!carries[i].entries[entry].live || advanced[i].contains(entry));
    add_factors(carries[i].factors, {Factor::opaque(carries[i].shape)});
    carries[i].after_unstarted = true;
  }
  // Where the steps go in an output that has features but lacks row axes is left open.
  require(output_row_axes == axis || output_row_axes == outputs[0].rank());
  const Array stacked(inserted(outputs[0].shape, output_row_axes, steps),
                      [&](const Position& at) { return outputs[at[output_row_axes]][without(at, output_row_axes)]; });
  carries.insert(carries.begin(), stacked);
  return carries;
}

/// What a branch hands out on the side: the mean or the tanh of its second result.
inline Array side_value(const Call& call, const Array& x, bool taken) {
  const Array side = call.on(0) ? folded(x, all_axes(x), false, average) : mapped(x, squashed);
  return Array(side.shape, [&](const Position& at) { return taken ? side[at] : kept_if(side.rank() == 0, 0); });
}

inline Results cond(const Call& call) {
  const Array& flag = call[0];
  require(flag.rank() == 0 && flag.entries[0].live);  // a dead flag could count as false, or as a dead condition
  const std::vector<Array> yes = call.interpreter.run(call.statement.blocks[0], {});
  const std::vector<Array> no = call.interpreter.run(call.statement.blocks[1], {});
  require(yes[0].shape == no[0].shape);
  // Filler takes the mask that the other branch would have if it were taken. This interpreter runs both under the flag
  // as it is, which is the same unless that flag also chose the other's entries. tests/padding/joins_test.cpp has that.
  const bool is_true = flag.entries[0].is_true();
  const Array& other = is_true ? no[0] : yes[0];
  const bool other_follows_flag = flag.input && other.chosen_by.contains(*flag.input);
  require(!other_follows_flag || is_masked_throughout(is_true ? yes[0] : no[0], other));
  return std::vector{joined_by(flag, yes[0], no[0]), side_value(call, yes[1], is_true)};
}

inline Results gated(const Call& call) {
  const Array& x = call[0];
  const Array& keep = call[1];
  const std::vector<Array> branch = call.interpreter.run(call.statement.blocks[0], {masked(x, keep)});
  require(branch[0].shape == x.shape);
  const bool taken = !live_only(masked(x, keep).entries).empty();
  return std::vector{joined_by(keep, branch[0], x), side_value(call, branch[1], taken)};
}

}  // namespace oracle::meaning

namespace oracle::draw {

/// A value of the shape of `base` that depends on a recent one, averaged over the axes that do not fit.
inline Name shaped_like(Builder& b, Name base) {
  const Sizes& shape = b.shape_of(base);
  Name x = b.real();
  if (b.shape_of(x) == shape && b.one_in(2)) return x;
  while (b[x].rank() > rank_of(shape)) x = b.emit({"mean", {x}, {1 << b.axis_of(x), 0}});
  int misfits = 0;
  for (int axis = 0; axis < b[x].rank(); ++axis) {
    if (b.shape_of(x)[axis] != shape[rank_of(shape) - b[x].rank() + axis]) misfits |= 1 << axis;
  }
  if (misfits != 0) x = b.emit({"mean", {x}, {misfits, 1}});
  return b.emit({"tanh", {b.emit({b.one_in(3) ? "multiply" : "add", {base, x}})}});
}

inline void scan(Builder& b, const std::string& op) {
  require(b.depth() < 2);
  const Name x = b.real(b.one_in(4) ? 1 : 2);
  const int axis = b[x].rank() > 1 && b.one_in(2) ? 1 : b.axis_of(x);
  const Sizes front = leading(b.shape_of(x), axis + 1);
  const Sizes step_shape = without(b.shape_of(x), axis);
  Names inputs{x};
  if (b.one_in(3)) inputs.push_back(b.real_like(joined(front, b.shape(b.below(2)))));
  const bool with_flags = b.one_in(3);
  if (with_flags) inputs.push_back(b.flags_like(joined(front, b.shape(b.below(2)))));
  Names carries;
  Sizes row_axes;
  for (int i = b.below(3); i > 0; --i) {
    row_axes.push_back(b.one_in(3) ? b.below(axis + 1) : axis);
    const Sizes features = b.one_in(3) ? b.shape(b.below(2)) : trailing(step_shape, axis);
    carries.push_back(b.real_like(joined(leading(front, row_axes.back()), features)));
  }
  const auto arrays = [&](const Names& names) {
    std::vector<Array> found;
    for (const Name name : names) found.push_back(b[name]);
    return found;
  };
  const bool shared_output = b.one_in(8);
  const auto draw_body = [&](const Names& parameters) {
    const Name step = parameters[carries.size()];
    if (with_flags && !step_shape.empty()) {  // a weight that is masked anew at each step
      b.attempt([&] {
        const Sizes weight =
            axis > 0 ? joined(leading(front, axis), {step_shape.back(), b.size()}) : Sizes{step_shape.back(), b.size()};
        emit_product(b, {"matmul", {step, b.emit({"masked", {b.parameter(weight), parameters.back()}})}});
      });
    }
    if (!carries.empty() && b.one_in(2)) shaped_like(b, parameters[0]);
    b.grow(1 + b.below(3));
    Names next;
    for (std::size_t i = 0; i < carries.size(); ++i) next.push_back(shaped_like(b, parameters[i]));
    Name output = b.real();
    if (!starts_with(b.shape_of(output), leading(front, axis))) output = shaped_like(b, step);
    if (shared_output) output = b.emit({"sum", {output}, {meaning::all_axes(b[output]), 0}});
    return joined({output}, next);
  };
  const Block body = b.block(meaning::Step(arrays(inputs), axis, 0).arguments(arrays(carries), row_axes), draw_body);
  const Sizes settings = joined({axis, b.below(2), shared_output ? 0 : axis}, row_axes);
  if (b.attempt([&] { b.emit({op, joined(carries, inputs), settings, {body}}); })) return;
  for (std::size_t i = 0; i < carries.size(); ++i) carries[i] = masked_throughout(b, carries[i], b[carries[i]].rank());
  b.emit({op, joined(carries, inputs), settings, {body}});
}

/// Its results are one of the shape of `x`, and one for the side.
inline Names branch(Builder& b, Name x) {
  b.grow(b.below(3));
  return {shaped_like(b, x), b.real()};
}

inline void cond(Builder& b, const std::string& op) {
  require(b.depth() < 2);
  const Name x = b.real();
  const Name flag = b.flags_like({});
  const Block yes = b.block({}, [&](const Names&) { return branch(b, x); });
  const Block no = b.block({}, [&](const Names&) { return Names{b.one_in(2) ? x : branch(b, x)[0]}; });
  by_flags(b, flag, [&](Name condition) { b.emit({op, {condition}, {b.below(2)}, {yes, no}}); });
}

inline void gated(Builder& b, const std::string& op) {
  require(b.depth() < 2);
  const Name x = b.real();
  const Name keep = b.mask_for(b.shape_of(x));
  const Block kept = b.block({masked(b[x], b[keep])}, [&](const Names& given) { return branch(b, given[0]); });
  by_flags(b, keep, [&](Name condition) { b.emit({op, {x, condition}, {b.below(2)}, {kept}}); });
}

}  // namespace oracle::draw
