#pragma once

// What demand must satisfy. Builds with SKIPGRAD_VERIFY check it for each plan.

#include <optional>

#include "skipgrad/detail/ir/verify.hpp"
#include "skipgrad/detail/primitives/control/carry.hpp"

namespace skipgrad::detail {

/// A mask under 64 random choices of its atoms, one for each bit. An "any" holds wherever what it is over does, and a
/// wide atom only in the rows that its steady part leaves.
class MaskSamples {
 public:
  std::uint64_t operator()(Mask mask) {
    if (mask == kAll || mask == kNone) return mask == kAll ? ~std::uint64_t{0} : 0;
    if (std::ssize(known_) <= mask.id) known_.resize(graph().size());
    if (known_[mask.id]) return *known_[mask.id];
    const Value value = value_of(mask);
    const auto input = [&](int i) { return (*this)({value.input(i).id}); };
    std::uint64_t bits = mix(7, mask.id);
    if (value.is<Decision>()) {
      bits = (input(0) & input(1)) | (~input(0) & input(2));
    } else {
      const bool is_any = value.node().logic.has_any;
      const std::uint64_t surely = is_any ? input(0) : 0;
      if (is_any) bits = surely | (bits & mix(8, mask.id));
      known_[mask.id] = bits;  // its steady part may be made from it
      if ((!is_any || value.is<AnyOverWide>()) && is_wide(value.shape()))
        bits = surely | (bits & (*this)(steady_part(mask, along_axis(value.rank() - 1))));
    }
    return *(known_[mask.id] = bits);
  }

 private:
  List<std::optional<std::uint64_t>> known_;
};

/// Demand covers every read within a phase. A carry's is followed from step to step, which this does not check.
inline void verify_demand(const List<Value>& roots, const List<Mask>& demand) {
  const ValueSet needed = needed_by(roots);
  MaskSamples sample;
  for (Id id = 0; id < std::ssize(demand); ++id) {
    const Value value{id};
    const Node& node = value.node();
    const Id reader = node.inner_frame == kNoId ? node.frame : node.inner_frame;
    if (!needed[id] || is_carry_node(value) || value.shape().size() == 0 || graph().frames[reader].total_steps == 0)
      continue;
    require(fits_left(shape_of(demand[id]), value.shape()), "demand", value, "has a demand that does not fit");
    const Mask domain = demand[id] & node.live;
    const Sources sources = sources_of(value, Edges::data);
    for (int i = 0; i < sources.size(); ++i) {
      const Value source = sources[i];
      if (source.node().is_leaf() || source.node().phase != node.phase || demand[source.id] == kAll) continue;
      const Mask read = value.index() > 0 ? domain : node.own_needs(i, domain).value_or(domain);
      require((sample(read) & sample(node.exact_rows_of(i)) & ~sample(demand[source.id])) == 0, "demand", value,
              "reads entries that are not demanded");
    }
  }
}

}  // namespace skipgrad::detail
