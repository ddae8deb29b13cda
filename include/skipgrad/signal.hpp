#pragma once

// Fourier transforms and mel filters. This header is opt-in, as Eigen takes long to compile. A size is fast if its
// prime factors are small.

#include <numbers>
#include <optional>

#include "skipgrad/detail/eigen/fourier.hpp"
#include "skipgrad/ops/extrema.hpp"
#include "skipgrad/ops/pad.hpp"
#include "skipgrad/ops/powers.hpp"
#include "skipgrad/ops/reduce.hpp"

namespace skipgrad {

namespace detail {

Value fourier(const char* op, Value x, Index size, bool is_adjoint, const Transform& routine);
Value frames(const char* op, Value signal, Index size, Index hop, bool is_centred);

inline void require_samples(const char* op, const Shape& shape) {
  if (shape.rank() == 0 || shape[-1] == 0) fail(op, {shape, " has nothing on its last axis to transform."});
}

}  // namespace detail

/// Complex numbers, as their two parts.
template <class T>
struct Spectrum {
  Var<T> real;  ///< [rows..., bins]
  Var<T> imag;  ///< [rows..., bins]

  /// The square of each one's size.
  Var<T> power() const { return square(real) + square(imag); }
  /// Each one's size. At 0 its gradient is 0.
  Var<T> abs() const { return norm(stack({real, imag}, -1), -1); }
  /// Makes it a tree.
  auto fields() const { return std::tuple{real, imag}; }
};

/// The n / 2 + 1 bins of each row of n samples, without scaling. A mask along the samples is an error.
template <detail::Real T>
Spectrum<T> rfft(const Var<T>& x, Place place = caller()) {
  const detail::At at(place);
  detail::require_samples("rfft", x.shape());
  const Index size = x.shape()[-1];
  const auto parts = chunk(Var<T>(detail::fourier("rfft", x, size, false, detail::fourier_in_eigen<T>(size))), 2, -1);
  return {parts[0], parts[1]};
}

/// Undoes `rfft`. By default the signal has 2 * (bins - 1) samples, so give an odd `size`.
template <detail::Real T>
Var<T> irfft(const Spectrum<T>& spectrum, std::optional<Index> size = {}, Place place = caller()) {
  const detail::At at(place);
  const Shape& shape = spectrum.real.shape();
  detail::require_samples("irfft", shape);
  const Index samples = size.value_or(2 * (shape[-1] - 1));
  if (spectrum.imag.shape() != shape || samples < 1 || samples / 2 + 1 != shape[-1]) {
    detail::fail("irfft", {"parts of ", shape, " and ", spectrum.imag.shape(), " are not the spectrum of ", samples,
                           " samples, which has ", samples / 2 + 1, " bins."});
  }
  auto weights = Tensor<T>::empty({shape[-1]});
  for (Index bin = 0; bin < shape[-1]; ++bin)
    weights(bin) = (bin > 0 && 2 * bin < samples ? 2 : 1) / static_cast<T>(samples);
  const Var<T> parts = concat({spectrum.real * constant(weights), spectrum.imag * constant(weights)}, -1);
  return Var<T>(detail::fourier("irfft", parts, samples, true, detail::fourier_in_eigen<T>(samples)));
}

/// As in PyTorch.
struct StftOptions {
  std::optional<Index> hop_length{};  ///< from one frame to the next; by default a quarter of a frame
  bool center = true;                 ///< each signal is first extended by half a frame of its own reflection
};

/// The spectra of the frames of [rows..., samples], as [rows..., frames, n_fft / 2 + 1]. A `window` that is shorter
/// than `n_fft` goes in the middle of each frame. The live frames are those that a signal has alone, and a hole reads
/// as 0.
template <detail::Real T>
Spectrum<T> stft(const Var<T>& signal, Index n_fft, const Var<T>& window, const StftOptions& options = {},
                 Place place = caller()) {
  const detail::At at(place);
  const Index hop = options.hop_length.value_or(n_fft / 4);
  if (signal.rank() == 0) detail::fail("stft", {"the signal is a scalar. It needs [rows..., samples]."});
  if (n_fft < 1 || hop < 1)
    detail::fail("stft", {"n_fft is ", n_fft, " and the hop ", hop, ", but both must be above 0."});
  if (window.rank() != 1 || window.shape()[0] > n_fft)
    detail::fail("stft", {"a window of ", window.shape(), " does not fit frames of ", n_fft, " samples."});
  const Index spare = n_fft - window.shape()[0];
  const Var<T> frames(detail::frames("stft", signal, n_fft, hop, options.center));
  return rfft(frames * pad(window, 0, spare / 2, spare - spare / 2));
}

/// The periodic Hann window, as PyTorch's is by default.
template <detail::Real T = float>
Tensor<T> hann_window(Index size) {
  auto window = Tensor<T>::ones({size});
  for (Index i = 0; i < size && size > 1; ++i)
    window(i) =
        static_cast<T>(0.5 - 0.5 * std::cos(2 * std::numbers::pi * static_cast<double>(i) / static_cast<double>(size)));
  return window;
}

/// For `mel_filterbank`.
struct MelOptions {
  double f_min = 0;               ///< in hertz
  std::optional<double> f_max{};  ///< by default half the sample rate
  /// Slaney's scale and filters of equal area, as librosa and Whisper have. Otherwise HTK's scale and filters of equal
  /// height, as torchaudio has.
  bool slaney = false;
};

namespace detail {

/// Slaney's scale is linear up to 1 kHz, which is 15 mels, and 27 more mels multiply a frequency by 6.4.
inline double to_mels(double hertz, bool slaney) {
  if (!slaney) return 2595 * std::log10(1 + hertz / 700);
  return hertz < 1000 ? hertz * 15 / 1000 : 15 + 27 * std::log(hertz / 1000) / std::log(6.4);
}
inline double to_hertz(double mels, bool slaney) {
  if (!slaney) return 700 * (std::pow(10, mels / 2595) - 1);
  return mels < 15 ? mels * 1000 / 15 : 1000 * std::pow(6.4, (mels - 15) / 27);
}

}  // namespace detail

/// Triangular filters of [n_fft / 2 + 1, mels]. Multiply a power spectrum by them.
template <detail::Real T = float>
Tensor<T> mel_filterbank(Index n_fft, Index mels, double sample_rate, const MelOptions& options = {}) {
  const double f_max = options.f_max.value_or(sample_rate / 2);
  if (n_fft < 1 || mels < 1 || !(options.f_min >= 0 && options.f_min < f_max && f_max <= sample_rate / 2)) {
    detail::fail("mel_filterbank", {"it needs sizes above 0, and 0 <= f_min < f_max <= sample_rate / 2."});
  }
  const double lowest = detail::to_mels(options.f_min, options.slaney);
  const double spacing = (detail::to_mels(f_max, options.slaney) - lowest) / static_cast<double>(mels + 1);
  const auto corner = [&](Index i) {
    return detail::to_hertz(lowest + static_cast<double>(i) * spacing, options.slaney);
  };
  auto filters = Tensor<T>::empty({n_fft / 2 + 1, mels});
  for (Index mel = 0; mel < mels; ++mel) {
    const double left = corner(mel);
    const double top = corner(mel + 1);
    const double right = corner(mel + 2);
    for (Index bin = 0; bin <= n_fft / 2; ++bin) {
      const double hertz = sample_rate * static_cast<double>(bin) / static_cast<double>(n_fft);
      const double height = std::max(0.0, std::min((hertz - left) / (top - left), (right - hertz) / (right - top)));
      filters(bin, mel) = static_cast<T>(options.slaney ? height * 2 / (right - left) : height);
    }
  }
  return filters;
}

}  // namespace skipgrad
