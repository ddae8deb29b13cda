#pragma once

// What stands above a table's rows: titles, comments and a header.

#include "trajectory/notation.hpp"
#include "trajectory/readers/columns.hpp"
#include "trajectory/readers/fields.hpp"
#include "trajectory/readers/options.hpp"

namespace example::trajectory {

inline bool is_blank(std::string_view line) {
  return trim(line).find_first_not_of(";,|\t\" ") == std::string_view::npos;
}

class Preamble {
 public:
  struct Line {
    std::string_view text;  // without a comment's mark
    Index number = 0;
    bool is_comment = false;
  };

  char separator = 0;
  Index first_row = 0;  // its line, or 0 if there is none
  Fields row;           // its fields
  Line header;          // the last line that names the most columns
  Fields names;         // of that
  Line above;           // the last title, or else the last comment

  Preamble(std::string_view text, const ReadOptions& options) : options_(options) {
    for (Index number = 1; first_row == 0 && !text.empty(); ++number) {
      const std::string_view line = take_line(text);
      if (is_blank(line) || number < options.header.value_or(0)) continue;
      if (number == options.header || is_comment(trim(line)) || !is_row(line)) {
        note_heading(line, number);
      } else {
        first_row = number;
      }
    }
    if (options.header > 0 && first_row > 0) split_fields(header.text, separator, names);
  }

  /// Where ids come first, a line that starts with #2 is a row.
  bool is_comment(std::string_view line) const {
    if (!line.starts_with('#') && !line.starts_with('%') && !line.starts_with("//")) return false;
    const bool ids_come_first =
        are_numbered() ? options_.columns[kId] == "1" : match_.found == 4 && match_.columns[kId] == 0;
    const auto has_numbers_between = [&](char each) {
      const Fields fields = split_fields(line, each);
      return fields.size() >= 4 && count_numbers(fields) >= 2;
    };
    return !ids_come_first || line.size() < 2 || line[1] == ' ' ||
           std::ranges::none_of(kSeparators, has_numbers_between);
  }

 private:
  bool are_numbered() const {
    return !options_.columns.empty() && std::ranges::all_of(options_.columns, is_column_number);
  }

  std::string_view separators() const {
    return options_.separator != 0 ? std::string_view(&options_.separator, 1) : kSeparators;
  }

  Index count_numbers(const Fields& fields) const {
    return std::ranges::count_if(fields,
                                 [&](const std::string& field) { return parse_number(field) || is_time(field); });
  }

  bool is_time(const std::string& field) const { return parse_time(field, options_.date_format).has_value(); }

  /// A rule has none, and nor has a line of units in brackets.
  static bool has_words(std::string_view line) {
    int depth = 0;
    return std::ranges::any_of(line, [&](unsigned char letter) {
      if (letter == '(' || letter == '[') ++depth;
      if (letter == ')' || letter == ']') --depth;
      return depth == 0 && (letter >= 0x80 || std::isalnum(letter));
    });
  }

  void note_heading(std::string_view text, Index number) {
    const Line line{without_mark(text), number, is_comment(trim(text))};
    if (number == options_.header) header = line;
    if (options_.header) return;
    if (has_words(line.text) && (!line.is_comment || above.number == 0 || above.is_comment)) above = line;
    const bool yields_to_title = line.is_comment && header.number > 0 && !header.is_comment;
    if (are_numbered() || yields_to_title) return;
    const std::string_view all = separators();
    for (auto each = all.rbegin(); each != all.rend(); ++each) {
      const Fields fields = split_fields(line.text, *each);
      const HeaderMatch match = match_header(fields, options_.columns);
      if (match.found < std::max(line.is_comment ? 4 : 2, match_.found)) continue;
      std::tie(header, names, match_, header_separator_) = std::tie(line, fields, match, *each);
    }
  }

  /// Of a comment, what follows its mark and any label, as in "# columns: id frame x y".
  std::string_view without_mark(std::string_view line) const {
    if (!is_comment(trim(line))) return line;
    line.remove_prefix(std::min(line.size(), line.find_first_not_of("#%/ \t")));
    const std::size_t first_end = std::min(line.size(), line.find_first_of(kSeparators));
    return line.substr(0, first_end).ends_with(':') ? trim(line.substr(first_end)) : line;
  }

  bool has_chosen_position(const Fields& fields) const {
    const auto is_coordinate = [&](std::size_t column) {
      return parse_number(fields[column]) || is_missing(fields[column]);
    };
    if (!are_numbered()) return false;
    const HeaderMatch match = match_header(fields, options_.columns);
    return match.found == 4 && is_coordinate(match.columns[kX]) && is_coordinate(match.columns[kY]);
  }

  /// Whether a line is mostly numbers, or has some where they are expected. If so, it settles the separator.
  bool is_row(std::string_view line) {
    std::tuple<bool, bool, bool, bool, Index> best;
    for (const char each : separators()) {
      const Fields fields = split_fields(line, each);
      const Index numbers = count_numbers(fields);
      const Index holes = std::ranges::count_if(fields, is_missing);
      if (options_.header > 0) split_fields(header.text, each, names);
      const bool has_header = match_.found == 4 || (options_.header > 0 && names.size() >= 4);
      const bool is_under_header = has_header && fields.size() >= names.size() - std::ranges::count(names, "");
      const bool is_mostly_numbers = 2 * numbers >= std::ssize(fields) - holes;
      if (numbers == 0 || !(is_under_header || is_mostly_numbers || has_chosen_position(fields))) continue;
      // Decimal commas look like separators, but those would leave fields such as "5 2" that are no numbers.
      const bool is_clean = std::ranges::none_of(fields, [&](const std::string& field) {
        return field.find_first_of("; \t|") != std::string::npos && !is_time(field);
      });
      const bool is_as_wide = is_under_header && fields.size() == names.size();
      const std::tuple fit{is_under_header, is_as_wide, is_as_wide && each == header_separator_, is_clean,
                           std::min<Index>(numbers + holes, 4)};
      if (fit > best) std::tie(best, separator, row) = std::tie(fit, each, fields);
    }
    return separator != 0;
  }

  const ReadOptions& options_;
  HeaderMatch match_;  // of the header
  char header_separator_ = 0;
};

}  // namespace example::trajectory
