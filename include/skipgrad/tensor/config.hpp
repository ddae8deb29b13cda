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

// These are there to save compile time: see "Building" in docs/architecture.md. The library is compiled once, and
// plans a third faster without them.
#if defined(SKIPGRAD_NO_HINTS) || defined(SKIPGRAD_LIBRARY)
#define SKIPGRAD_NOINLINE
#define SKIPGRAD_BEGIN_COLD
#define SKIPGRAD_END_COLD
#else
#define SKIPGRAD_NOINLINE [[gnu::noinline]]
#define SKIPGRAD_BEGIN_COLD SKIPGRAD_PUSH_FOR_SIZE  // what follows runs only while a plan is made
#define SKIPGRAD_END_COLD SKIPGRAD_POP_FOR_SIZE
#endif

// SKIPGRAD_API starts the definition of a function that a public header declares, which the library therefore exports.
// SKIPGRAD_PREBUILT names an instance of a template that the library holds.
#if defined(SKIPGRAD_LIBRARY)
#define SKIPGRAD_API
#define SKIPGRAD_PREBUILT template
#else
#define SKIPGRAD_API SKIPGRAD_NOINLINE inline
#define SKIPGRAD_PREBUILT extern template
#endif
