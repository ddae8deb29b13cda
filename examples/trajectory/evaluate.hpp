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

  /// Small ones keep their digits.
  std::string text() const { return format(std::max(ade, fde) < 0.01 ? "%.2g/%.2g" : "%.3f/%.3f", ade, fde); }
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

/// The least ADE and the least FDE, which may be those of different paths. NaN if there are none.
inline Errors least(const std::vector<Errors>& all) {
  if (all.empty()) return {NAN, NAN};
  return {std::ranges::min(all, {}, &Errors::ade).ade, std::ranges::min(all, {}, &Errors::fde).fde};
}

/// One window's figures, or their means over windows: NaN if there are none.
struct Score {
  Index windows = 0;
  Errors model{};
  Errors baseline{};
  Errors most_probable{};
  Errors best{};           // of each person's modes or samples
  Errors best_in_scene{};  // where all the people of a scene take their k-th
  double misses = 0;       // the best future, or else the only one, ends too far from the truth
  double collisions = 0;   // the most probable path comes too near to that of another window of the scene

  void add(const Score& other, double weight) {
    windows += other.windows;
    for (const auto part :
         {&Score::model, &Score::baseline, &Score::most_probable, &Score::best, &Score::best_in_scene})
      (this->*part).add(other.*part, weight);
    misses += weight * other.misses;
    collisions += weight * other.collisions;
  }
};

struct Scoring {
  int samples = 0;
  std::uint64_t seed = 0;
  double miss_distance = 1;
  double collision_distance = 0.2;
  std::function<void(const Prediction&, const Score&)> each{};  // is shown every window
};

inline bool collide(const Path& a, const Path& b, double distance) {
  return !std::ranges::equal(
      a, b, [&](Point p, Point q) { return std::abs(p.x - q.x) >= distance || (p - q).length() >= distance; });
}

/// Adds the complete windows of one scene to `total`.
inline void score_scene(const std::vector<Prediction>& people, Window window, const Scoring& scoring,
                        sg::Random& random, Score& total) {
  std::vector<std::vector<Errors>> futures(people.size());
  std::vector<Errors> together;
  for (std::size_t i = 0; i < people.size(); ++i) {
    const auto truth = future_of(*people[i].person, people[i].scene->now, window);
    for (const Mode& mode : people[i].modes) futures[i].push_back(errors_of(mode.path, truth));
    for (int k = 0; k < scoring.samples; ++k) futures[i].push_back(errors_of(people[i].sample(random), truth));
    together.resize(futures[i].size());
    for (std::size_t k = 0; k < together.size(); ++k)
      together[k].add(futures[i][k], 1 / static_cast<double>(people.size()));
  }
  for (std::size_t i = 0; i < people.size(); ++i) {
    const Prediction& p = people[i];
    const auto truth = future_of(*p.person, p.scene->now, window);
    const Path straight = constant_velocity(past_of(*p.person, p.scene->now, window), window.predicted);
    Score own{1,
              errors_of(p.path, truth),
              errors_of(straight, truth),
              errors_of(p.most_probable(), truth),
              least(futures[i]),
              least(together)};
    own.misses = (futures[i].empty() ? own.model : own.best).fde > scoring.miss_distance ? 1 : 0;
    const auto is_hit = [&](const Prediction& other) {
      return &other != &p && collide(p.most_probable(), other.most_probable(), scoring.collision_distance);
    };
    own.collisions = std::ranges::any_of(people, is_hit) ? 1 : 0;
    if (scoring.each) scoring.each(p, own);
    total.add(own, 1);
  }
}

/// Scores each complete window.
inline Score evaluate(const Forecaster& forecaster, const std::vector<Scene>& scenes, const Scoring& scoring = {}) {
  const Window window = forecaster.settings.window;
  sg::Random random(scoring.seed);
  Score total;
  std::vector<Prediction> people;
  forecaster.predict(groups_of(scenes, window, is_complete), [&](const Prediction& p) {
    if (!people.empty() && people[0].scene != p.scene)
      score_scene(std::exchange(people, {}), window, scoring, random, total);
    people.push_back(p);
  });
  score_scene(people, window, scoring, random, total);
  Score mean;
  mean.add(total, total.windows > 0 ? 1 / static_cast<double>(total.windows) : NAN);
  return mean;
}

}  // namespace example::trajectory
