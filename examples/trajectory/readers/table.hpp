#pragma once

// The rows of delimited text.

#include "trajectory/readers/layouts.hpp"
#include "trajectory/readers/rows.hpp"

namespace example::trajectory {

class TableReader {
 public:
  TableReader(const fs::path& path, const Preamble& top, const ReadOptions& options)
      : path_(path), top_(top), options_(options), layout_(path, top, options) {
    const std::string& time = top.row[std::min(top.row.size() - 1, layout_.columns[kFrame])];
    const bool has_dates = !options.date_format.empty() || parse_time(time);
    const bool has_zone = options.date_format.empty() ? time.find_first_of("ZU+-", 10) != std::string::npos
                                                      : options.date_format.find_first_of("zZ") != std::string::npos;
    rows_.notation = {has_dates, has_dates && has_zone, layout_.latitude_first};
    rows_.columns = layout_.description;
    rows_.in_degrees = layout_.in_degrees;
  }

  Rows read(std::string_view text) {
    std::string_view header;
    for_each_line(text, [&](std::string_view line, Index number) {
      line_ = number;
      if (is_blank(line)) return;
      if (number == layout_.header_line) {
        header = trim(line);
      } else if (top_.is_comment(trim(line))) {
        ++rows_.skipped["comments"];
      } else if (number < top_.first_row || trim(line) == header) {
        ++rows_.skipped[number < top_.first_row ? "title lines" : "repeated headers"];
      } else {
        read_row(line);
      }
    });
    if (const std::string number = marks_.ambiguous(top_.separator); !number.empty() && options_.decimal_mark == 0)
      reject(path_, marked_line_,
             excerpt(number) +
                 " is ambiguous: its mark may group thousands or start decimals. Say which mark is the decimal one, "
                 "with --decimal-mark");
    if (unsure_line_ > 0 && !has_confidences_)
      reject(path_, unsure_line_,
             "the 0 in column 7 means \"ignored\" in MOT's ground truth, but not in a tracker's output. Say which this "
             "is, with --layout mot-gt or --layout mot");
    return std::move(rows_);
  }

 private:
  [[noreturn]] void fail(const std::string& cause) const { reject(path_, line_, cause); }

  double number(std::size_t column, const char* role) {
    std::string& field = fields_[column];
    const bool is_position = column != layout_.columns[kFrame];
    if (is_position && is_missing(field)) return NAN;
    if (options_.decimal_mark != 0 && !remove_grouping(field, options_.decimal_mark == '.' ? ',' : '.'))
      fail(text_of(role, " is ", excerpt(field), ", which does not fit --decimal-mark"));
    const auto parsed = parse_number(field);
    if (!parsed)
      fail(text_of(role, " is ", excerpt(field), ", which is not a finite number", is_position ? "" : kDateAdvice));
    if (marks_.mark() == 0) marked_line_ = line_;
    if (!marks_.note(field, parsed->mark, is_position)) {
      fail(text_of(excerpt(field), " has '", parsed->mark, "' where earlier numbers have the decimal mark '",
                   marks_.mark(), "'. Say which it is, with --decimal-mark"));
    }
    return parsed->value;
  }

  double frame() {
    if (!rows_.notation.has_dates) return number(layout_.columns[kFrame], "frame");
    const std::string& field = fields_[layout_.columns[kFrame]];
    if (field != last_time_.first) last_time_ = {field, parse_time(field, options_.date_format)};
    if (last_time_.second) return *last_time_.second;
    fail("the time " + excerpt(field) +
         (options_.date_format.empty() ? text_of(" is no ISO date and time", kDateAdvice)
                                       : " does not fit --date-format"));
  }

  bool is_lost() const {
    if (!layout_.lost) return false;
    const std::string& flag = fields_[*layout_.lost];
    if (const auto number = parse_number(flag)) return number->value != 0;
    if (is_missing(flag) || is_among(flag, "false f no n")) return false;
    if (is_among(flag, "true t yes y")) return true;
    fail(excerpt(flag) + " does not say whether a position is lost. Write 0 or 1, or say --lost none");
  }

  Point position() {
    if (is_lost()) return {NAN, NAN};
    Point at{number(layout_.columns[kX], "x"), number(layout_.columns[kY], "y")};
    if (layout_.box) {
      const Point other{number((*layout_.box)[0], "the box"), number((*layout_.box)[1], "the box")};
      at = layout_.box_is_size ? at + other * 0.5 : (at + other) * 0.5;
    }
    return layout_.latitude_first && layout_.in_degrees ? Point{at.y, at.x} : at;
  }

  /// Between blanks a field cannot be empty, so a short row has its later fields in the wrong columns.
  bool split(std::string_view line, char separator) {
    const std::size_t width = layout_.names.size();
    split_fields(line, separator, fields_);
    while (fields_.size() > width && fields_.back().empty()) fields_.pop_back();
    return fields_.size() <= width &&
           fields_.size() > (separator == ' ' ? width - 1 : std::ranges::max(layout_.columns));
  }

  void read_row(std::string_view line) {
    if (!split(line, top_.separator) && !(top_.separator == '\t' && split(line, ' ')))
      fail(text_of("expected ", layout_.names.size(), " columns, but found ", fields_.size()));
    fields_.resize(layout_.names.size());
    if (layout_.known == "mot" && options_.layout.empty()) {
      const std::string confidence = canonical_id(fields_[6]);
      if (confidence == "0" && unsure_line_ == 0) unsure_line_ = line_;
      has_confidences_ = has_confidences_ || (confidence != "0" && confidence != "1");
    }
    if (layout_.considered && canonical_id(fields_[*layout_.considered]) == "0") {
      ++rows_.skipped["ignored rows"];
      return;
    }
    rows_.add(path_, layout_.scene ? canonical_id(fields_[*layout_.scene]) : "",
              canonical_id(fields_[layout_.columns[kId]]), {frame(), position(), line_});
  }

  static constexpr const char* kDateAdvice = ". Say how dates are written, as in --date-format \"%d/%m/%Y %H:%M\"";

  const fs::path& path_;
  const Preamble& top_;
  const ReadOptions& options_;
  Layout layout_;
  Rows rows_;
  Index line_ = 0;
  Fields fields_;
  DecimalMarks marks_;
  Index marked_line_ = 0;  // the first with a decimal mark
  Index unsure_line_ = 0;  // the first of a MOT file whose confidence may be a flag
  bool has_confidences_ = false;
  std::pair<std::string, std::optional<double>> last_time_;
};

inline Rows read_rows(const fs::path& path, std::string_view text, const ReadOptions& options) {
  const bool looks_like_json = text.substr(std::min(text.size(), text.find_first_not_of(" \t\n"))).starts_with('{');
  if (options.layout.empty() ? looks_like_json || path.extension() == ".ndjson" : options.layout == "trajnet++")
    return read_ndjson(path, text, options.unit == "degrees");
  const Preamble top(text, options);
  if (top.first_row > 0) return TableReader(path, top, options).read(text);
  if (top.header.number == 0 && top.above.number > 0 && !top.above.is_comment)
    reject(path, top.above.number, "expected rows of numbers, such as: frame id x y");
  return {};
}

}  // namespace example::trajectory
