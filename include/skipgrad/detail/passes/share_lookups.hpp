#pragma once

// A batch names the same character or word many times, so a product with its embeddings would repeat itself. Instead
// each distinct id's row is multiplied once, and the results are looked up. Their bits are the same.
//
// Before:
//   %2 = argument : int[9]
//   %3 = parameter{of=@0"table"} : float[5, 32]
//   %4 = parameter{of=@1"w"} : float[32, 2]
//   %5 = embedding(%2, whole %3) : float[9, 32] {rows=1}
//   %6 = matmul(%5, panels %4) : float[9, 2] {rows=1}
//   outputs {results=[%6]}
// After:
//   %2 = argument : int[9]
//   %3 = parameter{of=@0"table"} : float[5, 32]
//   %4 = parameter{of=@1"w"} : float[32, 2]
//   %7 = mask_spread(all) : bool[9] {is_mask=true}
//   %8, %9 = number_ids{count=5}(%2, %7) : int[9], int[6]
//   %10 = mask_of_ids(%8, %7) : bool[6] {is_mask=true}
//   %11 = masked(%9) : int[6] {live=%10}
//   %12 = constant{entries=int(0)} : int[]
//   %13 = unmask(%10, whole %12, %11) : int[6] {rows=1}
//   %14 = look_up(%13, whole %3) : float[6, 32] {name="embedding" rows=1 live=%10}
//   %15 = matmul(%14, panels %4) : float[6, 2] {rows=1 live=%10}
//   %16 = look_up_stored{given=%8}(%8, lookup %15) : float[9, 2] {name="embedding" rows=1}
//   %6 = masked(%16) : float[9, 2]
//   outputs {results=[%6]}

#include "skipgrad/detail/passes/compilation.hpp"
#include "skipgrad/detail/primitives/indexing/embed.hpp"
#include "skipgrad/detail/primitives/product/linear.hpp"

namespace skipgrad::detail {

inline Value without_mask_views(Value x) {
  while (x.is<MaskView>()) x = x.input(0);
  return x;
}

/// What feeds a mask is computed on padding too, which is harmless only if it merely rearranges an argument.
inline bool is_computed(Value ids) {
  for (ids = data_of(ids); !ids.node().is_leaf(); ids = data_of(last_input(ids))) {
    if (!ids.is<ZeroFill>() && !ids.node().op.traits().rearranges) return true;
  }
  return false;
}

/// A product of few features is as fast as the copy of its result, and a large table's ids repeat less. No size but the
/// table's decides, so that padding cannot change how a gradient is rounded.
inline bool is_worth_sharing(Value embedded) {
  const Shape& table = embedded.input(1).shape();
  const Index fewest_features = table[0] <= 512 ? 32 : 128;
  const Value ids = embedded.input(0);
  return table.rank() == 2 && table[1] >= fewest_features && ids.shape().size() > 0 && !is_computed(ids);
}

/// Whether a product treats all its rows alike, with one weight and perhaps one bias for all the steps.
inline bool has_plain_weight(Value result) {
  const Matmul& op = result.as<Matmul>();
  const auto is_plain = [](Value v) { return v.frame() == kTopFrame && shape_of(v.live()).rank() == 0; };
  const bool has_dead_terms = shape_of(op.factors.right).rank() > 0 || varies_along(op.factors.left, result.rank() - 1);
  if (has_dead_terms || op.addend == Matmul::Addend::rows) return false;
  return is_plain(result.input(1)) && (op.addend == Matmul::Addend::none || is_plain(result.input(2)));
}

/// The product `result` of `embedded` rows, which have been taken along `axis` into `loop` if there is one.
inline Value product_by_distinct_ids(Value result, Value embedded, std::optional<int> axis, Id loop) {
  const Value given = embedded.input(0);
  const Value table = embedded.input(1);
  const NumberIds numbering{table.shape()[0]};
  const Value numbers =
      add_node(numbering, given.type(), {.operands = {given, spread(embedded.live(), given.shape())}});
  const Index most = numbering.most_numbers(given.shape().size());
  const Value distinct = emit_result(numbers, {{most}, DType::i32});
  const Value rows = [&] {
    const Override<const MixedPrecision*> precision(scope().precision, embedded.node().precision);
    return look_up(Op(LookUp{}, Embed::kName), table, restrict(distinct, named_rows(numbers, embedded.live(), most)));
  }();

  const Matmul& op = result.as<Matmul>();
  const Value products =
      product(rows, result.input(1), op.stored, op.addend == Matmul::Addend::bias ? result.input(2) : Value{});
  const Value ids = restrict(axis ? step_of(numbers, *axis, loop) : numbers, result.live());
  return emit(Op(LookUpStored{{}, numbers, axis, loop}, Embed::kName), result.type(),
              {.operands = {ids, looked_up(products)}, .live = result.live(), .row_axes = ids.rank()});
}

inline void share_lookups(Compilation& compilation) {
  rewrite(compilation, [](Value result) {
    if (!result.is<Matmul>() || !has_plain_weight(result)) return;
    Value rows = without_mask_views(result.input(0));
    const Id loop = rows.frame();
    std::optional<int> axis;
    if (rows.is<MoveSteps>() && rows.as<MoveSteps>().inward) {
      axis = rows.as<MoveSteps>().axis;
      rows = without_mask_views(rows.input(0));
    }
    const bool is_embedded = rows.is<Embed>() && rows.frame() == kTopFrame && axis.value_or(0) < rows.rank() - 1;
    if (is_embedded && is_worth_sharing(rows)) replace(result, product_by_distinct_ids(result, rows, axis, loop));
  });
}

}  // namespace skipgrad::detail
