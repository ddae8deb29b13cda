// A character-level language model whose LSTM state is carried from batch to batch. The model is in model.hpp.

#include "char_lm/corpus.hpp"
#include "common/checkpoint.hpp"
#include "common/program.hpp"

namespace example::char_lm {
namespace {

struct Settings : CommonFlags {
  fs::path data;
  fs::path out = "out/char_lm";
  bool resume = false;
  Index sample = 0;
};

class Trainer {
 public:
  Trainer(const Settings& settings, const Corpus& corpus) : s_(settings), corpus_(corpus) {
    adam_.set_threads(s_.threads);
    if (!s_.resume) return;
    if (stored_text(sg::load_metadata(file_), "text") != fingerprint())
      reject(file_, 0, "was trained on another text: give the same --data");
    position_ = Position::from(sg::load(file_, params_, adam_));
    progress(format("Resuming at epoch %td, batch %td.", position_.epoch + 1, position_.batch));
  }

  /// Returns false if it was interrupted.
  bool train(Index epochs) {
    if (!s_.resume)
      epochs > 0 ? keep_previous(file_) : progress("The model is untrained. Use --resume for a trained one.");
    const Interruption catching;
    const Index batches = Batch::count(corpus_.training());
    // The rate does not depend on --epochs, so a run that is resumed for more of them equals one that had them all.
    adam_.set_schedule([&](Index step) { return std::max(0.05, std::pow(0.5, static_cast<double>(step) / 900)); });
    while (position_.epoch < epochs && !Interruption::requested()) {
      if (position_.batch == 0) model_.forget(sg::Mode::training);
      const Batch batch(corpus_.training(), position_.batch++);
      const float loss = loss_.backward(batch.inputs, batch.targets, batch.live).item();
      sg::clip_grad_norm(params_, 1);
      adam_.step();
      if (position_.batch % 100 == 0)
        progress(format("epoch %td  batch %td/%td  loss %.3f", position_.epoch + 1, position_.batch, batches, loss));
      if (position_.batch < batches) continue;
      position_ = {position_.seed, position_.epoch + 1, 0};
      save();
      progress(format("epoch %td/%td  validation loss %.3f", position_.epoch, epochs, validate()));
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
    for (Index number = 0; number < Batch::count(corpus_.validation()); ++number) {
      const Batch batch(corpus_.validation(), number);
      total += loss_(batch.inputs, batch.targets, batch.live).item() *
               static_cast<double>(std::ranges::count(batch.live, true));
    }
    return total / static_cast<double>(corpus_.validation().size() - 1);
  }

  /// One live stream, a step at a time.
  std::string sample(Index length) const {
    const auto next = sg::compile([&](Ids last, Flags live) { return sg::categorical(model_(sg::masked(last, live))); },
                                  {.threads = s_.threads});
    model_.forget(sg::Mode::evaluation);
    Bools live = Bools::zeros({kStreams});
    live(0) = true;
    Ints last = Ints::full({kStreams, 1}, corpus_.characters.id_or("\n", 0));
    std::string text;
    for (Index i = 0; i < length; ++i) text += corpus_.characters.token((last = next(last, live))(0, 0));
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
    sg::save(file_, params_, adam_, position_.metadata(), sg::Metadata{{"text", fingerprint()}});
  }

  const Settings& s_;
  const Corpus& corpus_;
  fs::path file_ = s_.out / "checkpoint.safetensors";
  Position position_{s_.seed};
  sg::Parameters<float> params_{s_.seed};
  Model model_{params_, corpus_.characters.size()};
  sg::Adam adam_{params_, {.learning_rate = 5e-3}};
  sg::Function<std::function<Real(Ids, Ids, Flags)>> loss_{[this](Ids inputs, Ids targets, Flags live) {
                                                             return sg::cross_entropy(model_(sg::masked(inputs, live)),
                                                                                      targets);
                                                           },
                                                           {.threads = s_.threads}};
};

void run(const Settings& s) {
  const Stopwatch clock;
  if (s.data.empty()) progress("The text is generated. Use --data for your own.");
  const Corpus corpus(s.data, s.data.empty() ? generate_text() : read_text(s.data));
  Trainer trainer(s, corpus);
  if (!trainer.train(s.epochs_or(s.data.empty() ? 3 : 5))) return;
  const double loss = trainer.validate();
  if (s.sample > 0) std::fprintf(s.json ? stderr : stdout, "%s\n", trainer.sample(s.sample).c_str());
  if (s.json) return print_json({{"validation_loss", loss}, {"seconds", clock.seconds()}});
  std::printf("validation loss %.3f nats per character after %.0f s\n", loss, clock.seconds());
}

}  // namespace
}  // namespace example::char_lm

int main(int argc, char** argv) {
  CLI::App app("Trains a stateful 2 x 256 LSTM on characters. With no flags, it uses generated text.",
               "examples/run char_lm");
  example::char_lm::Settings settings;
  app.add_option("--data", settings.data, "A UTF-8 text; its last 5% validates");
  app.add_option("--out", settings.out, "Folder for the checkpoint")->capture_default_str();
  app.add_flag("--resume", settings.resume, "Continue from the checkpoint, up to --epochs in all");
  app.add_option("--sample", settings.sample, "Characters to generate at the end")->check(CLI::NonNegativeNumber);
  return example::run_program(app, settings, argc, argv, [&] { example::char_lm::run(settings); });
}
