#pragma once

// What the kinds of attention and their kernels both go by.

#include <cstdint>

#include "skipgrad/detail/ir/attributes.hpp"

namespace skipgrad::detail {

enum class Scoring : std::uint8_t {
  tanh,  // v . tanh(query + key)
  relu,  // v . relu(query + key)
  dot,   // query . key
};

constexpr const char* names_of(Scoring /*any*/) { return "tanh relu dot"; }

struct HeadSizes {
  Index heads;
  Index key_heads;
  Index width;
  Index value_width;
  SKIPGRAD_ATTRIBUTES(heads, key_heads, width, value_width)

  Index group() const { return heads / key_heads; }
};

}  // namespace skipgrad::detail
