#pragma once

// The one place that knows about differences between instruction sets and xsimd versions.

#include "skipgrad/tensor/platform/intrinsics.hpp"
// The line above must come first.
#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include <xsimd/xsimd.hpp>

#include "skipgrad/detail/cpu/kernels/isa/dispatch.hpp"

namespace skipgrad::detail::SKIPGRAD_SET {

template <class T>
using Vec = xsimd::batch<T>;

/// The unsigned integer as wide as `T`. `Words` has one for each lane of a `Vec`.
template <class T>
using Word = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
template <class T>
using Words = xsimd::batch<Word<T>>;

template <class T>
inline constexpr Index kLanes = Vec<T>::size;

#if defined(__AVX512F__) || defined(__aarch64__)
inline constexpr int kRegisters = 32;
#else
inline constexpr int kRegisters = 16;
#endif

/// Zen 4 takes two cycles for each of these vectors, so its second-level cache can keep up with its arithmetic.
inline bool second_cache_keeps_up() { return sizeof(Vec<float>) == 64 && platform::processor().is_zen4; }

template <class T>
[[gnu::always_inline]] inline Vec<T> fused_multiply_add(Vec<T> a, Vec<T> b, Vec<T> c) {
#if defined(__AVX512F__)  // xsimd 8 leaves these unfused
  if constexpr (std::same_as<T, float>) return _mm512_fmadd_ps(a, b, c);
  if constexpr (std::same_as<T, double>) return _mm512_fmadd_pd(a, b, c);
#elif defined(__FMA__)
  if constexpr (std::same_as<T, float>) return _mm256_fmadd_ps(a, b, c);
  if constexpr (std::same_as<T, double>) return _mm256_fmadd_pd(a, b, c);
#else
  return xsimd::fma(a, b, c);
#endif
}

/// In place of `/`, which xsimd only estimates for floats on ARM.
template <class T>
[[gnu::always_inline]] inline Vec<T> divided(Vec<T> a, Vec<T> b) {
#if defined(__aarch64__)
  if constexpr (std::same_as<T, float>) return vdivq_f32(a, b);
#endif
  return a / b;
}

/// In place of `xsimd::sqrt`, which is only an estimate for floats on ARM.
template <class T>
[[gnu::always_inline]] inline Vec<T> square_root(Vec<T> x) {
#if defined(__aarch64__)
  if constexpr (std::same_as<T, float>) return vsqrtq_f32(x);
#endif
  return xsimd::sqrt(x);
}

#if defined(__AVX512F__)
#define SKIPGRAD_X86(name) _mm512_##name
#elif defined(__AVX__)
#define SKIPGRAD_X86(name) _mm256_##name
#elif defined(__SSE2__)
#define SKIPGRAD_X86(name) _mm_##name
#endif

// These keep a NaN in `x`. x86 returns the second operand then, and xsimd's versions differ in which that is.
template <class T>
[[gnu::always_inline]] inline Vec<T> max_keeping_nan(Vec<T> bound, Vec<T> x) {
#if defined(SKIPGRAD_X86)
  if constexpr (std::same_as<T, float>) return SKIPGRAD_X86(max_ps)(bound, x);
  if constexpr (std::same_as<T, double>) return SKIPGRAD_X86(max_pd)(bound, x);
#endif
  return xsimd::select(x < bound, bound, x);
}
template <class T>
[[gnu::always_inline]] inline Vec<T> min_keeping_nan(Vec<T> bound, Vec<T> x) {
#if defined(SKIPGRAD_X86)
  if constexpr (std::same_as<T, float>) return SKIPGRAD_X86(min_ps)(bound, x);
  if constexpr (std::same_as<T, double>) return SKIPGRAD_X86(min_pd)(bound, x);
#endif
  return xsimd::select(x > bound, bound, x);
}
#undef SKIPGRAD_X86

template <class To, class From>
[[gnu::always_inline]] inline To same_bits(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  std::memcpy(static_cast<void*>(&to), &from, sizeof(To));
  return to;
}

/// The lanes in a piece of a vector, which is 16 bytes.
template <class T>
inline constexpr Index kPiece = 16 / sizeof(T);

/// A vector whose pieces lie `stride` entries apart.
template <class T>
[[gnu::always_inline]] inline Vec<T> load_pieces(const T* from, [[maybe_unused]] Index stride) {
#if defined(__AVX2__)
  const auto piece = [&](Index i) { return _mm_loadu_ps(reinterpret_cast<const float*>(from + i * stride)); };
  const auto pair = [&](Index i) { return _mm256_insertf128_ps(_mm256_castps128_ps256(piece(i)), piece(i + 1), 1); };
#if defined(__AVX512F__)
  const __m512d front = _mm512_castpd256_pd512(_mm256_castps_pd(pair(0)));
  return same_bits<Vec<T>>(_mm512_insertf64x4(front, _mm256_castps_pd(pair(2)), 1));
#else
  return same_bits<Vec<T>>(pair(0));
#endif
#else
  std::array<T, kLanes<T>> lanes;
  for (Index i = 0; i < kLanes<T> / kPiece<T>; ++i) std::memcpy(&lanes[i * kPiece<T>], from + i * stride, 16);
  return Vec<T>::load_unaligned(lanes.data());
#endif
}

template <class T>
[[gnu::always_inline]] inline void store_piece(T* to, Vec<T> value, Index piece) {
  std::memcpy(to, reinterpret_cast<const T*>(&value) + piece * kPiece<T>, 16);
}

/// One vector's worth of an array, or the shorter tail. Tails run the same vector code as the rest, so an element's
/// bits do not depend on where it lies.
template <class T>
struct Lanes {
  Index at;
  Index count;

  /// Lanes past the end hold `rest`.
  [[gnu::always_inline]] Vec<T> load(const T* array, T rest = 0) const {
    if (count == kLanes<T>) [[likely]] {
      return Vec<T>::load_unaligned(array + at);
    }
#if defined(__AVX512F__)
    if constexpr (std::same_as<T, float>) return _mm512_mask_loadu_ps(Vec<T>(rest), bits(), array + at);
    if constexpr (std::same_as<T, double>) return _mm512_mask_loadu_pd(Vec<T>(rest), bits(), array + at);
#elif defined(__AVX2__)
    if constexpr (std::same_as<T, float>)
      return _mm256_blendv_ps(Vec<T>(rest), _mm256_maskload_ps(array + at, bits()), _mm256_castsi256_ps(bits()));
    if constexpr (std::same_as<T, double>)
      return _mm256_blendv_pd(Vec<T>(rest), _mm256_maskload_pd(array + at, bits()), _mm256_castsi256_pd(bits()));
#endif
    return load_tail(array + at, count, rest);
  }

  [[gnu::always_inline]] void store(T* array, Vec<T> value) const {
    if (count == kLanes<T>) [[likely]] {
      return value.store_unaligned(array + at);
    }
#if defined(__AVX512F__)
    if constexpr (std::same_as<T, float>) return _mm512_mask_storeu_ps(array + at, bits(), value);
    if constexpr (std::same_as<T, double>) return _mm512_mask_storeu_pd(array + at, bits(), value);
#elif defined(__AVX2__)
    if constexpr (std::same_as<T, float>) return _mm256_maskstore_ps(array + at, bits(), value);
    if constexpr (std::same_as<T, double>) return _mm256_maskstore_pd(array + at, bits(), value);
#endif
    store_tail(array + at, count, value);
  }

 private:
  [[gnu::always_inline]] auto bits() const {
#if defined(__AVX2__) && !defined(__AVX512F__)
    const auto words = static_cast<int>(count * Index{sizeof(T)} / 4);
    return _mm256_cmpgt_epi32(_mm256_set1_epi32(words), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
#else
    return static_cast<std::conditional_t<sizeof(T) == 4, std::uint16_t, std::uint8_t>>((1 << count) - 1);
#endif
  }

  [[gnu::noinline]] static Vec<T> load_tail(const T* from, Index count, T rest) {
    std::array<T, kLanes<T>> lanes;
    for (Index i = 0; i < kLanes<T>; ++i) lanes[i] = i < count ? from[i] : rest;
    return Vec<T>::load_unaligned(lanes.data());
  }
  [[gnu::noinline]] static void store_tail(T* to, Index count, Vec<T> value) {
    std::array<T, kLanes<T>> lanes;
    value.store_unaligned(lanes.data());
    for (Index i = 0; i < kLanes<T>; ++i) {
      if (i < count) to[i] = lanes[i];
    }
  }
};

/// The tail of an array of floats. Half a vector needs no masked store, whose value a later load would
/// have to fetch from the cache.
struct TailLanes : Lanes<float> {
  [[gnu::always_inline]] Vec<float> load(const float* array) const {
#if defined(__AVX512F__)
    if (count == 8) return _mm512_zextps256_ps512(_mm256_loadu_ps(array + at));
#elif defined(__AVX2__)
    if (count == 4) return _mm256_zextps128_ps256(_mm_loadu_ps(array + at));
#endif
    return Lanes::load(array);
  }

  [[gnu::always_inline]] void store(float* array, Vec<float> value) const {
#if defined(__AVX512F__)
    if (count == 8) return _mm256_storeu_ps(array + at, _mm512_castps512_ps256(value));
#elif defined(__AVX2__)
    if (count == 4) return _mm_storeu_ps(array + at, _mm256_castps256_ps128(value));
#endif
    Lanes::store(array, value);
  }
};

template <class T, class F>
[[gnu::flatten]] inline void for_lanes(Index count, const F& f) {
  for (Index at = 0; at < count; at += kLanes<T>) f(Lanes<T>{at, std::min(kLanes<T>, count - at)});
}

/// Calls `f(lanes)` for each vector of `count` entries, with the tail peeled off the loop. That compiles `f` twice, so
/// it is for the hottest kernels.
template <class T, class F>
[[gnu::flatten]] inline void for_lanes_peeled(Index count, const F& f) {
  Index at = 0;
  for (; at + kLanes<T> <= count; at += kLanes<T>) f(Lanes<T>{at, kLanes<T>});
  if (at < count) f(Lanes<T>{at, (count - at) & (kLanes<T> - 1)});
}

/// Adds the lanes pairwise, in a fixed order.
template <class T>
[[gnu::always_inline]] inline T sum_lanes(Vec<T> value) {
  std::array<T, kLanes<T>> lanes;
  value.store_unaligned(lanes.data());
#pragma GCC unroll 4
  for (Index half = kLanes<T> / 2; half > 0; half /= 2) {
#pragma GCC unroll 8
    for (Index i = 0; i < half; ++i) lanes[i] += lanes[i + half];
  }
  return lanes[0];
}

/// What rounding dropped from `product`, which is a * b.
template <class T>
[[gnu::always_inline]] inline Vec<T> product_error(Vec<T> a, Vec<T> b, Vec<T> product) {
#if defined(__FMA__) || defined(__aarch64__)
  return fused_multiply_add(a, b, -product);
#else  // the products of halves are exact
  const auto upper_half = [](Vec<T> x) {
    const Vec<T> scaled = x * static_cast<T>((1 << (std::numeric_limits<T>::digits + 1) / 2) + 1);
    return scaled - (scaled - x);
  };
  const Vec<T> a_high = upper_half(a);
  const Vec<T> b_high = upper_half(b);
  return ((a_high * b_high - product) + a_high * (b - b_high) + (a - a_high) * b_high) + (a - a_high) * (b - b_high);
#endif
}

/// Hides how a value was computed, so that the compiler cannot fuse its rounding away.
template <class T>
[[gnu::always_inline]] inline Vec<T> as_rounded(Vec<T> x) {
#if defined(__FMA__)
  asm("" : "+v"(x.data));
#elif defined(__aarch64__)
  asm("" : "+w"(x.data));
#endif
  return x;
}

template <class T>
[[gnu::noinline]] Vec<T> each_lane(Vec<T> a, Vec<T> b, T (*f)(T, T)) {
  std::array<T, kLanes<T>> left;
  std::array<T, kLanes<T>> right;
  a.store_unaligned(left.data());
  b.store_unaligned(right.data());
  for (Index i = 0; i < kLanes<T>; ++i) left[i] = f(left[i], right[i]);
  return Vec<T>::load_unaligned(left.data());
}

/// `result` where the arguments are `usual`, and the scalar function's in the rare other lanes.
template <class T>
[[gnu::always_inline]] inline Vec<T> or_by_lanes(xsimd::batch_bool<T> usual, Vec<T> result, Vec<T> a, Vec<T> b,
                                                 std::type_identity_t<T (*)(T, T)> f) {
  if (xsimd::all(usual)) [[likely]] {
    return result;
  }
  return xsimd::select(usual, result, each_lane(a, b, f));
}

/// Applies a function of two vectors of doubles.
template <class T, class F>
[[gnu::always_inline]] inline Vec<T> in_double(Vec<T> a, Vec<T> b, const F& f) {
  if constexpr (std::same_as<T, double>) {
    return f(a, b);
  } else {
    std::array<std::array<T, kLanes<T>>, 2> narrow;
    a.store_unaligned(narrow[0].data());
    b.store_unaligned(narrow[1].data());
    std::array<std::array<double, kLanes<T>>, 2> wide;
    for (Index i = 0; i < kLanes<T>; ++i) {
      wide[0][i] = narrow[0][i];
      wide[1][i] = narrow[1][i];
    }
#pragma GCC unroll 2
    for (Index at = 0; at < kLanes<T>; at += kLanes<double>)
      f(Vec<double>::load_unaligned(&wide[0][at]), Vec<double>::load_unaligned(&wide[1][at]))
          .store_unaligned(&wide[0][at]);
    for (Index i = 0; i < kLanes<T>; ++i) narrow[0][i] = static_cast<T>(wide[0][i]);
    return Vec<T>::load_unaligned(narrow[0].data());
  }
}

}  // namespace skipgrad::detail::SKIPGRAD_SET
