#pragma once

// A call that changes no state, and shows any of a function's values with their masks.

#include "skipgrad/detail/checks/padded_batch.hpp"
#include "skipgrad/detail/cpu/execute.hpp"

namespace skipgrad::detail {

/// A value as a call left it.
struct Observed {
  Shape shape;
  DType dtype = DType::f64;
  List<double> entries{};
  List<char> live{};
  bool has_mask = false;

  List<double> live_entries() const {
    List<double> found;
    for (std::size_t i = 0; i < entries.size(); ++i) {
      if (live[i]) found.push_back(entries[i]);
    }
    return found;
  }

  /// What lies at the positions of a value of a `smaller` shape, or nothing if that does not fit.
  std::optional<Observed> cropped(const Shape& smaller, bool at_end) const {
    const bool fits =
        smaller.rank() == shape.rank() && std::equal(smaller.begin(), smaller.end(), shape.begin(), std::less_equal());
    if (!fits) return std::nullopt;
    Observed part{smaller, dtype};
    for (Index i = 0; i < shape.size(); ++i) {
      if (same_position(i, shape, smaller, at_end) < 0) continue;
      part.entries.push_back(entries[i]);
      part.live.push_back(live[i]);
    }
    return part;
  }
};

/// A function, traced for some arguments so that no padding moves its random draws.
class ObservedCall {
 public:
  ObservedCall(const Traceable& traceable, std::span<const Argument> arguments, bool training) : arguments_(arguments) {
    trace_.tracer.training = training;
    trace_.tracer.rows_draw_alike = true;
    trace_.record(arguments, traceable, nullptr);
  }

  Graph& traced() { return trace_.graph; }
  const Tracer& tracer() const { return trace_.tracer; }

  /// Its results, and then the new values of its states.
  List<Value> outcomes() const {
    List<Value> all = trace_.graph.results;
    for (const StateUpdate& update : trace_.graph.updates) all.push_back(update.value);
    return all;
  }

  /// Runs it for some `values`. With a view to `train`, the first is a loss, whose gradients go there. Only a call for
  /// its outcomes makes the function's checks.
  List<Observed> run(const List<Value>& values, const View* train = nullptr) const {
    Graph shown = trace_.graph;
    const OpenGraph open(shown);
    const bool checks = values == outcomes();
    shown.effects.clear();
    for (const Value effect : trace_.graph.effects) {
      if (checks && effect.is<Refusal>()) shown.effects.push_back(effect);
    }
    shown.updates.clear();
    shown.results.clear();
    List<Observed> observed;
    for (const Value x : values) {
      shown.results.append({cast(x, DType::f64), spread(x.live(), x.shape())});
      const auto size = static_cast<std::size_t>(x.shape().size());
      observed.push_back({x.shape(), x.dtype(), List<double>(size), List<char>(size), x.live() != kAll});
    }
    const auto wanted = [&](Value v) {
      const Slot* slot = slot_of(v);
      return train && slot && !slot->is_state && !slot->frozen && train->covers(*slot);
    };
    Workspace workspace(1);
    workspace.bind(build_plan(shown, {train ? Gradients::plain : Gradients::none, wanted}, {.passes = kPasses}));
    for (Observed& each : observed) workspace.destinations.append({each.entries.begin(), each.live.begin()});
    const std::uint64_t seed = 0;
    Caller caller;
    execute(workspace, trace_, arguments_, {.seed = &seed}, caller);
    return observed;
  }

 private:
  /// Those that could round differently with more padding are off.
  static constexpr Passes kPasses{
      .fuse = false, .share_lookups = false, .skip_zeros = false, .fuse_rows = false, .keep = false};

  Trace trace_;
  std::span<const Argument> arguments_;
};

}  // namespace skipgrad::detail
