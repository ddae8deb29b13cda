#pragma once

// NumPy's archives of named arrays. This header needs libzip; the CMake target is skipgrad::npz.

#include <list>
#include <map>
#include <memory>
#include <set>

#include "skipgrad/io/named_tensors.hpp"
#include "skipgrad/io/npy.hpp"
#include "skipgrad/io/zip_source.hpp"

namespace skipgrad {

namespace detail {

using ZipHandle = std::unique_ptr<zip_t, void (*)(zip_t*)>;

/// An open zip archive, whose entries are read on demand.
class Archive {
 public:
  explicit Archive(const Path& path) : input_(path), source_(input_) {
    const std::string& name = input_.name();
    if (input_.size() == 0) fail(name, {"it is empty, so it is no .npz file."});  // libzip would open it
    zip_.reset(source_.open());
    if (!zip_) {
      if (!input_.start().starts_with("PK")) refuse_known_format(name, input_.start());
      fail(name, {"it is not a .npz file, or is truncated."});
    }
    if (zip_get_num_entries(zip_.get(), 0) > 0 && names().empty()) {
      refuse_known_format(name, input_.start());
      fail(name, {"it is a zip archive with no .npy array in it."});
    }
  }

  std::vector<std::string> names() const {
    std::vector<std::string> all;
    for (zip_int64_t i = 0; i < zip_get_num_entries(zip_.get(), 0); ++i) {
      const char* name = zip_get_name(zip_.get(), i, 0);
      if (!name) fail(input_.name(), {zip_strerror(zip_.get()), "."});
      if (std::string_view(name).ends_with(".npy")) all.emplace_back(name, std::strlen(name) - 4);
    }
    return all;
  }

  /// The entry grows as it is read, as a damaged file may claim any size.
  MemoryInput read(const std::string& name) const {
    const std::string where = join({input_.name(), ": \"", name, "\""});
    const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file(zip_fopen(zip_.get(), (name + ".npy").c_str(), 0),
                                                                 zip_fclose);
    if (!file) fail(where, {zip_strerror(zip_.get()), "."});
    std::string bytes;
    std::array<char, 1 << 16> block{};
    zip_int64_t count = 0;
    while ((count = zip_fread(file.get(), block.data(), block.size())) > 0) bytes.append(block.data(), count);
    if (count < 0) fail(where, {"it is damaged: ", zip_file_strerror(file.get()), "."});
    return {where, std::move(bytes)};
  }

 private:
  FileInput input_;
  ZipSource source_;
  ZipHandle zip_{nullptr, zip_discard};
};

/// libzip only borrows the bytes, and does not change them.
inline zip_buffer_fragment_t as_fragment(std::string_view bytes) {
  return {reinterpret_cast<zip_uint8_t*>(const_cast<char*>(bytes.data())), bytes.size()};
}

inline void write_npz(const Path& path, const std::map<std::string, Encoded>& entries, bool compressed) {
  Replacement file(path);
  ZipSource output(file);
  std::list<std::string> headers;  // libzip reads them when the archive is closed
  ZipHandle zip(output.open(), zip_discard);
  if (!zip) fail(name_of(path), {"cannot be written."});
  const auto check = [&](bool holds) {
    if (!holds) fail(name_of(path), {zip_strerror(zip.get()), "."});
  };
  for (const auto& [name, tensor] : entries) {
    const std::array parts{as_fragment(headers.emplace_back(npy_header(tensor))), as_fragment(tensor.bytes)};
    zip_source_t* source = zip_source_buffer_fragment(zip.get(), parts.data(), tensor.bytes.empty() ? 1 : 2, 0);
    const zip_int64_t index = zip_file_add(zip.get(), name.c_str(), source, ZIP_FL_ENC_UTF_8);
    if (index < 0) zip_source_free(source);
    check(index >= 0 && zip_set_file_compression(zip.get(), index, compressed ? ZIP_CM_DEFLATE : ZIP_CM_STORE, 0) == 0);
  }
  check(zip_close(zip.get()) == 0);
  [[maybe_unused]] const zip_t* closed = zip.release();
  file.commit();
}

}  // namespace detail

/// For `save_npz`.
struct NpzOptions {
  bool compressed = false;        ///< as by numpy.savez_compressed
  std::set<std::string> int64{};  ///< the names of the tensors of `int` that are written with 64 bits
};

/// Writes at least one tensor, as numpy.savez does.
inline void save_npz(const std::filesystem::path& path, const NamedTensors& tensors, const NpzOptions& options) {
  if (tensors.empty()) detail::fail(detail::name_of(path), {"there is no tensor to save."});
  std::map<std::string, detail::Encoded> entries;
  for (const auto& [name, any] : tensors) {
    entries[name + ".npy"] = std::visit(
        []<class T>(const Tensor<T>& x) { return detail::encode(detail::dtype_of<T>, x.shape(), x.data()); }, any);
  }
  std::list<std::vector<std::int64_t>> widened;
  for (const std::string& name : options.int64) {
    const auto* ints = tensors.contains(name) ? std::get_if<Tensor<int>>(&tensors.at(name)) : nullptr;
    if (!ints) detail::fail(detail::name_of(path), {"int64 names \"", name, "\", which is no tensor of int."});
    const std::int64_t* wide = widened.emplace_back(ints->begin(), ints->end()).data();
    entries[name + ".npy"] = {detail::find_encoding(&detail::Encoding::numpy, "i8"), ints->shape(),
                              detail::as_text(wide, ints->size() * Index{sizeof(*wide)})};
  }
  detail::write_npz(path, entries, options.compressed);
}

/// Writes at least one tensor, as numpy.savez does, or numpy.savez_compressed.
inline void save_npz(const std::filesystem::path& path, const NamedTensors& tensors, bool compressed = false) {
  save_npz(path, tensors, NpzOptions{.compressed = compressed});
}

/// One array, compressed or not, converted as by load_npy.
template <class T>
Tensor<T> load_npz(const std::filesystem::path& path, const std::string& name) {
  return detail::read_npy<T>(detail::Archive(path).read(name));
}

/// The names of the arrays, in the file's order.
inline std::vector<std::string> npz_names(const std::filesystem::path& path) { return detail::Archive(path).names(); }

}  // namespace skipgrad
