#pragma once

// The element types of files, and their conversion to ours.

#include <bit>
#include <cmath>
#include <span>
#include <vector>

#include "skipgrad/tensor/dtype.hpp"
#include "skipgrad/tensor/platform/files.hpp"

namespace skipgrad::detail {

static_assert(std::endian::native == std::endian::little, "skipgrad: files are read as little-endian");

struct Encoding {
  std::string_view name;   // in safetensors
  std::string_view numpy;  // without the byte order
  Index bytes;
  bool is_real;
  double (*read)(const char*);  // null if it cannot be loaded
};

template <class T>
T read_unaligned(const char* from) {
  T value;
  std::memcpy(&value, from, sizeof(T));
  return value;
}

template <class T>
double read_plain(const char* from) {
  return static_cast<double>(read_unaligned<T>(from));
}

/// As in NumPy, any byte but 0 is true.
inline double read_bool(const char* from) { return *from != 0 ? 1 : 0; }

/// The absolute value of the float16 that has these exponent and fraction bits.
inline double half_magnitude(int exponent, int fraction) {
  if (exponent == 31) return fraction == 0 ? HUGE_VAL : NAN;
  return std::ldexp(fraction + (exponent > 0 ? 1024 : 0), std::max(exponent, 1) - 25);
}

inline double read_half(const char* from) {
  const int bits = read_unaligned<std::uint16_t>(from);
  const int exponent = bits >> 10 & 31;
  const int fraction = bits & 1023;
  const double size = half_magnitude(exponent, fraction);
  return bits >> 15 != 0 ? -size : size;
}

inline double read_bfloat(const char* from) {
  return std::bit_cast<float>(std::uint32_t{read_unaligned<std::uint16_t>(from)} << 16U);
}

/// The first four are in the order of DType.
inline constexpr std::array<Encoding, 16> kEncodings{{
    {"F32", "f4", 4, true, read_plain<float>},
    {"F64", "f8", 8, true, read_plain<double>},
    {"I32", "i4", 4, false, read_plain<std::int32_t>},
    {"BOOL", "b1", 1, false, read_bool},
    {"F16", "f2", 2, true, read_half},
    {"BF16", "", 2, true, read_bfloat},
    {"I64", "i8", 8, false, read_plain<std::int64_t>},
    {"I16", "i2", 2, false, read_plain<std::int16_t>},
    {"I8", "i1", 1, false, read_plain<std::int8_t>},
    {"U64", "u8", 8, false, read_plain<std::uint64_t>},
    {"U32", "u4", 4, false, read_plain<std::uint32_t>},
    {"U16", "u2", 2, false, read_plain<std::uint16_t>},
    {"U8", "u1", 1, false, read_plain<std::uint8_t>},
    {"F8_E4M3", "", 1, true, nullptr},
    {"F8_E5M2", "", 1, true, nullptr},
    {"C64", "", 8, true, nullptr},
}};

inline const Encoding* encoding_of(DType dtype) { return &kEncodings[static_cast<std::size_t>(dtype)]; }

inline const Encoding* find_encoding(std::string_view Encoding::*field, std::string_view text) {
  const auto* found = std::find_if(kEncodings.begin(), kEncodings.end(),
                                   [&](const Encoding& e) { return !text.empty() && e.*field == text; });
  return found == kEncodings.end() ? nullptr : found;
}

/// A tensor as a file holds it. It does not own its bytes.
struct Encoded {
  const Encoding* encoding = nullptr;
  Shape shape;
  std::string_view bytes;
};

inline Encoded encode(DType dtype, const Shape& shape, const void* data) {
  return {encoding_of(dtype), shape, as_text(data, shape.size() * bytes_of(dtype))};
}

/// Rounds to the nearest, and of two to the even one.
inline std::uint16_t to_bf16(float x) {
  const auto bits = std::bit_cast<std::uint32_t>(x);
  return static_cast<std::uint16_t>((std::isnan(x) ? bits | 0x400000U : bits + 0x7FFFU + (bits >> 16U & 1U)) >> 16U);
}

/// Sizes from a file, checked so that their product is safe to take.
inline Shape checked_shape(const std::string& where, std::span<const std::uint64_t> sizes) {
  constexpr double kMostElements = 0x1p56;
  if (sizes.size() > Shape::kMaxRank)
    fail(where, {"it has ", sizes.size(), " axes, but the limit is ", Shape::kMaxRank, "."});
  Shape shape;
  double elements = 1;
  for (const std::uint64_t size : sizes) {
    elements *= static_cast<double>(std::max<std::uint64_t>(size, 1));
    if (elements >= kMostElements) fail(where, {"its shape is oversized."});
    shape.push_back(static_cast<Index>(size));
  }
  return shape;
}

inline void require_loadable(const std::string& where, const Encoding& encoding, DType to) {
  if (!encoding.read || (encoding.is_real && !is_real(to)))
    fail(where, {"it is ", encoding.name, ", which cannot be loaded as ", to, "."});
}

/// Rounding to a narrower float is allowed. Anything else that would change a value is an error.
template <class T>
T checked_entry(const std::string& where, double value) {
  const bool fits =
      !std::isfinite(value) || (value >= std::numeric_limits<T>::lowest() && value <= std::numeric_limits<T>::max());
  if (!fits) fail(where, {"its value ", value, " does not fit ", dtype_of<T>, "."});
  return static_cast<T>(value);
}

/// Throws if `decode_block` would.
inline void require_fit(const std::string& where, const Encoding& encoding, std::string_view block, DType to) {
  const bool is_no_wider = encoding.is_real && encoding.bytes <= bytes_of(to);
  if (is_no_wider || &encoding == encoding_of(to)) return;
  with_element(to, [&]<class T>(T) {
    for (Index at = 0; at < std::ssize(block); at += encoding.bytes)
      checked_entry<T>(where, encoding.read(block.data() + at));
  });
}

/// Converts the block that starts `offset` bytes into a loadable tensor, and writes it to its place in `tensor`.
inline void decode_block(const std::string& where, const Encoding& encoding, Index offset, std::string_view block,
                         DType to, void* tensor) {
  if (&encoding == encoding_of(to) && to != DType::boolean) {
    copy_bytes(static_cast<char*>(tensor) + offset, block.data(), std::ssize(block));
    return;
  }
  if (encoding.name == "BF16" && to == DType::f32) {
    // Most pretrained models come in this, so it goes in pieces of a size that the compiler vectorises.
    constexpr Index kPiece = 32;
    for (; std::ssize(block) >= 2 * kPiece; block.remove_prefix(2 * kPiece), offset += 2 * kPiece) {
      const auto halves = read_unaligned<std::array<std::uint16_t, kPiece>>(block.data());
      float* const out = static_cast<float*>(tensor) + offset / 2;
      for (Index i = 0; i < kPiece; ++i) out[i] = std::bit_cast<float>(std::uint32_t{halves[i]} << 16U);
    }
  }
  with_element(to, [&]<class T>(T) {
    T* out = static_cast<T*>(tensor) + offset / encoding.bytes;
    for (Index at = 0; at < std::ssize(block); at += encoding.bytes)
      *out++ = checked_entry<T>(where, encoding.read(block.data() + at));
  });
}

}  // namespace skipgrad::detail
