#pragma once

#include "skipgrad/detail/ir/node.hpp"
#include "skipgrad/runtime/stable_list.hpp"

namespace skipgrad::detail {

/// The nodes of a graph, and the values that they make. References to nodes and types stay valid as it grows.
class NodeStore {
 public:
  NodeStore() = default;
  NodeStore(const NodeStore& other) : nodes_(other.nodes_), types_(other.types_), makers_(other.makers_) {
    for (Maker& maker : makers_) maker.node = maker.node ? &nodes_[maker.position] : nullptr;
  }
  NodeStore& operator=(const NodeStore&) = delete;

  /// The number of values.
  Id size() const { return static_cast<Id>(makers_.size()); }
  [[gnu::always_inline]] Node& node(Value value) { return *maker_of(value).node; }
  [[gnu::always_inline]] const Node& node(Value value) const { return *maker_of(value).node; }
  [[gnu::always_inline]] const Type& type(Value value) const { return types_[value.id]; }
  /// Which of its node's results a value is.
  [[gnu::always_inline]] int index(Value value) const { return maker_of(value).index; }

  /// Adds a node as it is, with one new result, and returns that.
  Value append(const Node& added, const Type& result_type) {
    nodes_.push_back(added).results = {};
    const Value result = add_value(result_type);
    attach(result, last_node());
    return result;
  }

  /// Gives the node of `first` one more result.
  Value add_result(Value first, const Type& result_type) {
    const Value result = add_value(result_type);
    move_result(result, first);
    return result;
  }

  /// For a pass: makes an existing value one more result of the node of `first`.
  void move_result(Value moved, Value first) { attach(moved, maker_of(first).position); }

  /// For a pass: makes existing values the results of a new node.
  void replace_nodes(const Node& node) {
    nodes_.push_back(node).results = {};
    for (const Value result : node.results) attach(result, last_node());
  }

  /// A value that no node makes until `replace_nodes` gives it one.
  Value add_value(const Type& value_type) {
    types_.push_back(value_type);
    makers_.push_back({});
    return {size() - 1};
  }
  bool is_made(Value value) const { return value.id < size() && maker_of(value).node; }
  void set_type(Value value, const Type& value_type) { types_[value.id] = value_type; }

 protected:
  void clear() {
    nodes_ = {};
    types_ = {};
    makers_ = {};
  }

  Index stored_bytes() const {
    return static_cast<Index>(nodes_.size() * sizeof(Node) + makers_.size() * (sizeof(Maker) + sizeof(Type)));
  }

 private:
  /// Planning spends more time finding a value's node than on anything else, so this is small and has the address.
  struct Maker {
    Node* node = nullptr;
    Id position = kNoId;  // of that node
    int index = 0;
  };

  [[gnu::always_inline]] const Maker& maker_of(Value value) const { return makers_[value.id]; }

  Id last_node() const { return static_cast<Id>(nodes_.size()) - 1; }

  void attach(Value result, Id position) {
    Node& maker = nodes_[position];
    makers_[result.id] = {&maker, position, maker.results.size()};
    maker.results.push_back(result);
  }

  StableList<Node> nodes_;
  StableList<Type> types_;  // by value
  List<Maker> makers_;      // by value
};

}  // namespace skipgrad::detail
