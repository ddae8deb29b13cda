// Predicts where pedestrians will walk. The model is in model.hpp.

#include "common/precision.hpp"
#include "common/program.hpp"
#include "trajectory/datasets.hpp"
#include "trajectory/experiment.hpp"
#include "trajectory/export.hpp"
#include "trajectory/forecast_file.hpp"
#include "trajectory/readers/flags.hpp"
#include "trajectory/report.hpp"

namespace example::trajectory {
namespace {

struct Settings : CommonFlags {
  sg::Precision precision;
  fs::path data;
  std::string hold_out;
  std::vector<fs::path> train;
  std::vector<fs::path> val;
  std::vector<fs::path> test;
  fs::path out = "out/trajectory";
  ReadOptions reading;
  Window window;
  std::string model = "plain";
  Scoring scoring;
  Index modes = 0;
  bool uncertainty = false;
  bool resume = false;
  fs::path load;
  fs::path forecast;
  fs::path errors;
  fs::path onnx;
  std::vector<const CLI::Option*> design_flags;  // --model, --observe, --predict and --modes

  std::string unit() const { return train.empty() && test.empty() ? "m" : "file's units"; }
};

void add_flags(CLI::App& app, Settings& s) {
  auto* data = app.add_option("--data", s.data, "Folder of the eight ETH/UCY files");
  auto* hold_out = app.add_option("--hold-out", s.hold_out, "The ETH/UCY scene to test on")
                       ->check(CLI::IsMember({"eth", "hotel", "univ", "zara1", "zara2", "all"}));
  data->needs(hold_out);
  hold_out->needs(data);
  auto* train = app.add_option("--train", s.train,
                               "Files or folders to train on; without --val, the last fifth of each validates")
                    ->excludes(data);
  app.add_option("--val", s.val, "Files or folders that choose the epoch")->needs(train);
  app.add_option("--test", s.test, "Files or folders to test on")->excludes(data);
  app.add_option("--out", s.out, "Folder for the results")->capture_default_str();
  auto* modes = app.add_option("--modes", s.modes, "Also predict this many paths, with probabilities")
                    ->check(CLI::Range(Index{1}, kMostModes));
  s.design_flags = {modes,
                    app.add_option("--model", s.model, "social also attends to each person's neighbours")
                        ->check(CLI::IsMember({"plain", "social"}))
                        ->capture_default_str(),
                    app.add_option("--observe", s.window.observed, "Steps observed")
                        ->check(CLI::Range(Index{2}, kLongestWindow))
                        ->capture_default_str(),
                    app.add_option("--predict", s.window.predicted, "Steps predicted")
                        ->check(CLI::Range(Index{1}, kLongestWindow))
                        ->capture_default_str()};
  app.add_option("--samples", s.scoring.samples, "Add a probabilistic head, and report the best of this many samples")
      ->check(CLI::Range(1, 10000))
      ->excludes(modes);
  app.add_option("--miss-distance", s.scoring.miss_distance,
                 "A window is missed if no future ends this near to the truth")
      ->check(CLI::PositiveNumber)
      ->capture_default_str();
  app.add_option("--collision-distance", s.scoring.collision_distance,
                 "Two predicted people collide if they come this near")
      ->check(CLI::PositiveNumber)
      ->capture_default_str();
  auto* resume =
      app.add_flag("--resume", s.resume, "Continue from the last checkpoint in --out, up to --epochs in all");
  app.add_option("--load", s.load, "Start from this checkpoint; it trains further only if given --train or --epochs")
      ->excludes(resume);
  auto* forecast = app.add_option("--forecast", s.forecast,
                                  "CSV to write: the future of everyone in the test data who has two positions");
  app.add_flag("--uncertainty", s.uncertainty,
               "The forecast has every mode with its probability, or the Gaussian's covariance")
      ->needs(forecast);
  app.add_option("--errors", s.errors, "CSV to write: the errors of each test window");
  app.add_option("--export-onnx", s.onnx, "ONNX file to write the model to");
  add_reading_flags(app, s.reading);
}

std::vector<Dataset> load_data(const Settings& s) {
  if (!s.data.empty()) return eth_ucy(s.data, s.hold_out, s.reading);
  if (s.train.empty() && s.test.empty()) {
    progress("The data is a simulated crowd. Use --train and --test, or --data, for real people.");
    return {simulated_crowd(s.seed)};
  }
  std::vector<Dataset> sets;  // filled in place, as a list in braces would be copied
  Dataset& data =
      sets.emplace_back(Dataset{"test", {}, read_recordings(s.val, s.reading), read_recordings(s.test, s.reading)});
  std::vector<Recording> training = read_recordings(s.train, s.reading);
  const Window window = s.load.empty() ? s.window : Design::from(sg::load_metadata(s.load)).window;
  for (const auto* part : {&training, &data.validation, &data.test}) warn_of_short_tracks(*part, window);
  warn_of_overlap(training, data.test, "tested on");
  warn_of_overlap(training, data.validation, "validated on");
  warn_of_overlap(data.validation, data.test, "tested on", "validated on");
  for (Recording& recording : training) {
    if (s.val.empty()) {
      data.add_for_training(recording);
    } else {
      data.train.push_back(std::move(recording));
    }
  }
  if (s.test.empty()) std::tie(data.name, data.test) = std::pair{"validation", data.validation};
  return sets;
}

/// A checkpoint's design wins over the defaults, but may not contradict a flag.
Design design_for(const Settings& s, const Dataset& data, const fs::path& checkpoint) {
  const Design asked{{s.window, typical_step(data.train), s.model == "social"}, s.scoring.samples > 0, s.modes};
  if (checkpoint.empty()) return asked;
  const Design design = Design::from(sg::load_metadata(checkpoint));
  const sg::Metadata saved = design.metadata();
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

/// Adds to `errors` a row for each window.
Score run_one(const Settings& s, const Dataset& data, const fs::path& out, std::string& errors) {
  const Forecaster forecaster(design_for(s, data, s.resume ? Training::last_in(out) : s.load), s.seed, s.threads,
                              s.precision);
  const Design& design = forecaster.settings;
  if (s.uncertainty && design.modes == 0 && !design.probabilistic)
    throw std::runtime_error("--uncertainty needs a model with --modes or --samples");
  if (s.forecast.empty() && (!s.test.empty() || !s.val.empty())) require_window(data.test, data.name, design.window);
  if (!s.load.empty()) sg::load(s.load, forecaster.params);
  const int epochs = s.epochs_or(!s.load.empty() && s.train.empty() ? 0 : design.social ? 20 : 10);
  if (!s.load.empty() || epochs > 0) warn_of_scale(design.unit, data.test);
  if (epochs > 0 || s.resume) {
    if (data.train.empty())
      throw std::runtime_error("there is nothing to train on: give --train, --load or --epochs 0");
    Training training(forecaster, data, out, s.unit(), s.seed, s.threads);
    if (s.resume) {
      training.resume();
    } else {
      training.start_afresh();
    }
    training.run(epochs);
  } else if (s.load.empty()) {
    progress("The model is untrained. Use --load for a trained one.");
  }
  write_file(out / "paths.svg", draw_scenes(forecaster, data.test, s.unit()));
  progress("Wrote " + (out / "paths.svg").string());
  if (!s.onnx.empty()) export_forecaster(forecaster, s.onnx);
  if (!s.forecast.empty()) write_file(s.forecast, forecast_csv(forecaster, data.test, s.uncertainty));
  Scoring scoring = s.scoring;
  scoring.seed = s.seed;
  if (!s.errors.empty()) scoring.each = [&](const Prediction& p, const Score& own) { errors += errors_row(p, own); };
  return evaluate(forecaster, scenes_of(data.test, design.window, is_complete), scoring);
}

void run(const Settings& s) {
  const Stopwatch clock;
  if (s.hold_out == "all" && !(s.forecast.empty() && s.load.empty() && s.onnx.empty()))
    throw std::runtime_error("--hold-out all trains five models: --load, --forecast and --export-onnx need one scene");
  if (!s.onnx.empty() && !kCanExport) throw std::runtime_error("--export-onnx needs a build with protozero");
  if (!s.onnx.empty() && s.onnx.extension() != ".onnx" && fs::exists(s.onnx))
    reject(s.onnx, 0, "exists and is no .onnx file, so --export-onnx will not replace it");
  if (!s.errors.empty() && !s.forecast.empty() &&
      fs::weakly_canonical(fs::absolute(s.errors)) == fs::weakly_canonical(fs::absolute(s.forecast)))
    throw std::runtime_error("--errors and --forecast need different files");
  check_output(s.forecast, kForecastHeader, "--forecast");
  check_output(s.errors, kErrorsHeader, "--errors");
  const std::vector<Dataset> datasets = load_data(s);
  std::string errors = errors_header();
  std::string rows;
  Score mean;
  for (const Dataset& data : datasets) {
    const Score score = run_one(s, data, datasets.size() > 1 ? s.out / data.name : s.out, errors);
    rows += table_row(data.name, score);
    mean.add(score, 1 / static_cast<double>(datasets.size()));
  }
  if (!s.errors.empty()) write_file(s.errors, errors);
  std::fputs((table_header(mean) + rows + (datasets.size() > 1 ? table_row("mean", mean) : "")).c_str(),
             s.json ? stderr : stdout);
  if (s.json) print_json(json_fields(mean, clock.seconds(), s.scoring.samples));
}

}  // namespace
}  // namespace example::trajectory

int main(int argc, char** argv) {
  CLI::App app("Trains an LSTM to predict pedestrians' paths. With no flags, it uses a simulated crowd.",
               "examples/run trajectory");
  example::trajectory::Settings settings;
  example::trajectory::add_flags(app, settings);
  example::add_precision_flag(app, settings.precision);
  return example::run_program(app, settings, argc, argv, [&] {
    if (std::filesystem::is_directory(settings.load))
      settings.load = example::trajectory::Training::best_in(settings.load);
    example::trajectory::run(settings);
  });
}
