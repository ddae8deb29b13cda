#pragma once

// The system's calls for files, and replacing a file safely.

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <string>
#include <system_error>

#include "skipgrad/tensor/platform/system.hpp"

#if defined(_WIN32)
#include <io.h>
#elif defined(__linux__)
#include <sys/xattr.h>
#elif defined(__APPLE__)
#include <sys/acl.h>
#endif

namespace skipgrad::detail {

using Path = std::filesystem::path;

namespace platform {

/// What shows that an open file was written to. Renaming or removing it changes nothing here.
struct FileStamp {
  Index size = -1;  // if the system cannot tell
  std::int64_t seconds = 0;
  std::int64_t nanoseconds = 0;

  bool operator==(const FileStamp&) const = default;
};

inline constexpr Index kMostBytesPerCall = Index{1} << 30;

#if defined(_WIN32)
inline int open_to_read(const Path& path) { return _wopen(path.c_str(), _O_RDONLY | _O_BINARY | _O_NOINHERIT); }
inline bool seek(int file, Index offset) { return _lseeki64(file, offset, SEEK_SET) >= 0; }
inline Index read_some(int file, Index offset, char* to, Index most) {
  return seek(file, offset) ? _read(file, to, static_cast<unsigned>(std::min(most, kMostBytesPerCall))) : -1;
}
inline FileStamp stamp_of(int file) {
  struct _stat64 status {};
  if (_fstat64(file, &status) != 0) return {};
  return {status.st_size, status.st_mtime};
}
inline int create_new(const Path& path, bool /*is_private*/) {
  return _wopen(path.c_str(), _O_WRONLY | _O_CREAT | _O_EXCL | _O_BINARY | _O_NOINHERIT, _S_IREAD | _S_IWRITE);
}
inline Index write_some(int file, std::string_view bytes) {
  return _write(file, bytes.data(), static_cast<unsigned>(std::min<std::size_t>(bytes.size(), kMostBytesPerCall)));
}
inline bool sync(int file) { return _commit(file) == 0; }
inline void close(int file) { _close(file); }
inline void sync_folder(const Path& /*folder*/) {}
inline bool may_write(const Path& path) { return _waccess(path.c_str(), 2) == 0; }
inline bool copy_access(const Path& /*from*/, int /*file*/) { return true; }
#else
inline int open_to_read(const Path& path) { return ::open(path.c_str(), O_RDONLY | O_CLOEXEC); }
inline bool seek(int file, Index offset) { return ::lseek(file, static_cast<off_t>(offset), SEEK_SET) >= 0; }
inline Index read_some(int file, Index offset, char* to, Index most) {
  return ::pread(file, to, static_cast<std::size_t>(std::min(most, kMostBytesPerCall)), static_cast<off_t>(offset));
}

inline FileStamp stamp_of(int file) {
  struct stat status {};
  if (::fstat(file, &status) != 0) return {};
#if defined(__APPLE__)
  const timespec written = status.st_mtimespec;
#else
  const timespec written = status.st_mtim;
#endif
  return {status.st_size, written.tv_sec, written.tv_nsec};
}

inline int create_new(const Path& path, bool is_private) {
  return ::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, is_private ? 0600 : 0666);
}
inline Index write_some(int file, std::string_view bytes) {
  return ::write(file, bytes.data(), std::min<std::size_t>(bytes.size(), kMostBytesPerCall));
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
  if (number < 0) return;
  sync(number);
  ::close(number);
}

/// A file that nobody may write is one that its owner has protected, which holds for the superuser too.
inline bool may_write(const Path& path) {
  struct stat file {};
  return ::stat(path.c_str(), &file) == 0 && (file.st_mode & 0222U) != 0 && ::access(path.c_str(), W_OK) == 0;
}

/// Gives `file` the access control list of `from`, in place of any that it has inherited from its folder.
#if defined(__linux__)
inline bool copy_access_list(const Path& from, int file) {
  constexpr const char* kName = "system.posix_acl_access";
  constexpr std::size_t kLargestAttribute = 1U << 16U;
  const auto has_none = [] { return errno == ENODATA || errno == ENOTSUP; };
  std::string list(kLargestAttribute, '\0');
  const ssize_t size = ::getxattr(from.c_str(), kName, list.data(), list.size());
  if (size >= 0) return ::fsetxattr(file, kName, list.data(), static_cast<std::size_t>(size), 0) == 0;
  return has_none() && (::fremovexattr(file, kName) == 0 || has_none());
}
#elif defined(__APPLE__)
inline bool copy_access_list(const Path& from, int file) {
  acl_t list = acl_get_file(from.c_str(), ACL_TYPE_EXTENDED);
  if (!list) list = acl_init(0);
  const bool is_set = acl_set_fd_np(file, list, ACL_TYPE_EXTENDED) == 0 || errno == ENOTSUP;
  acl_free(list);
  return is_set;
}
#else
inline bool copy_access_list(const Path& /*from*/, int /*file*/) { return true; }
#endif

/// Lets nobody into `file` whom `from` keeps out. The owner and the group are kept as far as this process may set them.
inline bool copy_access(const Path& from, int file) {
  struct stat old {};
  if (::stat(from.c_str(), &old) != 0) return false;
  const bool keeps_group =
      ::fchown(file, old.st_uid, old.st_gid) == 0 || ::fchown(file, static_cast<uid_t>(-1), old.st_gid) == 0;
  // Under a list the group's bits are its mask, so the list must be in place before them.
  if (!copy_access_list(from, file)) return false;
  const unsigned others = old.st_mode & 07U;
  const unsigned allowed = keeps_group ? 0777U : 0707U | others << 3U;
  ::fchmod(file, old.st_mode & allowed);  // some file systems have no modes
  return true;
}
#endif

}  // namespace platform

/// In UTF-8, for messages.
inline std::string name_of(const Path& path) {
  const std::u8string name = path.u8string();
  return {name.begin(), name.end()};
}

inline std::error_code last_error() { return {errno, std::generic_category()}; }

[[noreturn]] inline void fail_on_file(const Path& path, const char* action, std::error_code cause = last_error()) {
  fail(name_of(path), {"cannot ", action, ": ", cause.message(), "."});
}

inline std::string_view as_text(const void* data, Index bytes) {
  return {static_cast<const char*>(data), static_cast<std::size_t>(bytes)};
}

/// The file that a chain of links ends at, which need not exist.
inline Path follow_links(const Path& path) {
  constexpr int kMostLinks = 40;
  std::error_code error;
  Path target = path;
  for (int links = 0; std::filesystem::is_symlink(target, error); ++links) {
    if (links == kMostLinks) fail(name_of(path), {"cannot be written: its links go round in a circle."});
    target = target.parent_path() / std::filesystem::read_symlink(target, error);
    if (error) fail_on_file(path, "be written", error);
  }
  return target;
}

/// Writes beside `path`, syncs, and renames. Whatever stops it, `path` holds either its old contents or the new.
class Replacement {
 public:
  explicit Replacement(const Path& path) : path_(path), target_(follow_links(path)) {
    std::error_code ignored;
    const bool exists = std::filesystem::exists(target_, ignored);
    if (exists && !std::filesystem::is_regular_file(target_, ignored))
      fail(name_of(path), {"cannot be replaced: it is not a regular file."});
    if (exists && !platform::may_write(target_))
      fail(name_of(path), {"cannot be replaced: it is read-only. Make it writable, or save under another name."});
    for (int attempt = 0; file_ < 0; ++attempt) {
      temporary_ = Path(target_).concat(join({".", platform::process_id(), "-", attempt, ".tmp"}));
      file_ = platform::create_new(temporary_, exists);
      if (file_ < 0 && errno != EEXIST) fail_on_file(path, "be written");
    }
    if (exists && !platform::copy_access(target_, file_)) error_ = last_error();
  }
  Replacement(const Replacement&) = delete;
  Replacement& operator=(const Replacement&) = delete;
  ~Replacement() {
    if (file_ >= 0) platform::close(file_);
    std::error_code ignored;
    if (!is_committed_) std::filesystem::remove(temporary_, ignored);
  }

  // These two leave an error for `commit` to throw, so that a C library may call them.
  void write(std::string_view bytes) {
    while (!error_ && !bytes.empty()) {
      const Index count = platform::write_some(file_, bytes);
      if (count < 0 && errno != EINTR) error_ = last_error();
      bytes.remove_prefix(static_cast<std::size_t>(std::max<Index>(count, 0)));
    }
  }
  void seek(Index offset) {
    if (!error_ && !platform::seek(file_, offset)) error_ = last_error();
  }

  void commit() {
    if (!error_ && !platform::sync(file_)) error_ = last_error();
    platform::close(std::exchange(file_, -1));  // Windows renames no open file
    if (!error_) std::filesystem::rename(temporary_, target_, error_);
    if (error_) fail_on_file(path_, "be written", error_);
    is_committed_ = true;
    platform::sync_folder(target_.parent_path());
  }

 private:
  Path path_;
  Path target_;
  Path temporary_;
  int file_ = -1;
  std::error_code error_;  // the first
  bool is_committed_ = false;
};

}  // namespace skipgrad::detail
