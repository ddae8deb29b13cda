#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <unordered_map>

#include "skipgrad/tensor/shape.hpp"

namespace skipgrad::detail {

/// Finds positions by a text and some numbers. Every lookup goes through this one map, so it is compiled once.
class Table {
 public:
  static constexpr std::int32_t kUnset = -1;

  /// It is kUnset at first, and the reference stays valid as the table grows.
  SKIPGRAD_NOINLINE std::int32_t& entry(std::string text, std::initializer_list<Index> numbers = {}) {
    text.append(reinterpret_cast<const char*>(numbers.begin()), numbers.size() * sizeof(Index));
    return entries_.try_emplace(std::move(text), kUnset).first->second;
  }

  std::int32_t& entry(const void* address) {
    return entry({}, {static_cast<Index>(reinterpret_cast<std::uintptr_t>(address))});
  }

  std::int32_t find(const std::string& text) const {
    const auto found = entries_.find(text);
    return found == entries_.end() ? kUnset : found->second;
  }

 private:
  std::unordered_map<std::string, std::int32_t> entries_;
};

}  // namespace skipgrad::detail
