#pragma once

#include <list>

#include "skipgrad/compile/build.hpp"
#include "skipgrad/compile/replay.hpp"

namespace skipgrad::detail {

/// Calls the user's function on the arguments' leaves, sets the graph's results, and returns the tree of them.
struct Tracer {
  void* function;
  std::shared_ptr<const void> (*trace)(void* function, const std::vector<Value>& arguments);
};

/// What a call asks for, besides its shapes.
struct Request {
  Gradients gradients = Gradients::none;
  const CallOptions* options = nullptr;

  bool training() const { return options && options->mode ? *options->mode == Mode::training : trains(); }
  bool trains() const { return gradients != Gradients::none && gradients != Gradients::of_arguments; }
  bool wants(const Slot& slot) const {
    if (gradients == Gradients::none || slot.is_state || slot.frozen) return false;
    return options && options->only ? covers(*options->only, slot) : trains();
  }
};

struct Trace {
  Graph graph;
  std::shared_ptr<const void> results;  // the tree of Vars that the function returned
  std::vector<const Slot*> slots;

  /// False once a state has been resized.
  bool fits_states() const {
    for (std::size_t i = 0; i < slots.size(); ++i) {
      if (slots[i]->is_state && slots[i]->shape != graph.nodes[graph.slots[i].id].shape) return false;
    }
    return true;
  }
};

/// A plan for one mode and one set of trained parameters.
struct Variant {
  std::shared_ptr<const Trace> trace;
  std::shared_ptr<const Plan> plan;
  std::vector<bool> wanted{};  // by slot of the trace
};

/// Traces and plans by argument shapes, with the most recently used first.
class PlanCache {
 public:
  explicit PlanCache(const CompileOptions& options) : options_(options) {
    if (options.max_plans < 1) fail("compile", {"max_plans must be at least 1, not ", options.max_plans, "."});
  }

  const CompileOptions& options() const { return options_; }
  Index size() const { return std::ssize(entries_); }
  Index traces() const { return traces_; }

  [[gnu::noinline]] const Variant& find(std::span<const Argument> arguments, const Request& request,
                                        const Tracer& tracer) {
    const auto entry =
        std::find_if(entries_.begin(), entries_.end(), [&](const Entry& e) { return e.matches(arguments); });
    if (entry == entries_.end()) return add_entry(arguments, request, tracer);
    entries_.splice(entries_.begin(), entries_, entry);
    std::list<Variant>& variants = entry->variants;
    const auto variant =
        std::find_if(variants.begin(), variants.end(), [&](const Variant& v) { return serves(v, request); });
    if (variant == variants.end()) return add_variant(*entry, request, tracer);
    variants.splice(variants.begin(), variants, variant);
    return *variant;
  }

  [[gnu::cold]] static std::shared_ptr<const Trace> trace(std::span<const Argument> arguments, bool training,
                                                          const Tracer& tracer) {
    const auto made = std::make_shared<Trace>();
    const Override<Graph*> open(open_graph, &made->graph);
    made->graph.training = training;
    std::vector<Value>& leaves = made->graph.arguments;
    for (const Argument& argument : arguments) {
      leaves.push_back(made->graph.add(
          {.op = make_op<Leaf>(static_cast<int>(leaves.size())), .shape = *argument.shape, .dtype = argument.dtype}));
    }
    made->results = tracer.trace(tracer.function, leaves);
    for (const Value leaf : made->graph.slots) made->slots.push_back(slot_of(leaf));
    return made;
  }

 private:
  static constexpr std::size_t kMostVariants = 8;

  struct Entry {
    std::vector<std::pair<DType, Shape>> signature;
    std::list<Variant> variants;

    bool matches(std::span<const Argument> arguments) const {
      return std::equal(signature.begin(), signature.end(), arguments.begin(), arguments.end(),
                        [](const auto& known, const Argument& given) {
                          return known.first == given.dtype && known.second == *given.shape;
                        });
    }
  };

  /// A trace that never asked for the mode serves both.
  static bool serves(const Trace& trace, const Request& request) {
    return trace.fits_states() && (!trace.graph.depends_on_mode || trace.graph.training == request.training());
  }

  static bool serves(const Variant& variant, const Request& request) {
    for (std::size_t i = 0; i < variant.wanted.size(); ++i) {
      if (variant.wanted[i] != request.wants(*variant.trace->slots[i])) return false;
    }
    return variant.plan->gradients == request.gradients && serves(*variant.trace, request);
  }

  [[gnu::cold]] const Variant& add_entry(std::span<const Argument> arguments, const Request& request,
                                         const Tracer& tracer) {
    Entry entry;
    for (const Argument& argument : arguments) entry.signature.emplace_back(argument.dtype, *argument.shape);
    add_variant(entry, request, tracer);
    entries_.push_front(std::move(entry));
    if (size() > options_.max_plans) entries_.pop_back();
    return entries_.front().variants.front();
  }

  [[gnu::cold]] const Variant& add_variant(Entry& entry, const Request& request, const Tracer& tracer) {
    Variant variant{.trace = nullptr, .plan = nullptr};
    for (const Variant& other : entry.variants) {
      if (serves(*other.trace, request)) variant.trace = other.trace;
    }
    if (!variant.trace) {
      std::vector<Argument> arguments;
      arguments.reserve(entry.signature.size());
      for (const auto& [dtype, shape] : entry.signature) arguments.push_back({dtype, &shape, nullptr});
      variant.trace = trace(arguments, request.training(), tracer);
      ++traces_;
    }
    for (const Slot* slot : variant.trace->slots) variant.wanted.push_back(request.wants(*slot));
    const NodeTest wanted = [&](Value value) { return slot_of(value) && request.wants(*slot_of(value)); };
    variant.plan = build_plan(variant.trace->graph, request.gradients, wanted, options_);
    entry.variants.push_front(std::move(variant));
    if (entry.variants.size() > kMostVariants) entry.variants.pop_back();
    return entry.variants.front();
  }

  CompileOptions options_;
  std::list<Entry> entries_;
  Index traces_ = 0;
};

}  // namespace skipgrad::detail
