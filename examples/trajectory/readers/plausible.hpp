#pragma once

// Readings that are probably not what was meant.

#include "trajectory/readers/options.hpp"
#include "trajectory/recording.hpp"

namespace example::trajectory {

/// Where the people of one file are, and how they move.
struct Movement {
  Point low{HUGE_VAL, HUGE_VAL};
  Point high = low * -1;
  std::vector<double> steps;  // their lengths, in rising order
  Index longest_track = 0;

  explicit Movement(const std::vector<Recording>& recordings) {
    for (const Recording& recording : recordings) {
      for (const Track& track : recording.tracks) add(track.sightings);
    }
    std::ranges::sort(steps);
  }

  Point extent() const { return high - low; }

  /// The median of those that are not 0.
  double usual_step() const {
    const auto first = std::ranges::upper_bound(steps, 0.0);
    return first == steps.end() ? NAN : first[(steps.end() - first) / 2];
  }

 private:
  void add(const std::vector<Sighting>& seen) {
    longest_track = std::max<Index>(longest_track, std::ssize(seen));
    for (std::size_t i = 0; i < seen.size(); ++i) {
      low = {std::min(low.x, seen[i].at.x), std::min(low.y, seen[i].at.y)};
      high = {std::max(high.x, seen[i].at.x), std::max(high.y, seen[i].at.y)};
      if (i > 0) steps.push_back(velocity_between(seen[i - 1], seen[i]).length());
    }
  }
};

/// Whether the positions fit on the globe, away from its origin, and change too slowly for metres or pixels.
inline bool may_be_degrees(const Movement& movement, const Recording& recording) {
  const double x = std::max(-movement.low.x, movement.high.x);
  const double y = std::max(-movement.low.y, movement.high.y);
  if (std::max(x, y) > 360 || std::min(x, y) > 90 || std::max(x, y) < 2) return false;
  const double step = movement.usual_step();
  return step < 0.001 || (recording.notation.has_dates && step / recording.frame_step < 0.005);
}

/// What is odd about the data itself, with the likely cause. Empty if nothing is.
inline std::string oddity(const Movement& movement, const Notation& notation) {
  constexpr Index kShortestTellingTrack = 7;  // one step may be a large part of a shorter one
  const Point extent = movement.extent();
  if (movement.longest_track < kShortestTellingTrack) return "";
  if (extent.length() == 0) return "everyone stands at one point. Are x and y the right columns? See --columns";
  const double long_jump = extent.length() / 3;
  const Index steps = std::ssize(movement.steps);
  const Index jumps = movement.steps.end() - std::ranges::upper_bound(movement.steps, long_jump);
  if (100 * jumps > steps || (jumps > 0 && long_jump > 100 * movement.usual_step())) {
    return text_of("people jump across the scene in ", jumps, " of ", steps,
                   " steps. Is the id column right, does an "
                   "id mean one person, and does no number stand for a missing position?");
  }
  const bool is_distorted = notation.origin && extent.y > 1e5;
  return is_distorted ? "it spans over 100 km from south to north, which one flat map distorts. Split it" : "";
}

}  // namespace example::trajectory
