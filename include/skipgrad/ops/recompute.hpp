#pragma once

#include <optional>
#include <utility>

#include "skipgrad/graph/tree.hpp"

namespace skipgrad {
namespace detail {

List<Value> recompute(Callback<List<Value>()> block);

}  // namespace detail

/// Returns a function that does what `block` does, but keeps only its inputs for the backward pass, which runs it
/// again: with the same random draws, and no second update of a State. `block` returns a tree of Vars.
template <class Block>
auto recompute(Block block) {
  return [block = std::move(block)](const auto&... inputs) {
    std::optional<std::remove_cvref_t<decltype(block(inputs...))>> tree;
    const auto leaves = detail::recompute([&] { return detail::leaves_of(tree.emplace(block(inputs...))); });
    // A result that another is made from keeps its Var, so that the gradient between them still has its path.
    const detail::Value* next = leaves.begin();
    return detail::map_tree(*tree, [&]<class T>(const Var<T>& made) {
      const detail::Value leaf = *next++;
      return leaf == detail::Value(made) ? made : Var<T>(leaf);
    });
  };
}

}  // namespace skipgrad
