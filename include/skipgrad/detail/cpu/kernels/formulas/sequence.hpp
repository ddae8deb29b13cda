#pragma once

// Several cheap formulas in one loop. Apart, each would spend its time on loads and stores. Here a tile of entries
// stays in registers while a list of operations is interpreted, and each operation rounds just as its own kernel does.

#include <span>

#include "skipgrad/detail/cpu/kernels/formulas/activations.hpp"
#include "skipgrad/detail/cpu/kernels/formulas/arithmetic.hpp"

namespace skipgrad::detail {

/// What is done to the tile. A formula of two takes the tile and then an array, unless it is swapped. A formula of one
/// must name an array too, which it ignores.
struct TileOperation {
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
    relu_gradient,
    relu_gradient_swapped,
    square,
    square_gradient,
    square_gradient_swapped,
  };
  /// A row or a scalar is followed by repeats of itself, for kLargestTileBytes.
  enum Extent : std::uint8_t { all, row, scalar };

  Does does;
  Extent extent = all;  // of the array
  int array = 0;        // its index
};

inline constexpr int kTileVectors = 8;
inline constexpr Index kLargestTileBytes = kTileVectors * 64;

struct FormulaSequence {
  std::span<const TileOperation> operations;
  Index count;  // of entries
  Index width;  // of the rows that repeat
  std::byte* const* arrays;
};

namespace SKIPGRAD_SET {

/// Runs the operations on `Vectors` vectors, each of `lanes` entries. offsets: of the tile, by an array's extent.
template <class T, int Vectors>
[[gnu::always_inline]] inline void run_on_tile(const FormulaSequence& sequence, const std::array<Index, 3>& offsets,
                                               Index lanes) {
  using Does = TileOperation::Does;
  std::array<Vec<T>, Vectors> tile;
#pragma GCC unroll 8
  for (int i = 0; i < Vectors; ++i) tile[i] = Vec<T>(T{0});  // `fill` would put it in memory
  for (const TileOperation& operation : sequence.operations) {
    T* const array = reinterpret_cast<T*>(sequence.arrays[operation.array]) + offsets[operation.extent];
    const auto lanes_of = [&](int i) { return Lanes<T>{i * kLanes<T>, lanes}; };
    const auto apply = [&](const auto& f) {
#pragma GCC unroll 8
      for (int i = 0; i < Vectors; ++i) tile[i] = f(tile[i], lanes_of(i).load(array));
    };
    using V = Vec<T>;
    switch (operation.does) {
      case Does::load:
        apply([](V /*own*/, V other) { return other; });
        break;
      case Does::add:
        apply([](V own, V other) { return own + other; });
        break;
      case Does::multiply:
        apply([](V own, V other) { return own * other; });
        break;
      case Does::subtract:
        apply([](V own, V other) { return own - other; });
        break;
      case Does::subtract_swapped:
        apply([](V own, V other) { return other - own; });
        break;
      case Does::divide:
        apply([](V own, V other) { return divided(own, other); });
        break;
      case Does::divide_swapped:
        apply([](V own, V other) { return divided(other, own); });
        break;
      case Does::relu:
        apply([](V own, V /*other*/) { return formula::Relu::value(own); });
        break;
      case Does::relu_gradient:
        apply([](V g, V y) { return formula::Relu::derivative(g, y); });
        break;
      case Does::relu_gradient_swapped:
        apply([](V y, V g) { return formula::Relu::derivative(g, y); });
        break;
      case Does::square:
        apply([](V own, V /*other*/) { return own * own; });
        break;
      case Does::square_gradient:
        apply([](V g, V x) { return formula::Square::derivative(g, x); });
        break;
      case Does::square_gradient_swapped:
        apply([](V x, V g) { return formula::Square::derivative(g, x); });
        break;
      case Does::store:
#pragma GCC unroll 8
        for (int i = 0; i < Vectors; ++i) lanes_of(i).store(array, tile[i]);
        break;
    }
  }
}

template <class T>
[[gnu::flatten]] void run_formulas(const FormulaSequence& given) {
  const FormulaSequence sequence = given;  // a copy that the stores cannot alias
  std::array<Index, 3> offsets{};
  const auto advance = [&](Index entries, Index in_row) {
    offsets[TileOperation::all] += entries;
    offsets[TileOperation::row] += in_row;
    if (offsets[TileOperation::row] >= sequence.width) offsets[TileOperation::row] -= sequence.width;
  };
  constexpr Index kTile = kTileVectors * kLanes<T>;
  Index left = sequence.count;
  for (const Index in_row = kTile % sequence.width; left >= kTile; left -= kTile) {
    run_on_tile<T, kTileVectors>(sequence, offsets, kLanes<T>);
    advance(kTile, in_row);
  }
  for (; left > 0; left -= kLanes<T>) {
    run_on_tile<T, 1>(sequence, offsets, std::min(kLanes<T>, left));
    advance(kLanes<T>, kLanes<T> % sequence.width);
  }
}

}  // namespace SKIPGRAD_SET

SKIPGRAD_KERNEL(run_formulas);

}  // namespace skipgrad::detail
