#pragma once

// Reading text as people save it: UTF-8 or UTF-16, with or without a byte-order mark, and any line ending.

#include <rapidjson/encodedstream.h>
#include <rapidjson/memorystream.h>
#include <string_view>

#include "common/support.hpp"

namespace example {

/// The length of the character that `text` starts with, or 0 if that is not UTF-8.
inline std::size_t utf8_length(std::string_view text) {
  rapidjson::MemoryStream in(text.data(), text.size());
  unsigned character = 0;
  return rapidjson::UTF8<>::Decode(in, &character) ? in.Tell() : 0;
}

/// An output stream for RapidJSON. Its own StringBuffer does arithmetic on a null pointer.
struct TextSink {
  using Ch = char;
  std::string text;

  void Put(char c) { text += c; }  // NOLINT(readability-identifier-naming)
};

/// From whichever encoding a byte-order mark names. UTF-8 is not checked.
inline std::string as_utf8(const fs::path& path, std::string bytes) {
  rapidjson::MemoryStream source(bytes.data(), bytes.size());
  rapidjson::AutoUTFInputStream<unsigned, rapidjson::MemoryStream> in(source);
  if (in.GetType() == rapidjson::kUTF8) return std::move(bytes.erase(0, bytes.empty() ? 0 : source.Tell() - 1));
  TextSink out;
  while (in.Peek() != 0) {
    if (!rapidjson::Transcoder<rapidjson::AutoUTF<unsigned>, rapidjson::UTF8<>>::Transcode(in, out)) break;
  }
  if (in.Peek() != 0 || source.Tell() < bytes.size() || bytes.size() % 2 != 0)
    reject(path, 0, "starts like UTF-16 or UTF-32, but is not valid text");
  return std::move(out.text);
}

/// Returns text with no byte-order mark and "\n" for every line ending. Bytes that are not UTF-8 are left as they are.
inline std::string decode_text(const fs::path& path, std::string bytes) {
  bytes = as_utf8(path, std::move(bytes));
  std::size_t kept = 0;
  for (std::size_t at = 0; at < bytes.size(); ++at) {
    if (bytes[at] == 0)
      reject(path, 1 + std::count(bytes.data(), bytes.data() + kept, '\n'), "holds a NUL byte, so it is not text");
    if (bytes[at] != '\r' || bytes[at + 1] != '\n') bytes[kept++] = bytes[at] == '\r' ? '\n' : bytes[at];
  }
  bytes.resize(kept);
  return bytes;
}

inline std::string read_text(const fs::path& path) { return decode_text(path, read_file(path)); }

/// Removes the first line from `text`, and returns it.
inline std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return line;
}

/// Calls `f(line, number)`.
template <class F>
void for_each_line(std::string_view text, const F& f) {
  for (Index number = 1; !text.empty(); ++number) f(take_line(text), number);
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

inline std::string lower_case(std::string_view text) {
  std::string out(text);
  for (char& letter : out) letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  return out;
}

inline std::vector<std::string_view> split_at_tabs(std::string_view line) {
  std::vector<std::string_view> cells;
  for (std::size_t end = 0; end != std::string_view::npos; line.remove_prefix(end + 1)) {
    end = line.find('\t');
    cells.push_back(line.substr(0, end));
  }
  return cells;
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
