#pragma once

// Makes one step of each run of cheap formulas in a Program: see cpu/kernels/formulas/sequence.hpp.

#include "skipgrad/detail/cpu/ops/fused.hpp"
#include "skipgrad/detail/primitives/entrywise/activations.hpp"
#include "skipgrad/detail/primitives/entrywise/powers.hpp"

namespace skipgrad::detail {

/// What a step would be in a sequence.
struct CheapStep {
  TileOperation::Does does;
  DType dtype;
  Index row_size;  // of its result, in the program's rows
  /// By input, the entries after which it repeats: 1 for a scalar, or 0 if it has the result's shape.
  std::array<Index, 2> periods{};
};

inline std::optional<TileOperation::Does> tile_operation_for(Value node) {
  using Does = TileOperation::Does;
  if (node.is<Add>()) return Does::add;
  if (node.is<Subtract>()) return Does::subtract;
  if (node.is<Multiply>()) return Does::multiply;
  if (node.is<Divide>()) return Does::divide;
  if (node.is<Relu>()) return Does::relu;
  if (node.is<Derivative<Relu>>()) return Does::relu_gradient;
  if (node.is<Square>()) return Does::square;
  if (node.is<Derivative<Square>>()) return Does::square_gradient;
  return std::nullopt;
}

/// An operation takes the values in registers as its first operand. Returns the one that takes them as its second.
inline TileOperation::Does swapped(TileOperation::Does does) {
  using Does = TileOperation::Does;
  if (does == Does::subtract) return Does::subtract_swapped;
  if (does == Does::divide) return Does::divide_swapped;
  if (does == Does::relu_gradient) return Does::relu_gradient_swapped;
  return does == Does::square_gradient ? Does::square_gradient_swapped : does;
}

/// For a node that reads these inputs, in a program with these row axes.
inline std::optional<CheapStep> as_cheap_step(Value node, const Operands& inputs, int row_axes) {
  constexpr Index kFewestEntries = 128;  // that pay for copying the inputs that repeat
  const auto does = tile_operation_for(node);
  const Shape& shape = node.shape();
  if (!does || !is_real(node.dtype()) || shape.size() < kFewestEntries) return std::nullopt;
  CheapStep step{*does, node.dtype(), shape.from(row_axes).size()};
  for (int i = 0; i < inputs.size(); ++i) {
    const auto [input, read] = inputs[i];
    if (read == Read::rows && input.shape().size() == shape.size()) continue;
    const Shape own = padded({}, shape.rank() - input.rank()) + input.shape();
    int first = row_axes;
    while (first < own.rank() && own[first] == 1) ++first;
    const bool repeats = read == Read::whole && own.before(first).size() == 1 && own.from(first) == shape.from(first);
    if (!repeats) return std::nullopt;
    step.periods[i] = own.size();
  }
  return step;
}

class StepMerger {
 public:
  /// cheap: by step.
  StepMerger(Program& program, const List<std::optional<CheapStep>>& cheap) : program_(program), cheap_(cheap) {}

  void run() {
    List<Program::Step> merged;
    for (Index first = 0, end = 0; first < std::ssize(program_.steps); first = end) {
      end = end_of_run(first);
      merged.push_back(end - first > 1 ? merge({first, end}) : program_.steps[first]);
    }
    program_.steps = merged;
  }

 private:
  using Place = Program::Place;
  using Does = TileOperation::Does;

  /// A run's values have one size, and the rows that it repeats have one width.
  Index end_of_run(Index first) const {
    if (!cheap_[first]) return first + 1;
    List<Place> arrays;
    Index width = 0;
    Index end = first;
    for (; end < std::ssize(cheap_) && cheap_[end]; ++end) {
      const CheapStep& step = *cheap_[end];
      bool fits = step.dtype == cheap_[first]->dtype && step.row_size == cheap_[first]->row_size;
      for (const Index period : step.periods) {
        if (period > 1 && width == 0) width = period;
        fits = fits && (period <= 1 || period == width);
      }
      for (const Place& place : program_.steps[end].inputs) index_among(arrays, place);
      index_among(arrays, program_.steps[end].outputs[0]);
      if (!fits || arrays.size() > kMaxOperands) break;
    }
    return std::max(end, first + 1);
  }

  /// Adds it if it is new.
  static int index_among(List<Place>& arrays, const Place& place) {
    if (!contains(arrays, place)) arrays.push_back(place);
    return position_of(arrays, place);
  }

  /// Whether what a step has left at a place is needed from the step `first` on.
  bool is_needed(const Place& place, Index first) const {
    if (place.in != Place::In::scratch) return true;
    for (Index at = first; at < std::ssize(program_.steps); ++at) {
      if (contains(program_.steps[at].inputs, place)) return true;
      if (contains(program_.steps[at].outputs, place)) return false;
    }
    return false;
  }

  /// Whether a step's result need never leave the registers, as only the next step of its run reads it, and just once.
  bool stays_in_tile(Index at, Range run) const {
    if (at + 1 == run.end) return false;
    const Place& place = program_.steps[at].outputs[0];
    const Program::Step& next = program_.steps[at + 1];
    return std::count(next.inputs.begin(), next.inputs.end(), place) == 1 &&
           (next.outputs[0] == place || !is_needed(place, at + 2));
  }

  Place repeated_place(int input, Index bytes) {
    for (const Program::Repeated& known : program_.repeated) {
      if (known.input == input) return {Place::In::repeated, 0, known.start};
    }
    const Index start = program_.repeated.push_back({input, bytes, program_.repeated_bytes}).start;
    program_.repeated_bytes += round_up(bytes + kLargestTileBytes, kAlignment);
    return {Place::In::repeated, 0, start};
  }

  Program::Step merge(Range run) {
    const DType dtype = cheap_[run.begin]->dtype;
    SequenceKernel sequence{{}, cheap_[run.begin]->row_size, 1};
    List<Place> arrays;
    Place in_tile;
    for (Index at = run.begin; at < run.end; ++at) {
      const Program::Step& step = program_.steps[at];
      const auto read = [&](Does does, int input) {
        const Index period = cheap_[at]->periods[input];
        const Place& place = step.inputs[input];
        if (period == 0) return TileOperation{.does = does, .array = index_among(arrays, place)};
        sequence.width = std::max(sequence.width, period);
        return TileOperation{.does = does,
                             .extent = period == 1 ? TileOperation::scalar : TileOperation::row,
                             .array = index_among(arrays, repeated_place(place.index, period * bytes_of(dtype)))};
      };
      const bool is_binary = step.inputs.size() == 2;
      const bool is_swapped = is_binary && step.inputs[1] == in_tile;
      if (!is_swapped && step.inputs[0] != in_tile) sequence.operations.push_back(read(Does::load, 0));
      const Does does = cheap_[at]->does;
      if (is_binary) {
        sequence.operations.push_back(is_swapped ? read(swapped(does), 0) : read(does, 1));
      } else {
        sequence.operations.push_back({does, sequence.operations[0].extent, sequence.operations[0].array});
      }
      in_tile = step.outputs[0];
      if (!stays_in_tile(at, run))
        sequence.operations.push_back({.does = Does::store, .array = index_among(arrays, in_tile)});
    }
    const Kernel kernel{runs_of<SequenceKernel>().for_type(dtype), give_to_graph(sequence)};
    Program::Step merged{kernel, program_.steps[run.begin].types, 1, {}, {}};
    for (const Place& place : arrays) merged.outputs.push_back(place);
    return merged;
  }

  Program& program_;
  const List<std::optional<CheapStep>>& cheap_;
};

}  // namespace skipgrad::detail
