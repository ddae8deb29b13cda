#pragma once

// Delimited text: its titles, its header and its rows.

#include "trajectory/layouts.hpp"
#include "trajectory/rows.hpp"

namespace example::trajectory {

class TableReader {
 public:
  TableReader(const fs::path& path, const ReadOptions& options)
      : path_(path),
        options_(options),
        by_numbers_(!options.columns.empty() && std::ranges::all_of(options.columns, [](const auto& name) {
          return parse_number(name).has_value();
        })) {}

  Rows read(std::string_view text) {
    text_ = text;
    for_each_line(text, [&](std::string_view line, Index number) {
      line_ = number;
      const std::string_view content = trim(line);
      if (content.find_first_not_of(";,|\t\" ") == std::string_view::npos) return;
      const bool comment = is_comment(content);
      if (separator_ == 0 && (comment || !starts_data(line))) return note_heading(content, line, comment);
      comment                   ? void(++rows_.skipped["comments"])
      : content == header_.text ? void(++rows_.skipped["repeated headers"])
                                : read_row(line);
    });
    if (separator_ == 0 && header_.line == 0 && above_.line > 0 && !above_.is_comment)
      reject(path_, above_.line, "expected rows of numbers, such as: frame id x y");
    if (const std::string number = marks_.ambiguous(separator_); !number.empty() && options_.decimal_mark == 0)
      reject(path_, marked_line_,
             excerpt(number) +
                 " is ambiguous: its mark may group thousands or start decimals. Say which mark is the decimal one, "
                 "with --decimal-mark");
    return std::move(rows_);
  }

 private:
  static constexpr const char* kAdvice = ". Name the columns with --columns FRAME,ID,X,Y";

  /// A line above the data.
  struct Heading {
    std::string_view text;
    Index line = 0;
    bool is_comment = false;
  };

  [[noreturn]] void fail(const std::string& cause) const { reject(path_, line_, cause); }

  void refuse_unread(const std::optional<KnownLayout>& layout) const {
    if (layout && !layout->header) fail(format("this is %s, which is not read. %s", layout->name, layout->advice));
  }

  /// Where ids come first, a line that starts with #2 is a row.
  bool is_comment(std::string_view content) const {
    if (!content.starts_with('#') && !content.starts_with('%') && !content.starts_with("//")) return false;
    const bool ids_come_first = by_numbers_ ? options_.columns[1] == "1" : match_.found == 4 && match_.columns[1] == 0;
    const auto numbers_between = [&](char separator) {
      Fields fields;
      split_fields(content, separator, fields);
      return fields.size() >= 4 && std::ranges::count_if(fields, is_numeric) >= 2;
    };
    return !ids_come_first || content.size() < 2 || content[1] == ' ' ||
           std::ranges::none_of(kSeparators, numbers_between);
  }

  static bool is_numeric(const std::string& field) { return parse_number(field) || parse_time(field); }

  /// A rule has none, and nor has a line of units in brackets.
  static bool has_words(std::string_view line) {
    int depth = 0;
    return std::ranges::any_of(line, [&](unsigned char letter) {
      depth += letter == '(' || letter == '[' ? 1 : letter == ')' || letter == ']' ? -1 : 0;
      return depth == 0 && (letter >= 0x80 || std::isalnum(letter));
    });
  }

  /// The last line above the data that names the most columns is the header.
  void note_heading(std::string_view content, std::string_view line, bool comment) {
    if (comment) line = content.substr(std::min(content.size(), content.find_first_not_of("#%/ \t")));
    ++rows_.skipped[comment ? "comments" : "title lines"];
    if (has_words(line) && (!comment || above_.line == 0 || above_.is_comment)) above_ = {line, line_, comment};
    for (auto separator = kSeparators.rbegin(); separator != kSeparators.rend() && !by_numbers_; ++separator) {
      split_fields(line, *separator, fields_);
      if (!comment && options_.columns.empty()) refuse_unread(recognise_heading(fields_));
      const HeaderMatch match = match_header(fields_, options_.columns);
      if (match.found < std::max(comment ? 4 : 2, match_.found) || (comment && header_.line > 0 && !header_.is_comment))
        continue;
      std::tie(names_, match_) = std::tie(fields_, match);
      header_ = {content, line_, comment};
    }
  }

  /// Whether a line is the first of the data. If so, it settles the separator and the columns.
  bool starts_data(std::string_view line) {
    Index most = 0;
    for (const char separator : kSeparators) {
      split_fields(line, separator, fields_);
      const Index numbers = std::ranges::count_if(fields_, is_numeric);
      const Index holes = std::ranges::count_if(fields_, is_missing);
      const bool under_header =
          match_.found == 4 && fields_.size() >= names_.size() - std::ranges::count(names_, "") && numbers > 0;
      if (!under_header && (numbers < 1 || 2 * numbers < std::ssize(fields_) - holes)) continue;
      // Decimal commas look like separators, but those would leave fields such as "5 2" that are no numbers.
      const bool clean = std::ranges::none_of(fields_, [](const std::string& field) {
        return field.find_first_of("; \t|") != std::string::npos && !parse_time(field);
      });
      const Index score = std::min<Index>(numbers + holes, 4) + (clean ? 4 : 0) + (under_header ? 8 : 0) +
                          (under_header && fields_.size() == names_.size() ? 8 : 0);
      if (score > most) std::tie(most, separator_) = std::tie(score, separator);
    }
    if (separator_ == 0) return false;
    split_fields(line, separator_, fields_);
    header_.line == 0 ? name_by_layout() : pass_over_placeholders();
    if (!match_.problem.empty() && header_.line > 0) reject(path_, header_.line, match_.problem + kAdvice);
    if (!match_.problem.empty())
      fail("there is no header, and " + match_.problem +
           format(". Give --columns numbers from 1 to %zu", names_.size()));
    if (header_.line > 0) --rows_.skipped[header_.is_comment ? "comments" : "title lines"];
    layout_ = Layout(names_, match_.columns, !options_.columns.empty());
    rows_.columns += layout_.description;
    const std::string& time = fields_[std::min(fields_.size() - 1, match_.columns[0])];
    const bool has_dates = parse_time(time).has_value();
    rows_.notation = {has_dates, has_dates && time.find_first_of("ZU+-", 10) != std::string::npos,
                      layout_.latitude_first};
    return true;
  }

  /// Beside a box, MOT's header names an x, y and z that are -1 if there are none.
  void pass_over_placeholders() {
    const auto z = column_named(names_, "z");
    if (!options_.columns.empty() || match_.found < 4 || !z || !column_named(names_, spellings(2).back())) return;
    const std::array places{match_.columns[2], match_.columns[3], *z};
    if (!std::ranges::all_of(places,
                             [&](std::size_t at) { return at < fields_.size() && canonical_id(fields_[at]) == "-1"; }))
      return;
    for (const std::size_t at : places) names_[at] = "_";
    match_ = match_header(names_, {});
  }

  void name_by_layout() {
    while (fields_.size() > 4 && fields_.back().empty() && options_.columns.empty()) fields_.pop_back();
    const std::size_t width = fields_.size();
    const auto known =
        recognise(fields_, width > 18 ? std::ranges::count(text_, '\n') + (text_.ends_with('\n') ? 0 : 1) : 0);
    split_fields(above_.text, separator_, names_);
    std::erase_if(names_,
                  [](const std::string& name) { return name.starts_with('(') || name.starts_with('['); });  // units
    const auto named = static_cast<std::size_t>(std::ssize(names_) - std::ranges::count(names_, ""));
    const bool is_header = !above_.is_comment && (named == width || (separator_ != ' ' && named >= 4));
    if (options_.columns.empty() || width > 18) refuse_unread(known);
    if (options_.columns.empty()) {
      if (is_header)
        reject(path_, above_.line, "the header " + excerpt(above_.text) + " has names that are not known" + kAdvice);
      if (width < 4) fail(format("expected 4 columns (frame id x y), but found %zu", width));
      if (!known) fail(format("%zu columns with no header are no known layout", width) + kAdvice);
      if (named >= width)
        rows_.warnings.push_back(
            format("line %td was skipped, but may be a header: %s", above_.line, excerpt(above_.text).c_str()) +
            kAdvice);
    }
    if (is_header) header_ = above_;
    if (!is_header)
      split_fields(known && known->header && (width > 4 || options_.columns.empty()) ? known->header : "", ' ', names_);
    if (!is_header && known && *known->name != 0) rows_.columns = std::string(known->name) + ": ";
    names_.resize(width);
    match_ = match_header(names_, options_.columns);
  }

  double number(std::size_t column, const char* role) {
    std::string& field = fields_[column];
    const bool is_position = column != layout_.columns[0];
    if (is_position && is_missing(field)) return NAN;
    if (options_.decimal_mark != 0 && !remove_grouping(field, options_.decimal_mark == '.' ? ',' : '.'))
      fail(format("%s is %s, which does not fit --decimal-mark", role, excerpt(field).c_str()));
    const auto parsed = parse_number(field);
    if (!parsed) fail(format("%s is %s, which is not a finite number", role, excerpt(field).c_str()));
    if (marks_.mark() == 0) marked_line_ = line_;
    if (!marks_.note(field, parsed->mark, is_position)) {
      fail(format("%s has '%c' where earlier numbers have the decimal mark '%c'. Say which it is, with --decimal-mark",
                  excerpt(field).c_str(), parsed->mark, marks_.mark()));
    }
    return parsed->value;
  }

  double frame() {
    if (!rows_.notation.has_dates) return number(layout_.columns[0], "frame");
    const std::string& field = fields_[layout_.columns[0]];
    if (field != last_time_.first) last_time_ = {field, parse_time(field)};
    if (!last_time_.second) fail("the time " + excerpt(field) + " is no ISO date and time");
    return *last_time_.second;
  }

  Point position() {
    if (layout_.lost && !is_among(fields_[*layout_.lost], "0 00 false f no n") == layout_.lost_when &&
        !fields_[*layout_.lost].empty())
      return {NAN, NAN};
    Point at{number(layout_.columns[2], "x"), number(layout_.columns[3], "y")};
    if (layout_.box) {
      const Point other{number((*layout_.box)[0], "the box"), number((*layout_.box)[1], "the box")};
      at = layout_.box_is_size ? at + other * 0.5 : (at + other) * 0.5;
    }
    if (!layout_.in_degrees || std::isnan(at.x + at.y)) return at;
    if (layout_.latitude_first) at = {at.y, at.x};
    if (std::abs(at.y) >= 90 || std::abs(at.x) > 360)
      fail(format("%g is no latitude, or %g no longitude, in degrees", at.y, at.x));
    if (!rows_.notation.origin) rows_.notation.origin = at;
    return rows_.notation.in_metres(at);
  }

  void read_row(std::string_view line) {
    const std::size_t width = names_.size();
    const auto split = [&](char separator) {
      split_fields(line, separator, fields_);
      while (fields_.size() > width && fields_.back().empty()) fields_.pop_back();
      // Between blanks a field cannot be empty, so a short row has its later fields in the wrong columns.
      return fields_.size() <= width &&
             fields_.size() > (separator == ' ' ? width - 1 : std::ranges::max(layout_.columns));
    };
    if (!split(separator_) && !(separator_ == '\t' && split(' ')))
      fail(format("expected %zu columns, but found %zu", width, fields_.size()));
    fields_.resize(width);
    rows_.add(path_, layout_.scene ? canonical_id(fields_[*layout_.scene]) : "",
              canonical_id(fields_[layout_.columns[1]]), {frame(), position(), line_});
  }

  const fs::path& path_;
  const ReadOptions& options_;
  bool by_numbers_;  // so that no line's names decide
  std::string_view text_;
  Rows rows_;
  Index line_ = 0;
  Fields fields_;
  Heading above_;  // the last title, or else the last comment
  Heading header_;
  Fields names_;
  HeaderMatch match_;
  Layout layout_;
  char separator_ = 0;  // 0 until the data starts
  DecimalMarks marks_;
  Index marked_line_ = 0;
  std::pair<std::string, std::optional<double>> last_time_;
};

inline Rows read_rows(const fs::path& path, std::string_view text, const ReadOptions& options) {
  const bool is_json = text.substr(std::min(text.size(), text.find_first_not_of(" \t\n"))).starts_with('{');
  return is_json || path.extension() == ".ndjson" ? read_ndjson(path, text) : TableReader(path, options).read(text);
}

}  // namespace example::trajectory
