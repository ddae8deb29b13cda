#pragma once

#include <cstdint>

#include "skipgrad/detail/ir/value.hpp"

namespace skipgrad::detail {

enum class Gradients : std::uint8_t { none, plain, by_count, by_given_weight, of_arguments };

/// One part of an accumulated batch.
struct Weighing {
  Value weight;
  Value cotangent;  // of its loss
};

Weighing weigh_part(Value loss, bool given);

/// That function, which only a program that accumulates should have to compile.
using Weigh = Weighing (*)(Value, bool);

struct MixedPrecision;

/// What compile/options.hpp asks of every plan of a function.
struct PlanOptions {
  int threads = 1;
  bool fused_kernels = false;
  bool share_lookups = false;
  bool skip_zeros = false;
  bool share_panels = false;
  bool demand = false;
  bool pack = false;
  bool hoist = false;
  bool fuse = false;
  bool fuse_rows = false;
  bool recompute = false;
  bool reuse_memory = false;
  bool keep = false;
  bool find_nan = false;
  bool profile = false;
  const MixedPrecision* precision = nullptr;
};

}  // namespace skipgrad::detail
