// Trains on buckets of sentences of similar length: across processes under mpirun, and otherwise in one.

#include <cstdio>
#include <cstdlib>
#include <skipgrad/skipgrad.hpp>
#ifdef EXAMPLE_HAS_MPI
#include <skipgrad/mpi.hpp>
#endif

namespace sg = skipgrad;

namespace buckets {

/// Stands in for sg::mpi::World when there is only this process.
struct OneProcess {
  static int rank() { return 0; }
  static int size() { return 1; }
  static sg::Shard shard() { return {}; }
  static void broadcast(const sg::Parameters<float>& /*params*/, sg::Optimizer& /*optimizer*/) {}
  static void all_reduce(const sg::Parameters<float>& /*params*/) {}
  static std::vector<double> sum(std::vector<double> numbers) { return numbers; }
};

template <class World>
void train(World world) {
  // Every process makes the same 2,000 sentences, of 2 to 40 words. The task is to repeat the first word at each step.
  sg::Random random(1);
  std::vector<std::vector<int>> sentences(2000);
  std::vector<sg::Lengths> lengths;
  for (auto& sentence : sentences) {
    sentence.resize(2 + random.below(39));
    for (int& word : sentence) word = static_cast<int>(random.below(4));
    lengths.push_back({static_cast<int>(sentence.size())});
  }

  sg::Parameters<float> params(/*seed=*/1);
  sg::Embedding embed(params / "embed", 4, 8);
  sg::Gru gru(params / "gru", 8, 32);
  sg::Linear head(params / "head", 32, 4);
  const auto step = sg::compile(
      [&](sg::Var<int> ids, sg::Var<bool> live) {
        const auto scores = head(gru(embed(sg::masked(ids, live))).outputs);
        const auto labels = sg::expand(sg::slice(ids, 1, 0, 1), ids.shape());
        return std::pair{sg::cross_entropy(scores, labels), sg::sum(sg::cast<int>(sg::argmax(scores, -1) == labels))};
      },
      {.threads = 1});
  sg::Adam optimizer(params, {.learning_rate = 1e-2});

  const sg::Buckets buckets(lengths, {.boundaries = {{10}, {20}, {40}}, .max_tokens = 400});
  world.broadcast(params, optimizer);  // all processes start from the first one's weights
  std::vector<double> totals;
  for (int epoch = 0; epoch < 6; ++epoch) {
    double words = 0, correct = 0;
    for (const sg::BucketBatch& batch : buckets.epoch(epoch, world.shard())) {  // this process's share
      const auto [ids, live] = batch.pad(0, [&](sg::Index i) { return sentences[i]; });
      correct += step.accumulate(ids, live).second.item();
      words += std::count(live.begin(), live.end(), true);
      world.all_reduce(params);  // averages the gradients over the live words of all processes
      sg::clip_grad_norm(params, 1);
      optimizer.step();
    }
    totals = world.sum({words, correct});
  }

  if (world.rank() != 0) return;
  std::printf("processes: %d\n", world.size());
  for (const sg::BucketBatch& bucket : buckets.buckets()) {
    std::printf("%zu sentences in batches of [%d, %d]\n", bucket.examples.size(), static_cast<int>(bucket.rows),
                bucket.steps[0]);
  }
  std::printf("last epoch: %.0f words, accuracy %.2f\n", totals[0], totals[1] / totals[0]);
}

}  // namespace buckets

int main() {
  // mpirun and srun set one of these.
  if (std::getenv("OMPI_COMM_WORLD_SIZE") || std::getenv("PMI_SIZE") || std::getenv("PMIX_RANK")) {
#ifdef EXAMPLE_HAS_MPI
    buckets::train(sg::mpi::World());
    return 0;
#else
    std::fprintf(stderr, "warning: this program was built without MPI, so each process trains alone\n");
#endif
  }
  buckets::train(buckets::OneProcess());
  return 0;
}
