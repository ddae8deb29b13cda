// Backpropagates only through the real rows of a padded batch, and shows what that saves.

#include "common/svg.hpp"

namespace sg = skipgrad;

namespace padded_batch {

using example::Point;

/// The fastest of ten training steps, in milliseconds. The first also compiles the function.
double milliseconds(const std::function<void()>& step) {
  std::chrono::duration<double, std::milli> best = std::chrono::hours(1);
  for (int i = 0; i < 10; ++i) {
    const auto start = std::chrono::steady_clock::now();
    step();
    best = std::min<decltype(best)>(best, std::chrono::steady_clock::now() - start);
  }
  return best.count();
}

struct Curves {
  std::vector<Point> masked, unmasked;
};

void draw(const char* path, const Curves& times, const Curves& flops) {
  example::Svg svg(760, 330);
  const example::Pen masked{"masked", example::kBlue}, unmasked{"unmasked", example::kOrange, /*dashed=*/true};
  const auto chart = [&](double left, const char* title, const char* unit, const Curves& curves) {
    std::vector<Point> extent{{0, 0}};
    for (const auto& curve : {curves.masked, curves.unmasked}) extent.insert(extent.end(), curve.begin(), curve.end());
    const example::Chart axes(svg, {left, 0}, {380, 300}, extent, {title, "live rows (%)", unit}, false);
    axes.plot(curves.masked, masked);
    axes.plot(curves.unmasked, unmasked);
  };
  chart(0, "Time of a training step", "milliseconds", times);
  chart(380, "Work of a training step", "MFLOP", flops);
  svg.legend({290, 315}, {masked, unmasked});
  if (!(std::ofstream(path) << svg.finished() << std::flush)) throw std::runtime_error("cannot write the chart");
}

}  // namespace padded_batch

int main() try {
  sg::Parameters<float> params(/*seed=*/1);
  sg::Lstm lstm(params / "lstm", 16, 64);
  sg::Linear head(params / "head", 64, 1);
  // x: [rows, steps, 16]. y and live: [rows].
  const auto squared_errors = [&](sg::Var<float> x, sg::Var<float> y) {
    return sg::square(sg::squeeze(head(lstm(x).last[0].h), 1) - y);
  };

  // With a mask, the padding rows are never computed.
  const auto with_mask = [&](sg::Var<float> x, sg::Var<float> y, sg::Var<bool> live) {
    return sg::mean(squared_errors(sg::masked(x, live), y));
  };
  // Without one, every row is computed, and the padding's errors are multiplied by 0.
  const auto without_mask = [&](sg::Var<float> x, sg::Var<float> y, sg::Var<bool> live) {
    const auto weight = sg::cast<float>(live);
    return sg::sum(squared_errors(x, y) * weight) / sg::sum(weight);
  };
  const auto masked = sg::compile(with_mask, {.threads = 1});
  const auto unmasked = sg::compile(without_mask, {.threads = 1});

  sg::Random random(1);
  const auto x = sg::randn({200, 20, 16}, random);
  const auto y = sg::randn({200}, random);
  padded_batch::Curves times, flops;
  std::printf("live rows   masked ms   unmasked ms   masked MFLOP   unmasked MFLOP   same gradient\n");
  for (const int percent : {100, 75, 50, 25, 10}) {
    auto live = sg::Tensor<bool>::zeros({200});
    for (int row = 0; row < 200; ++row) live(row) = row % 100 < percent;
    // Adds a point to each of two curves, and returns one of the gradients.
    const auto measure = [&](const auto& step, auto& time_curve, auto& flop_curve) {
      const double ms = padded_batch::milliseconds([&] {
        params.clear_grads();
        step.backward(x, y, live);
      });
      time_curve.push_back({1.0 * percent, ms});
      flop_curve.push_back({1.0 * percent, 1e-6 * step.stats().flops});
      return *params.at("lstm.weight_ih_l0").grad();
    };
    const auto gradient = measure(masked, times.masked, flops.masked);
    const auto unmasked_gradient = measure(unmasked, times.unmasked, flops.unmasked);
    const bool same = sg::norm(gradient - unmasked_gradient).item() < 1e-4 * sg::norm(gradient).item();
    std::printf("%8d%% %11.2f %13.2f %14.1f %16.1f %15s\n", percent, times.masked.back().y, times.unmasked.back().y,
                flops.masked.back().y, flops.unmasked.back().y, same ? "yes" : "no");
  }
  padded_batch::draw("padded_batch.svg", times, flops);
  std::printf("The chart is in padded_batch.svg\n");
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
