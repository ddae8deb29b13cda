#pragma once

// Readings and experiments that are probably not what was meant.

#include "trajectory/batch.hpp"
#include "trajectory/grid.hpp"

namespace example::trajectory {

/// What is wrong with one file's recordings, with the likely cause. Empty if nothing is.
inline std::string implausibility(const std::vector<Recording>& recordings, const Pace& pace,
                                  const ReadOptions& options) {
  Index longest = 0;
  Point low{HUGE_VAL, HUGE_VAL};
  Point high = low * -1;
  const auto for_each_track = [&](const auto& f) {
    for (const Recording& recording : recordings) {
      for (const Track& track : recording.tracks) f(track.sightings);
    }
  };
  for_each_track([&](const std::vector<Sighting>& seen) {
    for (Index i = 0, run = 0; i < std::ssize(seen); ++i) {
      run = i > 0 && seen[i].step == seen[i - 1].step + 1 ? run + 1 : 1;
      longest = std::max(longest, run);
      low = {std::min(low.x, seen[i].at.x), std::min(low.y, seen[i].at.y)};
      high = {std::max(high.x, seen[i].at.x), std::max(high.y, seen[i].at.y)};
    }
  });
  if (longest < options.window) {
    return format("there is no complete window: nobody is seen for %td steps in a row, and %td is the most. ",
                  options.window, longest) +
           (pace.is_regular || options.frame_step > 0
                ? "Are frame and id the right way round? See --columns, --observe and --predict"
                : "Its times are irregular: try --frame-step");
  }
  const Point extent = high - low;
  Index steps = 0;
  Index jumps = 0;
  for_each_track([&](const std::vector<Sighting>& seen) {
    for (std::size_t i = 1; i < seen.size(); ++i, ++steps) {
      const Point moved = velocity_between(seen[i - 1], seen[i]);
      jumps += std::abs(moved.x) + std::abs(moved.y) > (extent.x + extent.y) / 3 && options.window > 5 ? 1 : 0;
    }
  });
  if (100 * jumps > steps)
    return format(
        "people jump across the scene in %td of %td steps. Is the id column right, and does an id mean one person?",
        jumps, steps);
  if (recordings[0].notation.origin)
    return extent.y > 1e5 ? "it spans over 100 km from south to north, which one flat map distorts. Split it" : "";
  const bool is_far_speck = extent.length() > 0 && extent.length() < 0.05 && low.length() > 1 &&
                            std::max(std::abs(low.x), std::abs(low.y)) <= 180;
  return is_far_speck
             ? "its positions look like degrees. Name their columns lat and lon, to have them projected to metres"
             : "";
}

/// By their sightings, so that a copy under another name is found too.
inline void warn_of_overlap(const std::vector<Recording>& training, const std::vector<Recording>& others,
                            const char* use) {
  const auto fingerprint = [](const Recording& recording) {
    std::size_t hash = 0;
    for (const Track& track : recording.tracks) {
      for (const Sighting& sighting : track.sightings)
        hash = hash * 1000003 + std::hash<double>()(sighting.at.x + 0.7 * sighting.at.y);
    }
    return hash;
  };
  if (training.empty() || others.empty()) return;
  std::unordered_map<std::size_t, const Recording*> trained;
  for (const Recording& recording : training) trained[fingerprint(recording)] = &recording;
  for (const Recording& recording : others) {
    if (const auto same = trained.find(fingerprint(recording)); same != trained.end())
      warn(recording.name + " is " + use + ", but also trained on, as " + same->second->name +
           ". Its errors will look too good");
  }
}

inline void warn_of_scale(double trained_unit, const std::vector<Recording>& recordings) {
  const double unit = typical_step(recordings);
  if (recordings.empty() || std::max(unit / trained_unit, trained_unit / unit) < 4) return;
  warn(
      format("the model learned on steps of about %.3g, but this data's are about %.3g. Are its scale and its frame "
             "step the same?",
             trained_unit, unit));
}

}  // namespace example::trajectory
