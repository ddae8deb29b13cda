#pragma once

// Adding nodes. A Value is only a number, so that ops on values read as mathematics; it refers to the graph that is
// open on its thread.

#include "skipgrad/detail/ir/at.hpp"
#include "skipgrad/detail/ir/attribute_writer.hpp"

namespace skipgrad::detail {

/// What new nodes inherit from the place where they are added.
struct Scope {
  Id frame = kTopFrame;  // the innermost open loop
  Mask branch = kAll;    // the flags of the open branches
  /// Those flags, and that each open gate keeps something live: its flags may be anything in the padding.
  Mask in_use = kAll;
  Phase phase = Phase::forward;
  Id priority = kNoId;  // by default a node comes last
  const MixedPrecision* precision = nullptr;
  bool is_checkpointed = false;
  const Site* site = nullptr;  // the graph owns it

  Scope outside_branches() const {
    Scope outside = *this;
    outside.branch = outside.in_use = kAll;
    return outside;
  }
};

struct Tracer;
class OpenGraph;

/// Default visibility makes it one across shared libraries.
SKIPGRAD_VISIBLE inline thread_local OpenGraph* innermost_graph = nullptr;

/// Opens a graph on this thread, until the end of the scope. Only a user's function needs a tracer.
class OpenGraph {
 public:
  explicit OpenGraph(Graph& opened, Tracer* tracing = nullptr)
      : graph(opened), tracer(tracing), outer_(std::exchange(innermost_graph, this)) {}
  OpenGraph(const OpenGraph&) = delete;
  OpenGraph& operator=(const OpenGraph&) = delete;
  ~OpenGraph() { innermost_graph = outer_; }

  Graph& graph;
  Tracer* const tracer;
  Scope scope;

 private:
  OpenGraph* outer_;
};

[[noreturn]] SKIPGRAD_NOINLINE inline void fail_outside_trace() {
  fail("Var", {"ops run only while a function is traced. Put this code in one given to compile."});
}

[[gnu::always_inline]] inline OpenGraph& open_graph() {
  if (!innermost_graph) fail_outside_trace();
  return *innermost_graph;
}

inline Graph& graph() { return open_graph().graph; }
inline Scope& scope() { return open_graph().scope; }

inline const void* give_to_graph(const void* object, void (*destroy)(const void*), Index bytes) {
  const Owner owner = own(object, destroy);
  return graph().attributes.take(owner, bytes);
}

inline const void* copy_to_graph(const void* data, std::size_t bytes) { return graph().attributes.copy(data, bytes); }

inline const char* copy_to_graph(const std::string& text) {
  return static_cast<const char*>(copy_to_graph(text.c_str(), text.size() + 1));
}

inline bool is_in_library(Place place) {
  const std::string_view file = place.file();
  const std::size_t root = file.rfind("skipgrad/");
  if (root == std::string_view::npos || !file.ends_with(".hpp")) return false;
  const auto holds_it = [&](std::string_view folder) { return file.substr(root).starts_with(folder); };
  return any_of(std::array{"skipgrad/ops/", "skipgrad/nn/", "skipgrad/graph/", "skipgrad/compile/", "skipgrad/train/",
                           "skipgrad/detail/"},
                holds_it);
}

SKIPGRAD_API At::At(const Site* site) : outer_for_nodes_(innermost_graph ? scope().site : nullptr) {
  if (site) current_site = scope().site = site;
}

SKIPGRAD_API At::At(Place place) : At(nullptr) {
  if (!is_in_library(place)) enter({place.file(), place.line(), outer_for_nodes_ ? outer_for_nodes_->layer : nullptr});
}

SKIPGRAD_API At::At(Place place, const LayerName& layer) : At(place) {
  if (!innermost_graph) return;
  Site site = scope().site ? *scope().site : Site{};
  const bool is_part_of_same = site.layer && site.layer->path == layer.path;  // as a cell is of its Lstm
  if (is_part_of_same) return;
  const LayerCall call{layer.kind, copy_to_graph(layer.path), site.layer};
  site.layer = static_cast<const LayerCall*>(give_to_graph(call));
  enter(site);
}

SKIPGRAD_API At::~At() {
  current_site = outer_for_errors_;
  if (innermost_graph) scope().site = outer_for_nodes_;
}

SKIPGRAD_API void At::enter(const Site& site) {
  own_ = site;
  current_site = &own_;
  if (innermost_graph) current_site = scope().site = static_cast<const Site*>(give_to_graph(site));
}

/// Returns the position by which an op names some code.
inline Id add_code(const Owner& code) {
  graph().code.push_back(code);
  return static_cast<Id>(graph().code.size()) - 1;
}

template <class T>
const T& code_at(Id position) {
  return *static_cast<const T*>(graph().code[position].get());
}

SKIPGRAD_API const Node& Value::node() const { return open_graph().graph.node(*this); }
SKIPGRAD_API int Value::index() const { return open_graph().graph.index(*this); }
SKIPGRAD_API const Type& Value::type() const { return open_graph().graph.type(*this); }
SKIPGRAD_API const Shape& Value::shape() const { return type().shape; }
SKIPGRAD_API int Value::rank() const { return shape().rank(); }
SKIPGRAD_API DType Value::dtype() const { return type().dtype; }
SKIPGRAD_API Index Value::bytes() const { return shape().size() * bytes_of(dtype()); }
SKIPGRAD_API Mask Value::live() const { return node().live; }
SKIPGRAD_API Id Value::frame() const { return node().frame; }
SKIPGRAD_API Value Value::input(int index) const { return node().operands[index].value; }
SKIPGRAD_API int Value::input_count() const { return node().operands.size(); }
SKIPGRAD_API Value Value::result(int index) const { return node().results[index]; }

inline bool has_kind(Value value, std::uint64_t kind) {
  const Graph& g = open_graph().graph;
  return g.node(value).op.kind->id == kind && g.index(value) == 0;
}

template <class K>
bool Value::is() const {
  return has_kind(*this, kKindId<K>);
}

template <class K>
const K& Value::as() const {
  return *static_cast<const K*>(node().op.attributes);
}

inline Value last_input(Value value) { return value.node().operands.back().value; }

/// The entries in one row of a result, and in one of an input that is read by rows.
inline Index row_size(Value result) { return result.shape().from(result.node().row_axes).size(); }
inline Index row_size(Value result, int input) {
  return result.input(input).shape().from(result.node().row_axes).size();
}

/// The precision in which a value's own op multiplies, or null for its type's.
inline const MixedPrecision* precision_of(Value value) {
  const Node& node = value.node();
  return node.precision && node.precision->is_available && node.op.traits().multiplies && value.dtype() == DType::f32
             ? node.precision
             : nullptr;
}

/// The value under any views.
inline Value data_of(Value x) {
  while (x.node().is_view()) x = last_input(x);
  return x;
}

/// The place in Graph::known of the nodes that are equal to this one.
inline Id& equal_node(const Node& node, const Type& type) {
  const auto bytes_of_items = [](const auto* begin, const auto* end) {
    return std::string_view(reinterpret_cast<const char*>(begin), (end - begin) * sizeof(*begin));
  };
  std::string key = node.op.kind->visit_attributes ? describe(node.op, graph()) : std::string();
  key += bytes_of_items(type.shape.begin(), type.shape.end());
  for (const Operand& operand : node.operands) key += bytes_of_items(&operand.value, &operand.value + 1);
  if (node.op.traits().multiplies && node.precision) key += node.precision->name;
  const Index phase = node.is_mask ? -1 : static_cast<Index>(node.phase);  // the two phases share only masks
  return graph().known.entry(
      key, {static_cast<Index>(node.op.kind->id), type.shape.rank(), node.operands.size(),
            static_cast<Index>(type.dtype), node.live.id, node.row_axes, node.frame, node.inner_frame, phase});
}

/// Adds a node with one result, and returns that. Unlike `emit`, it ignores the open branches.
inline Value add_node(const Op& op, const Type& type, Node node) {
  static_cast<void>(type.shape.size());  // throws on overflow
  Graph& g = graph();
  if (node.frame == kNoId) {
    node.frame = Value{node.live.id}.frame();
    for (const Operand& operand : node.operands) node.frame = g.deeper(node.frame, operand.value.frame());
  }
  const Scope& around = scope();
  node.op = op;
  node.phase = around.phase;
  node.is_checkpointed = around.is_checkpointed;
  node.precision = around.precision;
  node.site = around.site;
  node.priority = around.priority == kNoId ? g.size() : around.priority;
  if (op.traits().merges) {
    Id& equal = equal_node(node, type);
    if (equal != kNoId) return {equal};
    equal = g.size();
  }
  return g.append(node, type);
}

}  // namespace skipgrad::detail
