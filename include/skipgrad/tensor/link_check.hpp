#pragma once

// A library that was built from other headers, or with another standard library, may link and then crash. So each unit
// that uses it calls two functions whose names say what it was compiled with, and the linker's error gives the mend.

#include <version>

#include "skipgrad/tensor/fingerprint.hpp"

#if defined(_LIBCPP_VERSION)
#define SKIPGRAD_STANDARD_LIBRARY libcxx
#elif defined(_GLIBCXX_DEBUG)
#define SKIPGRAD_STANDARD_LIBRARY GLIBCXX_DEBUG
#elif defined(_GLIBCXX_USE_CXX11_ABI) && !_GLIBCXX_USE_CXX11_ABI
#define SKIPGRAD_STANDARD_LIBRARY GLIBCXX_USE_CXX11_ABI_0
#else
#define SKIPGRAD_STANDARD_LIBRARY the_default_standard_library
#endif

#define SKIPGRAD_PASTE(a, b) a##b
#define SKIPGRAD_JOIN(a, b) SKIPGRAD_PASTE(a, b)
#define SKIPGRAD_BUILT_FROM(fingerprint) \
  SKIPGRAD_JOIN(rebuild_libskipgrad_as_it_does_not_match_these_headers_, fingerprint)
#define SKIPGRAD_BUILT_WITH \
  SKIPGRAD_JOIN(rebuild_libskipgrad_as_this_program_is_compiled_with_, SKIPGRAD_STANDARD_LIBRARY)

namespace skipgrad::detail {

bool SKIPGRAD_BUILT_FROM(SKIPGRAD_FINGERPRINT)();
bool SKIPGRAD_BUILT_WITH();

#if defined(SKIPGRAD_LIBRARY)
bool SKIPGRAD_BUILT_FROM(SKIPGRAD_FINGERPRINT)() { return true; }
bool SKIPGRAD_BUILT_WITH() { return true; }
#elif !defined(SKIPGRAD_KERNEL_UNIT)
// It is not inline, as the linker would then keep one unit's check alone.
[[maybe_unused]] static const bool kLibraryMatches =
    SKIPGRAD_BUILT_FROM(SKIPGRAD_FINGERPRINT)() && SKIPGRAD_BUILT_WITH();
#endif

}  // namespace skipgrad::detail
