#pragma once

// Cutting a line into fields, and reading numbers from them.

#include <fast_float/fast_float.h>

#include "common/columns.hpp"

namespace example::trajectory {

/// A space stands for any run of spaces and tabs.
inline constexpr std::string_view kSeparators = ";\t|, ";

inline void split_fields(std::string_view line, char separator, Fields& fields) {
  fields.clear();
  const std::string_view ends = separator == ' ' ? " \t" : std::string_view(&separator, 1);
  if (separator == ' ') line = trim(line);
  while (true) {
    line.remove_prefix(std::min(line.size(), line.find_first_not_of(separator == '\t' ? " " : " \t")));
    std::string field;
    if (line.starts_with('"') || line.starts_with('\'')) field = take_quoted(line).value_or("");
    const std::size_t end = line.find_first_of(ends);
    fields.emplace_back(trim(field.append(line.substr(0, end))));
    if (end == std::string_view::npos) return;
    line.remove_prefix(end + 1);
  }
}

inline Fields split_fields(std::string_view line, char separator) {
  Fields fields;
  split_fields(line, separator, fields);
  return fields;
}

inline bool is_missing(std::string_view field) {
  if (!field.empty() && std::isdigit(static_cast<unsigned char>(field.back()))) return false;
  constexpr std::array kSpellings{"", "?", "na", "n/a", "#n/a", "nan", "-nan", "null", "none", "-"};
  return std::ranges::find(kSpellings, lower_case(field)) != kSpellings.end();
}

struct Number {
  double value;
  char mark;  // its decimal mark, or 0 if it has none
};

/// With both a point and a comma, the last is the decimal mark and the other groups thousands.
inline std::optional<Number> parse_number(std::string_view field) {
  std::string text(field);
  if (text.starts_with("\u2212")) text.replace(0, 3, "-");
  if (text.starts_with('+') && !text.starts_with("+-")) text.erase(0, 1);
  const std::size_t last = text.find_last_of(".,");
  const char mark = last == std::string::npos ? '\0' : text[last];
  if (mark != 0) text[last] = '.';
  const char grouping = mark == ',' ? '.' : ',';
  for (std::size_t end = last; mark != 0 && end > 4 && text[end - 4] == grouping; end -= 4) text.erase(end - 4, 1);
  double value = 0;
  const auto [end, error] = fast_float::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || !std::isfinite(value)) return std::nullopt;
  return Number{value, mark};
}

/// Returns false, and leaves the field, unless just three digits follow each mark.
inline bool remove_grouping(std::string& field, char mark) {
  for (std::size_t at = field.find(mark); at != std::string::npos; at = field.find(mark, at + 1)) {
    if (std::min(field.size(), field.find_first_not_of("0123456789", at + 1)) != at + 4) return false;
  }
  std::erase(field, mark);
  return true;
}

/// Follows a file's decimal mark, and whether its numbers leave that open.
class DecimalMarks {
 public:
  /// Returns false if the number contradicts an earlier one.
  bool note(std::string_view field, char mark, bool is_position) {
    if (mark == 0) {
      has_hundreds_ = has_hundreds_ || (is_position && field.size() >= 3);
      return true;
    }
    if (mark_ != 0 && mark != mark_) return false;
    mark_ = mark;
    if (is_settled_) return true;
    const std::string_view digits = field.substr(std::min(field.size() - 1, field.find_first_of("0123456789")));
    const std::size_t at = digits.find_first_of(".,");
    is_settled_ = digits[0] == '0' || at > 3 || digits.size() != at + 4;
    if (example_.empty()) example_ = field;
    return true;
  }

  char mark() const { return mark_; }

  /// A number such as 1,050, if every marked one could as well have its thousands grouped. Empty otherwise.
  std::string ambiguous(char separator) const {
    return !is_settled_ && (has_hundreds_ || (mark_ == ',' && separator != ';')) ? example_ : "";
  }

 private:
  char mark_ = 0;
  bool is_settled_ = false;
  bool has_hundreds_ = false;
  std::string example_;
};

/// Trackers give these to what they could not follow.
inline bool is_untracked(const std::string& id) {
  if (!id.empty() && std::isdigit(static_cast<unsigned char>(id.back()))) return id == "-1";
  constexpr std::array kSpellings{"untracked", "unknown", "unassigned", "<na>"};
  return is_missing(id) || std::ranges::find(kSpellings, lower_case(id)) != kSpellings.end();
}

/// Makes 1, 1.0 and 1.0e+00 one id, and leaves any other as it is written.
inline std::string canonical_id(const std::string& field) {
  constexpr double kExactIntegers = 1e15;
  if (field.find_first_of(".,") == std::string::npos) return field;
  const auto number = parse_number(field);
  const bool whole = number && number->value == std::round(number->value) && std::abs(number->value) < kExactIntegers;
  return whole ? std::to_string(static_cast<Index>(number->value)) : field;
}

}  // namespace example::trajectory
