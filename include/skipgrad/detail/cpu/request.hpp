#pragma once

// What a call hands to the engine.

#include "skipgrad/detail/ir/value.hpp"
#include "skipgrad/detail/model/store.hpp"
#include "skipgrad/detail/passes/options.hpp"

namespace skipgrad::detail {

struct Argument {
  DType dtype;
  const Shape* shape;
  const void* data;
  bool is_length = false;  // it stands for the length of a vector of arguments
};

/// Calls the user's function on the arguments' leaves, sets its results' leaves, and returns the tree of them.
struct Traceable {
  void* function;
  Owner (*trace)(void* function, const List<Value>& arguments, List<Value>& results);
  Place place = caller();  // of `compile`
};

/// Is called on the calling thread now and then during a backward pass, with a test of whether the call has made all
/// its additions to a parameter's gradient.
using GradientListener = Callback<void(Callback<bool(const Slot&)> is_final)>;

/// What a call asks for, besides its shapes.
struct Request {
  Gradients gradients = Gradients::none;
  bool training = false;
  const List<View>* only = nullptr;  // the parameters that get gradients, if not all
  const double* weight = nullptr;
  void (*weigh)(Compilation&) = nullptr;  // if it accumulates
  const std::uint64_t* seed = nullptr;    // of its draws, in place of the model's position
  GradientListener listener = nullptr;

  bool trains() const { return gradients != Gradients::none && gradients != Gradients::of_arguments; }

  bool wants(const Slot& slot) const {
    if (gradients == Gradients::none || slot.is_state || slot.frozen) return false;
    return only ? covers(*only, slot) : trains();
  }
};

}  // namespace skipgrad::detail
