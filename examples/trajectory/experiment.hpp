#pragma once

// Checks that an experiment measures what was meant.

#include <unordered_map>

#include "trajectory/batch.hpp"

namespace example::trajectory {

inline void require_window(const std::vector<Recording>& test, const std::string& part, Window window) {
  if (!scenes_of(test, window, is_complete).empty()) return;
  throw std::runtime_error(
      text_of("the ", part, " data has no complete window: nobody is seen for ", window.observed + window.predicted,
              " steps in a row. If the columns above are wrong, see --columns and --scene; if the times are irregular, "
              "--frame-step; and for short tracks, --observe and --predict, or --forecast"));
}

/// Calls `f(recordings)` for those of each file.
template <class F>
void for_each_file(std::span<const Recording> recordings, const F& f) {
  while (!recordings.empty()) {
    const auto file = recordings.first(std::min<std::size_t>(recordings[0].scenes, recordings.size()));
    recordings = recordings.subspan(file.size());
    f(file);
  }
}

inline void warn_of_short_tracks(const std::vector<Recording>& recordings, Window window) {
  const auto has_window = [&](const Recording& recording) {
    return std::ranges::any_of(recording.tracks, [&](const Track& track) {
      return std::ranges::any_of(track.sightings,
                                 [&](const Sighting& s) { return is_complete(track, s.step, window); });
    });
  };
  for_each_file(recordings, [&](std::span<const Recording> file) {
    if (std::ranges::none_of(file, has_window))
      warn(file[0].name + " has no complete window. Are frame and id the right way round? See --columns and --scene");
  });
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
  for_each_file(recordings, [&](std::span<const Recording> file) {
    if (const double unit = typical_step(file); std::max(unit / trained_unit, trained_unit / unit) >= 4)
      warn(
          format("the model learned on steps of about %.3g, but those of %s are about %.3g. Are its scale and its "
                 "frame step the same?",
                 trained_unit, file[0].name.c_str(), unit));
  });
}

}  // namespace example::trajectory
