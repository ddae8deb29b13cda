#pragma once

// Follows masks through carries against the direction of their loops: which entries are needed after a step, or have a
// gradient there.
//
// In general that takes a carry of its own for each mask. But most masks are the same at every step, or at all but
// the one where the walk enters the loop. So a body is walked under each of those guesses first, until one proves true.

#include "skipgrad/detail/primitives/control/carry.hpp"
#include "skipgrad/detail/primitives/control/steps.hpp"

namespace skipgrad::detail {

/// The axes along which a carry's own mask varies, or with none all its row axes.
inline int masked_axes_of_carry(Value store) {
  const int own = shape_of(store.node().exact_rows).rank();
  return own > 0 ? own : store.node().row_axes;
}

/// A table by value whose changes can be taken back, in time that follows their number and not its size.
template <class T>
class Undoable {
 public:
  Undoable() = default;
  Undoable(Id size, T initial) : items_(size, initial) {}

  T operator[](Value value) const { return items_[value.id]; }
  const List<T>& items() const { return items_; }
  void grow(Id size) { items_.resize(std::max<std::size_t>(size, items_.size())); }

  void set(Value value, T item) { changes_.push_back({value, std::exchange(items_[value.id], item)}); }

  std::size_t changes() const { return changes_.size(); }
  void undo_all_but(std::size_t kept_changes) {
    for (; changes_.size() > kept_changes; changes_.pop_back()) items_[changes_.back().value.id] = changes_.back().old;
  }

 private:
  struct Change {
    Value value;
    T old;
  };

  List<T> items_;
  List<Change> changes_;
};

class CarryMasks {
 public:
  /// Returns a function that puts the walker's state back as it is now.
  using Checkpoint = Callback<Closure<void()>()>;

  /// `order` has each value after its sources.
  explicit CarryMasks(const List<Value>& order)
      : order_(order), carries_(graph().size()), guesses_(graph().frames.size(), Guess::none), starts_(graph().size()) {
    // Gradients and copies run over a loop's steps again. A run is as many carries as are open at the same time.
    List<int> open(graph().frames.size(), 0);
    List<Id> starts(graph().frames.size());
    for (Id at = 0; at < std::ssize(order); ++at) {
      const Value value = order[at];
      if (value.is<LoadCarry>() && value.node().store && open[value.frame()]++ == 0) starts[value.frame()] = at;
      if (!value.is<CloseCarry>()) continue;
      starts_[value.id] = starts[value.input(1).frame()];
      --open[value.input(1).frame()];
    }
  }

  /// Visits the values, last first.
  void walk(const Callback<void(Value)>& visit, const Checkpoint& checkpoint) {
    walk_between(0, static_cast<Id>(order_.size()), kTopFrame, visit, checkpoint);
  }

  /// Returns the mask after a step, given that after the last.
  Mask begin(Value store, Mask at_end, const Shape& shape) {
    Followed& carry = carries_[store.id];
    const Id loop = store.frame();
    carry.guess = guesses_[loop];

    if (carry.guess == Guess::steady) return carry.after_step = carry.expected = at_end;
    if (carry.guess == Guess::settles) {
      carry.expected = carry.before_step;
      return carry.after_step = choose(is_last_step(store), at_end, carry.expected);
    }
    carry.varying = Carry(spread(at_end, shape), loop, !store.as<StoreCarry>().reverse, kAll, true);
    return carry.after_step = {carry.varying.load().id};
  }

  Mask after_step(Value store) const { return carries_[store.id].after_step; }

  /// Returns the mask before the first step, given that before any.
  Mask close(Value store, Mask before_step) {
    Followed& carry = carries_[store.id];
    carry.before_step = before_step;
    if (carry.guess != Guess::none) return carry.expected;
    return {carry.varying.close(spread(before_step, carry.varying.load().shape()), kAll, kAll).id};
  }

 private:
  enum class Guess : std::uint8_t { none, steady, settles };

  struct Followed {
    Guess guess = Guess::none;
    Mask after_step;
    Mask before_step;
    Mask expected;  // of before_step, under the guess
    Carry varying;
  };

  /// Each level of nesting may triple the walks of the innermost body.
  static constexpr int kDeepestGuess = 2;

  static Mask is_last_step(Value store) {
    const Index steps = graph().frames[store.frame()].steps;
    return step_mask(pad_mask(kAll, 0, store.as<StoreCarry>().reverse ? 0 : steps - 1, 1, steps), 0, store.frame());
  }

  void walk_between(Id begin, Id end, Id scope, const Callback<void(Value)>& visit, const Checkpoint& checkpoint) {
    for (Id at = end - 1; at >= begin; --at) {
      const Id loop = order_[at].is<CloseCarry>() ? order_[at].input(1).frame() : scope;
      if (graph().encloses(loop, scope)) {
        visit(order_[at]);
        continue;
      }
      const Frame frame = graph().frames[loop];
      const Id start = starts_[order_[at].id];
      const Closure<void()> restore = checkpoint();
      guesses_[loop] = frame.steps > 0 && frame.depth <= kDeepestGuess ? Guess::steady : Guess::none;
      for (;; restore()) {
        walk_between(start, at + 1, loop, visit, checkpoint);
        if (!guess_again(loop, start, at)) break;
      }
      guesses_[loop] = Guess::none;
      at = start;
    }
  }

  /// Returns false if the guess held for all the loop's carries, and otherwise makes the next.
  bool guess_again(Id loop, Id begin, Id end) {
    bool held = true;
    bool invariant = true;
    for (Id at = begin; at < end; ++at) {
      const Followed& carry = carries_[order_[at].id];
      if (carry.guess == Guess::none || order_[at].frame() != loop) continue;
      held = held && carry.before_step == carry.expected;
      invariant = invariant && !graph().encloses(loop, frame_of(carry.before_step));
    }
    guesses_[loop] = guesses_[loop] == Guess::steady && invariant ? Guess::settles : Guess::none;
    return !held;
  }

  List<Value> order_;
  List<Followed> carries_;  // by store
  List<Guess> guesses_;     // by loop
  List<Id> starts_;         // by close: where its run starts in the order
};

}  // namespace skipgrad::detail
