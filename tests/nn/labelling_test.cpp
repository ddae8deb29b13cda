#include <map>

#include "support/support.hpp"

namespace labelling {
namespace {

using Path = std::vector<int>;

void for_each_path(int steps, int classes, const std::function<void(const Path&)>& f, Path path = {}) {
  if (std::ssize(path) == steps) return f(path);
  path.push_back(0);
  for (; path.back() < classes; ++path.back()) for_each_path(steps, classes, f, path);
}

std::vector<Index> live_steps(const Bools& live, Index row) {
  std::vector<Index> steps;
  for (Index step = 0; step < live.shape()[1]; ++step) {
    if (live(row, step)) steps.push_back(step);
  }
  return steps;
}

TEST_CASE("a CRF agrees with a sum over all paths", "[crf]") {
  const double scale = GENERATE(1.0, 600.0);  // at which products of probabilities underflow
  const sg::Parameters<double> params(1);
  const sg::Crf crf(params, 3, {.forbidden = {{0, 2}, {1, 2}, {1, 1}}, .forbidden_starts = {1}, .forbidden_ends = {0}});
  const auto scores = params.add("scores", random_tensor({4, 5, 3}, 2, -scale, scale));
  const Bools live = mask_from({"11111", "01011", "00000", "00100"});
  const Ints tags({4, 5}, {2, 2, 0, 0, 1, -1, 0, 9, 0, 1, 7, 7, 7, 7, 7, -1, -1, 2, -1, -1});
  const auto score_of = [&](Index row, const Path& path) {
    const std::vector<Index> steps = live_steps(live, row);
    if (path.front() == 1 || path.back() == 0) return -kInfinity;
    double total =
        params.at("start_transitions").value()(path.front()) + params.at("end_transitions").value()(path.back());
    for (std::size_t i = 0; i < path.size(); ++i) {
      if (i > 0 && path[i - 1] < 2 && path[i] > 1 - path[i - 1]) return -kInfinity;
      total +=
          scores.value()(row, steps[i], path[i]) + (i > 0 ? params.at("transitions").value()(path[i - 1], path[i]) : 0);
    }
    return total;
  };
  Doubles marginals = Doubles::zeros({4, 5, 3});
  Ints best = Ints::zeros({4, 5});
  Doubles best_scores = Doubles::zeros({4});
  const auto brute_force = [&] {
    double loss = 0;
    std::fill(marginals.begin(), marginals.end(), 0);
    for (const Index row : {0, 1, 3}) {
      const std::vector<Index> steps = live_steps(live, row);
      std::map<Path, double> all;
      for_each_path(static_cast<int>(steps.size()), 3, [&](const Path& path) { all[path] = score_of(row, path); });
      const auto [winner, top] = *std::ranges::max_element(all, {}, [](const auto& entry) { return entry.second; });
      double total = 0;
      for (const auto& [path, score] : all) total += std::exp(score - top);
      Path gold;
      for (std::size_t i = 0; i < steps.size(); ++i) {
        for (const auto& [path, score] : all) marginals(row, steps[i], path[i]) += std::exp(score - top) / total;
        best(row, steps[i]) = winner[i];
        gold.push_back(tags(row, steps[i]));
      }
      best_scores(row) = top;
      loss += (top + std::log(total) - all.at(gold)) / 3;
    }
    return loss;
  };
  const auto step = sg::compile([&](const Ids& given, const Flags& steps) {
    const Real x = sg::masked<double>(scores, steps);
    const auto path = crf.decode(x);
    return std::tuple{-sg::mean(crf.log_likelihood(x, given)), crf.marginals(x), path.tags, path.scores};
  });
  const auto [loss, found_marginals, found_best, found_scores] = step.backward(tags, live);
  check_close(loss, {brute_force()});
  check_close(found_marginals, marginals);
  check_close(found_best, best);
  check_close(found_scores, best_scores);
  check_against_differences(params, brute_force);
  CHECK(step.warnings().empty());
  CHECK_THROWS_WITH(step(Ints::full({4, 5}, 3), live), mentions("outside 0 to"));
}

Path collapsed(const Path& alignment, int blank) {
  Path labels;
  for (std::size_t i = 0; i < alignment.size(); ++i) {
    if (alignment[i] != blank && (i == 0 || alignment[i] != alignment[i - 1])) labels.push_back(alignment[i]);
  }
  return labels;
}

TEST_CASE("CTC and its searches agree with a sum over all alignments", "[ctc]") {
  constexpr int kBlank = 1;
  const sg::Parameters<double> params(1);
  const auto frames = params.add("frames", random_tensor({5, 5, 3}, 2, -3, 0));
  const Bools live = mask_from({"11111", "01111", "00000", "10100", "00110"});
  const Bools given = mask_from({"111", "101", "111", "000", "110"});
  const Ints targets({5, 3}, {0, 2, 2, 2, -1, 0, 9, 9, 9, 9, 9, 9, 0, 0, 9});
  const auto readings = [&](Index row) {
    const std::vector<Index> steps = live_steps(live, row);
    std::map<Path, double> all;
    for_each_path(static_cast<int>(steps.size()), 3, [&](const Path& path) {
      double score = 0;
      for (std::size_t i = 0; i < path.size(); ++i) score += frames.value()(row, steps[i], path[i]);
      all[collapsed(path, kBlank)] += std::exp(score);
    });
    return all;
  };
  const auto brute_force = [&] {
    return -(std::log(readings(0)[{0, 2, 2}]) / 3 + std::log(readings(1)[{2, 0}]) / 2 + std::log(readings(3)[{}])) / 4;
  };
  const auto loss = [&](bool zero_infinity) {
    return sg::compile([&, zero_infinity](const Ids& labels, const Flags& steps, const Flags& kept) {
      return sg::ctc_loss(sg::masked<double>(frames, steps), sg::masked(labels, kept),
                          {.blank = kBlank, .zero_infinity = zero_infinity});
    });
  };
  check_close(loss(true).backward(targets, live, given), {brute_force()});
  check_against_differences(params, brute_force);
  check_close(loss(false).backward(targets, live, given), {kInfinity});
  CHECK(std::isnan(frames.grad().value()(4, 2, 0)));
  CHECK(std::isfinite(frames.grad().value()(0, 2, 0)));
  CHECK_THROWS_WITH(loss(true)(Ints::ones({5, 3}), live, given), mentions("blanks"));

  const auto found = sg::ctc_beam_search(frames.value(), live, {.blank = kBlank, .beams = 100});
  for (Index row = 0; row < 5; ++row) {
    const auto all = readings(row);
    REQUIRE(found[row].size() == all.size());
    for (const auto& [labels, log_probability] : found[row])
      check_close(std::vector{log_probability}, {std::log(all.at(labels))});
    CHECK(std::ranges::is_sorted(found[row], std::greater(), &sg::CtcHypothesis::log_probability));
  }
  CHECK(sg::ctc_beam_search(frames.value(), live, {.beams = 2})[0].size() == 2);
}

TEST_CASE("CTC takes targets with no room for a label as empty", "[ctc]") {
  const auto loss = sg::compile([](Real frames, Ids targets) { return sg::ctc_loss(frames, targets); });
  CHECK(loss(Doubles::full({2, 3, 4}, -1.5), Ints::zeros({2, 0})).item() == 4.5);
}

TEST_CASE("a CRF's sums stay float under any precision", "[crf][precision]") {
  const sg::Parameters<float> params(1);
  const sg::Crf<float> crf(params, 2);
  params.at("transitions").assign(Floats({2, 2}, {0, -6, -6, 0}));
  const auto marginals = [&](sg::Precision precision) {
    return sg::compile([&](Float x) { return crf.marginals(x); },
                       {.precision = precision})(random_tensor<float>({2, 5, 2}, 1, -9, 9));
  };
  for (const sg::Precision narrow : {sg::Precision::bf16(), sg::Precision::int8_weights()})
    check_close(marginals(narrow), marginals(sg::Precision::full()), 0);
}

TEST_CASE("greedy CTC decoding joins repeats across a hole, but not across a blank", "[ctc]") {
  const auto decode = sg::compile([](const Ids& best, const Flags& live) {
    return sg::unmask(sg::ctc_greedy_decode(sg::one_hot<double>(sg::masked(best, live), 3)), -1);
  });
  check_close(decode(Ints({2, 6}, {1, 1, 0, 1, 2, 2, 0, 2, 9, 2, 1, 9}), mask_from({"111111", "110110"})),
              {1, 1, 2, -1, -1, -1, 2, 1, -1, -1, -1, -1});
}

TEST_CASE("cross_entropy weighs classes, also in the parts of a batch", "[losses]") {
  const sg::Parameters<double> params;
  const auto scores = params.add("scores", Doubles({2, 3}, {1, 0, 0, 0, 2, 0}));
  const auto step = sg::compile([&](const Ids& targets, const Flags& live) {
    return sg::cross_entropy<double>(scores, targets, {.label_smoothing = 0.3, .weight = {1, 2, 4}}, live);
  });
  const Ints targets({2}, {0, 2});
  check_close(step.backward(targets, Bools::ones({2})), {1.762086}, 1e-6);
  const std::vector<double> whole = take_gradients(params);
  for (const Bools& part : {Bools({2}, {true, false}), Bools::zeros({2}), Bools({2}, {false, true})})
    step.accumulate(targets, part);
  check_close(take_gradients(params), whole);
  CHECK_THROWS_WITH(sg::compile([&](const Ids& ids) {
                      return sg::nll_loss<double>(scores, ids, {.weight = {1, 2}});
                    })(targets),
                    mentions("3 classes"));
}

TEST_CASE("class weights add little to the memory of cross_entropy", "[losses]") {
  const double smoothing = GENERATE(0.0, 0.1);
  const sg::Parameters<double> params(1);
  const sg::Linear head(params / "head", 4, 500);
  const auto learned = params.add("weights", Doubles::ones({500}));
  const auto memory = [&](const std::function<sg::ClassWeights()>& weights) {
    const auto f = sg::compile([&](const Real& x, const Ids& targets, const Flags& live) {
      return sg::cross_entropy(head(x), targets, {.label_smoothing = smoothing, .weight = weights()}, live);
    });
    f.backward(Doubles::ones({64, 4}), Ints::ones({64}), random_mask({64}, 1));
    return f.stats().memory_bytes;
  };
  const Index most = memory([] { return sg::ClassWeights(); }) * 5 / 4;
  CHECK(memory([] { return sg::ClassWeights(Doubles::ones({500})); }) < most);
  CHECK(memory([&] { return sg::ClassWeights(Real(learned)); }) < most);
}

TEST_CASE("weighted cross_entropy has the values and the derivatives of its formula", "[losses]") {
  const double smoothing = GENERATE(0.0, 0.3);
  const sg::Parameters<double> params;
  const auto scores = params.add("scores", random_tensor({2, 2, 11}, 1));
  const auto weights = params.add("weights", random_tensor({11}, 2, 0.5, 2));
  Doubles bans = Doubles::zeros({2, 2, 11});
  bans(0, 1, 4) = bans(1, 1, 10) = -kInfinity;
  const Ints ids({2, 2}, {0, 10, -1, 3});
  const auto loss = [&](const Real& x, const Real& w, const Ids& targets) {
    return sg::cross_entropy(x, targets, {.label_smoothing = smoothing, .weight = w}, targets >= 0);
  };
  const auto first = [&](const Real& ban, const Ids& targets) { return loss(ban + scores, weights, targets); };
  const auto formula = [&](const Real& ban, const Ids& targets) {
    const Real losses = sg::masked(-sg::log_softmax(ban + scores, -1), ban == 0) * weights;
    const Real chosen = sg::one_hot<double>(sg::masked(targets, targets >= 0), 11);
    const Real each = sg::sum(losses * chosen, -1) * (1 - smoothing) + sg::mean(losses, -1) * smoothing;
    return sg::sum(each) / sg::sum(chosen * weights);
  };
  check_close(sg::compile(first)(bans, ids), sg::compile(formula)(bans, ids));
  check_close(sg::compile(first, {.passes = {.pack = false}})(bans, ids), sg::compile(formula)(bans, ids));
  check_gradients(params, first, bans, ids);
  const auto second = [&](const Real& ban, const Ids& targets) {
    const Real x = ban + scores;
    const Real& w = weights;
    const Real y = loss(x, w, targets);
    return sg::sum(sg::square(sg::grad(y, x))) + sg::sum(sg::square(sg::grad(y, w)));
  };
  check_gradients(params, second, bans, ids);
  const auto in_loop = [&](const Real& ban, const Ids& targets) {
    const auto step = [&](const Real& total, const Real& x) {
      const Real next = total + loss(x, weights, sg::select(targets, 1, 0));
      return std::pair{next, next};
    };
    return sg::scan(sg::zeros<double>({}), ban + scores, step).first;
  };
  check_gradients(params, in_loop, bans, ids);
}

TEST_CASE("an impossible target of weight 0 adds nothing of its own", "[losses]") {
  const double smoothing = GENERATE(0.0, 0.5);
  const auto f = sg::compile([&](const Real& scores, const Ids& targets) {
    return sg::cross_entropy(scores, targets,
                             {.reduction = sg::Reduction::sum, .label_smoothing = smoothing, .weight = {1, 0, 3}});
  });
  const auto [loss, gradients] = f.argument_gradients(Doubles({1, 3}, {0, -kInfinity, 0}), Ints({1}, {1}));
  check_close(loss, {smoothing * 2 * std::log(2)});
  check_close(std::get<0>(gradients), {smoothing / 2, 0, -smoothing / 2});
}

TEST_CASE("a target of 0 on a score of minus infinity adds nothing", "[losses]") {
  const auto f = sg::compile([](const Real& scores, const Real& targets) {
    return sg::cross_entropy(scores, targets, {.label_smoothing = 0.1}) +
           sg::kl_div(sg::log_softmax(scores, -1), targets, {.batchmean = true});
  });
  const auto [loss, gradients] = f.argument_gradients(Doubles({1, 3}, {0, -kInfinity, 0}), Doubles({1, 3}, {1, 0, 0}));
  check_close(loss, {2 * std::log(2)});
  check_close(std::get<0>(gradients), {-0.95, 0, 0.95});
}

}  // namespace
}  // namespace labelling
