#pragma once

#include "tagger/score.hpp"
#include "tagger/tagger.hpp"

namespace example::tagger {

/// Trains on random batches. Its folder gets `last.safetensors`, to resume from, and `best.safetensors`.
class Trainer {
 public:
  Trainer(const Tagger& tagger, Corpus& corpus, const fs::path& out, std::uint64_t seed)
      : tagger_(tagger),
        pieces_(pieces_of(corpus)),
        counts_(tagger.lexicon.words.size()),
        best_(out / "best.safetensors"),
        last_(out / "last.safetensors"),
        position_{seed} {
    for (const Piece piece : pieces_) {
      for (const Word& word : piece) {
        ++counts_[tagger.lexicon.words.id_or(lower_case(word.form), kUnknown)];
        for (const unsigned char byte : word.form + " " + word.tag) fingerprint_ = fingerprint_ * 1000003 + byte;
      }
    }
    adam_.set_threads(tagger.options.threads);
    // The rate does not depend on --epochs, so a run that is resumed for more of them equals one that had them all.
    adam_.set_schedule(sg::warmup_schedule(
        50, [](Index step) { return std::max(0.03, std::pow(0.5, static_cast<double>(step) / 2000)); }));
    fs::create_directories(out);
  }

  void start() const { keep_previous(last_), keep_previous(best_); }

  void resume() {
    const sg::Metadata saved = sg::load_metadata(last_);
    if (stored_text(saved, "text") != std::to_string(fingerprint_))
      reject(last_, 0, "was trained on other sentences: give the same --train");
    position_ = Position::from(sg::load(last_, tagger_.params, adam_));
    merit_ = stored<double>(saved, "merit");
    progress(format("Resuming at epoch %" PRId64 ", batch %" PRId64 ".", position_.epoch + 1, position_.batch));
  }

  /// Leaves the tagger with the weights that did best on `dev`, or without that the last. Returns false if it was
  /// interrupted.
  bool train(Index epochs, const Corpus& dev) {
    const Interruption catching;
    while (position_.epoch < epochs && run_epoch(epochs)) {
      position_ = {position_.seed, position_.epoch + 1, 0};
      const Score score(dev, tagger_.tagged(dev), tagger_.lexicon);
      if (score.words > 0) progress("  dev " + score.text());
      if (!(score.merit() < merit_)) sg::save(best_, tagger_.params, tagger_.metadata());
      if (score.merit() > merit_) merit_ = score.merit();
      save();
    }
    if (position_.epoch < epochs)
      return save(), progress("Saved " + last_.string() + ". Continue with --resume."), false;
    if (position_.epoch > 0) sg::load(best_, tagger_.params);
    return true;
  }

  /// Of the padded words of the batches so far.
  double live_share() const { return live_words_ / padded_words_; }

 private:
  bool run_epoch(Index epochs) {
    const Stopwatch clock;
    std::vector<Piece> order = pieces_;
    sg::Random(position_.seed, position_.epoch).shuffle(order);
    const Index batches = batches_in(order);
    double total = 0;
    for (double done = 1; position_.batch < batches && !Interruption::requested(); ++done) {
      const auto own = batch_at(order, position_.batch++);
      Batch batch(tagger_.lexicon, own);
      // Rare words are often hidden, so that the model learns to go by the spelling.
      sg::Random random(position_.seed + 1, adam_.steps());
      for (int& word : batch.words) word = random.uniform() * (1 + counts_[word]) < 1 ? kUnknown : word;
      total += loss_.backward(batch.words, batch.characters, batch.live, batch.tags).item();
      sg::clip_grad_norm(tagger_.params, 5);
      adam_.step();
      for (const Piece piece : own) live_words_ += static_cast<double>(piece.size());
      padded_words_ += static_cast<double>(batch.words.size());
      if (position_.batch % 100 != 0 && position_.batch < batches) continue;
      progress(format(
          "epoch %" PRId64 "/%" PRId64 "  batch %" PRId64 "/%" PRId64 "  loss %.3f  %.0f%% of words live  %.1f s",
          position_.epoch + 1, epochs, position_.batch, batches, total / done, 100 * live_share(), clock.seconds()));
    }
    return position_.batch == batches;
  }

  void save() const {
    sg::save(last_, tagger_.params, adam_, position_.metadata(), tagger_.metadata(),
             sg::Metadata{{"text", std::to_string(fingerprint_)}, {"merit", format("%.17g", merit_)}});
  }

  const Tagger& tagger_;
  std::vector<Piece> pieces_;
  std::vector<int> counts_;  // by word
  std::uint64_t fingerprint_ = 0;
  fs::path best_;
  fs::path last_;
  Position position_;
  double merit_ = 0;
  double live_words_ = 0;
  double padded_words_ = 0;
  sg::Adam adam_{tagger_.params, {.learning_rate = 4e-3}};
  sg::Function<std::function<Real(Ids, Ids, Flags, Ids)>> loss_{
      [this](const Ids& words, const Ids& characters, const Flags& live, const Ids& tags) {
        return tagger_.model.loss(tagger_.model.scores(words, characters, live), tags);
      },
      tagger_.options};
};

}  // namespace example::tagger
