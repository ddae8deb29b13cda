#pragma once

// A model with its compiled functions: it learns from batches, and predicts paths in the data's own coordinates.

#include "trajectory/batch.hpp"
#include "trajectory/model.hpp"

namespace example::trajectory {

struct Prediction {
  const Scene* scene;
  const Track* person;
  std::vector<Point> path;
};

class Forecaster {
 public:
  const BatchSettings settings;
  const sg::Parameters<float> params;

  Forecaster(const BatchSettings& batches, std::uint64_t seed, int threads)
      : settings(batches),
        params(seed),
        model_(params, settings.window.predicted),
        loss_([this](Real past, Flags seen, Real future, Flags known) { return distance_loss(model_(sg::masked(past, seen)), future, known); }, {.threads = threads}),
        paths_([this](Real past, Flags seen) { return model_(sg::masked(past, seen)); }, {.threads = threads}) {}
  Forecaster(const Forecaster&) = delete;
  Forecaster& operator=(const Forecaster&) = delete;

  /// Adds to the parameters' gradients, and returns the loss.
  double learn(const Batch& batch) const { return loss_.backward(batch.past, batch.seen, batch.future, batch.known).item() * settings.unit; }

  void predict(std::span<const Group> groups, const std::function<void(const Prediction&)>& receive) const {
    for (; !groups.empty(); groups = groups.subspan(std::min<std::size_t>(kScenesPerBatch, groups.size()))) {
      const auto part = groups.first(std::min<std::size_t>(kScenesPerBatch, groups.size()));
      const Batch batch(part, settings);
      const Floats paths = paths_(batch.past, batch.seen);
      for (Index row = 0; row < std::ssize(part); ++row) {
        for (Index column = 0; column < std::ssize(part[row].people); ++column) {
          Prediction prediction{part[row].scene, part[row].people[column], {}};
          for (Index step = 0; step < settings.window.predicted; ++step) {
            prediction.path.push_back(batch.viewpoints[row * kPeoplePerScene + column].to_world({paths(row, column, step, 0), paths(row, column, step, 1)}));
          }
          receive(prediction);
        }
      }
    }
  }

 private:
  PlainModel model_;
  sg::Function<std::function<Real(Real, Flags, Real, Flags)>> loss_;
  sg::Function<std::function<Real(Real, Flags)>> paths_;
};

}  // namespace example::trajectory
