// The kernels of int8 products: with a model of each instruction in its place, and then the real ones.

#include "skipgrad/detail/definitions.hpp"
#include "skipgrad/tensor/eigen.hpp"
#include "support/support.hpp"

namespace integer_kernels {
namespace {

namespace kernels = sg::detail::SKIPGRAD_SET;
using kernels::LaneInts;

struct Format {
  Index group;
  int largest_weight;
};

/// With an offset the weights are unsigned, as on x86. With pairs, each two products are added in 16 bits.
template <Index Group, int Largest, int Offset, bool AddsPairs>
struct ModelQuads {
  static constexpr Index kGroup = Group;
  static constexpr int kLargestWeight = Largest;
  static constexpr int kOffset = Offset;
  static constexpr int kRows = 4;

  [[gnu::noinline]] static LaneInts add(LaneInts sums, LaneInts weights, LaneInts inputs) {
    const auto w =
        kernels::same_bits<std::array<std::conditional_t<Offset == 0, std::int8_t, std::uint8_t>, sizeof(sums)>>(
            weights);
    const auto x = kernels::same_bits<std::array<std::int8_t, sizeof(sums)>>(inputs);
    for (std::size_t i = 0; i < w.size(); i += 2) {
      const int pair = w[i] * x[i] + w[i + 1] * x[i + 1];
      sums[i / 4] += AddsPairs ? std::clamp(pair, -32768, 32767) : pair;
    }
    return sums;
  }
};
using Vnni = ModelQuads<128, 127, 128, false>;
using Pairs = ModelQuads<64, 63, 64, true>;
using Arm = ModelQuads<128, 127, 0, false>;

struct Quantized {
  std::vector<long> entries{};
  float step = NAN;
};

Quantized quantized(std::span<const float> terms, int steps) {
  Quantized out{std::vector<long>(terms.size())};
  float largest = 1e-30F;
  for (const float term : terms) {
    if (!std::isfinite(term)) return out;
    largest = std::max(largest, std::abs(term));
  }
  out.step = largest * (1.0F / static_cast<float>(steps));
  const double inverse = static_cast<float>(steps) / largest;
  std::ranges::transform(terms, out.entries.begin(), [&](float term) { return std::lrint(term * inverse); });
  return out;
}

/// x times the transpose of w.
Floats modelled_product(const Floats& x, const Floats& w, Format format) {
  const Index depth = x.shape()[1];
  Floats out = Floats::ones({x.shape()[0], w.shape()[0]});
  for (Index first = 0; first < depth; first += format.group) {
    const auto count = static_cast<std::size_t>(std::min(format.group, depth - first));
    for (Index j = 0; j < w.shape()[0]; ++j) {
      const Quantized column = quantized({&w(j, first), count}, format.largest_weight);
      for (Index i = 0; i < x.shape()[0]; ++i) {
        const Quantized row = quantized({&x(i, first), count}, 127);
        const long sum = std::inner_product(row.entries.begin(), row.entries.end(), column.entries.begin(), 0L);
        // A product of floats is exact in double. MinGW's fma() rounds twice.
        const double step = column.step * row.step;
        out(i, j) = static_cast<float>(static_cast<double>(sum) * step + out(i, j));
      }
    }
  }
  return out;
}

void check_table(const sg::detail::GemmKernels<float>& table, sg::detail::PanelSizes panel, Format format,
                 double tolerance) {
  for (const auto& size :
       std::vector<std::array<Index, 3>>{{1, 1, 1}, {1, 200, 150}, {11, 129, 65}, {100, 40, 5}, {7, 2100, 3}}) {
    CAPTURE(size);
    const auto [rows, depth, columns] = size;
    Floats x = random_tensor<float>({rows, depth}, 1);
    Floats w = random_tensor<float>({columns, depth}, 2);
    if (rows > 6) {
      // The largest sums of each sign, which must not saturate.
      for (const auto& [row, value] : {std::pair{0, 3.0F}, {1, -3.0F}, {2, 0.0F}}) {
        std::fill_n(&x(row, 0), depth, value);
        std::fill_n(&w(row, 0), depth, value);
      }
      x(3, depth - 1) = HUGE_VALF;
      x(4, 0) = NAN;
      if (columns > 4) w(4, 1) = -HUGE_VALF;
    }
    const Floats want = modelled_product(x, w, format);
    std::vector<float> panels(panel.size(table.words_for(depth), columns));
    const auto check = [&](Index count) {
      Floats out = Floats::ones(want.shape());
      sg::detail::Lookahead ahead;
      table.multiply({x.shape()[0], x.shape()[1], count, x.data(), x.shape()[1], 1, panels.data(), out.data(), count,
                      out.data(), count},
                     ahead);
      check_close(out, want, tolerance);
    };
    table.transposed_to_panels(w.data(), depth, columns, panels.data());
    check(columns);
    table.to_panels(Floats(sg::from_eigen(sg::as_matrix(w).transpose())).data(), columns, depth, columns,
                    panels.data());
    check(columns);
  }
}

/// Without fused multiply-adds, rounding twice may tip an entry to the next integer.
#if defined(__FMA__) || defined(__aarch64__)
constexpr double kOwnTolerance = 0;
#else
constexpr double kOwnTolerance = 1e-2;
#endif

template <class Quads>
void check_real() {
  sg::detail::GemmKernels<float> table{};
  if constexpr (!std::is_void_v<Quads>) {
    if (kernels::use_integers<Quads>(table))
      check_table(table, kernels::panel_sizes<float>(), {Quads::kGroup, Quads::kLargestWeight}, kOwnTolerance);
  }
}

}  // namespace

TEMPLATE_TEST_CASE("int8 kernels give the bits of their model", "[kernels][precision]", Vnni, Pairs, Arm) {
  sg::detail::GemmKernels<float> table{};
  kernels::use_layout<kernels::IntegerOperands<TestType>>(table);
  check_table(table, kernels::panel_sizes<float>(), {TestType::kGroup, TestType::kLargestWeight}, kOwnTolerance);
}

TEST_CASE("this processor's instructions on bytes agree with their models", "[kernels][precision]") {
  namespace detail = sg::detail;
  check_real<kernels::ProcessorQuads>();
  check_real<kernels::QuadsByPairs>();

  const detail::platform::Processor& processor = detail::platform::processor();
  const detail::InstructionSet set = detail::instruction_set();
  const bool has_avx = set == detail::InstructionSet::avx2 || set == detail::InstructionSet::avx512;
  const bool has_quads = processor.dot_products ||
                         (has_avx && (set == detail::InstructionSet::avx2 ? processor.avx_vnni : processor.vnni));
  const detail::GemmKernels<float>& chosen = *detail::kernels_for(sg::Precision::int8().mixed());
  REQUIRE(chosen.multiplies_integers == (has_quads || has_avx));
  if (chosen.multiplies_integers)
    check_table(chosen, detail::kernel::panel_sizes<float>(), has_quads ? Format{128, 127} : Format{64, 63}, 0);
}

}  // namespace integer_kernels
