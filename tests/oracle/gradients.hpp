#pragma once

// Gradients as values, and blocks that are computed again: what they mean, and how they are drawn.

#include "oracle/control.hpp"

namespace oracle::meaning {

/// Copies numbers into nodes of their own, so that no other array shares their gradient.
inline Array variable(const Array& x) {
  return mapped(x, [](Entry entry) { return derived(entry.value, {{entry, 1}}); });
}

inline Array pulled_back(const Array& y, const Array& x, const Array& cotangent, int first) {
  require(cotangent.shape == y.shape);
  std::vector<std::pair<int, Entry>> seeds;
  for (std::size_t i = 0; i < y.entries.size(); ++i) seeds.emplace_back(y.entries[i].node, cotangent.entries[i]);
  const Entries all = tape.pull_back(seeds, first);
  return mapped(
      x, [&](Entry entry) { return entry.live && all[entry.node].live ? all[entry.node] : kept_if(entry.live, 0); });
}

/// The library may give zero gradients to all that went into a derivative.
inline Array loosely_from(const Array& x, int first) {
  const int hub = tape.add_node();
  for (int node = 0; node < first; ++node) tape.add_edge(hub, node, std::nullopt);
  Array result = variable(x).with_data({});  // it may differ wherever anything that went into it does
  for (const Entry entry : live_only(result.entries)) tape.add_edge(entry.node, hub, std::nullopt);
  return result;
}

/// Operands: the variable's value, and another for the cotangent or the tangent. The block gives y. The setting picks
/// grad, vjp or jvp.
inline Results derivative(const Call& call) {
  const int first = tape.add_node();
  const Array x = variable(call[0]);
  const Array y = call.interpreter.run(call.statement.blocks[0], {x})[0];
  require(Interpreter::is_moderate(y));
  const Array ones(y.shape, [](const Position&) { return Entry(1); });
  const int kind = call.setting(0, 0, 2);
  if (kind < 2) return loosely_from(pulled_back(y, x, kind == 0 ? ones : call[1], first), first);
  const Array stand_in = variable(combined(ones, y, [](Entry one, Entry own) { return kept_if(own.live, one); }));
  return loosely_from(pulled_back(pulled_back(y, x, stand_in, first), stand_in, call[1], first), first);
}

/// Of any earlier value, with respect to a parameter.
inline Results parameter_gradient(const Call& call) {
  require(call[1].input && call.interpreter.program().input(*call[1].input)->learned);
  const Array ones(call[0].shape, [](const Position&) { return Entry(1); });
  const int end = tape.add_node();
  return loosely_from(pulled_back(call[0], call[1], ones, 0), end);
}

inline Results recompute(const Call& call) { return call.interpreter.run(call.statement.blocks[0], {call[0]}); }

}  // namespace oracle::meaning

namespace oracle::draw {

inline Block function_of(Builder& b, Name x, Name& result) {
  require(b.depth() < 3);
  return b.block({b[x]}, [&](const Names& given) {
    b.grow(1 + b.below(4));
    return Names{result = b.one_in(2) ? b.real() : shaped_like(b, given[0])};
  });
}

inline void derivative(Builder& b, const std::string& op) {
  const Name x = b.real();
  Name y = 0;
  const Block block = function_of(b, x, y);
  const int kind = b.one_in(2) ? 0 : 1 + b.below(2);
  b.emit({op, {x, kind == 0 ? x : b.real_like(b.shape_of(kind == 1 ? y : x))}, {kind}, {block}});
}

inline void parameter_gradient(Builder& b, const std::string& op) {
  const std::optional<Name> parameter = b.pick_parameter();
  require(b.depth() == 0 && parameter);
  b.emit({op, {b.real(), *parameter}});
}

inline void recompute(Builder& b, const std::string& op) {
  const Name x = b.real();
  Name y = 0;
  b.emit({op, {x}, {}, {function_of(b, x, y)}});
}

}  // namespace oracle::draw
