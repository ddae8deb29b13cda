#pragma once

// From rows to sightings on a regular grid of time.

#include <numeric>

#include "trajectory/readers/rows.hpp"

namespace example::trajectory {

/// How far from the grid a time may be, in steps. Times in seconds are rounded, and clocks jitter.
inline constexpr double kJitter = 0.3;
inline constexpr double kMostSteps = 1e12;

/// Sorts one person's rows by time, and drops exact repeats. If they are to be resampled, it also keeps only the first
/// of the rows that follow each other within one tick of a coarse clock.
inline void put_in_order(const fs::path& path, const std::string& id, std::vector<Row>& rows, bool resamples) {
  const auto is_in_one_tick = [](const Row& a, const Row& b) { return a.frame == b.frame; };
  if (resamples) rows.erase(std::unique(rows.begin(), rows.end(), is_in_one_tick), rows.end());
  if (!std::ranges::is_sorted(rows, {}, &Row::frame)) std::ranges::stable_sort(rows, {}, &Row::frame);
  const auto is_repeat = [&](const Row& a, const Row& b) {
    if (a.frame == b.frame && a.at != b.at && !(a.is_hole() && b.is_hole())) {
      reject(path, std::max(a.line, b.line),
             text_of("id ", excerpt(id), " has another position for frame ", format("%.15g", a.frame), " on line ",
                     std::min(a.line, b.line), ". If the file has several recordings, name their column with --scene",
                     resamples ? "" : "; if its clock is too coarse, resample it with --frame-step"));
    }
    return a.frame == b.frame;
  };
  rows.erase(std::unique(rows.begin(), rows.end(), is_repeat), rows.end());
}

/// How a file spaces a person's rows.
struct Pace {
  double gap = 1;          // the commonest, averaged over its jitter
  bool is_regular = true;  // most gaps are that one
  double long_gap = 1;     // few are longer
};

inline void list_gaps(const People& people, std::vector<double>& gaps) {
  for (const auto& [id, rows] : people) {
    for (std::size_t i = 1; i < rows.size(); ++i) gaps.push_back(rows[i].frame - rows[i - 1].frame);
  }
}

inline Pace pace_of(std::vector<double> gaps) {
  std::ranges::sort(gaps);
  std::span<const double> best;
  for (auto first = gaps.begin(), last = first; first != gaps.end(); ++first) {
    while (last != gaps.end() && *last <= *first * (1 + kJitter)) ++last;
    if (last - first > std::ssize(best)) best = {first, last};
  }
  if (best.empty()) return {};
  const bool whole = std::ranges::all_of(best, [&](double gap) { return gap == best[0]; });
  return {whole ? best[0] : std::accumulate(best.begin(), best.end(), 0.0) / static_cast<double>(best.size()),
          5 * best.size() >= 4 * gaps.size(), gaps[gaps.size() * 19 / 20]};
}

/// A scene goes by its file's pace, unless it plainly has another.
inline Pace pace_of_scene(const People& people, const Pace& of_file) {
  constexpr std::size_t kEnoughGaps = 10;
  std::vector<double> gaps;
  list_gaps(people, gaps);
  if (gaps.size() < kEnoughGaps) return of_file;
  const Pace own = pace_of(std::move(gaps));
  return own.is_regular && std::abs(own.gap / of_file.gap - 1) > kJitter ? own : of_file;
}

/// Numbers the distinct times in steps. Each is counted from the one before, so that rounding does not add up.
class Clock {
 public:
  Clock(const People& people, double step) {
    for (const auto& [id, rows] : people) {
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
  sightings.reserve(rows.size());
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
inline std::vector<Sighting> resampled(const std::vector<Row>& rows, double first, const Pace& pace, double step) {
  const double slack = pace.is_regular ? kJitter * pace.gap : 1e-6 * step;
  const double recent = pace.is_regular ? pace.gap - slack : std::max(step, pace.long_gap);
  std::vector<Sighting> sightings;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const Row& row = rows[i];
    const bool has_velocity = i > 0 && !rows[i - 1].is_hole();
    const double until = std::min(row.frame + recent, i + 1 < rows.size() ? rows[i + 1].frame - slack
                                                      : pace.is_regular   ? HUGE_VAL
                                                                          : row.frame + slack);
    for (Index grid = std::llround(std::ceil((row.frame - slack - first) / step)); !row.is_hole(); ++grid) {
      const double time = first + static_cast<double>(grid) * step;
      if (time >= until || time - row.frame > 16 * step) break;
      // Between rows, the person's last velocity carries them to the grid.
      const bool is_between = time - row.frame > slack;
      const Point drift = is_between && has_velocity
                              ? (row.at - rows[i - 1].at) * ((time - row.frame) / (row.frame - rows[i - 1].frame))
                              : Point{};
      if (!is_between || has_velocity || pace.is_regular) sightings.push_back({grid, row.at + drift, time});
    }
  }
  return sightings;
}

}  // namespace example::trajectory
