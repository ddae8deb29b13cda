// Makes Bahdanau (additive) attention fast: one decoder, written in three ways that give the same loss.

#include <chrono>
#include <cstdio>
#include <skipgrad/skipgrad.hpp>

namespace sg = skipgrad;

int main() {
  using Real = sg::Var<float>;
  using Flags = sg::Var<bool>;
  sg::Parameters<float> params(/*seed=*/1);
  sg::BahdanauAttention attention(params / "attention", /*query_size=*/64, /*memory_size=*/64, /*hidden_size=*/64);
  sg::GruCell cell(params / "cell", 64, 64);
  // These layers share the weights of `attention`, so that attention written from basic ops gives its results.
  sg::Linear query(params.at("attention.query.weight"));
  sg::Linear key(params.at("attention.key.weight"), params.at("attention.key.bias"));
  sg::Linear score(params.at("attention.score.weight"));

  // Runs the decoder for 20 steps. `attend` turns its state, [rows, 64], into a context, [rows, 64].
  const auto decode = [&](Real target, const std::function<Real(Real)>& attend) {
    const auto body = [&](sg::GruState<float> state) {
      state = cell(attend(state.h), state);
      return std::pair{state, state.h};
    };
    return sg::mse_loss(sg::scan(cell.initial_state({32}), 20, body).first.h, target);
  };

  // encoded: [rows, positions, 64]. live: [rows, positions].
  const auto padded = [&](Real encoded, Flags live, Real target) {
    return decode(target, [&](Real h) {
      const Real scores = score(sg::tanh(key(encoded) + sg::unsqueeze(query(h), 1)));
      return sg::sum(sg::softmax(scores - 1e9 * sg::cast<float>(sg::unsqueeze(!live, 2)), 1) * encoded, 1);
    });
  };
  const auto masked = [&](Real encoded, Flags live, Real target) {
    encoded = sg::masked(encoded, live);
    return decode(target, [&](Real h) {
      const Real scores = score(sg::tanh(key(encoded) + sg::unsqueeze(query(h), 1)));
      return sg::sum(sg::softmax(scores, 1) * encoded, 1);
    });
  };
  const auto layer = [&](Real encoded, Flags live, Real target) {
    const auto memory = attention.prepare(sg::masked(encoded, live));
    return decode(target, [&](Real h) { return attention(h, memory).context; });
  };

  sg::Random random(1);
  const auto encoded = sg::randn({32, 60, 64}, random);
  const auto target = sg::randn({32, 64}, random);
  std::vector<int> lengths(32, 60);  // one long sentence, and the others of 5 to 35 words
  for (int row = 1; row < 32; ++row) lengths[row] = 4 + row;
  const auto live = sg::mask_from_lengths(lengths, 60);

  std::printf("attention             loss   MFLOP   MB moved      ms\n");
  const auto report = [&](const char* name, const std::function<Real(Real, Flags, Real)>& loss_of) {
    const auto step = sg::compile([&](Real x, Flags flags, Real y) { return loss_of(x, flags, y); }, {.threads = 1});
    const float loss = step.backward(encoded, live, target).item();  // the first call also compiles
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < 10; ++i) step.backward(encoded, live, target);
    const std::chrono::duration<double, std::milli> time = (std::chrono::steady_clock::now() - start) / 10;
    const sg::Stats stats = step.stats();
    std::printf("%-18s %7.4f %7.1f %10.0f %7.2f\n", name, loss, 1e-6 * stats.flops, 1e-6 * stats.bytes, time.count());
  };
  report("by hand, padded", padded);
  report("by hand, masked", masked);
  report("BahdanauAttention", layer);
  return 0;
}
