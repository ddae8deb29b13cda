#pragma once

#include <cstdint>
#include <optional>

#include "skipgrad/compile/switches.hpp"
#include "skipgrad/graph/mode.hpp"
#include "skipgrad/graph/parameters.hpp"
#include "skipgrad/graph/precision.hpp"

namespace skipgrad {

/// The second argument of `compile`.
struct CompileOptions {
  int threads = 0;                          ///< 0 means as many as this process may use
  int max_plans = 64;                       ///< sets of shapes; the one used longest ago makes room
  Passes passes{};                          ///< which optimisations run
  Debug debug{};                            ///< checks and timings that cost time
  bool print_warnings = true;               ///< each once, on standard error
  Precision precision{};                    ///< of products; see docs/precision.md
  Index max_plan_bytes = Index{256} << 20;  ///< for all the plans together, without the memory that a call works in
};

/// May stand before the arguments of any call of a Function.
struct CallOptions {
  std::optional<Mode> mode{};           ///< by default training with gradients, and evaluation without
  std::optional<Views> only{};          ///< the parameters that get gradients
  std::optional<double> weight{};       ///< for accumulate, in place of the live count
  std::optional<std::uint64_t> seed{};  ///< of this call's random draws, which then leave the model's position alone
};

/// What `Function::stats` returns.
struct Stats {
  Index plans = 0;             ///< sets of argument shapes now in the cache
  Index traces = 0;            ///< times that the function has been traced
  Index nodes = 0;             ///< instructions in the last call's plan
  Index flops = 0;             ///< that the last call's kernels ran
  Index withheld_updates = 0;  ///< states in which the last call left a stream as it was, as its update was not finite
  Index memory_bytes =
      0;            ///< reserved for intermediate values and packed weights; only what live rows touch becomes resident
  Index bytes = 0;  ///< that the last call's kernels and mask logic read and wrote, each operand counted once
};

}  // namespace skipgrad
