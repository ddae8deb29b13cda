#pragma once

// Type erasure that costs the compiler two or three functions for each type, where std::function and std::make_shared
// cost thirty to fifty.

#include <cstddef>
#include <memory>
#include <type_traits>
#include <utility>

#include "skipgrad/tensor/config.hpp"

namespace skipgrad::detail {

/// Keeps an object of any type alive.
using Owner = std::shared_ptr<const void>;

SKIPGRAD_NOINLINE inline Owner own(const void* object, void (*destroy)(const void*)) { return {object, destroy}; }

inline void free_plain(const void* object) { ::operator delete(const_cast<void*>(object)); }

template <class T>
Owner own(T* object) {
  if constexpr (std::is_trivially_copyable_v<T> && alignof(T) <= __STDCPP_DEFAULT_NEW_ALIGNMENT__) {
    return own(object, free_plain);
  } else {
    return own(object, [](const void* owned) { delete static_cast<const T*>(owned); });
  }
}

/// Takes an object from `new`.
template <class T>
SKIPGRAD_NOINLINE std::shared_ptr<T> share(T* object) {
  return {own(object), object};
}

template <class Signature>
class Callback;

/// A borrowed function, for a parameter. It must not outlive what it was made from.
template <class Result, class... Arguments>
class Callback<Result(Arguments...)> {
 public:
  Callback() = default;
  Callback(std::nullptr_t) {}
  template <class F>
    requires(!std::is_base_of_v<Callback, F>)
  Callback(const F& function)
      : target_(&function), call_([](const void* target, Arguments... arguments) -> Result {
          return (*static_cast<const F*>(target))(arguments...);
        }) {}

  explicit operator bool() const { return call_ != nullptr; }
  Result operator()(Arguments... arguments) const { return call_(target_, arguments...); }

 protected:
  const void* target_ = nullptr;

 private:
  Result (*call_)(const void*, Arguments...) = nullptr;
};

/// A function to keep. Copies share its captures.
template <class Signature>
class Closure : public Callback<Signature> {
 public:
  Closure() = default;
  Closure(std::nullptr_t) {}
  template <class F>
  Closure(const F& function) : Callback<Signature>(function), owner_(own(new F(function))) {
    this->target_ = owner_.get();
  }

 private:
  Owner owner_;
};

/// Gives a variable another value until the end of the scope.
template <class T>
class Override {
 public:
  Override(T& variable, T value) : variable_(variable), saved_(std::exchange(variable, value)) {}
  Override(const Override&) = delete;
  Override& operator=(const Override&) = delete;
  ~Override() { variable_ = saved_; }

 private:
  T& variable_;
  T saved_;
};

}  // namespace skipgrad::detail
