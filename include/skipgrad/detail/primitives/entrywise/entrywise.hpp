#pragma once

// Ops that map each entry, or each pair of entries, to one. Their formulas are in kernels/.

#include "skipgrad/detail/cpu/kernels/formulas/formula.hpp"
#include "skipgrad/detail/primitives/movement/where.hpp"

namespace skipgrad::detail {

/// The base of the kinds that take two operands, broadcast no further than a kernel needs: it reads a column, a row
/// or a scalar as it is.
struct Paired {
  static constexpr Traits kTraits{.entrywise = true};
  std::array<Entries::Operand, 2> strides;

  static Cost cost(Value result) { return {.flops = row_size(result)}; }

  Entries entries(const Call& call, double setting) const {
    Entries e{call.rows, call.out_row().size, strides[0], strides[1], call.outputs[0], setting};
    e.a.data = call.inputs[0];
    e.b.data = call.inputs[1];
    return e;
  }
};

/// The shape and mask rule of such a kind.
struct Pairing {
  Shape shape;
  Paired op{};
  Node node;

  SKIPGRAD_COLD Pairing(const char* name, Value a, Value b) : shape(broadcast(name, a.shape(), b.shape())) {
    const int axes = node.row_axes = row_axes_of(shape);
    const Index width = shape.from(axes).size();
    for (Value x : {a, b}) {
      if (x.shape().size() != 1) x = with_rank(x, shape.rank());
      const bool own_rows = x.rank() == shape.rank() && x.shape().before(axes) == shape.before(axes);
      const bool shared = !own_rows && x.shape().before(axes).size() == 1;
      if (!own_rows && !shared) x = expand(x, shape.with(-1, x.shape()[-1]));
      const Index columns = x.shape().from(axes).size();
      op.strides[node.operands.size()] = {nullptr, shared ? 0 : columns,
                                          columns == width && (width > 1 || !shared) ? 1 : 0};
      node.operands.push_back(shared ? whole(x) : x);
      node.live = node.live & x.live();
    }
  }
};

SKIPGRAD_FUNC std::string describe_formula(double setting) { return setting == 0 ? "" : "setting " + exactly(setting); }

/// It has no gradient. A kind that has one derives from it.
struct Binary : Paired {
  static constexpr const char* kName = "binary";
  const Formula* formula;  // it names the op
  double setting;

  std::string describe() const { return describe_formula(setting); }

  static Execution execution(Value result) {
    return {.overwrites = result.input(0).shape() == result.shape()   ? 0
                          : result.input(1).shape() == result.shape() ? 1
                                                                      : -1};
  }

  void run(const Call& call) const { formula->run(entries(call, setting)); }
};

SKIPGRAD_FUNC Value emit_binary(const Kind& kind, const Formula& formula, Value a, Value b, double setting) {
  const Pairing pairing(formula.name, a, b);
  Op op(Binary{pairing.op, &formula, setting}, formula.name);
  op.kind = &kind;
  return emit(op, {pairing.shape, a.dtype()}, pairing.node);
}

/// Applies the formula `F` to reals. `K` is Binary, or derives from it and adds no attributes.
template <class F, class K = Binary>
Value binary(Value a, Value b, double setting = 0) {
  static_assert(sizeof(K) == sizeof(Binary));
  return emit_binary(kKind<K>, formula_for<F>(a.dtype()), a, b, setting);
}

/// The base of the kinds that map each entry of input 0 to one entry, at one flop apiece.
struct EntryByEntry {
  static constexpr Traits kTraits{.entrywise = true};

  static Cost cost(Value result) { return {.flops = row_size(result)}; }
  static Execution execution(Value /*result*/) { return {.overwrites = 0}; }
};

struct Unary : EntryByEntry {
  static constexpr const char* kName = "unary";
  const Formula* formula;  // it names the op
  double setting;

  std::string describe() const { return describe_formula(setting); }

  void run(const Call& call) const {
    formula->run(
        {call.rows, call.out_row().size, {call.inputs[0], call.out_row().size, 1}, {}, call.outputs[0], setting});
  }

  SKIPGRAD_COLD void gradient(Backward& back) const {
    if (!formula->slope) fail_for_no_gradient(formula->name);
    const Value saved = formula->slope_reads_result ? back.result : back.input(0);
    back.gradients[0] = emit_binary(kKind<Binary>, *formula->slope, back.cotangent, saved, setting);
  }
};

SKIPGRAD_FUNC Value emit_unary(const Formula& formula, Value x, double setting) {
  return emit(Op(Unary{{}, &formula, setting}, formula.name), x.type(),
              {.operands = {x}, .live = x.live(), .row_axes = row_axes_of(x.shape())});
}

template <class F>
Value unary(Value x, double setting = 0) {
  return emit_unary(formula_for<F>(x.dtype()), x, setting);
}

}  // namespace skipgrad::detail
