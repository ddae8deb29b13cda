#pragma once

#include "trajectory/evaluate.hpp"

namespace example::trajectory {

struct Dataset {
  std::string name;
  std::vector<Recording> train;
  std::vector<Recording> validation;
  std::vector<Recording> test;

  void add_for_training(const Recording& recording) {
    auto [early, late] = split_in_time(recording);
    train.push_back(std::move(early));
    validation.push_back(std::move(late));
  }
};

inline void train(const Forecaster& forecaster, const Dataset& data, int epochs, std::uint64_t seed, int threads) {
  constexpr double kLearningRate = 3e-3;
  const Window window = forecaster.settings.window;
  const std::vector<Scene> scenes = scenes_of(data.train, window, can_train_on);
  const std::vector<Scene> validation = scenes_of(data.validation, window, is_complete);
  const std::vector<Group> all_groups = groups_of(scenes, window, can_train_on);
  if (all_groups.empty()) throw std::runtime_error("nobody in the training data is seen at three frames close together");
  const Index batches = (std::ssize(all_groups) + kScenesPerBatch - 1) / kScenesPerBatch;

  sg::Adam adam(forecaster.params, {.learning_rate = kLearningRate});
  adam.set_threads(threads);
  adam.set_schedule(sg::cosine_schedule(batches * epochs));
  const Stopwatch clock;
  for (int epoch = 0; epoch < epochs; ++epoch) {
    sg::Random random(seed, epoch);
    std::vector<Group> groups = all_groups;
    random.shuffle(groups);
    double loss = 0;
    for (Index first = 0; first < std::ssize(groups); first += kScenesPerBatch) {
      const auto part = std::span(groups).subspan(first, std::min(kScenesPerBatch, std::ssize(groups) - first));
      loss += forecaster.learn(Batch(part, forecaster.settings, &random)) / static_cast<double>(batches);
      adam.step();
    }
    const Score score = evaluate(forecaster, validation);
    progress(format("%s epoch %d/%d  loss %.3f  validation ADE/FDE %.3f/%.3f  %.0f s", data.name.c_str(), epoch + 1, epochs, loss, score.model.ade, score.model.fde, clock.seconds()));
  }
}

}  // namespace example::trajectory
