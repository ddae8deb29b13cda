#pragma once

#include "skipgrad/detail/model/store.hpp"

namespace skipgrad::detail {

/// Lends a model to a check, without gradients, and puts it back as it was.
class Snapshot {
 public:
  explicit Snapshot(const View& view) : store_(view.store) {
    for (const SlotPtr& slot : store_->slots) {
      values_.push_back(slot->write());
      gradients_.push_back(std::exchange(slot->gradient, Gradient(slot->dtype, slot->shape)));
      histories_.push_back(slot->history);
    }
  }
  Snapshot(const Snapshot&) = delete;
  Snapshot& operator=(const Snapshot&) = delete;
  ~Snapshot() {
    for (std::size_t i = 0; i < values_.size(); ++i) {
      store_->slots[i]->write() = std::move(values_[i]);
      store_->slots[i]->gradient = std::move(gradients_[i]);
      store_->slots[i]->history = histories_[i];
    }
  }

  /// Puts back the states, so that the next call is the same call.
  void rewind() const {
    for (std::size_t i = 0; i < values_.size(); ++i) {
      if (store_->slots[i]->is_state)
        copy_bytes(store_->slots[i]->write().data(), values_[i].data(), values_[i].size());
    }
  }

 private:
  std::shared_ptr<Store> store_;
  List<Bytes> values_;
  List<Gradient> gradients_;
  List<GradientHistory> histories_;
};

}  // namespace skipgrad::detail
