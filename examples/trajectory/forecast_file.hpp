#pragma once

#include "trajectory/evaluate.hpp"
#include "trajectory/readers/fields.hpp"

namespace example::trajectory {

/// Quoted where needed, and with a ' before anything that a spreadsheet would run as a formula.
inline std::string csv_text(const std::string& text) {
  const bool formula = text.find_first_of("=+-@\t\r") == 0 && !parse_number(text);
  if (!formula && text.find_first_of(",;\"'\t\r\n") == std::string::npos) return text;
  std::string quoted = formula ? "\"'" : "\"";
  for (const char letter : text) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + '"';
}

inline const std::string kForecastHeader = "file,id,frame,step,x,y";
inline const std::string kErrorsHeader = "file,id,frame,ade,fde,baseline_ade,baseline_fde";

/// Keeps a slip of the hand from destroying someone's tracks.
inline void check_output(const fs::path& path, const std::string& header, const char* flag) {
  if (fs::is_regular_file(path) && fs::file_size(path) > 0 && !read_file(path).starts_with(header))
    reject(path, 0,
           format("exists and holds something else. %s names the file to write; give the tracks with --test", flag));
}

/// The file, the id, and the frame that is `steps` after the prediction's present.
inline std::string place_of(const Prediction& p, Index steps) {
  const Recording& recording = *p.scene->recording;
  const double frame =
      p.person->between(p.scene->now, p.scene->now)[0].frame + static_cast<double>(steps) * recording.frame_step;
  return csv_text(recording.name) + "," + csv_text(p.person->id) + "," + recording.notation.time(frame);
}

/// Continues, from their last sighting, everyone who has two. With `uncertainty` it gives every mode, or else the
/// Gaussian's covariance.
inline std::string forecast_csv(const Forecaster& forecaster, const std::vector<Recording>& recordings,
                                bool uncertainty = false) {
  const std::vector<Scene> scenes = scenes_of(recordings, forecaster.settings.window, is_last_seen);
  const bool by_modes = uncertainty && forecaster.settings.modes > 0;
  std::string csv = kForecastHeader + (by_modes ? ",mode,probability\n" : uncertainty ? ",var_x,var_y,cov_xy\n" : "\n");
  forecaster.predict(groups_of(scenes, forecaster.settings.window, is_last_seen), [&](const Prediction& p) {
    for (std::size_t mode = 0; mode < (by_modes ? p.modes.size() : 1); ++mode) {
      for (Index i = 0; i < std::ssize(p.path); ++i) {
        const Point at = p.scene->recording->notation.as_written((by_modes ? p.modes[mode].path : p.path)[i]);
        csv += place_of(p, i + 1) + format(",%" PRId64 ",%.12g,%.12g", i + 1, at.x, at.y);
        if (by_modes) csv += format(",%zu,%.6g", mode + 1, p.modes[mode].probability);
        if (uncertainty && !by_modes) {
          const auto [a, b] = p.spread[i];
          csv += format(",%.6g,%.6g,%.6g", a.x * a.x + b.x * b.x, a.y * a.y + b.y * b.y, a.x * a.y + b.x * b.y);
        }
        csv += '\n';
      }
    }
  });
  return csv;
}

inline std::string errors_header() {
  return kErrorsHeader + ",most_probable_ade,most_probable_fde,best_of_k_ade,best_of_k_fde,miss,collision\n";
}

/// The frame is the last observed one.
inline std::string errors_row(const Prediction& p, const Score& score) {
  std::string row = place_of(p, 0);
  for (const Errors errors : {score.model, score.baseline, score.most_probable, score.best})
    row += std::isnan(errors.ade) ? ",," : format(",%.6g,%.6g", errors.ade, errors.fde);
  return row + format(",%g,%g\n", score.misses, score.collisions);
}

}  // namespace example::trajectory
