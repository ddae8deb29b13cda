#pragma once

// A flag for each thing that the readers would otherwise find from a file.

#include "common/program.hpp"
#include "trajectory/readers/layouts.hpp"

namespace example::trajectory {

inline void add_reading_flags(CLI::App& program, ReadOptions& options) {
  CLI::App& app = *program.add_option_group("Reading files");
  std::vector<std::string> layouts{"trajnet++"};
  for (const KnownLayout& layout : kLayouts) layouts.emplace_back(layout.name);
  const std::map<std::string, std::string> blanks{{"tab", "\t"}, {"space", " "}};

  app.add_option("--columns", options.columns, "FRAME,ID,X,Y as names or numbers from 1. No other column is then read")
      ->delimiter(',')
      ->expected(4);
  app.add_option("--scene", options.scene, "The column that splits a file into recordings, or none");
  app.add_option("--lost", options.lost, "The column that flags a position as lost, or none");
  app.add_option("--layout", options.layout, "The data set whose columns a file has")->check(CLI::IsMember(layouts));
  app.add_option("--header", options.header, "The line of the header, or 0 if there is none")
      ->check(CLI::NonNegativeNumber);
  app.add_option("--unit", options.unit, "Of x and y. Degrees are longitude and latitude, and are projected to metres")
      ->check(CLI::IsMember({"degrees", "metres", "meters", "pixels", "other"}));
  app.add_option("--date-format", options.date_format, "Of times that are not ISO 8601, such as \"%d/%m/%Y %H:%M\"");
  app.add_option("--separator", options.separator, "Between fields: one character, tab or space")
      ->transform(CLI::Transformer(blanks).description(""));
  app.add_option("--decimal-mark", options.decimal_mark, "A point or a comma; the other then groups thousands")
      ->check(CLI::IsMember({".", ","}));
  app.add_option("--frame-step", options.frame_step, "Resample to this step, in the file's unit of time")
      ->check(CLI::PositiveNumber);
}

}  // namespace example::trajectory
