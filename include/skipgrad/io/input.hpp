#pragma once

// Bytes to load from, which are read a range at a time so that no file has to fit in memory.

#include "skipgrad/runtime/closure.hpp"
#include "skipgrad/tensor/platform/files.hpp"

namespace skipgrad::detail {

/// How much of a tensor is read or converted at once. It is a multiple of every element's size, and fits the cache.
inline constexpr Index kBlockBytes = Index{1} << 18;

/// A range of an input's bytes.
struct Extent {
  Index offset = 0;
  Index size = 0;
};

class Input {
 public:
  explicit Input(std::string name) : name_(std::move(name)) {}
  Input(const Input&) = delete;
  Input& operator=(const Input&) = delete;
  virtual ~Input() = default;

  const std::string& name() const { return name_; }
  virtual Index size() const = 0;
  /// Reads all of `extent`, which must lie within `size()`, or throws.
  virtual void read(Extent extent, char* to) const = 0;
  /// Whether it is known to have been written to since it was opened.
  virtual bool has_changed() const { return false; }

  std::string text(Extent extent) const {
    std::string bytes(static_cast<std::size_t>(extent.size), '\0');
    read(extent, bytes.data());
    return bytes;
  }

  /// Enough of the first bytes to tell the format by.
  std::string start() const { return text({0, std::min<Index>(size(), 512)}); }

  /// Calls `use(offset within the extent, block)` in order. All blocks share one buffer, so `use` must not call this.
  void for_each_block(Extent extent, Callback<void(Index, std::string_view)> use) const {
    const Index largest = std::min(extent.size, kBlockBytes);
    if (buffer_.size() < largest) buffer_ = Bytes(largest);
    for (Index done = 0; done < extent.size; done += kBlockBytes) {
      const Index count = std::min(extent.size - done, kBlockBytes);
      read({extent.offset + done, count}, buffer_.as<char>());
      use(done, as_text(buffer_.data(), count));
    }
  }

  bool are_equal(Extent first, Extent second) const {
    if (first.size != second.size) return false;
    if (first.offset == second.offset) return true;
    constexpr Index kStep = Index{1} << 16;  // less than a block, as most tensors that differ do so at once
    std::string ours(static_cast<std::size_t>(std::min(first.size, kStep)), '\0');
    std::string theirs = ours;
    for (Index done = 0; done < first.size && ours == theirs; done += kStep) {
      const Index count = std::min(first.size - done, kStep);
      read({first.offset + done, count}, ours.data());
      read({second.offset + done, count}, theirs.data());
    }
    return ours == theirs;
  }

 private:
  std::string name_;
  mutable Bytes buffer_;
};

/// The file stays open, so a save that renames another over it does not disturb the reader.
class FileInput : public Input {
 public:
  explicit FileInput(const Path& path) : Input(name_of(path)), path_(path) {
    std::error_code error;
    if (!std::filesystem::is_regular_file(path, error) && !error) fail(name(), {"is not a regular file."});
    file_ = platform::open_to_read(path);
    if (file_ < 0) fail_on_file(path, "be opened");
    opened_as_ = platform::stamp_of(file_);
    if (opened_as_.size >= 0) return;
    const std::error_code cause = last_error();
    platform::close(file_);
    fail_on_file(path, "be opened", cause);
  }
  ~FileInput() override { platform::close(file_); }

  Index size() const override { return opened_as_.size; }
  bool has_changed() const override { return platform::stamp_of(file_) != opened_as_; }

  void read(Extent extent, char* to) const override {
    for (Index done = 0; done < extent.size;) {
      const Index count = platform::read_some(file_, extent.offset + done, to + done, extent.size - done);
      if (count == 0) fail(name(), {"could not be read to its end."});
      if (count < 0 && errno != EINTR) fail_on_file(path_, "be read");
      done += std::max<Index>(count, 0);
    }
  }

 private:
  Path path_;
  int file_ = -1;
  platform::FileStamp opened_as_;
};

class MemoryInput : public Input {
 public:
  MemoryInput(std::string name, std::string bytes) : Input(std::move(name)), bytes_(std::move(bytes)) {}

  Index size() const override { return std::ssize(bytes_); }
  void read(Extent extent, char* to) const override { copy_bytes(to, bytes_.data() + extent.offset, extent.size); }

 private:
  std::string bytes_;
};

}  // namespace skipgrad::detail
