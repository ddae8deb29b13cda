#pragma once

namespace skipgrad {

/// Each pass saves time or memory and changes no result beyond rounding. Turn one off to test that.
struct Passes {
  bool demand = true;        ///< skip the rows that nothing downstream needs
  bool pack = true;          ///< store and compute live rows only
  bool hoist = true;         ///< run an op of a loop that does not depend on the carry once, for all the steps together
  bool fuse = true;          ///< apply sums and activations inside matrix products, and add to gradients there
  bool reuse_memory = true;  ///< share memory between values whose lives do not overlap

  bool fused_kernels = true;  ///< give an LSTM's gates, softmax, small products and the like kernels of their own
  bool share_lookups = true;  ///< multiply each distinct id's embedding once
  bool share_panels = true;   ///< lay out a weight for its products once a call
  bool skip_zeros = true;     ///< skip products with a carry that is still zero
  bool fuse_rows = true;      ///< run chains of entry-wise ops, broadcasts and reductions on a few rows at a time
  bool recompute = true;      ///< compute a large, cheap value again in each such chain that reads it
  /// in forward calls, cache what depends on parameters alone until one of them changes
  bool keep = true;
  bool merge_equal = true;  ///< compute a value once if the function computes it twice

  /// Every optimisation off: the same results up to rounding, more slowly.
  static Passes none() {
    return {false, false, false, false, false, false, false, false, false, false, false, false, false};
  }
};

/// How `explain` and `profile` group a plan's instructions.
enum class GroupBy {
  op,     // `explain` keeps the order in which they run
  layer,  // the innermost layer that each was traced in
  line,   // of your program
};

/// Each of these slows every call.
struct Debug {
  bool find_nan = false;  ///< throw at the first op that gives a NaN, unless it is padding or no result uses it
  /// look for a captured value that has changed at every call, not just now and then in training
  bool retrace = false;
  /// time each op and each task, for Function::profile. All the tasks then run in turn, on the calling thread.
  bool profile = false;
  bool split_all = false;  ///< cut even the smallest work for all the threads, to test that this changes no result
};

}  // namespace skipgrad
