#pragma once

// Convolution as a matrix product over patches, which are unfolded a block at a time and never leave the cache.

#include "skipgrad/ops/product.hpp"
#include "skipgrad/ops/row_kernel.hpp"
#include "skipgrad/ops/windows.hpp"

namespace skipgrad::detail {

class Convolution {
 public:
  Convolution(const Sliding& sliding, Index filters, DType dtype)
      : sliding_(sliding), w_(sliding.windows), row_axes_(sliding.row_axes), filters_(filters), dtype_(dtype) {
    constexpr Index kMostWindows = 288;
    block_ = ceil_div(w_.count(), ceil_div(w_.count(), kMostWindows));
  }

  /// weight: [filters, taps * channels]. `x` is live on whole images, with 0 outside of `given`.
  [[gnu::cold]] Value forward(Value x, Mask given, Value weight, Value bias) const {
    const Value flags = flags_for(x, given);
    const auto kernel = [c = *this, per_position = extent(flags.shape(), x.rank() - 1)]<class T>(T, const Call& call) {
      Lookahead ahead;
      c.for_each_block(call, 5, [&](const Windows& w, Index image, Index first, Index count) {
        unfold(w, call.in<T>(0) + image * c.w_.image_size(), first, count, call.scratch<T>());
        call.heavy<T>().multiply({.rows = count,
                                  .depth = c.w_.patch_size(),
                                  .columns = c.filters_,
                                  .left = call.scratch<T>(),
                                  .left_stride = c.w_.patch_size(),
                                  .right = call.in<T>(1),
                                  .start = call.in<T>(3),
                                  .out = call.out<T>() + c.result_offset(image, first),
                                  .out_stride = c.filters_},
                                 ahead);
        if (call.inputs[4] && !all_finite(c.dtype_, call.out<T>() + c.result_offset(image, first), count * c.filters_))
          c.sum_live_terms<T>(call, w, image, {first, first + count}, per_position);
      });
    };
    const auto gradient = [c = *this](Backward& back) {
      const Value g = fill_rows(back.cotangent, c.row_axes_);
      const Mask live = back.cotangent.live();
      back.give(
          0, [&] { return restrict(c.input_gradient(g, live, back.input(2)), c.sliding_.reached_by(back.cotangent)); });
      back.give(2, [&] { return c.weight_gradient(g, live, back.input(0), back.input(2)); });
      back.give(3, [&] { return back.cotangent; });
    };
    return emit(real_op(form("conv", given == x.live() ? "rwnwn" : "rwwwr"), dtype_, kernel, gradient),
                {x, packed(weight, Stored::transposed), weight, bias, flags, sliding_.starts()},
                sliding_.result_shape(filters_), dtype_, x.live() & weight.live() & bias.live());
  }

 private:
  /// `reads` is for the inputs before the last, which is Sliding::starts.
  Form form(const char* name, const std::string& reads) const {
    return {.name = name,
            .row_axes = row_axes_,
            .reads = reads + sliding_.starts_read(),
            .flops = 2 * w_.count() * w_.patch_size() * filters_,
            .scratch = patch_bytes(),
            .settings = sliding_.settings()};
  }

  Index patch_bytes() const { return round_up(block_ * w_.patch_size() * bytes_of(dtype_), kAlignment); }
  Index result_offset(Index image, Index window) const { return (image * w_.count() + window) * filters_; }

  /// `starts` is the input that holds Sliding::starts.
  template <class F>
  void for_each_block(const Call& call, int starts, const F& f) const {
    for (Index image = 0; image < call.rows; ++image) {
      const Windows w = w_.of_image(call.in<bool>(starts), image);
      for (Index first = 0; first < w_.count(); first += block_)
        f(w, image, first, std::min(block_, w_.count() - first));
    }
  }

  /// A hole that is read as 0 gives NaN opposite a weight that is not finite. This sums some windows again without it.
  template <class T>
  [[gnu::cold]] void sum_live_terms(const Call& call, const Windows& w, Index image, Range windows,
                                    Index flags_per_position) const {
    for (Index window = windows.begin; window < windows.end; ++window)
      std::copy_n(call.in<T>(3), filters_, call.out<T>() + result_offset(image, window));
    w.for_each_tap(0, w_.count(), [&](Index window, Index tap, Index at) {
      if (at < 0 || window < windows.begin || window >= windows.end) return;
      const Index position = image * w_.image_size() + at;
      const bool* live = call.in<bool>(4) + position / w_.channels * flags_per_position;
      T* out = call.out<T>() + result_offset(image, window);
      for (Index c = 0; c < w_.channels; ++c) {
        for (Index filter = 0; filter < filters_ && live[c % flags_per_position]; ++filter)
          out[filter] += call.in<T>(0)[position + c] * call.in<T>(2)[filter * w_.patch_size() + tap * w_.channels + c];
      }
    });
  }

  // The gradients' kernels read a dead entry of the cotangent as 0, which gives NaN opposite a factor that is not
  // finite. Then they start again, term by term. Their inputs are these, with Sliding::starts last.
  enum Input { kCotangent, kFactor, kLive, kWeight, kStarts };

  /// One flag for each entry of `g`, or for each position if that is enough.
  Value flags_for(Value g, Mask live) const {
    return live == g.live() ? node_of(kAll) : spread(live, g.shape().with(-1, extent(shape_of(live), g.rank() - 1)));
  }

  /// Calls `f(offset in the cotangent, in the weight, in the images)` for each term of an image's live results. The
  /// last is -1 in the padding.
  [[gnu::cold]] void for_each_live_term(const Call& call, Index image, Index flags_per_window,
                                        Callback<void(Index, Index, Index)> f) const {
    w_.of_image(call.in<bool>(kStarts), image).for_each_tap(0, w_.count(), [&](Index window, Index tap, Index at) {
      const bool* live = call.in<bool>(kLive) + (image * w_.count() + window) * flags_per_window;
      for (Index filter = 0; filter < filters_; ++filter) {
        for (Index c = 0; c < w_.channels && live[filter % flags_per_window]; ++c) {
          f(result_offset(image, window) + filter, filter * w_.patch_size() + tap * w_.channels + c,
            at < 0 ? -1 : image * w_.image_size() + at + c);
        }
      }
    });
  }

  [[gnu::cold]] Value input_gradient(Value g, Mask live, Value weight) const {
    const Value flags = flags_for(g, live);
    const auto kernel = [c = *this, per_window = extent(flags.shape(), g.rank() - 1)]<class T>(T, const Call& call) {
      Lookahead ahead;
      c.for_each_block(call, kStarts, [&](const Windows& w, Index image, Index first, Index count) {
        T* out = call.out<T>() + image * c.w_.image_size();
        if (first == 0) zero_bytes(out, c.w_.image_size() * Index{sizeof(T)});
        call.heavy<T>().multiply({.rows = count,
                                  .depth = c.filters_,
                                  .columns = c.w_.patch_size(),
                                  .left = call.in<T>(0) + c.result_offset(image, first),
                                  .left_stride = c.filters_,
                                  .right = call.in<T>(1),
                                  .out = call.scratch<T>(),
                                  .out_stride = c.w_.patch_size()},
                                 ahead);
        fold(w, call.scratch<T>(), first, count, out);
        if (first + count < w.count() || !call.inputs[kLive] || all_finite(c.dtype_, out, w.image_size())) return;
        zero_bytes(out, w.image_size() * Index{sizeof(T)});
        c.for_each_live_term(call, image, per_window, [&](Index result, Index tap, Index at) {
          if (at >= 0) call.out<T>()[at] += call.in<T>(kCotangent)[result] * call.in<T>(kWeight)[tap];
        });
      });
    };
    return emit(real_op(form("conv_input_gradient", live == g.live() ? "rwnn" : "rwrw"), dtype_, kernel),
                {g, packed(weight, Stored::plain), flags, weight, sliding_.starts()}, sliding_.input, dtype_, g.live());
  }

  [[gnu::cold]] Value weight_gradient(Value g, Mask live, Value x, Value weight) const {
    const Value flags = flags_for(g, live);
    Form folding = form("conv_weight_gradient", live == g.live() ? "rrnn" : "rrrn");
    folding.role = Role::fold;
    folding.scratch += outer_scratch_bytes(dtype_, w_.patch_size());
    folding.exact_rows = g.live();
    folding.inner_frame = g.frame();
    const auto kernel = [c = *this, flops = folding.flops, per_window = extent(flags.shape(), g.rank() - 1)]<class T>(
                            T, const Call& call) {
      const Index width = c.w_.patch_size();
      zero_bytes(call.outputs[0], c.filters_ * width * Index{sizeof(T)});
      call.pool->split(c.filters_, kLanes<T>, static_cast<double>(call.rows * flops), [&](Range part, int worker) {
        T* patches = call.scratch<T>(worker);
        const OuterSide<T> side{patches, width, call.out<T>() + part.begin * width, true};
        Lookahead ahead;
        c.for_each_block(call, kStarts, [&](const Windows& w, Index image, Index first, Index count) {
          unfold(w, call.in<T>(1) + image * c.w_.image_size(), first, count, patches);
          const OuterProducts<T> products{.rows = count,
                                          .height = part.size(),
                                          .left = call.in<T>(0) + c.result_offset(image, first) + part.begin,
                                          .left_stride = c.filters_,
                                          .sides = {&side, 1}};
          call.heavy<T>().sum_outer_products(products, patches + c.patch_bytes() / Index{sizeof(T)}, ahead);
        });
      });
      if (!call.inputs[kLive] || all_finite(c.dtype_, call.outputs[0], c.filters_ * width)) return;
      zero_bytes(call.outputs[0], c.filters_ * width * Index{sizeof(T)});
      for (Index image = 0; image < call.rows; ++image) {
        c.for_each_live_term(call, image, per_window, [&](Index result, Index tap, Index at) {
          call.out<T>()[tap] += call.in<T>(kCotangent)[result] * (at < 0 ? 0 : call.in<T>(kFactor)[at]);
        });
      }
    };
    return emit(real_op(folding, dtype_, kernel), {g, x, flags, weight, sliding_.starts()}, weight.shape(), dtype_,
                reaches(g, weight), weight.frame());
  }

  Sliding sliding_;
  Windows w_;
  int row_axes_;
  Index filters_;
  DType dtype_;
  Index block_;  // windows
};

/// weight: PyTorch's [filters, channels / groups, kernel...]. `bias` may be absent. `given` is the mask that `x` had
/// before any of it was filled with 0.
[[gnu::cold]] inline Value convolve(const char* op, Value x, Value weight, Value bias, const WindowSizes& sizes,
                                    Index groups, std::optional<Mask> given = {}) {
  const Shape& kernel = weight.shape();
  const Index filters = kernel[0];
  const Sliding sliding(op, x, kernel.rank() - 2, sizes);
  if (x.shape()[-1] != kernel[1] * groups)
    fail(op,
         {"the input is ", x.shape(), ", but the layer takes ", kernel[1] * groups, " channels. Channels go last."});
  if (!bias) bias = full(x.dtype(), {filters}, 0);
  if (groups > 1) {
    const Value filled = fill_rows(x, x.rank() - 1);  // so that every group sees the same sequence
    List<Value> parts;
    for (Index i = 0, each = filters / groups; i < groups; ++i) {
      const auto group = [&](Value all) { return slice(all, x.rank() - 1, i * kernel[1], kernel[1]); };
      parts.push_back(convolve(op, group(filled), slice(weight, 0, i * each, each), slice(bias, 0, i * each, each),
                               sizes, 1, group(x).live()));
    }
    return concat(parts, -1);
  }
  const Value by_taps =
      reshape(permute(weight, sliding.axes == 2 ? List{0, 2, 3, 1} : List{0, 2, 1}), {filters, kernel.from(1).size()});
  const Value y = Convolution(sliding, filters, x.dtype())
                      .forward(fill_rows(x, sliding.row_axes), given.value_or(x.live()), by_taps, bias);
  return narrow(y, sliding.live_windows() & weight.live() & bias.live());
}

}  // namespace skipgrad::detail
