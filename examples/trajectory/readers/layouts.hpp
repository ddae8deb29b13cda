#pragma once

// What a table's columns mean: by its header, or by the shape of a file that has none.

#include "trajectory/columns.hpp"

namespace example::trajectory {

/// A layout without a header is read as if it had this one.
struct KnownLayout {
  const char* name;
  const char* header;  // null if it is not read
  const char* advice = "";
};

/// `row` is the first, and `lines` counts all.
inline std::optional<KnownLayout> recognise(const Fields& row, Index lines) {
  const std::size_t width = row.size();
  const auto at = [&](std::size_t column) { return parse_number(row[column]).value_or(Number{NAN, 0}).value; };
  const auto is_flag = [&](std::size_t column) { return at(column) == 0 || at(column) == 1; };
  if (lines == 4 && width > 18)
    return {{"a transposed table, with a column for each sighting", nullptr, "Save it with a row for each"}};
  if (width == 4) return {{"", "frame id x y"}};
  if (width == 8 && at(3) == 0 && at(6) == 0) return {{"ETH obsmat", "frame id x z y vx vz vy"}};
  if (width == 10 && std::isnan(at(9)) && is_flag(6) && is_flag(7))
    return {{"Stanford Drone", "id xmin ymin xmax ymax frame lost occluded generated label"}};
  if ((width == 17 || width == 18) && std::isnan(at(2))) {
    if (at(1) >= 0 && at(13) == -1000)
      return {{"KITTI tracking, in the image", "frame id type _ _ _ left top right bottom"}};
    return {{"KITTI tracking, seen from above", "frame id type _ _ _ _ _ _ _ _ _ _ x _ y"}};
  }
  if (width == 18 && at(3) > 1e12) return {{"NGSIM", nullptr, "Read it with --columns 2,1,5,6"}};
  if (width < 9 || width > 10 || !(at(4) > 0 && at(5) > 0)) return std::nullopt;
  if (width == 9 && is_flag(6) && std::abs(at(8)) <= 1)
    return {{"MOT ground truth", "frame id left top width height considered"}};
  if (at(width - 1) == -1 || (is_flag(6) && at(width - 1) == 0)) return {{"MOT", "frame id left top width height"}};
  return std::nullopt;
}

/// Headers of files that hold no row for each sighting.
inline std::optional<KnownLayout> recognise_heading(const Fields& header) {
  constexpr const char* kAdvice = "Save it with a row for each sighting: frame, id, x and y";
  if (is_among(header[0], "scorer")) return {{"DeepLabCut's table", nullptr, kAdvice}};
  if (column_named(header, "splines")) return {{"UCY's splines (.vsp)", nullptr, kAdvice}};
  if (column_named(header, "x1") && column_named(header, "x3"))
    return {{"a wide table, with columns for each person or step", nullptr, kAdvice}};
  return std::nullopt;
}

struct Layout {
  Columns columns{};
  std::optional<std::array<std::size_t, 2>> box{};  // its far corner, or its size
  bool box_is_size = false;
  std::optional<std::size_t> scene{};
  std::optional<std::size_t> lost{};
  bool lost_when = true;  // the flag that says so
  bool in_degrees = false;
  bool latitude_first = false;
  std::string description{};

  Layout() = default;

  /// A box is read by its centre, unless the columns were `chosen` by hand.
  Layout(const Fields& header, const Columns& found, bool chosen) : columns(found) {
    const auto say = [&](const std::string& role, std::size_t column) {
      description += (description.empty() ? "" : ", ") + role + format(" = column %zu", column + 1) +
                     (header[column].empty() ? "" : " " + excerpt(header[column]));
    };
    for (std::size_t role = 0; role < kRoles.size(); ++role) say(kRoles[role], columns[role]);
    latitude_first = is_among(header[columns[2]], kLatitudes) && is_among(header[columns[3]], kLongitudes);
    in_degrees =
        latitude_first || (is_among(header[columns[2]], kLongitudes) && is_among(header[columns[3]], kLatitudes));
    if (in_degrees) description += ", degrees projected to metres";
    for (const bool is_size : {true, false}) {
      const auto across =
          column_named(header, is_size ? "width bbwidth bboxwidth w bbw bboxw" : "xmax maxx right bbright bboxright");
      const auto down = column_named(
          header, is_size ? "height bbheight bboxheight h bbh bboxh" : "ymax maxy bottom bbbottom bboxbottom");
      if (across && down && !chosen && is_among(header[columns[2]], spellings(2).back()))
        box = {{*across, *down}}, box_is_size = is_size;
    }
    if (box) description += ", at the centres of boxes";
    lost = column_named(header, "lost islost outside isoutside");
    if (!lost) lost = column_named(header, "considered"), lost_when = false;
    if (lost) say("lost", *lost);
    scene = column_named(header,
                         "scene sceneid scenename case caseid scenario scenarioid recording recordingid video videoid "
                         "clip clipid episode episodeid sequence sequenceid sequencename videoname");
    if (scene && std::ranges::count(columns, *scene) > 0) scene.reset();
    if (scene) say("scene", *scene);
  }
};

}  // namespace example::trajectory
