#pragma once

// Convolution as a matrix product over patches, which are unfolded a block at a time and never leave the cache.

#include "skipgrad/ops/product.hpp"
#include "skipgrad/ops/row_kernel.hpp"
#include "skipgrad/ops/windows.hpp"

namespace skipgrad::detail {

class Convolution {
 public:
  Convolution(const Sliding& sliding, Index filters, DType dtype)
      : w_(sliding.windows), row_axes_(sliding.row_axes), filters_(filters), dtype_(dtype) {
    constexpr Index kMostWindows = 288;
    block_ = ceil_div(w_.count(), ceil_div(w_.count(), kMostWindows));
  }

  /// weight: [filters, taps * channels]. `x` is live on whole images.
  [[gnu::cold]] Value forward(Value x, Value weight, Value bias, const Shape& shape) const {
    const auto kernel = [c = *this]<class T>(T, const Call& call) {
      Lookahead ahead;
      c.for_each_block(call.rows, [&](Index image, Index first, Index count) {
        unfold(c.w_, call.in<T>(0) + image * c.w_.image_size(), first, count, call.scratch<T>());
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
      });
    };
    const auto gradient = [c = *this](Backward& back) {
      const Value g = fill_rows(back.cotangent, c.row_axes_);
      back.give(0, [&] { return c.input_gradient(g, back.input(2), back.input(0).shape()); });
      back.give(2, [&] { return c.weight_gradient(g, back.input(0), back.input(2)); });
      back.give(3, [&] { return back.cotangent; });
    };
    return emit(real_op(form("conv", "rwnw"), dtype_, kernel, gradient),
                {x, packed(weight, Stored::transposed), weight, bias}, shape, dtype_,
                x.live() & weight.live() & bias.live());
  }

 private:
  Form form(const char* name, const char* reads) const {
    return {.name = name,
            .row_axes = row_axes_,
            .reads = reads,
            .flops = 2 * w_.count() * w_.patch_size() * filters_,
            .scratch = patch_bytes()};
  }
  Index patch_bytes() const { return round_up(block_ * w_.patch_size() * bytes_of(dtype_), kAlignment); }
  Index result_offset(Index image, Index window) const { return (image * w_.count() + window) * filters_; }

  template <class F>
  void for_each_block(Index images, const F& f) const {
    for (Index image = 0; image < images; ++image) {
      for (Index first = 0; first < w_.count(); first += block_) f(image, first, std::min(block_, w_.count() - first));
    }
  }

  [[gnu::cold]] Value input_gradient(Value g, Value weight, const Shape& shape) const {
    const auto kernel = [c = *this]<class T>(T, const Call& call) {
      Lookahead ahead;
      c.for_each_block(call.rows, [&](Index image, Index first, Index count) {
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
        fold(c.w_, call.scratch<T>(), first, count, out);
      });
    };
    return emit(real_op(form("conv_input_gradient", "rw"), dtype_, kernel), {g, packed(weight, Stored::plain)}, shape,
                dtype_, g.live());
  }

  [[gnu::cold]] Value weight_gradient(Value g, Value x, Value weight) const {
    Form folding = form("conv_weight_gradient", "rr");
    folding.role = Role::fold;
    folding.scratch += outer_scratch_bytes(dtype_, w_.patch_size());
    folding.exact_rows = g.live();
    folding.inner_frame = g.frame();
    const auto kernel = [c = *this, flops = folding.flops]<class T>(T, const Call& call) {
      const Index width = c.w_.patch_size();
      zero_bytes(call.outputs[0], c.filters_ * width * Index{sizeof(T)});
      call.pool->split(c.filters_, kLanes<T>, static_cast<double>(call.rows * flops), [&](Range part, int worker) {
        T* patches = call.scratch<T>(worker);
        const OuterSide<T> side{patches, width, call.out<T>() + part.begin * width, true};
        Lookahead ahead;
        c.for_each_block(call.rows, [&](Index image, Index first, Index count) {
          unfold(c.w_, call.in<T>(1) + image * c.w_.image_size(), first, count, patches);
          const OuterProducts<T> products{.rows = count,
                                          .height = part.size(),
                                          .left = call.in<T>(0) + c.result_offset(image, first) + part.begin,
                                          .left_stride = c.filters_,
                                          .sides = {&side, 1}};
          call.heavy<T>().sum_outer_products(products, patches + c.patch_bytes() / Index{sizeof(T)}, ahead);
        });
      });
    };
    return emit(real_op(folding, dtype_, kernel), {g, x}, weight.shape(), dtype_, reaches(g, weight), weight.frame());
  }

  Windows w_;
  int row_axes_;
  Index filters_;
  DType dtype_;
  Index block_;  // windows
};

/// weight: PyTorch's [filters, channels / groups, kernel...]. `bias` may be absent.
[[gnu::cold]] inline Value convolve(const char* op, Value x, Value weight, Value bias, Size2d stride, Size2d padding,
                                    Size2d dilation, Index groups) {
  const Shape& kernel = weight.shape();
  const Index filters = kernel[0];
  const Sliding sliding(op, x.shape(), kernel.rank() - 2, {kernel[-2], kernel[-1]}, stride, padding, dilation);
  if (x.shape()[-1] != kernel[1] * groups)
    fail(op,
         {"the input is ", x.shape(), ", but the layer takes ", kernel[1] * groups, " channels. Channels go last."});
  if (!bias) bias = full(x.dtype(), {filters}, 0);
  if (groups > 1) {
    List<Value> parts;
    for (Index i = 0, each = filters / groups; i < groups; ++i) {
      parts.push_back(convolve(op, slice(x, x.rank() - 1, i * kernel[1], kernel[1]), slice(weight, 0, i * each, each),
                               slice(bias, 0, i * each, each), stride, padding, dilation, 1));
    }
    return concat(parts, -1);
  }
  const Value by_taps =
      reshape(permute(weight, sliding.axes == 2 ? List{0, 2, 3, 1} : List{0, 2, 1}), {filters, kernel.from(1).size()});
  const Value y = Convolution(sliding, filters, x.dtype())
                      .forward(fill_rows(x, sliding.row_axes), by_taps, bias, sliding.result_shape(x.shape(), filters));
  return restrict(y, sliding.result_mask(live_rows(x, x.rank() - 1)));
}

}  // namespace skipgrad::detail
