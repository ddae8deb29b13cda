#pragma once

// From files to recordings, with an account of what was read.

#include <set>

#include "trajectory/readers/grid.hpp"
#include "trajectory/readers/plausible.hpp"
#include "trajectory/readers/table.hpp"

namespace example::trajectory {

struct Loaded {
  std::vector<Recording> recordings;  // one for each scene
  std::string summary;
  std::vector<std::string> warnings;
};

inline Recording on_grid(const fs::path& path, People& people, const Pace& pace, double frame_step) {
  const Clock clock(people, pace.gap);
  if (!(clock.length() / std::min(pace.gap, frame_step > 0 ? frame_step : HUGE_VAL) < kMostSteps))
    reject(path, 0, format("its frames span more than 1e12 steps of %g", pace.gap));
  Recording recording{"", {}, frame_step > 0 ? frame_step : pace.gap};
  for (auto& [id, rows] : people) {
    recording.tracks.push_back({id, frame_step > 0 ? resampled(rows, clock.first(), pace, frame_step)
                                                   : on_own_grid(path, rows, clock, pace.gap)});
    rows = std::vector<Row>();  // frees them, which clearing would not
  }
  std::ranges::sort(recording.tracks, {}, [](const Track& track) {
    return std::pair<std::size_t, std::string_view>{track.id.size(), track.id};
  });
  return recording;
}

/// `text` is what decode_text returns. The recordings get `name`, or else the file's own.
inline Loaded parse_recording(const fs::path& path, std::string_view text, const ReadOptions& options = {},
                              std::string name = "") {
  if (name.empty()) name = path.filename().string();
  Rows table = read_rows(path, text, options);
  if (table.scenes.empty())
    reject(path, 1,
           table.skipped.contains("untracked rows") ? "has only untracked rows, whose id is -1 or missing"
                                                    : "is empty: it has no rows of frame, id, x and y");
  Index written = table.skipped["untracked rows"] + table.skipped["ignored rows"];
  Index holes = 0;
  Index persons = 0;
  std::vector<double> gaps;
  for (auto& [scene, people] : table.scenes) {
    for (auto& [id, rows] : people) {
      const Index before = std::ssize(rows);
      put_in_order(path, id, rows, options.frame_step > 0);
      written += before;
      ++persons;
      table.skipped["repeated rows"] += before - std::ssize(rows);
      holes += std::ranges::count_if(rows, &Row::is_hole);
    }
    list_gaps(people, gaps);
  }
  const Pace pace = pace_of(std::move(gaps));
  if (options.frame_step > 0 && pace.is_regular && options.frame_step < pace.gap * (1 - kJitter / 10))
    reject(path, 0,
           format("has a frame step of %g, so it cannot be resampled to the finer %g", pace.gap, options.frame_step));
  Loaded loaded;
  Index sightings = 0;
  bool has_odd_scene = false;
  for (auto& [scene, people] : table.scenes) {
    const Pace own = table.scenes.size() > 1 ? pace_of_scene(people, pace) : pace;
    if (own.gap != pace.gap && options.frame_step < own.gap * (1 - kJitter) && !std::exchange(has_odd_scene, true))
      loaded.warnings.push_back(format(
          "the scene %s has a frame step of %g, but most rows have %g. Resample to the coarser with --frame-step",
          excerpt(scene).c_str(), own.gap, pace.gap));
    Recording& recording = loaded.recordings.emplace_back(on_grid(path, people, own, options.frame_step));
    recording.name = name;
    if (table.scenes.size() > 1) recording.name += ":" + scene;
    recording.notation = table.notation;
    recording.scene = std::ssize(loaded.recordings) - 1;
    recording.scenes = std::ssize(table.scenes);
    for (const Track& track : recording.tracks) sightings += std::ssize(track.sightings);
  }
  loaded.summary = text_of(name, ": ", written, " rows, ", persons, " people, frame step ",
                           loaded.recordings[0].frame_step, ", ", holes, " holes");
  if (table.scenes.size() > 1) loaded.summary += text_of(", ", table.scenes.size(), " scenes");
  for (const auto& [kind, count] : table.skipped)
    loaded.summary += count > 0 ? text_of(", ", count, " ", kind, " skipped") : "";
  if (options.frame_step > 0) loaded.summary += text_of(", resampled to ", sightings, " positions");
  loaded.summary += "\n  " + table.columns;

  const Movement movement(loaded.recordings);
  if (options.unit.empty() && !table.notation.origin && may_be_degrees(movement, loaded.recordings[0]))
    reject(path, 0,
           "its positions may be degrees. Say --unit degrees if x is the longitude and y the latitude, or else --unit "
           "metres");
  if (const std::string odd = oddity(movement, table.notation); !odd.empty()) loaded.warnings.push_back(odd);
  return loaded;
}

/// A folder stands for all the files in it.
inline std::vector<fs::path> files_in(const std::vector<fs::path>& paths) {
  std::vector<fs::path> files;
  for (const fs::path& path : paths) {
    if (!fs::is_directory(path)) {
      files.push_back(path);
      continue;
    }
    const std::size_t before = files.size();
    for (const fs::path& entry : std::set<fs::path>(fs::directory_iterator(path), fs::directory_iterator())) {
      if (entry.filename().string().starts_with('.')) continue;
      if (fs::is_directory(entry)) {
        warn("the subfolder " + entry.string() + " is skipped. Name it too, to have it read");
      } else {
        files.push_back(entry);
      }
    }
    if (files.size() == before) reject(path, 0, "is a folder with no files");
  }
  return files;
}

/// Files that share a name go by their paths.
inline std::vector<Recording> read_recordings(const std::vector<fs::path>& paths, const ReadOptions& options) {
  const std::vector<fs::path> files = files_in(paths);
  std::map<fs::path, int> uses;
  for (const fs::path& file : files) ++uses[file.filename()];
  std::vector<Recording> recordings;
  for (const fs::path& file : files) {
    Loaded loaded =
        parse_recording(file, read_text(file), options, uses[file.filename()] > 1 ? file.generic_string() : "");
    progress(loaded.summary);
    for (const std::string& warning : loaded.warnings) warn(file.string() + ": " + warning);
    std::ranges::move(loaded.recordings, std::back_inserter(recordings));
  }
  return recordings;
}

}  // namespace example::trajectory
