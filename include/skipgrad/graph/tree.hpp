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

/// The same tree with `f(leaf)` for each leaf, called in order. An aggregate that cannot hold them becomes a tuple.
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
    static_assert(
        requires { std::tuple_size<Tree>::value; },
        "skipgrad: expected a Var, or a tuple, pair, array or vector of Vars, or a struct with fields()");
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
std::vector<Value> leaves_of(const Tree& tree) {
  std::vector<Value> leaves;
  map_tree(tree, [&](const auto& leaf) {
    leaves.push_back(leaf);
    return leaf;
  });
  return leaves;
}

/// A tree like `model`, with other leaves.
template <class Tree>
auto with_leaves(const Tree& model, const std::vector<Value>& leaves) {
  std::size_t next = 0;
  return map_tree(model, [&]<class T>(const Var<T>&) { return Var<T>(leaves[next++]); });
}

/// The type of a tree once its Parameters and States are plain Vars.
template <class Tree>
using Traced = decltype(with_leaves(std::declval<Tree>(), {}));

}  // namespace skipgrad::detail
