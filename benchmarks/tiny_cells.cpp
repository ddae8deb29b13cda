// Tiny recurrent layers through `Stateful`, beside the same in plain Eigen with fixed sizes.

#include "harness.hpp"
#include "skipgrad/tensor/eigen.hpp"

namespace bench::tiny_cells {
namespace {

constexpr Index kBlock = 64;

/// Each iteration is `calls` pinned calls of `block` samples.
template <class Layer>
void stateful(benchmark::State& state, int /*threads*/, Index width, Index block, int calls) {
  const sg::Parameters<float> params(1);
  const sg::Stateful layer(params, Layer(params, width, width), 1);
  const sg::Tensor<float> x = normal({1, block, width}, 1);
  sg::Tensor<float> y = x;
  sg::Pinned step = sg::compile([&](Real in) { return layer(in).outputs; }).pin(x);
  for ([[maybe_unused]] auto iteration : state) {
    for (int i = 0; i < calls; ++i) step({x}, {y});
  }
}

/// An LSTM has four gates, and a GRU three.
template <int Gates, int Width>
void in_eigen(benchmark::State& state, int /*threads*/, int calls) {
  using Weight = Eigen::Matrix<float, Gates * Width, Width>;
  using Scores = Eigen::Matrix<float, Gates * Width, 1>;
  using Units = Eigen::Array<float, Width, 1>;
  using Block = Eigen::Matrix<float, Width, kBlock>;
  const Weight of_input = Weight::Random() / std::sqrt(Width);
  const Weight of_state = Weight::Random() / std::sqrt(Width);
  const Scores input_bias = Scores::Random();
  const Scores state_bias = Scores::Random();
  Block x = Block::Random();
  Block y = x;
  Units h = Units::Zero();
  Units c = Units::Zero();
  const auto gate = [](const Scores& scores, int i) { return scores.template segment<Width>(i * Width).array(); };
  for ([[maybe_unused]] auto iteration : state) {
    for (Index i = 0; i < calls * kBlock; ++i) {
      Scores a = input_bias;
      a.noalias() += of_input * x.col(i % kBlock);
      Scores b = Gates == 4 ? a : state_bias;
      b.noalias() += of_state * h.matrix();
      if constexpr (Gates == 4) {
        c = gate(b, 1).logistic() * c + gate(b, 0).logistic() * gate(b, 2).tanh();
        h = gate(b, 3).logistic() * c.tanh();
      } else {
        const Units candidate = (gate(a, 2) + (gate(a, 0) + gate(b, 0)).logistic() * gate(b, 2)).tanh();
        h = candidate + (gate(a, 1) + gate(b, 1)).logistic() * (h - candidate);
      }
      y.col(i % kBlock) = h;
    }
    benchmark::DoNotOptimize(x.data());
    benchmark::DoNotOptimize(y.data());
  }
}

template <int Width>
void add_width() {
  constexpr int kCalls = 16;
  const std::string width = std::to_string(Width);
  add("step/blocks_lstm_" + width, stateful<sg::Lstm<float>>, Width, kBlock, kCalls);
  add("eigen/blocks_lstm_" + width, in_eigen<4, Width>, kCalls);
  add("step/blocks_gru_" + width, stateful<sg::Gru<float>>, Width, kBlock, kCalls);
  add("eigen/blocks_gru_" + width, in_eigen<3, Width>, kCalls);
}

[[maybe_unused]] const bool registered = [] {
  add_width<8>();
  add_width<16>();
  add_width<32>();
  add("stateful/stream_32", stateful<sg::Lstm<float>>, 32, 1, 1000);
  return true;
}();

}  // namespace
}  // namespace bench::tiny_cells
