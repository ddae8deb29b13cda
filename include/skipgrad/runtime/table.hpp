#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "skipgrad/runtime/random.hpp"
#include "skipgrad/runtime/stable_list.hpp"

namespace skipgrad::detail {

/// Finds positions by a text and some numbers. Every lookup goes through this one hash table, which takes a fraction
/// of the time of std::unordered_map to compile, and to copy with a graph.
class Table {
 public:
  static constexpr std::int32_t kUnset = -1;

  /// It is kUnset at first, and the reference stays valid as the table grows.
  SKIPGRAD_NOINLINE std::int32_t& entry(std::string_view text, std::initializer_list<Index> numbers = {}) {
    if (2 * entries_.size() >= buckets_.size()) grow();
    const Key key{text, {reinterpret_cast<const char*>(numbers.begin()), numbers.size() * sizeof(Index)}};
    std::uint64_t hash = std::hash<std::string_view>()(text);
    for (const Index number : numbers) hash = mix(hash, number);
    std::int32_t& bucket = buckets_[bucket_of(hash, key)];
    if (bucket != kUnset) return entries_[bucket].position;
    bucket = static_cast<std::int32_t>(entries_.size());
    keys_.append(key.text).append(key.numbers);
    return entries_.push_back({hash, keys_.size() - key.size(), key.size(), kUnset}).position;
  }

  std::int32_t& entry(const void* address) {
    return entry({}, {static_cast<Index>(reinterpret_cast<std::uintptr_t>(address))});
  }

  std::int32_t find(std::string_view text) const {
    const std::int32_t found =
        buckets_.empty() ? kUnset : buckets_[bucket_of(std::hash<std::string_view>()(text), {text, {}})];
    return found == kUnset ? kUnset : entries_[found].position;
  }

 private:
  struct Key {
    std::string_view text;
    std::string_view numbers;

    std::size_t size() const { return text.size() + numbers.size(); }
  };

  struct Entry {
    std::uint64_t hash;
    std::size_t start;  // in keys_
    std::size_t size;
    std::int32_t position;
  };

  /// The key's bucket, or the empty one that it would go to.
  SKIPGRAD_NOINLINE std::size_t bucket_of(std::uint64_t hash, const Key& key) const {
    for (std::size_t at = hash;; ++at) {
      at &= buckets_.size() - 1;
      if (buckets_[at] == kUnset) return at;
      const Entry& other = entries_[buckets_[at]];
      const std::string_view stored(keys_.data() + other.start, other.size);
      if (other.hash == hash && other.size == key.size() && stored.starts_with(key.text) &&
          stored.ends_with(key.numbers))
        return at;
    }
  }

  SKIPGRAD_NOINLINE void grow() {
    buckets_.assign(std::max<std::size_t>(16, 4 * buckets_.size()), kUnset);
    for (std::size_t i = 0; i < entries_.size(); ++i) {
      std::size_t at = entries_[i].hash;
      while (buckets_[at &= buckets_.size() - 1] != kUnset) ++at;
      buckets_[at] = static_cast<std::int32_t>(i);
    }
  }

  std::string keys_;
  StableList<Entry> entries_;
  List<std::int32_t> buckets_;  // a power of two of them, at most half in use
};

}  // namespace skipgrad::detail
