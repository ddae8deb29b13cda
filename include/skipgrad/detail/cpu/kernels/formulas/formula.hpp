#pragma once

// Turns formulas into kernels. A formula is a struct in the namespace `formula`, named as its kind is, with:
//
//   value(x) or value(a, b)         on vectors
//   derivative(cotangent, saved)    if it has a single operand. Its kind says whether that or the result is saved.
//   setting                         a double, if it has one
//   kIsCheap                        if it is one or two instructions, and so is its derivative
//   kTakesInts                      if it works on ints too
//
// SKIPGRAD_FORMULA(its name) follows it.

#include "skipgrad/detail/cpu/kernels/math/math.hpp"

namespace skipgrad::detail {

/// [rows, width] results, from operands whose entry (i, j) is at i * row + j * column.
struct Entries {
  struct Operand {
    const void* data;
    Index row;
    Index column;  // 0 or 1
  };

  Index rows;
  Index width;
  Operand a;
  Operand b;
  void* out;
  double setting;
  Index out_row = width;

  /// Calls `f(count, a, b, offset of the result)` for each row: once, if the rows can be run together.
  template <class T, class F>
  [[gnu::always_inline]] void for_each_span(const F& f) const {
    const bool flat = is_flat();
    for (Index row = 0; row < (flat ? 1 : rows); ++row)
      f(flat ? rows * width : width, static_cast<const T*>(a.data) + row * a.row,
        static_cast<const T*>(b.data) + row * b.row, row * out_row);
  }

  bool is_flat() const { return a.row == a.column * width && b.row == b.column * width && out_row == width; }
};

using MapEntries = void (*)(const Entries&);

/// A formula's kernels for one type.
struct FormulaKernels {
  MapEntries value;
  MapEntries derivative = nullptr;
};

namespace SKIPGRAD_SET {

template <class F>
F with_setting([[maybe_unused]] double setting) {
  if constexpr (std::is_empty_v<F>) {
    return {};
  } else {
    return {setting};
  }
}

/// Calls `f(lanes, a, b, out)` for each vector. Its loop costs the same however short the rows are.
template <class T, class F>
[[gnu::flatten]] inline void for_each_vector(const Entries& e, const F f) {
  const bool flat = e.is_flat();
  const Index width = flat ? e.rows * e.width : e.width;
  const auto* a = static_cast<const T*>(e.a.data);
  const auto* b = static_cast<const T*>(e.b.data);
  auto* out = static_cast<T*>(e.out);
  const std::array steps{e.a.row, e.b.row, e.out_row};
  for (Index rows = width == 0 ? 0 : flat ? 1 : e.rows, at = 0; rows > 0;) {
    f(Lanes<T>{at, std::min(kLanes<T>, width - at)}, a, b, out);
    at += kLanes<T>;
    if (at >= width) {
      at = 0;
      --rows;
      a += steps[0];
      b += steps[1];
      out += steps[2];
    }
  }
}

/// For a formula so cheap that the loop around it counts, on rows of whole vectors. `f` takes two vectors.
template <class T, bool StepsA, bool StepsB, class F>
[[gnu::noinline]] void map_whole_vectors(const Entries& e, const F f) {
  constexpr Index kStrip = 64;  // rows that stay in the cache while each of their columns is done
  // A run is all the entries, or a row. If rows are too short for a loop, it is a column of vectors in a strip of rows.
  const bool flat = e.is_flat();
  const bool goes_down = !flat && e.width <= 4 * kLanes<T>;
  const Index rows_in_run = flat ? e.rows : goes_down ? kStrip : 1;
  const Index columns_in_run = goes_down ? kLanes<T> : e.width;
  const std::array steps = goes_down ? std::array{e.a.row, e.b.row, e.out_row}
                                     : std::array{StepsA * kLanes<T>, StepsB * kLanes<T>, kLanes<T>};
  for (Index row = 0; row < e.rows; row += rows_in_run) {
    const Index count = std::min(rows_in_run, e.rows - row) * columns_in_run / kLanes<T>;
    for (Index column = 0; column < e.width; column += columns_in_run) {
      const T* a = static_cast<const T*>(e.a.data) + row * e.a.row + StepsA * column;
      const T* b = static_cast<const T*>(e.b.data) + row * e.b.row + StepsB * column;
      T* out = static_cast<T*>(e.out) + row * e.out_row + column;
#pragma GCC unroll 4
      for (Index left = count; left > 0; --left, a += steps[0], b += steps[1], out += steps[2])
        f(StepsA ? Vec<T>::load_unaligned(a) : Vec<T>(*a), StepsB ? Vec<T>::load_unaligned(b) : Vec<T>(*b))
            .store_unaligned(out);
    }
  }
}

template <class F>
concept IsCheap = requires { requires F::kIsCheap; };

template <class F, class T>
void map_unary(const Entries& e) {
  if constexpr (IsCheap<F>) {
    if (e.width % kLanes<T> == 0) {
      Entries twice = e;
      twice.b = e.a;
      return map_whole_vectors<T, true, true>(twice, [](Vec<T> x, Vec<T> /*same*/) { return F::value(x); });
    }
  }
  for_each_vector<T>(e, [f = with_setting<F>(e.setting)](Lanes<T> lanes, const T* in, const T* /*none*/, T* out) {
    lanes.store(out, f.value(lanes.load(in)));
  });
}

template <class F, class T, bool IsDerivative>
void map_binary(const Entries& e) {
  if constexpr (IsCheap<F> && IsDerivative) {
    if (e.width % kLanes<T> == 0 && e.a.column == 1 && e.b.column == 1)
      return map_whole_vectors<T, true, true>(e, [](Vec<T> g, Vec<T> saved) { return F::derivative(g, saved); });
  } else if constexpr (IsCheap<F>) {
    if (e.width % kLanes<T> == 0 && e.a.column + e.b.column > 0) {
      const auto value = [](Vec<T> a, Vec<T> b) { return F::value(a, b); };
      if (e.b.column == 0) return map_whole_vectors<T, true, false>(e, value);
      if (e.a.column == 0) return map_whole_vectors<T, false, true>(e, value);
      return map_whole_vectors<T, true, true>(e, value);
    }
  }
  for_each_vector<T>(e, [f = with_setting<F>(e.setting), a_step = e.a.column, b_step = e.b.column](
                            Lanes<T> lanes, const T* a, const T* b, T* out) {
    const Vec<T> left = a_step ? lanes.load(a) : Vec<T>(*a);
    const Vec<T> right = b_step ? lanes.load(b) : Vec<T>(*b);
    if constexpr (IsDerivative) {
      lanes.store(out, f.derivative(left, right));
    } else {
      lanes.store(out, f.value(left, right));
    }
  });
}

template <class F, class T>
FormulaKernels formula_kernels() {
  if constexpr (requires(F f, Vec<T> x) { f.value(x); }) {
    return {map_unary<F, T>, map_binary<F, T, true>};
  } else {
    return {map_binary<F, T, false>};
  }
}

}  // namespace SKIPGRAD_SET

template <class F, class T>
struct FormulaKey {
  using Type = FormulaKernels;

  template <InstructionSet>
  static Type own() {
    return SKIPGRAD_SET::formula_kernels<F, T>();
  }
};

template <class F>
FormulaKernels kernels_of(DType dtype) {
  if constexpr (requires { F::kTakesInts; }) {
    if (dtype == DType::i32) return chosen<FormulaKey<F, int>>();
  }
  require_real(dtype);
  return dtype == DType::f32 ? chosen<FormulaKey<F, float>>() : chosen<FormulaKey<F, double>>();
}

namespace formula {
using namespace SKIPGRAD_SET;
}

/// Has the `Type` of a kind's formula.
template <class Kind>
struct FormulaOf;

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types
#define SKIPGRAD_FORMULA_OF(F, T) SKIPGRAD_BUILD(FormulaKey<formula::F, T>)
#define SKIPGRAD_FORMULA(F)      \
  struct F;                      \
  template <>                    \
  struct FormulaOf<F> {          \
    using Type = formula::F;     \
  };                             \
  SKIPGRAD_FORMULA_OF(F, float); \
  SKIPGRAD_FORMULA_OF(F, double)
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace skipgrad::detail
