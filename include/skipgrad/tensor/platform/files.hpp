#pragma once

// Reading a file whole, and replacing one safely.

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <string>
#include <system_error>
#include <vector>

#include "skipgrad/tensor/platform/system.hpp"

#if defined(_WIN32)
#include <io.h>
#endif

namespace skipgrad::detail {

using Path = std::filesystem::path;

namespace platform {

#if defined(_WIN32)
inline int create_new(const Path& path, bool /*is_private*/) {
  return _wopen(path.c_str(), _O_WRONLY | _O_CREAT | _O_EXCL | _O_BINARY | _O_NOINHERIT, _S_IREAD | _S_IWRITE);
}
inline Index write_some(int file, std::string_view bytes) {
  return _write(file, bytes.data(), static_cast<unsigned>(std::min<std::size_t>(bytes.size(), 1U << 30U)));
}
inline bool sync(int file) { return _commit(file) == 0; }
inline void close(int file) { _close(file); }
inline void sync_folder(const Path& /*folder*/) {}
inline void copy_access(const Path& /*from*/, int /*file*/) {}
#else
inline int create_new(const Path& path, bool is_private) {
  return ::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, is_private ? 0600 : 0666);
}
inline Index write_some(int file, std::string_view bytes) {
  return ::write(file, bytes.data(), std::min<std::size_t>(bytes.size(), 1U << 30U));
}

inline bool sync(int file) {
#if defined(F_FULLFSYNC)  // macOS's fsync leaves the data in the drive's cache. Not every file system has this.
  if (::fcntl(file, F_FULLFSYNC) == 0) return true;
#endif
  return ::fsync(file) == 0;
}

inline void close(int file) { ::close(file); }

/// Some file systems cannot, and the file is whole anyway.
inline void sync_folder(const Path& folder) {
  const int number = ::open(folder.empty() ? "." : folder.c_str(), O_RDONLY | O_CLOEXEC);
  if (number >= 0) sync(number), ::close(number);
}

/// The owner and the group too, as far as this process may set them.
inline void copy_access(const Path& from, int file) {
  struct stat old {};
  if (::stat(from.c_str(), &old) != 0) return;
  [[maybe_unused]] const bool is_owned =
      ::fchown(file, old.st_uid, old.st_gid) == 0 || ::fchown(file, static_cast<uid_t>(-1), old.st_gid) == 0;
  ::fchmod(file, old.st_mode & 0777U);
}
#endif

}  // namespace platform

/// In UTF-8, for messages.
inline std::string name_of(const Path& path) {
  const std::u8string name = path.u8string();
  return {name.begin(), name.end()};
}

[[noreturn]] inline void fail_on_file(const Path& path, const char* action,
                                      std::error_code cause = {errno, std::generic_category()}) {
  fail(name_of(path), {"cannot ", action, ": ", cause.message(), "."});
}

inline std::string_view as_text(const void* data, Index bytes) {
  return {static_cast<const char*>(data), static_cast<std::size_t>(bytes)};
}

inline std::string read_whole_file(const Path& path) {
  std::error_code error;
  if (!std::filesystem::is_regular_file(path, error) && !error) fail(name_of(path), {"is not a regular file."});
  std::ifstream file(path, std::ios::binary | std::ios::ate);
  if (!file) fail_on_file(path, "be opened");
  std::string bytes(static_cast<std::size_t>(file.tellg()), '\0');
  if (!file.seekg(0).read(bytes.data(), std::ssize(bytes))) fail(name_of(path), {"could not be read to its end."});
  return bytes;
}

/// Writes beside `path`, syncs, and renames. Whatever stops it, `path` holds either its old contents or the new.
inline void replace_file(const Path& path, const std::vector<std::string_view>& pieces) {
  namespace fs = std::filesystem;
  std::error_code error;
  const Path target = fs::is_symlink(path, error) ? fs::weakly_canonical(path, error) : path;
  const bool exists = fs::exists(target, error);
  if (exists && !fs::is_regular_file(target, error))
    fail(name_of(path), {"cannot be replaced: it is not a regular file."});
  Path temporary;
  int file = -1;
  for (int attempt = 0; file < 0; ++attempt) {
    temporary = Path(target).concat(join({".", platform::process_id(), "-", attempt, ".tmp"}));
    file = platform::create_new(temporary, exists);
    if (file < 0 && errno != EEXIST) fail_on_file(path, "be written");
  }
  if (exists) platform::copy_access(target, file);
  bool is_whole = true;
  for (std::string_view piece : pieces) {
    while (is_whole && !piece.empty()) {
      const Index count = platform::write_some(file, piece);
      is_whole = count >= 0 || errno == EINTR;
      piece.remove_prefix(static_cast<std::size_t>(std::max<Index>(count, 0)));
    }
  }
  error = is_whole && platform::sync(file) ? std::error_code() : std::error_code(errno, std::generic_category());
  platform::close(file);  // Windows renames no open file
  if (!error) fs::rename(temporary, target, error);
  if (!error) return platform::sync_folder(target.parent_path());
  std::error_code ignored;
  fs::remove(temporary, ignored);
  fail_on_file(path, "be written", error);
}

}  // namespace skipgrad::detail
