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

struct Narrowing;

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
  bool fuse_rows;
  bool recompute;
  bool reuse_memory;
  bool keep;
  bool find_nan;
  bool profile;
  const Narrowing* narrowing = nullptr;
};

}  // namespace skipgrad::detail
