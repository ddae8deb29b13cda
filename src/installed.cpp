// Lets the library link with these headers once they are installed, and so bear their hash.
#define SKIPGRAD_FINGERPRINT checkout
#undef SKIPGRAD_LIBRARY

#include "skipgrad/tensor/link_check.hpp"

bool skipgrad::detail::SKIPGRAD_BUILT_FROM(SKIPGRAD_FINGERPRINT)() { return true; }
