// Sequence to sequence with attention, on length buckets. The model is in model.hpp.

#include <iostream>

#include "common/program.hpp"
#include "seq2seq/reader.hpp"
#include "seq2seq/trainer.hpp"

namespace example::seq2seq {
namespace {

constexpr const char* kCheckpoint = "checkpoint.safetensors";

struct Settings : CommonFlags {
  std::vector<fs::path> train;
  std::vector<fs::path> dev;
  std::vector<fs::path> test;
  ReadOptions reading;
  fs::path out = "out/seq2seq";
  fs::path load;
  std::string source = "chars";
  std::string target = "words";
  bool resume = false;
  Index beam = 4;
  int ranks = 1;
};

void add_flags(CLI::App& app, Settings& s) {
  auto* train = app.add_option("--train", s.train,
                               "CMUdict lines, or pairs separated by a tab; or a file of sources and one of targets")
                    ->expected(1, 2);
  app.add_option("--dev", s.dev, "Pairs to score after each epoch")->expected(1, 2)->needs(train);
  app.add_option("--test", s.test, "Pairs to score at the end")->expected(1, 2);
  app.add_option("--columns", s.reading.columns, "SOURCE,TARGET as names or numbers from 1")
      ->delimiter(',')
      ->expected(2);
  app.add_option("--layout", s.reading.layout, "Columns between tabs, or a word and its phonemes")
      ->check(CLI::IsMember({"table", "dictionary"}));
  app.add_option("--quoting", s.reading.quoting, "Whether quotes around a cell are a spreadsheet's")
      ->check(CLI::IsMember({"csv", "none"}));
  app.add_option("--source", s.source, "The source's tokens")
      ->check(CLI::IsMember({"chars", "words"}))
      ->capture_default_str();
  app.add_option("--target", s.target, "The target's tokens")
      ->check(CLI::IsMember({"chars", "words"}))
      ->capture_default_str();
  app.add_option("--beam", s.beam, "Width of the search; 1 is greedy")
      ->check(CLI::Range(1, 256))
      ->capture_default_str();
  app.add_option("--out", s.out, "Folder for the checkpoint and the attention map")->capture_default_str();
  auto* resume = app.add_flag("--resume", s.resume, "Continue from the checkpoint, up to --epochs in all");
  auto* ranks = app.add_option("--ranks", s.ranks, "Processes to train with, under mpirun")->check(CLI::Range(1, 1024));
  app.add_option("--load", s.load,
                 "A checkpoint or its folder: score --test, or else decode the lines of standard input")
      ->excludes(train, resume, ranks);
}

void report(const Settings& s, const Translator& translator, const std::vector<Pair>& test, const Team& team,
            Index plans, const Stopwatch& clock) {
  const Score result = score(translator, test, team);
  if (team.shard().rank != 0) return;
  if (!test.empty()) {
    write_file(s.out / "attention.svg", translator.draw_attention(test[test.size() / 2].source));
    progress("Wrote " + (s.out / "attention.svg").string());
  }
  if (s.json) {
    print_json({{"word_error", result.word_error},
                {"token_error", result.token_error},
                {"words", result.words},
                {"plans", plans},
                {"seconds", clock.seconds()}});
  } else if (!test.empty()) {
    std::printf("word error %.2f%%, token error %.2f%% on %.0f words after %.0f s\n", 100 * result.word_error,
                100 * result.token_error, result.words, clock.seconds());
  }
}

/// One line out for each line in. A terminal gets each answer at once, and a pipe in batches.
void decode_input(const Translator& translator) {
  Index number = 0;
  const auto answer = [&](const std::string& bytes) {
    std::vector<std::string> lines;
    for_each_line(decode_text("standard input", bytes), [&](std::string_view line, Index) {
      require_utf8("standard input", ++number, line);
      lines.emplace_back(trim(line));
    });
    for (const Tokens& tokens : translator.translate(lines))
      std::cout << translator.languages.target.join(tokens) << '\n' << std::flush;
  };
  if (isatty(STDIN_FILENO) == 0) return answer(read_standard_input());
  for (std::string line; std::getline(std::cin, line);) answer(line + "\n");
}

void run_saved(const Settings& s) {
  const Stopwatch clock;
  const fs::path file = fs::is_directory(s.load) ? s.load / kCheckpoint : s.load;
  const Translator translator(Languages::from(sg::load_metadata(file)), s.seed, s.beam, s.threads);
  sg::load(file, translator.params);
  if (s.test.empty()) {
    decode_input(translator);
  } else {
    report(s, translator, read_pairs(s.test, s.reading), Team(), 0, clock);
  }
}

void run_training(const Settings& s) {
  const Stopwatch clock;
  const bool built_in = s.train.empty();
  if (built_in && !s.test.empty()) throw std::runtime_error("--test needs a model: give --train or --load");
  Team team;
  if (built_in && team.shard().rank == 0)
    progress("The task is generated: say a number's digits backwards. Use --train for your own.");
  const std::vector<Pair> train = built_in ? generate_pairs(4000, sg::Random(0, 0)) : read_pairs(s.train, s.reading);
  const std::vector<Pair> dev = read_pairs(s.dev, s.reading);
  const std::vector<Pair> test = built_in         ? generate_pairs(300, sg::Random(0, 1))
                                 : s.test.empty() ? dev
                                                  : read_pairs(s.test, s.reading);

  Languages languages{{s.source == "words"}, {s.target == "words"}};
  for (const Pair& pair : train) {
    languages.source.learn(pair.source);
    languages.target.learn(pair.target);
    languages.longest_target =
        std::max<Index>(languages.longest_target, std::ssize(languages.target.split(pair.target)));
  }
  const int threads = s.threads > 0 ? s.threads : std::max(1, sg::default_threads() / s.ranks);
  const Translator translator(languages, s.seed, s.beam, threads);
  Trainer trainer(translator, train, team, s.out / kCheckpoint, s.seed, threads);
  const int epochs = s.epochs_or(built_in ? 2 : 6);
  if (team.shard().rank == 0) {
    progress(format("%zu pairs; the first is %s to %s.", train.size(), excerpt(train[0].source).c_str(),
                    excerpt(train[0].target).c_str()));
    if (!s.resume && epochs > 0) keep_previous(s.out / kCheckpoint);
    if (!s.resume && epochs == 0) progress("The model is untrained. Use --load for a trained one.");
  }
  trainer.start(s.resume);
  trainer.train(epochs, dev);
  report(s, translator, test, team, trainer.plans(), clock);
}

}  // namespace
}  // namespace example::seq2seq

int main(int argc, char** argv) {
  using namespace example::seq2seq;
  CLI::App app("Trains an encoder and an attention decoder. With no flags, it learns a generated task.",
               "examples/run seq2seq");
  Settings settings;
  add_flags(app, settings);
  return example::run_program(app, settings, argc, argv, [&] {
    if (settings.ranks > 1 && !under_mpirun()) restart_under_mpirun(settings.ranks, {argv, argv + argc});
    if (settings.load.empty()) {
      run_training(settings);
    } else {
      run_saved(settings);
    }
  });
}
