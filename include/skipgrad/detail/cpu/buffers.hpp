#pragma once

// Buffer assignment: gives each stored value a Buffer, and each buffer a Reservation of the arena, which is some bytes
// from one position of the schedule to another. cpu/offsets.hpp then picks offsets.
//
// Memory is shared in these ways, and cpu/verify.hpp checks each:
//
//   in time          reservations that overlap in the arena do not overlap in time
//   between steps    a buffer holds one step of its loop, or one chunk: see cpu/lifetimes.hpp
//   in place         a result has its input's reservation; or, under a guard, its address: see cpu/in_place.hpp
//   double buffer    a carry's next value is made where the next step loads it: see cpu/double_buffer.hpp
//
// In a plan with stages, cpu/stage_memory.hpp keeps apart what threads use at the same time.
//
// A view has no buffer at all, which passes/layouts.hpp has settled. Nor does what a fused chain makes on its way,
// which is in that kernel's scratch. Packed weights lie outside the arena: see cpu/packed_weights.hpp.

#include "skipgrad/detail/cpu/in_place.hpp"
#include "skipgrad/detail/cpu/share_weights.hpp"
#include "skipgrad/detail/cpu/stage_memory.hpp"
#include "skipgrad/detail/passes/work.hpp"
#include "skipgrad/detail/primitives/product/linear.hpp"

namespace skipgrad::detail {

/// Adds to a plan as its instructions are made. There is one for each entry of the schedule, at the same position.
class BufferAssignment {
 public:
  BufferAssignment(const Compilation& compilation, Plan& plan)
      : compilation_(compilation),
        plan_(plan),
        lifetimes_(compilation),
        indices_(compilation.placements.size(), kAbsent) {
    if (plan.options.passes.reuse_memory) InPlaceSearch(compilation, lifetimes_).run();
    shared_ = WeightSharing(compilation, lifetimes_).run();
    for (const std::shared_ptr<PackedWeights>& weights : shared_) {
      if (weights) plan.packed_weights.push_back(weights);
    }
  }

  /// Null, unless the instruction at `at` makes packed weights.
  PackedWeights* shared_at(int at) const { return shared_[at].get(); }

  const Lifetimes& lifetimes() const { return lifetimes_; }

  int reserve(Index steps, Index bytes, int first, int last) {
    plan_.reservations.push_back({Shape{steps, bytes}.size(), first, last});
    return static_cast<int>(plan_.reservations.size()) - 1;
  }

  /// Memory for one instruction alone.
  int reserve_scratch(Index steps, Index bytes, int at) { return reserve(steps, bytes, at, at); }

  /// The same, for rows that it gathers.
  int reserve_rows(Index steps, Index bytes, int at) {
    const int index = reserve(steps, bytes, at, at);
    plan_.reservations[index].is_by_rows = true;
    return index;
  }

  int layout_index(Value layout) const { return layout ? indices_[layout.id] : kAbsent; }

  int add_layout(Value layout) {
    const Index steps = total_steps(layout.frame());
    const Index rows = layout.shape().size();
    plan_.layouts.push_back({reserve_for(lifetimes_[layout], 1, Layout::bytes(steps, rows)), steps, rows, layout});
    return indices_[layout.id] = static_cast<int>(plan_.layouts.size()) - 1;
  }

  /// It is made when it is first asked for.
  int buffer_of(Value value) {
    value = lifetimes_.source(value);
    if (indices_[value.id] == kAbsent) add_buffer(value);
    return indices_[value.id];
  }

  /// Once all the instructions are there.
  void finish() {
    const bool reuses_memory = plan_.options.passes.reuse_memory;
    for (int at = 0; reuses_memory && at < lifetimes_.length(); ++at) {
      const Scheduled& each = compilation_.schedule[at];
      if (!each.is_loop() && each.node.is<StoreCarry>()) add_double_buffer(at);
    }
    plan_.arena_bytes = plan_.stages.empty() ? plan_memory(plan_.reservations, lifetimes_.length(), reuses_memory)
                                             : plan_stage_memory(plan_);
  }

 private:
  int reserve_for(const Lifetime& life, Index steps, Index bytes) {
    if (life.is_cached) return reserve(steps, bytes, 0, lifetimes_.length());
    if (life.escapes) return reserve(steps, bytes, lifetimes_.entry_in(kAbsent, life.made), life.last_outermost);
    return reserve(steps, bytes, life.made, life.last);
  }

  /// How many of a value's steps its buffer holds at once. In a loop of 8 steps inside one of 3, it has 24. Its buffer
  /// holds all 24 if it escapes. Otherwise it holds 1, or 8 if it was hoisted and so is made for the inner loop at
  /// once.
  Index steps_held(Value value) const {
    const Lifetime& life = lifetimes_[value];
    Id reused_in = kTopFrame;  // the loop at each of whose steps the buffer starts afresh
    if (life.chunk_loop != kAbsent) reused_in = compilation_.schedule[life.chunk_loop].loop;
    if (!life.escapes) reused_in = lifetimes_.frame_around(life.made);
    return ratio(total_steps(value.frame()), total_steps(reused_in));
  }

  void add_buffer(Value value) {
    const Lifetime& life = lifetimes_[value];
    const Value layout = compilation_.placements[value.id].layout;
    const int index = indices_[value.id] = static_cast<int>(plan_.buffers.size());
    Buffer& buffer = plan_.buffers.push_back({.value = value,
                                              .layout = layout_index(layout),
                                              .row_bytes = ratio(value.bytes(), layout ? layout.shape().size() : 1),
                                              .step_bytes = value.bytes(),
                                              .steps = total_steps(value.frame()),
                                              .local = !life.escapes});
    if (value.node().is_leaf()) {
      if (value.is<ArgumentLeaf>()) buffer.argument = value.as<ArgumentLeaf>().position;
      if (value.is<ConstantLeaf>()) buffer.address = value.as<ConstantLeaf>().entries.bytes.data();
      buffer.slot = slot_of(value);
      return;
    }
    if (const PackedWeights* weights = shared_at(life.made)) {
      buffer.address = weights->results[value.index()];
      plan_.packed_bytes += value.bytes();
      return;
    }
    if (life.overwrites && !life.is_guarded) {
      buffer.reservation = plan_.buffers[indices_[life.overwrites.id]].reservation;
    } else {
      buffer.reservation = reserve_for(life, steps_held(value), value.bytes());
      plan_.reservations[buffer.reservation].is_by_rows = !life.escapes && steps_held(value) == 1;
    }
    const int loop = lifetimes_.parent(life.made);
    if (loop != kAbsent && !life.escapes) plan_.instructions[loop].body.step_buffers.push_back(index);
    if (life.escapes && life.chunk_loop != kAbsent)
      plan_.instructions[life.chunk_loop].body.chunk_buffers.push_back({index, steps_held(value)});
    if (life.is_guarded) {
      LoopBody& outermost = plan_.instructions[lifetimes_.entry_in(kAbsent, life.made)].body;
      outermost.guarded_aliases.push_back({index, indices_[life.overwrites.id]});
    }
  }

  /// Whether the value that the store at `at` takes can be computed anywhere, as it lives within one step of its loop.
  bool can_move_stored(int at) const {
    const Value next = lifetimes_.source(compilation_.schedule[at].node.input(StoreCarry::kNext));
    const int maker = lifetimes_[next].made;
    if (maker == kAbsent || next.is<LoadCarry>() || lifetimes_.parent(maker) != lifetimes_.parent(at)) return false;
    const Port& rows = plan_.instructions[at].inputs[StoreCarry::kNext];
    const List<DoubleBuffer>& others = plan_.instructions[lifetimes_.parent(at)].body.double_buffers;
    const auto moves_it = [&](const DoubleBuffer& other) { return other.next == rows.buffer; };
    const bool is_stored_as_it_is = rows.gathered == kAbsent && plan_.buffers[rows.buffer].local;
    return is_stored_as_it_is && !any_of(others, moves_it);
  }

  /// Gives the store at `at` a result. That buffer has no reservation: at each step, `swap_halves` points it at the
  /// memory of the next load, or at nothing if the rows differ and the store must write to the dense carry.
  void add_double_buffer(int at) {
    const Value store = compilation_.schedule[at].node;
    const Value load = store.input(StoreCarry::kLoad);
    const int loop = lifetimes_.parent(at);
    LoopBody& body = plan_.instructions[loop].body;
    const Buffer loaded = plan_.buffers[indices_[load.id]];
    if (loaded.local)
      plan_.reservations[loaded.reservation] = {.bytes = 2 * half_of_double_buffer(loaded.step_bytes),
                                                .first = loop,
                                                .last = body.end - 1,
                                                .is_by_rows = true};
    plan_.instructions[at].outputs.push_back({.buffer = static_cast<int>(plan_.buffers.size())});
    plan_.buffers.push_back({.value = store, .step_bytes = loaded.step_bytes});

    DoubleBuffer made{.load = lifetimes_[load].made, .store = at};
    if (can_move_stored(at)) {
      made.next = plan_.instructions[at].inputs[StoreCarry::kNext].buffer;
      const Value next = lifetimes_.source(store.input(StoreCarry::kNext));
      const bool is_read_after_loop = lifetimes_[store.input(StoreCarry::kOpen)].last_reader >= body.end;
      // Only a product is worth skipping, and is known to have no other effect.
      const bool is_lone_product =
          next.is<Matmul>() && next.node().results.size() == 1 && lifetimes_[next].readers == 1;
      if (is_lone_product && !is_read_after_loop) made.producer = lifetimes_[next].made;
    }
    body.double_buffers.push_back(made);
  }

  const Compilation& compilation_;
  Plan& plan_;
  Lifetimes lifetimes_;
  List<std::shared_ptr<PackedWeights>> shared_;  // by position
  List<int> indices_;                            // by value: of its buffer or layout
};

}  // namespace skipgrad::detail
