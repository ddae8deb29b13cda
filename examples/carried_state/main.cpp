// Carries an LSTM's state between batches: truncated backpropagation through time.

#include <cstdio>
#include <skipgrad/skipgrad.hpp>

namespace sg = skipgrad;

int main() {
  // 32 long streams of noise. The task is to repeat the input of two steps before.
  sg::Random random(1);
  const auto noise = sg::randn({32, 4002, 1}, random);
  const auto inputs = sg::slice(noise, 1, 2);
  const auto targets = sg::slice(noise, 1, 0, -2);

  for (const bool carry : {false, true}) {
    sg::Parameters<float> params(/*seed=*/1);
    sg::Stateful lstm(params / "lstm", sg::Lstm(params / "lstm", 1, 16), /*streams=*/32);
    sg::Linear head(params / "head", 16, 1);

    // x and y: [32, 8, 1]. A row starts from zeros where `reset`, of [32], is true.
    const auto step = sg::compile([&](sg::Var<float> x, sg::Var<float> y, sg::Var<bool> reset) {
      return sg::mse_loss(head(lstm(x, {.reset = reset}).outputs), y);
    });

    sg::Adam optimizer(params, {.learning_rate = 2e-2});
    const auto reset = sg::Tensor<bool>::full({32}, !carry);
    double recent_loss = 0;
    for (int first = 0; first < 4000; first += 8) {  // each batch is the next 8 steps of every stream
      const auto x = sg::slice(inputs, 1, first, first + 8);
      const auto y = sg::slice(targets, 1, first, first + 8);
      const float loss = step.backward(x, y, reset).item();
      optimizer.step();
      if (first >= 3200) recent_loss += loss / 100;  // the mean of the last 100 batches
    }
    std::printf("state %s: loss %.2f\n", carry ? "carried between batches" : "reset at every batch", recent_loss);
  }
  return 0;
}
