#pragma once

// Runs a list of steps whose addresses are all known: see cpu/straight/straight_plan.hpp. On a few vectors, calling a
// kernel costs more than its arithmetic. So the commonest kernels are cases of one loop here, and round just as they
// do.

#include <span>

#include "skipgrad/detail/cpu/kernels/formulas/activations.hpp"
#include "skipgrad/detail/cpu/kernels/formulas/arithmetic.hpp"
#include "skipgrad/detail/cpu/kernels/gemm/gemm.hpp"

namespace skipgrad::detail {

/// What is done to a tile of entries, which stays in registers from one of these to the next.
struct TileStep {
  enum class Does : std::uint8_t {
    load,
    store,
    add,
    multiply,
    subtract,
    subtract_swapped,
    divide,
    divide_swapped,
    relu,
    square,
    sigmoid,
    tanh,
  };

  Does does;
  bool is_scalar = false;  // the array has one entry for all
  float* array = nullptr;
};

struct StraightStep {
  enum class Does : std::uint8_t {
    call,      // any other kernel: in[0] is its BoundCall
    copy,      // `count` bytes from in[0] to out[0]
    product,   // out[0] = in[2] + in[0] x in[1], for one row of `count` columns. in[2] may be null.
    formulas,  // in[0] is `depth` TileSteps, for `count` entries
    lstm,      // from one row's scores and cell, its new hidden state and cell, of `count` units
  };

  Does does;
  Index count = 0;
  Index depth = 0;
  std::array<const void*, 3> in{};
  std::array<void*, 2> out{};
};

namespace SKIPGRAD_SET {

/// Some adjacent vectors of an array. `Part` is Lanes or TailLanes.
template <int Vectors, class Part>
struct VectorRun {
  static constexpr int kVectors = Vectors;
  Part first;

  [[gnu::always_inline]] Vec<float> load(const float* array, int i) const {
    return first.load(array + i * kLanes<float>);
  }
  [[gnu::always_inline]] void store(float* array, int i, Vec<float> x) const {
    first.store(array + i * kLanes<float>, x);
  }
};

/// Calls `f(tile)` for tiles that cover `count` entries.
template <class F>
[[gnu::always_inline]] inline void for_each_tile(Index count, const F& f) {
  constexpr Index kSide = kLanes<float>;
  constexpr int kMost = 32 / kSide > 4 ? 4 : 32 / kSide;
  Index at = 0;
  for (; at + kMost * kSide <= count; at += kMost * kSide) f(VectorRun<kMost, Lanes<float>>{{at, kSide}});
  if constexpr (kMost > 2) {
    for (; at + 2 * kSide <= count; at += 2 * kSide) f(VectorRun<2, Lanes<float>>{{at, kSide}});
  }
  for (; at + kSide <= count; at += kSide) f(VectorRun<1, Lanes<float>>{{at, kSide}});
  if (at < count) f(VectorRun<1, TailLanes>{{at, count - at}});
}

template <class AnyTile>
[[gnu::always_inline]] inline void run_tile_steps(std::span<const TileStep> steps, AnyTile tile) {
  using Does = TileStep::Does;
  using V = Vec<float>;
  std::array<V, AnyTile::kVectors> own;
  const auto each = [](const auto& f) {
#pragma GCC unroll 4
    for (int i = 0; i < AnyTile::kVectors; ++i) f(i);
  };
  each([&](int i) { own[i] = V(0); });
  for (const TileStep& step : steps) {
    const auto alone = [&](const auto& f) { each([&](int i) { own[i] = f(own[i]); }); };
    const auto with_array = [&](const auto& f) {
      if (step.is_scalar) return each([&](int i) { own[i] = f(own[i], V(*step.array)); });
      each([&](int i) { own[i] = f(own[i], tile.load(step.array, i)); });
    };
    // clang-format off
    switch (step.does) {
      case Does::load:             with_array([](V /*a*/, V b) { return b; }); break;
      case Does::store:            each([&, to = step.array](int i) { tile.store(to, i, own[i]); }); break;
      case Does::add:              with_array([](V a, V b) { return a + b; }); break;
      case Does::multiply:         with_array([](V a, V b) { return a * b; }); break;
      case Does::subtract:         with_array([](V a, V b) { return a - b; }); break;
      case Does::subtract_swapped: with_array([](V a, V b) { return b - a; }); break;
      case Does::divide:           with_array([](V a, V b) { return divided(a, b); }); break;
      case Does::divide_swapped:   with_array([](V a, V b) { return divided(b, a); }); break;
      case Does::relu:             alone([](V a) { return formula::Relu::value(a); }); break;
      case Does::square:           alone([](V a) { return a * a; }); break;
      case Does::sigmoid:          alone([](V a) { return math::sigmoid(a); }); break;
      case Does::tanh:             alone([](V a) { return math::tanh(a); }); break;
    }
    // clang-format on
  }
}

[[gnu::noinline, gnu::flatten]] inline void straight_formulas(const StraightStep& step) {
  const std::span steps(static_cast<const TileStep*>(step.in[0]), static_cast<std::size_t>(step.depth));
  for_each_tile(step.count, [&](auto tile) { run_tile_steps(steps, tile); });
}

/// As `lstm_row`, with the cell kept in registers.
[[gnu::noinline, gnu::flatten]] inline void straight_lstm(const StraightStep& step) {
  const Index units = step.count;
  const auto* const scores = static_cast<const float*>(step.in[0]);
  const auto* const cell = static_cast<const float*>(step.in[1]);
  auto* const new_hidden = static_cast<float*>(step.out[0]);
  auto* const new_cell = static_cast<float*>(step.out[1]);
  for_each_tile(units, [=]<class AnyTile>(AnyTile tile) {
    std::array<Vec<float>, AnyTile::kVectors> cells;
#pragma GCC unroll 4
    for (int i = 0; i < AnyTile::kVectors; ++i) {
      const Vec<float> added = math::sigmoid(tile.load(scores, i)) * math::tanh(tile.load(scores + 2 * units, i));
      cells[i] = fused_multiply_add(math::sigmoid(tile.load(scores + units, i)), tile.load(cell, i), added);
    }
#pragma GCC unroll 4
    for (int i = 0; i < AnyTile::kVectors; ++i) {
      tile.store(new_hidden, i, math::sigmoid(tile.load(scores + 3 * units, i)) * math::tanh(cells[i]));
      tile.store(new_cell, i, cells[i]);
    }
  });
}

/// The last `Vectors` vectors of a product's columns, from the start of a panel on, in one pass over the depth.
template <int Vectors, bool IsLast>
[[gnu::always_inline]] inline void straight_columns(const StraightStep& step, Index column) {
  constexpr Index kSide = kLanes<float>;
  constexpr int kInWholePanels = Vectors / kPanelVectors * kPanelVectors;
  const Index depth = step.depth;
  const auto* const left = static_cast<const float*>(step.in[0]);
  const float* const right = static_cast<const float*>(step.in[1]) + column * depth;
  const auto* const start = static_cast<const float*>(step.in[2]);
  auto* const out = static_cast<float*>(step.out[0]);
  const Index last = column + (Vectors - 1) * kSide;
  const Lanes<float> tail{last, IsLast ? step.count - last : kSide};
  const TailLanes half{last, tail.count};
  const bool is_half = tail.count == kSide / 2;
  std::array<Vec<float>, Vectors> sums;
#pragma GCC unroll 8
  for (int v = 0; v + 1 < Vectors; ++v)
    sums[v] = start ? Vec<float>::load_unaligned(start + column + v * kSide) : Vec<float>(0);
  sums.back() = Vec<float>(0);
  if (start) sums.back() = is_half ? half.load(start) : tail.load(start);
  for (Index k = 0; k < depth; ++k) {
    const Vec<float> factor(left[k]);
#pragma GCC unroll 8
    for (int v = 0; v < Vectors; ++v) {
      const Index width = v < kInWholePanels ? kPanel<float> : (Vectors - kInWholePanels) * kSide;
      const float* const panel = right + v / kPanelVectors * kPanel<float> * depth;
      sums[v] = fused_multiply_add(factor, Vec<float>::load_unaligned(panel + k * width + v % kPanelVectors * kSide),
                                   sums[v]);
    }
  }
#pragma GCC unroll 8
  for (int v = 0; v + 1 < Vectors; ++v) sums[v].store_unaligned(out + column + v * kSide);
  if (is_half) return half.store(out, sums.back());
  tail.store(out, sums.back());
}

/// The rest of a product's columns, in as few vectors as hold them.
template <int Vectors>
[[gnu::always_inline]] inline void straight_last_columns(const StraightStep& step, Index column) {
  if constexpr (Vectors > 1) {
    if (step.count - column <= (Vectors - 1) * kLanes<float>) return straight_last_columns<Vectors - 1>(step, column);
  }
  straight_columns<Vectors, true>(step, column);
}

template <int MostVectors>
[[gnu::noinline]] void straight_product(const StraightStep& step) {
  constexpr Index kWidest = MostVectors * kLanes<float>;
  Index column = 0;
  for (; step.count - column > kWidest; column += kWidest) straight_columns<MostVectors, false>(step, column);
  straight_last_columns<MostVectors>(step, column);
}

[[gnu::always_inline]] inline void straight_copy(void* to, const void* from, Index bytes) {
  constexpr Index kHalf = sizeof(Vec<float>) / 2;
  constexpr Index kWorthACall = 512;
  if (bytes > kWorthACall || bytes % kHalf != 0) return copy_bytes(to, from, bytes);
  auto* const out = static_cast<std::byte*>(to);
  const auto* const in = static_cast<const std::byte*>(from);
  Index at = 0;
  for (; at + 2 * kHalf <= bytes; at += 2 * kHalf) {
    // Hidden from the compiler, which would turn this loop back into a call of memcpy.
    as_rounded(Vec<float>::load_unaligned(reinterpret_cast<const float*>(in + at)))
        .store_unaligned(reinterpret_cast<float*>(out + at));
  }
  if (at < bytes) std::memcpy(out + at, in + at, kHalf);
}

template <class Float>
void run_straight(std::span<const StraightStep> steps, void (*call)(const void* bound)) {
  for (const StraightStep& step : steps) {
    switch (step.does) {
      case StraightStep::Does::call:
        call(step.in[0]);
        break;
      case StraightStep::Does::copy:
        straight_copy(step.out[0], step.in[0], step.count);
        break;
      case StraightStep::Does::product:
        straight_product</*MostVectors=*/8>(step);
        break;
      case StraightStep::Does::formulas:
        straight_formulas(step);
        break;
      case StraightStep::Does::lstm:
        straight_lstm(step);
        break;
    }
  }
}

}  // namespace SKIPGRAD_SET

SKIPGRAD_KERNEL(run_straight);

}  // namespace skipgrad::detail
