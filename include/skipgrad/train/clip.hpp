#pragma once

#include "skipgrad/graph/parameters.hpp"

namespace skipgrad {

/// Takes all the gradients as one vector, and scales it down if its L2 norm is above `most`. Returns the norm that it
/// had before, as PyTorch does.
/// If that is not finite they are left for the optimizer to refuse.
double clip_grad_norm(const Views& parameters, double most);

}  // namespace skipgrad

#if SKIPGRAD_DEFINITIONS
#include "skipgrad/train/clip-inl.hpp"
#endif
