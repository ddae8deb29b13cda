// Predicts where pedestrians will walk. The model is in model.hpp.

#include "common/program.hpp"
#include "trajectory/datasets.hpp"
#include "trajectory/plots.hpp"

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
};

void add_flags(CLI::App& app, Settings& s) {
  auto* data = app.add_option("--data", s.data, "Folder of the eight ETH/UCY files");
  auto* hold_out = app.add_option("--hold-out", s.hold_out, "The ETH/UCY scene to test on")->check(CLI::IsMember({"eth", "hotel", "univ", "zara1", "zara2", "all"}));
  data->needs(hold_out);
  hold_out->needs(data);
  app.add_option("--train", s.train, "Files or folders to train on; the last fifth of each validates")->excludes(data);
  app.add_option("--test", s.test, "Files or folders to test on")->excludes(data);
  app.add_option("--out", s.out, "Folder for the results")->capture_default_str();
  app.add_option("--columns", s.reading.columns, "FRAME,ID,X,Y as header names or numbers from 1")->delimiter(',')->expected(4);
  app.add_option("--frame-step", s.reading.frame_step, "Resample to this step, in the file's unit of time")->check(CLI::PositiveNumber);
  app.add_option("--observe", s.window.observed, "Steps observed")->check(CLI::Range(2, 1000))->capture_default_str();
  app.add_option("--predict", s.window.predicted, "Steps predicted")->check(CLI::Range(1, 1000))->capture_default_str();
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

Score run_one(const Settings& s, const Dataset& data, const fs::path& out) {
  constexpr int kEpochs = 10;
  const int epochs = s.epochs_or(kEpochs);
  if (epochs > 0 && data.train.empty()) throw std::runtime_error("there is nothing to train on: give --train, or --epochs 0");
  const Forecaster forecaster({s.window, typical_step(data.train)}, s.seed, s.threads);
  if (epochs > 0) train(forecaster, data, epochs, s.seed, s.threads);
  const std::vector<Scene> scenes = scenes_of(data.test, s.window, is_complete);
  write_file(out / "paths.svg", draw_scenes(forecaster, scenes, s.train.empty() && s.test.empty() ? "m" : "file's units"));
  progress("Wrote " + (out / "paths.svg").string());
  return evaluate(forecaster, scenes);
}

std::string table_row(const std::string& name, const Score& score) {
  if (score.windows == 0) return format("%-10s has no complete window\n", name.c_str());
  return format("%-10s %8td    %.3f/%.3f    %.3f/%.3f\n", name.c_str(), score.windows, score.model.ade, score.model.fde, score.baseline.ade, score.baseline.fde);
}

void run(const Settings& s) {
  const Stopwatch clock;
  const std::vector<Dataset> datasets = load_data(s);
  std::string table = "ADE/FDE     windows    model          constant velocity\n";
  Score mean;
  for (const Dataset& data : datasets) {
    const Score score = run_one(s, data, datasets.size() > 1 ? s.out / data.name : s.out);
    table += table_row(data.name, score);
    mean.add(score, 1 / static_cast<double>(datasets.size()));
  }
  if (datasets.size() > 1) table += table_row("mean", mean);
  std::fputs(table.c_str(), s.json ? stderr : stdout);
  if (!s.json) return;
  print_json({{"windows", mean.windows}, {"ade", mean.model.ade}, {"fde", mean.model.fde}, {"baseline_ade", mean.baseline.ade},
              {"baseline_fde", mean.baseline.fde}, {"seconds", clock.seconds()}});
}

}  // namespace
}  // namespace example::trajectory

int main(int argc, char** argv) {
  CLI::App app("Trains an LSTM to predict pedestrians' paths. With no flags, it uses a simulated crowd.", "examples/run trajectory");
  example::trajectory::Settings settings;
  example::trajectory::add_flags(app, settings);
  return example::run_program(app, settings, argc, argv, [&] { example::trajectory::run(settings); });
}
