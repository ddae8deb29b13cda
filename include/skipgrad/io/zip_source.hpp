#pragma once

// Lets libzip read from an Input and write to a Replacement, so that no archive is held in memory.

#include <zip.h>

#include "skipgrad/io/input.hpp"

namespace skipgrad::detail {

class ZipSource {
 public:
  explicit ZipSource(const Input& input) : input_(&input), size_(input.size()) { zip_error_init(&error_); }
  explicit ZipSource(Replacement& output) : output_(&output) { zip_error_init(&error_); }
  ZipSource(const ZipSource&) = delete;
  ZipSource& operator=(const ZipSource&) = delete;
  ~ZipSource() { zip_error_fini(&error_); }

  /// Returns null if it cannot. The archive must not outlive this.
  zip_t* open() {
    const auto callback = [](void* self, void* data, zip_uint64_t length, zip_source_cmd_t command) {
      return static_cast<ZipSource*>(self)->answer(data, length, command);
    };
    zip_source_t* source = zip_source_function_create(callback, this, nullptr);
    if (!source) return nullptr;
    zip_t* archive = zip_open_from_source(source, input_ ? ZIP_RDONLY : ZIP_TRUNCATE, nullptr);
    if (!archive) zip_source_free(source);
    return archive;
  }

 private:
  zip_int64_t answer(void* data, zip_uint64_t length, zip_source_cmd_t command) {
    switch (command) {
      case ZIP_SOURCE_SUPPORTS:
        return input_ ? ZIP_SOURCE_SUPPORTS_SEEKABLE : ZIP_SOURCE_SUPPORTS_WRITABLE;
      case ZIP_SOURCE_STAT:
        return describe(*static_cast<zip_stat_t*>(data));
      case ZIP_SOURCE_READ:
        return read(static_cast<char*>(data), static_cast<Index>(length));
      case ZIP_SOURCE_WRITE:
        return write(as_text(data, static_cast<Index>(length)));
      case ZIP_SOURCE_SEEK:
      case ZIP_SOURCE_SEEK_WRITE:
        return seek(data, length);
      case ZIP_SOURCE_TELL:
      case ZIP_SOURCE_TELL_WRITE:
        return position_;
      case ZIP_SOURCE_ERROR:
        return zip_error_to_data(&error_, data, length);
      default:  // the file's owner opens, commits and closes it
        return 0;
    }
  }

  zip_int64_t describe(zip_stat_t& status) const {
    zip_stat_init(&status);
    status.size = static_cast<zip_uint64_t>(size_);
    status.valid = ZIP_STAT_SIZE;
    return sizeof(status);
  }

  zip_int64_t read(char* to, Index most) {
    const Index count = input_ ? std::min(most, size_ - position_) : 0;
    try {
      if (count > 0) input_->read({position_, count}, to);
    } catch (const std::exception&) {  // it must not pass through C
      zip_error_set(&error_, ZIP_ER_READ, EIO);
      return -1;
    }
    position_ += count;
    return count;
  }

  zip_int64_t write(std::string_view bytes) {
    output_->write(bytes);
    position_ += std::ssize(bytes);
    size_ = std::max(size_, position_);
    return std::ssize(bytes);
  }

  zip_int64_t seek(void* request, zip_uint64_t length) {
    const zip_int64_t position = zip_source_seek_compute_offset(
        static_cast<zip_uint64_t>(position_), static_cast<zip_uint64_t>(size_), request, length, &error_);
    if (position < 0) return -1;
    position_ = position;
    if (output_) output_->seek(position);
    return 0;
  }

  const Input* input_ = nullptr;
  Replacement* output_ = nullptr;
  Index size_ = 0;
  Index position_ = 0;
  zip_error_t error_{};
};

}  // namespace skipgrad::detail
