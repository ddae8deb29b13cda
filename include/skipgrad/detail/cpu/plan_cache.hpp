#pragma once

#include <span>

#include "skipgrad/detail/cpu/build_plan.hpp"
#include "skipgrad/detail/cpu/debug.hpp"
#include "skipgrad/detail/cpu/request.hpp"
#include "skipgrad/detail/primitives/padding/two_readings.hpp"

namespace skipgrad::detail {

struct Trace {
  Graph graph;
  Tracer tracer;
  Owner results;  // the tree of Vars that the function returned
  List<const Slot*> slots;
  mutable Index training_calls = 0;  // under the engine's lock

  /// Calls the function, in the mode that the tracer has been given.
  void record(std::span<const Argument> arguments, const Traceable& traceable, const MixedPrecision* precision) {
    const OpenGraph open(graph, &tracer);
    const At at(traceable.place);
    scope().precision = precision;
    List<Value>& leaves = graph.arguments;
    for (const Argument& argument : arguments)
      leaves.push_back(add_node(ArgumentLeaf{static_cast<int>(leaves.size())}, {*argument.shape, argument.dtype}, {}));
    results = traceable.trace(traceable.function, leaves, graph.results);
    settle_two_readings();
    for (const SlotPtr& slot : graph.slots) slots.push_back(slot.get());
  }

  /// False once a state has been resized.
  bool fits_states() const {
    for (std::size_t i = 0; i < slots.size(); ++i) {
      if (slots[i]->is_state && slots[i]->shape != graph.type(graph.slot_leaves[i]).shape) return false;
    }
    return true;
  }
};

/// A plan for one mode and one set of trained parameters.
struct Variant {
  std::shared_ptr<const Trace> trace;
  std::shared_ptr<const Plan> plan;
  List<bool> wanted{};  // by slot of the trace
};

/// Traces and plans by argument shapes, with the most recently used first.
class PlanCache {
 public:
  PlanCache(const PlanOptions& options, const MixedPrecision* precision, int max_plans, Index max_bytes,
            bool print_warnings)
      : options_(options),
        precision_(precision),
        max_plans_(max_plans),
        max_bytes_(max_bytes),
        print_warnings_(print_warnings) {
    if (max_plans < 1) fail("compile", {"max_plans must be at least 1, not ", max_plans, "."});
  }

  const PlanOptions& options() const { return options_; }
  Index size() const { return std::ssize(entries_); }
  Index traces() const { return traces_; }

  SKIPGRAD_NOINLINE const Variant& find(std::span<const Argument> arguments, const Request& request,
                                        const Traceable& traceable) {
    for (Entry& entry : entries_) {
      if (!entry.matches(arguments)) continue;
      Entry& latest = entries_.move_to_front(entry);
      for (Variant& variant : latest.variants) {
        if (serves(variant, request)) return latest.variants.move_to_front(variant);
      }
      add_variant(latest, request, traceable);
      make_room();
      return entries_.front().variants.front();
    }
    return add_entry(arguments, request, traceable);
  }

  std::shared_ptr<const Trace> trace(std::span<const Argument> arguments, bool training,
                                     const Traceable& traceable) const {
    const auto made = share(new Trace);
    made->tracer.training = training;
    made->record(arguments, traceable, precision_);
    return made;
  }

  /// Counts a training call, and at doubling intervals makes sure that the function still does what was traced.
  void check_now_and_then(const Trace& cached, std::span<const Argument> arguments, const Request& request,
                          const Traceable& traceable) const {
    const auto calls = static_cast<std::uint64_t>(cached.training_calls + 1);
    if (calls >= kFirstCheckedCall && std::has_single_bit(calls))
      compare_with_new_trace(cached, arguments, request, traceable);
    ++cached.training_calls;  // not after an error, which must come again
  }

 private:
  void compare_with_new_trace(const Trace& cached, std::span<const Argument> arguments, const Request& request,
                              const Traceable& traceable) const {
    std::shared_ptr<const Trace> fresh;
    try {
      fresh = trace(arguments, request.training, traceable);
    } catch (const Error&) {
      return;  // it can be traced only once, as when it adds parameters, so there is nothing to compare
    }
    check_same_trace(cached.graph, fresh->graph);
  }

  static constexpr std::uint64_t kFirstCheckedCall = 8;
  static constexpr std::size_t kMostVariants = 8;

  struct Type {
    DType dtype;
    Shape shape;
  };

  struct Entry {
    List<Type> signature;
    List<Variant> variants;

    bool matches(std::span<const Argument> arguments) const {
      bool same = signature.size() == arguments.size();
      for (std::size_t i = 0; same && i < arguments.size(); ++i)
        same = signature[i].dtype == arguments[i].dtype && signature[i].shape == *arguments[i].shape;
      return same;
    }

    Index own_bytes() const {
      Index bytes = 0;
      for (const Variant& variant : variants) {
        const auto has_same_trace = [&](const Variant& other) { return other.trace == variant.trace; };
        const bool is_new_trace = std::none_of(variants.begin(), &variant, has_same_trace);
        bytes += variant.plan->own_bytes() + (is_new_trace ? variant.trace->graph.own_bytes() : 0);
      }
      return bytes;
    }
  };

  /// A trace that never asked for the mode serves both.
  static bool serves(const Trace& trace, const Request& request) {
    return trace.fits_states() && (!trace.tracer.depends_on_mode || trace.tracer.training == request.training);
  }

  static bool serves(const Variant& variant, const Request& request) {
    for (std::size_t i = 0; i < variant.wanted.size(); ++i) {
      if (variant.wanted[i] != request.wants(*variant.trace->slots[i])) return false;
    }
    return variant.plan->gradients == request.gradients && serves(*variant.trace, request);
  }

  const Variant& add_entry(std::span<const Argument> arguments, const Request& request, const Traceable& traceable) {
    Entry entry;
    for (const Argument& argument : arguments) entry.signature.push_back({argument.dtype, *argument.shape});
    add_variant(entry, request, traceable);
    entries_.move_to_front(entries_.push_back(std::move(entry)));
    make_room();
    return entries_.front().variants.front();
  }

  void add_variant(Entry& entry, const Request& request, const Traceable& traceable) {
    Variant variant{.trace = nullptr, .plan = nullptr};
    for (const Variant& other : entry.variants) {
      if (serves(*other.trace, request)) variant.trace = other.trace;
    }
    if (!variant.trace) {
      List<Argument> arguments;
      arguments.reserve(entry.signature.size());
      for (const auto& [dtype, shape] : entry.signature) arguments.push_back({dtype, &shape, nullptr});
      variant.trace = trace(arguments, request.training, traceable);
      ++traces_;
    }
    for (const Slot* slot : variant.trace->slots) variant.wanted.push_back(request.wants(*slot));
    const At at(traceable.place);
    variant.plan = plan_for(variant, request);
    if (print_warnings_) print_new(variant.plan->warnings);
    entry.variants.move_to_front(entry.variants.push_back(std::move(variant)));
    if (entry.variants.size() > kMostVariants) entry.variants.pop_back();
  }

  /// Most of a graph's bytes are its nodes, which only explanations and the search for NaN read.
  std::shared_ptr<const Plan> plan_for(const Variant& variant, const Request& request) const {
    const auto build = [trace = variant.trace, wanted = variant.wanted, gradients = request.gradients,
                        weigh = request.weigh, options = options_](bool takes_notes) {
      const auto is_trained = [&](Value leaf) { return leaf.is<SlotLeaf>() && wanted[leaf.as<SlotLeaf>().of.index]; };
      return build_plan(trace->graph, {gradients, is_trained, weigh, takes_notes}, options);
    };
    const std::shared_ptr<Plan> plan = build(false);
    plan->with_nodes = [build] { return build(true); };
    plan->sources = {};
    if (!options_.debug.find_nan) plan->graph.drop_nodes();
    return plan;
  }

  /// Forgets the shapes that were used longest ago, but never the latest.
  void make_room() {
    Index bytes = 0;
    for (const Entry& entry : entries_) bytes += entry.own_bytes();
    while (size() > 1 && (size() > max_plans_ || bytes > max_bytes_)) {
      bytes -= entries_.back().own_bytes();
      entries_.pop_back();
    }
  }

  /// Plans for other shapes repeat a warning with other numbers, so those do not make it new.
  void print_new(const List<std::string>& warnings) {
    ++plans_warned_of_;
    for (const std::string& warning : warnings) {
      std::string words = warning;
      std::erase_if(words, [](char letter) { return letter >= '0' && letter <= '9'; });
      Id& first_plan = printed_.entry(words);
      if (first_plan == Table::kUnset) first_plan = plans_warned_of_;
      if (first_plan == plans_warned_of_) std::fprintf(stderr, "skipgrad: warning: %s\n", warning.c_str());
    }
  }

  PlanOptions options_;
  const MixedPrecision* precision_;
  int max_plans_;
  Index max_bytes_;
  bool print_warnings_;
  Table printed_;
  Id plans_warned_of_ = 0;
  List<Entry> entries_;
  Index traces_ = 0;
};

}  // namespace skipgrad::detail
