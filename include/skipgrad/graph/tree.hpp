#pragma once

// Loops, branches and functions pass trees of Vars: a Var; a tuple, pair, array or vector of trees; or an aggregate
// whose `fields()` returns a tuple of its members in order.

#include <array>
#include <tuple>
#include <utility>
#include <vector>

#include "skipgrad/graph/var.hpp"

namespace skipgrad::detail {

template <class Tree>
concept HasFields = requires(const Tree& tree) { tree.fields(); };

template <class Tree>
inline constexpr bool kIsVector = false;
template <class Item>
inline constexpr bool kIsVector<std::vector<Item>> = true;

template <class Tree>
inline constexpr bool kIsPair = false;
template <class A, class B>
inline constexpr bool kIsPair<std::pair<A, B>> = true;

template <class Tree>
inline constexpr bool kIsArray = false;
template <class Item, std::size_t N>
inline constexpr bool kIsArray<std::array<Item, N>> = true;

template <class Tree>
constexpr void require_tuple() {
  static_assert(
      requires { std::tuple_size<Tree>::value; },
      "skipgrad: expected a Var, or a tuple, pair, array or vector of Vars, or a struct with fields()");
}

/// Rebuilds a tree with `f(leaf)` for each leaf, called in order. An aggregate that cannot hold them becomes a tuple.
template <class Tree, class F>
auto map_tree(const Tree& tree, const F& f) {
  if constexpr (VarLike<Tree>) {
    return f(Var<ElementOf<Tree>>(tree));
  } else if constexpr (kIsVector<Tree>) {
    std::vector<decltype(map_tree(tree.front(), f))> out;
    out.reserve(tree.size());
    for (const auto& item : tree) out.push_back(map_tree(item, f));
    return out;
  } else if constexpr (HasFields<Tree>) {
    return std::apply(
        [](auto&&... fields) {
          if constexpr (requires { Tree{fields...}; }) {
            return Tree{std::forward<decltype(fields)>(fields)...};
          } else {
            return std::make_tuple(std::forward<decltype(fields)>(fields)...);
          }
        },
        map_tree(tree.fields(), f));
  } else {
    require_tuple<Tree>();
    return std::apply(
        [&](const auto&... items) {  // braces fix the order of evaluation
          if constexpr (kIsPair<Tree>) {
            return std::pair<decltype(map_tree(items, f))...>{map_tree(items, f)...};
          } else if constexpr (kIsArray<Tree>) {
            return std::array<decltype(map_tree(tree[0], f)), sizeof...(items)>{map_tree(items, f)...};
          } else {
            return std::tuple<decltype(map_tree(items, f))...>{map_tree(items, f)...};
          }
        },
        tree);
  }
}

template <class Tree>
void collect_leaves(const Tree& tree, List<Value>& leaves) {
  if constexpr (VarLike<Tree>) {
    leaves.push_back(tree);
  } else if constexpr (kIsVector<Tree>) {
    for (const auto& item : tree) collect_leaves(item, leaves);
  } else if constexpr (HasFields<Tree>) {
    collect_leaves(tree.fields(), leaves);
  } else {
    require_tuple<Tree>();
    std::apply([&](const auto&... items) { (collect_leaves(items, leaves), ...); }, tree);
  }
}

template <class Tree>
List<Value> leaves_of(const Tree& tree) {
  List<Value> leaves;
  collect_leaves(tree, leaves);
  return leaves;
}

/// Gives out leaves in order. As a named type, it lets all trees share the code for their common parts.
struct NextLeaf {
  mutable const Value* next;

  template <class T>
  Var<T> operator()(const Var<T>& /*old*/) const {
    return Var<T>(*next++);
  }
};

/// A tree like `model`, with other leaves.
template <class Tree>
auto with_leaves(const Tree& model, const List<Value>& leaves) {
  return map_tree(model, NextLeaf{leaves.begin()});
}

/// The type of a tree once its Parameters and States are plain Vars.
template <class Tree>
using Traced = decltype(with_leaves(std::declval<Tree>(), {}));

}  // namespace skipgrad::detail
