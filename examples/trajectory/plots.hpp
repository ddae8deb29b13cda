#pragma once

#include "trajectory/forecaster.hpp"

namespace example::trajectory {

inline std::vector<Point> points_of(std::span<const Sighting> sightings) {
  std::vector<Point> points;
  for (const Sighting& sighting : sightings) points.push_back(sighting.at);
  return points;
}

/// Draws up to four scenes: the busiest of each quarter of the list. Without a complete window, it draws whoever can be
/// forecast.
inline std::string draw_scenes(const Forecaster& forecaster, const std::vector<Recording>& recordings,
                               const std::string& unit) {
  const Window window = forecaster.settings.window;
  std::vector<Scene> scenes = scenes_of(recordings, window, is_complete);
  const Eligible is_shown = scenes.empty() ? is_last_seen : is_complete;
  if (scenes.empty()) scenes = scenes_of(recordings, window, is_shown);
  const Pen fan{"other futures", "#f0b48a"};
  const Pen observed{"observed", kBlue};
  const Pen truth{"true", kGreen};
  const Pen predicted{"predicted", kOrange, true};
  const Point panel{480, 400};
  const Index count = std::min<Index>(4, std::ssize(scenes));
  Svg svg(2 * panel.x, (count > 2 ? 2 : 1) * panel.y + 30);
  svg.legend({70, 18}, forecaster.settings.modes > 0 || forecaster.settings.probabilistic
                           ? std::vector{observed, truth, predicted, fan}
                           : std::vector{observed, truth, predicted});
  if (count == 0) svg.label(panel * 0.5, "Nobody in the test data has two positions.");
  sg::Random random(0);
  for (Index i = 0; i < count; ++i) {
    const auto busy = [&](const Scene& scene) {
      return std::min<Index>(kPeoplePerScene, std::ranges::count_if(scene.present(), [&](const Presence& p) {
                               return is_shown(*p.person, scene.now, window);
                             }));
    };
    const std::vector<Scene> chosen{*std::ranges::max_element(scenes.begin() + i * std::ssize(scenes) / count,
                                                              scenes.begin() + (i + 1) * std::ssize(scenes) / count, {},
                                                              busy)};
    const Index now = chosen[0].now;
    std::vector<std::pair<const Pen*, std::vector<Point>>> paths;
    std::vector<Point> extent;
    const std::vector<Group> groups = groups_of(chosen, window, is_shown);
    forecaster.predict(std::span(groups).first(1), [&](Prediction p) {
      paths.emplace_back(&observed, points_of(past_of(*p.person, now, window)));
      const Point present = paths.back().second.back();
      for (int k = 0; k < 20 && !p.spread.empty(); ++k) p.modes.push_back({p.sample(random), 0});
      for (Mode& mode : p.modes) {
        mode.path.insert(mode.path.begin(), present);
        paths.emplace(paths.begin(), &fan, mode.path);  // under all the others
      }
      p.path.insert(p.path.begin(), present);
      paths.emplace_back(&truth, points_of(p.person->between(now, now + window.predicted)));
      paths.emplace_back(&predicted, p.path);
      paths.emplace_back(&observed, std::vector{present});
    });
    for (const auto& [pen, points] : paths) extent.insert(extent.end(), points.begin(), points.end());
    const std::string title =
        format("%s, frame %s", chosen[0].recording->name.c_str(),
               chosen[0].recording->notation.time(groups[0].people[0]->between(now, now)[0].frame).c_str());
    const Point corner{i % 2 == 0 ? 0 : panel.x, 30 + (i < 2 ? 0 : panel.y)};
    const Chart chart(svg, corner, panel, extent,
                      {title, chosen[0].recording->notation.origin ? "east (m)" : "x (" + unit + ")",
                       chosen[0].recording->notation.origin ? "north (m)" : "y (" + unit + ")"},
                      true);
    for (const auto& [pen, points] : paths) chart.plot(points, *pen, pen == &fan ? 0.7 : 2);
  }
  return svg.finished();
}

/// The training distance, and the validation ADE and FDE: of the single prediction, and of the best mode.
using EpochMetrics = std::array<double, 5>;

inline std::string draw_learning_curve(const std::vector<EpochMetrics>& history, const std::string& unit) {
  const std::vector<Pen> pens{
      {"training distance", kBlue}, {"validation ADE", kGreen}, {"validation FDE", kOrange, true}};
  std::vector<std::vector<Point>> curves(pens.size());
  std::vector<Point> extent{{1, 0}};
  for (std::size_t epoch = 0; epoch < history.size(); ++epoch) {
    for (std::size_t i = 0; i < pens.size(); ++i)
      extent.push_back(curves[i].emplace_back(Point{static_cast<double>(epoch + 1), history[epoch][i]}));
  }
  Svg svg(640, 430);
  svg.legend({70, 18}, pens);
  const Chart chart(svg, {0, 30}, {640, 400}, extent, {"Learning curve", "epoch", "error (" + unit + ")"}, false);
  for (std::size_t i = 0; i < pens.size(); ++i) chart.plot(curves[i], pens[i]);
  return svg.finished();
}

}  // namespace example::trajectory
