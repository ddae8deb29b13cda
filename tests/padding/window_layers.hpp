#pragma once

// The layers of a random stack that slide a window over the steps, or pad them.

#include "padding/site.hpp"

namespace padding {

/// Any sizes whose window fits the tight batch.
struct Window {
  Index kernel;
  Index stride;
  Index dilation;
  bool causal;
  Index padding = 0;

  Window(Site& s, bool pools, bool may_be_causal)
      : kernel(s.pick(1, 4)),
        stride(s.pick(1, 3)),
        dilation(pools ? 1 : s.pick(1, 3)),
        causal(may_be_causal && s.pick(0, 2) == 0) {
    if (causal) return;
    padding = s.pick(0, pools ? kernel / 2 : 4);
    while (dilation * (kernel - 1) + 1 > s.tight_steps + 2 * padding) padding = pools ? --kernel / 2 : padding + 1;
  }
};

inline std::vector<Layer> window_layers() {
  const auto conv1d = [](Site& s, const Real& x) {
    const Window w(s, false, true);
    const Index groups = s.coin() ? 1 : s.features;
    return sg::Conv1d<double>(s.fresh(), s.features, s.features, w.kernel,
                              {w.stride, w.padding, w.dilation, groups, true, w.causal})(x);
  };
  // A convolution of many filters unfolds its taps, and one of few reads them in place.
  const auto widened = [](Site& s, const Real& x) {
    const Window w(s, false, true);
    const Index filters = s.coin() ? s.pick(4, 9) : s.pick(128, 129);
    const sg::Conv1d<double> conv(s.fresh(), s.features, filters, w.kernel,
                                  {w.stride, w.padding, w.dilation, 1, true, w.causal});
    return sg::Conv1d<double>(s.fresh(), filters, s.features, 1)(conv(x));
  };
  const auto in_place = [](Site& s, const Real& x) {
    const bool causal = s.coin();
    const sg::ConvOptions<Index> options{.padding = causal ? 0 : 2, .dilation = 2, .causal = causal};
    return x + sg::Conv1d<double>(s.fresh(), s.features, s.features, 3, options)(x);
  };
  const auto pool1d = [](Site& s, const Real& x) {
    const Window w(s, true, true);
    const sg::PoolOptions options{w.stride, w.padding, w.causal};
    return s.coin() ? sg::max_pool1d(x, w.kernel, options) : sg::avg_pool1d(x, w.kernel, options);
  };
  // The steps go down an image of one channel, or across it, and the features the other way.
  const auto image = [](Site& s, const Real& x) {
    const Index kind = s.pick(0, 2);
    const Window w(s, kind > 0, false);
    const bool across = s.coin();
    const auto size = [&](Index steps, Index other) {
      return across ? sg::Size2d(other, steps) : sg::Size2d(steps, other);
    };
    const Real in = sg::unsqueeze(across ? sg::transpose(x) : x, -1);
    const sg::PoolOptions options{size(w.stride, 1), size(w.padding, 1)};
    const Real out = kind == 1   ? sg::max_pool2d(in, size(w.kernel, 3), options)
                     : kind == 2 ? sg::avg_pool2d(in, size(w.kernel, 3), options)
                                 : sg::Conv2d<double>(s.fresh(), 1, 1, size(w.kernel, 3),
                                                      {*options.stride, options.padding, size(w.dilation, 1)})(in);
    return across ? sg::transpose(sg::squeeze(out, -1)) : sg::squeeze(out, -1);
  };
  const auto pad = [](Site& s, const Real& x) {
    const Index before = s.pick(0, 3);
    return sg::pad(x, 1, before, s.pick(0, 3), 0.25);
  };
  const auto own_pad = [](Site& s, const Real& x) {
    const Index most = std::min<Index>(2, s.tight_steps - 1);
    const Index before = s.pick(0, most);
    const Index after = s.pick(0, most);
    return sg::pad(x, 1, before, after, s.coin() ? sg::PadMode::reflect : sg::PadMode::replicate);
  };
  const auto transposed = [](Site& s, const Real& x) {
    const Index kernel = s.pick(1, 3);
    const Index stride = s.pick(1, 2);
    const sg::ConvTransposeOptions<Index> options{
        stride, s.pick(0, kernel == 3 ? 1 : 0), s.pick(0, stride - 1), s.coin() ? 1 : s.features, true, s.pick(1, 2)};
    return sg::ConvTranspose1d<double>(s.fresh(), s.features, s.features, kernel, options)(x);
  };
  const unsigned moves = Layer::kWindows | Layer::kMovesSteps;
  return {{"Conv1d", conv1d, moves},
          {"wide Conv1d", widened, moves},
          {"residual Conv1d", in_place, Layer::kWindows},
          {"ConvTranspose1d", transposed, moves},
          {"pad with own entries", own_pad, moves},
          {"pooling", pool1d, moves},
          {"image", image, moves},
          {"pad", pad, Layer::kMovesSteps | Layer::kFillsHoles}};
}

}  // namespace padding
