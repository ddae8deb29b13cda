#pragma once

// What a table's columns mean: by the flags, by its header, or by the shape of a file that has none.

#include "trajectory/readers/preamble.hpp"

namespace example::trajectory {

/// A data set's files, which are read as if they had this header.
struct KnownLayout {
  std::string_view name;  // for --layout
  const char* title;
  const char* header;
};

inline constexpr std::array<KnownLayout, 7> kLayouts{{
    {"plain", "", "frame id x y"},
    {"obsmat", "ETH obsmat: ", "frame id x z y"},
    {"drone", "Stanford Drone: ", "id xmin ymin xmax ymax frame lost"},
    {"kitti", "KITTI tracking, seen from above: ", "frame id _ _ _ _ _ _ _ _ _ _ _ x _ y"},
    {"kitti-image", "KITTI tracking, in the image: ", "frame id _ _ _ _ left top right bottom"},
    {"mot", "MOT: ", "frame id left top width height"},
    {"mot-gt", "MOT ground truth: ", "frame id left top width height considered"},
}};

/// The name of the layout that a first row has, or nothing.
inline std::string_view recognise(const Fields& row) {
  const std::size_t width = row.size();
  const auto at = [&](std::size_t column) { return parse_number(row[column]).value_or(Number{NAN, 0}).value; };
  const auto is_flag = [&](std::size_t column) { return at(column) == 0 || at(column) == 1; };
  if (width == 4) return "plain";
  if (width == 8 && at(3) == 0 && at(6) == 0) return "obsmat";
  if (width == 10 && std::isnan(at(9)) && is_flag(6) && is_flag(7)) return "drone";
  if ((width == 17 || width == 18) && std::isnan(at(2))) return at(1) >= 0 && at(13) == -1000 ? "kitti-image" : "kitti";
  const bool has_box = (width == 9 || width == 10) && at(4) > 0 && at(5) > 0;
  if (has_box && width == 9 && is_flag(6) && std::abs(at(8)) <= 1) return "mot-gt";
  return has_box && (at(width - 1) == -1 || (is_flag(6) && at(width - 1) == 0)) ? "mot" : "";
}

class Layout {
 public:
  Fields names;
  Index header_line = 0;
  std::string_view known;  // the name of its layout, if the columns' names are that one's
  Columns columns{};
  std::optional<std::array<std::size_t, 2>> box;  // its far corner, or its size
  bool box_is_size = false;
  std::optional<std::size_t> scene;
  std::optional<std::size_t> lost;
  std::optional<std::size_t> considered;  // a 0 there means that the row is to be ignored
  bool in_degrees = false;
  bool latitude_first = false;
  std::string description;

  Layout(const fs::path& path, const Preamble& top, const ReadOptions& options) : path_(path), options_(options) {
    name_columns(top);
    const Index line = header_line > 0 ? header_line : top.first_row;
    const HeaderMatch match = match_header(options.columns.empty() ? names : written_, options.columns);
    if (!match.problem.empty()) refuse(line, (header_line > 0 ? "" : "there is no header, and ") + match.problem);
    columns = match.columns;
    for (std::size_t role = 0; role < kRoles.size(); ++role) describe(kRoles[role], columns[role]);

    const auto are = [&](std::string_view xs, std::string_view ys) {
      return is_among(names[columns[kX]], xs) && is_among(names[columns[kY]], ys);
    };
    latitude_first = are(kLatitudes, kLongitudes);
    in_degrees = options.unit.empty() ? latitude_first || are(kLongitudes, kLatitudes) : options.unit == "degrees";
    if (in_degrees) description += ", degrees projected to metres";
    if (options.columns.empty() && is_among(names[columns[kX]], kLeftEdges)) find_box();
    considered = optional_column(line, "considered", "", "considered");
    lost = optional_column(line, "lost", options.lost, "lost islost outside isoutside");
    scene = optional_column(line, "scene", options.scene,
                            "scene sceneid scenename case caseid scenario scenarioid recording recordingid video "
                            "videoid clip clipid episode episodeid sequence sequenceid sequencename videoname");
  }

 private:
  [[noreturn]] void refuse(Index line, const std::string& cause) const {
    reject(path_, line,
           cause + ". Give a row for each sighting, and name its columns with --columns FRAME,ID,X,Y or --layout");
  }

  void name_columns(const Preamble& top) {
    Fields row = top.row;
    while (row.size() > 4 && row.back().empty()) row.pop_back();
    const bool guesses = options_.columns.empty() && options_.layout.empty();
    std::tie(names, header_line) = std::tie(top.names, top.header.number);
    if (header_line == 0) look_above(top, row.size(), guesses);
    if (guesses && header_line > 0) pass_over_placeholders(row);
    known = guesses && header_line == 0 ? recognise(row) : options_.layout;
    if (guesses && header_line == 0 && known.empty())
      refuse(top.first_row, text_of(row.size(), " columns with no header are no known layout"));

    const std::size_t width = header_line > 0 ? names.size() : top.row.size();
    written_ = names;
    for (const KnownLayout& layout : kLayouts) {
      if (layout.name != known) continue;
      names = split_fields(layout.header, ' ');
      description = layout.title;
      if (names.size() > width) refuse(top.first_row, text_of(width, " columns are too few for the layout ", known));
    }
    names.resize(width);
    if (header_line == 0) written_ = names;
  }

  /// Beside a box, MOT's header names an x and a y that are -1 if there are none.
  void pass_over_placeholders(const Fields& row) {
    const auto x = column_among(names, "x");
    const auto y = column_among(names, "y");
    const auto is_unset = [&](std::optional<std::size_t> at) {
      return at && *at < row.size() && canonical_id(row[*at]) == "-1";
    };
    if (column_among(names, kLeftEdges) && is_unset(x) && is_unset(y)) names[*x] = names[*y] = "";
  }

  /// A line with a word for each column is a header, although its names are not known.
  void look_above(const Preamble& top, std::size_t width, bool guesses) {
    const Preamble::Line& line = top.above;
    for (const char separator : {top.separator, ' '}) {
      Fields words = split_fields(line.text, separator);
      std::erase_if(words, [](const std::string& word) { return word.starts_with('(') || word.starts_with('['); });
      const std::size_t count = words.size() - std::ranges::count(words, "");
      const bool fits = count == width || (separator != ' ' && count >= 4);
      const bool is_header = fits && !line.is_comment && separator == top.separator;
      if (guesses && is_header)
        refuse(line.number, "the header " + excerpt(line.text) + " has names that are not known");
      if (guesses && (fits || match_header(words, {}).found >= 2))
        refuse(line.number, excerpt(line.text) + " may be a header. If it is none, say --header 0");
      if (is_header) std::tie(names, header_line) = std::tie(words, line.number);
    }
  }

  void find_box() {
    for (const bool is_size : {true, false}) {
      const auto across =
          column_among(names, is_size ? "width bbwidth bboxwidth w bbw bboxw" : "xmax maxx right bbright bboxright");
      const auto down = column_among(
          names, is_size ? "height bbheight bboxheight h bbh bboxh" : "ymax maxy bottom bbbottom bboxbottom");
      if (!across || !down) continue;
      box = {*across, *down};
      box_is_size = is_size;
    }
    if (box) description += ", at the centres of boxes";
  }

  /// The one that is `wanted`. Without a wish, one of the usual spellings, unless the user chose the columns.
  std::optional<std::size_t> optional_column(Index line, const std::string& role, const std::string& wanted,
                                             std::string_view usual) {
    std::optional<std::size_t> found;
    if (!wanted.empty() && wanted != "none")
      found = column_called(path_, line, written_, wanted, ("--" + role).c_str());
    if (wanted.empty() && (options_.columns.empty() || !known.empty())) found = column_among(names, usual);
    if (found) describe(role, *found);
    return found;
  }

  void describe(const std::string& role, std::size_t column) {
    description += text_of(role == kRoles[kFrame] ? "" : ", ", role, " = column ", column + 1,
                           names[column].empty() ? "" : " " + excerpt(names[column]));
  }

  const fs::path& path_;
  const ReadOptions& options_;
  Fields written_;  // the header's own names, which the flags go by
};

}  // namespace example::trajectory
