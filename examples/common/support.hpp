#pragma once

// What all the examples need: messages, files and a clock.

#include <skipgrad/skipgrad.hpp>
// The library comes first, so that it is the first to include the compiler's vector header.
#include <zlib.h>

#include <cerrno>
#include <chrono>
#include <cinttypes>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <string>

namespace example {

namespace sg = skipgrad;
namespace fs = std::filesystem;
using sg::Index;
using Real = sg::Var<float>;
using Flags = sg::Var<bool>;
using Ids = sg::Var<int>;
using Floats = sg::Tensor<float>;
using Bools = sg::Tensor<bool>;
using Ints = sg::Tensor<int>;

[[gnu::format(SKIPGRAD_PRINTF, 1, 2)]] inline std::string format(const char* pattern, ...) {
  std::va_list arguments;
  va_start(arguments, pattern);
  std::va_list again;
  va_copy(again, arguments);
  std::string text(std::max(0, std::vsnprintf(nullptr, 0, pattern, arguments)), '\0');
  std::vsnprintf(text.data(), text.size() + 1, pattern, again);
  va_end(again);
  va_end(arguments);
  return text;
}

/// Texts and numbers, one after another.
template <class... Parts>
std::string text_of(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

/// Progress goes to standard error, so that standard output holds results alone.
inline void progress(const std::string& line) { std::fprintf(stderr, "%s\n", line.c_str()); }

inline void warn(const std::string& line) { progress("warning: " + line); }

/// Line 0 means the file as a whole.
[[noreturn]] inline void reject(const fs::path& file, Index line, const std::string& cause) {
  throw std::runtime_error(file.string() + (line > 0 ? ":" + std::to_string(line) : "") + ": " + cause);
}

/// Some of a user's text, made short and safe to print.
inline std::string excerpt(std::string_view text) {
  constexpr std::size_t kLongest = 40;
  std::string out(text.substr(0, kLongest));
  std::replace_if(
      out.begin(), out.end(), [](unsigned char c) { return c < ' ' || c == 0x7f; }, '?');
  return "\"" + out + (text.size() > kLongest ? "...\"" : "\"");
}

inline constexpr Index kLargestFile = Index{8} << 30;

/// Unzips what is gzipped, and closes `opened`.
inline std::string read_all(const fs::path& name, gzFile opened, Index size_on_disk = 0) {
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(opened, gzclose);
  if (!file) reject(name, 0, std::string("cannot be read: ") + std::strerror(errno));
  std::string bytes;
  if (size_on_disk <= kLargestFile) bytes.reserve(size_on_disk);
  std::array<char, 1 << 16> block{};
  for (int count = 0; (count = gzread(file.get(), block.data(), block.size())) > 0;) {
    bytes.append(block.data(), count);
    if (std::max<Index>(size_on_disk, std::ssize(bytes)) > kLargestFile)
      reject(name, 0, "is larger than the limit of 8 GiB");
  }
  int status = Z_OK;
  gzerror(file.get(), &status);
  if (status == Z_ERRNO) reject(name, 0, std::string("cannot be read: ") + std::strerror(errno));
  if (status != Z_OK) reject(name, 0, status == Z_BUF_ERROR ? "is truncated" : "is damaged: it does not unzip");
  return bytes;
}

inline std::string read_file(const fs::path& path) {
  if (fs::is_directory(path)) reject(path, 0, "is a folder, not a file");
  const Index size = fs::is_regular_file(path) ? static_cast<Index>(fs::file_size(path)) : 0;
  return read_all(path, gzopen(path.string().c_str(), "rb"), size);
}

inline std::string read_standard_input() { return read_all("standard input", gzdopen(0, "rb")); }

inline void write_file(const fs::path& path, const std::string& bytes) {
  if (path.has_parent_path()) fs::create_directories(path.parent_path());
  std::ofstream out(path, std::ios::binary);
  if (!(out << bytes << std::flush)) reject(path, 0, std::string("cannot be written: ") + std::strerror(errno));
}

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count(); }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// Prints one JSON object of numbers, with null for any that is not finite.
inline void print_json(const std::vector<std::pair<std::string, double>>& fields) {
  std::string text;
  for (const auto& [name, value] : fields) {
    text += (text.empty() ? "\"" : ", \"") + name + "\": " + (std::isfinite(value) ? format("%.10g", value) : "null");
  }
  std::printf("{%s}\n", text.c_str());
}

}  // namespace example
