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

// A member function whose result outlives the handle that it is called on, which GCC 14 and later would doubt.
#if defined(__GNUC__) && !defined(__clang__) && __GNUC__ >= 14
#define SKIPGRAD_NO_DANGLING [[gnu::no_dangling]]
#else
#define SKIPGRAD_NO_DANGLING
#endif

// The dialect of printf, for gnu::format. MinGW has two.
#if defined(__MINGW32__) && !defined(__clang__)
#define SKIPGRAD_PRINTF gnu_printf
#else
#define SKIPGRAD_PRINTF printf
#endif
