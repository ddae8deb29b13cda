#include <skipgrad/signal.hpp>

#include "support/support.hpp"

namespace signals {
namespace {

/// The real parts, and then the imaginary ones, by the definition.
std::vector<double> slow_transform(const std::vector<double>& x) {
  const Index bins = std::ssize(x) / 2 + 1;
  std::vector<double> parts(2 * bins);
  for (Index bin = 0; bin < bins; ++bin) {
    for (Index t = 0; t < std::ssize(x); ++t) {
      const double angle = -2 * std::numbers::pi * static_cast<double>(bin * t) / static_cast<double>(x.size());
      parts[bin] += x[t] * std::cos(angle);
      parts[bins + bin] += x[t] * std::sin(angle);
    }
  }
  return parts;
}

Real both_parts(const sg::Spectrum<double>& spectrum) { return sg::concat({spectrum.real, spectrum.imag}, -1); }

}  // namespace

TEST_CASE("rfft is the discrete Fourier transform at any size, and irfft undoes it", "[ops][signal]") {
  const Index size = GENERATE(1, 2, 3, 4, 6, 7, 16, 22, 400);
  const Doubles x = random_tensor({size}, 1);
  const auto [parts, back] = sg::compile([&](Real in) {
    return std::pair{both_parts(sg::rfft(in)), sg::irfft(sg::rfft(in), size)};
  })(x);
  check_close(parts, slow_transform({x.begin(), x.end()}));
  check_close(back, x);
  const Floats single = sg::compile([](Float in) { return sg::rfft(in).real; })(sg::cast<float>(x));
  check_close(single, std::vector(parts.begin(), parts.begin() + size / 2 + 1), 1e-5);
}

TEST_CASE("stft gives each padded signal the frames that it has alone", "[ops][signal]") {
  const bool center = GENERATE(false, true);
  const Index hop = GENERATE(2, 3);
  constexpr Index kFrame = 6;
  const Bools live = mask_from({"11111111111111", "11111111100000", "00000111111110", "00000000000000"});
  const Doubles x = poisoned(random_tensor({4, 14}, 1), live);
  const Doubles window = sg::hann_window<double>(4);
  const auto [parts, frames] = sg::compile([&](Real in, Flags flags) {
    const Real all = both_parts(sg::stft(sg::masked(in, flags), kFrame, sg::constant(window), {hop, center}));
    return std::pair{all, sg::mask_of(all, 2)};
  })(x, live);
  for (const auto [row, first, length] : {std::array<Index, 3>{0, 0, 14}, {1, 0, 9}, {2, 5, 8}, {3, 0, 0}}) {
    const Index count = length == 0 ? 0 : (center ? length : length - kFrame) / hop + 1;
    CHECK(std::count(&frames(row, 0), &frames(row, 0) + frames.shape()[1], true) == count);
    for (Index frame = 0; frame < count; ++frame) {
      std::vector<double> samples(kFrame);
      for (Index i = 1; i <= 4; ++i) {
        const Index at = std::abs(frame * hop + i - (center ? kFrame / 2 : 0));
        samples[i] = window(i - 1) * x(row, first + std::min(at, 2 * (length - 1) - at));
      }
      const double* const found = &parts(row, first / hop + frame, 0);
      check_close(std::vector(found, found + 8), slow_transform(samples));
    }
  }
}

TEST_CASE("the transforms' first and second derivatives match finite differences", "[ops][signal][gradients]") {
  const Index size = GENERATE(5, 6);
  const Bools live = mask_from({"111111111", "001101110", "000000000"});
  const sg::Parameters<double> params;
  const auto x = params.add("x", poisoned(random_tensor({3, 9}, 1), live));
  const auto window = params.add("window", random_tensor({size}, 2));
  const auto loss = sg::compile([&] {
    const auto spectrum = sg::stft(sg::masked(x, sg::constant(live)), size, window, {.hop_length = 2});
    return sg::sum(sg::sin(sg::irfft<double>({spectrum.abs(), spectrum.power()}, size)));
  });
  for (const int order : {1, 2}) {
    const sg::GradientCheck check = sg::gradient_check({.tolerance = 1e-5, .order = order}, loss, params);
    INFO(to_string(check));
    CHECK(check.passed);
  }
}

TEST_CASE("the work of stft follows the live samples, and a pinned one allocates nothing", "[ops][signal][cost]") {
  const auto step = sg::compile([](Float x, Flags live) {
    const Float power = sg::stft(sg::masked(x, live), 70, sg::constant(sg::hann_window(70))).power();
    return sg::sum(sg::matmul(power, sg::constant(sg::mel_filterbank(70, 8, 16000))));
  });
  const Floats x = random_tensor<float>({2, 4000}, 1);
  const auto work = [&](int length) {
    step.argument_gradients(x, sg::mask_from_lengths({length, length}, 4000));
    return step.stats();
  };
  const sg::Stats full = work(3999);
  CHECK(work(400).flops <= full.flops / 5);
  CHECK(work(400).bytes <= full.bytes / 4);

  const Bools live = Bools::ones({2, 4000});
  Floats total = Floats::scalar(0);
  sg::Pinned pinned = step.pin(x, live);
  const long before = allocations();
  pinned({x, live}, {total});
  CHECK(allocations() == before);
  CHECK(total == step(x, live));
}

TEST_CASE("mel filters are triangles between evenly spaced mels", "[signal]") {
  // 1 kHz is 1,000 mels on HTK's scale, and Slaney's is linear below it.
  const Doubles htk = sg::mel_filterbank<double>(16, 1, 16000, {.f_max = 700 * (std::pow(17.0 / 7, 2) - 1)});
  check_close(std::vector{htk(0, 0), htk(1, 0), htk(4, 0)}, {0, 1, 0});
  check_close(sg::mel_filterbank<double>(8, 1, 2000, {.slaney = true}), {0, 0.001, 0.002, 0.001, 0});
  CHECK_THROWS_WITH(sg::mel_filterbank(8, 1, 2000, {.f_max = 1500}), mentions("sample_rate / 2"));
  CHECK_THROWS_WITH(sg::compile([](Real x) { return sg::rfft(sg::masked(x, x > 0)); })(Doubles::ones({4})),
                    mentions("Use stft"));
}

}  // namespace signals
