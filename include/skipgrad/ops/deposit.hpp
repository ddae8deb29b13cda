#pragma once

#include "skipgrad/kernels/sums.hpp"
#include "skipgrad/ops/where.hpp"

namespace skipgrad::detail {

/// Adds to a parameter's gradient. It runs only if the cotangent has a live entry, and that is what makes the
/// gradient present.
class Deposit : public Op {
 public:
  Deposit(Slot* slot, Mask present)
      : Op({.name = "add_to_gradient", .role = Role::sink, .unsplit = true, .exact_rows = present}), slot_(slot) {}

  void run(const Call& call) const override {
    with_real(slot_->dtype, [&]<class T>(T) {
      const bool adds = slot_->gradient.open_whole();
      T* total = reinterpret_cast<T*>(slot_->gradient.data());
      const Index size = slot_->shape.size();
      call.pool->split(size, kAlignment, static_cast<double>(16 * size), [&](Range part, int) {
        const T* term = call.in<T>(0) + part.begin;
        adds ? add_to(total + part.begin, term, part.size())
             : copy_bytes(total + part.begin, term, part.size() * Index{sizeof(T)});
      });
    });
  }

  Slot* slot() const { return slot_; }

 private:
  Slot* slot_;  // its leaf keeps it alive
};

[[gnu::cold]] inline Value deposit(Slot* slot, Value gradient) {
  const Mask present = live_rows(gradient, 0);
  return emit(make_op<Deposit>(slot, present), {zero_fill(gradient, present)}, slot->shape, slot->dtype, present);
}

}  // namespace skipgrad::detail
