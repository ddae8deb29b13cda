#pragma once

// Weights alone, as a PyTorch state_dict holds them.

#include "skipgrad/io/safetensors_writer.hpp"
#include "skipgrad/io/shards.hpp"

namespace skipgrad {

/// Names go by whole path components: "encoder" also means "encoder.bias".
struct WeightOptions {
  std::vector<std::pair<std::string, std::string>> rename{};  ///< {in the file, here}; the first that applies wins
  std::vector<std::string> ignore{};                          ///< on either side
  /// {a parameter here, another name for it in the file}. Saving writes it under both, as load_state_dict wants.
  std::vector<std::pair<std::string, std::string>> tied{};
  bool bf16 = false;  ///< saving rounds real values to BF16, which halves a file of floats
  /// loading leaves each large matrix in the file, which stays open. A forward call packs it from there, so it is in
  /// memory only in that call's precision. Any other use reads it whole.
  bool lazy = false;
};

namespace detail {

inline constexpr std::string_view kReservedPrefix = "skipgrad.";  // of a checkpoint's own tensors and metadata

inline bool is_under(const std::string& name, const std::string& path) {
  return path.empty() || name == path || name.starts_with(path + ".");
}

/// The name in the file of one of ours; or nothing if it is ignored.
inline std::optional<std::string> name_in_file(const std::string& name, const WeightOptions& options) {
  std::string theirs = name;
  for (const auto& [in_file, here] : options.rename) {
    if (!is_under(name, here)) continue;
    const std::string rest = name.substr(std::min(name.size(), here.empty() ? 0 : here.size() + 1));
    theirs = join({in_file, in_file.empty() || rest.empty() ? "" : ".", rest});
    break;
  }
  const auto hides = [&](const std::string& path) { return is_under(name, path) || is_under(theirs, path); };
  return std::any_of(options.ignore.begin(), options.ignore.end(), hides) ? std::nullopt : std::optional(theirs);
}

inline void add_entry(EncodedTensors& tensors, const std::string& name, const Encoded& tensor) {
  if (!tensors.emplace(name, tensor).second) fail("save", {"the name \"", name, "\" would be repeated."});
}

inline constexpr const char* kCarriedPrefix = "skipgrad.carried.";

/// A view's slots by their names in a file. A recurrent layer's carried state belongs in checkpoints only.
inline std::vector<std::pair<std::string, Slot*>> named_slots(const View& view, const WeightOptions& options,
                                                              bool with_carried) {
  view.require_match("Parameters");
  std::vector<std::pair<std::string, Slot*>> named;
  for (const SlotPtr& slot : view.store->slots) {
    if (!view.covers(*slot) || (slot->is_carried && !with_carried)) continue;
    const auto name = name_in_file(view.name_of(*slot).empty() ? slot->name : view.name_of(*slot), options);
    if (name && name->starts_with(kReservedPrefix))
      fail("Parameters", {"\"", *name, "\" cannot be in a file: that prefix is reserved."});
    if (name) named.emplace_back(slot->is_carried ? kCarriedPrefix + *name : *name, slot.get());
  }
  return named;
}

/// Pairs of names in a file that stand for one tensor.
inline std::vector<std::pair<std::string, std::string>> tied_names(const View& view, const WeightOptions& options) {
  std::vector<std::pair<std::string, std::string>> pairs;
  for (const auto& [here, other] : options.tied) {
    bool is_known = false;
    for (const SlotPtr& slot : view.store->slots) {
      if (!view.covers(*slot) || slot->is_carried || !is_under(view.name_of(*slot), here)) continue;
      is_known = true;
      const std::string name = view.name_of(*slot);
      if (const auto own = name_in_file(name, options)) pairs.emplace_back(*own, other + name.substr(here.size()));
    }
    if (!is_known) view.at(here, false);  // throws, with the names that there are
  }
  return pairs;
}

inline EncodedTensors encode_slots(const View& view, const WeightOptions& options, bool with_carried) {
  EncodedTensors tensors;
  for (const auto& [name, slot] : named_slots(view, options, with_carried))
    add_entry(tensors, name, encode(slot->dtype, slot->shape, slot->data()));
  for (const auto& [own, other] : tied_names(view, options)) add_entry(tensors, other, tensors.at(own));
  return tensors;
}

/// Matches a file's tensors with their destinations. Nothing is changed before `commit`.
class Loading {
 public:
  explicit Loading(const SafetensorsFile& file) : file_(file), transfers_(file) {
    for (const auto& entry : file.tensors) unread_.insert(entry.first);
  }

  /// For a small tensor that is needed at once.
  Bytes read(const std::string& name, DType dtype, const Shape& shape) {
    require_loadable(file_.where(name), *claim(name, shape).encoding, dtype);
    Bytes value(shape.size() * bytes_of(dtype));
    file_.read(name, dtype, value.data());
    return value;
  }

  void stage(Bytes& destination, const std::string& name, DType dtype, const Shape& shape) {
    claim(name, shape);
    transfers_.add(name, dtype, destination);
  }

  void stage_slots(const View& view, const WeightOptions& options, bool with_carried) {
    const auto tied = tied_names(view, options);
    for (const auto& [name, slot] : named_slots(view, options, with_carried)) {
      // safetensors' save_model keeps one of the names of a tied tensor, and notes it under the others.
      std::string source = !has(name) && file_.metadata.contains(name) ? file_.metadata.at(name) : name;
      for (const auto& [own, other] : tied) {
        if (own != name || !has(other)) continue;
        if (!has(source)) source = other;
        if (!are_equal(source, other))
          fail(file_.where(other), {"it differs from \"", source, "\", so the two are not tied."});
        unread_.erase(other);
      }
      if (!has(source) && slot->fallback) source = kCarriedPrefix + view.name_of(*slot->fallback);
      if (!has(source) && slot->is_state && ("." + name).ends_with(".num_batches_tracked")) continue;
      stage_slot(*slot, source, options.lazy);
      if (slot->may_be_tied) tables_.push_back(source);
    }
  }

  /// A state_dict has a tied matrix under each of its names, so a copy of one that the model may tie is taken for that.
  /// Any other copy may be a layer that the model lacks, as stacked layers start out equal.
  void skip_tied_copies() {
    std::erase_if(unread_, [&](const std::string& name) {
      const auto is_twin = [&](const std::string& table) { return are_equal(name, table); };
      return std::any_of(tables_.begin(), tables_.end(), is_twin) && !is_uniform(file_.tensors.at(name));
    });
  }

  void skip(const std::string& path) {
    std::erase_if(unread_, [&](const std::string& name) { return is_under(name, path); });
  }

  void commit() {
    if (!unread_.empty()) {
      fail(file_.where(*unread_.begin()),
           {"it is unexpected: nothing here has that name. With load_weights, name it in .rename, .tied or .ignore."});
    }
    transfers_.run();
  }

  /// After `commit`. `file` is the one that was given.
  void commit_lazy(const std::shared_ptr<const SafetensorsFile>& file) const {
    for (const auto& [slot, name] : lazy_) {
      const auto read = [file, tensor = name, dtype = slot->dtype](Range bytes, std::byte* to) {
        file->read_later(tensor, dtype, bytes, to);
      };
      slot->put_off({read, true});
    }
  }

 private:
  void stage_slot(Slot& slot, const std::string& name, bool is_lazy) {
    constexpr Index kFewestLazyEntries = 16384;
    const Encoding& encoding = *claim(name, slot.shape).encoding;
    const bool always_fits = encoding.is_real && encoding.read && encoding.bytes <= bytes_of(slot.dtype);
    if (is_lazy && always_fits && !slot.is_state && slot.shape.size() >= kFewestLazyEntries) {
      lazy_.emplace_back(&slot, name);
    } else {
      transfers_.add(name, slot);
    }
  }

  bool has(const std::string& name) const { return file_.tensors.contains(name); }

  const StoredTensor& claim(const std::string& name, const Shape& shape) {
    const auto found = file_.tensors.find(name);
    if (found == file_.tensors.end()) fail(file_.where(name), {"it is missing from the file."});
    if (found->second.shape != shape)
      fail(file_.where(name), {"its shape is ", found->second.shape, " in the file, but ", shape, " here."});
    unread_.erase(name);
    return found->second;
  }

  /// Whether all its entries are alike, as those of two untrained matrices may be by chance.
  bool is_uniform(const StoredTensor& tensor) const {
    const Index width = tensor.encoding->bytes;
    const auto [offset, size] = tensor.bytes;
    return size == 0 || file_.input().are_equal({offset, size - width}, {offset + width, size - width});
  }

  bool are_equal(const std::string& first, const std::string& second) const {
    const StoredTensor& a = file_.tensors.at(first);
    const StoredTensor& b = file_.tensors.at(second);
    return a.encoding == b.encoding && a.shape == b.shape && file_.input().are_equal(a.bytes, b.bytes);
  }

  const SafetensorsFile& file_;
  std::set<std::string> unread_;
  std::vector<std::string> tables_;  // the tensors that were read into parameters that may be tied
  std::vector<std::pair<Slot*, std::string>> lazy_;
  Transfers transfers_;
};

inline constexpr int kFormatVersion = 1;
inline constexpr const char* kVersionKey = "skipgrad.format";

/// Returns whether the file is a checkpoint, and not weights alone.
inline bool check_version(const SafetensorsFile& file) {
  const auto version = file.metadata.find(kVersionKey);
  if (version != file.metadata.end() && version->second != std::to_string(kFormatVersion)) {
    fail(file.name(), {"its format version is ", version->second, ", but this skipgrad reads up to version ",
                       kFormatVersion, ". Use a newer release."});
  }
  return version != file.metadata.end();
}

inline void save_weights(const Path& path, const View& view, const WeightOptions& options) {
  const EncodedTensors tensors = encode_slots(view, options, false);
  SafetensorsWriter(tensors, options.bf16).write(path, {{"format", "pt"}});
}

inline void load_weights(const std::shared_ptr<const SafetensorsFile>& opened, const View& view,
                         const WeightOptions& options) {
  const SafetensorsFile& file = *opened;
  Loading loading(file);
  loading.stage_slots(view, options, false);
  loading.skip_tied_copies();
  for (const std::string& ignored : options.ignore) loading.skip(ignored);
  for (const auto& [in_file, here] : options.rename) {
    for (const std::string& ignored : options.ignore)
      loading.skip(name_in_file(ignored, {{{in_file, here}}}).value_or(ignored));
  }
  if (check_version(file)) loading.skip("skipgrad");
  loading.commit();
  loading.commit_lazy(opened);
}

}  // namespace detail

/// Writes the view's parameters and States as safetensors, named as in PyTorch's `state_dict`.
template <class T>
void save_weights(const std::filesystem::path& path, const Parameters<T>& parameters,
                  const WeightOptions& options = {}) {
  detail::save_weights(path, detail::Access::view(parameters), options);
}

/// Checks the whole file before it changes anything, and then reads it into place. It also takes the weights out of a
/// checkpoint. `path` may be the index of a model in several files, or a folder that Hugging Face's libraries wrote.
template <class T>
void load_weights(const std::filesystem::path& path, const Parameters<T>& parameters,
                  const WeightOptions& options = {}) {
  detail::load_weights(detail::open_weights(path), detail::Access::view(parameters), options);
}

}  // namespace skipgrad
