// A character-level language model. The models are in lstm.hpp and transformer.hpp.

#include "char_lm/corpus.hpp"
#include "char_lm/lstm.hpp"
#include "char_lm/transformer.hpp"
#include "common/checkpoint.hpp"
#include "common/precision.hpp"
#include "common/program.hpp"

namespace example::char_lm {
namespace {

struct Settings : CommonFlags {
  sg::Precision precision;
  fs::path data;
  fs::path out = "out/char_lm";
  bool resume = false;
  Index sample = 0;
  sg::SamplingOptions sampling;
  std::string model;      // empty until it is given, or read from the checkpoint
  double validation = 0;  // likewise

  fs::path checkpoint() const { return out / "checkpoint.safetensors"; }

  /// A run that is resumed keeps its model and its split. A checkpoint that names neither has the defaults.
  void settle() {
    const sg::Metadata saved = resume ? sg::load_metadata(checkpoint()) : sg::Metadata{};
    const std::string kept_model = saved.contains("model") ? saved.at("model") : "lstm";
    const double kept_share = saved.contains("validation") ? stored<double>(saved, "validation") : 0.05;
    if (model.empty()) model = kept_model;
    if (validation == 0) validation = kept_share;
    if (resume && (model != kept_model || validation != kept_share))
      reject(checkpoint(), 0,
             format("was trained with --model %s --validation %g", excerpt(kept_model).c_str(), kept_share));
  }
};

template <class Model>
class Trainer {
 public:
  Trainer(const Settings& settings, const Corpus& corpus) : s_(settings), corpus_(corpus) {
    adam_.set_threads(s_.threads);
    if (!s_.resume) return;
    if (stored_text(sg::load_metadata(file_), "text") != fingerprint())
      reject(file_, 0, "was trained on another text: give the same --data");
    position_ = Position::from(sg::load(file_, params_, adam_));
    progress(format("Resuming at epoch %" PRId64 ", batch %" PRId64 ".", position_.epoch + 1, position_.batch));
  }

  /// Returns false if it was interrupted.
  bool train(Index epochs) {
    if (!s_.resume && epochs > 0) keep_previous(file_);
    if (!s_.resume && epochs == 0) progress("The model is untrained. Use --resume for a trained one.");
    const Interruption catching;
    const Index batches = Model::batches(parts_.first);
    // The rate does not depend on --epochs, so a run that is resumed for more of them equals one that had them all.
    adam_.set_schedule(Model::schedule);
    while (position_.epoch < epochs && !Interruption::requested()) {
      if (position_.batch == 0) model_.forget(sg::Mode::training);
      const Batch batch = Model::batch(parts_.first, position_.batch++, sg::Random(position_.seed, position_.epoch));
      const float loss = loss_.backward(batch.inputs, batch.targets, batch.live).item();
      sg::clip_grad_norm(params_, 1);
      adam_.step();
      if (position_.batch % 100 == 0)
        progress(format("epoch %" PRId64 "  batch %" PRId64 "/%" PRId64 "  loss %.3f", position_.epoch + 1,
                        position_.batch, batches, loss));
      if (position_.batch < batches) continue;
      position_ = {position_.seed, position_.epoch + 1, 0};
      save();
      progress(format("epoch %" PRId64 "/%" PRId64 "  validation loss %.3f", position_.epoch, epochs, validate()));
    }
    if (!Interruption::requested()) return true;
    save();
    progress("Saved " + file_.string() + ". Continue with --resume.");
    return false;
  }

  /// In nats per character. Evaluation has its own state, so this does not disturb training.
  double validate() const {
    model_.forget(sg::Mode::evaluation);
    double total = 0;
    for (Index number = 0; number < Model::batches(parts_.second); ++number) {
      const Batch batch = Model::batch(parts_.second, number, {});
      total += loss_(batch.inputs, batch.targets, batch.live).item() *
               static_cast<double>(std::ranges::count(batch.live, true));
    }
    return total / static_cast<double>(parts_.second.size() - 1);
  }

  std::string sample(Index length) const {
    std::string text;
    for (const int id : model_.sample(corpus_.characters.id_or("\n", 0), length, s_.sampling))
      text += corpus_.characters.token(id);
    return text;
  }

 private:
  std::string fingerprint() const {
    std::uint64_t hash = 0;
    for (const int id : corpus_.text) hash = hash * 1000003 + id + 1;
    return std::to_string(hash) + corpus_.characters.to_json();
  }

  void save() const {
    fs::create_directories(s_.out);
    sg::save(
        file_, params_, adam_, position_.metadata(),
        sg::Metadata{{"text", fingerprint()}, {"model", s_.model}, {"validation", format("%.17g", s_.validation)}});
  }

  const Settings& s_;
  const Corpus& corpus_;
  std::pair<Text, Text> parts_ = corpus_.split(s_.validation);  // for training and for validation
  fs::path file_ = s_.checkpoint();
  Position position_{s_.seed};
  sg::Parameters<float> params_{s_.seed};
  Model model_{params_, corpus_.characters.size()};
  sg::Adam adam_{params_, {.learning_rate = Model::kLearningRate}};
  sg::Function<std::function<Real(Ids, Ids, Flags)>> loss_{[this](Ids inputs, Ids targets, Flags live) {
                                                             return sg::cross_entropy(model_(sg::masked(inputs, live)),
                                                                                      targets);
                                                           },
                                                           {.threads = s_.threads, .precision = s_.precision}};
};

template <class Model>
void run(const Settings& s) {
  const Stopwatch clock;
  if (s.data.empty()) progress("The text is generated. Use --data for your own.");
  const Corpus corpus(s.data, s.data.empty() ? generate_text() : read_text(s.data));
  Trainer<Model> trainer(s, corpus);
  if (!trainer.train(s.epochs_or(s.data.empty() ? 3 : 5))) return;
  const double loss = trainer.validate();
  if (s.sample > 0) std::fprintf(s.json ? stderr : stdout, "%s\n", trainer.sample(s.sample).c_str());
  if (s.json) return print_json({{"validation_loss", loss}, {"seconds", clock.seconds()}});
  std::printf("validation loss %.3f nats per character after %.0f s\n", loss, clock.seconds());
}

}  // namespace
}  // namespace example::char_lm

int main(int argc, char** argv) {
  CLI::App app("Trains a language model on characters. With no flags, it uses generated text.", "examples/run char_lm");
  example::char_lm::Settings settings;
  app.add_option("--data", settings.data, "A UTF-8 text");
  app.add_option("--model", settings.model, "A stateful 2 x 256 LSTM, the default, or a 4 x 128 Transformer")
      ->check(CLI::IsMember({"lstm", "transformer"}));
  app.add_option("--validation", settings.validation,
                 "The share of the text, at its end, that validates; 0.05 by default")
      ->check(CLI::Range(1e-9, 0.99));
  app.add_option("--out", settings.out, "Folder for the checkpoint")->capture_default_str();
  app.add_flag("--resume", settings.resume, "Continue from the checkpoint, up to --epochs in all");
  app.add_option("--sample", settings.sample, "Characters to generate at the end")->check(CLI::NonNegativeNumber);
  app.add_option("--temperature", settings.sampling.temperature, "Of the sample; 0 takes the likeliest character")
      ->check(CLI::Range(0.0, 100.0));
  app.add_option("--top-k", settings.sampling.top_k, "Sample among so many characters")->check(CLI::PositiveNumber);
  app.add_option("--top-p", settings.sampling.top_p, "Sample among the likeliest that add up to this")
      ->check(CLI::Range(1e-9, 1.0));
  example::add_precision_flag(app, settings.precision);
  return example::run_program(app, settings, argc, argv, [&] {
    using namespace example::char_lm;
    settings.settle();
    if (settings.model == "transformer") {
      run<TransformerModel>(settings);
    } else {
      run<LstmModel>(settings);
    }
  });
}
