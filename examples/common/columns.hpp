#pragma once

// The columns of a table. A user names one by its name in the header, or by a number from 1.

#include <optional>

#include "common/text.hpp"

namespace example {

using Fields = std::vector<std::string>;

/// Reads a quoted field, in which a doubled quote is a quote. Empty if it never closes.
inline std::optional<std::string> take_quoted(std::string_view& line) {
  const char quote = line[0];
  std::string field;
  for (std::size_t at = 1; at < line.size(); ++at) {
    if (line[at] == quote && (++at == line.size() || line[at] != quote)) {
      line.remove_prefix(at);
      return field;
    }
    field += line[at];
  }
  return std::nullopt;
}

inline bool is_column_number(const std::string& wanted) {
  return !wanted.empty() && wanted.size() < 6 && wanted.find_first_not_of("0123456789") == std::string::npos;
}

/// Every column that `wanted` may mean. A table without a header has empty names.
template <class Names>
std::vector<std::size_t> columns_called(const Names& header, const std::string& wanted) {
  std::vector<std::size_t> found;
  for (std::size_t column = 0; column < header.size(); ++column) {
    const bool is_it = is_column_number(wanted) ? std::stoul(wanted) == column + 1
                                                : lower_case(trim(header[column])) == lower_case(wanted);
    if (is_it) found.push_back(column);
  }
  return found;
}

template <class Names>
std::size_t column_called(const fs::path& path, Index line, const Names& header, const std::string& wanted,
                          const char* flag) {
  const std::vector<std::size_t> found = columns_called(header, wanted);
  if (found.size() == 1) return found[0];
  reject(path, line,
         text_of(flag, " names ", excerpt(wanted), ", but ", found.empty() ? "no column" : "more than one column",
                 " is called that. Give a number from 1 to ", header.size()));
}

/// Lower-case letters and digits, without a unit in brackets: "Pos. X (m)" is "posx".
inline std::string plain_name(std::string_view name) {
  std::string plain = lower_case(name.substr(0, name.find_first_of("([/")));
  std::erase_if(plain, [](unsigned char letter) { return letter < 0x80 && !std::isalnum(letter); });
  return plain;
}

/// `spellings` are plain names between spaces.
inline bool is_among(std::string_view name, std::string_view spellings) {
  return (" " + std::string(spellings) + " ").find(" " + plain_name(name) + " ") != std::string::npos;
}

template <class Names>
std::optional<std::size_t> column_among(const Names& header, std::string_view spellings) {
  const auto found = std::ranges::find_if(header, [&](std::string_view name) { return is_among(name, spellings); });
  return found == header.end() ? std::nullopt : std::optional<std::size_t>(found - header.begin());
}

}  // namespace example
