#pragma once

#include <cstdint>

#include "skipgrad/compile/switches.hpp"

namespace skipgrad::detail {

enum class Gradients : std::uint8_t { none, plain, by_count, by_given_weight, of_arguments };

constexpr bool accumulates(Gradients gradients) {
  return gradients == Gradients::by_count || gradients == Gradients::by_given_weight;
}

struct Compilation;

/// A pass that comes with a request, as only a program that accumulates should have to compile it.
void weigh_part(Compilation&);

/// What is asked of every plan of a function.
struct PlanOptions {
  int threads = 1;
  Passes passes{};
  Debug debug{};
};

}  // namespace skipgrad::detail
