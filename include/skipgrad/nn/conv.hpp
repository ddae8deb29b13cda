#pragma once

#include "skipgrad/nn/linear.hpp"
#include "skipgrad/ops/windows.hpp"

namespace skipgrad {

/// As in PyTorch. `Size` is an Index, or a Size2d.
template <class Size>
struct ConvOptions {
  Size stride = 1;      ///< the distance between windows
  Size padding = 0;     ///< zeros on each side
  Size dilation = 1;    ///< the distance between a kernel's taps
  Index groups = 1;     ///< the channels are split into this many that do not mix
  bool bias = true;     ///< whether a learned vector is added
  bool causal = false;  ///< for Conv1d: pad before the sequence alone, so that a window ends at its own step
};

/// As in PyTorch, for the transposed convolutions.
template <class Size>
struct ConvTransposeOptions {
  Size stride = 1;          ///< the distance between the inputs' places in the result
  Size padding = 0;         ///< entries cut from each side of the result
  Size output_padding = 0;  ///< less than the stride
  Index groups = 1;         ///< the channels are split into this many that do not mix
  bool bias = true;         ///< whether a learned vector is added
  Size dilation = 1;        ///< the distance between a kernel's taps
};

namespace detail {

Value convolve(const char* op, Value x, Value weight, Value bias, const WindowSizes& sizes, Index groups);
Value convolve_between_resets(const char* op, Value x, Value reset, Value weight, Value bias, const WindowSizes& sizes,
                              Index groups);
Value convolve_transposed(const char* op, Value x, Value weight, Value bias, const WindowSizes& sizes,
                          WindowSizes::Pair extra, Index groups);

/// Parameters, as in PyTorch: weight [out, in / groups, kernel...] and bias [out]. If it is `Transposed`, the weight is
/// [in, out / groups, kernel...].
template <class T, class Size, bool Transposed = false>
class Conv {
 public:
  /// The channels are the last axis, of `x` and of the result.
  Var<T> operator()(const Var<T>& x, Place place = caller()) const {
    const At at(place, name_);
    const WindowSizes sizes = window_sizes();
    if constexpr (Transposed) {
      return Var<T>(convolve_transposed(name_.kind, x, weight_, or_absent(bias_), sizes, pair_of(output_padding_),
                                        options_.groups));
    } else {
      return Var<T>(convolve(name_.kind, x, weight_, or_absent(bias_), sizes, options_.groups));
    }
  }

 protected:
  Conv(const char* name, const Parameters<T>& parameters, Index in, Index out, const Shape& kernel,
       const ConvOptions<Size>& options, Size output_padding = 0)
      : name_(name, Access::view(parameters)), options_(options), output_padding_(output_padding) {
    require_positive(name, {in, out, kernel[0], kernel[-1], options.groups});
    if (in % options.groups != 0 || out % options.groups != 0)
      fail(name, {in, " and ", out, " channels do not divide into ", options.groups, " groups."});
    const Shape shape = (Transposed ? Shape{in, out / options.groups} : Shape{out, in / options.groups}) + kernel;
    weight_ = parameters.add_uniform("weight", shape, fan_in_bound(shape.from(1).size()));
    if (options.bias) bias_ = parameters.add_uniform("bias", {out}, fan_in_bound(shape.from(1).size()));
  }

  WindowSizes window_sizes() const {
    return {{weight_.shape()[-2], weight_.shape()[-1]},
            pair_of(options_.stride),
            pair_of(options_.padding),
            pair_of(options_.dilation),
            options_.causal};
  }

  LayerName name_;
  ConvOptions<Size> options_;
  Size output_padding_;
  Parameter<T> weight_;
  std::optional<Parameter<T>> bias_;
};

}  // namespace detail

template <class T>
class StatefulConv1d;

/// PyTorch's `Conv1d` with the channels last, from [rows..., steps, in] to [rows..., steps, out].
template <class T>
class Conv1d : public detail::Conv<T, Index> {
 public:
  /// Adds `weight` and `bias` in PyTorch's shapes, for `in` and `out` channels.
  Conv1d(const Parameters<T>& parameters, Index in, Index out, Index kernel, const ConvOptions<Index>& options = {})
      : detail::Conv<T, Index>("Conv1d", parameters, in, out, {kernel}, options) {}

  using detail::Conv<T, Index>::operator();

  /// For several sequences in one row. One starts where `reset`, of [rows..., steps], is true, and a window reads the
  /// others as padding. The layer must keep the number of steps.
  Var<T> operator()(const Var<T>& x, const Var<bool>& reset, Place place = caller()) const {
    const detail::At at(place, this->name_);
    return Var<T>(detail::convolve_between_resets("Conv1d", x, reset, this->weight_, detail::or_absent(this->bias_),
                                                  this->window_sizes(), this->options_.groups));
  }

 private:
  friend StatefulConv1d<T>;

  Index in_channels() const { return this->weight_.shape()[1] * this->options_.groups; }
  Index span() const { return this->options_.dilation * (this->weight_.shape()[2] - 1) + 1; }
  Index stride() const { return this->options_.stride; }

  Conv1d without_padding() const {
    if (!this->options_.causal) detail::fail("StatefulConv1d", {"the layer must be causal."});
    Conv1d copy = *this;
    copy.options_.causal = false;
    return copy;
  }
};

/// Spreads each step over a window. A sequence whose first live step is f starts at f * stride.
template <class T>
class ConvTranspose1d : public detail::Conv<T, Index, true> {
 public:
  /// Adds `weight` and `bias` in PyTorch's shapes, for `in` and `out` channels.
  ConvTranspose1d(const Parameters<T>& parameters, Index in, Index out, Index kernel,
                  const ConvTransposeOptions<Index>& o = {})
      : ConvTranspose1d::Conv("ConvTranspose1d", parameters, in, out, {kernel},
                              {o.stride, o.padding, o.dilation, o.groups, o.bias}, o.output_padding) {}
};

/// PyTorch's `ConvTranspose2d`, from [rows..., height, width, in] to [rows..., height, width, out].
template <class T>
class ConvTranspose2d : public detail::Conv<T, Size2d, true> {
 public:
  /// Adds `weight` and `bias` in PyTorch's shapes, for `in` and `out` channels.
  ConvTranspose2d(const Parameters<T>& parameters, Index in, Index out, Size2d kernel,
                  const ConvTransposeOptions<Size2d>& o = {})
      : ConvTranspose2d::Conv("ConvTranspose2d", parameters, in, out, {kernel.height, kernel.width},
                              {o.stride, o.padding, o.dilation, o.groups, o.bias}, o.output_padding) {}
};

/// PyTorch's `Conv2d` with the channels last, from [rows..., height, width, in] to [rows..., height, width, out].
template <class T>
class Conv2d : public detail::Conv<T, Size2d> {
 public:
  /// Adds `weight` and `bias` in PyTorch's shapes, for `in` and `out` channels.
  Conv2d(const Parameters<T>& parameters, Index in, Index out, Size2d kernel, const ConvOptions<Size2d>& options = {})
      : detail::Conv<T, Size2d>("Conv2d", parameters, in, out, {kernel.height, kernel.width}, options) {}
};

}  // namespace skipgrad
