#pragma once

#include <cstdint>
#include <cstdlib>
#include <string>

/// Calls `f(seed)` for each random program. SKIPGRAD_PROGRAMS and SKIPGRAD_FIRST_PROGRAM choose how many, and from
/// where.
template <class F>
void for_each_seed(const F& f) {
  const auto setting = [](const char* name, std::uint64_t usual) -> std::uint64_t {
    const char* text = std::getenv(name);
    return text ? std::stoull(text) : usual;
  };
  const std::uint64_t first = setting("SKIPGRAD_FIRST_PROGRAM", 0);
  for (std::uint64_t seed = first; seed < first + setting("SKIPGRAD_PROGRAMS", 500); ++seed) f(seed);
}
