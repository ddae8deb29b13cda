#pragma once

// A batch names the same character or word many times, so a product with its embeddings would repeat itself. Instead
// each distinct id's row is multiplied once, and the results are looked up. Their bits are the same.

#include <bit>

#include "skipgrad/ops/lookup.hpp"
#include "skipgrad/ops/matmul.hpp"
#include "skipgrad/runtime/random.hpp"

namespace skipgrad::detail {

/// Numbers the distinct ids in the order in which they appear, which padding does not change. All that are outside the
/// table count as one. Inputs, from outside any loop: ids, and a flag for each. Results: the number of each flagged id,
/// and the id of each number.
class NumberIds : public Op {
 public:
  NumberIds(Index ids, Index count)
      : Op({.name = "number_ids", .scratch = buckets(ids, count) * Index{sizeof(int)}}), ids_(ids), count_(count) {}

  static Index most_numbers(Index ids, Index count) { return std::min(ids, count + 1); }

  void run(const Call& call) const override {
    const Index size = buckets(ids_, count_);
    const int* const ids = call.in<int>(0);
    int* const numbers = call.out<int>(0);
    int* const firsts = call.scratch<int>();  // a hash table of the place where each id first appears, or -1
    std::fill_n(firsts, size, -1);
    std::fill_n(numbers, ids_, 0);
    const auto key = [&](Index at) { return ids[at] >= 0 && ids[at] < count_ ? ids[at] : count_; };
    for (int i = 0, next = 0; i < ids_; ++i) {
      if (!call.in<bool>(1)[i]) continue;
      auto bucket = static_cast<Index>(mix(0, key(i)) & (size - 1));
      while (firsts[bucket] >= 0 && key(firsts[bucket]) != key(i)) bucket = (bucket + 1) & (size - 1);
      if (firsts[bucket] < 0) firsts[bucket] = i, numbers[i] = next++;
      numbers[i] = numbers[firsts[bucket]];
      if (call.outputs[1]) call.out<int>(1)[numbers[i]] = ids[i];
    }
  }

 private:
  static Index buckets(Index ids, Index count) {
    return static_cast<Index>(std::bit_ceil(static_cast<std::size_t>(2 * most_numbers(ids, count))));
  }

  Index ids_;
  Index count_;
};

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
    const Value given = rows.input(0);
    const Value table = rows.input(1);
    const Index count = table.shape()[0];
    const Index size = given.shape().size();
    // A narrow product is as fast as the copy of its result, and a large table's ids repeat less. No size but the
    // table's decides, so that padding cannot change how a gradient is rounded.
    const Index fewest_features = count <= 512 ? 32 : 128;
    if (table.rank() != 2 || table.shape()[1] < fewest_features || size == 0 || is_computed(given)) return {};
    const Value numbers = graph().add({.op = make_op<NumberIds>(size, count),
                                       .inputs = {given, spread(rows.live(), given.shape())},
                                       .shape = given.shape(),
                                       .dtype = DType::i32});
    const Index most = NumberIds::most_numbers(size, count);
    const Value distinct = emit_sibling(numbers, {most}, DType::i32);
    const Value named = look_up(form().name, table, restrict(distinct, named_rows(numbers, rows.live(), most)));
    const Value results = product(named, weight, stored, bias);
    const Value ids = restrict(way.axis ? step_of(numbers, *way.axis, way.loop) : numbers, way.live);
    const Mask live = way.live & weight.live() & (bias ? bias.live() : kAll);
    return emit(make_op<LookUpStored>(form().name, ids, results, numbers, way), {ids, results},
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
