#pragma once

#include <deque>
#include <string>
#include <utility>

#include "skipgrad/graph/op.hpp"
#include "skipgrad/graph/slot.hpp"
#include "skipgrad/runtime/table.hpp"

namespace skipgrad::detail {

/// A loop. Its body's nodes are in the same graph as the rest, and each stands for its values at all the steps.
struct Frame {
  Id parent = kNoId;
  int depth = 0;
  Index steps = 1;
  Index total_steps = 1;  // with those of the loops around it
  bool reverse = false;
  Id first_node = 0;
  Mask running = kAll;  // the steps at which any row is live
};
inline constexpr Id kTopFrame = 0;

/// Ways in which a mask can vary, as bits: one for each axis, and above those one for each depth of loop.
using Variation = std::uint64_t;

/// What an atom of a mask was made from, if that holds logic: see graph/mask_bounds.hpp.
struct Origin {
  Mask source;
  Closure<Mask(Mask)> derive{};          // makes the atom from the source; null if they are equal
  Closure<Variation(Variation)> undo{};  // turns ways of varying of the atom into the source's; null if they are equal
  bool only_covers = false;              // `derive` gives no more than a cover of the atom from a cover of the source
};

struct Node {
  OpPtr op;
  List<Value> inputs{};
  Shape shape{};  // at one step
  DType dtype = DType::boolean;
  Mask live = kAll;
  Id frame = kNoId;        // by default the innermost that it reads, so what is invariant lies outside the loop
  bool is_mask = false;    // derived by the library from the user's masks, and never packed
  Id store = kNoId;        // of a load: what it reads, one step late. The only edge that makes cycles.
  Index decisions = 0;     // of a mask made by logic: the size of its diagram, counted as a tree
  bool has_any = false;    // of a mask: it is an "any" over its input, or has such an atom
  bool is_probed = false;  // its last input is only for the search for NaN
  Value mean_of{};         // of a mean over all axes: what it averages
  Id origin = kNoId;       // of an atom: in Graph::origins
  Mask in_use = kAll;      // Graph::in_use where it was made
  Mask exact_rows = op->form().exact_rows;

  const Form& form() const { return op->form(); }
  Role role() const { return op->form().role; }
  Index bytes() const { return shape.size() * bytes_of(dtype); }
};

/// Memory that a plan reads but does not own: an argument, a parameter, a state or a constant.
class Leaf : public Op {
 public:
  explicit Leaf(int position) : Op({.name = "argument", .role = Role::leaf}), argument(position) {}
  explicit Leaf(const SlotPtr& stored)
      : Op({.name = stored->is_state ? "state" : "parameter", .role = Role::leaf}), slot(stored) {}
  Leaf(const void* data, Index bytes, const std::string& identity)
      : Op({.name = "constant", .role = Role::leaf, .identity = identity}), constant(bytes) {
    copy_bytes(constant.data(), data, bytes);
  }

  int argument = -1;
  SlotPtr slot;
  Bytes constant;
};

struct StateUpdate {
  SlotPtr slot;
  Value value;
};

struct Graph {
  std::deque<Node> nodes;  // inputs come first; a deque keeps references valid as it grows
  List<Frame> frames{Frame{}};
  List<Value> results;
  List<StateUpdate> updates;
  List<Value> arguments;
  List<Value> effects;  // sinks that the user asked for
  List<Value> slots;    // the leaves of parameters and states
  List<Origin> origins;
  List<std::string> warnings;
  Table merged;  // nodes, by whatever makes two of them equal
  HeavyKernelsByType heavy_kernels{};
  Id backward_begin = 0;  // the first node of the backward pass, which shares only masks with the forward one

  // The state of the trace.
  Owner token = own(new char);  // shared with its Vars
  Id frame = kTopFrame;         // the innermost open loop
  Mask branch = kAll;           // the flags of the open branches
  Mask in_use =
      kAll;  // the same, and that each open gate keeps something live: its flags may be anything in the padding
  Value (*leave_branch)(Value) = nullptr;  // how a scalar made in a branch reads outside it
  bool in_gradient_rule = false;
  bool training = false;
  bool depends_on_mode = false;
  bool carries_whole_batch = false;  // some state takes each row for the continuation of the last call's
  int random_ops = 0;
  List<Owner> names;  // of the user's ops

  Graph() {
    for (const bool flag : {false, true}) {
      nodes.push_back({.op = make_op<Leaf>(&flag, 1, std::string()), .frame = kTopFrame, .is_mask = true});
    }
  }

  Id size() const { return static_cast<Id>(nodes.size()); }
  Id deeper(Id a, Id b) const { return frames[a].depth >= frames[b].depth ? a : b; }

  bool encloses(Id outer, Id inner) const {
    while (frames[inner].depth > frames[outer].depth) inner = frames[inner].parent;
    return inner == outer;
  }

  [[gnu::noinline]] Value add(Node node) {
    static_cast<void>(node.shape.size());  // throws on overflow
    if (node.frame == kNoId) {
      node.frame = nodes[node.live.id].frame;
      for (const Value input : node.inputs) node.frame = deeper(node.frame, nodes[input.id].frame);
    }
    if (!node.form().identity.empty()) {
      std::string key = join({node.form().name, node.form().identity, node.shape});
      for (const Value input : node.inputs) key += join({input.id, ","});
      Id& known = merged.entry(
          key, {static_cast<Index>(node.dtype), node.live.id, node.frame, node.is_mask ? -1 : backward_begin});
      if (known != kNoId) return {known};
      known = size();
    }
    nodes.push_back(std::move(node));
    return {size() - 1};
  }
};

/// The library's only global. Default visibility makes it one across shared libraries.
__attribute__((visibility("default"))) inline thread_local Graph* open_graph = nullptr;

[[gnu::noinline]] inline Graph& graph() {
  if (!open_graph) fail("Var", {"ops run only while a function is traced. Put this code in one given to compile."});
  return *open_graph;
}

/// Notes a place where padding may change a result.
[[gnu::cold]] inline void warn(Piece where, std::initializer_list<Piece> what) {
  const std::string text = join({where, ": ", join(what)});
  List<std::string>& warnings = graph().warnings;
  if (std::find(warnings.begin(), warnings.end(), text) == warnings.end()) warnings.push_back(text);
}

/// Gives a variable another value until the end of the scope.
template <class T>
class Override {
 public:
  Override(T& variable, T value) : variable_(variable), saved_(std::exchange(variable, value)) {}
  Override(const Override&) = delete;
  Override& operator=(const Override&) = delete;
  ~Override() { variable_ = saved_; }

 private:
  T& variable_;
  T saved_;
};

[[gnu::noinline]] inline const Node& Value::node() const { return graph().nodes[id]; }
[[gnu::noinline]] inline const Shape& Value::shape() const { return node().shape; }
[[gnu::noinline]] inline DType Value::dtype() const { return node().dtype; }
[[gnu::noinline]] inline Mask Value::live() const { return node().live; }
[[gnu::noinline]] inline Id Value::frame() const { return node().frame; }
[[gnu::noinline]] inline Value Value::input(int index) const { return node().inputs[index]; }
inline int Value::input_count() const { return static_cast<int>(node().inputs.size()); }

/// The op of a node, if it is of this kind.
template <class Kind>
const Kind* op_as(Value value) {
  return dynamic_cast<const Kind*>(value.node().op.get());
}

/// The node under any views.
inline Value data_of(Value x) {
  while (x.node().role() == Role::view) x = x.node().inputs.back();
  return x;
}

/// The parameter or state that a node is, if any.
inline Slot* slot_of(Value value) {
  return value.node().role() == Role::leaf ? op_as<Leaf>(value)->slot.get() : nullptr;
}

[[gnu::noinline]] inline Value leaf_of(const SlotPtr& slot) {
  Graph& g = graph();
  Id& known = g.merged.entry(slot.get());
  if (known == kNoId) {
    known = g.add({.op = make_op<Leaf>(slot), .shape = slot->shape, .dtype = slot->dtype}).id;
    g.slots.push_back({known});
  }
  return {known};
}

/// Once it is truncated. C++ leaves the conversion of any other number undefined.
inline void require_fits_int(const char* op, double number) {
  if (!(number > -0x1p31 - 1 && number < 0x1p31)) fail(op, {number, " does not fit an int, which has 32 bits."});
}

[[gnu::noinline]] inline Value scalar(DType dtype, double number) {
  if (dtype == DType::i32) require_fits_int("constant", number);
  return with_element(dtype, [&]<class T>(T) {
    const auto value = static_cast<T>(number);
    const std::string identity(reinterpret_cast<const char*>(&value), sizeof(T));
    return graph().add({.op = make_op<Leaf>(&value, sizeof(T), identity), .dtype = dtype});
  });
}

}  // namespace skipgrad::detail
