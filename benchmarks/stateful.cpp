// A two-layer character model with its state carried between steps. It has no padding.

#include "harness.hpp"

namespace bench::stateful {
namespace {

constexpr Index kCharacters = 65;
constexpr Index kEmbedding = 64;

struct Sizes {
  Index rows = 32;
  Index steps = 64;
  Index hidden = 256;
};

/// An LSTM cell as a researcher would write it.
class HandwrittenCell {
 public:
  using value_type = float;
  using State = sg::LstmState<float>;

  HandwrittenCell(const sg::Parameters<float>& params, Index in, Index hidden, const sg::CellOptions& options)
      : hidden_(hidden),
        input_weight_(params.add_uniform("input" + options.suffix, {in, 4 * hidden}, 1 / std::sqrt(hidden))),
        state_weight_(params.add_uniform("state" + options.suffix, {hidden, 4 * hidden}, 1 / std::sqrt(hidden))),
        bias_(params.add("bias" + options.suffix, sg::Tensor<float>::zeros({4 * hidden}))) {}

  State initial_state(const sg::Shape& rows) const {
    return {sg::zeros<float>(rows + sg::Shape{hidden_}), sg::zeros<float>(rows + sg::Shape{hidden_})};
  }

  State operator()(const Real& x, const State& state) const {
    const auto gates =
        sg::split(sg::matmul(x, input_weight_) + sg::matmul(state.h, state_weight_) + bias_, hidden_, -1);
    const Real c = sg::sigmoid(gates[1]) * state.c + sg::sigmoid(gates[0]) * sg::tanh(gates[2]);
    return {sg::sigmoid(gates[3]) * sg::tanh(c), c};
  }

  static Real output(const State& state) { return state.h; }

 private:
  Index hidden_;
  sg::Parameter<float> input_weight_;
  sg::Parameter<float> state_weight_;
  sg::Parameter<float> bias_;
};

template <class Cell>
void run(benchmark::State& state, int threads, const Sizes& sizes) {
  const sg::Parameters<float> params(1);
  const sg::Embedding embed(params / "embed", kCharacters, kEmbedding);
  const sg::Stateful lstm(params / "lstm",
                          sg::Recurrent<Cell>(params / "lstm", kEmbedding, sizes.hidden, {.layers = 2}), sizes.rows);
  const sg::Linear head(params / "head", sizes.hidden, kCharacters);
  const auto step = sg::compile(
      [&](Ids text, Ids next) { return sg::cross_entropy(head(lstm(embed(text)).outputs), next); }, options(threads));
  sg::Adam adam(params);
  time_steps(state, step, adam, threads, ids({sizes.rows, sizes.steps}, kCharacters, 1),
             ids({sizes.rows, sizes.steps}, kCharacters, 2));
}

[[maybe_unused]] const bool registered = [] {
  const auto built_in = run<sg::LstmCell<float>>;
  add("step/stateful", built_in, Sizes{});
  add_in(sg::Precision::bf16(), "bf16/stateful", built_in, Sizes{});
  add("unmasked/stateful", built_in, Sizes{});
  add("handwritten/stateful", run<HandwrittenCell>, Sizes{});
  add("scaling/rows_x10", built_in, Sizes{.rows = 320});
  add("scaling/steps_x10", built_in, Sizes{.steps = 640});
  for (const Index hidden : {100, 128, 200, 256, 300})
    add("hidden/" + std::to_string(hidden), built_in, Sizes{.hidden = hidden});
  return true;
}();

}  // namespace
}  // namespace bench::stateful
