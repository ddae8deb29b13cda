#pragma once

// The steps of a straight plan while they are being improved. Each says which bytes it reads and writes, so copies can
// be removed whatever ops they came from: a carry's load and store, a split, or a step of a sequence.

#include "skipgrad/detail/cpu/kernels/straight.hpp"
#include "skipgrad/runtime/list.hpp"

namespace skipgrad::detail {

struct ByteSpan {
  const std::byte* data = nullptr;
  Index bytes = 0;

  std::uintptr_t begin() const { return reinterpret_cast<std::uintptr_t>(data); }
  std::uintptr_t end() const { return begin() + bytes; }
  bool overlaps(ByteSpan other) const { return std::max(begin(), other.begin()) < std::min(end(), other.end()); }
  bool covers(ByteSpan other) const { return begin() <= other.begin() && other.end() <= end(); }
  friend bool operator==(const ByteSpan&, const ByteSpan&) = default;
};

/// A StraightStep, except that it has one formula at most.
struct StepDraft {
  using Does = StraightStep::Does;

  Does does;
  std::array<ByteSpan, 3> in{};
  std::array<ByteSpan, 2> out{};
  TileStep::Does formula = TileStep::Does::load;
  Index call = 0;          // its index
  bool is_opaque = false;  // a call that may read and write anything

  bool reads(ByteSpan span) const {
    return is_opaque || in[0].overlaps(span) || in[1].overlaps(span) || in[2].overlaps(span);
  }
  bool writes(ByteSpan span) const { return is_opaque || out[0].overlaps(span) || out[1].overlaps(span); }
  bool must_follow(const StepDraft& earlier) const {
    const auto is_touched = [&](ByteSpan span) { return reads(span) || writes(span); };
    return is_touched(earlier.out[0]) || is_touched(earlier.out[1]) || writes(earlier.in[0]) || writes(earlier.in[1]) ||
           writes(earlier.in[2]);
  }
  bool is_idle() const { return does == Does::copy && in[0] == out[0]; }
};

class StepDrafts {
 public:
  List<StepDraft> steps;
  List<ByteSpan> results;  // what is read after the last step

  /// Makes each step read the source of a copy in place of the copy, and then idles the copies that nothing reads.
  void remove_copies() {
    for (Index at = 0; at < std::ssize(steps); ++at) {
      for (ByteSpan& span : steps[at].in) span = original_of(span, at);
    }
    for (Index at = std::ssize(steps) - 1; at >= 0; --at) {
      if (steps[at].does == StepDraft::Does::copy && !is_needed(steps[at].out[0], at + 1))
        steps[at] = {StepDraft::Does::copy};
    }
  }

  /// A tiny loop mostly waits for its own results. So a product that was hoisted out of it moves back, a row at a time,
  /// to where the processor can run it in those waits: before the last product ahead of its reader.
  void delay_products() {
    for (Index at = std::ssize(steps) - 1; at >= 0; --at) {
      const StepDraft& own = steps[at];
      if (own.does != StepDraft::Does::product) continue;
      Index place = at + 1;
      for (Index later = at + 1; later < std::min<Index>(std::ssize(steps), at + reach()); ++later) {
        const StepDraft& other = steps[later];
        if (other.does == StepDraft::Does::product) place = later;
        if (other.must_follow(own)) break;
      }
      std::rotate(&steps[at], &steps[at] + 1, steps.begin() + place);
    }
  }

  /// Whether what a span holds before the step `first` may still be read.
  bool is_needed(ByteSpan span, Index first) const {
    const Index end = first + reach();
    for (Index at = first; at < std::ssize(steps); ++at) {
      if (at == end || (!steps[at].is_idle() && steps[at].reads(span))) return true;
      if (!steps[at].is_idle() && (steps[at].out[0].covers(span) || steps[at].out[1].covers(span))) return false;
    }
    return std::any_of(results.begin(), results.end(), [&](ByteSpan result) { return result.overlaps(span); });
  }

 private:
  /// The steps that a search looks at, so that a long plan takes linear time.
  Index reach() const { return std::max<Index>(64, (Index{1} << 21) / std::ssize(steps)); }

  /// Where else the step `reader` can find what `span` holds, if a copy put it there.
  ByteSpan original_of(ByteSpan span, Index reader) const {
    const Index earliest = std::max<Index>(0, reader - reach());
    Index writer = reader - 1;
    if (span.bytes == 0) return span;
    while (writer >= earliest && !steps[writer].writes(span)) --writer;
    if (writer < earliest) return span;
    const StepDraft& copy = steps[writer];
    if (copy.does != StepDraft::Does::copy || !copy.out[0].covers(span)) return span;
    const ByteSpan original{copy.in[0].data + (span.data - copy.out[0].data), span.bytes};
    for (Index at = writer + 1; at <= reader; ++at) {
      if (steps[at].writes(original)) return span;
    }
    return original;
  }
};

}  // namespace skipgrad::detail
