#pragma once

// Padded batches of [scenes, people, steps, ...], with each person in their own frame of reference.

#include "trajectory/recording.hpp"
#include "trajectory/social_model.hpp"

namespace example::trajectory {

inline constexpr Index kScenesPerBatch = 32;
inline constexpr Index kPeoplePerScene = 8;  // a larger scene takes several rows of a batch

/// The people of one scene who share a row.
struct Group {
  const Scene* scene;
  std::vector<const Track*> people;
};

inline std::vector<Group> groups_of(const std::vector<Scene>& scenes, Window window, Eligible eligible) {
  std::vector<Group> groups;
  for (const Scene& scene : scenes) {
    for (const Presence& presence : scene.present()) {
      if (!eligible(*presence.person, scene.now, window)) continue;
      if (groups.empty() || groups.back().scene != &scene || std::ssize(groups.back().people) == kPeoplePerScene)
        groups.push_back({&scene, {}});
      groups.back().people.push_back(presence.person);
    }
  }
  return groups;
}

/// Where a person was last seen and which way they were heading. Large map coordinates cancel here, in double.
struct Viewpoint {
  Point origin;
  Point heading{1, 0};
  double scale = 1;
  double mirror = 1;

  Point turn(Point v) const {
    return Point{v.x * heading.x + v.y * heading.y, (v.y * heading.x - v.x * heading.y) * mirror} * scale;
  }
  Point to_own(Point world) const { return turn(world - origin); }
  Point turn_back(Point own) const {
    own.y *= mirror;
    return Point{own.x * heading.x - own.y * heading.y, own.x * heading.y + own.y * heading.x} * (1 / scale);
  }
  Point to_world(Point own) const { return origin + turn_back(own); }
};

struct BatchSettings {
  Window window;
  double unit = 1;  // a typical step's length: the model sees the same numbers whether the data is in metres or pixels
  bool social = false;
};

class Batch {
 public:
  Floats past;        // [scenes, people, observed, 4]
  Bools seen;         // [scenes, people, observed]
  Floats future;      // [scenes, people, predicted, 2]
  Bools known;        // [scenes, people, predicted]
  Floats neighbours;  // [scenes, people, observed, kNeighbours, kNeighbourFeatures]; empty for the plain model
  Bools nearby;       // [scenes, people, observed, kNeighbours]
  std::vector<Viewpoint> viewpoints;  // [scenes * people]

  /// With `augment`, each person is scaled, mirrored and made noisier at random.
  Batch(std::span<const Group> groups, const BatchSettings& settings, sg::Random* augment = nullptr)
      : past(Floats::zeros({kScenesPerBatch, kPeoplePerScene, settings.window.observed, 4})),
        seen(Bools::zeros(past.shape().before(3))),
        future(Floats::zeros({kScenesPerBatch, kPeoplePerScene, settings.window.predicted, 2})),
        known(Bools::zeros(future.shape().before(3))),
        neighbours(Floats::zeros(seen.shape() + sg::Shape{settings.social ? kNeighbours : 0, kNeighbourFeatures})),
        nearby(Bools::zeros(neighbours.shape().before(4))),
        viewpoints(kScenesPerBatch * kPeoplePerScene),
        settings_(settings),
        augment_(augment) {
    for (Index row = 0; row < std::ssize(groups); ++row) {
      for (Index column = 0; column < std::ssize(groups[row].people); ++column) {
        const Index slot = row * kPeoplePerScene + column;
        add_past(slot, *groups[row].scene, *groups[row].people[column]);
        add_future(slot, groups[row].scene->now, *groups[row].people[column]);
      }
    }
  }

 private:
  static constexpr double kPositionScale = 0.25;  // brings the observed positions nearby the size of velocities

  static void put(float* to, std::initializer_list<Point> points) {
    for (const Point point : points) {
      *to++ = static_cast<float>(point.x);
      *to++ = static_cast<float>(point.y);
    }
  }

  /// All of a model's input is made here, from sightings up to the present.
  void add_past(Index slot, const Scene& scene, const Track& person) {
    const auto observed = past_of(person, scene.now, settings_.window);
    // Someone seen only once in the window takes their velocity from the sighting before it.
    std::vector<Sighting> path(observed.data() - (observed.size() == 1 ? 1 : 0), observed.data() + observed.size());
    Viewpoint& view = viewpoints[slot];
    view.scale = 1 / settings_.unit;
    if (augment_) {
      view.scale *= std::exp(augment_->uniform(-0.35, 0.35));
      view.mirror = augment_->uniform() < 0.5 ? 1 : -1;
      const double noise = augment_->uniform() < 0.5 ? 0 : augment_->uniform(0, 0.15) * settings_.unit;
      for (Sighting& sighting : path) sighting.at = sighting.at + Point{augment_->normal(), augment_->normal()} * noise;
    }
    view.origin = path.back().at;
    for (auto earlier = path.rbegin(); earlier != path.rend(); ++earlier) {
      const Point moved = view.origin - earlier->at;
      if (moved.length() < 1e-4 * settings_.unit) continue;
      view.heading = moved * (1 / moved.length());
      break;
    }
    for (std::size_t i = path.size() - observed.size(); i < path.size(); ++i) {
      const Index at = (slot + 1) * settings_.window.observed - 1 - (scene.now - path[i].step);
      const std::size_t later = std::max<std::size_t>(i, 1);
      const Point velocity = velocity_between(path[later - 1], path[later]);
      seen.data()[at] = true;
      put(past.data() + 4 * at, {view.to_own(path[i].at) * kPositionScale, view.turn(velocity)});
      if (settings_.social)
        add_neighbours(at, view, {&person, path[i].at, velocity}, scene.attendance->at(path[i].step));
    }
  }

  /// The nearest others at one step: where they are, how they move, and how they move relative to the person.
  void add_neighbours(Index at, const Viewpoint& view, const Presence& self, const std::vector<Presence>& present) {
    constexpr double kRange = 20;  // in typical steps
    constexpr double kClose = 4;
    nearest_.clear();
    for (const Presence& other : present) {
      const Point away = view.turn(other.at - self.at);
      const double squared = away.x * away.x + away.y * away.y;
      if (other.person != self.person && squared < kRange * kRange) nearest_.emplace_back(squared, &other);
    }
    const Index count = std::min<Index>(kNeighbours, std::ssize(nearest_));
    std::nth_element(nearest_.begin(), nearest_.begin() + count, nearest_.end());
    for (Index i = 0; i < count; ++i) {
      const Presence& other = *nearest_[i].second;
      const double closeness = 1 / (1 + std::sqrt(nearest_[i].first) / kClose);
      const Point velocity = view.turn(other.velocity.value_or(Point{}));
      const Point relative = other.velocity ? velocity - view.turn(self.velocity.value_or(Point{})) : Point{};
      nearby.data()[at * kNeighbours + i] = true;
      put(neighbours.data() + (at * kNeighbours + i) * kNeighbourFeatures,
          {view.turn(other.at - self.at) * (2 * closeness / kClose),
           velocity,
           relative,
           {2 * closeness, other.velocity ? 0.0 : 1.0}});
    }
  }

  void add_future(Index slot, Index now, const Track& person) {
    for (const Sighting& sighting : future_of(person, now, settings_.window)) {
      const Index at = slot * settings_.window.predicted + sighting.step - now - 1;
      known.data()[at] = true;
      put(future.data() + 2 * at, {viewpoints[slot].to_own(sighting.at)});
    }
  }

  BatchSettings settings_;
  sg::Random* augment_;
  std::vector<std::pair<double, const Presence*>> nearest_;
};

/// The root mean square of the distance covered in a step.
inline double typical_step(std::span<const Recording> recordings) {
  double total = 0;
  double count = 0;
  for (const Recording& recording : recordings) {
    for (const Track& track : recording.tracks) {
      for (std::size_t i = 1; i < track.sightings.size(); ++i, ++count)
        total += std::pow(velocity_between(track.sightings[i - 1], track.sightings[i]).length(), 2);
    }
  }
  return total > 0 ? std::sqrt(total / count) : 1;
}

}  // namespace example::trajectory
