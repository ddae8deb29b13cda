#pragma once

// Scores as a table, and as JSON.

#include "trajectory/evaluate.hpp"

namespace example::trajectory {

inline std::string table_header(const Score& score) {
  return std::string("ADE/FDE     windows  model              constant velocity  ") +
         (std::isnan(score.best.ade) ? "" : "best of k          by scenes          most probable      ") +
         "misses  collisions\n";
}

inline std::string table_row(const std::string& name, const Score& score) {
  if (score.windows == 0) return format("%-10s has no complete window\n", name.c_str());
  const auto cell = [](Errors errors) { return format("%-18s ", errors.text().c_str()); };
  return format("%-10s %8" PRId64 "  ", name.c_str(), score.windows) + cell(score.model) + cell(score.baseline) +
         (std::isnan(score.best.ade) ? "" : cell(score.best) + cell(score.best_in_scene) + cell(score.most_probable)) +
         format("%5.1f%%  %9.1f%%\n", 100 * score.misses, 100 * score.collisions);
}

inline std::vector<std::pair<std::string, double>> json_fields(const Score& score, double seconds, int samples) {
  std::vector<std::pair<std::string, double>> fields{{"windows", score.windows}};
  const auto add = [&](const std::string& prefix, Errors errors) {
    fields.insert(fields.end(), {{prefix + "ade", errors.ade}, {prefix + "fde", errors.fde}});
  };
  add("", score.model);
  add("baseline_", score.baseline);
  fields.insert(fields.end(),
                {{"seconds", seconds}, {"miss_rate", score.misses}, {"collision_rate", score.collisions}});
  if (samples > 0) fields.emplace_back("samples", samples);
  if (samples == 0 && std::isnan(score.best.ade)) return fields;
  add("best_of_k_", score.best);
  add("joint_", score.best_in_scene);
  add("most_probable_", score.most_probable);
  return fields;
}

}  // namespace example::trajectory
