#pragma once

// Finds the products of small matrices or vectors whose masks and demand vary only from one matrix to the next, also
// where they are written as broadcasts and sums. Each becomes a SmallMatmul, which needs no flags and no panels, and
// can join a fused chain. Batched products of any size stop expanding a shared operand. This edits nodes in place, so
// it comes after the passes that call on an op's rules.
//
// Before:
//   %2 = argument : float[2, 4, 3]
//   %3 = parameter{of=@0"w"} : float[1, 5, 4]
//   %4 = expand(lookup %3) : float[2, 5, 4] {rows=2}
//   %5 = mask_spread(all) : bool[2, 4] {is_mask=true}
//   %6 = mask_spread(all) : bool[2, 1, 3] {is_mask=true}
//   %7 = batched_matmul(lookup %4, lookup %2, lookup %5, lookup %6) : float[2, 5, 3] {rows=2}
//   outputs {results=[%7]}
// After:
//   %2 = argument : float[2, 4, 3]
//   %3 = parameter{of=@0"w"} : float[1, 5, 4]
//   %7 = small_matmul{height=5 depth=4 columns=3}(whole %3, %2) : float[2, 5, 3] {rows=1}
//   outputs {results=[%7]}

#include "skipgrad/detail/cpu/ops/packing.hpp"
#include "skipgrad/detail/cpu/ops/small_matmul.hpp"
#include "skipgrad/detail/passes/compilation.hpp"
#include "skipgrad/detail/primitives/product/matmul.hpp"

namespace skipgrad::detail {

class SmallProductSearch {
 public:
  explicit SmallProductSearch(Compilation& compilation)
      : compilation_(compilation), readers_(compilation.analyses.readers()) {}

  /// Values must be visited after their sources, as a sum may take in a product that was just found.
  void visit(Value value) const {
    if (!is_real(value.dtype()) || value.bytes() == 0 || precision_of(value)) return;
    if (value.is<BatchedMatmul>()) {
      visit_batched(value);
    } else if (value.is<Matmul>()) {
      visit_weight_product(value);
    } else if (value.is<SumAxis>()) {
      visit_sum_of_products(value);
    } else if (value.is<Add>()) {
      visit_addition(value);
    } else if (value.is<Permute>()) {
      visit_transposition(value);
    }
  }

 private:
  /// Matrices of up to so many entries stay in the first-level cache, and gain nothing from panels.
  static constexpr Index kSmallEntries = 1024;
  /// A product with a vector reads its matrix only once. But threads cannot share one, so there is still a limit.
  static constexpr Index kMostEntries = kLargestSmallMatrix;
  /// A broadcast is an entry-wise op on short rows, and is made one row only if that leaves a chain room in the cache.
  static constexpr Index kMostBroadcastEntries = 4096;
  /// GEMM stores rows of fewer columns than this as parts of vectors, which is slow.
  static constexpr Index kFullRow = 8;

  /// Whether each row over so many axes is wanted as a whole or not at all.
  bool has_whole_rows(Value value, int axes) const {
    return axes > 0 && shape_of(value.live()).rank() <= axes && shape_of(compilation_.demand_on(value)).rank() <= axes;
  }

  static void become(Value value, const Op& op, const Operands& operands, int axes) {
    Node& node = graph().node(value);
    node.op = op;
    node.operands = operands;
    node.row_axes = axes;
  }

  /// Matrices by rows; or the one that they all repeat. One from a loop would keep the product from being hoisted.
  static Operand matrices(Value x, int axes) {
    if (!data_of(x).is<Expand>()) return x;
    const Value source = data_of(x).input(0);
    const bool is_shared = source.shape() == padded({}, axes) + x.shape().from(axes);
    return is_shared && source.frame() == kTopFrame ? whole(source) : x;
  }

  void visit_batched(Value product) const {
    const BatchedMatmul& batched = product.as<BatchedMatmul>();
    const int axes = product.rank() - 2;
    const SmallMatmul op{product.shape()[-2], product.input(BatchedMatmul::kDepthFlags).shape()[-1],
                         product.shape()[-1], batched.transposes_left, batched.transposes_right};
    const bool has_vector = op.height == 1 || op.depth == 1 || op.columns == 1;
    const bool is_small = op.depth > 0 && op.most_entries() <= (has_vector ? kMostEntries : kSmallEntries);
    const auto has_every_term = [&](Mask factor) {
      return shape_of(factor).rank() <= axes && implies(product.live(), factor);
    };
    const bool is_plain =
        has_whole_rows(product, axes) && has_every_term(batched.factors.left) && has_every_term(batched.factors.right);
    if (is_small && is_plain)
      return become(product, op, {matrices(product.input(0), axes), matrices(product.input(1), axes)}, axes);
    for (const int input : {BatchedMatmul::kLeft, BatchedMatmul::kRight}) {
      const Value given = data_of(product.input(input));
      if (given.is<Expand>() && given.input(0).shape().from(axes) == given.shape().from(axes))
        graph().node(product).operands[input].value = given.input(0);
    }
  }

  /// Many rows times one tiny weight. Rows that are wanted together make one matrix, as far as that stays tiny.
  void visit_weight_product(Value product) const {
    constexpr Index kFewestMatrices = 16;  // fewer leave most lanes empty
    const Matmul& matmul = product.as<Matmul>();
    const Index depth = row_size(product, 0);
    const Index columns = row_size(product);
    if (matmul.addend != Matmul::Addend::none || columns >= kFullRow || depth == 0 || depth > kFullRow) return;
    const Value weight = product.input(1).is<MakePanels>() ? product.input(1).input(0) : product.input(1);
    for (int axes = 1; axes < product.rank(); ++axes) {
      const SmallMatmul op{product.shape().from(axes).size() / columns, depth, columns, false,
                           matmul.stored == Stored::transposed};
      const bool fills_lanes =
          op.most_entries() <= kTinyEntries && product.shape().before(axes).size() >= kFewestMatrices;
      if (fills_lanes && has_whole_rows(product, axes))
        return become(product, op, {product.input(0), whole(weight)}, axes);
    }
  }

  /// The value under the masks of an input, if it is made for that reader alone, in the same loop and phase.
  Value own_input(Value reader, int input) const {
    Value x = reader.input(input);
    while (x.is<MaskView>() && readers_[x.id] == 1) x = x.input(0);
    const bool runs_beside = x.frame() == reader.frame() && x.node().phase == reader.node().phase;
    return readers_[x.id] == 1 && runs_beside && reader.node().read(input) == Read::rows ? x : Value{};
  }

  /// Whether a value is an entry-wise product whose last two axes can be a row's matrix.
  static bool multiplies_matrices(Value value) {
    if (!value || !value.is<Multiply>() || value.rank() < 3) return false;
    const Shape& shape = value.shape();
    return shape[-2] > 1 && shape[-1] > 1 && shape[-2] * shape[-1] <= kMostBroadcastEntries &&
           shape_of(value.live()).rank() <= value.rank() - 2;
  }

  /// A factor of such a product as it was before any broadcast, if it had this shape; and otherwise nothing.
  static Value factor_of_shape(Value product, int input, const Shape& shape) {
    Value factor = product.input(input);
    if (data_of(factor).is<Expand>()) factor = data_of(factor).input(0);
    return factor.shape() == shape ? factor : Value{};
  }

  /// sum(matrix * row, -1) and sum(matrix * column, -2).
  void visit_sum_of_products(Value sum) const {
    constexpr Index kLongestSum = 128;  // a longer one needs the compensation that a sum's own kernel has
    const Value product = own_input(sum, 0);
    if (!multiplies_matrices(product) || !has_whole_rows(sum, sum.rank() - 2)) return;
    const Shape& shape = product.shape();
    const bool sums_rows = sum.shape() == shape.with(-2, 1);
    if (!sums_rows && sum.shape() != shape.with(-1, 1)) return;
    const SmallMatmul op{1, shape[sums_rows ? -2 : -1], shape[sums_rows ? -1 : -2], false, !sums_rows};
    for (const int side : {0, 1}) {
      const Value vector = factor_of_shape(product, side, shape.with(sums_rows ? -1 : -2, 1));
      const Value matrix = factor_of_shape(product, 1 - side, shape);
      if (vector && matrix && op.depth <= kLongestSum) return become(sum, op, {vector, matrix}, sum.rank() - 2);
    }
  }

  /// The column and the row of an outer product, in either of its forms; or nothing.
  static Operands outer_factors(Value product) {
    if (product && is_outer_product(product)) {
      const bool is_plain = product.input_count() == 2 && product.node().row_axes == product.rank() - 2;
      return is_plain ? product.node().operands : Operands{};
    }
    if (!multiplies_matrices(product)) return {};
    for (const int side : {0, 1}) {
      const Value column = factor_of_shape(product, side, product.shape().with(-1, 1));
      const Value row = factor_of_shape(product, 1 - side, product.shape().with(-2, 1));
      if (column && row) return {column, row};
    }
    return {};
  }

  /// An outer product is far larger than its factors, so one that is only added to something is never stored.
  void visit_addition(Value sum) const {
    const int axes = sum.rank() - 2;
    if (!has_whole_rows(sum, axes) || sum.input(0).shape() != sum.input(1).shape()) return;
    const SmallMatmul op{sum.shape()[-2], 1, sum.shape()[-1]};
    if (op.columns < kFullRow || op.most_entries() <= kTinyEntries) return;
    for (const int side : {1, 0}) {
      Operands operands = outer_factors(own_input(sum, side));
      if (operands.size() == 0) continue;
      operands.push_back(matrices(sum.input(1 - side), axes));
      return become(sum, op, operands, axes);
    }
  }

  /// Turning a row into a column, or back, moves no entry. As a reshape it does not break the chain of such products.
  void visit_transposition(Value turned) const {
    const int axes = turned.rank() - 2;
    const Shape& inverse = turned.as<Permute>().inverse;
    const bool keeps_batch = std::is_sorted(inverse.begin(), inverse.end() - 1) && inverse[-1] == axes;
    const bool is_vector = turned.shape()[-2] == 1 || turned.shape()[-1] == 1;
    if (!keeps_batch || !is_vector || !has_whole_rows(turned, axes)) return;
    become(turned, Op(Reshape{}, Permute::kName), {turned.input(0)}, axes);
  }

  const Compilation& compilation_;
  const List<int>& readers_;  // by value
};

inline void find_small_products(Compilation& compilation) {
  const SmallProductSearch search(compilation);
  for (const Value value : compilation.analyses.order()) {
    if (compilation.analyses.needed()[value.id]) search.visit(value);
  }
}

}  // namespace skipgrad::detail
