// A checkpoint gives each group of parameters its own learning rate back, and each mode its state.

#include <skipgrad/io.hpp>

#include "support/support.hpp"

namespace groups {

struct Run {
  sg::Parameters<float> params{1};
  sg::StatefulConv1d<float> conv{params / "conv", sg::Conv1d<float>(params / "conv", 1, 1, 2, {.causal = true}), 1};
  sg::Sgd sgd{params};

  explicit Run(const std::vector<std::pair<std::string, double>>& rates) {
    for (const auto& [name, rate] : rates) sgd.add_group(params / name, {.learning_rate = rate});
  }
};

TEST_CASE("learning rates follow their parameters into groups of another order", "[checkpoint]") {
  const ScratchFolder folder;
  const Run saved({{"conv.weight", 0.5}, {"conv.bias", 0.25}});
  sg::save(folder / "run", saved.params, saved.sgd);
  Run swapped({{"conv.bias", 1}, {"conv.weight", 2}});
  sg::load(folder / "run", swapped.params, swapped.sgd);
  CHECK(swapped.sgd.learning_rate(1) == 0.25);
  CHECK(swapped.sgd.learning_rate(2) == 0.5);
  Run merged({{"conv.bias", 1}, {"conv", 2}});
  CHECK_THROWS_WITH(sg::load(folder / "run", merged.params, merged.sgd), mentions("different learning rates"));
}

TEST_CASE("a checkpoint that names no groups, and has one past for both modes, opens whole", "[checkpoint]") {
  Run run({{"conv.bias", 0.25}, {"conv.weight", 0.5}});
  sg::load(FIXTURES "/checkpoint_v1_checksum.safetensors", run.params, run.sgd);
  CHECK(run.sgd.learning_rate(1) == 0.25);
  const auto f = sg::compile([&](Float x) { return run.conv(x); });
  for (const sg::Mode mode : {sg::Mode::training, sg::Mode::evaluation})
    CHECK(f({.mode = mode}, Floats::ones({1, 1, 1})).item() == 17);
}

TEST_CASE("a checkpoint with named groups, a past for each mode and a checksum for each tensor opens whole",
          "[checkpoint]") {
  Run run({{"conv.bias", 1}, {"conv.weight", 1}});
  sg::load(FIXTURES "/checkpoint_v1_tensor_checksums.safetensors", run.params, run.sgd);
  CHECK(run.sgd.learning_rate(1) == 0.25);
  CHECK(run.sgd.learning_rate(2) == 0.5);
  // The weights are 2 and the bias 1. The past is 3 in training, and 5 in evaluation.
  const auto f = sg::compile([&](Float x) { return run.conv(x); });
  CHECK(f({.mode = sg::Mode::training}, Floats::ones({1, 1, 1})).item() == 9);
  CHECK(f({.mode = sg::Mode::evaluation}, Floats::ones({1, 1, 1})).item() == 13);
}

}  // namespace groups
