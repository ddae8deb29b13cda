#pragma once

#include "skipgrad/tensor/platform/compiler.hpp"

// How the library is built. The CMake target skipgrad::compiled sets these for its users and its own units:
//   SKIPGRAD_COMPILED     the definitions are in a library, so the headers give declarations and thin wrappers alone
//   SKIPGRAD_LIBRARY      this unit holds those definitions
//   SKIPGRAD_KERNEL_UNIT  this unit holds the kernels for the instruction set that it names

#if defined(SKIPGRAD_COMPILED)
#include "skipgrad/tensor/link_check.hpp"
#endif

#if defined(SKIPGRAD_COMPILED) && !defined(SKIPGRAD_LIBRARY)
#define SKIPGRAD_DEFINITIONS 0
#else
#define SKIPGRAD_DEFINITIONS 1
#endif

// Hints that are there to save compile time: see "Building" in docs/architecture.md.
#if defined(SKIPGRAD_NO_HINTS)
#define SKIPGRAD_HINT(...)
#else
#define SKIPGRAD_HINT(...) [[__VA_ARGS__]]
#endif
#define SKIPGRAD_NOINLINE SKIPGRAD_HINT(gnu::noinline)
#define SKIPGRAD_COLD SKIPGRAD_HINT(gnu::cold)  // it runs only while a plan is made, so it is optimised for size

// SKIPGRAD_INLINE starts a definition that the library exports.
#if defined(SKIPGRAD_LIBRARY)
#define SKIPGRAD_INLINE
#else
#define SKIPGRAD_INLINE SKIPGRAD_NOINLINE inline
#endif

// The same for a function that runs only while a plan is made.
#define SKIPGRAD_FUNC SKIPGRAD_COLD SKIPGRAD_INLINE
