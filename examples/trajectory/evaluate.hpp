#pragma once

#include "trajectory/forecaster.hpp"

namespace example::trajectory {

/// The mean distance from the truth over a window, and the distance at its end.
struct Errors {
  double ade = 0;
  double fde = 0;

  void add(const Errors& other, double weight) {
    ade += weight * other.ade;
    fde += weight * other.fde;
  }
};

inline Errors errors_of(std::span<const Point> path, std::span<const Sighting> truth) {
  Errors errors;
  for (std::size_t i = 0; i < path.size(); ++i) {
    errors.fde = (path[i] - truth[i].at).length();
    errors.ade += errors.fde / static_cast<double>(path.size());
  }
  return errors;
}

inline std::vector<Point> constant_velocity(std::span<const Sighting> past, Index steps) {
  const Point velocity = velocity_between(past[past.size() - 2], past.back());
  std::vector<Point> path;
  for (Index step = 1; step <= steps; ++step) path.push_back(past.back().at + velocity * static_cast<double>(step));
  return path;
}

/// Means over windows; NaN if there are none.
struct Score {
  Index windows = 0;
  Errors model;
  Errors baseline;
  Errors best_sample;  // each person's smallest ADE, and smallest FDE, among their samples

  void add(const Score& other, double weight) {
    windows += other.windows;
    model.add(other.model, weight);
    baseline.add(other.baseline, weight);
    best_sample.add(other.best_sample, weight);
  }
};

/// Scores one prediction for each complete window.
inline Score evaluate(const Forecaster& forecaster, const std::vector<Scene>& scenes, int samples = 0,
                      std::uint64_t seed = 0) {
  const Window window = forecaster.settings.window;
  sg::Random random(seed);
  Score total;
  forecaster.predict(groups_of(scenes, window, is_complete), [&](const Prediction& p) {
    const auto truth = future_of(*p.person, p.scene->now, window);
    Errors best{HUGE_VAL, HUGE_VAL};
    for (int i = 0; i < samples; ++i) {
      const Errors errors = errors_of(p.sample(random), truth);
      best = {std::min(best.ade, errors.ade), std::min(best.fde, errors.fde)};
    }
    total.add({1, errors_of(p.path, truth),
               errors_of(constant_velocity(past_of(*p.person, p.scene->now, window), window.predicted), truth), best},
              1);
  });
  Score mean;
  mean.add(total, total.windows > 0 ? 1 / static_cast<double>(total.windows) : NAN);
  return mean;
}

}  // namespace example::trajectory
