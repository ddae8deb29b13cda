#pragma once

// A file's rows, as they are written: delimited text or TrajNet++ ndjson.

#include <nlohmann/json.hpp>
#include <unordered_map>

#include "common/svg.hpp"
#include "trajectory/columns.hpp"

namespace example::trajectory {

struct Row {
  double frame;
  Point at;  // NaN for a hole
  Index line;

  bool is_hole() const { return std::isnan(at.x); }
};

struct Rows {
  std::unordered_map<std::string, std::vector<Row>> by_id;
  Index title_lines = 0;

  void add(const fs::path& path, const std::string& id, Row row) {
    constexpr double kFarthest = 1e12;
    if (std::isnan(row.at.x) || std::isnan(row.at.y)) row.at = {NAN, NAN};
    if (row.at.length() > kFarthest) reject(path, row.line, "the position is more than 1e12 from the origin");
    by_id[id].push_back(row);
  }
};

class TableReader {
 public:
  TableReader(const fs::path& path, const Fields& wanted) : path_(path), wanted_(wanted) {}

  Rows read(std::string_view text) {
    for_each_line(text, [&](std::string_view line, Index number) {
      line_ = number;
      const std::string_view content = trim(line);
      if (content.find_first_not_of(";,|\t\" ") == std::string_view::npos) return;
      const bool comment = content.starts_with('#') || content.starts_with('%') || content.starts_with("//");
      if (separator_ == 0 && (comment || !starts_data(line))) return note_heading(content, line, comment);
      if (!comment && content != header_text_) read_row(line);
    });
    if (separator_ == 0 && header_.empty() && rows_.title_lines > 0)
      reject(path_, first_title_, "expected rows of numbers, such as: frame id x y");
    return std::move(rows_);
  }

 private:
  static constexpr const char* kAdvice = ". Name the columns with --columns FRAME,ID,X,Y";

  [[noreturn]] void fail(const std::string& cause) const { reject(path_, line_, cause); }

  /// The last line above the data that names the most columns is the header. Any other is a title.
  void note_heading(std::string_view content, std::string_view line, bool comment) {
    if (comment) line = content.substr(std::min(content.size(), content.find_first_not_of("#%/ \t")));
    if (!comment && rows_.title_lines++ == 0) first_title_ = line_;
    if (!comment) last_title_ = {line, line_};
    for (auto separator = kSeparators.rbegin(); separator != kSeparators.rend(); ++separator) {
      split_fields(line, *separator, fields_);
      const HeaderMatch match = match_header(fields_, wanted_);
      if (match.found < std::max(comment ? 4 : 2, match_.found) || (comment && !header_text_.empty())) continue;
      std::tie(header_, match_, header_line_) = std::tie(fields_, match, line_);
      header_text_ = comment ? "" : content;
    }
  }

  /// Whether a line is the first of the data. If so, it settles the separator and the columns.
  bool starts_data(std::string_view line) {
    Index most = 0;
    for (const char separator : kSeparators) {
      split_fields(line, separator, fields_);
      const Index numbers =
          std::ranges::count_if(fields_, [](const std::string& field) { return parse_number(field).has_value(); });
      const Index holes = std::ranges::count_if(fields_, is_missing);
      const bool under_header =
          match_.found == 4 && fields_.size() >= header_.size() - std::ranges::count(header_, "") && numbers > 0;
      if (!under_header && (numbers < 1 || 2 * numbers < std::ssize(fields_) - holes)) continue;
      // Decimal commas look like separators, but those would leave fields such as "5 2" that are no numbers.
      const bool clean = std::ranges::none_of(
          fields_, [](const std::string& field) { return field.find_first_of("; \t|") != std::string::npos; });
      const Index score = std::min<Index>(numbers + holes, 4) + (clean ? 4 : 0) + (under_header ? 8 : 0);
      if (score > most) std::tie(most, separator_) = std::tie(score, separator);
    }
    if (separator_ == 0) return false;
    split_fields(line, separator_, fields_);
    header_.empty() ? columns_by_layout() : columns_by_header();
    return true;
  }

  void columns_by_header() {
    if (!match_.problem.empty()) reject(path_, header_line_, match_.problem + kAdvice);
    rows_.title_lines -= header_text_.empty() ? 0 : 1;
    width_ = header_.size();
  }

  void columns_by_layout() {
    width_ = fields_.size();
    while (width_ > 4 && fields_[width_ - 1].empty() && wanted_.empty()) --width_;
    match_ = match_header(Fields(width_), wanted_);
    if (!wanted_.empty()) {
      if (!match_.problem.empty())
        fail("there is no header, and " + match_.problem + format(". Give --columns numbers from 1 to %zu", width_));
      return;
    }
    Fields above;
    split_fields(last_title_.first, separator_, above);
    if (separator_ != ' ' && std::ssize(above) - std::ranges::count(above, "") >= 4) {
      reject(path_, last_title_.second, std::string("these column names are not known") + kAdvice);
    }
    const auto is_zero = [&](std::size_t column) {
      return parse_number(fields_[column]).value_or(Number{1, 0}).value == 0;
    };
    const bool obsmat = width_ == 8 && is_zero(3) && is_zero(6);  // frame id x z y vx vz vy
    if (width_ < 4) fail(format("expected 4 columns (frame id x y), but found %zu", width_));
    if (width_ > 4 && !obsmat) fail(format("%zu columns with no header are no known layout", width_) + kAdvice);
    match_.columns = {0, 1, 2, obsmat ? 4U : 3U};
  }

  double number(std::size_t role) {
    const std::string& field = fields_[match_.columns[role]];
    if (role >= 2 && is_missing(field)) return NAN;
    const auto parsed = parse_number(field);
    if (!parsed) fail(format("%s is %s, which is not a finite number", kRoles[role], excerpt(field).c_str()));
    if (parsed->mark != 0 && mark_ != 0 && parsed->mark != mark_) {
      fail(
          format("%s has '%c' where earlier numbers have the decimal mark '%c'. Save the file with one mark, and no "
                 "thousands separators",
                 excerpt(field).c_str(), parsed->mark, mark_));
    }
    if (parsed->mark != 0) mark_ = parsed->mark;
    return parsed->value;
  }

  void read_row(std::string_view line) {
    const std::size_t needed = std::ranges::max(match_.columns) + 1;
    const auto split = [&](char separator) {
      split_fields(line, separator, fields_);
      while (fields_.size() > width_ && fields_.back().empty()) fields_.pop_back();
      // Between blanks a field cannot be empty, so a short row has its later fields in the wrong columns.
      return fields_.size() <= width_ && fields_.size() >= (separator == ' ' ? width_ : needed);
    };
    if (!split(separator_) && !(separator_ == '\t' && split(' ')))
      fail(format("expected %zu columns, but found %zu", width_, fields_.size()));
    const std::string& id = fields_[match_.columns[1]];
    if (id.empty() || id == "?") fail("the id is missing");
    rows_.add(path_, canonical_id(id), {number(0), {number(2), number(3)}, line_});
  }

  const fs::path& path_;
  const Fields& wanted_;
  Rows rows_;
  Index line_ = 0;
  Fields fields_;

  Index first_title_ = 0;
  std::pair<std::string_view, Index> last_title_;
  Fields header_;
  std::string_view header_text_;  // empty if the header is in a comment
  Index header_line_ = 0;
  HeaderMatch match_;
  char separator_ = 0;  // 0 until the data starts
  char mark_ = 0;
  std::size_t width_ = 0;
};

/// Scene lines only name stretches of the tracks, so they add nothing.
inline Rows read_ndjson(const fs::path& path, std::string_view text) {
  Rows rows;
  for_each_line(text, [&](std::string_view line, Index number) {
    if (trim(line).empty() || trim(line).starts_with('#')) return;
    const auto object = nlohmann::json::parse(line, nullptr, false);
    if (!object.is_object()) reject(path, number, "expected one JSON object on each line");
    if (!object.contains("track") && object.contains("scene")) return;
    if (!object.contains("track")) reject(path, number, R"(expected a "track" or a "scene")");
    const auto field = [&](const char* key, bool may_be_missing) -> const nlohmann::json& {
      if (!object["track"].contains(key)) reject(path, number, format(R"(the track has no "%s")", key));
      const nlohmann::json& value = object["track"][key];
      const bool missing = value.is_null() || (value.is_string() && is_missing(value.get<std::string>()));
      if (value.is_number() || (may_be_missing ? missing : *key == 'p' && value.is_string())) return value;
      reject(path, number, format(R"("%s" is not a number)", key));
    };
    const auto position = [&](const char* key) {
      return field(key, true).is_number() ? field(key, true).get<double>() : NAN;
    };
    const nlohmann::json& id = field("p", false);
    rows.add(path, canonical_id(id.is_string() ? id.get<std::string>() : id.dump()),
             {field("f", false).get<double>(), {position("x"), position("y")}, number});
  });
  return rows;
}

inline Rows read_rows(const fs::path& path, std::string_view text, const Fields& columns) {
  const bool is_json = text.substr(std::min(text.size(), text.find_first_not_of(" \t\n"))).starts_with('{');
  return is_json || path.extension() == ".ndjson" ? read_ndjson(path, text) : TableReader(path, columns).read(text);
}

}  // namespace example::trajectory
