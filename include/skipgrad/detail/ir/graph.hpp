#pragma once

// A program as data: nodes, the values that they make, and the loops that they are in. ir/builder.hpp adds to it.

#include <string>

#include "skipgrad/detail/ir/node_store.hpp"
#include "skipgrad/detail/model/slot.hpp"
#include "skipgrad/runtime/holdings.hpp"
#include "skipgrad/runtime/table.hpp"

namespace skipgrad::detail {

/// A loop. Its body's nodes are in the same graph as the rest, and each stands for its values at all the steps.
struct Frame {
  Id parent = kNoId;
  int depth = 0;
  Index steps = 1;
  Index total_steps = 1;  // with those of the loops around it
  bool reverse = false;

  Mask running = kAll;      // the steps at which any row is live
  bool is_chunked = false;  // each step is a chunk of a longer loop, and keeps as little as it can
};
inline constexpr Id kTopFrame = 0;

// The leaves: memory that a plan reads but does not own.

struct ArgumentLeaf {
  static constexpr const char* kName = "argument";
  static constexpr Traits kTraits{.role = Role::leaf};
  int position;
  SKIPGRAD_ATTRIBUTES(position)
};

/// A parameter or a state.
struct SlotLeaf {
  static constexpr const char* kName = "parameter";
  static constexpr Traits kTraits{.role = Role::leaf};
  SlotId of;
  SKIPGRAD_ATTRIBUTES(of)
};

struct ConstantLeaf {
  static constexpr const char* kName = "constant";
  static constexpr Traits kTraits{.role = Role::leaf};
  Numbers entries;
  SKIPGRAD_ATTRIBUTES(entries)
};

/// What a state takes once the call has succeeded. passes/prepare_outputs.hpp sets the last two, if only some rows
/// change.
struct StateUpdate {
  SlotId slot;
  Value value;
  Value flags{};  // which of the value's rows are written
  Value ids{};    // the state's row for each of them, if that is not its own
  SKIPGRAD_ATTRIBUTES(slot, value, flags, ids)
};

/// A value that the user has named. passes/prepare_outputs.hpp lists these, and passes/add_backward.hpp sets the last.
struct WatchedValue {
  Value watch;
  Value value;
  Value gradient{};
  SKIPGRAD_ATTRIBUTES(watch, value, gradient)
};

/// Where a value's axes came from: see ir/provenance.hpp.
struct Provenance {
  Variation own = 0;            // the ways that were not added for broadcasting
  Variation data = 0;           // those in which an argument or a State makes it differ
  Variation padded = 0;         // those along which a user's mask says which positions exist
  Variation flagged = 0;        // those along which it has a user's mask at all, as features may
  bool has_numbers = false;     // it is made from the numbers of an argument or a slot, and not from flags alone
  bool through_unmask = false;  // it is made, entry by entry, from what the user has unmasked
};

struct Graph : NodeStore {
  List<Frame> frames{Frame{}};

  // What goes in and comes out.
  List<Value> arguments;
  List<Value> results;
  List<StateUpdate> updates;
  List<WatchedValue> watched;
  List<Value> effects;               // sinks, and other values that a call must compute
  bool carries_whole_batch = false;  // some state takes each row for the continuation of the last call's

  bool is_dense = false;  // it is for another runtime, which skips no row, so no mask is wide

  // All that lies outside the graph. Ops name these by their positions.
  List<SlotPtr> slots;
  List<Owner> code;  // such as a user's kernel

  Holdings attributes;  // of the ops, and what their kernels prepare

  // These follow from the rest, and only spare a search.
  List<Value> slot_leaves;       // by slot
  Table known;                   // values, by whatever makes two of them equal
  List<const Shape*> shapes;     // among the attributes
  Table known_shapes;            // their positions
  List<Provenance> provenances;  // of the first values: as many as have been asked for

  Graph(const Graph&) = default;
  Graph& operator=(const Graph&) = delete;

  /// It starts with the two constant masks, kNone and kAll.
  Graph() {
    for (const char flag : {char{0}, char{1}}) {
      Node leaf{.frame = kTopFrame, .is_mask = true, .priority = size()};
      leaf.op.kind = &kKind<ConstantLeaf>;
      leaf.op.name = ConstantLeaf::kName;
      leaf.op.attributes = attributes.take(own(new ConstantLeaf{{DType::boolean, std::string(1, flag)}}), 0);
      append(leaf, {});
    }
  }

  Slot& slot(SlotId id) const { return *slots[id.index]; }

  /// Leaves only what the graph owns, which is all that kernels need.
  void drop_nodes() {
    clear();
    known = {};
    shapes = {};
    known_shapes = {};
    provenances = {};
  }

  Index own_bytes() const { return stored_bytes() + attributes.bytes(); }

  Id deeper(Id a, Id b) const { return frames[a].depth >= frames[b].depth ? a : b; }

  bool encloses(Id outer, Id inner) const {
    while (frames[inner].depth > frames[outer].depth) inner = frames[inner].parent;
    return inner == outer;
  }

  /// The values that a call must compute.
  List<Value> roots() const {
    List<Value> all = results;
    all.append(effects);
    all.append(read_after_call());
    return all;
  }

  /// Those of them that are read after the last instruction, besides the results.
  List<Value> read_after_call() const {
    List<Value> all;
    for (const WatchedValue& each : watched) {
      all.push_back(each.value);
      if (each.gradient) all.push_back(each.gradient);
    }
    for (const StateUpdate& update : updates) {
      for (const Value part : {update.value, update.flags, update.ids}) {
        if (part) all.push_back(part);
      }
    }
    return all;
  }
};

}  // namespace skipgrad::detail
