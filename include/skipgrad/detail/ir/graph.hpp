#pragma once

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

/// What an atom of a mask was made from, if that holds logic: see ir/mask_bounds.hpp.
struct Origin {
  Mask source;
  Closure<Mask(Mask)> derive{};          // makes the atom from the source; null if they are equal
  Closure<Variation(Variation)> undo{};  // turns ways of varying of the atom into the source's; null if they are equal
  bool only_covers = false;              // `derive` gives no more than a cover of the atom from a cover of the source
};

// The leaves: memory that a plan reads but does not own.

struct ArgumentLeaf {
  static constexpr const char* kName = "argument";
  static constexpr Traits kTraits{.role = Role::leaf};
  int position;

  std::string describe() const { return join({position}); }
};

/// A parameter or a state.
struct SlotLeaf {
  static constexpr const char* kName = "slot";
  static constexpr Traits kTraits{.role = Role::leaf};
  SlotPtr slot;

  std::string describe() const { return slot->name; }
};

struct ConstantLeaf {
  static constexpr const char* kName = "constant";
  static constexpr Traits kTraits{.role = Role::leaf};
  const void* data;
  Index bytes;

  std::string describe() const {
    return join({"hash ", mix(0, std::string_view(static_cast<const char*>(data), static_cast<std::size_t>(bytes)))});
  }
};

struct StateUpdate {
  SlotPtr slot;
  Value value;
};

/// A product that reads its operands from before their transposition, so no gradient passes through that.
struct Shortcut {
  Value product;
  std::array<Value, 2> operands;
};

/// Two results of one fused op, of which `result` is by definition made from `source`. If a gradient is taken with
/// respect to that, `remake` says how.
struct Siblings {
  Value result;
  Value source;
  Closure<Value()> remake;
};

/// A join of masked with unmasked data. It has two readings, unless the user masks it again: see
/// primitives/padding/two_readings.hpp.
struct TwoReadings {
  const char* op = nullptr;
  Value joined{};
  Mask padding{};  // where the readings differ
  int axes = 0;    // up to and including the last padded one
  std::string error{};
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

struct Graph {
  struct Result {
    Id node;
    int index;
    Type type;
    bool has_var = false;
    bool has_left_branch = false;  // it was made in a branch that is closed by now
  };

  StableList<Node> nodes;
  StableList<Result> values;
  List<Frame> frames{Frame{}};
  List<Value> results;
  List<StateUpdate> updates;
  List<Value> arguments;
  List<Value> effects;  // sinks that the user asked for
  List<Value> slots;    // the leaves of parameters and states
  List<Origin> origins;
  List<std::string> warnings;
  List<Owner> kept;  // attributes
  Table merged;      // values, by whatever makes two of them equal
  GemmTables gemm_tables{};
  List<Shortcut> shortcuts;
  List<Siblings> siblings;
  List<TwoReadings> two_readings;
  List<Provenance> provenances;  // of the first values: as many as have been asked for
  List<Value> vars;              // the values that Vars stand for, in the order of their making
  void (*repeat_blocks)(const List<Value>& roots, List<Mask>& demand) = nullptr;  // the pass, if there are any

  // The state of the trace.
  Owner token = own(new char);  // shared with its Vars
  Id frame = kTopFrame;         // the innermost open loop
  Phase phase = Phase::forward;
  Id priority = kNoId;     // for new nodes, if they are not to come last
  Mask branch = kAll;  // the flags of the open branches
  /// The same, and that each open gate keeps something live: its flags may be anything in the padding.
  Mask in_use = kAll;
  Value (*leave_branch)(Value) = nullptr;  // how a value made in a branch reads outside it
  bool in_gradient_rule = false;
  bool is_checkpointed = false;
  const MixedPrecision* precision = nullptr;
  bool training = false;
  bool depends_on_mode = false;
  bool carries_whole_batch = false;  // some state takes each row for the continuation of the last call's
  bool has_appended = false;         // some node has the remark `appended`
  bool has_strided = false;          // some node has the remark `strided`
  bool weighs_cotangents = false;    // the backward pass is that of one part of a batch, scaled by its weight
  bool rows_draw_alike = false;      // so that no padding can move a draw
  int random_ops = 0;

  SKIPGRAD_COLD Graph(const Graph&) = default;
  Graph& operator=(const Graph&) = delete;
  SKIPGRAD_COLD SKIPGRAD_NOINLINE ~Graph() = default;

  SKIPGRAD_COLD Graph() {
    static constexpr std::array kFlags{false, true};
    static constexpr std::array<ConstantLeaf, 2> kLeaves{{{kFlags.data(), 1}, {&kFlags[1], 1}}};
    for (const ConstantLeaf& leaf : kLeaves) {  // kNone and kAll
      Op op;
      op.kind = &kKind<ConstantLeaf>, op.attributes = &leaf, op.name = ConstantLeaf::kName;
      add(op, {}, {.frame = kTopFrame, .is_mask = true});
    }
  }

  /// The number of values.
  Id size() const { return static_cast<Id>(values.size()); }
  Node& node(Value value) { return nodes[values[value.id].node]; }
  const Node& node(Value value) const { return nodes[values[value.id].node]; }
  const Type& type(Value value) const { return values[value.id].type; }

  Id deeper(Id a, Id b) const { return frames[a].depth >= frames[b].depth ? a : b; }

  bool encloses(Id outer, Id inner) const {
    while (frames[inner].depth > frames[outer].depth) inner = frames[inner].parent;
    return inner == outer;
  }

  /// Adds a node with one result, and returns that.
  SKIPGRAD_COLD SKIPGRAD_NOINLINE Value add(const Op& op, const Type& result_type, Node added) {
    static_cast<void>(result_type.shape.size());  // throws on overflow
    if (added.frame == kNoId) {
      added.frame = node({added.live.id}).frame;
      for (const Operand& operand : added.operands) added.frame = deeper(added.frame, node(operand.value).frame);
    }
    if (op.traits().merges) {
      std::string key = join({op.kind->id, op.describe(), result_type.shape});
      for (const Operand& operand : added.operands) key += join({operand.value.id, ","});
      if (op.traits().multiplies && precision) key += precision->name;
      // The two phases share only masks.
      Id& known = merged.entry(key, {static_cast<Index>(result_type.dtype), added.live.id, added.row_axes, added.frame,
                                     added.inner_frame, added.is_mask ? -1 : static_cast<Index>(phase)});
      if (known != kNoId) return {known};
      known = size();
    }
    added.op = op;
    added.results = {};
    added.phase = phase;
    added.is_checkpointed = is_checkpointed;
    added.precision = precision;
    added.priority = priority == kNoId ? size() : priority;
    nodes.push_back(added);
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
    for (int i = 0; i < node.results.size(); ++i)
      values[node.results[i].id].node = static_cast<Id>(nodes.size()) - 1, values[node.results[i].id].index = i;
  }

 private:
  SKIPGRAD_NOINLINE Value add_result(Id to, const Type& result_type) {
    const Value result{size()};
    values.push_back({to, nodes[to].results.size(), result_type});
    nodes[to].results.push_back(result);
    return result;
  }
};

/// The library's only global. Default visibility makes it one across shared libraries.
SKIPGRAD_VISIBLE inline thread_local Graph* open_graph = nullptr;

SKIPGRAD_FUNC Graph& graph() {
  if (!open_graph) fail("Var", {"ops run only while a function is traced. Put this code in one given to compile."});
  return *open_graph;
}

SKIPGRAD_FUNC const void* keep(const void* object, void (*destroy)(const void*)) {
  const Owner owner = own(object, destroy);
  graph().kept.push_back(owner);
  return object;
}

SKIPGRAD_FUNC const void* keep_copy(const void* data, std::size_t bytes) {
  void* copy = ::operator new(bytes);
  copy_bytes(copy, data, static_cast<Index>(bytes));
  return keep(copy, free_plain);
}

SKIPGRAD_FUNC const Node& Value::node() const { return graph().node(*this); }
SKIPGRAD_FUNC int Value::index() const { return graph().values[id].index; }
SKIPGRAD_FUNC const Type& Value::type() const { return graph().type(*this); }
SKIPGRAD_FUNC const Shape& Value::shape() const { return type().shape; }
SKIPGRAD_FUNC int Value::rank() const { return shape().rank(); }
SKIPGRAD_FUNC DType Value::dtype() const { return type().dtype; }
SKIPGRAD_FUNC Index Value::bytes() const { return shape().size() * bytes_of(dtype()); }
SKIPGRAD_FUNC Mask Value::live() const { return node().live; }
SKIPGRAD_FUNC Id Value::frame() const { return node().frame; }
SKIPGRAD_FUNC Value Value::input(int index) const { return node().operands[index].value; }
SKIPGRAD_FUNC int Value::input_count() const { return node().operands.size(); }
SKIPGRAD_FUNC Value Value::result(int index) const { return node().results[index]; }

SKIPGRAD_FUNC bool has_kind(Value value, std::uint64_t kind) {
  return value.node().op.kind->id == kind && value.index() == 0;
}

template <class K>
bool Value::is() const {
  return has_kind(*this, kKindId<K>);
}

template <class K>
const K& Value::as() const {
  return *static_cast<const K*>(node().op.attributes);
}

SKIPGRAD_FUNC Value last_input(Value value) { return value.node().operands.back().value; }

/// The entries in one row of a result, and in one of an input that is read by rows.
SKIPGRAD_FUNC Index row_size(Value result) { return result.shape().from(result.node().row_axes).size(); }
SKIPGRAD_FUNC Index row_size(Value result, int input) {
  return result.input(input).shape().from(result.node().row_axes).size();
}

SKIPGRAD_FUNC RowType row_type(Value value, int row_axes) {
  const Index size = value.shape().from(row_axes).size();
  return {size, size * bytes_of(value.dtype()), value.dtype(), &value.shape()};
}

/// The precision in which a value's own op multiplies, or null for its type's.
SKIPGRAD_FUNC const MixedPrecision* precision_of(Value value) {
  const Node& node = value.node();
  return node.precision && node.precision->is_available && node.op.traits().multiplies && value.dtype() == DType::f32
             ? node.precision
             : nullptr;
}

/// The value under any views.
SKIPGRAD_FUNC Value data_of(Value x) {
  while (x.node().is_view()) x = last_input(x);
  return x;
}

/// The parameter or state that a value is, if any.
SKIPGRAD_FUNC Slot* slot_of(Value value) { return value.is<SlotLeaf>() ? value.as<SlotLeaf>().slot.get() : nullptr; }

SKIPGRAD_FUNC Value leaf_of(const SlotPtr& slot) {
  Graph& g = graph();
  Id& known = g.merged.entry(slot.get());
  if (known == kNoId) {
    known = g.add(Op(SlotLeaf{slot}, slot->is_state ? "state" : "parameter"), {slot->shape, slot->dtype}, {}).id;
    g.slots.push_back({known});
  }
  return {known};
}

SKIPGRAD_FUNC Value constant(const Type& type, const void* data) {
  const Index bytes = type.shape.size() * bytes_of(type.dtype);
  return graph().add(ConstantLeaf{keep_copy(data, static_cast<std::size_t>(bytes)), bytes}, type, {});
}

/// Once it is truncated. C++ leaves the conversion of any other number undefined.
inline bool fits_int(double number) { return number > -0x1p31 - 1 && number < 0x1p31; }

SKIPGRAD_INLINE void require_fits_int(const char* op, double number) {
  if (!fits_int(number)) fail(op, {number, " does not fit an int, which has 32 bits."});
}

SKIPGRAD_FUNC Value scalar(DType dtype, double number) {
  if (dtype == DType::i32) require_fits_int("constant", number);
  Index bits = 0;
  with_element(dtype, [&]<class T>(T) {
    const auto value = static_cast<T>(number);
    std::memcpy(&bits, &value, sizeof(T));
  });
  Id& known = graph().merged.entry("scalar", {static_cast<Index>(dtype), bits});
  if (known == kNoId) known = constant({{}, dtype}, &bits).id;
  return {known};
}

}  // namespace skipgrad::detail
