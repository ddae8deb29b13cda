#pragma once

#include "trajectory/fields.hpp"
#include "trajectory/forecaster.hpp"

namespace example::trajectory {

/// Quoted where needed, and with a ' before anything that a spreadsheet would run as a formula.
inline std::string csv_text(const std::string& text) {
  const bool formula = text.find_first_of("=+-@\t\r") == 0 && !parse_number(text);
  if (!formula && text.find_first_of(",;\"'\t\r\n") == std::string::npos) return text;
  std::string quoted = formula ? "\"'" : "\"";
  for (const char letter : text) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + '"';
}

inline constexpr std::string_view kForecastHeader = "file,id,frame,step,x,y\n";

/// Keeps a slip of the hand from destroying someone's tracks.
inline void check_forecast_path(const fs::path& path) {
  if (fs::is_regular_file(path) && fs::file_size(path) > 0 && !read_file(path).starts_with(kForecastHeader)) {
    reject(path, 0, "exists and is not a forecast. --forecast names the file to write; give the tracks with --test");
  }
}

/// Continues, from their last sighting, everyone who has two.
inline std::string forecast_csv(const Forecaster& forecaster, const std::vector<Recording>& recordings) {
  const Eligible is_last = [](const Track& person, Index now, Window) {
    return person.sightings.size() >= 2 && person.sightings.back().step == now;
  };
  const std::vector<Scene> scenes = scenes_of(recordings, forecaster.settings.window, is_last);
  std::string csv(kForecastHeader);
  forecaster.predict(groups_of(scenes, forecaster.settings.window, is_last), [&](const Prediction& p) {
    const Recording& recording = *p.scene->recording;
    for (Index step = 1; step <= std::ssize(p.path); ++step) {
      csv += format("%s,%s,%.15g,%td,%.12g,%.12g\n", csv_text(recording.name).c_str(), csv_text(p.person->id).c_str(),
                    p.person->sightings.back().frame + static_cast<double>(step) * recording.frame_step, step,
                    p.path[step - 1].x, p.path[step - 1].y);
    }
  });
  return csv;
}

}  // namespace example::trajectory
