// Numbers that may be dead, and reverse mode over them, one number at a time.
#pragma once

#include <algorithm>
#include <functional>
#include <numbers>

#include "oracle/program.hpp"

namespace oracle {

/// Thrown for a program that is malformed, ill-conditioned, or asks what docs/reference/masks.md leaves open.
struct Unsettled {};

inline void require(bool settled) {
  if (!settled) throw Unsettled();
}

/// Rounding could put two numbers that are this close in either order.
inline void require_apart(double a, double b) { require(!(std::abs(a - b) < 1e-6)); }

inline constexpr int kNoNode = -1;

/// Dead, unless it is given a value.
struct Entry {
  Entry() = default;
  Entry(double number, int source = kNoNode) : value(number), live(true), node(source) {}

  bool is_true() const { return live && value != 0; }

  double value = 0;
  bool live = false;
  int node = kNoNode;
};

using Entries = std::vector<Entry>;

/// A partial derivative. For a higher one it can give itself as an entry.
struct Slope {
  Slope(double number, std::function<Entry()> traced) : value(number), as_entry(std::move(traced)) {}
  Slope(Entry entry) : Slope(entry.value, [=] { return entry; }) {}
  Slope(double number) : Slope(Entry(number)) {}

  double value;
  std::function<Entry()> as_entry;
};

class Tape {
 public:
  int add_node() { return nodes_++; }

  /// Edges are added in the order of their results. One without a slope carries no gradient, but allows a zero one.
  void add_edge(int result, int operand, const std::optional<Slope>& slope) {
    if (operand != kNoNode) edges_.push_back({result, operand, slope});
  }

  struct Adjoint {
    Presence presence = Presence::absent;
    double value = 0;
  };

  std::vector<Adjoint> adjoints(int loss) const {
    std::vector<Adjoint> all(nodes_);
    if (loss != kNoNode) all[loss] = {Presence::present, 1};
    for (auto edge = edges_.rbegin(); edge != edges_.rend(); ++edge) {
      const Adjoint from = all[edge->result];
      Adjoint& to = all[edge->operand];
      const Presence passed = edge->slope ? from.presence : std::min(from.presence, Presence::either);
      // A zero gradient times an infinite slope is NaN, and no gradient is not. Which it is, the docs leave open.
      require(passed != Presence::either || !edge->slope || std::isfinite(edge->slope->value));
      to.presence = std::max(to.presence, passed);
      if (passed == Presence::present) to.value += from.value * edge->slope->value;
    }
    return all;
  }

  /// The nodes' cotangents as entries, from those of `seeds` back as far as the node `first`. One that has none is
  /// dead.
  Entries pull_back(const std::vector<std::pair<int, Entry>>& seeds, int first);

 private:
  struct Edge {
    int result;
    int operand;
    std::optional<Slope> slope;
  };

  int nodes_ = 0;
  std::vector<Edge> edges_;
};

/// The tape of the interpreter that was made last. It is global so that entries can have plain operators.
inline Tape tape;

/// A function of some entries, given with its slope for each. It is dead where any of them is.
inline Entry derived(double value, std::initializer_list<std::pair<Entry, Slope>> slopes) {
  if (std::ranges::any_of(slopes, [](const auto& slope) { return !slope.first.live; })) return {};
  const int node = tape.add_node();
  for (const auto& [operand, slope] : slopes) tape.add_edge(node, operand.node, slope);
  return {value, node};
}

inline Entry kept_if(bool live, Entry x) { return live ? x : Entry(); }
inline Entry detached(Entry x) { return kept_if(x.live, x.value); }

inline Entry operator+(Entry a, Entry b) { return derived(a.value + b.value, {{a, 1}, {b, 1}}); }
inline Entry operator-(Entry a, Entry b) { return derived(a.value - b.value, {{a, 1}, {b, -1}}); }
inline Entry operator*(Entry a, Entry b) { return derived(a.value * b.value, {{a, b}, {b, a}}); }
inline Entry operator/(Entry a, Entry b) {
  require(!a.live || !b.live || std::abs(b.value) > 0.05);
  return derived(a.value / b.value, {{a, {1 / b.value, [=] { return 1 / b; }}},
                                     {b, {-a.value / b.value / b.value, [=] { return (0 - a) / b / b; }}}});
}

inline Entries Tape::pull_back(const std::vector<std::pair<int, Entry>>& seeds, int first) {
  require(nodes_ < 300000);
  Entries all(nodes_);
  const std::size_t edges = edges_.size();  // the sums below add more
  const auto add = [&](int node, Entry term) {
    if (node >= first && term.live) all[node] = all[node].live ? all[node] + term : term;
  };
  for (const auto& [node, seed] : seeds) add(node, seed);
  for (std::size_t i = edges; i > 0 && edges_[i - 1].result >= first; --i) {
    const Edge edge = edges_[i - 1];  // a copy, as the list grows
    if (!edge.slope || !all[edge.result].live || edge.operand < first) continue;
    require(std::isfinite(edge.slope->value));
    add(edge.operand, all[edge.result] * edge.slope->as_entry());
  }
  return all;
}

inline Entry square(Entry x) { return x * x; }
inline Entry exponential(Entry x) {
  return derived(std::exp(x.value), {{x, {std::exp(x.value), [=] { return exponential(x); }}}});
}
inline Entry sine(Entry x) {
  return derived(std::sin(x.value), {{x, {std::cos(x.value), [=] { return sine(x + std::numbers::pi / 2); }}}});
}
inline Entry squashed(Entry x) {
  return derived(std::tanh(x.value),
                 {{x, {1 - std::pow(std::tanh(x.value), 2), [=] { return 1 - square(squashed(x)); }}}});
}
inline Entry logistic(Entry x) { return 1 / (1 + exponential(0 - x)); }

inline Entry logarithm(Entry x) {
  require(!x.live || x.value > 0.05);
  return derived(std::log(x.value), {{x, {1 / x.value, [=] { return 1 / x; }}}});
}

inline Entry root(Entry x) {
  require(!x.live || x.value > 0.01);
  return derived(std::sqrt(x.value), {{x, {0.5 / std::sqrt(x.value), [=] { return 0.5 / root(x); }}}});
}

inline Entry is_less(Entry a, Entry b) {
  if (!a.live || !b.live) return {};
  require_apart(a.value, b.value);
  return a.value < b.value ? 1 : 0;
}

inline Entry larger(Entry a, Entry b) {
  if (!a.live || !b.live) return {};
  if (a.node != b.node) require_apart(a.value, b.value);  // a tie matters only to where the gradient goes
  return a.value < b.value ? b : a;
}

inline Entry smaller(Entry a, Entry b) {
  return a.value < b.value ? kept_if(larger(a, b).live, a) : kept_if(larger(a, b).live, b);
}

inline Entry rectified(Entry x) { return x * is_less(0, x); }
inline Entry magnitude(Entry x) { return x * (2 * is_less(0, x) - 1); }

// These take live entries only.

inline Entry total(const Entries& terms) { return std::accumulate(terms.begin(), terms.end(), Entry(0)); }
inline Entry average(const Entries& terms) { return total(terms) / static_cast<double>(terms.size()); }
inline Entry largest(const Entries& terms) { return std::accumulate(terms.begin(), terms.end(), terms[0], larger); }
inline Entry smallest(const Entries& terms) { return std::accumulate(terms.begin(), terms.end(), terms[0], smaller); }

template <class F>
Entries each(Entries terms, const F& f) {
  for (Entry& term : terms) term = f(term);
  return terms;
}

inline Entry length(const Entries& terms) { return root(total(each(terms, square))); }

inline Entry variance(const Entries& terms) {
  const Entry middle = average(terms);
  return average(each(terms, [&](Entry x) { return square(x - middle); }));
}

inline Entry log_sum_exp(const Entries& terms) {
  const double shift = std::ranges::max(terms, {}, &Entry::value).value;
  return logarithm(total(each(terms, [&](Entry x) { return exponential(x - shift); }))) + shift;
}

inline Entries live_only(Entries entries) {
  std::erase_if(entries, [](Entry x) { return !x.live; });
  return entries;
}

}  // namespace oracle
