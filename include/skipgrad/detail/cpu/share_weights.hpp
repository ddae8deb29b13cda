#pragma once

// Finds the cached nodes of a plan that pack weights, and gives each the PackedWeights that its parameters have for it
// already, or new ones.

#include <mutex>

#include "skipgrad/detail/cpu/lifetimes.hpp"
#include "skipgrad/detail/cpu/ops/narrow_tables.hpp"
#include "skipgrad/detail/primitives/movement/slice.hpp"
#include "skipgrad/tensor/platform/system.hpp"

namespace skipgrad::detail {

/// Guards every Slot::packed. Only planning takes it.
SKIPGRAD_VISIBLE inline std::mutex packed_weights_mutex;

class WeightSharing {
 public:
  WeightSharing(const Compilation& compilation, const Lifetimes& lifetimes)
      : schedule_(compilation.schedule), lifetimes_(lifetimes), shared_(schedule_.size()) {}

  /// Returns them by position in the schedule, with null for what is not shared.
  List<std::shared_ptr<PackedWeights>> run() {
    const List<char> is_shared = find_shared();
    const std::scoped_lock lock(packed_weights_mutex);
    for (int at = 0; at < lifetimes_.length(); ++at) {
      if (is_shared[at]) shared_[at] = find_or_describe(at);
    }
    allocate_new();
    return std::move(shared_);
  }

 private:
  static bool packs(Value node) { return packs_in_blocks(node) || node.is<ConvPanels>(); }

  /// Other cached nodes may run a user's code, which no text tells apart, or have sizes that follow the batch's.
  static bool only_moves_entries(Value node) {
    return node.node().op.traits().rearranges || node.is<Concat>() || node.is<Split>();
  }

  /// The packing nodes that have nothing but such moves between them and the parameters; and those moves.
  List<char> find_shared() const {
    List<char> can_share(schedule_.size(), 0);
    const auto has_recipe = [&](Operand operand) {
      const Value source = lifetimes_.source(operand.value);
      return source.node().is_leaf() ? is_parameter(source) : can_share[lifetimes_[source].made] != 0;
    };
    for (int at = 0; at < lifetimes_.length(); ++at) {
      const Value node = schedule_[at].node;
      if (schedule_[at].is_loop() || !lifetimes_[node].is_cached) continue;
      const auto is_read = [](Operand operand) { return operand.read != Read::none; };
      const Operands& operands = node.node().operands;
      const bool has_operands = all_of(operands, is_read) && all_of(operands, has_recipe);
      can_share[at] = (packs(node) || only_moves_entries(node)) && has_operands ? 1 : 0;
    }
    List<char> is_shared(schedule_.size(), 0);
    for (int at = lifetimes_.length() - 1; at >= 0; --at) {
      if (!can_share[at] || !(is_shared[at] || packs(schedule_[at].node))) continue;
      is_shared[at] = 1;
      for (const Operand& operand : schedule_[at].node.node().operands) {
        const int maker = lifetimes_[lifetimes_.source(operand.value)].made;
        if (maker != kAbsent) is_shared[maker] = 1;
      }
    }
    return is_shared;
  }

  static Index address_of(const void* object) { return static_cast<Index>(reinterpret_cast<std::uintptr_t>(object)); }

  bool is_stored(Value result) const { return lifetimes_[result].made != kAbsent; }

  std::shared_ptr<PackedWeights> find_or_describe(int at) {
    const Value value = schedule_[at].node;
    const Node& node = value.node();
    auto own = share(new PackedWeights);
    own->recipe = join({node.op.kind->name, describe(node.op, graph()), " ", address_of(precision_of(value))});
    for (const Value result : node.results) own->recipe += join({result.shape(), is_stored(result) ? "" : "unused"});
    for (const Operand& operand : node.operands) {
      const Value source = lifetimes_.source(operand.value);
      if (source.node().is_leaf()) {
        own->parameters.push_back(slot_of(source));
        own->recipe += join({" ", address_of(slot_of(source)), operand.value.shape()});
        continue;
      }
      const std::shared_ptr<PackedWeights>& made = shared_[lifetimes_[source].made];
      own->parameters.append(made->parameters);
      own->kept.push_back(made);
      own->recipe += join({" ", address_of(made.get()), ".", source.index(), operand.value.shape()});
    }
    for (const std::weak_ptr<PackedWeights>& listed : own->parameters[0]->packed) {
      auto other = listed.lock();
      if (other && other->recipe == own->recipe) return other;
    }
    new_.push_back(at);
    return own;
  }

  /// One block holds them all, so that it can have huge pages. They are listed only once they have their memory.
  void allocate_new() const {
    const auto room_for = [&](Value result) {
      return is_stored(result) ? round_up(result.bytes(), kAlignment) + kAlignment : 0;  // as in the arena
    };
    Index bytes = 0;
    for (const int at : new_) {
      for (const Value result : schedule_[at].node.node().results) bytes += room_for(result);
    }
    const std::shared_ptr<Bytes> block = share(new Bytes(bytes, {"packed weights"}));
    platform::prefer_huge_pages(*block);
    const std::byte* next = block->data();
    for (const int at : new_) {
      PackedWeights& weights = *shared_[at];
      weights.kept.push_back(block);
      for (const Value result : schedule_[at].node.node().results) {
        weights.results.push_back(is_stored(result) ? next : nullptr);
        next += room_for(result);
      }
      list(shared_[at]);
    }
  }

  static void list(const std::shared_ptr<PackedWeights>& weights) {
    List<std::weak_ptr<PackedWeights>>& listed = weights->parameters[0]->packed;
    for (std::weak_ptr<PackedWeights>& place : listed) {
      if (!place.expired()) continue;
      place = weights;
      return;
    }
    listed.push_back(weights);
  }

  const List<Scheduled>& schedule_;
  const Lifetimes& lifetimes_;
  List<std::shared_ptr<PackedWeights>> shared_;  // by position
  List<int> new_;                                // positions
};

}  // namespace skipgrad::detail
