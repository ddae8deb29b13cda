#pragma once

// Writes a call's updates to their states. What is not finite is withheld, one stream at a time: a stream is an index
// of a state's first axis.

#include "skipgrad/detail/cpu/kernels/rows/finite.hpp"
#include "skipgrad/detail/cpu/memory.hpp"

namespace skipgrad::detail {

/// One state's update, as the call has left it. Its rows are whole streams, or equal parts of one, or all of them at
/// once.
class PendingUpdate {
 public:
  PendingUpdate(const Memory& memory, const Commit& commit)
      : memory_(memory), commit_(commit), slot_(*commit.slot), values_(memory.values[commit.values]) {}

  /// Whether all that is stored is finite, as in nearly every call.
  bool is_plainly_finite() const {
    const Index bytes = values_.layout ? values_.layout->used * values_.row_bytes : values_.step_bytes;
    return !slot_.must_stay_finite || all_finite(slot_.dtype, values_.data, bytes / bytes_of(slot_.dtype));
  }

  void write_all() const {
    std::byte* const state = slot_.write().data();
    if (commit_.flags == kAbsent && commit_.ids == kAbsent && !values_.layout)
      return copy_bytes(state, values_.at(0), commit_.row_bytes);
    for (Index row = 0; row < commit_.rows; ++row) {
      const Index target = target_of(row);
      if (target >= 0) values_.read(0, row * commit_.row_bytes, commit_.row_bytes, state + target * commit_.row_bytes);
    }
  }

  /// Calls `f(stream, offset in the update, offset in the state, bytes)` for all that it writes.
  void for_each_piece(Callback<void(Index, Index, Index, Index)> f) const {
    if (slot_.bytes() == 0) return;
    const Index stream_bytes = slot_.bytes() / extent(slot_.shape, 0);
    const Index piece = std::min(stream_bytes, commit_.row_bytes);
    for (Index row = 0; row < commit_.rows; ++row) {
      const Index target = target_of(row);
      for (Index at = 0; at < commit_.row_bytes && target >= 0; at += piece) {
        const Index in_state = target * commit_.row_bytes + at;
        f(in_state / stream_bytes, row * commit_.row_bytes + at, in_state, piece);
      }
    }
  }

  /// Flags the streams that it would give a number that is not finite. One that the state holds already, as where the
  /// update is dead, does not count.
  void find_spoiled(List<char>& streams) const {
    if (is_plainly_finite()) return;
    const Index size = bytes_of(slot_.dtype);
    for_each_piece([&](Index stream, Index from, Index to, Index bytes) {
      for (Index at = 0; at < bytes && !streams[stream]; at += size) {
        const std::byte* entry = values_.find(0, from + at);
        const bool is_new = entry && !std::equal(entry, entry + size, slot_.data() + to + at);
        if (is_new && !all_finite(slot_.dtype, entry, 1)) streams[stream] = 1;
      }
    });
  }

  void write(Index from, Index to, Index bytes) const { values_.read(0, from, bytes, slot_.write().data() + to); }

 private:
  /// The row of the state that a row goes to, or -1 if it is not written.
  Index target_of(Index row) const {
    bool is_written = commit_.flags == kAbsent;
    if (!is_written) memory_.values[commit_.flags].read(0, row, 1, reinterpret_cast<std::byte*>(&is_written));
    if (!is_written) return -1;
    auto id = static_cast<int>(row);
    if (commit_.ids != kAbsent)
      memory_.values[commit_.ids].read(0, row * Index{sizeof(int)}, sizeof(int), reinterpret_cast<std::byte*>(&id));
    return id;
  }

  const Memory& memory_;
  const Commit& commit_;
  Slot& slot_;
  const Packed& values_;
};

/// The leaves of a layer's state go on together or not at all.
inline bool hold_same_streams(const Slot& a, const Slot& b) {
  return &a == &b || (a.first_of_streams && a.first_of_streams == b.first_of_streams);
}

/// Writes all but the streams that are spoiled, and returns the number of states that have one.
inline Index commit_finite_streams(const Memory& memory, List<char>& spoiled) {
  const List<Commit>& commits = memory.plan->updates;
  Index withheld = 0;
  const Slot* counted = nullptr;  // a state may have several commits, which are adjacent
  for (const Commit& commit : commits) {
    std::fill(spoiled.begin(), spoiled.end(), 0);
    for (const Commit& other : commits) {
      if (hold_same_streams(*commit.slot, *other.slot)) PendingUpdate(memory, other).find_spoiled(spoiled);
    }
    const PendingUpdate update(memory, commit);
    bool is_whole = true;
    update.for_each_piece([&](Index stream, Index from, Index to, Index bytes) {
      if (!spoiled[stream]) update.write(from, to, bytes);
      is_whole = is_whole && !spoiled[stream];
    });
    if (is_whole || commit.slot == counted) continue;
    counted = commit.slot;
    ++withheld;
  }
  return withheld;
}

/// Returns the number of states of which some stream was withheld. `spoiled` is scratch, with room for any state's
/// streams.
inline Index commit_updates(const Memory& memory, List<char>& spoiled) {
  for (const Commit& commit : memory.plan->updates) {
    if (!PendingUpdate(memory, commit).is_plainly_finite()) return commit_finite_streams(memory, spoiled);
  }
  for (const Commit& commit : memory.plan->updates) PendingUpdate(memory, commit).write_all();
  return 0;
}

}  // namespace skipgrad::detail
