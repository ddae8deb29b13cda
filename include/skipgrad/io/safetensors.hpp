#pragma once

// The safetensors format: a header's length in 8 bytes, a JSON header, and the tensors' bytes end to end.

#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "skipgrad/graph/parameters.hpp"
#include "skipgrad/io/encoding.hpp"
#include "skipgrad/io/foreign.hpp"
#include "skipgrad/runtime/random.hpp"

namespace skipgrad {

/// A safetensors file's text entries.
using Metadata = std::map<std::string, std::string>;

namespace detail {

using Json = nlohmann::json;
using EncodedTensors = std::map<std::string, Encoded>;

/// Refuses, before any tree is built, what a tree would hide or be swollen by: repeated names, depth and long lists.
class HeaderScreen : public Json::json_sax_t {
 public:
  explicit HeaderScreen(std::string where) : where_(std::move(where)) {}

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
    if (!names_.back().insert(name).second) fail(where_, {"the name \"", name, "\" is repeated in its header."});
    items_ = 0;
    return true;
  }

  bool parse_error(std::size_t position, const std::string& /*token*/, const Json::exception& /*error*/) override {
    fail(where_, {"its header is not valid JSON, at byte ", position, "."});
  }

 private:
  bool item() {
    constexpr int kLongestList = 64;
    if (++items_ > kLongestList) fail(where_, {"its header has a list of more than ", kLongestList, " items."});
    return true;
  }

  bool enter() {
    if (names_.size() == 3) fail(where_, {"its header is nested too deeply."});
    names_.emplace_back();
    return item();
  }

  std::string where_;
  std::vector<std::set<std::string>> names_;
  int items_ = 0;
};

inline constexpr std::size_t kLargestHeader = 100'000'000;

inline constexpr const char* kChecksumKey = "skipgrad.checksum";

/// Of all that a file means. Each step is one-to-one in the word that it takes, so no damage within one word goes
/// unseen.
inline std::string checksum_of(const EncodedTensors& tensors, const Metadata& metadata) {
  std::uint64_t sum = 0;
  const auto add = [&](std::string_view bytes) {
    sum = mix(sum, bytes.size());
    for (; bytes.size() >= 8; bytes.remove_prefix(8)) sum = mix(sum, read_unaligned<std::uint64_t>(bytes.data()));
    sum = mix(sum, bytes);
  };
  for (const auto& [name, tensor] : tensors) {
    add(name);
    add(tensor.encoding->name);
    add(to_string(tensor.shape));
    add(tensor.bytes);
  }
  for (const auto& [key, text] : metadata) {
    if (key != kChecksumKey) {
      add(key);
      add(text);
    }
  }
  return std::to_string(sum);
}

/// Damage to a longer stretch of the header would hardly leave it valid JSON.
inline bool is_damaged_checksum_key(std::string_view key) {
  constexpr int kMostDamagedBytes = 4;
  const std::string_view whole = kChecksumKey;
  if (key.size() != whole.size()) return false;
  int damaged = 0;
  for (std::size_t i = 0; i < key.size(); ++i) damaged += key[i] != whole[i] ? 1 : 0;
  return damaged <= kMostDamagedBytes;
}

/// A whole file in memory, checked against every rule of the format.
class SafetensorsFile {
 public:
  EncodedTensors tensors;
  Metadata metadata;

  explicit SafetensorsFile(const Path& path) : SafetensorsFile(name_of(path), read_whole_file(path)) {}
  SafetensorsFile(const SafetensorsFile&) = delete;
  SafetensorsFile& operator=(const SafetensorsFile&) = delete;

  SafetensorsFile(std::string name, std::string bytes) : name_(std::move(name)), bytes_(std::move(bytes)) {
    if (bytes_.size() < 8)
      fail(name_, {"it is truncated: ", bytes_.size(), " bytes are too few for a safetensors file."});
    const auto length = read_unaligned<std::uint64_t>(bytes_.data());
    const bool has_header = length <= bytes_.size() - 8 && bytes_[8] == '{';
    if (!has_header) refuse_known_format(name_, bytes_);
    if (length > kLargestHeader) fail(name_, {"its header's length is oversized. Is it a safetensors file?"});
    if (length > bytes_.size() - 8) fail(name_, {"it is truncated within its header of ", length, " bytes."});
    const std::string_view header = std::string_view(bytes_).substr(8, length);
    data_ = std::string_view(bytes_).substr(8 + length);
    if (!header.starts_with('{') || header.find('\0') != std::string_view::npos)
      fail(name_, {"its header is not a JSON object padded with spaces."});
    HeaderScreen screen(name_);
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

  /// A file without a checksum passes, unless it is the key itself that was hit.
  void check_sum() const {
    if (const auto stored = metadata.find(kChecksumKey); stored != metadata.end()) {
      if (stored->second == checksum_of(tensors, metadata)) return;
      fail(name_, {"it is damaged: its checksum does not match. If you edited it, remove the metadata \"", kChecksumKey,
                   "\"."});
    }
    for (const auto& entry : metadata) {
      if (is_damaged_checksum_key(entry.first))
        fail(name_, {"it is damaged: the key of its checksum reads \"", entry.first, "\"."});
    }
  }

  const std::string& name() const { return name_; }
  std::string where(const std::string& tensor) const { return join({name_, ": \"", tensor, "\""}); }

 private:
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
    if (offsets[1] > data_.size())
      fail(place, {"its data_offsets end beyond the ", data_.size(),
                   " bytes of data: they are oversized, or the file is truncated."});
    const std::string_view bytes = data_.substr(offsets[0], offsets[1] - offsets[0]);
    if (encoding->bytes > 0 && std::ssize(bytes) != shape.size() * encoding->bytes)
      fail(place,
           {"its data_offsets span ", bytes.size(), " bytes, which is not the size of ", encoding->name, shape, "."});
    tensors[tensor] = {encoding, shape, bytes};
  }

  void check_coverage() const {
    std::vector<std::tuple<const char*, std::size_t, const std::string*>> spans;
    for (const auto& [tensor, encoded] : tensors)
      spans.emplace_back(encoded.bytes.data(), encoded.bytes.size(), &tensor);
    std::sort(spans.begin(), spans.end());
    const char* next = data_.data();
    for (const auto& [start, size, tensor] : spans) {
      if (start != next)
        fail(where(*tensor),
             {start < next ? "its data overlaps another tensor's." : "there is a gap before its data."});
      next += size;
    }
    if (next != data_.data() + data_.size()) fail(name_, {"it has trailing bytes after the last tensor."});
  }

  std::string name_;
  std::string bytes_;
  std::string_view data_;
  std::map<std::string, Encoding> unknown_;
};

inline void write_safetensors(const Path& path, const EncodedTensors& tensors, Metadata metadata) {
  metadata[kChecksumKey] = checksum_of(tensors, metadata);
  Json header = Json::object();
  header["__metadata__"] = metadata;
  std::vector<std::string_view> pieces(2);
  std::size_t offset = 0;
  for (const Index width : {8, 4, 2, 1}) {  // the widest first, so that every tensor is aligned
    for (const auto& [name, tensor] : tensors) {
      if (tensor.encoding->bytes != width) continue;
      if (name == "__metadata__") fail(name_of(path), {"no tensor can be named __metadata__."});
      header[name] = {{"dtype", tensor.encoding->name},
                      {"shape", std::vector<Index>(tensor.shape.begin(), tensor.shape.end())},
                      {"data_offsets", {offset, offset + tensor.bytes.size()}}};
      offset += tensor.bytes.size();
      pieces.push_back(tensor.bytes);
    }
  }
  std::string text;
  try {
    text = header.dump();
  } catch (const Json::exception&) {
    fail(name_of(path), {"names and metadata must be valid UTF-8."});
  }
  text.resize(static_cast<std::size_t>(round_up(std::ssize(text), 8)), ' ');
  if (text.size() > kLargestHeader)
    fail(name_of(path), {"names and metadata take more than the format's ", kLargestHeader, " bytes."});
  const std::uint64_t length = text.size();
  pieces[0] = as_text(&length, sizeof(length));
  pieces[1] = text;
  replace_file(path, pieces);
}

}  // namespace detail

/// Reads one entry of a safetensors file.
template <class T>
Tensor<T> load_tensor(const std::filesystem::path& path, const std::string& name) {
  const detail::SafetensorsFile file(path);
  file.check_sum();
  const auto found = file.tensors.find(name);
  if (found == file.tensors.end()) detail::fail(file.where(name), {"it is missing."});
  return detail::tensor_from<T>(found->second.shape,
                                detail::decode(file.where(name), found->second, detail::dtype_of<T>).data());
}

}  // namespace skipgrad
