#pragma once

// A model with its compiled functions: it learns from batches, and predicts paths in the data's own coordinates.

#include "common/checkpoint.hpp"
#include "trajectory/batch.hpp"
#include "trajectory/modes.hpp"
#include "trajectory/spread.hpp"

namespace example::trajectory {

inline constexpr Index kMostModes = 1000;

/// All that is needed to build a model again. It is stored in checkpoints.
struct Design : BatchSettings {
  bool probabilistic = false;
  Index modes = 0;

  sg::Metadata metadata() const {
    return {{"model", social ? "social" : "plain"},        {"observe", std::to_string(window.observed)},
            {"predict", std::to_string(window.predicted)}, {"unit", format("%.17g", unit)},
            {"probabilistic", probabilistic ? "1" : "0"},  {"modes", std::to_string(modes)}};
  }

  static Design from(const sg::Metadata& metadata) {
    const Window window{stored<Index>(metadata, "observe"), stored<Index>(metadata, "predict")};
    const auto unit = stored<double>(metadata, "unit");
    const Index modes = metadata.contains("modes") ? stored<Index>(metadata, "modes") : 0;
    if (window.observed < 2 || window.predicted < 1 || std::max(window.observed, window.predicted) > kLongestWindow ||
        unit <= 0 || modes > kMostModes) {
      throw std::runtime_error("the checkpoint's window, unit or modes are damaged");
    }
    return {
        {window, unit, stored_text(metadata, "model") == "social"}, stored<int>(metadata, "probabilistic") == 1, modes};
  }
};

using Path = std::vector<Point>;

struct Mode {
  Path path;
  double probability;
};

struct Prediction {
  const Scene* scene;
  const Track* person;
  Path path;                  // the single prediction
  std::vector<Mode> modes{};  // the most probable first
  // Of a Gaussian around each position: how it moves with each of two standard normal numbers.
  std::vector<std::array<Point, 2>> spread{};

  const Path& most_probable() const { return modes.empty() ? path : modes[0].path; }

  /// One draw serves all the steps, which makes it a smooth path.
  Path sample(sg::Random& random) const {
    const Point z{random.normal(), random.normal()};
    Path drawn = path;
    for (std::size_t i = 0; i < spread.size(); ++i) drawn[i] = drawn[i] + spread[i][0] * z.x + spread[i][1] * z.y;
    return drawn;
  }
};

class Forecaster {
 public:
  const Design settings;
  const sg::Parameters<float> params;

  Forecaster(const Design& design, std::uint64_t seed, int threads, sg::Precision precision = {})
      : settings(design),
        params(seed),
        loss_(
            [this](Real past, Flags seen, Real others, Flags nearby, Real future, Flags known) {
              const auto [positions, spread, paths, scores] = forecast(past, seen, others, nearby);
              const Real distance = distance_loss(positions, future, known);
              Real loss = distance;
              if (spread_) loss += gaussian_loss(sg::masked(future - sg::stop_gradient(positions), known), spread);
              if (modes_) loss += winners_loss({paths, scores}, future, known);
              return std::pair{loss, distance};
            },
            {.threads = threads, .precision = precision}),
        paths_(
            [this](Real past, Flags seen, Real others, Flags nearby) { return forecast(past, seen, others, nearby); },
            {.threads = threads, .precision = precision}) {
    if (design.social) {
      social_.emplace(params, design.window.predicted);
    } else {
      plain_.emplace(params, design.window.predicted);
    }
    if (design.probabilistic) spread_.emplace(params / "spread");
    if (design.modes > 0) modes_.emplace(params / "modes", design.modes, design.window.predicted);
  }
  Forecaster(const Forecaster&) = delete;
  Forecaster& operator=(const Forecaster&) = delete;

  /// Adds to the parameters' gradients, and returns the mean distance from the truth.
  double learn(const Batch& b) const {
    return loss_.backward(b.past, b.seen, b.neighbours, b.nearby, b.future, b.known).second.item() * settings.unit;
  }

  void predict(std::span<const Group> groups, const std::function<void(const Prediction&)>& receive) const {
    for (; !groups.empty(); groups = groups.subspan(std::min<std::size_t>(kScenesPerBatch, groups.size()))) {
      const auto part = groups.first(std::min<std::size_t>(kScenesPerBatch, groups.size()));
      const Batch batch(part, settings);
      const auto results = paths_(batch.past, batch.seen, batch.neighbours, batch.nearby);
      for (Index row = 0; row < std::ssize(part); ++row) {
        for (Index column = 0; column < std::ssize(part[row].people); ++column) {
          const Index slot = row * kPeoplePerScene + column;
          receive(in_world({part[row].scene, part[row].people[column], {}}, results, slot, batch.viewpoints[slot]));
        }
      }
    }
  }

  /// The positions, their spread, and the modes' paths and scores. What the model lacks is empty.
  using Outputs = std::array<Real, 4>;

  Outputs forecast(const Real& past, const Flags& seen, const Real& others, const Flags& nearby) const {
    const Forecast ahead =
        social_ ? (*social_)(sg::masked(past, seen), others, nearby) : (*plain_)(sg::masked(past, seen));
    const Real none = sg::zeros<float>({0});
    const Futures futures = modes_ ? (*modes_)(ahead) : Futures{none, none};
    return {ahead.positions, spread_ ? (*spread_)(ahead) : none, futures.paths,
            modes_ ? sg::log_softmax(futures.scores, -1) : none};
  }

 private:
  /// Fills in a prediction from one person's part of the outputs.
  Prediction in_world(Prediction p, const std::array<Floats, 4>& outputs, Index slot, const Viewpoint& view) const {
    const auto& [positions, spread, paths, scores] = outputs;
    const Index steps = settings.window.predicted;
    const auto path_at = [&](const Floats& all, Index number) {
      Path path;
      for (const float* at = all.data() + 2 * steps * number; std::ssize(path) < steps; at += 2)
        path.push_back(view.to_world({at[0], at[1]}));
      return path;
    };
    p.path = path_at(positions, slot);
    for (Index i = slot * steps; spread_ && i < (slot + 1) * steps; ++i) {
      const auto moved = [&](Point z) { return view.turn_back(deviation(spread.data() + 3 * i, z)); };
      p.spread.push_back({moved({1, 0}), moved({0, 1})});
    }
    for (Index i = slot * settings.modes; i < (slot + 1) * settings.modes; ++i)
      p.modes.push_back({path_at(paths, i), std::exp(scores.data()[i])});
    std::ranges::stable_sort(p.modes, std::greater(), &Mode::probability);
    return p;
  }

  std::optional<PlainModel> plain_;
  std::optional<SocialModel> social_;
  std::optional<SpreadHead> spread_;
  std::optional<ModeHeads> modes_;
  sg::Function<std::function<std::pair<Real, Real>(Real, Flags, Real, Flags, Real, Flags)>> loss_;
  sg::Function<std::function<Outputs(Real, Flags, Real, Flags)>> paths_;
};

}  // namespace example::trajectory
