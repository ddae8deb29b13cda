#pragma once

// All of a compiled function that does not depend on its type.

#include <span>

#include "skipgrad/compile/options.hpp"
#include "skipgrad/detail/cpu/request.hpp"

namespace skipgrad::detail {

class Engine;
class Workspace;
struct Graph;
struct Plan;
struct Trace;

std::shared_ptr<Engine> make_engine(const CompileOptions& options);
Request make_request(Gradients gradients, const CallOptions* options);
Stats stats_of(const Engine& engine);
// These describe the last call.
std::string explain(const Engine& engine, GroupBy by);
std::string graphviz(const Engine& engine);
std::string profile(const Engine& engine, GroupBy by);
std::string summary(const Engine& engine);

/// `destination` is called for the value, and then for its gradient if it has one.
void read_watched(const Engine& engine, const std::string& name, DType dtype,
                  Callback<void*(const Shape&)> destination);
std::vector<std::string> warnings_of(const Engine& engine);
Index drop_unpacked_weights(const Engine& engine);

/// A function, and the types of its arguments.
struct TraceRequest {
  struct Leaf {
    DType dtype;
    Shape shape;
    bool is_length;
  };
  List<Leaf> arguments;
  Traceable traceable;

  TraceRequest(std::span<const Argument> given, const Traceable& function) : traceable(function) {
    for (const Argument& each : given) arguments.push_back({each.dtype, *each.shape, each.is_length});
  }
};

/// The forward graph for another runtime, which computes every entry. Its results are 0 where dead, and each fused op
/// is replaced by its definition unless that runtime `knows` its kind.
std::shared_ptr<const Graph> trace_dense(const TraceRequest& request, Callback<bool(const char*)> knows);

/// One call's hold on a plan and a workspace. Concurrent calls each get their own workspace.
class Lease {
 public:
  Lease(Engine& engine, std::span<const Argument> arguments, const Request& request, const Traceable& traceable);
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease();

  const void* result_tree() const;

  /// The tensor that the next result will be written to.
  template <class T>
  Tensor<T> destination(const Shape& shape) {
    auto tensor = Tensor<T>::empty(shape);
    add_destination(tensor.data());
    return tensor;
  }

  void run(std::span<const Argument> arguments, const Request& request);

 private:
  void add_destination(void* data);

  Engine& engine_;
  std::shared_ptr<const Trace> trace_;
  std::shared_ptr<const Plan> plan_;
  std::shared_ptr<Workspace> held_;
  Stats stats_;
  bool has_succeeded_ = false;
};

}  // namespace skipgrad::detail

#if SKIPGRAD_DEFINITIONS
#include "skipgrad/compile/engine-inl.hpp"
#endif
