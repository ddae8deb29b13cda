#pragma once

#include "common/svg.hpp"
#include "filter/tracks.hpp"

namespace example::filter {

/// The ellipse that holds 95% of a normal distribution.
inline std::vector<Point> ellipse(Point centre, double xx, double xy, double yy) {
  constexpr int kCorners = 32;
  const double radius = std::sqrt(-2 * std::log(0.05));
  const Point first = Point{xx, xy} * (radius / std::sqrt(xx));
  const Point second{0, radius * std::sqrt(std::max(0.0, yy - xy * xy / xx))};
  std::vector<Point> corners;
  for (int i = 0; i <= kCorners; ++i) {
    const double angle = 2 * std::numbers::pi * i / kCorners;
    corners.push_back(centre + first * std::cos(angle) + second * std::sin(angle));
  }
  return corners;
}

/// Draws the track that ends furthest from its start, with the filter's estimates.
inline std::string picture(const Tracks& tracks, const sg::Tensor<double>& positions,
                           const sg::Tensor<double>& covariances) {
  const auto point = [](const sg::Tensor<double>& all, Index row, Index step) {
    return Point{all(row, step, 0), all(row, step, 1)};
  };
  const auto furthest = std::ranges::max_element(tracks.readings, {}, [](double x) { return std::abs(x); });
  const Index row = (furthest - tracks.readings.begin()) / (2 * kSteps);
  std::vector<Point> path;
  std::vector<Point> extent;
  std::vector<std::vector<Point>> ellipses;
  for (Index step = 0; step < kSteps && tracks.live(row, step); ++step) {
    path.push_back(point(positions, row, step));
    ellipses.push_back(
        ellipse(path.back(), covariances(row, step, 0, 0), covariances(row, step, 0, 1), covariances(row, step, 1, 1)));
    extent.insert(extent.end(), ellipses.back().begin(), ellipses.back().end());
  }
  Svg svg(760, 470);
  const Chart chart(svg, {0, 0}, {760, 440}, extent,
                    {"Dots are readings. The uncertainty grows between them.", "x", "y"}, true);
  const Pen estimate{"estimate", kBlue};
  const Pen uncertainty{"95% region", kOrange};
  chart.plot(path, estimate);
  for (Index step = 0; step < std::ssize(path); ++step) {
    chart.plot(ellipses[step], uncertainty, 1);
    if (tracks.seen(row, step, 0) && tracks.seen(row, step, 1))
      svg.dot(chart.place(point(tracks.readings, row, step)), kGreen);
  }
  svg.legend({280, 455}, {estimate, uncertainty});
  return svg.finished();
}

}  // namespace example::filter
