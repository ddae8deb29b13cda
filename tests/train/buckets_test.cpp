#include <set>

#include "support/support.hpp"

TEST_CASE("buckets give each example once an epoch, over any ranks, in a few shapes", "[buckets]") {
  sg::Random random(1);
  std::vector<sg::Lengths> lengths(500);
  for (auto& example : lengths) example = {static_cast<int>(random.below(30)), 1 + static_cast<int>(random.below(20))};
  const sg::Buckets buckets(lengths, {.buckets = 4, .max_tokens = 300, .seed = 7});
  for (const int ranks : {1, 3, 7}) {
    std::vector<int> seen(500);
    std::set<std::pair<Index, sg::Lengths>> shapes;
    for (int rank = 0; rank < ranks; ++rank) {
      CHECK(buckets.epoch(2, {rank, ranks}).size() == buckets.epoch(2, {0, ranks}).size());
      for (const sg::BucketBatch& batch : buckets.epoch(2, {rank, ranks})) {
        shapes.emplace(batch.rows, batch.steps);
        CHECK(batch.rows * (batch.steps[0] + batch.steps[1]) <= 300);
        const sg::PaddedIds padded =
            batch.pad(1, [&](Index i) { return std::vector<int>(lengths[i][1], static_cast<int>(i)); });
        for (Index row = 0; row < batch.rows; ++row) seen[padded.ids(row, 0)] += padded.live(row, 0) ? 1 : 0;
      }
    }
    CHECK(seen == std::vector(500, 1));
    CHECK(shapes.size() == buckets.buckets().size());
    CHECK((shapes.size() > 1 && shapes.size() <= 4));
  }
  CHECK(buckets.epoch(1)[0].examples ==
        sg::Buckets(lengths, {.buckets = 4, .max_tokens = 300, .seed = 7}).epoch(1)[0].examples);
  CHECK(buckets.epoch(1)[0].examples != buckets.epoch(2)[0].examples);
}

TEST_CASE("an over-long example needs a policy", "[buckets]") {
  const std::vector<sg::Lengths> lengths{{2}, {9}};
  CHECK_THROWS_WITH(sg::Buckets(lengths, {.boundaries = {{4}}}), mentions("example 1"));
  CHECK_THROWS_WITH(sg::Buckets(lengths, {.max_tokens = 8}), mentions("example 1"));
  const sg::Buckets skipping(lengths, {.boundaries = {{4}}, .over_long = sg::OverLong::skip});
  CHECK((skipping.over_long() == std::vector<Index>{1} && skipping.epoch(0)[0].examples.size() == 1));
  const sg::Buckets cutting(lengths, {.boundaries = {{4}}, .max_tokens = 8, .over_long = sg::OverLong::truncate});
  CHECK(std::ranges::count(cutting.epoch(0)[0].pad(0, [&](Index i) { return std::vector<int>(lengths[i][0]); }).live,
                           true) == 6);
}

TEST_CASE("500 shapes leave the cache and the memory bounded", "[buckets]") {
  const sg::Parameters<float> params;
  const sg::Lstm lstm(params, 2, 4);
  const auto step = sg::compile([&](Float x) { return sg::mean(lstm(x).outputs); }, {.max_plans = 8});
  step.backward(Floats::zeros({25, 20, 2}));
  const Index largest = step.stats().memory_bytes;
  long held = 0;
  for (int shape = 0; shape < 500; ++shape) {
    step.backward(Floats::zeros({1 + shape % 25, 1 + shape / 25, 2}));
    if (shape == 99) held = live_allocations();
  }
  CHECK(live_allocations() < held + held / 10);
  CHECK(step.stats().plans == 8);
  CHECK(step.stats().memory_bytes <= largest + largest / 10);
}
