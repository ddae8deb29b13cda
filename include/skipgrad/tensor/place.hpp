#pragma once

// Where in the user's program something happens, so that an error can say.

#include <string>
#include <string_view>

#include "skipgrad/tensor/config.hpp"

namespace skipgrad {

/// A line of a program. Each op and layer takes one as its last argument, which you leave out: it is then the line of
/// the call. A helper of your own can take one in the same way and hand it on, so that errors name its caller.
class Place {
 public:
  /// `file` must last as long as the program, as a string literal does.
  constexpr explicit Place(const char* file, int line) : file_(file), line_(line) {}

  /// The path that the compiler was given.
  constexpr const char* file() const { return file_; }
  /// It counts from 1.
  constexpr int line() const { return line_; }

 private:
  const char* file_;
  int line_;
};

/// As a default argument, the place of the call.
constexpr Place caller(const char* file = __builtin_FILE(), int line = __builtin_LINE()) { return Place(file, line); }

namespace detail {

/// One call of a layer.
struct LayerCall {
  const char* kind;
  const char* path;        // of its parameters, as in "decoder.head"
  const LayerCall* outer;  // of the layer that it is a part of
};

/// The user's line that is being run, and the layer that it has called.
struct Site {
  const char* file = nullptr;
  int line = 0;
  const LayerCall* layer = nullptr;
};

/// For errors. `At` sets it. Default visibility makes it one across shared libraries.
SKIPGRAD_VISIBLE inline thread_local const Site* current_site = nullptr;

/// As in "model.cpp:42", or empty.
SKIPGRAD_NOINLINE inline std::string line_of(const Site* site) {
  return site && site->file ? std::string(site->file).append(":").append(std::to_string(site->line)) : std::string();
}

/// As in "decoder.head (Linear)", or empty.
SKIPGRAD_NOINLINE inline std::string name_of_layer(const LayerCall* layer) {
  if (!layer) return {};
  return *layer->path == 0 ? layer->kind : std::string(layer->path).append(" (").append(layer->kind).append(")");
}

inline constexpr std::string_view kErrorStart = "skipgrad: ";

/// Turns "skipgrad: op: ..." into "model.cpp:42: skipgrad: decoder.head (Linear): op: ...". It leaves out an op that
/// has the layer's name, and leaves alone a message that has its line already.
SKIPGRAD_NOINLINE inline std::string located(std::string_view message, const Site* site) {
  if (!site || !message.starts_with(kErrorStart)) return std::string(message);
  message.remove_prefix(kErrorStart.size());
  std::string text = line_of(site);
  text.append(text.empty() ? "" : ": ").append(kErrorStart);
  if (!site->layer) return text.append(message);

  const std::string_view kind = site->layer->kind;
  const std::string_view op = message.substr(0, message.find(": "));
  const bool is_same_name = op.size() == kind.size() && op.substr(1) == kind.substr(1);  // as "linear" and "Linear"
  if (is_same_name) message.remove_prefix(op.size() + 2);
  return text.append(name_of_layer(site->layer)).append(": ").append(message);
}

}  // namespace detail
}  // namespace skipgrad
