// The kernels of bf16 products, on any processor: with a model of each instruction in its place, and then the real one.

#include "skipgrad/detail/definitions.hpp"
#include "skipgrad/tensor/eigen.hpp"
#include "support/support.hpp"

namespace precision_kernels {
namespace {

namespace kernels = sg::detail::SKIPGRAD_SET;
using Vector = kernels::Floats;
using Lanes = std::array<float, Vector::size>;

float half_of(float pair, unsigned which) {
  return std::bit_cast<float>(std::bit_cast<std::uint32_t>(pair) >> 16U * which << 16U);
}
float flushed(float x) { return std::fpclassify(x) == FP_SUBNORMAL ? std::copysign(0.0F, x) : x; }

/// To eight bits, without looking at any.
float as_bf16(float x) {
  int exponent = 0;
  const float fraction = std::frexp(x, &exponent);
  return std::isfinite(x) ? std::ldexp(std::nearbyint(fraction * 256), exponent - 8) : x;
}

/// VDPBF16PS: two fused multiply-adds, the second pair first.
struct X86 {
  static float add(float sum, std::array<float, 2> a, std::array<float, 2> b) {
    for (const int i : {1, 0}) sum = flushed(std::fma(flushed(a[i]), flushed(b[i]), flushed(sum)));
    return sum;
  }
};

/// BFDOT: the products are added to each other first, and a sum that is not exact is made odd.
struct Arm {
  static float odd_sum(float a, float b) {
    const float sum = a + b;
    const float error = std::abs(a) > std::abs(b) ? b - (sum - a) : a - (sum - b);
    if (!std::isfinite(sum) || error == 0 || (std::bit_cast<std::uint32_t>(sum) & 1U) != 0) return flushed(sum);
    return std::nextafter(sum, std::copysign(HUGE_VALF, error));
  }
  static float add(float sum, std::array<float, 2> a, std::array<float, 2> b) {
    return odd_sum(flushed(sum), odd_sum(flushed(a[0] * b[0]), flushed(a[1] * b[1])));
  }
};

template <class Model>
struct ModelPairs : kernels::PlainPairs {
  [[gnu::noinline]] static Vector add_product(Vector a, Vector b, Vector sums) {
    auto lanes = kernels::same_bits<std::array<Lanes, 3>>(std::array{a, b, sums});
    for (std::size_t i = 0; i < Vector::size; ++i) {
      lanes[2][i] = Model::add(lanes[2][i], {half_of(lanes[0][i], 0), half_of(lanes[0][i], 1)},
                               {half_of(lanes[1][i], 0), half_of(lanes[1][i], 1)});
    }
    return Vector::load_unaligned(lanes[2].data());
  }
};

/// TDPBF16PS: the first entries of a row's pairs are summed apart from the second, and the two sums are then added on.
float add_row_of_pairs(float sum, std::span<const float> a, std::span<const float> b) {
  std::array<float, 2> apart{};
  for (std::size_t i = 0; i < a.size(); ++i)
    apart[i % 2] = flushed(std::fma(flushed(a[i]), flushed(b[i]), apart[i % 2]));
  return flushed(flushed(sum) + flushed(apart[0] + apart[1]));
}

/// A matrix unit whose tiles are as wide as this build's vectors.
struct ModelUnit : kernels::PlainPairs {
  static inline std::array<std::array<Lanes, Vector::size>, 8> tiles;

  static void prepare() {}
  template <int Tile>
  static void clear() {
    tiles[Tile] = {};
  }
  template <int Tile>
  static void load(const float* from, Index stride) {
    for (std::size_t i = 0; i < Vector::size; ++i) std::copy_n(from + i * stride, Vector::size, tiles[Tile][i].begin());
  }
  template <int Tile>
  static void store(float* to, Index stride) {
    for (std::size_t i = 0; i < Vector::size; ++i) std::ranges::copy(tiles[Tile][i], to + i * stride);
  }
  template <int Sums, int Left, int Right>
  static void multiply_add() {
    for (std::size_t i = 0; i < Vector::size; ++i) {
      for (std::size_t j = 0; j < Vector::size; ++j) {
        std::array<float, 2 * Vector::size> a{};
        std::array<float, 2 * Vector::size> b{};
        for (unsigned k = 0; k < a.size(); ++k) {
          a[k] = half_of(tiles[Left][i][k / 2], k % 2);
          b[k] = half_of(tiles[Right][k / 2][j], k % 2);
        }
        tiles[Sums][i][j] = add_row_of_pairs(tiles[Sums][i][j], a, b);
      }
    }
  }
};

/// The sum of the products of two rounded rows.
using Dot = std::function<float(std::span<const float>, std::span<const float>)>;

template <class Model>
float dot_of_pairs(std::span<const float> a, std::span<const float> b) {
  float sum = 0;
  for (std::size_t k = 0; k < a.size(); k += 2) sum = Model::add(sum, {a[k], a[k + 1]}, {b[k], b[k + 1]});
  return sum;
}

Dot dot_of_tiles(std::size_t side) {
  return [=](std::span<const float> a, std::span<const float> b) {
    constexpr std::size_t kSlice = 384;  // terms that are summed before they join the result
    float total = 0;
    for (std::size_t first = 0; first < a.size(); first += kSlice) {
      float sum = 0;
      for (std::size_t k = first; k < std::min(a.size(), first + kSlice); k += 2 * side) {
        const std::size_t count = std::min(2 * side, a.size() - k);
        sum = add_row_of_pairs(sum, a.subspan(k, count), b.subspan(k, count));
      }
      total += sum;
    }
    return total;
  };
}

Floats modelled_product(const Floats& a, const Floats& b, const Dot& dot) {
  const Index depth = a.shape()[1];
  Floats out = Floats::zeros({a.shape()[0], b.shape()[1]});
  std::vector<float> row(depth + depth % 2);
  std::vector<float> column(row.size());
  for (Index i = 0; i < out.shape()[0]; ++i) {
    for (Index j = 0; j < out.shape()[1]; ++j) {
      for (Index k = 0; k < depth; ++k) {
        row[k] = as_bf16(a(i, k));
        column[k] = as_bf16(b(k, j));
      }
      out(i, j) = dot(row, column);
    }
  }
  return out;
}

Floats transposed(const Floats& a) { return sg::from_eigen(sg::as_matrix(a).transpose()); }

/// Every route through the table must give the model's bits.
void check_table(const sg::detail::GemmKernels<float>& table, sg::detail::PanelSizes panel, const Dot& dot) {
  const std::vector<std::array<Index, 3>> all_sizes{{1, 1, 1},    {1, 33, 150}, {2, 2, 3},
                                                    {7, 17, 65},  {13, 64, 16}, {100, 101, 5},
                                                    {3, 1100, 2}, {2, 9001, 3}, {1, 6001, 70}};
  for (const auto& size : all_sizes) {
    CAPTURE(size);
    const auto [rows, depth, columns] = size;
    Floats a = random_tensor<float>({rows, depth}, 1);
    const Floats b = random_tensor<float>({depth, columns}, 2);
    if (rows > 6) {
      std::fill_n(&a(1, 0), depth, 0.0F);
      a(2, depth - 1) = HUGE_VALF;
      a(3, 0) = NAN;
    }
    const Floats want = modelled_product(a, b, dot);
    Floats out = Floats::zeros({rows, columns});
    const auto check = [&] { check_close(std::exchange(out, Floats::zeros(out.shape())), want, 0); };
    std::vector<float> panels(panel.size(depth, columns));
    sg::detail::Lookahead ahead;
    const auto product = [&] {
      return sg::detail::Product<float>{rows,          depth,      columns, a.data(),   depth,  1,
                                        panels.data(), out.data(), columns, out.data(), columns};
    };

    table.to_panels(b.data(), columns, depth, columns, panels.data());
    table.multiply(product(), ahead);
    check();
    table.transposed_to_panels(transposed(b).data(), depth, columns, panels.data());
    table.multiply(product(), ahead);
    check();

    const Floats turned = transposed(a);
    const auto across = [&] {
      auto p = product();
      p.left = turned.data();
      p.left_stride = 1;
      p.left_step = rows;
      return p;
    };
    table.multiply(across(), ahead);
    check();
    if (columns <= panel.columns) {
      for (Index k = 0; k < depth; ++k) std::copy_n(&b(k, 0), columns, &panels[panel.size(k, columns)]);
      table.multiply_tile(product(), ahead);
      check();

      table.multiply_tile(across(), ahead);
      check();
    }
    if (depth > 160) continue;  // a weight's gradient may then pair other rows
    std::vector<float> scratch(1 << 18);
    const sg::detail::OuterSide<float> side{b.data(), columns, out.data(), false};
    table.sum_outer_products({depth, rows, turned.data(), rows, {&side, 1}}, scratch.data(), ahead);
    check();
  }
}

}  // namespace

TEMPLATE_TEST_CASE("bf16 kernels give the bits of their instruction's model", "[kernels][precision]", X86, Arm) {
  sg::detail::GemmKernels<float> table{};
  kernels::use_rounded<kernels::Bf16Operands<ModelPairs<TestType>>>(table);
  check_table(table, kernels::panel_sizes<float>(), dot_of_pairs<TestType>);
}

TEST_CASE("the matrix unit's kernels give the bits of its model", "[kernels][precision]") {
  sg::detail::GemmKernels<float> table{};
  kernels::use_rounded<kernels::AmxOperands<ModelUnit>>(table);
  check_table(table, kernels::panel_sizes<float>(), dot_of_tiles(Vector::size));
}

TEST_CASE("this processor's bf16 instructions, if it has any, agree with their models", "[kernels][precision]") {
  namespace detail = sg::detail;
  const bool is_arm = detail::instruction_set() == detail::InstructionSet::neon;
  const bool has_kernels = is_arm || detail::instruction_set() == detail::InstructionSet::avx512;
  const auto check = [&](detail::Bf16Unit unit, const Dot& dot) {
    detail::GemmKernels<float> table{};
    REQUIRE(detail::chosen<detail::MixedKernelsKey<detail::Bf16Products>>()(table, unit) == has_kernels);
    if (has_kernels) check_table(table, detail::kernel::panel_sizes<float>(), dot);
  };
  const detail::platform::Processor& processor = detail::platform::processor();
  const bool has_amx = detail::platform::claim_matrix_unit() == nullptr;
  if (processor.bf16) check(detail::Bf16Unit::pairs, is_arm ? dot_of_pairs<Arm> : dot_of_pairs<X86>);
  if (has_amx) check(detail::Bf16Unit::amx, dot_of_tiles(16));
  CHECK(sg::Precision::bf16().mixed()->is_available ==
        (has_kernels && (has_amx || (processor.bf16 && (is_arm || processor.is_amd)))));
}

TEST_CASE("explain says why bf16 is not in use", "[precision]") {
  CHECK_THAT(sg::detail::platform::why_amx_was_refused(ENOSPC), mentions("signal stack"));
  sg::detail::MixedPrecision refused = *sg::Precision::bf16().mixed();
  refused.is_available = false;
  refused.obstacle = sg::detail::platform::why_amx_was_refused(EPERM);
  const auto square = sg::compile([&](const sg::Var<float>& x) {
    sg::detail::open_precision() = &refused;
    return sg::matmul(x, x);
  });
  square(Floats::ones({2, 2}));
  CHECK_THAT(square.explain(), mentions("no bf16 instructions are in use: the system refused AMX"));
}

}  // namespace precision_kernels
