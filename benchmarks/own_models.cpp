// Models that a researcher writes from layers and basic ops. Each labels the steps of ragged sequences.

#include "harness.hpp"

namespace bench::own_models {
namespace {

constexpr Index kClasses = 17;

/// Residual blocks of a causal depthwise convolution, a causal dilated one and SiLU.
struct Convolution {
  static constexpr Ragged kBatch{24, 400, 2};
  static constexpr Index kWidth = 96;
  std::vector<std::array<sg::Conv1d<float>, 2>> blocks;

  explicit Convolution(const sg::Parameters<float>& params) {
    for (int i = 0; i < 4; ++i) {
      blocks.push_back(
          {sg::Conv1d(params / "each" / std::to_string(i), kWidth, kWidth, 9, {.groups = kWidth, .causal = true}),
           sg::Conv1d(params / "mixing" / std::to_string(i), kWidth, kWidth, 3, {.dilation = 1 << i, .causal = true})});
    }
  }

  Real operator()(Real x) const {
    for (const auto& [each, mixing] : blocks) x += sg::silu(mixing(each(x)));
    return x;
  }
};

/// A selective diagonal state-space layer.
struct StateSpace {
  static constexpr Ragged kBatch{12, 384, 1};
  static constexpr Index kWidth = 96;
  static constexpr Index kState = 16;
  sg::Parameters<float> params;
  sg::Linear<float> rate{params / "rate", kWidth, kWidth};
  sg::Linear<float> select{params / "select", kWidth, 2 * kState};
  sg::Parameter<float> decay = params.add_normal("decay", {kWidth, kState});

  Real operator()(const Real& x) const {
    const Real dt = sg::softplus(rate(x));
    const auto selected = sg::chunk(select(x), 2, -1);
    const Real a = -sg::exp(decay);
    const auto advance = [&](const Real& h, const std::array<Real, 4>& step) {
      const auto& [t, u, write, read] = step;
      const Real next = sg::exp(sg::unsqueeze(t, 2) * a) * h + sg::unsqueeze(u, 2) * sg::unsqueeze(write, 1);
      return std::pair{next, sg::sum(next * sg::unsqueeze(read, 1), 2)};
    };
    return sg::scan(sg::zeros<float>({kBatch.rows, kWidth, kState}), std::array{dt, dt * x, selected[0], selected[1]},
                    advance)
        .second;
  }
};

/// The top two of eight experts.
struct Experts {
  static constexpr Ragged kBatch{48, 96, 1};
  static constexpr Index kWidth = 192;
  static constexpr int kExperts = 8;
  sg::Linear<float> router;
  std::vector<std::array<sg::Linear<float>, 2>> experts;

  explicit Experts(const sg::Parameters<float>& params) : router(params / "router", kWidth, kExperts) {
    for (int i = 0; i < kExperts; ++i)
      experts.push_back({sg::Linear(params / "widen" / std::to_string(i), kWidth, 384),
                         sg::Linear(params / "narrow" / std::to_string(i), 384, kWidth)});
  }

  Real operator()(const Real& x) const {
    const auto [scores, chosen] = sg::topk(router(x), 2);
    const Real weights = sg::softmax(scores);
    Real total = x;
    for (int i = 0; i < kExperts; ++i) {
      const Flags is_chosen = chosen == i;
      const Real weight = sg::sum(sg::where(is_chosen, weights, 0), -1, true);
      total =
          sg::gated(sg::any(is_chosen, -1), std::pair{total, x}, [&](const std::pair<Real, Real>& kept) {
            return std::pair{kept.first + weight * experts[i][1](sg::relu(experts[i][0](kept.second))), kept.second};
          }).first;
    }
    return total;
  }
};

template <class Model>
void run(benchmark::State& state, int threads, bool masked) {
  const sg::Shape steps{Model::kBatch.rows, Model::kBatch.steps};
  const sg::Parameters<float> params(1);
  const Model model{params};
  const sg::Linear head(params / "head", Model::kWidth, kClasses);
  const auto loss = [&](Real x, Flags live, Ids labels) {
    return sg::cross_entropy(head(model(masked ? sg::masked(x, live) : x)), labels);
  };
  sg::Adam adam(params);
  time_steps(state, sg::compile(loss, options(threads)), adam, threads, normal(steps + sg::Shape{Model::kWidth}, 1),
             Model::kBatch.live(), ids(steps, kClasses, 2));
}

[[maybe_unused]] const bool registered = [] {
  for (const bool masked : {true, false}) {
    const std::string kind = masked ? "step/" : "unmasked/";
    add(kind + "convolution", run<Convolution>, masked);
    add(kind + "state_space", run<StateSpace>, masked);
    add(kind + "experts", run<Experts>, masked);
  }
  return true;
}();

}  // namespace
}  // namespace bench::own_models
