#pragma once

#include "seq2seq/score.hpp"

namespace example::seq2seq {

class Trainer {
 public:
  Trainer(const Translator& translator, const std::vector<Pair>& pairs, Team& team, fs::path checkpoint,
          std::uint64_t seed, int threads)
      : translator_(translator),
        team_(team),
        checkpoint_(std::move(checkpoint)),
        position_{seed},
        adam_(translator.params, {.weight_decay = 0.05}),
        step_(
            [&model = translator.model](Ids source, Flags source_live, Ids target, Flags target_live) {
              // The decoder reads the end token first, and then each target in turn.
              const Ids previous = sg::concat({sg::full({target.shape()[0], 1}, kEnd), sg::slice(target, 1, 0, -1)}, 1);
              const Real scores =
                  model.follow(sg::masked(source, source_live), sg::masked(previous, target_live)).first;
              return sg::cross_entropy(scores, target, {.label_smoothing = 0.05});
            },
            {.threads = threads}) {
    adam_.set_threads(threads);
    for (const Pair& pair : pairs) {
      sources_.push_back(translator.languages.source.ids(pair.source));
      targets_.emplace_back(translator.languages.target.ids(pair.target)).push_back(kEnd);
      lengths_.push_back({static_cast<int>(sources_.back().size()), static_cast<int>(targets_.back().size())});
    }
  }

  Index plans() const { return step_.stats().plans; }

  /// Only the first rank needs the file.
  void start(bool resume) {
    if (resume && is_first()) {
      const sg::Metadata wanted = translator_.languages.metadata();
      if (!std::ranges::includes(sg::load_metadata(checkpoint_), wanted))
        reject(checkpoint_, 0, "was trained on other data, or with other tokens");
      position_ = Position::from(sg::load(checkpoint_, translator_.params, adam_));
      progress(format("Resuming at epoch %" PRId64 ", batch %" PRId64 ".", position_.epoch + 1, position_.batch));
    }
    sg::Metadata position = position_.metadata();
    for (auto& entry : position) entry.second = team_.from_first(entry.second);
    position_ = Position::from(position);
    team_.share(translator_.params, adam_);
  }

  void train(Index epochs, const std::vector<Pair>& dev) {
    const sg::Buckets buckets = make_buckets();
    while (position_.epoch < epochs) {
      const Stopwatch clock;
      const std::vector<double> totals = team_.sum(run_epoch(buckets.epoch(position_.epoch, team_.shard()), epochs));
      std::string line = format("epoch %" PRId64 "/%" PRId64 "  loss %.3f  %.0f tokens/s", position_.epoch + 1, epochs,
                                totals[0] / totals[1], totals[1] / clock.seconds());
      position_ = {position_.seed, position_.epoch + 1, 0};
      save();
      if (!dev.empty()) line += format("  dev word error %.1f%%", 100 * score(translator_, dev, team_).word_error);
      if (is_first()) progress(line);
    }
  }

 private:
  bool is_first() const { return team_.shard().rank == 0; }

  /// A small data set gets small batches, so that it has enough steps; and any example fits.
  sg::Buckets make_buckets() const {
    Index total = 0;
    Index longest = 0;
    for (const sg::Lengths& lengths : lengths_) {
      total += lengths[0] + lengths[1];
      longest = std::max<Index>(longest, lengths[0] + lengths[1]);
    }
    return sg::Buckets(
        lengths_, {.max_tokens = std::max(longest, std::clamp<Index>(total / 100, 256, 2560)), .seed = position_.seed});
  }

  /// Returns the total loss and the number of target tokens. The position counts the batches of all ranks.
  std::vector<double> run_epoch(const std::vector<sg::BucketBatch>& batches, Index epochs) {
    constexpr double kLearningRate = 4e-3;
    constexpr double kSecondsBetweenSaves = 30;
    const Index steps = epochs * std::ssize(batches);
    const sg::Schedule schedule = sg::warmup_schedule(steps / 50, sg::cosine_schedule(steps - steps / 50));
    std::vector<double> totals(2);
    Stopwatch since_save;
    for (Index i = position_.batch / team_.shard().ranks; i < std::ssize(batches); ++i) {
      const sg::PaddedIds source = batches[i].pad(0, [&](Index example) { return sources_[example]; });
      const sg::PaddedIds target = batches[i].pad(1, [&](Index example) { return targets_[example]; });
      const auto tokens = static_cast<double>(std::ranges::count(target.live, true));
      const auto loss = team_.accumulate(translator_.params, step_, source.ids, source.live, target.ids, target.live);
      totals[0] += tokens * loss.item();
      totals[1] += tokens;
      sg::clip_grad_norm(translator_.params, 1);
      adam_.set_learning_rate(kLearningRate * schedule(position_.epoch * std::ssize(batches) + i));
      adam_.step();
      position_.batch = (i + 1) * team_.shard().ranks;
      if (since_save.seconds() < kSecondsBetweenSaves || !is_first()) continue;
      save();
      progress(format("epoch %" PRId64 "  batch %" PRId64 "/%zu  loss %.3f", position_.epoch + 1, i + 1, batches.size(),
                      totals[0] / totals[1]));
      since_save = {};
    }
    return totals;
  }

  void save() const {
    if (!is_first()) return;
    fs::create_directories(checkpoint_.parent_path());
    sg::save(checkpoint_, translator_.params, adam_, position_.metadata(), translator_.languages.metadata());
  }

  const Translator& translator_;
  Team& team_;
  fs::path checkpoint_;
  Position position_;
  sg::AdamW adam_;
  sg::Function<std::function<Real(Ids, Flags, Ids, Flags)>> step_;
  std::vector<std::vector<int>> sources_;
  std::vector<std::vector<int>> targets_;
  std::vector<sg::Lengths> lengths_;
};

}  // namespace example::seq2seq
