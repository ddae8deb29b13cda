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

// Functions that are defined between these two are optimised for size.
#if !defined(__OPTIMIZE__)
#define SKIPGRAD_PUSH_FOR_SIZE
#define SKIPGRAD_POP_FOR_SIZE
#elif defined(__clang__)
#define SKIPGRAD_PUSH_FOR_SIZE _Pragma("clang attribute push(__attribute__((cold)), apply_to = function)")
#define SKIPGRAD_POP_FOR_SIZE _Pragma("clang attribute pop")
#else
// The passes that are turned off cost a tenth of a program's compile time, and gain next to nothing on such code.
#define SKIPGRAD_PUSH_FOR_SIZE                                                                              \
  _Pragma("GCC push_options") _Pragma("GCC optimize(\"Os,no-expensive-optimizations,no-schedule-insns2\")") \
      _Pragma("GCC optimize(\"no-tree-pre,no-code-hoisting,no-gcse,no-tree-vrp,no-tree-pta,no-dse\")")      \
          _Pragma("GCC optimize(\"no-tree-dominator-opts,no-thread-jumps,no-tree-loop-optimize\")")         \
              _Pragma("GCC optimize(\"no-ipa-cp,no-ipa-sra,no-ipa-icf,no-ipa-modref,no-crossjumping\")")
#define SKIPGRAD_POP_FOR_SIZE _Pragma("GCC pop_options")
#endif

// The dialect of printf, for gnu::format. MinGW has two.
#if defined(__MINGW32__) && !defined(__clang__)
#define SKIPGRAD_PRINTF gnu_printf
#else
#define SKIPGRAD_PRINTF printf
#endif
