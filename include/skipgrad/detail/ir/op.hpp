#pragma once

// A kind of op is a plain struct. Its data members are an op's attributes, and its other members are its rules:
//
//   kName                      unique among the kinds
//   kTraits                    by default it computes each row alone
//   describe()                 all its attributes as text, which merging, explain() and retrace go by
//   run(call) or run<T>(call)  the kernel; the second form is called with float or double
//   cost(result)               by default none
//   execution(result)          what the kernel asks of the plan
//   gradient(back)             without one, asking for a gradient is an error
//   needs(result, i, demand)   the entries of input i that some of the result need; by default the same rows, or all
//                              of an input that is not read by rows. It must cover the live entries of the gradient.
//   source_axis(result, i, a)  the axis of input i that axis a of the result runs along, or -1
//   mixes(result, i, a)        whether entries of the result depend on other places along that axis of input i. By
//                              default they do along the axes after the rows, unless the op is entry-wise or a copy.
//   definition(result)         for a fused op: its results in basic ops
//   product(result, wanted)    a cheaper way to multiply its result by a matrix, or nothing
//
// The function beside the struct that emits it is its shape and mask rule.

#include <optional>
#include <string>

#include "skipgrad/detail/cpu/ops/call.hpp"
#include "skipgrad/detail/ir/value.hpp"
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

/// What a kind means to the passes.
struct Traits {
  Role role = Role::rowwise;
  bool entrywise = false;   // an entry needs only those that line up with it, broadcast from the left
  bool constant = false;    // no gradient passes through
  bool rearranges = false;  // it only copies entries of its one input
  bool merges = false;      // equal nodes are one
  bool fuses = false;  // its kernel can run on a few rows at a time among others. Entry-wise ops and copies can too.
  bool multiplies = false;   // its kernel makes or prepares matrix products, so a Precision applies to it
  bool reshapes = false;     // it keeps the entries in order, and gives them other axes
  bool repeats = false;      // it broadcasts its input
  bool moves_steps = false;  // it turns an axis into the steps of a loop, or back
  bool loads_carry = false;  // it gives what the step before has stored
};

/// For each row.
struct Cost {
  Index flops = 0;
  Index effort = 0;  // other work worth sharing between threads, in flops
};

struct Execution {
  Index scratch = 0;          // bytes, for each thread
  Index shared_scratch = 0;   // bytes, for an op that is not split by rows
  int writes = 1;             // the results that the kernel writes even if nothing reads them
  int overwrites = -1;        // an input whose memory a result may take
  int overwriter = 0;         // that result
  bool unsplit = false;       // the kernel wants all the rows at once, and may use Call::pool
  bool fetches = false;       // the kernel fetches Call::upcoming behind its arithmetic
  bool counts_bytes = false;  // the kernel adds what it touches to Call::bytes, as its rows do not tell
  bool varies = false;        // its result may differ between calls with the same inputs
};

/// The exchange between `vjp` and one op. A cotangent is live exactly where a gradient exists.
struct Backward {
  Value result;
  Value cotangent;             // of the first result
  List<Value> cotangents{};    // of every result; empty Values where there is none
  List<bool> wanted{};         // by input
  List<Value> gradients{};     // by input, for the op to fill. One may have the shape that the input is broadcast to.
  List<Value> side_effects{};  // more that a call must compute, such as what a user's rule prints

  Value input(int index) const { return result.input(index); }

  template <class Rule>
  void give(int index, const Rule& rule) {
    if (wanted[index]) gradients[index] = rule();
  }
};

[[noreturn]] SKIPGRAD_FUNC void fail_for_no_gradient(const char* op) {
  fail(op, {"has no gradient. Wrap its result in stop_gradient."});
}

/// A product whose left operand is some op's result: perhaps taken along an axis into a loop, and then masked.
struct ProductOfRows {
  std::optional<int> axis;
  Id loop;  // the top frame if there is no axis
  Mask live;
  Value weight;
  Stored stored;
  Value bias;
};

/// A kind's rules, each taking its attributes first. Those that it lacks are null.
struct Kind {
  using Kernel = void (*)(const void*, const Call&);

  std::uint64_t id;  // from its name, and so the same in every shared library
  Traits traits{};
  std::string (*describe)(const void*) = nullptr;
  Kernel run = nullptr;
  Kernel run_double = nullptr;
  Cost (*cost)(const void*, Value) = nullptr;
  Execution (*execution)(const void*, Value) = nullptr;
  void (*gradient)(const void*, Backward&) = nullptr;
  std::optional<Mask> (*needs)(const void*, Value, int, Mask) = nullptr;
  int (*source_axis)(const void*, Value, int, int) = nullptr;
  bool (*mixes)(const void*, Value, int, int) = nullptr;
  List<Value> (*definition)(const void*, Value) = nullptr;
  Value (*product)(const void*, Value, const ProductOfRows&) = nullptr;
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

/// Rules are found by name alone, so one with the wrong parameters does not compile.
template <class K>
inline constexpr Kind kKind = [] {
  Kind kind{kKindId<K>};
  if constexpr (requires { K::kTraits; }) kind.traits = K::kTraits;
  if constexpr (!std::is_empty_v<K>) kind.describe = Erased<&K::describe>::call;
  if constexpr (requires { &K::run; }) kind.run = kind.run_double = Erased<&K::run>::call;
  if constexpr (
      !requires { &K::run; } && requires { &K::template run<float>; }) {
    kind.run = Erased<&K::template run<float>>::call;
    kind.run_double = Erased<&K::template run<double>>::call;
  }
  if constexpr (requires { &K::cost; }) kind.cost = Erased<&K::cost>::call;
  if constexpr (requires { &K::execution; }) kind.execution = Erased<&K::execution>::call;
  if constexpr (requires { &K::gradient; }) kind.gradient = Erased<&K::gradient>::call;
  if constexpr (requires { &K::needs; }) kind.needs = Erased<&K::needs>::call;
  if constexpr (requires { &K::source_axis; }) kind.source_axis = Erased<&K::source_axis>::call;
  if constexpr (requires { &K::mixes; }) kind.mixes = Erased<&K::mixes>::call;
  if constexpr (requires { &K::definition; }) kind.definition = Erased<&K::definition>::call;
  if constexpr (requires { &K::product; }) kind.product = Erased<&K::product>::call;
  return kind;
}();

// These keep attributes alive for as long as the open graph.
const void* keep(const void* object, void (*destroy)(const void*));
const void* keep_copy(const void* data, std::size_t bytes);

/// A kind with its attributes. A kind may have one base, whose attributes then come first.
struct Op {
  const Kind* kind = nullptr;
  const void* attributes = nullptr;
  const char* name = "";  // for people

  Op() = default;

  template <class K>
    requires requires { K::kName; }
  Op(const K& given, const char* label = K::kName) : kind(&kKind<K>), name(label) {
    if constexpr (!std::is_trivially_copyable_v<K>) {
      attributes = keep(new K(given), [](const void* kept) { delete static_cast<const K*>(kept); });
    } else if constexpr (!std::is_empty_v<K>) {
      attributes = keep_copy(&given, sizeof(K));
    }
  }

  const Traits& traits() const { return kind->traits; }
  std::string describe() const { return kind->describe ? kind->describe(attributes) : std::string(); }
};

/// For `describe`: every digit of a number, where a message would show six.
SKIPGRAD_FUNC std::string exactly(double number) {
  std::array<char, 32> digits{};
  std::snprintf(digits.data(), digits.size(), "%.17g", number);
  return digits.data();
}

}  // namespace skipgrad::detail
