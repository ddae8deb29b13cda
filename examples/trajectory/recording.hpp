#pragma once

// People's positions over time, and the moments in them from which a future can be predicted.

#include <span>

#include "trajectory/notation.hpp"

namespace example::trajectory {

struct Sighting {
  Index step;  // frames since the first, in units of the frame step
  Point at;
  double frame;  // as the file gives it
};

struct Track {
  std::string id;
  std::vector<Sighting> sightings;  // in order of time, perhaps with gaps

  /// The sightings from step `first` to step `last`.
  std::span<const Sighting> between(Index first, Index last) const {
    const auto begin = std::ranges::lower_bound(sightings, first, {}, &Sighting::step);
    return {begin, std::ranges::upper_bound(begin, sightings.end(), last, {}, &Sighting::step)};
  }
};

struct Recording {
  std::string name;
  std::vector<Track> tracks;
  double frame_step = 1;
  Notation notation{};
  Index scene = 0;  // its number among the scenes of its file
  Index scenes = 1;
};

inline constexpr Index kLongestWindow = 1000;

struct Window {
  Index observed = 8;
  Index predicted = 12;
};

inline Point velocity_between(const Sighting& from, const Sighting& to) {
  return (to.at - from.at) * (1 / static_cast<double>(to.step - from.step));
}

struct Presence {
  const Track* person;
  Point at;
  std::optional<Point> velocity;  // since their sighting before
};

/// Everyone who is seen, by step.
using Attendance = std::map<Index, std::vector<Presence>>;

/// A moment in a recording, to which it refers.
struct Scene {
  const Recording* recording;
  std::shared_ptr<const Attendance> attendance;
  Index now;

  const std::vector<Presence>& present() const { return attendance->at(now); }
};

inline std::span<const Sighting> past_of(const Track& person, Index now, Window window) {
  return person.between(now - window.observed + 1, now);
}
inline std::span<const Sighting> future_of(const Track& person, Index now, Window window) {
  return person.between(now + 1, now + window.predicted);
}

/// Training also uses people whose past or future is cut short, as long as there is a velocity and something to
/// predict.
inline bool can_train_on(const Track& person, Index now, Window window) {
  return past_of(person, now, window).size() >= 2 && !future_of(person, now, window).empty();
}

/// Errors are reported on complete windows only.
inline bool is_complete(const Track& person, Index now, Window window) {
  return std::ssize(person.between(now - window.observed + 1, now + window.predicted)) ==
         window.observed + window.predicted;
}

inline bool is_last_seen(const Track& person, Index now, Window /*window*/) {
  return person.sightings.size() >= 2 && person.sightings.back().step == now;
}

using Eligible = bool (*)(const Track&, Index now, Window);

/// The scenes in which someone is eligible.
inline std::vector<Scene> scenes_of(const std::vector<Recording>& recordings, Window window, Eligible eligible) {
  std::vector<Scene> scenes;
  for (const Recording& recording : recordings) {
    const auto attendance = std::make_shared<Attendance>();
    for (const Track& track : recording.tracks) {
      const Sighting* before = nullptr;
      for (const Sighting& sighting : track.sightings) {
        (*attendance)[sighting.step].push_back(
            {&track, sighting.at, before ? std::optional(velocity_between(*before, sighting)) : std::nullopt});
        before = &sighting;
      }
    }
    for (const auto& [step, present] : *attendance) {
      const auto is_eligible = [&, now = step](const Presence& p) { return eligible(*p.person, now, window); };
      if (std::ranges::any_of(present, is_eligible)) scenes.push_back({&recording, attendance, step});
    }
  }
  return scenes;
}

/// Cuts a recording after the first 80% of its distinct frames: one part to train on, and one to validate.
inline std::pair<Recording, Recording> split_in_time(const Recording& whole) {
  std::vector<Index> steps;
  for (const Track& track : whole.tracks) {
    for (const Sighting& sighting : track.sightings) steps.push_back(sighting.step);
  }
  std::ranges::sort(steps);
  steps.erase(std::unique(steps.begin(), steps.end()), steps.end());
  const auto part = [&](Index first, Index last) {
    Recording cut{whole.name, {}, whole.frame_step, whole.notation};
    for (const Track& track : whole.tracks) {
      const auto sightings = track.between(first, last);
      if (!sightings.empty()) cut.tracks.push_back({track.id, {sightings.begin(), sightings.end()}});
    }
    return cut;
  };
  if (steps.empty()) return {whole, whole};
  const Index cut = steps[steps.size() * 4 / 5];
  return {part(steps.front(), cut - 1), part(cut, steps.back())};
}

}  // namespace example::trajectory
