#pragma once

#include <cstdint>

namespace skipgrad::detail {

enum class Scoring : std::uint8_t {
  tanh,  // v . tanh(query + key)
  relu,  // v . relu(query + key)
  dot,   // query . key
};

}  // namespace skipgrad::detail
