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
  if (extent.length() == 0) return "everyone stands at one point. Are x and y the right columns? See --columns";
  const double far = (extent.x + extent.y) / 3;
  Index steps = 0;
  Index jumps = 0;
  double walked = 0;
  for_each_track([&](const std::vector<Sighting>& seen) {
    for (std::size_t i = 1; i < seen.size(); ++i, ++steps) {
      const Point moved = velocity_between(seen[i - 1], seen[i]);
      const double length = std::abs(moved.x) + std::abs(moved.y);
      length > far&& options.window > 5 ? void(++jumps) : void(walked += length);
    }
  });
  if (100 * jumps > steps || (jumps > 0 && far * static_cast<double>(steps) > 100 * walked))
    return format(
        "people jump across the scene in %td of %td steps. Is the id column right, does an id mean one person, and "
        "does no number stand for a missing position?",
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
                            const char* use, const char* first_use = "trained on") {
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
      warn(recording.name + " is " + use + ", but also " + first_use + ", as " + same->second->name +
           ". Its errors will look too good");
  }
}

inline void warn_of_scale(double trained_unit, const std::vector<Recording>& recordings) {
  for (std::size_t first = 0; first < recordings.size();) {  // a file at a time
    const auto file = std::span(recordings)
                          .subspan(first, std::min<std::size_t>(recordings[first].scenes, recordings.size() - first));
    first += file.size();
    if (const double unit = typical_step(file); std::max(unit / trained_unit, trained_unit / unit) >= 4)
      warn(
          format("the model learned on steps of about %.3g, but those of %s are about %.3g. Are its scale and its "
                 "frame step the same?",
                 trained_unit, file[0].name.c_str(), unit));
  }
}

}  // namespace example::trajectory
