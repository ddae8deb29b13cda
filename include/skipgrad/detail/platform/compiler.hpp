#pragma once

// What differs between compilers. With the other headers of this folder, it is all that knows of a system.

// windows.h defines these unless NOMINMAX is set, and they are the names of two ops.
#undef min
#undef max

// Makes a symbol one across shared libraries. Windows has no such thing: there, each library has its own.
#if defined(_WIN32)
#define SKIPGRAD_VISIBLE
#else
#define SKIPGRAD_VISIBLE __attribute__((visibility("default")))
#endif
