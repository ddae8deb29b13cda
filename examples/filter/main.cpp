// Learns a Kalman filter's noise from pedestrians' tracks with dropped readings, and draws its uncertainty.

#include "common/program.hpp"
#include "filter/model.hpp"
#include "filter/picture.hpp"
#include "trajectory/datasets.hpp"

namespace example::filter {

struct Outcome {
  double log_likelihood;  // of a held-out coordinate, on average
  std::string picture;
};

Outcome train_and_test(bool adapts, const Tracks& train, const Tracks& test, const CommonFlags& flags) {
  const sg::Parameters<double> params(flags.seed);
  const Filter filter(params, adapts);
  const auto run = sg::compile(
      [&](Number readings, Flags seen, Flags live) {
        const Estimates found = filter(sg::masked(readings, live), seen);
        return std::tuple{-sg::sum(found.log_likelihood) / sg::sum(sg::cast<double>(seen)), found.positions,
                          found.covariances};
      },
      {.threads = flags.threads});

  sg::Lbfgs lbfgs(params, {.max_iter = 10});
  for (int epoch = 1; epoch <= flags.epochs_or(5); ++epoch) {
    const double loss =
        lbfgs.step([&] { return std::get<0>(run.backward(train.readings, train.seen, train.live)).item(); });
    progress(format("%s noise, epoch %d: loss %.3f", adapts ? "learned" : "fixed", epoch, loss));
  }
  const auto [loss, positions, covariances] = run(test.readings, test.seen, test.live);
  return {-loss.item(), picture(test, positions, covariances)};
}

}  // namespace example::filter

int main(int argc, char** argv) {
  using namespace example;
  using namespace example::filter;
  CLI::App app("Learns a Kalman filter's noise from pedestrians' tracks. With no flags it uses a simulated crowd.");
  CommonFlags flags;
  fs::path data;
  std::string held_out = "zara1";
  fs::path out = "filter.svg";
  double drop = 0.3;
  auto* const folder = app.add_option("--data", data, "A folder with the eight files of ETH and UCY");
  app.add_option("--hold-out", held_out, "The scene to test on")
      ->check(
          CLI::IsMember(std::vector<std::string>(trajectory::kEthUcyScenes.begin(), trajectory::kEthUcyScenes.end())))
      ->needs(folder)
      ->capture_default_str();
  app.add_option("--drop", drop, "The share of the steps that lose their reading")
      ->check(CLI::Range(0.0, 0.9))
      ->capture_default_str();
  app.add_option("--picture", out, "The SVG file to draw a held-out track in")->capture_default_str();

  return run_program(app, flags, argc, argv, [&] {
    const trajectory::Dataset set =
        data.empty() ? trajectory::simulated_crowd(flags.seed) : trajectory::eth_ucy(data, held_out, {})[0];
    const Tracks train = tracks_of(set.train, drop, sg::Random(flags.seed, 1));
    const Tracks test = tracks_of(set.test, drop, sg::Random(flags.seed, 2));
    const Outcome fixed = train_and_test(false, train, test, flags);
    const Outcome learned = train_and_test(true, train, test, flags);
    write_file(out, learned.picture);
    if (flags.json)
      return print_json({{"fixed_log_likelihood", fixed.log_likelihood}, {"log_likelihood", learned.log_likelihood}});
    std::printf("Held-out log-likelihood of a coordinate: %.3f with fixed noise, %.3f with learned noise\n",
                fixed.log_likelihood, learned.log_likelihood);
    std::printf("The picture is in %s\n", out.string().c_str());
  });
}
