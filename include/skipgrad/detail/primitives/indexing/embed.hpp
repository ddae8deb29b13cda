#pragma once

// A batch names the same character or word many times, so a product with its embeddings would repeat itself. Instead
// each distinct id's row is multiplied once, and the results are looked up. Their bits are the same.

#include <bit>

#include "skipgrad/detail/primitives/indexing/lookup.hpp"
#include "skipgrad/detail/primitives/product/linear.hpp"
#include "skipgrad/detail/primitives/control/steps.hpp"

namespace skipgrad::detail {

/// Numbers the distinct ids in the order in which they appear, which padding does not change. All that are outside the
/// table count as one. Inputs, from outside any loop: ids, and a flag for each. Results: the number of each flagged id,
/// and the id of each number.
struct NumberIds {
  static constexpr const char* kName = "number_ids";
  Index count;  // of the table's rows

  Index most_numbers(Index ids) const { return std::min(ids, count + 1); }
  Index buckets(Index ids) const {
    return static_cast<Index>(std::bit_ceil(static_cast<std::size_t>(2 * most_numbers(ids))));
  }

  std::string describe() const { return join({"below ", count}); }
  Execution execution(Value result) const { return {.scratch = buckets(result.shape().size()) * Index{sizeof(int)}}; }

  void run(const Call& call) const {
    const Index size = buckets(call.in_row(0).size);
    const int* const ids = call.in<int>(0);
    int* const numbers = call.out<int>(0);
    int* const firsts = call.scratch<int>();  // a hash table of the place where each id first appears, or -1
    std::fill_n(firsts, size, -1);
    std::fill_n(numbers, call.in_row(0).size, 0);
    const auto key = [&](Index at) { return ids[at] >= 0 && ids[at] < count ? ids[at] : count; };
    for (int i = 0, next = 0; i < call.in_row(0).size; ++i) {
      if (!call.in<bool>(1)[i]) continue;
      auto bucket = static_cast<Index>(mix(0, key(i)) & (size - 1));
      while (firsts[bucket] >= 0 && key(firsts[bucket]) != key(i)) bucket = (bucket + 1) & (size - 1);
      if (firsts[bucket] < 0) firsts[bucket] = i, numbers[i] = next++;
      numbers[i] = numbers[firsts[bucket]];
      if (call.outputs[1]) call.out<int>(1)[numbers[i]] = ids[i];
    }
  }
};

/// Inputs, from outside any loop: ids, and a flag for each. Result: for each row of a table, whether a flagged id names
/// it.
struct NamedRows {
  static constexpr const char* kName = "mask_of_ids";
  static constexpr Traits kTraits{.merges = true};

  static void run(const Call& call) {
    zero_bytes(call.outputs[0], call.out_row().size);
    for (Index i = 0; i < call.in_row(0).size; ++i) {
      const Index id = call.in<int>(0)[i];
      if (call.in<bool>(1)[i] && id >= 0 && id < call.out_row().size) call.out<bool>()[id] = true;
    }
  }
};

SKIPGRAD_FUNC Mask named_rows(Value ids, Mask flags, Index count) {
  return derived_mask(NamedRows{}, {count}, {.operands = {ids, spread(flags, ids.shape())}});
}

/// Looks up rows in a table of which only those that are needed are stored, and only those get a gradient.
struct LookUpStored : LookUp {
  static constexpr const char* kName = "look_up_stored";
  // The ids came from `given`, outside any loop; perhaps along an axis into one.
  Value given;
  std::optional<int> axis;
  Id loop;

  std::string describe() const { return join({"ids from %", given.id}); }

  SKIPGRAD_COLD void gradient(Backward& back) const {
    LookUp::gradient(back);
    back.gradients[1] = restrict(back.gradients[1], rows_for(back.result, back.cotangent.live()));
  }

  std::optional<Mask> needs(Value result, int input, Mask demand) const {
    return input == 1 ? std::optional(rows_for(result, demand)) : std::nullopt;
  }

  Mask rows_for(Value result, Mask entries) const {
    Mask flags = any_step(any_over(entries, result.shape(), result.input(0).shape()), result.frame(), loop);
    if (axis) flags = any_step(stack_mask(flags, *axis, loop), graph().frames[loop].parent, kTopFrame);
    return named_rows(given, flags, result.input(1).shape()[0]);
  }
};

struct Embed : LookUp {
  static constexpr const char* kName = "embedding";

  SKIPGRAD_COLD static Value product(Value rows, const ProductOfRows& wanted) {
    const Value given = rows.input(0);
    const Value table = rows.input(1);
    const Index count = table.shape()[0];
    const Index size = given.shape().size();
    // A narrow product is as fast as the copy of its result, and a large table's ids repeat less. No size but the
    // table's decides, so that padding cannot change how a gradient is rounded.
    const Index fewest_features = count <= 512 ? 32 : 128;
    if (table.rank() != 2 || table.shape()[1] < fewest_features || size == 0 || is_computed(given)) return {};
    const NumberIds numbering{count};
    const Value numbers =
        graph().add(numbering, given.type(), {.operands = {given, spread(rows.live(), given.shape())}});
    const Index most = numbering.most_numbers(size);
    const Value distinct = emit_result(numbers, {{most}, DType::i32});
    const Value named = look_up(Op(LookUp{}, kName), table, restrict(distinct, named_rows(numbers, rows.live(), most)));
    const Value results = detail::product(named, wanted.weight, wanted.stored, wanted.bias);
    const Value ids = restrict(wanted.axis ? step_of(numbers, *wanted.axis, wanted.loop) : numbers, wanted.live);
    return emit(Op(LookUpStored{{}, numbers, wanted.axis, wanted.loop}, kName),
                {ids.shape() + results.shape().from(1), results.dtype()},
                {.operands = {ids, looked_up(results)}, .live = wanted.live, .row_axes = ids.rank()});
  }

  /// What feeds a mask is computed on padding too, which is harmless only if it merely rearranges an argument.
  static bool is_computed(Value ids) {
    for (ids = data_of(ids); !ids.node().is_leaf(); ids = data_of(last_input(ids))) {
      if (!ids.is<ZeroFill>() && !ids.node().op.traits().rearranges) return true;
    }
    return false;
  }
};

SKIPGRAD_FUNC Value embedding(Value ids, Value table) { return look_up(Embed{}, table, ids); }

}  // namespace skipgrad::detail
