#pragma once

#include "skipgrad/graph/parameters.hpp"

namespace skipgrad {

/// Scales the gradients down so that their joint length is at most `most`, and returns the length that they had.
/// If that is not finite they are left for the optimizer to refuse.
double clip_grad_norm(const Views& parameters, double most);

}  // namespace skipgrad

#if SKIPGRAD_DEFINITIONS
#include "skipgrad/train/clip-inl.hpp"
#endif
