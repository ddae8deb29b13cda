#pragma once

#include "trajectory/evaluate.hpp"
#include "trajectory/plots.hpp"

namespace example::trajectory {

struct Dataset {
  std::string name;
  std::vector<Recording> train;
  std::vector<Recording> validation;
  std::vector<Recording> test;

  /// The last fifth validates: of a file's scenes, if it has five, and else of each scene's time.
  void add_for_training(const Recording& recording) {
    if (recording.scenes >= 5)
      return (5 * recording.scene < 4 * recording.scenes ? train : validation).push_back(recording);
    auto [early, late] = split_in_time(recording);
    train.push_back(std::move(early));
    validation.push_back(std::move(late));
  }
};

/// Keeps in its folder the best checkpoint, the last one, the metrics and the learning curve.
class Training {
 public:
  Training(const Forecaster& forecaster, const Dataset& data, fs::path out, std::string unit, std::uint64_t seed,
           int threads)
      : forecaster_(forecaster),
        data_(data),
        out_(std::move(out)),
        unit_(std::move(unit)),
        seed_(seed),
        adam_(forecaster.params, {.learning_rate = 3e-3, .weight_decay = 0.05}) {
    adam_.set_threads(threads);
  }

  static fs::path best_in(const fs::path& out) { return out / "best.safetensors"; }
  static fs::path last_in(const fs::path& out) { return out / "last.safetensors"; }

  void start_afresh() const {
    keep_previous(best_in(out_));
    keep_previous(last_in(out_));
  }

  void resume() {
    const sg::Metadata metadata = sg::load(last_in(out_), forecaster_.params, adam_);
    seed_ = stored<std::uint64_t>(metadata, "seed");
    for (const auto& row : nlohmann::json::parse(stored_text(metadata, "history"))) {
      const auto number = [&](int i) {
        return i >= std::ssize(row) || row.at(i).is_null() ? NAN : row.at(i).get<double>();
      };
      history_.push_back({number(0), number(1), number(2), number(3), number(4)});
    }
    progress(format("Resuming after epoch %zu.", history_.size()));
  }

  /// Trains up to `epochs` in all, and leaves the model with the weights that were best on validation.
  void run(Index epochs) {
    const Window window = forecaster_.settings.window;
    const std::vector<Scene> scenes = scenes_of(data_.train, window, can_train_on);
    const std::vector<Scene> validation = scenes_of(data_.validation, window, is_complete);
    const std::vector<Group> groups = groups_of(scenes, window, can_train_on);
    if (groups.empty()) throw std::runtime_error("nobody in the training data is seen at three frames close together");
    if (validation.empty())
      warn("no complete window validates, so the last epoch is kept. Name longer files with --val");
    adam_.set_schedule(sg::cosine_schedule(std::max<Index>(1, epochs) * batches_in(groups)));
    const Stopwatch clock;
    while (std::ssize(history_) < epochs) {
      const double loss = run_epoch(groups);
      const Score score = evaluate(forecaster_, validation);
      history_.push_back({loss, score.model.ade, score.model.fde, score.best.ade, score.best.fde});
      save();
      const std::string best = has_modes() ? ", best mode " + score.best.text() : "";
      const std::string errors = validation.empty() ? "" : "  validation ADE/FDE " + score.model.text() + best;
      progress(format("%s epoch %zu/%" PRId64 "  loss %.3g%s  %.0f s", data_.name.c_str(), history_.size(), epochs,
                      loss, errors.c_str(), clock.seconds()));
    }
    sg::load(best_in(out_), forecaster_.params);
  }

 private:
  bool has_modes() const { return forecaster_.settings.modes > 0; }

  static Index batches_in(const std::vector<Group>& groups) {
    return (std::ssize(groups) + kScenesPerBatch - 1) / kScenesPerBatch;
  }

  double run_epoch(std::vector<Group> groups) {
    sg::Random random(seed_, history_.size());
    random.shuffle(groups);
    double total = 0;
    Stopwatch silence;
    for (Index first = 0; first < std::ssize(groups); first += kScenesPerBatch) {
      total += forecaster_.learn(
          Batch(std::span(groups).subspan(first, std::min(kScenesPerBatch, std::ssize(groups) - first)),
                forecaster_.settings, &random));
      adam_.step();
      if (silence.seconds() < 10) continue;
      progress(format("%s epoch %zu  batch %" PRId64 "/%" PRId64, data_.name.c_str(), history_.size() + 1,
                      first / kScenesPerBatch + 1, batches_in(groups)));
      silence = {};
    }
    return total / static_cast<double>(batches_in(groups));
  }

  void save() const {
    fs::create_directories(out_);
    const sg::Metadata design = forecaster_.settings.metadata();
    // With nothing to validate on, the errors are NaN and the latest is kept.
    const auto error = [&](const EpochMetrics& metrics) {
      return metrics[1] + (has_modes() ? metrics[3] + metrics[4] : 0);
    };
    const bool beaten =
        std::ranges::any_of(history_, [&](const EpochMetrics& other) { return error(other) < error(history_.back()); });
    if (!beaten) sg::save(best_in(out_), forecaster_.params, design);
    sg::save(last_in(out_), forecaster_.params, adam_, design,
             sg::Metadata{{"seed", std::to_string(seed_)}, {"history", nlohmann::json(history_).dump()}});
    std::string csv = "epoch,training_distance,validation_ade,validation_fde";
    csv += has_modes() ? ",validation_best_of_k_ade,validation_best_of_k_fde\n" : "\n";
    for (std::size_t epoch = 0; epoch < history_.size(); ++epoch) {
      csv += std::to_string(epoch + 1);
      for (const double metric : std::span(history_[epoch]).first(has_modes() ? 5 : 3))
        csv += std::isnan(metric) ? "," : format(",%.6g", metric);
      csv += '\n';
    }
    write_file(out_ / "metrics.csv", csv);
    write_file(out_ / "learning_curve.svg", draw_learning_curve(history_, unit_));
  }

  const Forecaster& forecaster_;
  const Dataset& data_;
  fs::path out_;
  std::string unit_;
  std::uint64_t seed_;
  sg::AdamW adam_;
  std::vector<EpochMetrics> history_;
};

}  // namespace example::trajectory
