// Generation and streaming: one call for each token or step.

#include <chrono>

#include "harness.hpp"
#include "skipgrad/tensor/eigen.hpp"

namespace bench::inference {
namespace {

/// 256 greedy tokens from a causal Transformer with a cache.
void generate(benchmark::State& state, int threads, Index rows, Index width) {
  constexpr Index kSteps = 256;
  constexpr Index kVocabulary = 4000;
  const sg::Parameters<float> params(1);
  const sg::Embedding embed(params / "embed", kVocabulary, width);
  const sg::Embedding position(params / "position", kSteps, width);
  const sg::TransformerEncoder layers(params / "layers", width, 6, 3,
                                      {.dim_feedforward = 4 * width,
                                       .activation = sg::Activation::gelu,
                                       .norm_first = true,
                                       .self_attention = {.causal = true}});
  const sg::Linear head(params / "head", width, kVocabulary);
  const auto cache = layers.cache(params / "cache", rows, kSteps);
  const auto next = sg::compile(
      [&](Ids last) { return sg::argmax(head(layers(embed(last) + position(cache.positions(last)), cache)), -1); },
      options(threads));
  time(state, next, [&] {
    cache.reset();
    sg::Tensor<int> tokens = ids({rows, 1}, kVocabulary, 1);
    for (Index step = 0; step < kSteps; ++step) tokens = next(tokens);
  });
  state.counters.erase("flops");
}

constexpr int kStreamSteps = 1000;

void stream(benchmark::State& state, int /*threads*/, Index width) {
  const sg::Parameters<float> params(1);
  const sg::LstmCell cell(params, width, width);
  const sg::Tensor<float> x = normal({1, width}, 1);
  auto h = sg::Tensor<float>::zeros({1, width});
  auto c = h;
  sg::Pinned step =
      sg::compile([&](Real in, sg::LstmState<float> before) { return cell(in, before); }).pin(x, std::tie(h, c));
  for ([[maybe_unused]] auto iteration : state) {
    for (int i = 0; i < kStreamSteps; ++i) step({x, h, c}, {h, c});
  }
}

/// One sample through an LSTM cell, written by hand in Eigen.
void stream_in_eigen(benchmark::State& state, int /*threads*/, Index width) {
  const Eigen::MatrixXf weight = Eigen::MatrixXf::Random(4 * width, 2 * width) / std::sqrt(width);
  const Eigen::VectorXf bias = Eigen::VectorXf::Random(4 * width);
  Eigen::VectorXf both = Eigen::VectorXf::Random(2 * width);
  Eigen::VectorXf scores(4 * width);
  Eigen::ArrayXf c = Eigen::ArrayXf::Zero(width);
  const auto gate = [&](int i) { return scores.segment(i * width, width).array(); };
  for ([[maybe_unused]] auto iteration : state) {
    for (int i = 0; i < kStreamSteps; ++i) {
      scores = bias;
      scores.noalias() += weight * both;
      c = gate(1).logistic() * c + gate(0).logistic() * gate(2).tanh();
      both.tail(width) = gate(3).logistic() * c.tanh();
    }
    benchmark::DoNotOptimize(both.data());
  }
}

/// Three causal convolutions and an LSTM, of 300,000 parameters, a frame at a time.
void frames(benchmark::State& state, int /*threads*/) {
  constexpr Index kBands = 64;
  constexpr Index kWidth = 128;
  const sg::Parameters<float> params(1);
  std::vector<sg::StatefulConv1d<float>> convolutions;
  for (int i = 0; i < 3; ++i) {
    const auto own = params / std::to_string(i);
    convolutions.emplace_back(own, sg::Conv1d(own, i == 0 ? kBands : kWidth, kWidth, i == 0 ? 7 : 3, {.causal = true}),
                              1);
  }
  const sg::Stateful lstm(params / "lstm", sg::Lstm(params / "lstm", kWidth, kWidth), 1);
  const sg::Linear head(params / "head", kWidth, kBands);
  const sg::Tensor<float> frame = normal({1, 1, kBands}, 1);
  sg::Tensor<float> gains = frame;
  sg::Pinned step = sg::compile([&](Real x) {
                      for (const auto& convolution : convolutions) x = sg::relu(convolution(x));
                      return sg::sigmoid(head(lstm(x).outputs));
                    }).pin(frame);
  std::vector<double> times;
  for ([[maybe_unused]] auto iteration : state) {
    for (int i = 0; i < kStreamSteps; ++i) {
      const auto start = std::chrono::steady_clock::now();
      step({frame}, {gains});
      times.push_back(std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count());
    }
  }
  std::sort(times.begin(), times.end());
  state.counters = {{"p50_us", times[times.size() / 2]}, {"p99.9_us", times[times.size() * 999 / 1000]}};
}

[[maybe_unused]] const bool registered = [] {
  for (const auto& [name, rows, width] :
       {std::tuple{"generate_1", 1, 192}, {"generate_8", 8, 192}, {"generate_large", 1, 720}}) {
    add(std::string("step/") + name, generate, rows, width);
    add_in(sg::Precision::bf16_weights(), std::string("bf16/") + name, generate, rows, width);
    add_in(sg::Precision::int8_weights(), std::string("int8_weights/") + name, generate, rows, width);
    add_in(sg::Precision::int8(), std::string("int8/") + name, generate, rows, width);
  }
  for (const Index width : {32, 256}) {
    add("step/stream_" + std::to_string(width), stream, width);
    add("eigen/stream_" + std::to_string(width), stream_in_eigen, width);
  }
  add("step/frames", frames);
  return true;
}();

}  // namespace
}  // namespace bench::inference
