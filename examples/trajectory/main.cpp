// Predicts where pedestrians will walk. The model is in model.hpp.

#include "common/program.hpp"
#include "trajectory/datasets.hpp"
#include "trajectory/forecast_file.hpp"

namespace example::trajectory {
namespace {

struct Settings : CommonFlags {
  fs::path data;
  std::string hold_out;
  std::vector<fs::path> train;
  std::vector<fs::path> test;
  fs::path out = "out/trajectory";
  ReadOptions reading;
  Window window;
  std::string model = "plain";
  int samples = 0;
  bool resume = false;
  fs::path load;
  fs::path forecast;
  std::vector<const CLI::Option*> design_flags;  // --model, --observe and --predict

  std::string unit() const { return train.empty() && test.empty() ? "m" : "file's units"; }
};

void add_flags(CLI::App& app, Settings& s) {
  auto* data = app.add_option("--data", s.data, "Folder of the eight ETH/UCY files");
  auto* hold_out = app.add_option("--hold-out", s.hold_out, "The ETH/UCY scene to test on")
                       ->check(CLI::IsMember({"eth", "hotel", "univ", "zara1", "zara2", "all"}));
  data->needs(hold_out);
  hold_out->needs(data);
  app.add_option("--train", s.train, "Files or folders to train on; the last fifth of each validates")->excludes(data);
  app.add_option("--test", s.test, "Files or folders to test on")->excludes(data);
  app.add_option("--out", s.out, "Folder for the results")->capture_default_str();
  app.add_option("--columns", s.reading.columns, "FRAME,ID,X,Y as header names or numbers from 1")
      ->delimiter(',')
      ->expected(4);
  app.add_option("--frame-step", s.reading.frame_step, "Resample to this step, in the file's unit of time")
      ->check(CLI::PositiveNumber);
  s.design_flags = {app.add_option("--model", s.model, "social also attends to each person's neighbours")
                        ->check(CLI::IsMember({"plain", "social"}))
                        ->capture_default_str(),
                    app.add_option("--observe", s.window.observed, "Steps observed")
                        ->check(CLI::Range(Index{2}, kLongestWindow))
                        ->capture_default_str(),
                    app.add_option("--predict", s.window.predicted, "Steps predicted")
                        ->check(CLI::Range(Index{1}, kLongestWindow))
                        ->capture_default_str()};
  app.add_option("--samples", s.samples, "Add a probabilistic head, and report the best of this many samples")
      ->check(CLI::Range(1, 10000));
  auto* resume =
      app.add_flag("--resume", s.resume, "Continue from the last checkpoint in --out, up to --epochs in all");
  app.add_option("--load", s.load, "Start from this checkpoint; it trains further only if given --train or --epochs")
      ->excludes(resume);
  app.add_option("--forecast", s.forecast,
                 "CSV to write: the future of everyone in the test data who has two positions");
}

std::vector<Dataset> load_data(const Settings& s) {
  if (!s.data.empty()) return eth_ucy(s.data, s.hold_out, s.reading);
  if (s.train.empty() && s.test.empty()) {
    progress("The data is a simulated crowd. Use --train and --test, or --data, for real people.");
    return {simulated_crowd(s.seed)};
  }
  Dataset data{"test", {}, {}, read_recordings(s.test, s.reading)};
  for (const Recording& recording : read_recordings(s.train, s.reading)) data.add_for_training(recording);
  if (s.test.empty()) std::tie(data.name, data.test) = std::pair{"validation", data.validation};
  return {data};
}

/// A checkpoint's design wins over the defaults, but may not contradict a flag.
Design design_for(const Settings& s, const Dataset& data, const fs::path& checkpoint) {
  const Design asked{{s.window, typical_step(data.train), s.model == "social"}, s.samples > 0};
  if (checkpoint.empty()) return asked;
  const sg::Metadata saved = sg::load_metadata(checkpoint);
  const Design design = Design::from(saved);
  for (const CLI::Option* flag : s.design_flags) {
    const std::string key = flag->get_name().substr(2);
    if (flag->count() > 0 && asked.metadata().at(key) != saved.at(key))
      reject(checkpoint, 0, "was trained with " + flag->get_name() + " " + saved.at(key));
  }
  if (s.resume && asked.unit != design.unit)
    reject(checkpoint, 0, "was trained on other data. Use --load to start from it");
  if (asked.probabilistic && !design.probabilistic)
    reject(checkpoint, 0, "was trained without --samples, so it has no probabilistic head");
  return design;
}

Score run_one(const Settings& s, const Dataset& data, const fs::path& out) {
  const Forecaster forecaster(design_for(s, data, s.resume ? Training::last_in(out) : s.load), s.seed, s.threads);
  if (!s.load.empty()) sg::load(s.load, forecaster.params);
  const int epochs = s.epochs_or(!s.load.empty() && s.train.empty() ? 0 : forecaster.settings.social ? 20 : 10);
  if (epochs > 0 || s.resume) {
    if (data.train.empty())
      throw std::runtime_error("there is nothing to train on: give --train, --load or --epochs 0");
    Training training(forecaster, data, out, s.unit(), s.seed, s.threads);
    s.resume ? training.resume() : training.start_afresh();
    training.run(epochs);
  } else if (s.load.empty()) {
    progress("The model is untrained. Use --load for a trained one.");
  }
  const std::vector<Scene> scenes = scenes_of(data.test, forecaster.settings.window, is_complete);
  write_file(out / "paths.svg", draw_scenes(forecaster, scenes, s.unit()));
  progress("Wrote " + (out / "paths.svg").string());
  if (!s.forecast.empty()) write_file(s.forecast, forecast_csv(forecaster, data.test));
  return evaluate(forecaster, scenes, s.samples, s.seed);
}

std::string table_row(const std::string& name, const Score& score) {
  if (score.windows == 0) return format("%-10s has no complete window\n", name.c_str());
  const auto pair = [](Errors errors) { return format("%-19s", format("%.3f/%.3f", errors.ade, errors.fde).c_str()); };
  return format("%-10s %8td  ", name.c_str(), score.windows) + pair(score.model) + pair(score.baseline) +
         (std::isfinite(score.best_sample.ade) ? pair(score.best_sample) : "") + "\n";
}

void run(const Settings& s) {
  const Stopwatch clock;
  if (s.hold_out == "all" && !(s.forecast.empty() && s.load.empty()))
    throw std::runtime_error("--hold-out all trains five models: --load and --forecast need one scene");
  check_forecast_path(s.forecast);
  const std::vector<Dataset> datasets = load_data(s);
  std::string table = "ADE/FDE     windows  model              constant velocity" +
                      (s.samples > 0 ? format("  best of %d\n", s.samples) : "\n");
  Score mean;
  for (const Dataset& data : datasets) {
    const Score score = run_one(s, data, datasets.size() > 1 ? s.out / data.name : s.out);
    table += table_row(data.name, score);
    mean.add(score, 1 / static_cast<double>(datasets.size()));
  }
  if (datasets.size() > 1) table += table_row("mean", mean);
  std::fputs(table.c_str(), s.json ? stderr : stdout);
  if (!s.json) return;
  std::vector<std::pair<std::string, double>> fields{{"windows", mean.windows},
                                                     {"ade", mean.model.ade},
                                                     {"fde", mean.model.fde},
                                                     {"baseline_ade", mean.baseline.ade},
                                                     {"baseline_fde", mean.baseline.fde},
                                                     {"seconds", clock.seconds()}};
  if (s.samples > 0)
    fields.insert(
        fields.end(),
        {{"samples", s.samples}, {"best_of_k_ade", mean.best_sample.ade}, {"best_of_k_fde", mean.best_sample.fde}});
  print_json(fields);
}

}  // namespace
}  // namespace example::trajectory

int main(int argc, char** argv) {
  CLI::App app("Trains an LSTM to predict pedestrians' paths. With no flags, it uses a simulated crowd.",
               "examples/run trajectory");
  example::trajectory::Settings settings;
  example::trajectory::add_flags(app, settings);
  return example::run_program(app, settings, argc, argv, [&] {
    if (std::filesystem::is_directory(settings.load))
      settings.load = example::trajectory::Training::best_in(settings.load);
    example::trajectory::run(settings);
  });
}
