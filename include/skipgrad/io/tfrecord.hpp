#pragma once

// TensorFlow's TFRecord format. A record is its length in 8 bytes, a checksum of that length, its data, and a checksum
// of the data.

#include <cstdint>
#include <string>

#include "skipgrad/io/encoding.hpp"

namespace skipgrad::detail {

/// CRC-32C, the Castagnoli checksum of RFC 3720. It goes bit by bit, which is enough for records of a few dozen bytes.
inline std::uint32_t crc32c(std::string_view bytes) {
  constexpr std::uint32_t kReversedPolynomial = 0x82F63B78U;
  std::uint32_t crc = ~std::uint32_t{0};
  for (const char byte : bytes) {
    crc ^= static_cast<unsigned char>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1U) ^ ((crc & 1U) != 0 ? kReversedPolynomial : 0U);
  }
  return ~crc;
}

/// Appends `bytes`, and then their checksum in the rotated and offset form that TFRecord calls masked.
inline void append_with_checksum(std::string& out, std::string_view bytes) {
  constexpr std::uint32_t kMaskDelta = 0xA282EAD8U;
  const std::uint32_t checksum = std::rotr(crc32c(bytes), 15) + kMaskDelta;
  out += bytes;
  out += as_text(&checksum, sizeof checksum);
}

inline void append_record(std::string& out, std::string_view data) {
  const std::uint64_t length = data.size();
  append_with_checksum(out, as_text(&length, sizeof length));
  append_with_checksum(out, data);
}

}  // namespace skipgrad::detail
