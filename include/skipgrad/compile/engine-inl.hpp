#pragma once

#include <mutex>

#include "skipgrad/compile/engine.hpp"
#include "skipgrad/detail/definitions.hpp"
#include "skipgrad/runtime/cpu_count.hpp"

namespace skipgrad::detail {

class Engine {
 public:
  Engine(const PlanOptions& plan_options, const CompileOptions& options)
      : cache_(plan_options, options.precision.mixed(), options.max_plans, options.max_plan_bytes,
               options.print_warnings),
        retraces_(options.debug.retrace) {
    caller_.source->threads = plan_options.threads;
  }

  Stats stats() const {
    const std::scoped_lock lock(mutex_);
    Stats stats = last_;
    stats.plans = cache_.size();
    stats.traces = cache_.traces();
    for (const auto& workspace : idle_) stats.memory_bytes += workspace->arena_bytes();
    if (!idle_.empty() && idle_.back()->bound_plan()) stats.memory_bytes += idle_.back()->plan().packed_bytes;
    return stats;
  }

  struct LastCall {
    std::shared_ptr<const Plan> plan;
    List<double> seconds;            // by instruction
    std::optional<TaskTimes> tasks;  // if it succeeded
  };

  /// Even if it failed.
  LastCall last_call(const char* asker) const {
    const std::scoped_lock lock(mutex_);
    if (idle_.empty() || !idle_.back()->bound_plan())
      fail(asker, {"it goes by the last call, and there has been none. Pinned calls do not count."});
    const Workspace& last = *idle_.back();
    return {last.bound_plan(), last.seconds(), last_trace_ ? std::optional(last.task_times()) : std::nullopt};
  }

  /// Shows what the last call has left, while no other can change that.
  void inspect(const char* asker, Callback<void(const Trace&, const Memory&)> look) const {
    const std::scoped_lock lock(mutex_);
    if (!last_trace_) fail(asker, {"it reads what the last call has left, so that call must have succeeded."});
    look(*last_trace_, idle_.back()->memory());
  }

  Variant variant(std::span<const Argument> arguments, const Request& request, const Traceable& traceable) {
    const std::scoped_lock lock(mutex_);
    return cache_.find(arguments, request, traceable);
  }

 private:
  friend Lease;

  mutable std::recursive_mutex mutex_;  // the function may ask for its own stats while it is traced
  PlanCache cache_;
  bool retraces_;
  List<std::shared_ptr<Workspace>> idle_;  // the last one served the last call
  std::size_t workspaces_ = 0;
  Stats last_;
  std::shared_ptr<const Trace> last_trace_;  // if that call succeeded, and none has begun since
  Caller caller_;
};

SKIPGRAD_API std::shared_ptr<Engine> make_engine(const CompileOptions& options) {
  return share(new Engine({resolve_threads(options.threads), options.passes, options.debug}, options));
}

SKIPGRAD_API Request make_request(Gradients gradients, const CallOptions* options) {
  Request request{gradients};
  request.training = options && options->mode ? *options->mode == Mode::training : request.trains();
  if (options && options->only) request.only = &Access::views(*options->only);
  if (options && options->weight) request.weight = &*options->weight;
  if (options && options->seed) request.seed = &*options->seed;
  return request;
}

SKIPGRAD_API Stats stats_of(const Engine& engine) { return engine.stats(); }

SKIPGRAD_API std::string explain(const Engine& engine, GroupBy by) {
  return Explanation(*engine.last_call("explain").plan->with_nodes()).listing(by);
}
SKIPGRAD_API std::string graphviz(const Engine& engine) {
  return Explanation(*engine.last_call("graphviz").plan->with_nodes()).graphviz();
}

SKIPGRAD_API std::string profile(const Engine& engine, GroupBy by) {
  const auto [plan, seconds, tasks] = engine.last_call("profile");
  if (!plan->options.debug.profile) fail("profile", {"compile the function with {.debug = {.profile = true}}."});
  const int threads = plan->options.threads;
  return Explanation(*plan->with_nodes()).profile(seconds, by) +
         (tasks && threads > 1 ? estimate_for(*tasks, threads) : "");
}

SKIPGRAD_API std::string summary(const Engine& engine) {
  std::string text;
  engine.inspect("summary", [&](const Trace& trace, const Memory& memory) { text = Summary(trace, memory).text(); });
  return text;
}

SKIPGRAD_API void read_watched(const Engine& engine, const std::string& name, DType dtype,
                               Callback<void*(const Shape&)> destination) {
  engine.inspect("watched", [&](const Trace& /*trace*/, const Memory& memory) {
    const WatchedBuffers& found = find_watched(*memory.plan, name);
    if (found.type.dtype != dtype)
      fail("watched", {"\"", name, "\" holds ", found.type.dtype, ". Read it with watched<", found.type.dtype, ">."});
    for (const int buffer : {found.value, found.gradient}) {
      if (buffer == kAbsent) continue;
      const Packed& stored = memory.values[buffer];
      stored.read(0, 0, stored.step_bytes, static_cast<std::byte*>(destination(found.type.shape)));
    }
  });
}

SKIPGRAD_API Index drop_unpacked_weights(const Engine& engine) {
  const auto plan = engine.last_call("drop_unpacked_weights").plan;
  const std::scoped_lock lock(packed_weights_mutex);
  Index freed = 0;
  for (const Buffer& buffer : plan->buffers) {
    if (!buffer.is_only_packed || !buffer.slot->is_in_memory()) continue;
    // A weight that no live row has needed yet is still to be packed.
    const auto is_done = [&](const std::shared_ptr<PackedWeights>& packed) {
      return packed->parameters[0] != buffer.slot || packed->is_current();
    };
    if (!all_of(plan->packed_weights, is_done)) continue;
    freed += buffer.slot->bytes();
    const_cast<Slot*>(buffer.slot)->drop();
  }
  return freed;
}

SKIPGRAD_API std::vector<std::string> warnings_of(const Engine& engine) {
  const auto plan = engine.last_call("warnings").plan;
  return {plan->warnings.begin(), plan->warnings.end()};
}

SKIPGRAD_API std::shared_ptr<const Graph> trace_dense(const TraceRequest& request, Callback<bool(const char*)> knows) {
  List<Argument> arguments;
  for (const TraceRequest::Leaf& leaf : request.arguments) arguments.push_back({leaf.dtype, &leaf.shape, nullptr});
  const auto trace = share(new Trace);
  trace->graph.is_dense = true;
  trace->record(arguments, request.traceable, nullptr);
  const OpenGraph open(trace->graph);
  Compilation compilation{trace->graph};
  rewrite(compilation, [&](Value value) {
    if (!knows(value.node().op.kind->name)) expand_definition(value);
  });
  for (Value& result : trace->graph.results) result = zero_fill(result);
  return {trace, &trace->graph};
}

SKIPGRAD_API Lease::Lease(Engine& engine, std::span<const Argument> arguments, const Request& request,
                          const Traceable& traceable)
    : engine_(engine) {
  const std::scoped_lock lock(engine.mutex_);
  engine.last_trace_ = nullptr;
  const Variant& variant = engine.cache_.find(arguments, request, traceable);
  trace_ = variant.trace;
  plan_ = variant.plan;
  if (request.only) {
    for (const View& view : *request.only) view.require_match("only");
  }
  if (engine.retraces_) {
    check_same_trace(trace_->graph, engine.cache_.trace(arguments, request.training, traceable)->graph);
  } else if (request.trains()) {
    engine.cache_.check_now_and_then(*trace_, arguments, request, traceable);
  }
  if (engine.idle_.empty()) {
    engine.idle_.reserve(++engine.workspaces_);  // so that giving one back cannot fail
    engine.idle_.push_back(share(new Workspace(engine.cache_.options().threads)));
  }
  engine.idle_.back()->bind(plan_);
  held_ = engine.idle_.back();
  engine.idle_.pop_back();
  held_->destinations.clear();
}

SKIPGRAD_API Lease::~Lease() {
  const std::scoped_lock lock(engine_.mutex_);
  engine_.last_ = stats_;
  engine_.last_trace_ = has_succeeded_ ? std::move(trace_) : nullptr;
  engine_.idle_.push_back(held_);
}

SKIPGRAD_API const void* Lease::result_tree() const { return trace_->results.get(); }
SKIPGRAD_API void Lease::add_destination(void* data) { held_->destinations.push_back(data); }

SKIPGRAD_API void Lease::run(std::span<const Argument> arguments, const Request& request) {
  Workspace& workspace = *held_;
  stats_.withheld_updates = execute(workspace, *trace_, arguments, request, engine_.caller_);
  stats_.nodes = std::ssize(plan_->instructions);
  stats_.flops = workspace.flops();
  stats_.bytes = workspace.bytes();
  has_succeeded_ = true;
}

}  // namespace skipgrad::detail
