#pragma once

// A residual network whose blocks are dropped at random in training. A dropped block costs nothing and does not move.

#include "common/support.hpp"

namespace example::stochastic_depth {

/// A 3 x 3 convolution and batch normalisation.
struct ConvNorm {
  sg::Conv2d<float> conv;
  sg::BatchNorm<float> norm;

  ConvNorm(const sg::Parameters<float>& params, Index in, Index out, Index stride = 1)
      : conv(params / "conv", in, out, 3, {.stride = stride, .padding = 1, .bias = false}),
        norm(params / "norm", out) {}

  Real operator()(const Real& x) const { return norm(conv(x)); }
};

struct Block {
  ConvNorm first;
  ConvNorm second;
  double survival;

  Block(const sg::Parameters<float>& params, Index channels, double chance)
      : first(params / "first", channels, channels), second(params / "second", channels, channels), survival(chance) {
    params.at("second.norm.weight").assign(Floats::full({channels}, 0.1F));  // so that it starts near the identity
  }

  Real operator()(const Real& x) const {
    return sg::relu(sg::stochastic_depth(x, survival, [&](const Real& in) { return second(sg::relu(first(in))); }));
  }
};

class ResNet {
 public:
  /// Survival falls linearly with depth, to `last_survival`.
  ResNet(const sg::Parameters<float>& params, Index classes, double last_survival)
      : stem_(params / "stem", 1, kChannels, 2),
        widen_(params / "widen", kChannels, 2 * kChannels, 2),
        head_(params / "head", 2 * kChannels, classes) {
    for (int i = 0; i < kBlocks; ++i) {
      blocks_.emplace_back(params / "blocks" / std::to_string(i), i < kBlocks / 2 ? kChannels : 2 * kChannels,
                           1 - (1 - last_survival) * (i + 1) / kBlocks);
    }
  }

  /// [rows, height, width, 1] to [rows, classes].
  Real operator()(const Real& images) const {
    Real x = sg::relu(stem_(images));
    for (int i = 0; i < kBlocks; ++i) x = blocks_[i](i == kBlocks / 2 ? sg::relu(widen_(x)) : x);
    return head_(sg::mean(x, {1, 2}));
  }

 private:
  static constexpr int kBlocks = 6;
  static constexpr Index kChannels = 32;

  ConvNorm stem_;
  ConvNorm widen_;
  std::vector<Block> blocks_;
  sg::Linear<float> head_;
};

}  // namespace example::stochastic_depth
