#pragma once

// A kind of op is a plain struct. Its data members are an op's attributes, as in ir/attributes.hpp, and its other
// members are its rules:
//
//   kName                      unique among the kinds
//   kTraits                    by default it computes each row alone
//   gradient(back)             without one, asking for a gradient is an error
//   needs(result, i, demand)   the entries of input i that some of the result need; by default the same rows, or all
//                              of an input that is not read by rows. It must cover the live entries of the gradient.
//   source_axis(result, i, a)  the axis of input i that axis a of the result runs along, or -1
//   mixes(result, i, a)        whether entries of the result depend on other places along that axis of input i. By
//                              default they do along the axes after the rows, unless the op is entry-wise or a copy.
//   definition(result)         for a fused op: its results in basic ops
//   varies()                   whether its result may differ between calls with the same inputs
//
// The function beside the struct that emits it is its shape and mask rule. A kind knows no kernel: the back end has
// that.
//
// A kind may also say how one mask was derived from another, for an Origin. It then has these rules:
//
//   derive(mask)               does to any mask what was done to the source
//   source_ways(ways)          turns ways of varying of the result into the source's; by default they are the same

#include <optional>
#include <string>

#include "skipgrad/detail/ir/attributes.hpp"
#include "skipgrad/runtime/closure.hpp"
#include "skipgrad/runtime/random.hpp"

namespace skipgrad::detail {

enum class Role : std::uint8_t {
  rowwise,  // each row of the result is computed alone
  fold,     // sums the rows of Node::exact_rows, over the steps of Node::inner_frame too, into a dense result
  sink,     // acts on the rows of Node::exact_rows. Its result only gives them their shape.
  view,     // the data of its last input
  leaf,     // memory that the plan does not own
};

/// What an entry-wise op of reals takes, if a product or a fused chain can apply it as a formula.
enum class Takes : std::uint8_t {
  no_formula,
  one,
  two,
  cotangent,  // and what the forward pass saved: it is the derivative of a formula of one
};

/// What a kind means to the passes.
struct Traits {
  Role role = Role::rowwise;
  bool entrywise = false;    // an entry needs only those that line up with it, broadcast from the left
  bool constant = false;     // no gradient passes through
  bool rearranges = false;   // it only copies entries of its one input
  bool merges = false;       // equal nodes are one
  bool fuses = false;        // it can run on a few rows at a time among others. Entry-wise ops and copies can too.
  bool multiplies = false;   // it makes or prepares matrix products, so a Precision applies to it
  bool reshapes = false;     // it keeps the entries in order, and gives them other axes
  bool repeats = false;      // it broadcasts its input
  bool moves_steps = false;  // it turns an axis into the steps of a loop, or back
  bool loads_carry = false;  // it gives what the step before has stored
  bool judges_rows = false;  // it throws for a faulty row, so it must never be run on a dead one
  bool only_covers = false;  // from a cover of a mask's source, `derive` gives no more than a cover of the mask
  Takes formula = Takes::no_formula;
};

/// The exchange between `vjp` and one op. A cotangent is live exactly where a gradient exists.
struct Backward {
  Value result;
  Value cotangent;             // of the first result
  List<Value> cotangents{};    // of every result; empty Values where there is none
  List<bool> wanted{};         // by input
  List<Value> gradients{};     // by input, for the op to fill. One may have the shape that the input is broadcast to.
  List<Value> side_effects{};  // more that a call must compute, such as what a user's rule prints

  bool is_weighted = false;  // the cotangent is that of one part of a batch, scaled by its weight

  Value input(int index) const { return result.input(index); }

  template <class Rule>
  void give(int index, const Rule& rule) {
    if (wanted[index]) gradients[index] = rule();
  }
};

[[noreturn]] inline void fail_for_no_gradient(const char* op) {
  fail(op, {"has no gradient. Wrap its result in stop_gradient."});
}

// The back end defines this. It is asked for one kind at a time, and not through a table of them all, so that a
// header-only program compiles the kernels of just the ops that it uses.
struct Implementation;
template <class K>
struct ImplementationOf {
  static const Implementation kValue;
};

/// A kind's rules, each taking its attributes first. Those that it lacks are null.
struct Kind {
  const char* name;
  std::uint64_t id;  // from its name, and so the same in every shared library
  const Implementation* implementation;
  Traits traits{};
  void (*visit_attributes)(const void*, AttributeVisitor&) = nullptr;
  void (*gradient)(const void*, Backward&) = nullptr;
  std::optional<Mask> (*needs)(const void*, Value, int, Mask) = nullptr;
  int (*source_axis)(const void*, Value, int, int) = nullptr;
  bool (*mixes)(const void*, Value, int, int) = nullptr;
  List<Value> (*definition)(const void*, Value) = nullptr;
  bool (*varies)(const void*) = nullptr;
  Mask (*derive)(const void*, Mask) = nullptr;
  Variation (*source_ways)(const void*, Variation) = nullptr;
};

template <class K>
inline constexpr std::uint64_t kKindId = mix(0, std::string_view(K::kName));

/// A rule as a plain function. Kinds that inherit a rule share this too.
template <auto Rule>
struct Erased;

template <class R, class K, class... Arguments, R (K::*Rule)(Arguments...) const>
struct Erased<Rule> {
  template <class Result>
  static Result call(const void* attributes, Arguments... arguments) {
    return (static_cast<const K*>(attributes)->*Rule)(arguments...);
  }
};

template <class R, class... Arguments, R (*Rule)(Arguments...)>
struct Erased<Rule> {
  template <class Result>
  static Result call(const void* /*attributes*/, Arguments... arguments) {
    return Rule(arguments...);
  }
};

template <class K>
void visit_attributes_of(const void* attributes, AttributeVisitor& visitor) {
  K::visit_attributes(*static_cast<K*>(const_cast<void*>(attributes)), visitor);
}

/// Rules are found by name alone, so one with the wrong parameters does not compile.
template <class K>
inline constexpr Kind kKind = [] {
  Kind kind{K::kName, kKindId<K>, &ImplementationOf<K>::kValue};
  if constexpr (requires { K::kTraits; }) kind.traits = K::kTraits;
  if constexpr (!std::is_empty_v<K>) kind.visit_attributes = visit_attributes_of<K>;
  if constexpr (requires { &K::gradient; }) kind.gradient = Erased<&K::gradient>::call;
  if constexpr (requires { &K::needs; }) kind.needs = Erased<&K::needs>::call;
  if constexpr (requires { &K::source_axis; }) kind.source_axis = Erased<&K::source_axis>::call;
  if constexpr (requires { &K::mixes; }) kind.mixes = Erased<&K::mixes>::call;
  if constexpr (requires { &K::definition; }) kind.definition = Erased<&K::definition>::call;
  if constexpr (requires { &K::varies; }) kind.varies = Erased<&K::varies>::call;
  if constexpr (requires { &K::derive; }) kind.derive = Erased<&K::derive>::call;
  if constexpr (requires { &K::source_ways; }) kind.source_ways = Erased<&K::source_ways>::call;
  return kind;
}();

// These give an object, or a copy of some bytes, to the open graph, and return where it is.
inline const void* give_to_graph(const void* object, void (*destroy)(const void*), Index bytes);
inline const void* copy_to_graph(const void* data, std::size_t bytes);

/// Gives it a copy of any struct.
template <class T>
[[gnu::always_inline]] inline const void* give_to_graph(const T& given) {
  static_assert(alignof(T) <= __STDCPP_DEFAULT_NEW_ALIGNMENT__);
  if constexpr (std::is_trivially_copyable_v<T>) {
    return copy_to_graph(&given, sizeof(T));
  } else {
    return give_to_graph(
        new T(given), [](const void* owned) { delete static_cast<const T*>(owned); }, sizeof(T));
  }
}

/// A kind with its attributes. A kind may have one base, whose attributes then come first.
struct Op {
  static constexpr char kNoAttributes = 0;  // an empty kind's rules still need an object to be called on

  const Kind* kind = nullptr;
  const void* attributes = &kNoAttributes;
  const char* name = "";  // for people

  Op() = default;

  template <class K>
    requires requires { K::kName; }
  Op(const K& given, const char* label = K::kName) : kind(&kKind<K>), name(label) {
    if constexpr (!std::is_empty_v<K>) attributes = give_to_graph(given);
  }

  template <class K>
  bool is() const {
    return kind->id == kKindId<K>;
  }
  const Traits& traits() const { return kind->traits; }
  bool varies() const { return kind->varies && kind->varies(attributes); }
};

}  // namespace skipgrad::detail
