#pragma once

// What the benchmarks share with the programs in pretrained/, which do not use Google Benchmark.

#include <skipgrad/skipgrad.hpp>
// The line above must come first.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>

namespace bench {

namespace sg = skipgrad;
using sg::Index;
using Real = sg::Var<float>;
using Flags = sg::Var<bool>;
using Ids = sg::Var<int>;

/// With SKIPGRAD_PROFILE set, a benchmark also prints its plan and where its time goes.
inline bool profiles() { return std::getenv("SKIPGRAD_PROFILE") != nullptr; }

template <class F>
double milliseconds(const F& run) {
  const auto start = std::chrono::steady_clock::now();
  run();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

/// Of at least five runs, and half a second.
template <class F>
double median_milliseconds(const F& run) {
  std::vector<double> times;
  for (double total = 0; times.size() < 5 || total < 500;) total += times.emplace_back(milliseconds(run));
  std::sort(times.begin(), times.end());
  return times[times.size() / 2];
}

inline void report(const std::string& name, double figure) { std::printf("%s %.9g\n", name.c_str(), figure); }

}  // namespace bench
