#pragma once

// NumPy's archives of named arrays. This header needs libzip; the CMake target is skipgrad::npz.

#include <zip.h>

#include <map>
#include <memory>
#include <variant>

#include "skipgrad/io/npy.hpp"

namespace skipgrad {

/// Tensors of any types, by name.
using NamedTensors = std::map<std::string, std::variant<Tensor<float>, Tensor<double>, Tensor<int>, Tensor<bool>>>;

namespace detail {

/// A zip archive in memory.
class Archive {
 public:
  static Archive to_write(const Path& path) { return {path, "", ZIP_TRUNCATE}; }
  static Archive to_read(const Path& path) { return {path, read_whole_file(path), ZIP_RDONLY}; }

  std::vector<std::string> names() const {
    std::vector<std::string> all;
    for (zip_int64_t i = 0; i < zip_get_num_entries(zip_.get(), 0); ++i) {
      const char* name = zip_get_name(zip_.get(), i, 0);
      check(name != nullptr);
      if (std::string_view(name).ends_with(".npy")) all.emplace_back(name, std::strlen(name) - 4);
    }
    return all;
  }

  std::pair<Shape, Bytes> read(const std::string& name, DType dtype) const {
    const std::string where = join({name_, ": \"", name, "\""});
    const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file(zip_fopen(zip_.get(), (name + ".npy").c_str(), 0),
                                                                 zip_fclose);
    if (!file) fail(where, {zip_strerror(zip_.get()), "."});
    std::string bytes;
    if (!read_all([&](char* to, std::size_t most) { return zip_fread(file.get(), to, most); }, bytes))
      fail(where, {"it is damaged: ", zip_file_strerror(file.get()), "."});
    return parse_npy(where, std::move(bytes), dtype);
  }

  std::string written(const std::map<std::string, std::string>& entries, bool compressed) {
    for (const auto& [name, bytes] : entries) {
      zip_source_t* source = zip_source_buffer(zip_.get(), bytes.data(), bytes.size(), 0);
      const zip_int64_t index = zip_file_add(zip_.get(), name.c_str(), source, ZIP_FL_ENC_UTF_8);
      if (index < 0) zip_source_free(source);
      check(index >= 0 &&
            zip_set_file_compression(zip_.get(), index, compressed ? ZIP_CM_DEFLATE : ZIP_CM_STORE, 0) == 0);
    }
    check(zip_close(zip_.get()) == 0);
    [[maybe_unused]] const zip_t* closed = zip_.release();
    std::string bytes;
    if (zip_source_open(source_.get()) != 0 ||
        !read_all([&](char* to, std::size_t most) { return zip_source_read(source_.get(), to, most); }, bytes))
      fail(name_, {"cannot be written."});
    return bytes;
  }

 private:
  Archive(const Path& path, std::string bytes, int flags) : name_(name_of(path)), bytes_(std::move(bytes)) {
    const bool reads = flags == ZIP_RDONLY;
    if (reads && bytes_.empty()) fail(name_, {"it is empty, so it is no .npz file."});  // libzip would open it
    source_.reset(zip_source_buffer_create(bytes_.data(), bytes_.size(), 0, nullptr));
    if (source_) zip_.reset(zip_open_from_source(source_.get(), flags, nullptr));
    if (!zip_) {
      if (!bytes_.starts_with("PK")) refuse_known_format(name_, bytes_);
      fail(name_, {"it is not a .npz file, or is truncated."});
    }
    zip_source_keep(source_.get());
    if (zip_get_num_entries(zip_.get(), 0) > 0 && names().empty()) {
      refuse_known_format(name_, bytes_);
      fail(name_, {"it is a zip archive with no .npy array in it."});
    }
  }

  void check(bool holds) const {
    if (!holds) fail(name_, {zip_strerror(zip_.get()), "."});
  }

  /// It grows as it reads, as a damaged file may claim any size.
  static bool read_all(Callback<zip_int64_t(char*, std::size_t)> read, std::string& bytes) {
    std::array<char, 1 << 16> block{};
    zip_int64_t count = 0;
    while ((count = read(block.data(), block.size())) > 0) bytes.append(block.data(), count);
    return count == 0;
  }

  std::string name_;
  std::string bytes_;
  std::unique_ptr<zip_source_t, void (*)(zip_source_t*)> source_{nullptr, zip_source_free};
  std::unique_ptr<zip_t, void (*)(zip_t*)> zip_{nullptr, zip_discard};
};

}  // namespace detail

/// Writes at least one tensor, as numpy.savez does, or numpy.savez_compressed.
inline void save_npz(const std::filesystem::path& path, const NamedTensors& tensors, bool compressed = false) {
  if (tensors.empty()) detail::fail(detail::name_of(path), {"there is no tensor to save."});
  std::map<std::string, std::string> entries;
  for (const auto& [name, any] : tensors) {
    const auto encoded = std::visit(
        []<class T>(const Tensor<T>& x) { return detail::encode(detail::dtype_of<T>, x.shape(), x.data()); }, any);
    entries[name + ".npy"] = detail::npy_header(encoded).append(encoded.bytes);
  }
  detail::replace_file(path, {detail::Archive::to_write(path).written(entries, compressed)});
}

/// One array, compressed or not, converted as by load_npy.
template <class T>
Tensor<T> load_npz(const std::filesystem::path& path, const std::string& name) {
  const auto [shape, data] = detail::Archive::to_read(path).read(name, detail::dtype_of<T>);
  return detail::tensor_from<T>(shape, data.data());
}

/// The names of the arrays, in the file's order.
inline std::vector<std::string> npz_names(const std::filesystem::path& path) {
  return detail::Archive::to_read(path).names();
}

}  // namespace skipgrad
