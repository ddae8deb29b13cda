#pragma once

#include "skipgrad/graph/parameters.hpp"
#include "skipgrad/ops/where.hpp"

namespace skipgrad {

namespace detail {

Value pending_state(const SlotPtr& slot);
void update_state(const SlotPtr& slot, Value value);

}  // namespace detail

/// A handle to a tensor that lives with the parameters and is not trained. In a traced function it is a constant Var.
template <class T>
class State : public detail::Resident<T> {
 public:
  using detail::Resident<T>::Resident;

  /// Takes effect when the call succeeds. Dead entries keep their value, and of several updates the last live one wins.
  void update(const Var<T>& value, Place place = caller()) const {
    const detail::At at(place);
    detail::update_state(this->slot(), value);
  }
};

}  // namespace skipgrad
