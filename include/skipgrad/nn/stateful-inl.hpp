#pragma once

#include "skipgrad/detail/definitions.hpp"
#include "skipgrad/nn/stateful.hpp"

SKIPGRAD_BEGIN_COLD

namespace skipgrad::detail {

SKIPGRAD_API Var<bool> at_first_live_step(const Var<bool>& flags, Value x) {
  const Shape steps = x.shape().before(2);
  const Value count = cumsum(cast(spread(live_rows(x, 2), steps), DType::i32), 1);
  return Var<bool>(spread(mask_for("reset", flags, steps) & as_mask(Var<int>(count) == 1) & live_rows(x, 2), steps));
}

SKIPGRAD_API CarriedState::CarriedState(const View& view, const char* mode, Callback<List<Value>()> initial) {
  Graph types_only;
  Tracer tracing;
  const OpenGraph open(types_only, &tracing);
  for (const Value leaf : initial()) {
    slots_.push_back(view.add(join({mode, "_state.", slots_.size()}), leaf.dtype(), leaf.shape(),
                              Bytes::zeros(leaf.bytes()).data(), true));
    slots_.back()->is_carried = true;
    slots_.back()->first_of_streams = slots_.front().get();
  }
}

SKIPGRAD_API Value CarriedState::address(Value x, Value ids) const {
  if (x.rank() != 3) fail("Stateful", {"the input is ", x.shape(), ", but it needs [rows, steps, features]."});
  if (scope().frame != kTopFrame)
    fail("Stateful", {"it cannot run inside a scan. Carry the plain layer's state through the loop."});
  const Index rows = x.shape()[0];
  if (ids && ids.shape() != Shape{rows})
    fail("Stateful", {"an input of ", x.shape(), " needs ", rows, " stream ids, not ", ids.shape(), "."});
  if (ids) return restrict(ids, live_rows(x, 1));
  if (rows != streams()) {
    fail("Stateful", {"the batch has ", rows, " rows, but the state has ", streams(),
                      " streams. Say which stream each row is with ",
                      "{.ids = ...}, pad the batch with dead rows, or call resize."});
  }
  graph().carries_whole_batch = true;
  return {};
}

SKIPGRAD_API List<Value> CarriedState::read(Value ids) const {
  List<Value> leaves;
  leaves.reserve(slots_.size());
  for (const SlotPtr& slot : slots_) {
    const Value table = pending_state(slot);  // a second use in one call continues from the first
    leaves.push_back(ids ? zero_fill(look_up(Op(LookUp{}, "Stateful"), table, ids)) : table);
  }
  return leaves;
}

SKIPGRAD_API void CarriedState::write(Value ids, const List<Value>& leaves) const {
  if (ids) ids = distinct_ids("Stateful", ids, streams());
  for (std::size_t i = 0; i < slots_.size(); ++i) {
    const Value table = pending_state(slots_[i]);
    update_state(slots_[i], ids ? replace_rows(table, ids, leaves[i]) : leaves[i]);
  }
}

SKIPGRAD_API void CarriedState::reset(const Tensor<bool>& which) const {
  if (which.shape() != Shape{streams()})
    fail("Stateful", {"reset needs a flag for each of ", streams(), " streams, not ", which.shape(), "."});
  for (const SlotPtr& slot : slots_) {
    for (Index row = 0, bytes = slot->bytes() / streams(); row < streams(); ++row)
      zero_bytes(slot->write().data() + row * bytes, which(row) ? bytes : 0);
  }
}

SKIPGRAD_API CarriedStates::CarriedStates(const View& view, const char* training_name, Index streams,
                                          const StatefulOptions& options, Callback<List<Value>(Index)> initial) {
  const Index evaluation_streams = options.evaluation_streams.value_or(streams);
  require_positive("Stateful", {streams, evaluation_streams});
  training_ = CarriedState(view, training_name, [&] { return initial(streams); });
  evaluation_ =
      options.shared ? training_ : CarriedState(view, "evaluation", [&] { return initial(evaluation_streams); });
}

SKIPGRAD_API void CarriedStates::reset(std::optional<Mode> mode) const {
  for (const Mode own : {Mode::training, Mode::evaluation}) {
    if (mode.value_or(own) == own) in(own).reset(Tensor<bool>::ones({in(own).streams()}));
  }
}

SKIPGRAD_API void CarriedStates::reset(const Tensor<bool>& which, std::optional<Mode> mode) const {
  if (mode) return in(*mode).reset(which);
  const bool fits_training = which.shape() == Shape{training_.streams()};
  const bool fits_evaluation = which.shape() == Shape{evaluation_.streams()};
  if (fits_training || !fits_evaluation) training_.reset(which);  // which throws if neither fits
  if (fits_evaluation) evaluation_.reset(which);
}

SKIPGRAD_API void CarriedState::resize(Index streams) const {
  require_positive("Stateful", {streams});
  for (const SlotPtr& slot : slots_) {
    Bytes value = Bytes::zeros(slot->shape.with(0, streams).size() * bytes_of(slot->dtype));
    copy_bytes(value.data(), slot->data(), std::min(value.size(), slot->bytes()));
    slot->write() = std::move(value);
    slot->shape = slot->shape.with(0, streams);
  }
}

}  // namespace skipgrad::detail

SKIPGRAD_END_COLD
