#pragma once

#include "common/columns.hpp"

namespace example::trajectory {

/// What the user says of the files. Whatever is left empty is found from each file.
struct ReadOptions {
  Fields columns{};       // frame, id, x and y
  double frame_step = 0;  // to resample to
  char decimal_mark = 0;
  char separator = 0;
  std::optional<Index> header{};  // its line, or 0 if there is none
  std::string layout{};           // see kLayouts
  std::string scene{};            // a column, or "none"
  std::string lost{};             // a column, or "none"
  std::string unit{};             // "degrees", or any other
  std::string date_format{};      // a pattern of std::chrono::parse
};

}  // namespace example::trajectory
