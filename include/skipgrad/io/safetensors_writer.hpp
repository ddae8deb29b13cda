#pragma once

// Writes a safetensors file straight from the tensors' own memory.

#include "skipgrad/io/safetensors.hpp"

namespace skipgrad::detail {

using EncodedTensors = std::map<std::string, Encoded>;

class SafetensorsWriter {
 public:
  /// With `rounds_to_bf16`, real tensors are stored as BF16.
  explicit SafetensorsWriter(const EncodedTensors& tensors, bool rounds_to_bf16 = false)
      : tensors_(tensors), rounds_to_bf16_(rounds_to_bf16) {}

  void write(const Path& path, Metadata metadata) {
    add_checksums(metadata);
    Json header = Json::object();
    header["__metadata__"] = metadata;
    std::vector<const Encoded*> in_order;
    Index offset = 0;
    for (const Index width : {8, 4, 2, 1}) {  // the widest first, so that every tensor is aligned
      for (const auto& [name, tensor] : tensors_) {
        if (stored_encoding(tensor).bytes != width) continue;
        if (name == "__metadata__") fail(name_of(path), {"no tensor can be named __metadata__."});
        header[name] = {{"dtype", stored_encoding(tensor).name},
                        {"shape", std::vector<Index>(tensor.shape.begin(), tensor.shape.end())},
                        {"data_offsets", {offset, offset + stored_bytes(tensor)}}};
        offset += stored_bytes(tensor);
        in_order.push_back(&tensor);
      }
    }
    const std::string text = padded_text(path, header);
    const std::uint64_t length = text.size();
    Replacement file(path);
    file.write(as_text(&length, sizeof(length)));
    file.write(text);
    for (const Encoded* tensor : in_order) for_each_block(*tensor, [&](std::string_view block) { file.write(block); });
    file.commit();
  }

 private:
  bool is_rounded(const Encoded& tensor) const { return rounds_to_bf16_ && tensor.encoding->is_real; }

  const Encoding& stored_encoding(const Encoded& tensor) const {
    return is_rounded(tensor) ? *find_encoding(&Encoding::name, "BF16") : *tensor.encoding;
  }

  Index stored_bytes(const Encoded& tensor) const { return tensor.shape.size() * stored_encoding(tensor).bytes; }

  /// Gives the bytes as the file will hold them. Rounding twice, for the checksums and to write, spares a copy.
  void for_each_block(const Encoded& tensor, Callback<void(std::string_view)> use) {
    const Index size = tensor.shape.size();
    const Index per_block = kBlockBytes / stored_encoding(tensor).bytes;
    const Index width = tensor.encoding->bytes;
    for (Index first = 0; first < size; first += per_block) {
      const Index count = std::min(size - first, per_block);
      const char* from = tensor.bytes.data() + first * width;
      if (!is_rounded(tensor)) {
        use(as_text(from, count * width));
        continue;
      }
      rounded_.resize(static_cast<std::size_t>(count));
      for (std::uint16_t& value : rounded_) {
        value = to_bf16(static_cast<float>(tensor.encoding->read(from)));
        from += width;
      }
      use(as_text(rounded_.data(), 2 * count));
    }
  }

  /// Each of the three covers those before it.
  void add_checksums(Metadata& metadata) {
    Checksum whole;
    Checksum header;
    std::string list;
    for (const auto& [name, tensor] : tensors_) {
      whole.add_description(name, stored_encoding(tensor), tensor.shape, stored_bytes(tensor));
      header.add_description(name, stored_encoding(tensor), tensor.shape, stored_bytes(tensor));
      Checksum own;
      for_each_block(tensor, [&](std::string_view block) {
        whole.add_block(block);
        own.add_block(block);
      });
      list += join({list.empty() ? "" : " ", own.text()});
    }
    metadata[kTensorChecksumsKey] = list;
    header.add_metadata(metadata, kHeaderChecksumKey);
    metadata[kHeaderChecksumKey] = header.text();
    whole.add_metadata(metadata, kChecksumKey);
    metadata[kChecksumKey] = whole.text();
  }

  static std::string padded_text(const Path& path, const Json& header) {
    std::string text;
    try {
      text = header.dump();
    } catch (const Json::exception&) {
      fail(name_of(path), {"names and metadata must be valid UTF-8."});
    }
    text.resize(static_cast<std::size_t>(round_up(std::ssize(text), 8)), ' ');
    if (text.size() > kLargestHeader)
      fail(name_of(path), {"names and metadata take more than the format's ", kLargestHeader, " bytes."});
    return text;
  }

  const EncodedTensors& tensors_;
  bool rounds_to_bf16_;
  std::vector<std::uint16_t> rounded_;
};

}  // namespace skipgrad::detail
