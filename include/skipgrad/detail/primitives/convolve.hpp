#pragma once

// Convolution as a matrix product over patches, which are unfolded a block at a time and never leave the cache.
//
// Its kernels read a dead entry as 0, which gives NaN opposite a factor that is not finite. Then they start again, term
// by term.

#include "skipgrad/detail/kernels/windows.hpp"
#include "skipgrad/detail/primitives/outer.hpp"
#include "skipgrad/detail/primitives/slice.hpp"
#include "skipgrad/detail/primitives/windows.hpp"

namespace skipgrad::detail {

struct Convolution {
  enum Input { kRows, kFactor, kLive, kWeight, kStarts, kBias };

  Sliding sliding;
  Index filters;

  /// The windows that are unfolded at a time.
  Index block() const {
    constexpr Index kMostWindows = 288;
    return ceil_div(sliding.windows.count(), ceil_div(sliding.windows.count(), kMostWindows));
  }

  Index patch_bytes(DType dtype) const {
    return round_up(block() * sliding.windows.patch_size() * bytes_of(dtype), kAlignment);
  }
  Index result_offset(Index image, Index window) const { return (image * sliding.windows.count() + window) * filters; }

  std::string describe() const { return describe_windows(sliding.windows); }
  Cost cost(Value /*result*/) const {
    return {.flops = 2 * sliding.windows.count() * sliding.windows.patch_size() * filters};
  }
  Execution execution(Value result) const { return {.scratch = patch_bytes(result.dtype())}; }

  /// The operands before the bias. `rows` is live on whole images, with 0 outside of `live`; only if that hides any
  /// does a kernel read the flags, one for each entry or position, and the plain weight.
  Operands operands(Value rows, Operand factor, Mask live, Value weight) const {
    if (live == rows.live()) return {rows, factor, unread(value_of(kAll)), unread(weight), sliding.starts()};
    const Value flags = spread(live, rows.shape().with(-1, extent(shape_of(live), rows.rank() - 1)));
    return {rows, factor, flags, is_panels(factor.read) ? whole(weight) : unread(weight), sliding.starts()};
  }

  template <class F>
  void for_each_block(const Call& call, const F& f) const {
    for (Index image = 0, most = block(); image < call.rows; ++image) {
      const Windows w = sliding.windows.of_image(call.in<bool>(kStarts), image);
      for (Index first = 0; first < w.count(); first += most) f(w, image, first, std::min(most, w.count() - first));
    }
  }

  /// Calls `f(offset in the cotangent, in the weight, in the images)` for each term of an image's live results. The
  /// last is -1 in the padding.
  SKIPGRAD_NOINLINE void for_each_live_term(const Call& call, Index image,
                                            Callback<void(Index, Index, Index)> f) const {
    const Windows w = sliding.windows.of_image(call.in<bool>(kStarts), image);
    const Index flags_per_window = call.in_row(kLive).size / w.count();
    w.for_each_tap(0, w.count(), [&](Index window, Index tap, Index at) {
      const bool* live = call.in<bool>(kLive) + (image * w.count() + window) * flags_per_window;
      for (Index filter = 0; filter < filters; ++filter) {
        for (Index c = 0; c < w.channels && live[filter % flags_per_window]; ++c) {
          f(result_offset(image, window) + filter, filter * w.patch_size() + tap * w.channels + c,
            at < 0 ? -1 : image * w.image_size() + at + c);
        }
      }
    });
  }
};

struct ConvInputGradient : Convolution {
  static constexpr const char* kName = "conv_input_gradient";

  template <class T>
  void run(const Call& call) const {
    Lookahead ahead;
    for_each_block(call, [&](const Windows& w, Index image, Index first, Index count) {
      T* out = call.out<T>() + image * w.image_size();
      if (first == 0) zero_bytes(out, w.image_size() * Index{sizeof(T)});
      call.heavy<T>().multiply({.rows = count,
                                .depth = filters,
                                .columns = w.patch_size(),
                                .left = call.in<T>(0) + result_offset(image, first),
                                .left_stride = filters,
                                .right = call.in<T>(1),
                                .out = call.scratch<T>(),
                                .out_stride = w.patch_size()},
                               ahead);
      kernel::fold<T>(w, call.scratch<T>(), first, count, out);
      if (first + count < w.count() || !call.inputs[kLive] || all_finite(dtype_of<T>, out, w.image_size())) return;
      zero_bytes(out, w.image_size() * Index{sizeof(T)});
      for_each_live_term(call, image, [&](Index result, Index tap, Index at) {
        if (at >= 0) call.out<T>()[at] += call.in<T>(kRows)[result] * call.in<T>(kWeight)[tap];
      });
    });
  }
};

struct ConvWeightGradient : Convolution {
  static constexpr const char* kName = "conv_weight_gradient";
  static constexpr Traits kTraits{.role = Role::fold};

  Execution execution(Value result) const {
    return {.scratch = patch_bytes(result.dtype()) + outer_scratch_bytes(result.dtype(), sliding.windows.patch_size())};
  }

  template <class T>
  void run(const Call& call) const {
    const Index width = sliding.windows.patch_size();
    zero_bytes(call.outputs[0], filters * width * Index{sizeof(T)});
    call.pool->split(
        filters, kernel::panel_sizes<T>().lanes,
        static_cast<double>(2 * call.rows * sliding.windows.count() * call.out_row().size),
        [&](Range part, int worker) {
          T* patches = call.scratch<T>(worker);
          const OuterSide<T> side{patches, width, call.out<T>() + part.begin * width, true};
          Lookahead ahead;
          for_each_block(call, [&](const Windows& w, Index image, Index first, Index count) {
            kernel::unfold<T>(w, call.in<T>(1) + image * w.image_size(), first, count, patches);
            const OuterProducts<T> products{.rows = count,
                                            .height = part.size(),
                                            .left = call.in<T>(0) + result_offset(image, first) + part.begin,
                                            .left_stride = filters,
                                            .sides = {&side, 1}};
            call.heavy<T>().sum_outer_products(products, patches + patch_bytes(dtype_of<T>) / Index{sizeof(T)}, ahead);
          });
        });
    if (!call.inputs[kLive] || all_finite(dtype_of<T>, call.outputs[0], filters * width)) return;
    zero_bytes(call.outputs[0], filters * width * Index{sizeof(T)});
    for (Index image = 0; image < call.rows; ++image) {
      for_each_live_term(call, image, [&](Index result, Index tap, Index at) {
        call.out<T>()[tap] += call.in<T>(kRows)[result] * (at < 0 ? 0 : call.in<T>(kFactor)[at]);
      });
    }
  }
};

/// The weight is [filters, taps * channels].
struct Convolve : Convolution {
  static constexpr const char* kName = "conv";

  template <class T>
  void run(const Call& call) const {
    Lookahead ahead;
    for_each_block(call, [&](const Windows& w, Index image, Index first, Index count) {
      T* out = call.out<T>() + result_offset(image, first);
      kernel::unfold<T>(w, call.in<T>(kRows) + image * w.image_size(), first, count, call.scratch<T>());
      call.heavy<T>().multiply({.rows = count,
                                .depth = w.patch_size(),
                                .columns = filters,
                                .left = call.scratch<T>(),
                                .left_stride = w.patch_size(),
                                .right = call.in<T>(kFactor),
                                .start = call.in<T>(kBias),
                                .out = out,
                                .out_stride = filters},
                               ahead);
      if (call.inputs[kLive] && !all_finite(dtype_of<T>, out, count * filters))
        sum_live_terms<T>(call, w, image, {first, first + count});
    });
  }

  template <class T>
  SKIPGRAD_NOINLINE void sum_live_terms(const Call& call, const Windows& w, Index image, Range windows) const {
    const Index flags_per_position = call.in_row(kLive).size / w.positions();
    for (Index window = windows.begin; window < windows.end; ++window)
      std::copy_n(call.in<T>(kBias), filters, call.out<T>() + result_offset(image, window));
    w.for_each_tap(0, w.count(), [&](Index window, Index tap, Index at) {
      if (at < 0 || window < windows.begin || window >= windows.end) return;
      const Index position = image * w.image_size() + at;
      const bool* live = call.in<bool>(kLive) + position / w.channels * flags_per_position;
      T* out = call.out<T>() + result_offset(image, window);
      for (Index c = 0; c < w.channels; ++c) {
        for (Index filter = 0; filter < filters && live[c % flags_per_position]; ++filter)
          out[filter] +=
              call.in<T>(kRows)[position + c] * call.in<T>(kWeight)[filter * w.patch_size() + tap * w.channels + c];
      }
    });
  }

  SKIPGRAD_COLD void gradient(Backward& back) const {
    const Value g = fill_rows(back.cotangent, sliding.row_axes);
    const Mask live = back.cotangent.live();
    const Value weight = back.input(kFactor);
    back.give(kRows, [&] {
      const Value images = emit(ConvInputGradient{*this}, back.input(kRows).type(),
                                {.operands = operands(g, as_panels(weight, Stored::plain), live, weight),
                                 .live = g.live(),
                                 .row_axes = sliding.row_axes});
      return restrict(images, sliding.reached_by(back.cotangent));
    });
    back.give(kFactor, [&] {
      return emit(ConvWeightGradient{*this}, weight.type(),
                  {.operands = operands(g, back.input(kRows), live, weight),
                   .live = reaches(g, weight),
                   .row_axes = sliding.row_axes,
                   .frame = weight.frame(),
                   .exact_rows = g.live(),
                   .inner_frame = g.frame()});
    });
    back.gradients[kBias] = back.cotangent;
  }
};

/// weight: PyTorch's [filters, channels / groups, kernel...]. `bias` may be absent. `given` is the mask that `x` had
/// before any of it was filled with 0.
SKIPGRAD_FUNC Value convolve(const char* op, Value x, Value weight, Value bias, const WindowSizes& sizes, Index groups,
                             std::optional<Mask> given = {}) {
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
  const Convolve convolution{{sliding, filters}};
  const Value images = fill_rows(x, sliding.row_axes);
  Operands operands =
      convolution.operands(images, as_panels(by_taps, Stored::transposed), given.value_or(x.live()), by_taps);
  operands.push_back(whole(bias));
  const Value y =
      emit(convolution, {sliding.result_shape(filters), x.dtype()},
           {.operands = operands, .live = images.live() & by_taps.live() & bias.live(), .row_axes = sliding.row_axes});
  return narrow(y, sliding.live_windows() & weight.live() & bias.live());
}

}  // namespace skipgrad::detail
