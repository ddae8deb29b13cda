#pragma once

// A kernel is a function template on the scalar type, in the namespace SKIPGRAD_SET. SKIPGRAD_KERNEL(name) makes it
// callable as `kernel::name<T>(...)`. In a header-only build that is the function itself; in the library it is the
// build of it for the instruction set that was chosen. Its parameters' types must not depend on that set.

#include "skipgrad/runtime/instructions.hpp"
#include "skipgrad/tensor/dtype.hpp"

namespace skipgrad::detail {

/// A key names something that is built for each set: it has a `Type`, and `own<Set>()` gives this unit's build.
template <class Key, InstructionSet Set>
typename Key::Type built_for();

#if defined(SKIPGRAD_KERNEL_UNIT)
template <class Key, InstructionSet Set>
typename Key::Type built_for() {
  return Key::template own<Set>();
}
#define SKIPGRAD_BUILD(...) template __VA_ARGS__::Type built_for<__VA_ARGS__, InstructionSet::SKIPGRAD_SET>()
#else
#define SKIPGRAD_BUILD(...) static_assert(true)
#endif

template <class Key>
typename Key::Type chosen() {
#if !defined(SKIPGRAD_COMPILED)
  return Key::template own<InstructionSet::SKIPGRAD_SET>();
#elif defined(__aarch64__)
  return built_for<Key, InstructionSet::neon>();
#elif !defined(__x86_64__)
  return built_for<Key, InstructionSet::sse2>();
#else
  const InstructionSet set = instruction_set();
  if (set == InstructionSet::avx512) return built_for<Key, InstructionSet::avx512>();
  if (set == InstructionSet::avx2) return built_for<Key, InstructionSet::avx2>();
  return built_for<Key, InstructionSet::sse2>();
#endif
}

/// Calling it calls the chosen build. A loop over short rows takes `pointer()` once instead.
template <class Key>
struct Dispatched {
  using Pointer = typename Key::Type;
  Pointer pointer() const { return chosen<Key>(); }
  operator Pointer() const { return chosen<Key>(); }
};

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name
#define SKIPGRAD_KERNEL(name)                        \
  namespace kernel {                                 \
  template <class T>                                 \
  struct name##_key {                                \
    using Type = decltype(&SKIPGRAD_SET::name<T>);   \
    template <InstructionSet>                        \
    static Type own() {                              \
      return &SKIPGRAD_SET::name<T>;                 \
    }                                                \
  };                                                 \
  template <class T>                                 \
  inline constexpr Dispatched<name##_key<T>> name{}; \
  }                                                  \
  SKIPGRAD_BUILD(kernel::name##_key<float>);         \
  SKIPGRAD_BUILD(kernel::name##_key<double>)
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace skipgrad::detail
