// The tutorial's last program: a model in modules, which tells rising sequences from falling ones.

#include <iostream>

#include "model.hpp"

int main() {
  sg::Parameters<float> params(/*seed=*/1);
  const tutorial::Classifier model(params, /*words=*/10, /*width=*/16, /*depth=*/2, /*classes=*/2);
  for (const auto& parameter : (params / "blocks" / "1").list()) {
    std::cout << parameter.name() << ' ' << parameter.value().shape() << '\n';
  }

  const auto step = sg::compile([&](sg::Var<int> ids, sg::Var<bool> live, sg::Var<int> labels) {
    return sg::cross_entropy(model(sg::masked(ids, live)), labels);
  });
  const auto predict =
      sg::compile([&](sg::Var<int> ids, sg::Var<bool> live) { return sg::argmax(model(sg::masked(ids, live)), -1); });

  const std::vector<std::vector<int>> sentences{{1, 2, 3, 4, 5}, {5, 4, 3}, {6, 8}, {8, 6, 2, 1}};
  const auto [ids, live] = sg::pad_sequences(sentences);
  const sg::Tensor<int> labels({4}, {1, 0, 1, 0});

  sg::AdamW optimizer(params, {.learning_rate = 1e-2});
  optimizer.set_schedule(sg::warmup_schedule(5, sg::cosine_schedule(45)));
  for (int i = 0; i < 50; ++i) {
    step.backward(ids, live, labels);
    sg::clip_grad_norm(params, 1);
    optimizer.step();
  }
  std::cout << "predicted classes: " << predict(ids, live) << '\n';
  return 0;
}
