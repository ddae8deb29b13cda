#pragma once

// A model with its compiled functions: it learns from batches, and predicts paths in the data's own coordinates.

#include "common/checkpoint.hpp"
#include "trajectory/batch.hpp"
#include "trajectory/spread.hpp"

namespace example::trajectory {

/// All that is needed to build a model again. It is stored in checkpoints.
struct Design : BatchSettings {
  bool probabilistic = false;

  sg::Metadata metadata() const {
    return {{"model", social ? "social" : "plain"},
            {"observe", std::to_string(window.observed)},
            {"predict", std::to_string(window.predicted)},
            {"unit", format("%.17g", unit)},
            {"probabilistic", probabilistic ? "1" : "0"}};
  }

  static Design from(const sg::Metadata& metadata) {
    const Window window{stored<Index>(metadata, "observe"), stored<Index>(metadata, "predict")};
    const auto unit = stored<double>(metadata, "unit");
    if (window.observed < 2 || window.predicted < 1 || std::max(window.observed, window.predicted) > kLongestWindow ||
        unit <= 0) {
      throw std::runtime_error("the checkpoint's window or unit is damaged");
    }
    return {{window, unit, stored_text(metadata, "model") == "social"}, stored<int>(metadata, "probabilistic") == 1};
  }
};

struct Prediction {
  const Scene* scene;
  const Track* person;
  std::vector<Point> path;
  std::function<std::vector<Point>(sg::Random&)> sample;  // of a probabilistic model; valid while it is being received
};

class Forecaster {
 public:
  const Design settings;
  const sg::Parameters<float> params;

  Forecaster(const Design& design, std::uint64_t seed, int threads)
      : settings(design),
        params(seed),
        loss_(
            [this](Real past, Flags seen, Real others, Flags near, Real future, Flags known) {
              const auto [positions, spread] = forecast(past, seen, others, near);
              const Real distance = distance_loss(positions, future, known);
              return std::pair{
                  spread_ ? distance + gaussian_loss(sg::masked(future - sg::stop_gradient(positions), known), spread)
                          : distance,
                  distance};
            },
            {.threads = threads}),
        paths_([this](Real past, Flags seen, Real others, Flags near) { return forecast(past, seen, others, near); },
               {.threads = threads}) {
    design.social ? void(social_.emplace(params, design.window.predicted))
                  : void(plain_.emplace(params, design.window.predicted));
    if (design.probabilistic) spread_.emplace(params / "spread");
  }
  Forecaster(const Forecaster&) = delete;
  Forecaster& operator=(const Forecaster&) = delete;

  /// Adds to the parameters' gradients, and returns the mean distance from the truth.
  double learn(const Batch& b) const {
    return loss_.backward(b.past, b.seen, b.neighbours, b.near, b.future, b.known).second.item() * settings.unit;
  }

  void predict(std::span<const Group> groups, const std::function<void(const Prediction&)>& receive) const {
    for (; !groups.empty(); groups = groups.subspan(std::min<std::size_t>(kScenesPerBatch, groups.size()))) {
      const auto part = groups.first(std::min<std::size_t>(kScenesPerBatch, groups.size()));
      const Batch batch(part, settings);
      const std::pair<Floats, Floats> result = paths_(batch.past, batch.seen, batch.neighbours, batch.near);
      for (Index row = 0; row < std::ssize(part); ++row) {
        for (Index column = 0; column < std::ssize(part[row].people); ++column) {
          // One draw serves all the steps of a sample, which makes it a smooth path.
          const auto path = [&](std::optional<Point> z) {
            std::vector<Point> points;
            for (Index step = 0; step < settings.window.predicted; ++step) {
              const Point mean{result.first(row, column, step, 0), result.first(row, column, step, 1)};
              points.push_back(batch.viewpoints[row * kPeoplePerScene + column].to_world(
                  z ? mean + deviation(&result.second(row, column, step, 0), *z) : mean));
            }
            return points;
          };
          receive({part[row].scene, part[row].people[column], path({}), [&](sg::Random& random) {
                     return path(Point{random.normal(), random.normal()});
                   }});
        }
      }
    }
  }

 private:
  /// The positions, and their spread if there is one.
  std::pair<Real, Real> forecast(const Real& past, const Flags& seen, const Real& others, const Flags& near) const {
    const Forecast ahead =
        social_ ? (*social_)(sg::masked(past, seen), others, near) : (*plain_)(sg::masked(past, seen));
    return {ahead.positions, spread_ ? (*spread_)(ahead) : sg::zeros<float>({0})};
  }

  std::optional<PlainModel> plain_;
  std::optional<SocialModel> social_;
  std::optional<SpreadHead> spread_;
  sg::Function<std::function<std::pair<Real, Real>(Real, Flags, Real, Flags, Real, Flags)>> loss_;
  sg::Function<std::function<std::pair<Real, Real>(Real, Flags, Real, Flags)>> paths_;
};

}  // namespace example::trajectory
