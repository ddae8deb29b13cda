// The headers must compile after windows.h, whose macros take names such as near, far, min and max.

#include <windows.h>

#define small char  // as Microsoft's own headers have it

#include <skipgrad/io.hpp>
#include <skipgrad/skipgrad.hpp>
#include <skipgrad/tensorboard.hpp>

#include "trajectory/forecaster.hpp"
// This one must also be free to come last.
#include <intrin.h>

skipgrad::Var<float> largest(const skipgrad::Var<float>& x) { return skipgrad::max(x); }
