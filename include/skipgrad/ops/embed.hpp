#pragma once

// A product with rows from a small table, such as one of characters, would multiply each of them many times over. So
// the rows that are needed are multiplied once, and the results looked up. Their bits are the same.

#include <numeric>

#include "skipgrad/ops/lookup.hpp"
#include "skipgrad/ops/matmul.hpp"

namespace skipgrad::detail {

/// Inputs, from outside any loop: ids, and a flag for each. Result: for each row of a table, whether a flagged id names
/// it.
class NamedRows : public Op {
 public:
  NamedRows(Index ids, Index count) : Op({.name = "mask_of_ids", .identity = "ids"}), ids_(ids), count_(count) {}

  void run(const Call& call) const override {
    zero_bytes(call.outputs[0], count_);
    for (Index i = 0; i < ids_; ++i) {
      const Index id = call.in<int>(0)[i];
      if (call.in<bool>(1)[i] && id >= 0 && id < count_) call.out<bool>()[id] = true;
    }
  }

 private:
  Index ids_;
  Index count_;
};

[[gnu::cold]] inline Mask named_rows(Value ids, Mask flags, Index count) {
  return derived_mask(make_op<NamedRows>(ids.shape().size(), count), {ids, spread(flags, ids.shape())}, {count});
}

/// Looks up rows in a table of which only those that are needed are stored, and only those get a gradient.
class LookUpStored : public LookUp {
 public:
  /// `ids` came from `given`, outside any loop, by `way`.
  LookUpStored(const char* name, Value ids, Value table, Value given, const Way& way)
      : LookUp(name, ids, table, "rl"), given_(given), way_(way) {}

  void differentiate(Backward& back) const override {
    lookup_gradient(back);
    back.gradients[1] = restrict(back.gradients[1], rows_for(back.result, back.cotangent.live()));
  }

  std::optional<Mask> needs(Value result, int input, Mask demand) const override {
    return input == 1 ? std::optional(rows_for(result, demand)) : std::nullopt;
  }

 private:
  [[gnu::cold]] Mask rows_for(Value result, Mask entries) const {
    Mask flags = any_step(any_over(entries, result.shape(), result.input(0).shape()), result.frame(), way_.loop);
    if (way_.axis)
      flags = any_step(stack_mask(flags, *way_.axis, way_.loop), graph().frames[way_.loop].parent, kTopFrame);
    return named_rows(given_, flags, result.input(1).shape()[0]);
  }

  Value given_;
  Way way_;
};

class Embed : public LookUp, public KnowsItsProducts {
 public:
  using LookUp::LookUp;

  [[gnu::cold]] Value product_of(Value rows, const Way& way, Value weight, Stored stored, Value bias) const override {
    // No size but the table's decides, so that padding cannot change how a gradient is rounded.
    constexpr Index kMostRows = 512;
    constexpr Index kFewestFeatures = 32;  // below which a product is as fast as a copy of its result
    const Value given = rows.input(0);
    const Value table = rows.input(1);
    const Index count = table.shape()[0];
    if (table.rank() != 2 || count > kMostRows || table.shape()[1] < kFewestFeatures || is_computed(given)) return {};
    // Looking up the rows by their numbers gives the table its gradient by rows.
    List<int> numbers(count);
    std::iota(numbers.begin(), numbers.end(), 0);
    const OpPtr constant = make_op<Leaf>(numbers.begin(), count * Index{sizeof(int)}, std::string());
    const Value all = graph().add({.op = constant, .shape = {count}, .dtype = DType::i32});
    const Value named = look_up(form().name, table, restrict(all, named_rows(given, rows.live(), count)));
    const Value results = product(named, weight, stored, bias);
    const Value ids = restrict(way.axis ? step_of(given, *way.axis, way.loop) : given, way.live);
    const Mask live = way.live & weight.live() & (bias ? bias.live() : kAll);
    return emit(make_op<LookUpStored>(form().name, ids, results, given, way), {ids, results},
                ids.shape() + results.shape().from(1), results.dtype(), live);
  }

 private:
  /// What feeds a mask is computed on padding too, which is harmless only if it merely rearranges an argument.
  [[gnu::cold]] static bool is_computed(Value ids) {
    for (ids = data_of(ids); ids.node().role() != Role::leaf; ids = data_of(ids.node().inputs.back())) {
      const bool copies = op_as<Rearrange>(ids) || op_as<GatherRows>(ids) || op_as<Copy>(ids);
      if (ids.node().role() != Role::zero_fill && !(copies && ids.node().role() == Role::rowwise)) return true;
    }
    return false;
  }
};

}  // namespace skipgrad::detail
