#pragma once

// Turns some nodes into the steps of a Program, and gives their values places.

#include "skipgrad/detail/cpu/ops/fused_sums.hpp"
#include "skipgrad/detail/passes/fusion/chains.hpp"
#include "skipgrad/detail/passes/fusion/merge_steps.hpp"
#include "skipgrad/detail/primitives/movement/copy.hpp"

namespace skipgrad::detail {

/// Nodes in an order in which they can run. Some may be computed elsewhere too, and are only repeated here.
struct Recipe {
  List<Value> nodes;
  Value first_member;  // has the program's rows, frame and phase
  int row_axes = Shape::kMaxRank;
  List<Value> outputs{};

  bool has(Value node) const { return contains(nodes, node); }
  bool is_of_sums() const { return first_member.node().is_fold(); }

  /// An input that is read by rows. It is empty if there is none.
  Value rows_input(const Fusing& fusing) const {
    for (const Value node : nodes) {
      for (const Operand& operand : node.node().operands) {
        if (operand.read == Read::rows && !node.is<Expand>() && !has(fusing.producer(operand.value)))
          return operand.value;
      }
    }
    return {};
  }
};

class ProgramWriter {
 public:
  ProgramWriter(const Recipe& recipe, const Fusing& fusing, const List<int>& readers)
      : recipe_(recipe), fusing_(fusing) {
    for (const Value node : recipe.nodes) drafts_.push_back(draft(node));
    drop_unused();
    if (recipe.is_of_sums()) operands.push_back(recipe.rows_input(fusing));
    for (int at = 0; at < std::ssize(drafts_); ++at) write(at);
    constexpr Index kCachedBytes = Index{20} << 10;
    program.block = std::max<Index>(1, kCachedBytes / (program.temporaries + widest_));
    if (recipe.is_of_sums()) program.block = round_up(program.block, AddRowsKernel::kRowsAtOnce);
    program.wishes.writes = static_cast<int>(recipe.outputs.size());
    if (!recipe.is_of_sums()) offer_an_input(readers);
    for (const Program::Step& step : program.steps) names_ += join({names_.empty() ? "" : ", ", step.types.name});
    StepMerger(program, cheap_).run();
    program.wishes.scratch += program.block * program.temporaries + program.repeated_bytes;
    // A single loop runs through its arrays without a break, and the processor fetches ahead of that by itself.
    if (program.steps.size() == 1 && recipe.first_member.frame() == kTopFrame) return;
    for (int i = 0; i < std::ssize(operands); ++i) {
      if (operands[i].read == Read::rows && leaves_cache(operands[i].value))
        program.cold.push_back(place_of_input(operands[i]));
    }
    for (int i = 0; i < std::ssize(recipe.outputs); ++i) {
      if (leaves_cache(recipe.outputs[i])) program.cold.push_back({Place::In::output, i, row_bytes(recipe.outputs[i])});
    }
  }

  Op op() const {
    const Fused fused{add_code(own(new Program(program))), names_, is_random_};
    return recipe_.is_of_sums() ? Op(FusedSums{fused}) : Op(fused);
  }

  Program program;
  List<Operand> operands;

 private:
  using Place = Program::Place;

  struct Draft {
    Value node;
    std::optional<BroadcastKernel> broadcast;  // runs in place of its own kernel
    Operands inputs;                           // those that the program makes are given by their sources
    int row_axes;
    bool is_alias;  // of its input
  };

  struct Known {
    Value value;
    Place place;
  };

  struct Room {
    Index start;
    Index bytes;
    int busy_until;
  };

  bool is_made(const Operand& operand) const {
    return operand.read == Read::rows && recipe_.has(operand.value.result(0));
  }
  bool is_broadcast(Value node) const { return node.is<Expand>() && !fusing_.is_looked_up(node, recipe_.first_member); }
  Index row_bytes(Value value) const { return value.shape().from(recipe_.row_axes).size() * bytes_of(value.dtype()); }
  bool leaves_cache(Value value) const {
    return is_large(value) && row_bytes(value) * program.block >= 16 * kAlignment;
  }
  int output_index(Value value) const {
    const Value* found = std::find(recipe_.outputs.begin(), recipe_.outputs.end(), value);
    return found == recipe_.outputs.end() ? -1 : static_cast<int>(found - recipe_.outputs.begin());
  }

  Operand input_of(Value node, int index) const {
    Operand operand = node.node().operands[index];
    if (is_broadcast(node)) operand.read = Fusing::is_shared(node) ? Read::whole : Read::rows;
    const Operand made{fusing_.source(operand.value), operand.read};
    return is_made(made) ? made : operand;
  }

  Draft draft(Value value) const {
    const Node& node = value.node();
    Draft d{value, {}, {}, node.row_axes, value.is<Reshape>() || value.is<Copy>() || value.is<ByRows>()};
    for (int i = 0; i < node.operands.size(); ++i) d.inputs.push_back(input_of(value, i));
    const auto is_expanded = [&](const Operand& operand) { return is_made(operand) && is_broadcast(operand.value); };
    const Takes takes = node.op.traits().formula;
    const bool is_binary = (takes == Takes::two || takes == Takes::cotangent) && is_real(value.dtype());
    if (!is_broadcast(value) && !(is_binary && (is_expanded(d.inputs[0]) || is_expanded(d.inputs[1])))) return d;
    // A formula reads the operand of an expansion as it is.
    if (!is_binary) d.inputs.push_back(d.inputs[0]);
    std::array<Shape, 2> shapes;
    for (int i = 0; i < 2; ++i) {
      if (is_binary && is_expanded(d.inputs[i])) d.inputs[i] = input_of(d.inputs[i].value, 0);
      shapes[i] = padded({}, value.rank() - d.inputs[i].value.rank()) + d.inputs[i].value.shape();
    }
    d.row_axes = recipe_.row_axes;
    const Formula applied =
        is_binary ? formula_of(node.op, value.dtype()) : Formula{kernels_of<formula::First>(value.dtype()).value, 0};
    d.broadcast = BroadcastKernel(applied, value.shape(), d.row_axes, shapes,
                                  {d.inputs[0].read == Read::rows, d.inputs[1].read == Read::rows});
    return d;
  }

  /// The last step from `first` on that reads a value, or an alias of it; or -1.
  int last_read(Value value, int first = 0) const {
    int last = -1;
    for (int at = first; at < std::ssize(drafts_); ++at) {
      for (const Operand& operand : drafts_[at].inputs) {
        if (operand.value == value)
          last = std::max({last, at, drafts_[at].is_alias ? last_read(drafts_[at].node, at + 1) : -1});
      }
    }
    return last;
  }

  bool is_used(Value value, int after) const { return output_index(value) >= 0 || last_read(value, after + 1) >= 0; }

  void drop_unused() {
    List<Draft> kept;
    for (int at = static_cast<int>(drafts_.size()) - 1; at >= 0; --at) {
      const auto& results = drafts_[at].node.node().results;
      const bool used = any_of(results, [&](Value result) { return is_used(result, at); });
      if (used) {
        kept.push_back(drafts_[at]);
      } else {
        drafts_[at].inputs = {};
      }
    }
    std::reverse(kept.begin(), kept.end());
    drafts_ = kept;
  }

  Place place_of_input(const Operand& operand) {
    if (operand.read == Read::none) return {};
    for (const Known& known : known_) {
      if (known.value == operand.value && operand.read == Read::rows) return known.place;
    }
    const auto index = position_of(operands, operand);
    if (index == std::ssize(operands)) operands.push_back(operand);
    if (operand.read == Read::lookup) return {Place::In::lookup, index};
    return {Place::In::input, index, operand.read == Read::rows ? row_bytes(operand.value) : 0};
  }

  /// `offer` is the place of an input that the step may write over.
  Place place_of_result(Value value, int at, Place offer) {
    widest_ = std::max(widest_, row_bytes(value));
    if (value.node().is_fold()) return {Place::In::output, output_index(value)};
    Value copy = value;  // it is made right where a copy of it is wanted
    for (int later = at + 1; later < std::ssize(drafts_) && output_index(copy) < 0; ++later) {
      if (drafts_[later].is_alias && drafts_[later].inputs[0].value == copy) copy = drafts_[later].node;
    }
    if (output_index(copy) >= 0) return {Place::In::output, output_index(copy), row_bytes(value)};
    const Index bytes = round_up(row_bytes(value), row_bytes(value) < kAlignment ? 8 : kAlignment);
    Room* found = nullptr;
    for (Room& room : rooms_) {
      const bool is_offered = offer.in == Place::In::scratch && offer.bytes == room.start && room.busy_until == at;
      if (room.bytes == bytes && (is_offered || (!found && room.busy_until < at))) found = &room;
    }
    if (!found)
      found = &rooms_.push_back({round_up(program.temporaries, bytes < kAlignment ? 8 : kAlignment), bytes, 0});
    program.temporaries = std::max(program.temporaries, found->start + bytes);
    found->busy_until = std::max(at, last_read(value, at + 1));
    return {Place::In::scratch, 0, found->start};
  }

  static Kernel kernel_of(const Draft& d) {
    if (d.broadcast) return {run_kernel<BroadcastKernel>, give_to_graph(*d.broadcast)};
    if (d.node.node().is_fold()) return {runs_of<AddRowsKernel>().for_type(d.node.dtype())};
    return prepare_kernel(d.node);
  }

  void write(int at) {
    const Draft& d = drafts_[at];
    const Node& node = d.node.node();
    const Index subrows = d.node.shape().before(d.row_axes).from(recipe_.row_axes).size();
    Program::Step step{kernel_of(d), {node.name(), d.row_axes, {}, {}, node.site}, subrows, {}, {}};
    for (int i = 0; i < d.inputs.size(); ++i) {
      step.inputs.push_back(place_of_input(d.inputs[i]));
      step.types.inputs.push_back(row_type(d.inputs[i].value, d.inputs[i].read == Read::rows ? d.row_axes : 0));
    }
    const int own_output = output_index(d.node);
    const auto is_in_place = [&] {
      return step.inputs[0].in == Place::In::output && step.inputs[0].index == own_output;
    };
    if (d.is_alias && (own_output < 0 || is_in_place())) {
      known_.push_back({d.node, step.inputs[0]});
      return;
    }
    const Execution execution = execution_of(d.node);
    for (int i = 0; i < node.results.size(); ++i) {
      const Value result = node.results[i];
      const Place place = i < execution.writes || is_used(result, at)
                              ? place_of_result(result, at, i == execution.overwriter ? offered(step, d) : Place{})
                              : Place{};
      known_.push_back({result, place});
      step.outputs.push_back(place);
      step.types.outputs.push_back(row_type(result, d.row_axes));
    }
    const Index own_rows = d.node.shape().before(node.row_axes).from(recipe_.row_axes).size();
    program.total.flops += cost_of(d.node).flops * own_rows;
    program.total.effort += cost_of(d.node).effort * own_rows + row_bytes(d.node);
    program.wishes.scratch = std::max(program.wishes.scratch, execution.scratch);
    is_random_ = is_random_ || node.op.varies();
    offers_.push_back(offered(step, d));
    cheap_.push_back(as_cheap_step(d.node, d.inputs, recipe_.row_axes));
    program.steps.push_back(std::move(step));
  }

  /// The input that a step lets its result take, if it reads that just once.
  Place offered(const Program::Step& step, const Draft& d) const {
    const Execution execution = execution_of(d.node);
    if (execution.overwrites < 0 ||
        row_bytes(d.inputs[execution.overwrites].value) != row_bytes(d.node.result(execution.overwriter)))
      return {};
    const Place place = step.inputs[execution.overwrites];
    return std::count(step.inputs.begin(), step.inputs.end(), place) == 1 ? place : Place{};
  }

  /// Lets a result be written over an input that nothing else reads, once the steps are done with that.
  void offer_an_input(const List<int>& readers) {
    for (int at = 0; at < std::ssize(program.steps); ++at) {
      const Program::Step& step = program.steps[at];
      for (const Place& out : step.outputs) {
        for (int i = 0; out.in == Place::In::output && i < std::ssize(operands); ++i) {
          const Place in{Place::In::input, i, out.bytes};
          const auto reads = [&](const Program::Step& other) { return contains(other.inputs, in); };
          const Value given = fusing_.source(operands[i].value);
          const bool fits = operands[i].read == Read::rows && row_bytes(given) == out.bytes;
          const bool is_ours_alone = readers[given.id] == 1 && !given.node().is_leaf();
          const bool is_read_later = std::any_of(program.steps.begin() + at + 1, program.steps.end(), reads);
          const bool step_allows = !reads(step) || (step.outputs.size() == 1 && offers_[at] == in);
          if (!fits || !is_ours_alone || is_read_later || !step_allows) continue;
          program.wishes.overwrites = i;
          program.wishes.overwriter = out.index;
          return;
        }
      }
    }
  }

  const Recipe& recipe_;
  const Fusing& fusing_;
  List<Draft> drafts_;
  List<Known> known_;
  List<Room> rooms_;
  List<Place> offers_;                    // by step
  List<std::optional<CheapStep>> cheap_;  // by step
  std::string names_;
  Index widest_ = 0;
  bool is_random_ = false;
};

}  // namespace skipgrad::detail
