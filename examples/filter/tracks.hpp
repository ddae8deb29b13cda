#pragma once

// Cuts people's tracks into rows, and drops some of their readings.

#include "trajectory/recording.hpp"

namespace example::filter {

inline constexpr Index kSteps = 40;

struct Tracks {
  sg::Tensor<double> readings;  // [rows, steps, 2], from the sighting before the first step
  Bools seen;                   // [rows, steps, 2]
  Bools live;                   // [rows, steps]

  double count() const { return static_cast<double>(std::ranges::count(seen, true)); }
};

/// A share `drop` of the steps is lost, besides the recordings' own gaps. A third as many lose one coordinate.
inline Tracks tracks_of(const std::vector<trajectory::Recording>& recordings, double drop, sg::Random random) {
  std::vector<std::span<const trajectory::Sighting>> pieces;
  for (const trajectory::Recording& recording : recordings) {
    for (const trajectory::Track& track : recording.tracks) {
      for (auto rest = std::span(track.sightings); rest.size() > 1;) {
        const auto piece = track.between(rest[0].step, rest[0].step + kSteps);
        if (piece.size() > 1) pieces.push_back(piece);
        rest = rest.subspan(piece.size());
      }
    }
  }
  const sg::Shape shape{std::ssize(pieces), kSteps, 2};
  Tracks tracks{sg::Tensor<double>::zeros(shape), Bools::zeros(shape), Bools::zeros(shape.before(2))};
  for (Index row = 0; const auto piece : pieces) {
    for (const trajectory::Sighting& sighting : piece.subspan(1)) {
      const Index step = sighting.step - piece[0].step - 1;
      const Point at = sighting.at - piece[0].at;
      const bool is_lost = random.uniform() < drop;
      for (const Index axis : {0, 1}) {
        tracks.readings(row, step, axis) = axis == 0 ? at.x : at.y;
        tracks.seen(row, step, axis) = !is_lost && random.uniform() >= drop / 6;
      }
    }
    std::fill_n(&tracks.live(row++, 0), piece.back().step - piece[0].step, true);
  }
  if (tracks.count() == 0)
    throw std::runtime_error("no reading is left to filter. Give longer tracks, or a lower --drop");
  return tracks;
}

}  // namespace example::filter
