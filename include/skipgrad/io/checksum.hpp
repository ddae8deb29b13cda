#pragma once

// The checksums in the metadata of a safetensors file. One covers all that the file means. So that a part can be
// checked without reading the rest, another covers the header, which lists one for each tensor's bytes.

#include <map>

#include "skipgrad/io/encoding.hpp"
#include "skipgrad/runtime/random.hpp"

namespace skipgrad::detail {

inline constexpr const char* kChecksumKey = "skipgrad.checksum";
inline constexpr const char* kHeaderChecksumKey = "skipgrad.header_checksum";
inline constexpr const char* kTensorChecksumsKey = "skipgrad.tensor_checksums";

/// Each step is one-to-one in the word that it takes, so no damage within one word goes unseen.
class Checksum {
 public:
  bool operator==(const Checksum&) const = default;
  std::string text() const { return std::to_string(sum_); }

  /// The result does not depend on how bytes are cut into blocks, if all but the last are whole words.
  void add_block(std::string_view block) {
    const char* next = block.data();
    const char* const end = next + block.size();
    std::uint64_t sum = sum_;  // a member would be stored at each step, as the block may alias it
    for (; end - next >= 8; next += 8) sum = mix(sum, read_unaligned<std::uint64_t>(next));
    sum_ = mix(sum, as_text(next, end - next));
  }

  /// All that the header says of a tensor but its place, which another writer may change. Its bytes may follow.
  void add_description(std::string_view name, const Encoding& encoding, const Shape& shape, Index bytes) {
    add_text(name);
    add_text(encoding.name);
    add_text(to_string(shape));
    sum_ = mix(sum_, static_cast<std::uint64_t>(bytes));
  }

  /// Leaves out the file's checksum, and `own_key`, under which this one is stored.
  void add_metadata(const std::map<std::string, std::string>& metadata, std::string_view own_key) {
    for (const auto& [key, value] : metadata) {
      if (key == kChecksumKey || key == own_key) continue;
      add_text(key);
      add_text(value);
    }
  }

 private:
  void add_text(std::string_view bytes) {
    sum_ = mix(sum_, bytes.size());
    add_block(bytes);
  }

  std::uint64_t sum_ = 0;
};

/// Damage to a longer stretch of the header would hardly leave it valid JSON.
inline bool is_damaged_checksum_key(std::string_view key) {
  constexpr int kMostDamagedBytes = 4;
  const std::string_view whole = kChecksumKey;
  if (key.size() != whole.size()) return false;
  int damaged = 0;
  for (std::size_t i = 0; i < key.size(); ++i) damaged += key[i] != whole[i] ? 1 : 0;
  return damaged <= kMostDamagedBytes;
}

}  // namespace skipgrad::detail
