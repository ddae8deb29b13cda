// A part-of-speech or named-entity tagger. The model is in model.hpp.

#include "common/program.hpp"
#include "tagger/reader.hpp"
#include "tagger/trainer.hpp"

#include <iostream>

namespace example::tagger {
namespace {

struct Settings : CommonFlags {
  fs::path train;
  fs::path dev;
  fs::path test;
  Fields columns;
  fs::path load;
  fs::path out = "out/tagger";
  std::string model;  // empty until it is given
  bool resume = false;
  bool dense = false;

  sg::CompileOptions options() const { return {.threads = threads, .passes = {.pack = !dense}}; }
};

void report(const Settings& s, const Tagger& tagger, const Corpus& truth, const char* part, double live,
            const Stopwatch& clock) {
  const Score score(truth, tagger.tagged(truth), tagger.lexicon);
  if (!s.json) {
    std::printf("%s %s, after %.0f s\n", part, score.text().c_str(), clock.seconds());
    return;
  }
  print_json({{"words", score.words},
              {"accuracy", score.accuracy},
              {"unseen_words", score.unseen_words},
              {"unseen_accuracy", score.unseen_accuracy},
              {"span_f1", score.span_f1},
              {"live_share", live},
              {"seconds", clock.seconds()}});
}

void use(const Settings& s) {
  const Stopwatch clock;
  const auto tagger = Tagger::load(fs::is_directory(s.load) ? s.load / "best.safetensors" : s.load, s.options());
  const fs::path input = s.test.empty() ? "standard input" : s.test;
  const Corpus corpus = s.test.empty()
                            ? CorpusReader(input, decode_text(input, read_standard_input()), false, s.columns).take()
                            : read_corpus(input, s.columns);
  if (has_foreign_tags(corpus, tagger->lexicon))
    warn(input.string() +
         ": the model knows none of its tags. Does each line have one word, and then its tag? See --columns");
  if (!s.test.empty()) return report(s, *tagger, corpus, "test", NAN, clock);
  const std::string text = tagger->tagged(corpus).to_text();
  if (!(std::cout << text << std::flush)) reject("standard output", 0, "cannot be written");
}

void train(const Settings& s) {
  const Stopwatch clock;
  const bool is_made_up = s.train.empty();
  if (is_made_up) progress("The sentences are made up. Use --train for your own.");
  Corpus corpus = is_made_up ? generate_corpus(2000, sg::Random(1)) : read_corpus(s.train, s.columns);
  const Corpus dev = is_made_up ? generate_corpus(200, sg::Random(2)) : read_corpus(s.dev, s.columns);
  const Corpus test = is_made_up ? generate_corpus(200, sg::Random(3)) : read_corpus(s.test, s.columns);
  const std::string kept = s.resume ? stored_text(sg::load_metadata(s.out / "last.safetensors"), "model") : "lstm";
  if (s.resume && !s.model.empty() && s.model != kept) reject(s.out, 0, "was trained with --model " + excerpt(kept));
  const Lexicon lexicon = Lexicon::of(corpus);
  constexpr Index kMostTags = 1000;
  if (lexicon.tags.size() > kMostTags)
    reject(
        s.train, 0,
        format("has %" PRId64 " tags, but the limit is %" PRId64 ". Does the tag come before the word? See --columns",
               lexicon.tags.size(), kMostTags));
  progress(format("%zu sentences, %" PRId64 " distinct words, %" PRId64 " tags", corpus.sentences.size(),
                  lexicon.forms.size(), lexicon.tags.size()));
  const Tagger tagger(lexicon, s.model.empty() ? kept : s.model, s.seed, s.options());
  Trainer trainer(tagger, corpus, s.out, s.seed);
  const int epochs = s.epochs_or(is_made_up ? 3 : 24);
  if (s.resume) {
    trainer.resume();
  } else if (epochs > 0) {
    trainer.start();
  } else {
    progress("The model is untrained. Use --load for a trained one.");
  }
  if (!trainer.train(epochs, dev)) return;
  const bool has_test = !test.sentences.empty();
  const bool has_dev = !dev.sentences.empty();
  report(s, tagger,
         has_test  ? test
         : has_dev ? dev
                   : corpus,
         has_test  ? "test"
         : has_dev ? "dev"
                   : "training",
         trainer.live_share(), clock);
}

}  // namespace
}  // namespace example::tagger

int main(int argc, char** argv) {
  CLI::App app("Trains a tagger on CoNLL-U or CoNLL files. With no flags, it uses made-up sentences.",
               "examples/run tagger");
  example::tagger::Settings s;
  auto* train = app.add_option("--train", s.train, "Tagged sentences to learn from");
  app.add_option("--dev", s.dev, "Tagged sentences that choose the epoch")->needs(train);
  app.add_option("--test", s.test, "Tagged sentences to score at the end");
  app.add_option("--columns", s.columns, "WORD,TAG as names or numbers from 1")->delimiter(',')->expected(1, 2);
  auto* model = app.add_option("--model", s.model, "The encoder of words; lstm by default")
                    ->check(CLI::IsMember({"lstm", "transformer"}));
  app.add_option("--out", s.out, "Folder for the checkpoints")->capture_default_str();
  auto* resume = app.add_flag("--resume", s.resume, "Continue from the last checkpoint, up to --epochs in all");
  app.add_option("--load", s.load, "A run's folder or checkpoint: scores --test, or else tags standard input")
      ->excludes(train)
      ->excludes(resume)
      ->excludes(model);
  app.add_flag("--dense", s.dense, "Compute the padding too, to see what the masks save");
  return example::run_program(app, s, argc, argv, [&] {
    if (s.load.empty() && s.train.empty() && !s.test.empty())
      throw std::runtime_error("--test needs --train or --load");
    if (s.load.empty()) {
      example::tagger::train(s);
    } else {
      example::tagger::use(s);
    }
  });
}
