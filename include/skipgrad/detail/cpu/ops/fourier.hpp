#pragma once

// The kernels of the Fourier transform, and of a signal's frames.

#include "skipgrad/detail/cpu/ops/kernel.hpp"
#include "skipgrad/detail/primitives/window/fourier.hpp"

namespace skipgrad::detail {

struct FourierKernel {
  Fourier op;
  const Transform* routine;

  explicit FourierKernel(Value result) : op(result.as<Fourier>()), routine(&code_at<Transform>(op.routine)) {}

  Cost cost(Value /*result*/) const {
    const auto flops = static_cast<Index>(2.5 * static_cast<double>(op.size) * std::log2(op.size));
    return {.flops = flops, .effort = 20 * flops};  // its arithmetic is scalar
  }

  void run(const Call& call) const { (*routine)(op.is_adjoint, call.rows, call.inputs[0], call.outputs[0]); }
};
FourierKernel kernel_for(const Fourier&);

/// Calls `f(place in the frame, sample, count)` for each run of a frame's samples. What a short signal cannot reflect
/// is left out.
template <class F>
void for_each_sample_run(const Framing& op, const int* extent, Index frame, const F& f) {
  const Index first = extent[0];
  const Index length = extent[1];
  const Index start = (frame - first / op.hop) * op.hop - op.before;
  const Range inside{std::clamp<Index>(-start, 0, op.size), std::clamp<Index>(length - start, 0, op.size)};
  if (inside.size() > 0) f(inside.begin, first + start + inside.begin, inside.size());
  for (const Range outside : {Range{0, inside.begin}, Range{inside.end, op.size}}) {
    for (Index i = outside.begin; i < outside.end; ++i) {
      const Index mirrored = start + i < 0 ? -(start + i) : 2 * (length - 1) - (start + i);
      if (mirrored >= 0 && mirrored < length) f(i, first + mirrored, 1);
    }
  }
}

struct FramesKernel : Frames {
  static Execution execution(Value result) { return {.lookup_groups = groups_on(result, result.rank() - 2)}; }

  template <class T>
  void run(const Call& call) const {
    constexpr Index kSize = sizeof(T);
    const Index frames = (*call.out_row().shape)[-2];
    const Index samples = (*call.in_row(1).shape)[-1];
    zero_bytes(call.outputs[0], call.rows * call.out_row().bytes);
    call.for_each_row([&](Index own, Index step, Index row) {
      std::array<int, 2> extent{};
      call.lookups[0].read(step, row / frames * Index{sizeof(extent)}, sizeof(extent),
                           reinterpret_cast<std::byte*>(extent.data()));
      for_each_sample_run(*this, extent.data(), row % frames, [&](Index place, Index sample, Index count) {
        call.lookups[1].read(step, (row / frames * samples + sample) * kSize, count * kSize,
                             call.outputs[0] + (own * size + place) * kSize);
      });
    });
  }
};
FramesKernel kernel_for(const Frames&);

struct OverlapAddKernel : OverlapAdd {
  Cost cost(Value result) const { return {.effort = 4 * row_size(result, 2) * size}; }
  static Execution execution(Value result) { return {.lookup_groups = each_row_alone(result)}; }

  template <class T>
  void run(const Call& call) const {
    const Index frames = call.in_row(2).size;
    zero_bytes(call.outputs[0], call.rows * call.out_row().bytes);
    call.for_each_row([&](Index own, Index step, Index row) {
      T* const signal = call.out<T>() + own * call.out_row().size;
      for (Index frame = 0; frame < frames; ++frame) {
        if (!call.in<bool>(2)[own * frames + frame]) continue;
        const auto* const from =
            reinterpret_cast<const T*>(call.lookups[1].find(step, (row * frames + frame) * size * Index{sizeof(T)}));
        if (!from) continue;
        for_each_sample_run(*this, call.in<int>(0) + 2 * own, frame, [&](Index place, Index sample, Index count) {
          for (Index i = 0; i < count; ++i) signal[sample + i] += from[place + i];
        });
      }
    });
  }
};
OverlapAddKernel kernel_for(const OverlapAdd&);

}  // namespace skipgrad::detail
