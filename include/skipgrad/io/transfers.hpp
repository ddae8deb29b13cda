#pragma once

// Copies a file's tensors into a model without holding a second copy of them. The first pass reads and checks the file,
// and changes nothing. The second reads it again, into place.

#include <functional>
#include <optional>

#include "skipgrad/io/safetensors.hpp"

namespace skipgrad::detail {

class Transfers {
 public:
  explicit Transfers(const SafetensorsFile& file) : file_(file) {}

  /// `destination` either has the tensor's size, or is replaced by memory that does.
  void add(const std::string& name, DType dtype, Bytes& destination) {
    const StoredTensor& from = file_.tensors.at(name);
    require_loadable(file_.where(name), *from.encoding, dtype);
    const Index bytes = from.shape.size() * bytes_of(dtype);
    Transfer transfer{dtype, &destination};
    if (destination.size() != bytes) transfer.fresh = Bytes(bytes, {file_.where(name)});
    by_name_[name].push_back(std::move(transfer));
  }

  void add(const std::string& name, Slot& slot) {
    add(name, slot.dtype, slot.storage());
    by_name_[name].back().slot = &slot;
  }

  void run() {
    check();
    if (file_.input().has_changed()) fail(file_.name(), {"it was written to while it was being loaded."});
    try {
      overwrite();
    } catch (const Error& error) {
      if (!has_overwritten_) throw;
      fail(file_.name(), {"it passed every check, but then failed while it was being copied. The model now holds both ",
                          "old and new values, so load it again before using it. The cause: ", error.what()});
    }
    for (auto& [name, transfers] : by_name_) {
      for (Transfer& transfer : transfers) {
        if (!transfer.is_in_place()) *transfer.destination = std::move(*transfer.fresh);
        if (transfer.slot) transfer.slot->replaced();
      }
    }
  }

 private:
  struct Transfer {
    DType dtype;
    Bytes* destination;
    std::optional<Bytes> fresh{};  // new memory is no second copy, so the first pass fills it
    Slot* slot = nullptr;          // that the destination belongs to, if any

    bool is_in_place() const { return !fresh.has_value(); }
  };

  /// Also notes the running checksum around each block, by which the second pass knows that it reads the same bytes.
  void check() {
    Checksum sum;
    for (const auto& entry : file_.tensors) {
      const std::string& name = entry.first;
      const StoredTensor& from = entry.second;
      const std::vector<Transfer>& transfers = by_name_[name];
      if (transfers.empty() && !file_.has_checksum()) continue;
      const std::string where = file_.where(name);
      sum.add_description(name, *from.encoding, from.shape, from.bytes.size);
      std::vector<Checksum>& sums = sums_[name];
      sums.push_back(sum);
      file_.input().for_each_block(from.bytes, [&](Index offset, std::string_view block) {
        sum.add_block(block);
        sums.push_back(sum);
        for (const Transfer& transfer : transfers) {
          if (transfer.is_in_place()) {
            require_fit(where, *from.encoding, block, transfer.dtype);
          } else {
            decode_block(where, *from.encoding, offset, block, transfer.dtype, transfer.fresh->data());
          }
        }
      });
    }
    file_.check_sum(sum);
  }

  void overwrite() {
    for (const auto& entry : by_name_) {
      const std::vector<Transfer>& transfers = entry.second;
      if (std::none_of(transfers.begin(), transfers.end(), std::mem_fn(&Transfer::is_in_place))) continue;
      const StoredTensor& from = file_.tensors.at(entry.first);
      const std::string where = file_.where(entry.first);
      const std::vector<Checksum>& sums = sums_.at(entry.first);
      Checksum sum = sums.front();
      file_.input().for_each_block(from.bytes, [&](Index offset, std::string_view block) {
        sum.add_block(block);
        if (sum != sums[offset / kBlockBytes + 1]) fail(where, {"it changed while it was being loaded."});
        has_overwritten_ = true;
        for (const Transfer& transfer : transfers) {
          if (transfer.slot && transfer.slot->is_in_memory()) transfer.slot->write();  // in case this fails halfway
          if (transfer.is_in_place())
            decode_block(where, *from.encoding, offset, block, transfer.dtype, transfer.destination->data());
        }
      });
    }
  }

  const SafetensorsFile& file_;
  std::map<std::string, std::vector<Transfer>> by_name_;  // tied parameters may take the same tensor
  std::map<std::string, std::vector<Checksum>> sums_;     // before a tensor's first block, and after each
  bool has_overwritten_ = false;
};

}  // namespace skipgrad::detail
