// Classifies images with a residual network under stochastic depth. The model is in model.hpp.

#include "common/program.hpp"
#include "stochastic_depth/images.hpp"
#include "stochastic_depth/model.hpp"

namespace example::stochastic_depth {
namespace {

constexpr Index kRows = 64;

struct Settings : CommonFlags {
  fs::path data;
  double survival = 0.5;
};

/// A short last batch is padded with dead rows.
struct Batch {
  Floats images;
  Ints labels = Ints::zeros({kRows});
  Bools live = Bools::zeros({kRows});

  Batch(const Images& all, const std::vector<Index>& order, Index first)
      : images(Floats::zeros({kRows, all.height, all.width, 1})) {
    const Index size = all.height * all.width;
    for (Index row = 0; row < std::min(kRows, all.count() - first); ++row) {
      const unsigned char* pixels = &all.pixels[order[first + row] * size];
      std::transform(pixels, pixels + size, images.data() + row * size, [](float pixel) { return pixel / 128 - 1; });
      labels(row) = all.labels[order[first + row]];
      live(row) = true;
    }
  }
};

std::vector<Index> in_order(const Images& images) {
  std::vector<Index> order(images.count());
  std::iota(order.begin(), order.end(), 0);
  return order;
}

double accuracy(const auto& classify, const Images& images) {
  const std::vector<Index> order = in_order(images);
  double right = 0;
  for (Index first = 0; first < images.count(); first += kRows) {
    const Batch batch(images, order, first);
    const Floats scores = classify(batch.images, batch.live);
    for (Index row = 0; row < kRows && batch.live(row); ++row) {
      const float* own = &scores(row, 0);
      right += std::max_element(own, own + kClasses) - own == batch.labels(row) ? 1 : 0;
    }
  }
  return right / static_cast<double>(images.count());
}

void run(const Settings& s) {
  const Stopwatch clock;
  if (s.data.empty()) progress("The images are generated stripes. Use --data for Fashion-MNIST.");
  const Images train = s.data.empty() ? generate_images(4000, sg::Random(s.seed, 0)) : read_images(s.data, "train");
  const Images test = s.data.empty() ? generate_images(1000, sg::Random(s.seed, 1)) : read_images(s.data, "t10k");

  const sg::Parameters<float> params(s.seed);
  const ResNet model(params, kClasses, s.survival);
  const auto classify =
      sg::compile([&](Real images, Flags live) { return model(sg::masked(images, live)); }, {.threads = s.threads});
  const auto step = sg::compile(
      [&](Real images, Ids labels, Flags live) { return sg::cross_entropy(model(sg::masked(images, live)), labels); },
      {.threads = s.threads});

  const int epochs = s.epochs_or(s.data.empty() ? 3 : 5);
  const Index steps = epochs * ((train.count() + kRows - 1) / kRows);
  sg::AdamW optimizer(params, {.learning_rate = 4e-3, .weight_decay = 0.05});
  optimizer.set_threads(s.threads);
  optimizer.set_schedule(sg::warmup_schedule(steps / 20, sg::cosine_schedule(steps - steps / 20 + 1)));
  for (int epoch = 0; epoch < epochs; ++epoch) {
    std::vector<Index> order = in_order(train);
    sg::Random(s.seed, 2 + epoch).shuffle(order);
    double loss = 0;
    for (Index first = 0, done = 1; first < train.count(); first += kRows, ++done) {
      const Batch batch(train, order, first);
      loss += step.backward(batch.images, batch.labels, batch.live).item();
      optimizer.step();
      if (done % 300 != 0 && first + kRows < train.count()) continue;
      progress(format("epoch %d/%d  batch %" PRId64 "  loss %.3f  %.0f s", epoch + 1, epochs, done,
                      loss / static_cast<double>(done), clock.seconds()));
    }
  }
  const double score = accuracy(classify, test);
  if (s.json) return print_json({{"accuracy", score}, {"seconds", clock.seconds()}});
  std::printf("test accuracy %.2f%% after %.0f s\n", 100 * score, clock.seconds());
}

}  // namespace
}  // namespace example::stochastic_depth

int main(int argc, char** argv) {
  CLI::App app("Trains a residual CNN with stochastic depth. With no flags, it uses generated images.",
               "examples/run stochastic_depth");
  example::stochastic_depth::Settings settings;
  app.add_option("--data", settings.data, "Folder of Fashion-MNIST's four IDX files");
  app.add_option("--survival", settings.survival, "Chance that the last block runs; 1 drops nothing")
      ->check(CLI::Range(0.0, 1.0))
      ->capture_default_str();
  return example::run_program(app, settings, argc, argv, [&] { example::stochastic_depth::run(settings); });
}
