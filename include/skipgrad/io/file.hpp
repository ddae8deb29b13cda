#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <string_view>
#include <system_error>
#include <vector>

#include "skipgrad/tensor/bytes.hpp"

namespace skipgrad::detail {

using Path = std::filesystem::path;

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number_ >= 0) ::close(number_);
  }

  int number() const { return number_; }

 private:
  int number_;
};

[[noreturn]] inline void fail_with_errno(const Path& path, const char* action) {
  const std::string cause = std::generic_category().message(errno);
  fail(path.string(), {"cannot ", action, ": ", cause, "."});
}

inline std::string_view as_text(const void* data, Index bytes) {
  return {static_cast<const char*>(data), static_cast<std::size_t>(bytes)};
}

inline std::string read_whole_file(const Path& path) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status {};
  if (file.number() < 0 || ::fstat(file.number(), &status) != 0) fail_with_errno(path, "be opened");
  if (!S_ISREG(status.st_mode)) fail(path.string(), {"is not a regular file."});
  std::string bytes(static_cast<std::size_t>(status.st_size), '\0');
  for (std::size_t done = 0; done < bytes.size();) {
    const ssize_t count = ::read(file.number(), bytes.data() + done, bytes.size() - done);
    if (count == 0) fail(path.string(), {"was truncated while it was read."});
    if (count < 0 && errno != EINTR) fail_with_errno(path, "be read");
    done += static_cast<std::size_t>(std::max<ssize_t>(count, 0));
  }
  return bytes;
}

/// Writes beside `path`, syncs, and renames. Whatever stops it, `path` holds either its old contents or the new.
inline void replace_file(const Path& path, const std::vector<std::string_view>& pieces) {
  std::error_code ignored;
  const Path target =
      std::filesystem::is_symlink(path, ignored) ? std::filesystem::weakly_canonical(path, ignored) : path;
  struct stat old {};
  const bool exists = ::stat(target.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) fail(path.string(), {"cannot be replaced: it is not a regular file."});
  std::string temporary;
  int number = -1;
  for (int attempt = 0; number < 0; ++attempt) {
    temporary = join({target.string(), ".", ::getpid(), "-", attempt, ".tmp"});
    number = ::open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, exists ? old.st_mode & 0777U : 0666U);
    if (number < 0 && errno != EEXIST) fail_with_errno(path, "be written");
  }
  const Descriptor file(number);
  try {
    for (std::string_view piece : pieces) {
      while (!piece.empty()) {
        const ssize_t count = ::write(file.number(), piece.data(), piece.size());
        if (count < 0 && errno != EINTR) fail_with_errno(path, "be written");
        piece.remove_prefix(static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
      }
    }
    if (::fsync(file.number()) != 0 || ::rename(temporary.c_str(), target.c_str()) != 0)
      fail_with_errno(path, "be written");
  } catch (...) {
    ::unlink(temporary.c_str());
    throw;
  }
  const Descriptor folder(::open(target.has_parent_path() ? target.parent_path().c_str() : ".", O_RDONLY | O_CLOEXEC));
  if (folder.number() >= 0) ::fsync(folder.number());  // some file systems cannot, and the file is whole anyway
}

}  // namespace skipgrad::detail
