#include "support/support.hpp"

namespace transducer {
namespace {

/// The probability of all the ways on from a frame and a place. The blank is class 0.
double paths_from(const Doubles& p, Index row, const std::vector<Index>& frames, const std::vector<int>& labels,
                  std::size_t frame, std::size_t place) {
  if (frame == frames.size()) return place == labels.size() ? 1 : 0;
  double total = p(row, frames[frame], place, 0) * paths_from(p, row, frames, labels, frame + 1, place);
  if (place < labels.size())
    total += p(row, frames[frame], place, labels[place]) * paths_from(p, row, frames, labels, frame, place + 1);
  return total;
}

}  // namespace

TEST_CASE("rnnt_loss sums over all alignments", "[losses][transducer]") {
  const Bools frames = mask_from({"1111", "0101", "0010", "0000"});
  const Bools labels = mask_from({"111", "110", "000", "100"});
  const Ints targets({4, 3}, {1, 2, 2, 3, 1, -9, 0, 0, 0, 1, 0, 0});
  const sg::Parameters<double> params;
  const auto logits = params.add("logits", poisoned(random_tensor({4, 4, 4, 4}, 1, -2, 2), frames));
  const auto losses = [&](Ids ids, Flags live) {
    return sg::rnnt_loss(sg::masked(logits, sg::constant(frames)), sg::masked(ids, live), {sg::Reduction::none, 0});
  };
  const Doubles p = sg::at_once([&] { return sg::softmax(logits, -1); });
  const auto f = sg::compile(losses);
  check_close(f(targets, labels), {-std::log(paths_from(p, 0, {0, 1, 2, 3}, {1, 2, 2}, 0, 0)),
                                   -std::log(paths_from(p, 1, {1, 3}, {3, 1}, 0, 0)), -std::log(p(2, 2, 0, 0)), 0});
  check_gradients(params, [&] { return sg::sum(losses(sg::constant(targets), sg::constant(labels))); });
  CHECK_THROWS_WITH(f(targets, mask_from({"111", "110", "100", "100"})), mentions("blanks in a target"));
  CHECK_THROWS_WITH(f(targets, mask_from({"011", "110", "000", "100"})), mentions("not padded on the right"));
}

TEST_CASE("rnnt_loss takes labels with holes, and a class that is ruled out", "[losses][transducer]") {
  const auto loss = sg::compile([](Real logits, Flags places, Ids ids, Flags live) {
    return sg::rnnt_loss(sg::masked(logits, sg::unsqueeze(places, 1)), sg::masked(ids, live));
  });
  // Two frames and one label have two alignments, each of three choices among three classes.
  Doubles logits = Doubles::zeros({1, 2, 4, 3});
  const auto run = [&](const char* places) {
    return loss(logits, mask_from({places}), Ints({1, 3}, {7, 1, 7}), mask_from({"010"}));
  };
  check_close(run("0101"), {-std::log(2.0 / 27)});
  CHECK_THROWS_WITH(run("0100"), mentions("no place for"));
  logits(0, 0, 1, 1) = -kInfinity;
  check_close(run("0101"), {-std::log(1.0 / 18)});
  logits(0, 1, 1, 1) = -kInfinity;
  check_close(run("0101"), {kInfinity});
}

}  // namespace transducer
