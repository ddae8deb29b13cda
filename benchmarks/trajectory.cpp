// An LSTM encoder over 8 steps, and an LSTM decoder fed its own prediction for 12. Only the loss is given the mask.

#include "harness.hpp"

namespace bench::trajectory {
namespace {

constexpr Index kObserved = 8;
constexpr Index kPredicted = 12;

struct Sizes {
  Index rows = 256;
  int live_percent = 100;
  Index embedding = 64;
  Index hidden = 128;
};

struct Model {
  Sizes sizes;
  sg::Parameters<float> params{1};
  sg::Linear<float> embed_past{params / "embed_past", 2, sizes.embedding};
  sg::Linear<float> embed_next{params / "embed_next", 2, sizes.embedding};
  sg::Lstm<float> encoder{params / "encoder", sizes.embedding, sizes.hidden};
  sg::LstmCell<float> decoder{params / "decoder", sizes.embedding, sizes.hidden};
  sg::Linear<float> head{params / "head", sizes.hidden, 2};

  sg::Tensor<float> past = normal({sizes.rows, kObserved, 2}, 1);
  sg::Tensor<float> future = normal({sizes.rows, kPredicted, 2}, 2);

  sg::Tensor<bool> live() const {
    auto mask = sg::Tensor<bool>::empty({sizes.rows});
    for (Index row = 0; row < sizes.rows; ++row) mask(row) = row * 37 % 100 < sizes.live_percent;
    return mask;
  }

  Real operator()(const Real& observed) const {
    const auto start = std::pair{encoder(sg::relu(embed_past(observed))).last[0], sg::select(observed, 1, -1)};
    const auto advance = [&](const auto& carry) {
      const sg::LstmState<float> state = decoder(sg::relu(embed_next(carry.second)), carry.first);
      const Real position = head(state.h);
      return std::pair{std::pair{state, position}, position};
    };
    return sg::scan(start, kPredicted, advance).second;
  }
};

void masked(benchmark::State& state, int threads, const Sizes& sizes) {
  const Model model{sizes};
  const auto step = sg::compile(
      [&](Real past, Real future, Flags live) { return sg::mse_loss(model(past), future, live); }, options(threads));
  sg::Adam adam(model.params);
  time_steps(state, step, adam, threads, model.past, model.future, model.live());
}

void unmasked(benchmark::State& state, int threads, const Sizes& sizes) {
  const Model model{sizes};
  const auto step =
      sg::compile([&](Real past, Real future) { return sg::mse_loss(model(past), future); }, options(threads));
  sg::Adam adam(model.params);
  time_steps(state, step, adam, threads, model.past, model.future);
}

/// The backward pass's time with 10% of the rows open, as a share of that with all. With every gate closed, a call
/// is the forward pass alone, storing what it always stores.
void gated_gradient(benchmark::State& state, int threads) {
  const Model model{{.live_percent = 10}};
  const auto step = sg::compile(
      [&](Real past, Real future, Flags open) { return sg::mse_loss(sg::gate_gradient(model(past), open), future); },
      options(threads));
  const std::array gates{sg::Tensor<bool>::zeros({model.sizes.rows}), model.live(),
                         sg::Tensor<bool>::ones({model.sizes.rows})};
  std::array<double, 3> best{HUGE_VAL, HUGE_VAL, HUGE_VAL};
  time(state, step, [&] {
    for (std::size_t i = 0; i < gates.size(); ++i)
      best[i] = std::min(best[i], milliseconds([&] { step.backward(model.past, model.future, gates[i]); }));
  });
  state.counters = {{"forward_ms", best[0]},
                    {"backward_ms", best[2] - best[0]},
                    {"share", (best[1] - best[0]) / (best[2] - best[0])}};
}

/// A pinned forward plan of the small model, while each of its rows comes and goes.
void latency(benchmark::State& state) {
  const Model model{{10, 40, 16, 32}};
  sg::Tensor<bool> live = model.live();
  sg::Tensor<float> paths = model.future;
  sg::Pinned predict =
      sg::compile([&](Real past, Flags present) { return sg::masked(model(past), present); }).pin(model.past, live);
  sg::Random random(1);
  std::vector<double> times;
  times.reserve(state.max_iterations);
  for ([[maybe_unused]] auto iteration : state) {
    live(random.below(live.size())) = random.below(2) == 0;
    times.push_back(1e3 * milliseconds([&] { predict({model.past, live}, {paths}); }));
  }
  std::sort(times.begin(), times.end());
  state.counters = {
      {"p50_us", times[times.size() / 2]}, {"p99.9_us", times[times.size() * 999 / 1000]}, {"max_us", times.back()}};
}

[[maybe_unused]] const bool registered = [] {
  add("gate_gradient/trajectory", gated_gradient);
  benchmark::RegisterBenchmark("latency/small", latency)->Iterations(50000)->Unit(benchmark::kMicrosecond);
  const std::vector<std::pair<std::string, Sizes>> workloads{{"trajectory_100", {}},
                                                             {"trajectory_40", {.live_percent = 40}},
                                                             {"trajectory_10", {.live_percent = 10}},
                                                             {"small", {10, 40, 16, 32}}};
  for (const auto& [name, sizes] : workloads) {
    add("step/" + name, masked, sizes);
    add("unmasked/" + name, unmasked, sizes);
  }
  return true;
}();

}  // namespace
}  // namespace bench::trajectory
