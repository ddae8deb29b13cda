#pragma once

#include <cstdint>

namespace skipgrad::detail {

enum class Gradients : std::uint8_t { none, plain, by_count, by_given_weight, of_arguments };

/// What compile/options.hpp asks of every plan of a function.
struct PlanOptions {
  int threads;
  bool fused_kernels;
  bool share_lookups;
  bool skip_zeros;
  bool share_panels;
  bool demand;
  bool pack;
  bool hoist;
  bool fuse;
  bool reuse_memory;
  bool find_nan;
  bool profile;
};

}  // namespace skipgrad::detail
