#include <skipgrad/io.hpp>

#include "support/support.hpp"

namespace own_optimizers {
namespace {

struct Valley {
  sg::Parameters<double> params;
  sg::Parameter<double> x = params.add("x", Doubles({4}, {-1.2, 1, -1.2, 1}));
  sg::Parameter<double> unused = params.add("unused", Doubles::ones({1}));

  /// Rosenbrock's function, which is least where every entry is 1.
  auto loss() const {
    return sg::compile([x = x] {
      const Real before = sg::slice(x, 0, 0, 3);
      return sg::sum(100 * sg::square(sg::slice(x, 0, 1) - sg::square(before)) + sg::square(1 - before));
    });
  }
};

class Momentum : public sg::CustomOptimizer<double> {
 public:
  explicit Momentum(const sg::Parameters<double>& params) : CustomOptimizer("Momentum", params, 1e-4, {"velocity"}) {}

  void update(const sg::ParameterStep<double>& step) const override {
    for (std::size_t i = 0; i < step.value.size(); ++i) {
      step.moments[0][i] = 0.9 * step.moments[0][i] + step.grad[i];
      step.value[i] -= step.learning_rate * step.moments[0][i];
    }
  }
};

}  // namespace

TEST_CASE("an optimizer of one's own follows its rule and its schedule, and resumes", "[optimizers]") {
  const auto train = [](const Valley& model, sg::Optimizer& optimizer, int steps) {
    optimizer.set_schedule(sg::step_schedule(2, 0.5));
    const auto loss = model.loss();
    for (int i = 0; i < steps; ++i) {
      loss.backward();
      optimizer.step();
    }
  };
  const Valley expected;
  sg::Sgd sgd(expected.params, {.learning_rate = 1e-4, .momentum = 0.9});
  train(expected, sgd, 6);

  const ScratchFolder folder;
  const Valley first;
  Momentum before(first.params);
  train(first, before, 3);
  sg::save(folder / "saved", first.params, before);
  const Valley second;
  Momentum after(second.params);
  sg::load(folder / "saved", second.params, after);
  train(second, after, 3);
  check_close(all_values(second.params), all_values(expected.params), 1e-14);
  CHECK_THROWS_WITH(sg::load(folder / "saved", second.params, sgd), mentions("Momentum in the file"));
}

TEST_CASE("L-BFGS finds the floor of a curved valley, and resumes to the same bits", "[optimizers][lbfgs]") {
  const auto train = [](const Valley& model, sg::Lbfgs<double>& lbfgs, int steps) {
    const auto loss = model.loss();
    int evaluations = 0;
    for (int i = 0; i < steps; ++i) {
      lbfgs.step([&] {
        ++evaluations;
        return loss.backward().item();
      });
    }
    return evaluations;
  };
  const sg::LbfgsOptions options{.max_iter = 10, .history_size = 7, .tolerance_change = 1e-14};
  const Valley straight;
  sg::Lbfgs whole(straight.params, options);
  CHECK(train(straight, whole, 8) < 130);
  check_close(all_values(straight.params), {1, 1, 1, 1, 1}, 1e-6);
  CHECK(!straight.x.grad());

  const ScratchFolder folder;
  const Valley first;
  sg::Lbfgs before(first.params, first.params / "lbfgs", options);
  train(first, before, 2);
  sg::save(folder / "saved", first.params);
  const Valley second;
  sg::Lbfgs after(second.params, second.params / "lbfgs", options);
  sg::load(folder / "saved", second.params);
  train(second, after, 6);
  CHECK(all_values(second.params) == all_values(straight.params));
}

TEST_CASE("L-BFGS steps back from an indefinite matrix, and reports a start that it cannot use",
          "[optimizers][lbfgs]") {
  const sg::Parameters<double> params;
  const auto variance = params.add("variance", Doubles::full({1, 1}, 0.5));
  const auto loss = sg::compile([&] { return sg::sum(2 * sg::log(sg::cholesky(variance)) + 0.1 / variance); });
  sg::Lbfgs lbfgs(params);
  lbfgs.step([&] { return loss.backward().item(); });
  check_close(variance.value(), {0.1}, 1e-5);
  CHECK_THROWS_WITH(lbfgs.step([&] { return loss().item(); }), mentions("must call backward"));
  variance.assign(Doubles::full({1, 1}, -1));
  CHECK_THROWS_WITH(lbfgs.step([&] { return loss.backward().item(); }), mentions("not positive definite"));
}

TEST_CASE("initial weights are orthogonal, or have Xavier's variance", "[layers]") {
  sg::Random random(1);
  for (const Shape& shape : {Shape{7, 3}, Shape{3, 2, 4}}) {
    const Doubles gram = sg::compile([&](Real weight) {
      const Real matrix = sg::reshape(weight, {shape[0], -1});
      return shape[0] == 7 ? sg::matmul(sg::transpose(matrix), matrix) : sg::matmul(matrix, sg::transpose(matrix));
    })(sg::orthogonal<double>(shape, random, 2));
    check_close(gram, {4, 0, 0, 0, 4, 0, 0, 0, 4});
  }
  for (const Doubles& weight :
       {sg::xavier_uniform<double>({60, 40, 5}, random, 2), sg::xavier_normal<double>({60, 40, 5}, random, 2)})
    check_close(sg::mean(weight * weight) * 500, {8}, 0.04);
}

TEST_CASE("a bucket pads features as it pads ids", "[buckets]") {
  const std::vector<Floats> examples{Floats({2, 2}, {1, 2, 3, 4}), Floats({1, 2}, {5, 6})};
  const sg::BucketBatch batch{.rows = 3, .steps = {2}, .examples = {1, 0}};
  const auto [values, live] = batch.pad(0, {2}, [&](Index i) -> const Floats& { return examples[i]; });
  CHECK(values == Floats({3, 2, 2}, {5, 6, 0, 0, 1, 2, 3, 4, 0, 0, 0, 0}));
  CHECK(live == mask_from({"10", "11", "00"}));
  CHECK_THROWS_WITH(batch.pad(0, {3}, [&](Index i) { return examples[i]; }), mentions("each step needs [3]"));
}

}  // namespace own_optimizers
