#pragma once

// The safetensors format: a header's length in 8 bytes, a JSON header, and the tensors' bytes end to end.

#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "skipgrad/graph/parameters.hpp"
#include "skipgrad/io/checksum.hpp"
#include "skipgrad/io/foreign.hpp"
#include "skipgrad/io/input.hpp"

namespace skipgrad {

/// A safetensors file's text entries.
using Metadata = std::map<std::string, std::string>;

namespace detail {

using Json = nlohmann::json;

/// Refuses, before any tree is built, what a tree would hide or be swollen by: repeated names, depth and long lists.
class HeaderScreen : public Json::json_sax_t {
 public:
  /// `part` is what its messages call the JSON.
  HeaderScreen(std::string where, const char* part) : where_(std::move(where)), part_(part) {}

  bool null() override { return item(); }
  bool boolean(bool /*value*/) override { return item(); }
  bool number_integer(number_integer_t /*value*/) override { return item(); }
  bool number_unsigned(number_unsigned_t /*value*/) override { return item(); }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return item(); }
  bool string(string_t& /*value*/) override { return item(); }
  bool binary(binary_t& /*value*/) override { return item(); }
  bool start_object(std::size_t /*size*/) override { return enter(); }
  bool start_array(std::size_t /*size*/) override { return enter(); }
  bool end_object() override {
    names_.pop_back();
    return true;
  }
  bool end_array() override {
    names_.pop_back();
    return true;
  }

  bool key(string_t& name) override {
    if (!names_.back().insert(name).second) fail(where_, {"the name \"", name, "\" is repeated in its ", part_, "."});
    items_ = 0;
    return true;
  }

  bool parse_error(std::size_t position, const std::string& /*token*/, const Json::exception& /*error*/) override {
    fail(where_, {"its ", part_, " is not valid JSON, at byte ", position, "."});
  }

 private:
  bool item() {
    constexpr int kLongestList = 64;
    if (++items_ > kLongestList) fail(where_, {"its ", part_, " has a list of more than ", kLongestList, " items."});
    return true;
  }

  bool enter() {
    if (names_.size() == 3) fail(where_, {"its ", part_, " is nested too deeply."});
    names_.emplace_back();
    return item();
  }

  std::string where_;
  const char* part_;
  std::vector<std::set<std::string>> names_;
  int items_ = 0;
};

inline constexpr std::size_t kLargestHeader = 100'000'000;

/// A tensor in a file.
struct StoredTensor {
  const Encoding* encoding = nullptr;
  Shape shape;
  Extent bytes;
};

/// An open file whose header has been checked against every rule of the format. Its tensors are read on demand.
class SafetensorsFile {
 public:
  std::map<std::string, StoredTensor> tensors;
  Metadata metadata;

  explicit SafetensorsFile(const Path& path) : SafetensorsFile(std::make_unique<FileInput>(path)) {}
  SafetensorsFile(std::string name, std::string bytes)
      : SafetensorsFile(std::make_unique<MemoryInput>(std::move(name), std::move(bytes))) {}
  SafetensorsFile(const SafetensorsFile&) = delete;
  SafetensorsFile& operator=(const SafetensorsFile&) = delete;

  /// For tensors whose headers have been read and checked elsewhere.
  SafetensorsFile(std::unique_ptr<const Input> input, std::map<std::string, StoredTensor> known, Metadata entries)
      : tensors(std::move(known)), metadata(std::move(entries)), input_(std::move(input)), name_(input_->name()) {}

  explicit SafetensorsFile(std::unique_ptr<const Input> input) : input_(std::move(input)), name_(input_->name()) {
    const Index size = input_->size();
    if (size < 8) fail(name_, {"it is truncated: ", size, " bytes are too few for a safetensors file."});
    const std::string start = input_->start();
    const auto length = read_unaligned<std::uint64_t>(start.data());
    const bool header_fits = std::cmp_less_equal(length, size - 8);
    if (!header_fits || start[8] != '{') refuse_known_format(name_, start);
    if (length > kLargestHeader) fail(name_, {"its header's length is oversized. Is it a safetensors file?"});
    if (!header_fits) fail(name_, {"it is truncated within its header of ", length, " bytes."});
    const std::string header = input_->text({8, static_cast<Index>(length)});
    data_ = {8 + std::ssize(header), size - 8 - std::ssize(header)};
    if (!header.starts_with('{') || header.find('\0') != std::string_view::npos)
      fail(name_, {"its header is not a JSON object padded with spaces."});
    HeaderScreen screen(name_, "header");
    Json::sax_parse(header, &screen);
    const Json entries = Json::parse(header);
    for (const auto& entry : entries.items()) {
      if (entry.key() == "__metadata__") {
        read_metadata(entry.value());
      } else {
        read_tensor(entry.key(), entry.value());
      }
    }
    check_coverage();
  }

  const Input& input() const { return *input_; }
  const std::string& name() const { return name_; }
  std::string where(const std::string& tensor) const { return join({name_, ": \"", tensor, "\""}); }

  /// Converts a loadable tensor into `out`, and returns the checksum of its bytes.
  Checksum read(const std::string& tensor, DType dtype, void* out) const {
    const StoredTensor& from = tensors.at(tensor);
    const std::string place = where(tensor);
    Checksum sum;
    input_->for_each_block(from.bytes, [&](Index offset, std::string_view block) {
      sum.add_block(block);
      decode_block(place, *from.encoding, offset, block, dtype, out);
    });
    return sum;
  }

  /// Converts some bytes of what `read` would give, some time after the file was checked. Threads may do so together.
  void read_later(const std::string& tensor, DType dtype, Range bytes, std::byte* out) const {
    const StoredTensor& from = tensors.at(tensor);
    const std::string place = where(tensor);
    const Index width = from.encoding->bytes;
    const Extent wanted{from.bytes.offset + bytes.begin / bytes_of(dtype) * width,
                        bytes.size() / bytes_of(dtype) * width};
    const Bytes buffer(std::min(wanted.size, kBlockBytes));
    for (Index done = 0; done < wanted.size; done += kBlockBytes) {
      const Index count = std::min(wanted.size - done, kBlockBytes);
      input_->read({wanted.offset + done, count}, buffer.as<char>());
      decode_block(place, *from.encoding, done, as_text(buffer.data(), count), dtype, out);
    }
    if (input_->has_changed()) fail(place, {"the file was written to after it had been loaded lazily. Load it again."});
  }

  /// Removing this one key turns off the checksums of the parts too.
  bool has_checksum() const { return metadata.contains(kChecksumKey); }

  /// Checks the whole file, given the sum of all its tensors. One without a checksum passes, unless its key was hit.
  void check_sum(Checksum of_tensors) const {
    if (has_checksum()) {
      require_sum(of_tensors, kChecksumKey);
      return;
    }
    for (const auto& entry : metadata) {
      if (is_damaged_checksum_key(entry.first))
        fail(name_, {"it is damaged: the key of its checksum reads \"", entry.first, "\"."});
    }
  }

  /// Checks the names, types, shapes and metadata. If the only checksum is that of the whole file, that takes reading
  /// all the tensors, which is done only if they are small.
  void check_header() const {
    constexpr Index kMostBytesToCheck = Index{1} << 20;
    const bool needs_tensors = has_checksum() && !has_checksums_of_parts();
    if (needs_tensors && data_.size > kMostBytesToCheck) return;
    Checksum sum;
    for (const auto& [tensor, stored] : tensors) {
      sum.add_description(tensor, *stored.encoding, stored.shape, stored.bytes.size);
      if (needs_tensors)
        input_->for_each_block(stored.bytes, [&](Index /*offset*/, std::string_view block) { sum.add_block(block); });
    }
    if (has_checksums_of_parts()) {
      require_sum(sum, kHeaderChecksumKey);
    } else {
      check_sum(sum);
    }
  }

  /// Checks what `read` returned against the list in the header, which `check_header` vouches for.
  void check_tensor(const std::string& tensor, Checksum of_bytes) const {
    if (!has_checksums_of_parts()) return;
    std::string_view list = text_of(kTensorChecksumsKey);
    for (auto earlier = tensors.begin(); earlier->first != tensor; ++earlier) list.remove_prefix(list.find(' ') + 1);
    if (list.substr(0, list.find(' ')) != of_bytes.text()) fail_on_checksum(where(tensor));
  }

 private:
  /// Either key counts, so that damage to the other one is noticed.
  bool has_checksums_of_parts() const {
    return has_checksum() && (metadata.contains(kHeaderChecksumKey) || metadata.contains(kTensorChecksumsKey));
  }

  std::string_view text_of(const char* key) const {
    const auto found = metadata.find(key);
    return found == metadata.end() ? std::string_view() : std::string_view(found->second);
  }

  void require_sum(Checksum of_tensors, const char* key) const {
    of_tensors.add_metadata(metadata, key);
    if (of_tensors.text() != text_of(key)) fail_on_checksum(name_);
  }

  [[noreturn]] static void fail_on_checksum(const std::string& place) {
    fail(place,
         {"it is damaged: its checksum does not match. If you edited it, remove the metadata \"", kChecksumKey, "\"."});
  }

  void read_metadata(const Json& object) {
    if (!object.is_object() && !object.is_null()) fail(name_, {"its metadata is not an object."});
    for (const auto& entry : object.items()) {
      if (!entry.value().is_string()) fail(name_, {"the metadata \"", entry.key(), "\" is not a string."});
      metadata[entry.key()] = entry.value().get<std::string>();
    }
  }

  static std::vector<std::uint64_t> counts(const std::string& place, const Json& entry, const char* key) {
    if (!entry.contains(key) || !entry[key].is_array()) fail(place, {"it has no list of ", key, "."});
    for (const Json& number : entry[key]) {
      if (!number.is_number_unsigned())
        fail(place, {"its ", key, " hold a number that is negative, oversized or not whole."});
    }
    return entry[key].get<std::vector<std::uint64_t>>();
  }

  void read_tensor(const std::string& tensor, const Json& entry) {
    const std::string place = where(tensor);
    if (!entry.contains("dtype") || !entry["dtype"].is_string()) fail(place, {"it has no dtype."});
    const std::string type = entry["dtype"].get<std::string>();
    const Encoding* encoding = find_encoding(&Encoding::name, type);
    if (!encoding) {  // that spoils this entry alone
      auto& [kept_name, unknown] = *unknown_.try_emplace(type).first;
      encoding = &(unknown = {kept_name, "", 0, true, nullptr});
    }
    const Shape shape = checked_shape(place, counts(place, entry, "shape"));
    const std::vector<std::uint64_t> offsets = counts(place, entry, "data_offsets");
    if (offsets.size() != 2 || offsets[0] > offsets[1])
      fail(place, {"its data_offsets are not a start and a later end."});
    if (std::cmp_greater(offsets[1], data_.size))
      fail(place, {"its data_offsets end beyond the ", data_.size,
                   " bytes of data: they are oversized, or the file is truncated."});
    const Extent bytes{data_.offset + static_cast<Index>(offsets[0]), static_cast<Index>(offsets[1] - offsets[0])};
    if (encoding->bytes > 0 && bytes.size != shape.size() * encoding->bytes)
      fail(place,
           {"its data_offsets span ", bytes.size, " bytes, which is not the size of ", encoding->name, shape, "."});
    tensors[tensor] = {encoding, shape, bytes};
  }

  void check_coverage() const {
    std::vector<std::tuple<Index, Index, const std::string*>> spans;
    spans.reserve(tensors.size());
    for (const auto& [tensor, stored] : tensors) spans.emplace_back(stored.bytes.offset, stored.bytes.size, &tensor);
    std::sort(spans.begin(), spans.end());
    Index next = data_.offset;
    for (const auto& [start, size, tensor] : spans) {
      if (start != next)
        fail(where(*tensor),
             {start < next ? "its data overlaps another tensor's." : "there is a gap before its data."});
      next += size;
    }
    if (next != input_->size()) fail(name_, {"it has trailing bytes after the last tensor."});
  }

  std::unique_ptr<const Input> input_;
  std::string name_;
  Extent data_;
  std::map<std::string, Encoding> unknown_;
};

template <class T>
Tensor<T> read_one_tensor(const SafetensorsFile& file, const std::string& name) {
  file.check_header();
  const auto found = file.tensors.find(name);
  if (found == file.tensors.end()) fail(file.where(name), {"it is missing."});
  require_loadable(file.where(name), *found->second.encoding, dtype_of<T>);
  auto tensor = Tensor<T>::empty(found->second.shape);
  file.check_tensor(name, file.read(name, dtype_of<T>, tensor.data()));
  return tensor;
}

}  // namespace detail

/// Reads one entry of a safetensors file. It checks the header and that entry, and does not see damage to the others.
template <class T>
Tensor<T> load_tensor(const std::filesystem::path& path, const std::string& name) {
  return detail::read_one_tensor<T>(detail::SafetensorsFile(path), name);
}

}  // namespace skipgrad
