#pragma once

#include <array>
#include <concepts>
#include <cstdio>
#include <initializer_list>
#include <stdexcept>
#include <string>
#include <string_view>

#include "skipgrad/tensor/place.hpp"

namespace skipgrad {

/// Base of everything that the library throws.
class SKIPGRAD_VISIBLE Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

namespace detail {

/// A borrowed part of a message. It is formatted only when used, so a check adds little code to its caller.
class MessagePart {
 public:
  template <class T>
  MessagePart(const T& value) : value_(&value), append_(&append<T>) {}
  MessagePart(const char* text)
      : value_(text), append_([](std::string& out, const void* from) { out += static_cast<const char*>(from); }) {}

  void append_to(std::string& out) const { append_(out, value_); }

 private:
  template <class T>
  static void append(std::string& out, const void* from) {
    const T& value = *static_cast<const T*>(from);
    if constexpr (std::integral<T>) {
      out += std::to_string(static_cast<long long>(value));
    } else if constexpr (std::floating_point<T>) {
      std::array<char, 32> digits{};
      std::snprintf(digits.data(), digits.size(), "%g", static_cast<double>(value));
      out += digits.data();
    } else if constexpr (std::convertible_to<T, std::string_view>) {
      out += std::string_view(value);
    } else {
      out += to_string(value);
    }
  }

  const void* value_;
  void (*append_)(std::string&, const void*);
};

SKIPGRAD_NOINLINE inline std::string join(std::initializer_list<MessagePart> parts) {
  std::string out;
  for (const MessagePart& part : parts) part.append_to(out);
  return out;
}

[[noreturn]] SKIPGRAD_NOINLINE inline void fail(MessagePart where, std::initializer_list<MessagePart> what) {
  throw Error(located(join({kErrorStart, where, ": ", join(what)}), current_site));
}

/// For an error that a kernel has thrown, which knows no line.
SKIPGRAD_NOINLINE inline void locate(Error& error, const Site* site) { error = Error(located(error.what(), site)); }

}  // namespace detail
}  // namespace skipgrad
