#pragma once

#include <memory>
#include <optional>
#include <string>

#include "skipgrad/graph/call.hpp"
#include "skipgrad/graph/value.hpp"

namespace skipgrad::detail {

/// How a kernel is given an input.
enum class Read : std::uint8_t {
  rows,    // the same rows as the result, as a plain matrix
  whole,   // all of it, dense: weights
  lookup,  // as stored, through Call::lookups
  none,    // not at all: it is an input for the gradient's sake, or to order the two
};

/// The few kinds of node that the passes must tell apart.
enum class Role : std::uint8_t {
  rowwise,    // each row of the result is computed alone
  fold,       // sums the rows of Form::exact_rows, over the steps of Form::inner_frame too, into a dense result
  sink,       // acts on the rows of Form::exact_rows, and has no result
  view,       // the data of its last input
  zero_fill,  // a view too, if its last input stores no row outside its first
  leaf,       // memory that the plan does not own
  sibling,    // a further result of its input
  layout,
  open,  // these four make a loop's register: see ops/register.hpp
  load,
  store,
  close,
};

/// What the passes know about an op.
struct Form {
  const char* name = "";
  Role role = Role::rowwise;
  /// The kernel sees each value as a matrix with these leading axes flattened into rows. An op that mixes all its
  /// entries has none: its one row is a whole step.
  int row_axes = 0;
  /// A letter for each input: r(ows), w(hole), l(ookup) or n(one). Inputs past the end are read by rows.
  std::string reads{};
  Index flops = 0;        // per row
  Index effort = 0;       // per row: other work worth sharing between threads, in flops
  Index scratch = 0;      // bytes
  int overwrites = -1;    // an input whose memory a result may take
  int overwriter = 0;     // that result
  bool aligned = false;   // entry-wise, with inputs that broadcast from the left
  bool unsplit = false;   // the kernel wants all the rows at once, and may use Call::pool
  bool fetches = false;   // the kernel fetches Call::upcoming behind its arithmetic
  bool constant = false;  // no gradient passes through
  Mask exact_rows = kAll;
  Id inner_frame = kNoId;  // the loop whose steps it reads from outside
  std::string identity{};  // all its attributes, if equal nodes are to be merged
  std::string settings{};  // attributes that only a retrace compares

  Read read(int input) const {
    const char letter = input < static_cast<int>(reads.size()) ? reads[input] : 'r';
    return letter == 'r' ? Read::rows : letter == 'w' ? Read::whole : letter == 'l' ? Read::lookup : Read::none;
  }
};

/// The exchange between the gradient walk and one op. A cotangent is live exactly where a gradient exists.
struct Backward {
  Value result;
  Value cotangent;             // of the first result
  List<Value> cotangents{};    // of every result; empty Values where there is none
  List<bool> wanted{};         // by input
  List<Value> gradients{};     // by input, for the op to fill
  List<Value> side_effects{};  // sinks that add to a parameter's gradient directly

  Value input(int index) const { return result.input(index); }

  template <class Rule>
  void give(int index, const Rule& rule) {
    if (wanted[index]) gradients[index] = rule();
  }
};

/// For an op's last input, Op's rules as functions.
struct Rules {
  Closure<Value(Value)> gradient{};
  Closure<Mask(Mask)> needs{};
  Closure<int(int)> source_axis{};
};

/// A kernel, its gradient, and which entries it needs. The function that emits an op holds its shape and mask rules.
class Op {
 public:
  [[gnu::noinline]] explicit Op(const Form& form) : form_(form) {}
  Op(const Op&) = delete;
  Op& operator=(const Op&) = delete;
  [[gnu::noinline]] virtual ~Op() = default;

  const Form& form() const { return form_; }

  virtual void run(const Call& /*call*/) const {}

  [[gnu::cold]] virtual void differentiate(Backward& back) const {
    if (!rules_.gradient) fail(form_.name, {"has no gradient. Wrap its result in stop_gradient."});
    back.gradients.back() = rules_.gradient(back.cotangent);
  }

  /// The entries of an input that the entries `demand` of the result need. It must cover the live entries of the
  /// gradient that `differentiate` gives. Empty means what the Form implies: the same rows, or all of a whole input.
  [[gnu::cold]] virtual std::optional<Mask> needs(Value result, int input, Mask demand) const {
    return rules_.needs && input + 1 == result.input_count() ? std::optional(rules_.needs(demand)) : std::nullopt;
  }

  /// The axis of an input that an axis of the result runs along, if their sizes agree; or -1.
  [[gnu::cold]] virtual int source_axis(Value result, int input, int axis) const {
    if (rules_.source_axis) return rules_.source_axis(axis);
    if (form_.read(input) != Read::rows && !form_.aligned && form_.role != Role::load) return -1;
    return axis < form_.row_axes || result.input(input).rank() == result.rank() ? axis : -1;
  }

  /// For a kernel that serves several ops.
  [[gnu::noinline]] void set_rules(const Rules& rules) { rules_ = rules; }

 private:
  Form form_;
  Rules rules_;
};

using OpPtr = std::shared_ptr<const Op>;

template <class Kind, class... Arguments>
OpPtr make_op(const Arguments&... arguments) {
  return share<const Op>(new Kind(arguments...));
}

template <class Kind, class... Arguments>
OpPtr make_ruled_op(const Rules& rules, const Arguments&... arguments) {
  Op* op = new Kind(arguments...);
  op->set_rules(rules);
  return share<const Op>(op);
}

}  // namespace skipgrad::detail
