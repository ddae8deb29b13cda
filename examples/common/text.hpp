#pragma once

// Reading text as people save it: UTF-8 or UTF-16, with or without a byte-order mark, and any line ending.

#include <string_view>

#include "common/support.hpp"

namespace example {

inline void append_utf8(std::string& text, char32_t point) {
  const int extra = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
  text += static_cast<char>(extra == 0 ? point : (0xFF80U >> extra) | (point >> (6 * extra)));
  for (int i = extra - 1; i >= 0; --i) text += static_cast<char>(0x80U | ((point >> (6 * i)) & 0x3FU));
}

/// The length of the character that `text` starts with, or 0 if that is not UTF-8.
inline std::size_t utf8_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return 1;
  const std::size_t length = std::countl_one(lead);
  if (length < 2 || length > 4 || length > text.size()) return 0;
  char32_t point = lead & (0x7FU >> length);
  for (std::size_t i = 1; i < length; ++i) {
    if ((text[i] & 0xC0) != 0x80) return 0;
    point = point << 6U | (text[i] & 0x3FU);
  }
  const bool shortest = point >= std::array<char32_t, 3>{0x80, 0x800, 0x10000}[length - 2];
  return shortest && point <= 0x10FFFF && (point < 0xD800 || point > 0xDFFF) ? length : 0;
}

inline std::string from_utf16(const fs::path& path, std::string_view bytes, bool big_endian) {
  if (bytes.size() % 2 != 0) reject(path, 0, "looks like UTF-16, but ends in the middle of a character");
  const auto unit = [&](std::size_t at) -> char32_t {
    return static_cast<unsigned char>(bytes[at + (big_endian ? 0 : 1)]) << 8U |
           static_cast<unsigned char>(bytes[at + (big_endian ? 1 : 0)]);
  };
  std::string text;
  for (std::size_t at = 0; at < bytes.size(); at += 2) {
    char32_t point = unit(at);
    if (point >> 11U == 0x1B) {  // half of a surrogate pair
      at += 2;
      if (point >= 0xDC00 || at == bytes.size() || unit(at) >> 10U != 0x37)
        reject(path, 1 + std::ranges::count(text, '\n'), "is not valid UTF-16");
      point = 0x10000 + ((point & 0x3FFU) << 10U) + (unit(at) & 0x3FFU);
    }
    append_utf8(text, point);
  }
  return text;
}

/// Returns text with no byte-order mark and "\n" for every line ending. Bytes that are not UTF-8 are left as they are.
inline std::string decode_text(const fs::path& path, std::string bytes) {
  const bool big_endian = bytes.starts_with("\xFE\xFF") || (bytes.size() > 1 && bytes[0] == 0 && bytes[1] != 0);
  const bool little_endian = bytes.starts_with("\xFF\xFE") || (bytes.size() > 1 && bytes[0] != 0 && bytes[1] == 0);
  if (big_endian || little_endian) bytes = from_utf16(path, bytes, big_endian);
  std::size_t kept = 0;
  for (std::size_t at = bytes.starts_with("\xEF\xBB\xBF") ? 3 : 0; at < bytes.size(); ++at) {
    if (bytes[at] == 0)
      reject(path, 1 + std::count(bytes.data(), bytes.data() + kept, '\n'), "holds a NUL byte, so it is not text");
    if (bytes[at] != '\r' || bytes[at + 1] != '\n') bytes[kept++] = bytes[at] == '\r' ? '\n' : bytes[at];
  }
  bytes.resize(kept);
  return bytes;
}

inline std::string read_text(const fs::path& path) { return decode_text(path, read_file(path)); }

/// Calls `f(line, number)`.
template <class F>
void for_each_line(std::string_view text, const F& f) {
  for (Index number = 1; !text.empty(); ++number) {
    const std::size_t end = std::min(text.find('\n'), text.size());
    f(text.substr(0, end), number);
    text.remove_prefix(std::min(end + 1, text.size()));
  }
}

inline std::string_view trim(std::string_view text) {
  constexpr std::string_view kNoBreakSpace = "\xC2\xA0";
  for (std::size_t before = 0; before != text.size();) {
    before = text.size();
    if (text.starts_with(kNoBreakSpace)) text.remove_prefix(2);
    if (text.ends_with(kNoBreakSpace)) text.remove_suffix(2);
    if (text.starts_with(' ') || text.starts_with('\t')) text.remove_prefix(1);
    if (text.ends_with(' ') || text.ends_with('\t')) text.remove_suffix(1);
  }
  return text;
}

inline std::vector<std::string_view> words_of(std::string_view text) {
  std::vector<std::string_view> words;
  while (!(text = trim(text)).empty()) {
    words.push_back(text.substr(0, text.find_first_of(" \t")));
    text.remove_prefix(words.back().size());
  }
  return words;
}

}  // namespace example
