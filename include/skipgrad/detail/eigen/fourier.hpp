#pragma once

// The Fourier transform of rows, on the KISS FFT that comes with Eigen.

#include "skipgrad/tensor/platform/intrinsics.hpp"
// The line above must come first.
#include <array>
#include <atomic>
#include <unsupported/Eigen/FFT>

#include "skipgrad/detail/ir/routines.hpp"

namespace skipgrad::detail {

/// Serves one thread at a time, and allocates nothing once it is made.
template <class T>
class FourierPlan {
 public:
  explicit FourierPlan(Index size) : size_(size), bins_(size / 2 + 1), spectrum_(bins_) {
    fft_.SetFlag(Eigen::FFT<T>::HalfSpectrum);
    fft_.SetFlag(Eigen::FFT<T>::Unscaled);
    std::vector<T> signal(size);
    std::vector<T> parts(2 * bins_);
    forward(signal.data(), parts.data());
    adjoint(parts.data(), signal.data());
  }

  void run(bool is_adjoint, Index rows, const T* from, T* to) {
    for (Index row = 0; row < rows; ++row) {
      if (is_adjoint) {
        adjoint(from + row * 2 * bins_, to + row * size_);
      } else {
        forward(from + row * size_, to + row * 2 * bins_);
      }
    }
  }

 private:
  /// Whether a bin also stands for its mirror image. The others have no imaginary part.
  bool has_twin(Index bin) const { return bin > 0 && 2 * bin < size_; }

  void forward(const T* signal, T* parts) {
    spectrum_[0] = signal[0];
    if (size_ > 1) fft_.fwd(spectrum_.data(), signal, size_);  // Eigen fails on a single sample
    for (Index bin = 0; bin < bins_; ++bin) {
      parts[bin] = spectrum_[bin].real();
      parts[bins_ + bin] = has_twin(bin) ? spectrum_[bin].imag() : 0;
    }
  }

  void adjoint(const T* parts, T* signal) {
    for (Index bin = 0; bin < bins_; ++bin)
      spectrum_[bin] = has_twin(bin) ? std::complex(parts[bin], parts[bins_ + bin]) / T{2} : parts[bin];
    signal[0] = parts[0];
    if (size_ > 1) fft_.inv(signal, spectrum_.data(), size_);
  }

  Index size_;
  Index bins_;
  Eigen::FFT<T> fft_;
  std::vector<std::complex<T>> spectrum_;
};

/// Lends each thread a plan, without a lock. The first is made at once, so that a pinned call finds it.
template <class T>
class FourierPlans {
 public:
  explicit FourierPlans(Index size) : size_(size) { idle_[0] = new FourierPlan<T>(size); }
  FourierPlans(const FourierPlans&) = delete;
  FourierPlans& operator=(const FourierPlans&) = delete;
  ~FourierPlans() {
    for (const auto& plan : idle_) delete plan.load();
  }

  void run(bool is_adjoint, Index rows, const T* from, T* to) {
    FourierPlan<T>* plan = nullptr;
    for (auto place = idle_.begin(); !plan && place != idle_.end(); ++place) plan = place->exchange(nullptr);
    if (!plan) plan = new FourierPlan<T>(size_);
    plan->run(is_adjoint, rows, from, to);
    for (auto place = idle_.begin(); plan && place != idle_.end(); ++place) plan = place->exchange(plan);
    delete plan;
  }

 private:
  Index size_;
  std::array<std::atomic<FourierPlan<T>*>, 64> idle_{};
};

template <class T>
Transform fourier_in_eigen(Index size) {
  return [plans = share(new FourierPlans<T>(size))](bool is_adjoint, Index rows, const void* from, void* to) {
    plans->run(is_adjoint, rows, static_cast<const T*>(from), static_cast<T*>(to));
  };
}

}  // namespace skipgrad::detail
