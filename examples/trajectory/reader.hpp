#pragma once

// From a file's rows to tracks on a regular grid of time.

#include "trajectory/recording.hpp"
#include "trajectory/rows.hpp"

namespace example::trajectory {

struct ReadOptions {
  Fields columns{};       // see match_header
  double frame_step = 0;  // to resample to; 0 keeps each file's own
};

struct Loaded {
  Recording recording;
  Index rows = 0;
  Index holes = 0;
  Index repeats = 0;
  Index title_lines = 0;

  std::string summary() const {
    std::string text = format("%s: %td rows, %zu people, frame step %g, %td holes", recording.name.c_str(), rows,
                              recording.tracks.size(), recording.frame_step, holes);
    if (repeats > 0) text += format(", %td repeated rows", repeats);
    if (title_lines > 0) text += format(", %td title lines skipped", title_lines);
    return text;
  }
};

/// How far from the grid a time may be, in steps. Times in seconds are rounded, and clocks jitter.
inline constexpr double kJitter = 0.3;
inline constexpr double kMostSteps = 1e12;

/// Sorts one person's rows by time, and drops exact repeats.
inline void put_in_order(const fs::path& path, const std::string& id, std::vector<Row>& rows) {
  if (!std::ranges::is_sorted(rows, {}, &Row::frame)) std::ranges::stable_sort(rows, {}, &Row::frame);
  const auto repeats = std::ranges::unique(rows, [&](const Row& a, const Row& b) {
    if (a.frame == b.frame && a.at != b.at && !(a.is_hole() && b.is_hole())) {
      reject(path, std::max(a.line, b.line),
             format("id %s has another position for frame %.15g on line %td", excerpt(id).c_str(), a.frame,
                    std::min(a.line, b.line)));
    }
    return a.frame == b.frame;
  });
  rows.erase(repeats.begin(), repeats.end());
}

/// The commonest gap between a person's rows, averaged over its jitter.
inline double usual_gap(const Rows& table) {
  std::vector<double> gaps;
  for (const auto& [id, rows] : table.by_id) {
    for (std::size_t i = 1; i < rows.size(); ++i) gaps.push_back(rows[i].frame - rows[i - 1].frame);
  }
  std::ranges::sort(gaps);
  std::span<const double> best;
  for (auto first = gaps.begin(), last = first; first != gaps.end(); ++first) {
    while (last != gaps.end() && *last <= *first * (1 + kJitter)) ++last;
    if (last - first > std::ssize(best)) best = {first, last};
  }
  if (best.empty()) return 1;
  const bool whole = std::ranges::all_of(best, [&](double gap) { return gap == best[0]; });
  return whole ? best[0] : std::accumulate(best.begin(), best.end(), 0.0) / static_cast<double>(best.size());
}

/// Numbers the distinct times in steps. Each is counted from the one before, so that rounding does not add up.
class Clock {
 public:
  Clock(const Rows& table, double step) {
    for (const auto& [id, rows] : table.by_id) {
      for (const Row& row : rows) times_.push_back(row.frame);
    }
    std::ranges::sort(times_);
    times_.erase(std::unique(times_.begin(), times_.end()), times_.end());
    std::size_t anchor = 0;
    for (std::size_t i = 0; i < times_.size(); ++i) {
      const double ahead = std::min((times_[i] - times_[anchor]) / step, kMostSteps);
      steps_.push_back(i == 0 ? 0 : steps_[anchor] + std::llround(ahead));
      if (ahead > 1 - kJitter) anchor = i;
    }
  }

  double first() const { return times_.front(); }
  double length() const { return times_.back() - times_.front(); }
  Index step_at(double time) const { return steps_[std::ranges::lower_bound(times_, time) - times_.begin()]; }

 private:
  std::vector<double> times_;
  std::vector<Index> steps_;
};

inline std::vector<Sighting> on_own_grid(const fs::path& path, const std::vector<Row>& rows, const Clock& clock,
                                         double gap) {
  std::vector<Sighting> sightings;
  Index step = clock.step_at(rows[0].frame);
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const double ahead = i == 0 ? 0 : (rows[i].frame - rows[i - 1].frame) / gap;
    if (i > 0 && (ahead < 1 - kJitter || (ahead < 4 && std::abs(ahead - std::round(ahead)) > kJitter))) {
      reject(path, rows[i].line,
             format("frame %.15g follows %.15g, but the file's frame step is %g. Resample it with --frame-step",
                    rows[i].frame, rows[i - 1].frame, gap));
    }
    step += std::llround(ahead);
    if (!rows[i].is_hole()) sightings.push_back({step, rows[i].at, rows[i].frame});
  }
  return sightings;
}

/// Takes the last row at or before each time of the new grid, if it is recent. Interpolating instead would let a
/// later position into an observed one.
inline std::vector<Sighting> resampled(const std::vector<Row>& rows, double first, double gap, double step) {
  std::vector<Sighting> sightings;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const Row& row = rows[i];
    const double slack = kJitter * gap;
    const double grid = std::ceil((row.frame - slack - first) / step);
    const double time = first + grid * step;
    const bool superseded = i + 1 < rows.size() && rows[i + 1].frame - slack <= time;
    if (row.is_hole() || superseded || time - row.frame >= gap - slack) continue;
    // Between rows, the person's last velocity carries them to the grid.
    const bool moving = time - row.frame > slack && i > 0 && !rows[i - 1].is_hole();
    const Point drift =
        moving ? (row.at - rows[i - 1].at) * ((time - row.frame) / (row.frame - rows[i - 1].frame)) : Point{};
    sightings.push_back({std::llround(grid), row.at + drift, time});
  }
  return sightings;
}

/// `text` is what decode_text returns.
inline Loaded parse_recording(const fs::path& path, std::string_view text, const ReadOptions& options = {}) {
  Rows table = read_rows(path, text, options.columns);
  if (table.by_id.empty()) reject(path, 1, "is empty: it has no rows of frame, id, x and y");
  Loaded loaded{{path.filename().string(), {}}};
  loaded.title_lines = table.title_lines;
  for (auto& [id, rows] : table.by_id) {
    const Index written = std::ssize(rows);
    put_in_order(path, id, rows);
    loaded.rows += written;
    loaded.repeats += written - std::ssize(rows);
    loaded.holes += std::ranges::count_if(rows, &Row::is_hole);
  }
  const double gap = usual_gap(table);
  const Clock clock(table, gap);
  if (!(clock.length() / gap < kMostSteps)) reject(path, 0, format("its frames span more than 1e12 steps of %g", gap));
  if (options.frame_step > 0 && options.frame_step < gap * (1 - kJitter / 10)) {
    reject(path, 0,
           format("has a frame step of %g, so it cannot be resampled to the finer %g", gap, options.frame_step));
  }
  loaded.recording.frame_step = options.frame_step > 0 ? options.frame_step : gap;
  for (auto& [id, rows] : table.by_id) {
    loaded.recording.tracks.push_back({id, options.frame_step > 0
                                               ? resampled(rows, clock.first(), gap, options.frame_step)
                                               : on_own_grid(path, rows, clock, gap)});
    rows = {};
  }
  std::ranges::sort(loaded.recording.tracks, {}, [](const Track& track) {
    return std::pair<std::size_t, std::string_view>{track.id.size(), track.id};
  });
  return loaded;
}

/// A folder stands for all the files in it.
inline std::vector<Recording> read_recordings(const std::vector<fs::path>& paths, const ReadOptions& options) {
  std::vector<Recording> recordings;
  for (const fs::path& path : paths) {
    std::vector<fs::path> files{path};
    if (fs::is_directory(path)) {
      files.assign(fs::directory_iterator(path), fs::directory_iterator());
      std::erase_if(files, [](const fs::path& file) {
        return fs::is_directory(file) || file.filename().string().starts_with('.');
      });
      std::ranges::sort(files);
      if (files.empty()) reject(path, 0, "is a folder with no files");
    }
    for (const fs::path& file : files) {
      Loaded loaded = parse_recording(file, read_text(file), options);
      progress(loaded.summary());
      recordings.push_back(std::move(loaded.recording));
    }
  }
  return recordings;
}

}  // namespace example::trajectory
