#pragma once

// A program as data: nodes, the values that they make, and the loops that they are in. ir/builder.hpp adds to it.

#include <string>

#include "skipgrad/detail/ir/node.hpp"
#include "skipgrad/detail/model/slot.hpp"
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

/// Where a value's axes came from: see ir/provenance.hpp.
struct Provenance {
  Variation own = 0;            // the ways that were not added for broadcasting
  Variation data = 0;           // those in which an argument or a State makes it differ
  Variation padded = 0;         // those along which a user's mask says which positions exist
  Variation flagged = 0;        // those along which it has a user's mask at all, as features may
  bool has_numbers = false;     // it is made from the numbers of an argument or a slot, and not from flags alone
  bool through_unmask = false;  // it is made, entry by entry, from what the user has unmasked
};

/// Which result of which node a value is.
struct ValueInfo {
  Id node;
  int index;
  Type type;
};

struct Graph {
  StableList<Node> nodes;
  StableList<ValueInfo> values;
  List<Frame> frames{Frame{}};

  // What goes in and comes out.
  List<Value> arguments;
  List<Value> results;
  List<StateUpdate> updates;
  List<Value> effects;               // sinks, and other values that a call must compute
  bool carries_whole_batch = false;  // some state takes each row for the continuation of the last call's

  // All that lies outside the graph. Ops name these by their positions.
  List<SlotPtr> slots;
  List<Owner> code;  // such as a user's kernel

  List<Owner> attributes;  // of the ops

  // These follow from the rest, and only spare a search.
  List<Value> slot_leaves;       // by slot
  Table known;                   // values, by whatever makes two of them equal
  Table known_shapes;            // among the attributes
  List<Provenance> provenances;  // of the first values: as many as have been asked for

  Graph(const Graph&) = default;
  Graph& operator=(const Graph&) = delete;

  /// It starts with the two constant masks, kNone and kAll.
  Graph() {
    for (const char flag : {char{0}, char{1}}) {
      Node leaf{.frame = kTopFrame, .is_mask = true, .priority = size()};
      leaf.op.kind = &kKind<ConstantLeaf>;
      leaf.op.name = ConstantLeaf::kName;
      leaf.op.attributes = attributes.push_back(own(new ConstantLeaf{{DType::boolean, std::string(1, flag)}})).get();
      append(leaf, {});
    }
  }

  /// The number of values.
  Id size() const { return static_cast<Id>(values.size()); }
  [[gnu::always_inline]] Node& node(Value value) { return nodes[values[value.id].node]; }
  [[gnu::always_inline]] const Node& node(Value value) const { return nodes[values[value.id].node]; }
  [[gnu::always_inline]] const Type& type(Value value) const { return values[value.id].type; }
  Slot& slot(SlotId id) const { return *slots[id.index]; }

  /// Leaves only what the graph owns, which is all that kernels need.
  void drop_nodes() {
    nodes = {};
    values = {};
    known = {};
    known_shapes = {};
    provenances = {};
  }

  /// Roughly.
  Index own_bytes() const {
    constexpr Index kAttributes = 128;  // of one op, with what owns them
    return static_cast<Index>(nodes.size() * sizeof(Node) + values.size() * sizeof(ValueInfo)) +
           std::ssize(attributes) * kAttributes;
  }

  Id deeper(Id a, Id b) const { return frames[a].depth >= frames[b].depth ? a : b; }

  bool encloses(Id outer, Id inner) const {
    while (frames[inner].depth > frames[outer].depth) inner = frames[inner].parent;
    return inner == outer;
  }

  /// The values that a call must compute.
  List<Value> roots() const {
    List<Value> all = results;
    all.append(effects);
    for (const StateUpdate& update : updates) {
      for (const Value part : {update.value, update.flags, update.ids}) {
        if (part) all.push_back(part);
      }
    }
    return all;
  }

  /// Adds a node as it is, with one new result, and returns that.
  Value append(const Node& added, const Type& result_type) {
    nodes.push_back(added).results = {};
    return add_result(static_cast<Id>(nodes.size()) - 1, result_type);
  }

  /// Gives the node of `first` one more result.
  Value add_result(Value first, const Type& result_type) { return add_result(values[first.id].node, result_type); }

  /// For a pass: makes an existing value one more result of the node of `first`.
  void move_result(Value moved, Value first) {
    values[moved.id].node = values[first.id].node;
    values[moved.id].index = node(first).results.size();
    node(first).results.push_back(moved);
  }

  /// For a pass: makes existing values the results of a new node.
  void replace_nodes(const Node& node) {
    nodes.push_back(node);
    for (int i = 0; i < node.results.size(); ++i) {
      values[node.results[i].id].node = static_cast<Id>(nodes.size()) - 1;
      values[node.results[i].id].index = i;
    }
  }

 private:
  Value add_result(Id to, const Type& result_type) {
    const Value result{size()};
    values.push_back({to, nodes[to].results.size(), result_type});
    nodes[to].results.push_back(result);
    return result;
  }
};

}  // namespace skipgrad::detail
