#pragma once

// Weights in several safetensors files, which an index such as model.safetensors.index.json lists.

#include "skipgrad/io/transfers.hpp"

namespace skipgrad::detail {

/// Whole files end to end. No read may cross from one to the next.
class JoinedInput : public Input {
 public:
  using Input::Input;

  /// Returns where it starts.
  Index add(std::shared_ptr<const SafetensorsFile> shard) {
    const Index start = std::exchange(size_, size_ + shard->input().size());
    shards_.emplace(start, std::move(shard));
    return start;
  }

  Index size() const override { return size_; }
  void read(Extent extent, char* to) const override {
    const auto& [start, shard] = *std::prev(shards_.upper_bound(extent.offset));
    shard->input().read({extent.offset - start, extent.size}, to);
  }
  bool has_changed() const override {
    return std::any_of(shards_.begin(), shards_.end(),
                       [](const auto& each) { return each.second->input().has_changed(); });
  }

 private:
  std::map<Index, std::shared_ptr<const SafetensorsFile>> shards_;  // by their starts
  Index size_ = 0;
};

/// The names of the tensors that an index promises, by the name of their file.
inline std::map<std::string, std::vector<std::string>> read_shard_index(const Path& path) {
  const FileInput input(path);
  if (std::cmp_greater(input.size(), kLargestHeader))
    fail(input.name(), {"it has more than ", kLargestHeader, " bytes, which is too many for an index of shards."});
  const std::string text = input.text({0, input.size()});
  HeaderScreen screen(input.name(), "text");
  Json::sax_parse(text, &screen);
  const Json index = Json::parse(text);
  if (!index.is_object() || !index.contains("weight_map") || !index["weight_map"].is_object())
    fail(input.name(), {"it has no \"weight_map\", so it is no index of shards such as model.safetensors.index.json."});
  std::map<std::string, std::vector<std::string>> tensors;
  for (const auto& entry : index["weight_map"].items()) {
    const std::string file = entry.value().is_string() ? entry.value().get<std::string>() : "";
    if (file.empty() || file.find_first_of(std::string_view("/\\:\0", 4)) != std::string::npos)
      fail(input.name(), {"the shard of \"", entry.key(), "\" must be the name of a file in the index's own folder."});
    tensors[file].push_back(entry.key());
  }
  return tensors;
}

/// The shards of an index, as if they were one file.
inline std::shared_ptr<const SafetensorsFile> open_shards(const Path& index) {
  auto joined = std::make_unique<JoinedInput>(name_of(index));
  std::map<std::string, StoredTensor> tensors;
  Metadata metadata;
  for (const auto& [file, promised] : read_shard_index(index)) {
    const auto shard =
        std::make_shared<const SafetensorsFile>(index.parent_path() / std::u8string(file.begin(), file.end()));
    for (const std::string& name : promised) {
      if (!shard->tensors.contains(name)) fail(shard->where(name), {"it is missing, though the index puts it there."});
    }
    Transfers(*shard).run();  // with nothing to transfer, this checks the shard's checksum
    const Index start = joined->add(shard);
    for (auto [name, stored] : shard->tensors) {
      stored.bytes.offset += start;
      if (!tensors.emplace(name, stored).second) fail(shard->where(name), {"it is in another shard too."});
    }
    metadata.insert(shard->metadata.begin(), shard->metadata.end());
  }
  metadata.erase(kChecksumKey);
  return std::make_shared<const SafetensorsFile>(std::move(joined), std::move(tensors), std::move(metadata));
}

/// A file, an index of shards, or a folder that holds either under its usual name.
inline std::shared_ptr<const SafetensorsFile> open_weights(Path path) {
  std::error_code ignored;  // opening it will say what is wrong
  for (const char* name : {"model.safetensors", "model.safetensors.index.json"}) {
    if (std::filesystem::is_regular_file(path / name, ignored)) path /= name;
  }
  return path.extension() == ".json" ? open_shards(path) : std::make_shared<const SafetensorsFile>(path);
}

}  // namespace skipgrad::detail
