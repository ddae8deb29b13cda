#pragma once

// Finds the axes of a function's arguments that may have any size. A trace holds plain numbers, so the function is
// traced at other sizes too. An axis is dynamic if those traces differ only in sizes that follow from it by sums and
// products.

#include <bit>

#include "skipgrad/compile/engine.hpp"
#include "skipgrad/detail/onnx/export/translator.hpp"

namespace skipgrad::detail::onnx {

inline std::shared_ptr<const Graph> trace_for_export(const TraceRequest& request) {
  return trace_dense(request, [](const char* kind) { return rule_for_kind(kind) != nullptr; });
}

class AxisSearch {
 public:
  AxisSearch(const TraceRequest& example, const PortNames& names, const Graph& graph)
      : example_(example), names_(names) {
    base_ = outline_of(graph);
    for (Id id = 0; id < graph.size(); ++id)
      taken_.insert(graph.type({id}).shape.begin(), graph.type({id}).shape.end());
    find_groups();
    while (!groups_.empty() && !fit_together()) {
      fix(groups_.back(), "it does not vary freely of the other axes");
      groups_.pop_back();
    }
    if (groups_.empty()) fit_together();
    for (const Group& group : groups_) sizes.axes.push_back(dynamic_axis(group));
  }

  Sizes sizes;
  std::string notes;  // why an axis is fixed, unless the function takes no other size there

 private:
  static constexpr std::size_t kMostAxes = 6;  // it takes two to this power of traces

  struct Member {
    std::size_t argument;
    int axis;
  };

  /// Axes that have one size.
  struct Group {
    List<Member> members;
    Index size;
    Indices others{};  // that the function has taken
  };

  /// A translation, with the numbers that may depend on shapes apart from the rest.
  struct Outline {
    std::string rest;
    List<double> numbers;
  };

  Outline outline_of(const Graph& graph) const {
    Translator translator(graph, names_, nullptr);
    return {serialize({.graph = std::move(translator.result())}), translator.noted()};
  }

  /// Empty if the function refuses these sizes.
  std::optional<Outline> outline_at(const List<Group>& groups, const Indices& wanted) const {
    TraceRequest request = example_;
    for (std::size_t i = 0; i < groups.size(); ++i) {
      for (const auto [argument, axis] : groups[i].members)
        request.arguments[argument].shape = request.arguments[argument].shape.with(axis, wanted[i]);
    }
    try {
      return outline_of(*trace_for_export(request));
    } catch (const std::exception&) {
      return std::nullopt;
    }
  }

  bool is_like_base(const Outline& other) const {
    return other.rest == base_.rest && other.numbers.size() == base_.numbers.size();
  }

  /// The next size in a direction that nothing else has, as sizes that are equal by chance may change a trace.
  Index unused_size(Index from, Index step) const {
    while (taken_.contains(from) || from % 2 == 0) from += step;
    return from;
  }

  /// Traces it at sizes near and far, and notes those that the function takes.
  bool can_vary(Group& group) const {
    constexpr Index kSmall = 5;
    constexpr Index kLarge = 4099;
    const Index above = unused_size(group.size + 1, 1);
    const Index below = unused_size(group.size - 1, -1);
    Indices tried;
    for (const Index size : {above, below, unused_size(above + 2, 1) + 1, unused_size(kSmall, 1),
                             unused_size(3 * above, 1), unused_size(kLarge, 1)}) {
      if (size < 3 || taken_.contains(size) || std::find(tried.begin(), tried.end(), size) != tried.end()) continue;
      if (tried.size() == 2 && group.others.empty()) return false;
      if (outline_at({group}, {tried.push_back(size)})) group.others.push_back(size);
    }
    return group.others.size() >= 2;
  }

  /// Whether every number is a straight line in the size of this group.
  bool is_linear(const Group& group) const {
    List<Polynomial> lines;
    if (!fit({group}, lines)) return false;
    return std::all_of(group.others.begin() + 1, group.others.end(),
                       [&](Index size) { return predicts({group}, {size}, lines); });
  }

  /// From the traces with each group at its own size or at its first other one.
  bool fit(const List<Group>& groups, List<Polynomial>& polynomials) const {
    Indices low;
    Indices high;
    for (const Group& group : groups) {
      low.push_back(group.size);
      high.push_back(group.others[0]);
    }
    polynomials = List<Polynomial>(base_.numbers.size());
    for (std::size_t corner = 0; corner < std::size_t{1} << groups.size(); ++corner) {
      Indices wanted = low;
      for (std::size_t i = 0; i < groups.size(); ++i) wanted[i] = has_factor(corner, i) ? high[i] : low[i];
      const std::optional<Outline> outline = corner == 0 ? base_ : outline_at(groups, wanted);
      if (!outline || !is_like_base(*outline)) return false;
      for (std::size_t i = 0; i < polynomials.size(); ++i) polynomials[i].push_back(outline->numbers[i]);
    }
    for (Polynomial& terms : polynomials) {
      terms = interpolate_corners(terms, low, high);
      if (std::any_of(terms.begin(), terms.end(), [](double factor) { return factor != std::floor(factor); }))
        return false;
    }
    return true;
  }

  bool predicts(const List<Group>& groups, const Indices& wanted, const List<Polynomial>& polynomials) const {
    const std::optional<Outline> outline = outline_at(groups, wanted);
    if (!outline || !is_like_base(*outline)) return false;
    for (std::size_t i = 0; i < polynomials.size(); ++i) {
      if (value_at(polynomials[i], wanted) != outline->numbers[i]) return false;
    }
    return true;
  }

  bool fit_together() {
    Indices elsewhere;
    for (const Group& group : groups_) elsewhere.push_back(group.others[1]);
    return fit(groups_, sizes.polynomials) && (groups_.size() < 2 || predicts(groups_, elsewhere, sizes.polynomials));
  }

  void fix(const Group& group, const char* reason) {
    const Member first = group.members[0];
    notes += join({notes.empty() ? "" : "\n", "Axis ", first.axis, " of ", names_.inputs[first.argument],
                   " is fixed at ", group.size, ": ", reason, "."});
  }

  /// Returns whether the function takes other sizes there.
  bool try_group(const List<Member>& members, Index size) {
    Group group{members, size};
    if (!can_vary(group)) return false;
    if (size < 2) {
      fix(group, "only an axis that is longer than 1 in the example can be dynamic");
    } else if (groups_.size() == kMostAxes) {
      fix(group, "there are too many dynamic axes");
    } else if (!is_linear(group)) {
      fix(group, "the function's ops or constants change with it");
    } else {
      taken_.insert(group.others.begin(), group.others.begin() + 2);
      groups_.push_back(group);
    }
    return true;
  }

  /// Axes may have one size by chance, so the smallest groups that the function takes are tried first. Returns the
  /// rest.
  List<Member> split_into_groups(List<Member> members, Index size) {
    constexpr std::size_t kMostToSplit = 6;
    if (members.size() > kMostToSplit) return try_group(members, size) ? List<Member>() : members;
    unsigned used = 0;
    for (int count = 1; count <= std::ssize(members); ++count) {
      for (unsigned subset = 1; subset < 1U << members.size(); ++subset) {
        if (std::popcount(subset) != count || (subset & used) != 0) continue;
        if (try_group(picked(members, subset), size)) used |= subset;
      }
    }
    return picked(members, ~used);
  }

  static List<Member> picked(const List<Member>& members, unsigned subset) {
    List<Member> some;
    for (std::size_t i = 0; i < members.size(); ++i) {
      if (has_factor(subset, i)) some.push_back(members[i]);
    }
    return some;
  }

  /// Axes of one size usually belong together if they have the same position, and else perhaps across positions.
  void find_groups() {
    std::map<std::pair<int, Index>, List<Member>> by_position;
    for (std::size_t i = 0; i < example_.arguments.size(); ++i) {
      const Shape& shape = example_.arguments[i].shape;
      for (int axis = 0; axis < shape.rank() && !names_.inputs[i].empty(); ++axis)
        by_position[{axis, shape[axis]}].push_back({i, axis});
    }
    std::map<Index, List<Member>> by_size;
    for (const auto& [key, members] : by_position) by_size[key.second].append(split_into_groups(members, key.second));
    for (const auto& [size, members] : by_size) {
      const bool has_several_positions = !members.empty() && members.front().axis != members.back().axis;
      if (has_several_positions) split_into_groups(members, size);
    }
  }

  DynamicAxis dynamic_axis(const Group& group) const {
    const Member first = group.members[0];
    const Name& input = names_.inputs[first.argument];
    const bool is_batch = first.axis == 0 && &group == groups_.begin();
    return {is_batch ? "batch" : join({input, "_axis", first.axis}), input, first.axis};
  }

  const TraceRequest& example_;
  const PortNames& names_;
  Outline base_;
  std::set<Index> taken_;
  List<Group> groups_;
};

}  // namespace skipgrad::detail::onnx
