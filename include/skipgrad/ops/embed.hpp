#pragma once

// A product with rows from a small table, such as one of characters, would multiply each of them many times over. So
// the rows that are needed are multiplied once, and the results looked up. Their bits are the same.

#include <numeric>

#include "skipgrad/ops/lookup.hpp"
#include "skipgrad/ops/matmul.hpp"

namespace skipgrad::detail {

/// Inputs: ids, and a flag for each. The result has a flag for each row of a table: whether a flagged id names it.
class NamedRows : public Op {
 public:
  NamedRows(Value ids, Index count)
      : Op({.name = "mask_of_ids", .role = Role::fold, .inner_frame = ids.frame(), .identity = "ids"}),
        ids_(ids.shape().size()),
        count_(count) {}

  void run(const Call& call) const override {
    zero_bytes(call.outputs[0], count_);
    for (Index i = 0; i < call.rows * ids_; ++i) {
      const Index id = call.in<int>(0)[i];
      if (call.in<bool>(1)[i] && id >= 0 && id < count_) call.out<bool>()[id] = true;
    }
  }

 private:
  Index ids_;
  Index count_;
};

/// `mask` is on the result of looking up `ids` in `count` rows.
[[gnu::cold]] inline Mask named_rows(Value ids, Mask mask, const Shape& shape, Index count) {
  const Value flags = spread(any_over(mask, shape, ids.shape()), ids.shape());
  return derived_mask(make_op<NamedRows>(ids, count), {ids, flags}, {count}, kTopFrame);
}

/// Looks up rows in a table of which only those that are needed are stored, and only those get a gradient.
class LookUpStored : public LookUp {
 public:
  LookUpStored(const char* name, Value ids, Value table) : LookUp(name, ids, table, "rl") {}

  void differentiate(Backward& back) const override {
    lookup_gradient(back);
    back.gradients[1] = restrict(back.gradients[1], *needs(back.result, 1, back.cotangent.live()));
  }

  std::optional<Mask> needs(Value result, int input, Mask demand) const override {
    if (input == 0) return std::nullopt;
    return named_rows(result.input(0), demand, result.shape(), result.input(1).shape()[0]);
  }
};

class Embed : public LookUp, public KnowsItsProducts {
 public:
  using LookUp::LookUp;

  [[gnu::cold]] Value product_of(Value rows, const Closure<Value(Value)>& move, Value weight, Stored stored,
                                 Value bias) const override {
    // Only the table decides, so that padding cannot change how a gradient is rounded.
    constexpr Index kMostRows = 512;
    constexpr Index kFewestFeatures = 32;  // below which a product is as fast as a copy of its result
    const Value table = rows.input(1);
    if (table.rank() != 2 || table.shape()[0] > kMostRows || table.shape()[1] < kFewestFeatures) return {};
    // Looking up every row gives the table its gradient by rows, as before.
    List<int> numbers(table.shape()[0]);
    std::iota(numbers.begin(), numbers.end(), 0);
    const Value all =
        graph().add({.op = make_op<Leaf>(numbers.begin(), std::ssize(numbers) * Index{sizeof(int)}, std::string()),
                     .shape = table.shape().before(1),
                     .dtype = DType::i32});
    const Value results = product(look_up(form().name, table, all), weight, stored, bias);
    return look_up<LookUpStored>(form().name, results, move(restrict(rows.input(0), rows.live())));
  }
};

}  // namespace skipgrad::detail
