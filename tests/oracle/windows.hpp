// Convolution and pooling: what they mean, and how they are drawn.
#pragma once

#include "oracle/reductions.hpp"

namespace oracle::meaning {

/// How windows slide along one axis.
struct Slide {
  int size;
  int dilation;
  int stride;
  int padding;
  bool causal;

  int span() const { return dilation * (size - 1) + 1; }
  int before() const { return causal ? span() - 1 : padding; }
  int windows(int steps) const {
    const int room = before() + steps + padding - span();
    return room < 0 ? 0 : room / stride + 1;
  }
};

/// A place in a window: where in the kernel, and where in the input unless it is the layer's padding.
struct Tap {
  Position in_kernel;
  std::optional<Position> in_input;
};

/// The windows of each row, as if the box around its live positions were all there is.
class Windows {
 public:
  Windows(const Array& x, std::vector<Slide> slides)
      : slides_(std::move(slides)), row_axes_(x.rank() - 1 - static_cast<int>(slides_.size())) {
    require(row_axes_ >= 0);
    shape_ = leading(x.shape, row_axes_);
    for (const Slide& slide : slides_) {
      shape_.push_back(slide.windows(x.shape[shape_.size()]));
      kernel_.push_back(slide.size);
      require(shape_.back() > 0 && !(slide.causal && slide.padding > 0));
    }
    const Array live = live_rows(x, x.rank() - 1);
    for_each_position(live.shape, [&](const Position& at) {
      if (!live[at].is_true()) return;
      Box& box = boxes_.try_emplace(leading(at, row_axes_), Box{at, at}).first->second;
      for (int axis = 0; axis < live.rank(); ++axis) {
        box.first[axis] = std::min(box.first[axis], at[axis]);
        box.last[axis] = std::max(box.last[axis], at[axis]);
      }
    });
    // Whether a sequence without any steps is a dead one, or has windows of padding alone, is left open.
    require(count_of(trailing(x.shape, row_axes_)) > 0);
  }

  Sizes shape(int channels) const { return joined(shape_, {channels}); }

  /// None, if the window is dead.
  std::vector<Tap> taps(const Position& window) const {
    const auto found = boxes_.find(leading(window, row_axes_));
    if (found == boxes_.end()) return {};
    const auto& [first, last] = found->second;
    Position corner = first;
    for (int axis = row_axes_; axis < rank_of(corner); ++axis) {
      const Slide& slide = slides_[axis - row_axes_];
      const int number = window[axis] - first[axis] / slide.stride;
      if (number < 0 || number >= slide.windows(last[axis] - first[axis] + 1)) return {};
      corner[axis] += number * slide.stride - slide.before();
    }
    std::vector<Tap> all;
    for_each_position(kernel_, [&, &box = found->second](const Position& offset) {
      Position at = corner;
      bool inside = true;
      for (int axis = row_axes_; axis < rank_of(at); ++axis) {
        at[axis] += offset[axis - row_axes_] * slides_[axis - row_axes_].dilation;
        inside = inside && at[axis] >= box.first[axis] && at[axis] <= box.last[axis];
      }
      all.push_back({offset, inside ? std::optional(at) : std::nullopt});
    });
    return all;
  }

 private:
  struct Box {
    Position first;
    Position last;
  };

  std::vector<Slide> slides_;
  int row_axes_;
  Sizes shape_;
  Sizes kernel_;
  std::map<Position, Box> boxes_;
};

/// Three settings for each axis from `first` on, of which the last two are stride and padding. In 1-D, causal follows.
inline std::vector<Slide> slides_of(const Call& call, int first, const Sizes& kernel = {}) {
  const int axes = (rank_of(call.statement.settings) - first) / 3;
  std::vector<Slide> slides;
  for (int axis = 0; axis < axes; ++axis) {
    const int at = first + 3 * axis;
    const int reach = call.setting(at, 1, 4);  // a convolution's dilation, or a pool's size
    slides.push_back({.size = kernel.empty() ? reach : kernel[axis],
                      .dilation = kernel.empty() ? 1 : reach,
                      .stride = call.setting(at + 1, 1, 4),
                      .padding = call.setting(at + 2, 0, kernel.empty() ? reach / 2 : 4),
                      .causal = axes == 1 && call.on(at + 3)});
  }
  return slides;
}

inline Results convolve(const Call& call) {
  const Array& x = call[0];
  const Array& weight = call[1];
  require_parameters(call);
  const int groups = call.setting(0, 1, 4);
  const int outputs = weight.shape[0];
  const int inputs = weight.shape[1];  // of each group
  const Windows windows(x, slides_of(call, 1, trailing(weight.shape, 2)));
  require(x.shape.back() == inputs * groups && outputs % groups == 0);
  require(call.operands() == 2 || call[2].shape == Sizes{outputs});
  return Array(windows.shape(outputs), [&](const Position& at) {
    const std::vector<Tap> taps = windows.taps(at);
    const int first_channel = at.back() / (outputs / groups) * inputs;
    Entries terms{call.operands() > 2 ? call[2].stretched(at) : 0};
    for (const Tap& tap : taps) {
      for (int channel = 0; channel < inputs; ++channel) {
        const Entry factor = weight[joined({at.back(), channel}, tap.in_kernel)];
        require(tap.in_input || std::isfinite(factor.value));  // whether padding is a live 0 is left open
        if (tap.in_input) terms.push_back(factor * x[joined(*tap.in_input, {first_channel + channel})]);
      }
    }
    return kept_if(!taps.empty(), total(live_only(terms)));
  });
}

inline Meaning pool(bool averages) {
  return [=](const Call& call) {
    const Array& x = call[0];
    const Windows windows(x, slides_of(call, 0));
    return Array(windows.shape(x.shape.back()), [&](const Position& at) {
      Entries seen;
      int zeros = 0;
      for (const Tap& tap : windows.taps(at)) {
        if (tap.in_input) seen.push_back(x[joined(*tap.in_input, {at.back()})]);
        if (!tap.in_input && averages) ++zeros;
      }
      seen = live_only(seen);
      require(!seen.empty() || zeros == 0);  // an average of nothing but holes and padding is left open
      if (seen.empty()) return Entry();
      return averages ? total(seen) / static_cast<double>(seen.size() + zeros) : largest(seen);
    });
  };
}

/// In 1-D. Settings: groups, dilation, stride, padding and output padding.
inline Results convolve_transposed(const Call& call) {
  const Array& x = call[0];
  const Array& weight = call[1];
  require_parameters(call);
  const int axis = x.rank() - 2;
  const int groups = call.setting(0, 1, 4);
  const Slide slide{weight.shape[2], call.setting(1, 1, 4), call.setting(2, 1, 4), call.setting(3, 0, 4), false};
  const auto length = [&](int steps) {
    return (steps - 1) * slide.stride - 2 * slide.padding + slide.span() + call.setting(4, 0, slide.stride - 1);
  };
  require(axis >= 0 && x.shape[axis] > 0 && length(x.shape[axis]) > 0 && x.shape.back() == weight.shape[0] &&
          weight.shape[0] % groups == 0);
  const Array steps = live_rows(x, axis + 1);
  return Array(joined(leading(x.shape, axis), {length(x.shape[axis]), weight.shape[1] * groups}),
               [&](const Position& at) {
                 Sizes live;
                 for (const int step : counting(x.shape[axis])) {
                   if (steps[with(at, axis, step)].is_true()) live.push_back(step);
                 }
                 const int own = live.empty() ? -1 : at[axis] - live.front() * slide.stride;
                 if (own < 0 || own >= length(live.back() - live.front() + 1)) return Entry();
                 Entries terms;
                 for_each_position({x.shape[axis], weight.shape[0] / groups, slide.size}, [&](const Position& term) {
                   const int channel = at.back() / weight.shape[1] * (weight.shape[0] / groups) + term[1];
                   if (term[0] * slide.stride - slide.padding + term[2] * slide.dilation == at[axis])
                     terms.push_back(x[joined(leading(at, axis), {term[0], channel})] *
                                     weight[{channel, at.back() % weight.shape[1], term[2]}]);
                 });
                 return total(live_only(terms));
               });
}

}  // namespace oracle::meaning

namespace oracle::draw {

/// Often a new one that is long enough for padding on both sides and holes.
inline Name sequences(Builder& b, int axes, bool spiked = false) {
  if (!spiked && b.one_in(2)) return b.real(axes + 1);
  Sizes positions = b.shape(b.below(2));
  for (int axis = 0; axis < axes; ++axis) positions.push_back(2 + b.below(axes == 1 ? 7 : 4));
  const Sizes shape = joined(positions, {b.size()});
  const Name live = b.new_flags(b.one_in(3) ? b.with_some_ones(shape) : positions);
  return b.masked_input({.shape = shape, .learned = true, .spiked = spiked}, live);
}

inline void add_causal(Builder& b, std::vector<int>& settings) {
  const bool causal = b.one_in(3);
  if (causal) settings.back() = 0;
  settings.push_back(causal ? 1 : 0);
}

inline void convolve(Builder& b, const std::string& op) {
  const int axes = b.one_in(3) ? 2 : 1;
  const bool spiked_input = b.one_in(8);
  const bool spiked_weight = b.one_in(8);
  const Name x = sequences(b, axes, spiked_input);
  const int channels = b.shape_of(x).back();
  const int groups = channels % 2 == 0 && b.one_in(3) ? 2 : 1;
  const int filters = b.one_in(3) ? b.one_of<int>({4, 5, 8, 9, 129}) : 1 + b.below(3);  // kernels differ by these
  Sizes weight{groups * filters, channels / groups};
  std::vector<int> settings{groups};
  for (int axis = 0; axis < axes; ++axis) {
    weight.push_back(1 + b.below(3));
    settings = joined(settings, {1 + b.below(2), b.one_of<int>({1, 1, 2, 3}), spiked_weight ? 0 : b.below(4)});
  }
  if (axes == 1) add_causal(b, settings);
  Names operands{x, b.input({.shape = weight, .learned = true, .spiked = spiked_weight})};
  if (b.one_in(2)) operands.push_back(b.parameter({weight[0]}));
  const Name result = b.emit({op, operands, settings});
  if (spiked_input || spiked_weight) b.emit({"keep_finite", {result}});
}

inline void pool(Builder& b, const std::string& op) {
  const int axes = b.one_in(3) ? 2 : 1;
  std::vector<int> settings;
  for (int axis = 0; axis < axes; ++axis) {
    const int size = 1 + b.below(4);
    settings = joined(settings, {size, 1 + b.below(3), b.below(size / 2 + 1)});
  }
  if (axes == 1) add_causal(b, settings);
  b.emit({op, {sequences(b, axes)}, settings});
}

inline void convolve_transposed(Builder& b, const std::string& op) {
  const Name x = b.real(2);
  const int channels = b.shape_of(x).back();
  require(channels > 0);
  const int stride = 1 + b.below(3);
  const Name weight = b.parameter({channels, 1 + b.below(2), 1 + b.below(3)});
  b.emit({op, {x, weight}, {b.one_in(2) ? 1 : channels, 1 + b.below(2), stride, b.below(2), b.below(stride)}});
}

}  // namespace oracle::draw
