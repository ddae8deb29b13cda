#pragma once

#include <cstdint>
#include <optional>

#include "skipgrad/graph/mode.hpp"
#include "skipgrad/graph/parameters.hpp"
#include "skipgrad/graph/precision.hpp"

namespace skipgrad {

/// Each pass saves time or memory and changes no result beyond rounding. Turn one off to test that.
struct Passes {
  bool demand = true;        ///< skip the rows that nothing downstream needs
  bool pack = true;          ///< store and compute live rows only
  bool hoist = true;         ///< run what is off a loop's cycle once, over all its steps
  bool fuse = true;          ///< apply sums and activations inside matrix products, and add to gradients there
  bool reuse_memory = true;  ///< share memory between values whose lives do not overlap

  bool fused_kernels = true;  ///< run an LSTM's gates, softmax and the like by kernels of their own, not as basic ops
  bool share_lookups = true;  ///< multiply each distinct id's embedding once
  bool share_panels = true;   ///< lay out a weight for its products once a call
  bool skip_zeros = true;     ///< skip products with a carry that is still zero
  bool fuse_rows = true;      ///< run chains of entry-wise ops, broadcasts and reductions on a few rows at a time
  bool recompute = true;      ///< compute a large, cheap value again in each such chain that reads it
  bool keep =
      true;  ///< keep what depends on parameters alone until one changes; not in `backward`, which a step follows

  /// Every optimisation off: the same results up to rounding, more slowly.
  static Passes none() { return {false, false, false, false, false, false, false, false, false, false, false, false}; }
};

/// Each of these slows every call.
struct Debug {
  bool find_nan = false;  ///< throw at the first op that gives a NaN in a live entry that is needed
  bool retrace =
      false;  ///< look for a captured value that has changed at every call, not just now and then in training
  bool profile = false;  ///< time each op, for Function::profile
};

/// The second argument of `compile`.
struct CompileOptions {
  int threads = 0;             ///< 0 means as many as this process may use
  int max_plans = 64;          ///< sets of shapes; the one used longest ago makes room
  Passes passes{};             ///< which optimisations run
  Debug debug{};               ///< checks and timings that cost time
  bool print_warnings = true;  ///< each once, on standard error
  Precision precision{};       ///< of products; see docs/precision.md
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
  Index memory_bytes = 0;      ///< reserved for intermediate values; only what live rows touch becomes resident
  Index bytes = 0;  ///< that the last call's kernels and mask logic read and wrote, each operand counted once
};

}  // namespace skipgrad
