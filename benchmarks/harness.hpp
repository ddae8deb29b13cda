#pragma once

#include <benchmark/benchmark.h>

#include <chrono>
#include <set>
#include <skipgrad/skipgrad.hpp>
#include <sstream>
#include <string>

#include "timing.hpp"

namespace bench {

/// One thread, two, all that there are, and the counts that SKIPGRAD_THREADS lists between spaces.
inline std::set<int> thread_counts() {
  std::set counts{1, 2, sg::default_threads()};
  const char* const asked = std::getenv("SKIPGRAD_THREADS");
  std::istringstream words(asked ? asked : "");
  for (int count = 0; words >> count;) counts.insert(count);
  return counts;
}

/// Registers NAME/THREADS for each of those. It runs `workload(state, threads, settings...)`.
template <class Workload, class... Settings>
void add(const std::string& name, Workload workload, const Settings&... settings) {
  for (const int threads : thread_counts()) {
    const std::string full_name = name + "/" + std::to_string(threads);
    benchmark::RegisterBenchmark(full_name.c_str(), workload, threads, settings...)
        ->UseRealTime()
        ->Unit(benchmark::kMillisecond);
  }
}

inline sg::Precision precision;  // of the benchmark that is running

/// Registers a workload that runs in mixed precision, or with quantized weights.
template <class Workload, class... Settings>
void add_in(sg::Precision narrow, const std::string& name, Workload workload, const Settings&... settings) {
  add(name, [=](benchmark::State& state, int threads) {
    precision = narrow;
    workload(state, threads, settings...);
    precision = sg::Precision::full();
  });
}

inline sg::CompileOptions options(int threads) {
  return {.threads = threads, .debug = {.profile = profiles()}, .precision = precision};
}

/// Times `run`, which calls `function` once. The first runs, which trace and touch fresh memory, are not timed.
template <class Function, class Run>
void time(benchmark::State& state, const Function& function, const Run& run) {
  state.SetLabel(sg::vector_instructions());
  for (int warm_up = 0; warm_up < 3; ++warm_up) run();
  double flops = 0;
  for ([[maybe_unused]] auto iteration : state) {
    run();
    flops += static_cast<double>(function.stats().flops);
  }
  state.counters["flops"] = benchmark::Counter(flops, benchmark::Counter::kIsRate);
  state.counters["plan_MB"] = static_cast<double>(function.stats().memory_bytes) / 1e6;
  if (profiles()) std::fprintf(stderr, "%s%s", function.explain().c_str(), function.profile().c_str());
}

/// Times whole training steps, each after `prepare()`. It also counts the fastest step, and the fastest call without
/// the optimizer, which is what a profile's estimate is for.
template <class Prepare, class Function, class... Batch>
void time_prepared_steps(benchmark::State& state, const Prepare& prepare, const Function& step,
                         sg::Optimizer& optimizer, int threads, const Batch&... batch) {
  optimizer.set_threads(threads);
  double best_call = HUGE_VAL;
  double best_step = HUGE_VAL;
  time(state, step, [&] {
    prepare();
    const double call = milliseconds([&] { step.backward(batch...); });
    const double update = milliseconds([&] {
      if (!optimizer.step()) state.SkipWithError("a gradient was not finite");
    });
    best_call = std::min(best_call, call);
    best_step = std::min(best_step, call + update);
  });
  state.counters["best_call_ms"] = best_call;
  state.counters["best_step_ms"] = best_step;
}

/// The same on one batch.
template <class Function, class... Batch>
void time_steps(benchmark::State& state, const Function& step, sg::Optimizer& optimizer, int threads,
                const Batch&... batch) {
  time_prepared_steps(
      state, [] {}, step, optimizer, threads, batch...);
}

/// Rows of mixed lengths, of which one is full. Power 1 leaves about 55% of the steps live, 2 about 35%, and 0 all.
struct Ragged {
  Index rows;
  Index steps;
  int power;
  int percent = 100;  // of each of those lengths

  std::vector<int> lengths() const {
    std::vector<int> all;
    for (Index row = 0; row < rows; ++row) {
      const auto raised = [&](Index base) { return static_cast<Index>(std::pow(base, power)); };
      all.push_back(
          static_cast<int>(std::max<Index>(5, steps * raised(row * 13 % rows + 1) / raised(rows) * percent / 100)));
    }
    return all;
  }
  sg::Tensor<bool> live() const { return sg::mask_from_lengths(lengths(), steps); }
};

inline sg::Tensor<float> normal(const sg::Shape& shape, std::uint64_t seed) {
  sg::Random random(seed);
  auto tensor = sg::Tensor<float>::empty(shape);
  for (float& entry : tensor) entry = static_cast<float>(random.normal());
  return tensor;
}

inline sg::Tensor<int> ids(const sg::Shape& shape, Index count, std::uint64_t seed) {
  sg::Random random(seed);
  auto tensor = sg::Tensor<int>::empty(shape);
  for (int& entry : tensor) entry = static_cast<int>(random.below(count));
  return tensor;
}

}  // namespace bench
