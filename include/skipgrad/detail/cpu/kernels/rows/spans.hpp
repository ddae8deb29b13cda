#pragma once

// Plain loops in a form that compilers turn into vector code at -O2, for the types that have no kernels.

#include <array>
#include <cstring>

#include "skipgrad/tensor/shape.hpp"

namespace skipgrad::detail {

inline constexpr Index kSpanChunk = 16;

/// Entries that are adjacent, or one that stands for all.
template <class T>
class Span {
 public:
  Span(const void* data, Index step) : data_(static_cast<const T*>(data)), step_(step) {}

  T at(Index i) const { return data_[i * step_]; }
  void prepare_chunks() { repeated_.fill(*data_); }
  const T* chunk(Index first) const { return step_ == 0 ? repeated_.data() : data_ + first; }

 private:
  const T* data_;
  Index step_;
  std::array<T, kSpanChunk> repeated_;
};

/// out[i] = f(in[i]...). `out` may be one of the inputs.
template <class Out, class F, class... In>
void map_spans(Index count, Out* out, const F& f, Span<In>... in) {
  const auto map_chunk = [&](Out* to, const In*... from) {
    std::array<Out, kSpanChunk> results;
    for (Index i = 0; i < kSpanChunk; ++i) results[i] = f(from[i]...);
    std::memcpy(to, results.data(), sizeof(results));
  };
  if (count >= kSpanChunk) (in.prepare_chunks(), ...);
  Index i = 0;
  for (; i + kSpanChunk <= count; i += kSpanChunk) map_chunk(out + i, in.chunk(i)...);
  for (; i < count; ++i) out[i] = f(in.at(i)...);
}

}  // namespace skipgrad::detail
