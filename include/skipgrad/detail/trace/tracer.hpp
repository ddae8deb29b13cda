#pragma once

// What is known only while a user's function runs on Vars. No pass needs any of it.

#include "skipgrad/detail/ir/leaves.hpp"

namespace skipgrad::detail {

/// Two results of one fused op, of which `result` is by definition made from `source`. If a gradient is taken with
/// respect to that, `remake` says how.
struct Siblings {
  Value result;
  Value source;
  Closure<Value()> remake;
};

/// A join of masked with unmasked data. It has two readings, unless the user masks it again: see
/// primitives/padding/two_readings.hpp.
struct TwoReadings {
  const char* op = nullptr;
  Value joined{};
  Mask padding{};  // where the readings differ
  int axes = 0;    // up to and including the last padded one
  std::string error{};
};

struct Tracer {
  Owner token = own(new char);  // shared with its Vars, which are valid only in their own trace
  List<Value> vars;             // the values that Vars stand for, in the order of their making

  bool training = false;
  bool depends_on_mode = false;  // the function has asked for `training`
  bool in_gradient_rule = false;

  /// As in Scope.
  struct Branches {
    Mask branch = kAll;
    Mask in_use = kAll;
  };
  Branches around_rule;  // those in which the open gradient rule was given. It is traced outside them.

  int random_ops = 0;
  bool rows_draw_alike = false;  // so that no padding can move a draw

  List<Siblings> siblings;
  List<TwoReadings> two_readings;
  bool has_appended = false;  // some node has the remark `appended`
  bool has_strided = false;   // some node has the remark `strided`

  /// What it knows of one value.
  struct Notes {
    bool has_var = false;
    bool has_left_branch = false;  // it was made in a branch that is closed by now
  };

  Notes& notes_on(Value value) {
    while (std::ssize(notes_) <= value.id) notes_.push_back({});
    return notes_[value.id];
  }

 private:
  List<Notes> notes_;  // by value
};

inline Tracer& tracer() {
  if (!open_graph().tracer) fail("trace", {"a pass has used the tracer. This is a bug in skipgrad."});
  return *open_graph().tracer;
}

/// Whether a user may still take a gradient with respect to a value.
inline bool has_var(Value value) { return open_graph().tracer && tracer().notes_on(value).has_var; }

}  // namespace skipgrad::detail
