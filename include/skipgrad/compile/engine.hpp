#pragma once

// All of a compiled function that does not depend on its type.

#include <mutex>

#include "skipgrad/compile/execute.hpp"
#include "skipgrad/runtime/cpu_count.hpp"

namespace skipgrad::detail {

class Engine {
 public:
  explicit Engine(CompileOptions options) : cache_((options.threads = resolve_threads(options.threads), options)) {}

  Stats stats() const {
    const std::scoped_lock lock(mutex_);
    Stats stats = last_;
    stats.plans = cache_.size();
    stats.traces = cache_.traces();
    for (const auto& workspace : idle_) stats.memory_bytes += workspace->arena_bytes();
    return stats;
  }

  /// The plan of the last call, even if that failed, and the seconds that its instructions took.
  std::pair<std::shared_ptr<const Plan>, List<double>> last_call(const char* asker) const {
    const std::scoped_lock lock(mutex_);
    if (idle_.empty() || !idle_.back()->bound_plan())
      fail(asker, {"it describes the last call, and there has been none."});
    return {idle_.back()->bound_plan(), idle_.back()->seconds()};
  }

  Variant variant(std::span<const Argument> arguments, const Request& request, const Tracer& tracer) {
    const std::scoped_lock lock(mutex_);
    return cache_.find(arguments, request, tracer);
  }

  /// One call's hold on a plan and a workspace. Concurrent calls each get their own workspace.
  class Lease {
   public:
    [[gnu::noinline]] Lease(Engine& engine, std::span<const Argument> arguments, const Request& request,
                            const Tracer& tracer)
        : engine_(engine) {
      const std::scoped_lock lock(engine.mutex_);
      const Variant& variant = engine.cache_.find(arguments, request, tracer);
      trace_ = variant.trace;
      plan_ = variant.plan;
      if (plan_->debug.retrace)
        check_same_trace(trace_->graph, PlanCache::trace(arguments, request.training(), tracer)->graph);
      if (engine.idle_.empty()) {
        engine.idle_.reserve(++engine.workspaces_);  // so that giving one back cannot fail
        engine.idle_.push_back(share(new Workspace(engine.cache_.options().threads)));
      }
      engine.idle_.back()->bind(plan_);
      held_ = engine.idle_.back();
      engine.idle_.pop_back();
      held_->destinations.clear();
    }
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    [[gnu::noinline]] ~Lease() {
      const std::scoped_lock lock(engine_.mutex_);
      engine_.last_ = stats_;
      engine_.idle_.push_back(held_);
    }

    const void* result_tree() const { return trace_->results.get(); }

    /// The tensor that the next result will be written to.
    template <class T>
    Tensor<T> destination(const Shape& shape) {
      auto tensor = Tensor<T>::empty(shape);
      held_->destinations.push_back(tensor.data());
      return tensor;
    }

    [[gnu::noinline]] void run(std::span<const Argument> arguments, const CallOptions* options) {
      Workspace& workspace = *held_;
      stats_.withheld_updates = execute(workspace, *trace_, arguments, options, engine_.draws_);
      stats_.nodes = std::ssize(plan_->instructions);
      stats_.flops = workspace.flops();
    }

   private:
    Engine& engine_;
    std::shared_ptr<const Trace> trace_;
    std::shared_ptr<const Plan> plan_;
    std::shared_ptr<Workspace> held_;
    Stats stats_;
  };

 private:
  mutable std::recursive_mutex mutex_;  // the function may ask for its own stats while it is traced
  PlanCache cache_;
  List<std::shared_ptr<Workspace>> idle_;  // the last one served the last call
  std::size_t workspaces_ = 0;
  Stats last_;
  Draws draws_;  // for a function with no parameters
};

}  // namespace skipgrad::detail
