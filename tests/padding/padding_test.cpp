// Random stacks of layers, run on a tight batch and on the same batch among dead rows and steps full of NaN. Losses,
// live counts, gradients and states must agree.

#include <set>
#include "padding/layers.hpp"
#include "support/refusals.hpp"
#include "support/seeds.hpp"

namespace padding {
namespace {

/// Where dead steps go. Dead rows go anywhere, except with `last`.
enum class Placing { last, first, sides_alike, holes_alike, sides, holes };
enum class Gate { none, steps, rows, batch, cond, depth, recompute, grad, jvp };

constexpr std::array kPlacings{
    "last", "first", "on both sides, alike in all rows", "in holes, alike in all rows", "on both sides", "in holes"};
constexpr std::array kGates{
    "",     "gated by steps: ", "gated by rows: ", "gated: ", "cond: ", "stochastic_depth: ", "recompute: ", "grad: ",
    "jvp: "};

struct Stage {
  const Layer* layer;
  Gate gate;
  std::uint64_t seed;
};

struct Program {
  std::uint64_t seed;
  Index rows;
  Index steps;
  Index features;
  Index dead_rows;
  Index dead_steps;
  Placing placing;
  bool ragged;                // the tight batch has a mask too, with rows of any length
  std::vector<Stage> stages;  // the last is a loss
};

bool suits(const Layer& layer, const Program& program) {
  const auto has = [&](unsigned traits) { return (layer.traits & traits) != 0; };
  const Placing placing = program.placing;
  const bool is_outside = placing == Placing::last || placing == Placing::first || placing == Placing::sides;
  if (has(Layer::kWindows) && (program.steps == 0 || !is_outside)) return false;
  if (has(Layer::kFromEnd) && (program.ragged || placing == Placing::holes)) return false;
  if (has(Layer::kMixesRows) && placing >= Placing::sides) return false;
  if (has(Layer::kFillsHoles) && placing == Placing::holes_alike) return false;
  const auto appends = [](const Stage& stage) { return (stage.layer->traits & Layer::kAppends) != 0; };
  if (has(Layer::kByPosition) && std::ranges::any_of(program.stages, appends)) return false;
  return placing == Placing::last ? !has(Layer::kReverses) : !has(Layer::kByPosition);
}

Program generate(std::uint64_t seed, bool with_gradients) {
  sg::Random random(seed, 3);
  const Index common = 1 + random.below(5);  // sizes coincide on purpose, in the tight batch or the padded one
  const auto size = [&](Index least) {
    return random.below(2) == 0 ? common : random.below(30) == 0 ? least : 1 + random.below(6);
  };
  const auto extra = [&](Index have) {
    return have <= common && random.below(2) == 0 ? common - have : random.below(5);
  };
  Program p{seed, size(0), size(0), size(1), 0, 0, static_cast<Placing>(random.below(6)), random.below(2) == 0, {}};
  p.dead_rows = extra(p.rows);
  p.dead_steps = extra(p.steps);
  p.ragged = p.ragged || p.steps == 0;  // without a mask, an empty sequence is one that pad can lengthen
  for (const std::size_t depth = 1 + random.below(random.below(4) == 0 ? 12 : 5); p.stages.size() < depth;) {
    const Layer& layer = layers()[random.below(std::ssize(layers()))];
    const bool gated = !(layer.traits & Layer::kMovesSteps) && random.below(3) == 0;
    const auto gate = static_cast<Gate>(gated ? 1 + random.below(6) : 0);
    if (suits(layer, p)) p.stages.push_back({&layer, gate, static_cast<std::uint64_t>(random.below(1000))});
  }
  for (Index left = with_gradients ? 1 + random.below(2) : 0; left > 0; --left) {
    Stage& stage = p.stages[random.below(std::ssize(p.stages))];
    stage.gate = random.below(3) == 0 ? Gate::jvp : Gate::grad;
  }
  p.stages.push_back({&losses()[random.below(std::ssize(losses()))], Gate::none, seed});
  return p;
}

struct Batch {
  Doubles x;
  Ints ids;
  Bools keep;
  Bools rows;
  Bools steps;
  Doubles speakers;
};

/// `count` places among `count + dead`, in order.
std::vector<Index> places(Index count, Index dead, Placing placing, sg::Random random) {
  std::vector<Index> all(count + dead);
  std::iota(all.begin(), all.end(), 0);
  if (placing == Placing::holes || placing == Placing::holes_alike) {
    random.shuffle(all);
  } else if (placing == Placing::first) {
    std::rotate(all.begin(), all.begin() + dead, all.end());
  } else if (placing != Placing::last) {
    std::rotate(all.begin(), all.begin() + random.below(dead + 1), all.end());
  }
  all.resize(count);
  std::sort(all.begin(), all.end());
  return all;
}

/// In half of the batches a mask on rows hides the dead ones, and the mask on steps may be anything there.
Batch make_batch(const Program& p, Index dead_rows, Index dead_steps) {
  const Shape shape{p.rows + dead_rows, p.steps + dead_steps};
  const bool by_rows = p.seed % 2 == 0;
  Batch batch{Doubles::full(shape + Shape{p.features}, kNan),
              Ints::full(shape, -7),
              random_mask(shape, p.seed),
              Bools::full(shape.before(1), !by_rows),
              random_mask(shape, p.seed + 1, by_rows ? 0.5 : 0),
              Doubles::full({shape[0], 2}, kNan)};
  const auto rows =
      places(p.rows, dead_rows, p.placing == Placing::last ? Placing::last : Placing::holes, sg::Random(p.seed, 4));
  for (Index row = 0; row < p.rows; ++row) {
    sg::Random random(p.seed, 100 + row);
    const Index length = p.ragged ? random.below(p.steps + 1) : p.steps;
    const auto steps =
        places(p.steps, dead_steps, p.placing, sg::Random(p.seed, p.placing >= Placing::sides ? 10 + row : 5));
    batch.rows(rows[row]) = true;
    for (Index i = 0; i < 2; ++i) batch.speakers(rows[row], i) = std::sin(static_cast<double>(2 * row + i));
    for (Index step = 0; step < shape[1]; ++step) batch.steps(rows[row], step) = false;
    for (Index step = 0; step < length; ++step) {
      batch.steps(rows[row], steps[step]) = true;
      batch.keep(rows[row], steps[step]) = random.below(3) > 0;
      batch.ids(rows[row], steps[step]) = static_cast<int>(random.below(5));
      for (Index i = 0; i < p.features; ++i) batch.x(rows[row], steps[step], i) = random.uniform(-1, 1);
    }
  }
  return batch;
}

/// A gated stage also hands out a side loss.
Real apply_stage(const Stage& stage, Site& site, const Real& x, Real& side_loss) {
  const auto branch = [&](const Real& in) {
    Real y = stage.layer->apply(site, in);
    if (stage.gate != Gate::none) side_loss = sg::cos(sg::mean(y));
    return y;
  };
  switch (stage.gate) {
    case Gate::steps:
      return sg::gated(site.step_flags(x), x, branch);
    case Gate::rows:
      return sg::gated(site.row_flags(x), x, branch);
    case Gate::batch:
      return sg::gated(site.batch_flag(x), x, branch);
    case Gate::cond:
      return sg::cond(
          site.batch_flag(x), [&] { return branch(x); }, [&] { return sg::sin(x); });
    case Gate::depth:
      return sg::stochastic_depth(x, 0.7, branch);
    case Gate::recompute:
      return sg::recompute(branch)(x);
    case Gate::grad:
      return sg::tanh(sg::grad(sg::sin(branch(x)), x)) + x / 2;
    case Gate::jvp:
      return sg::tanh(sg::jvp(branch(x), x, sg::cos(x))) + 0.1;
    default:
      return branch(x);
  }
}

/// One optimizer takes the embedding, and another what that leaves.
void step_in_turns(const sg::Parameters<double>& params) {
  sg::Sgd(params / "embed", {.learning_rate = 0.1, .weight_decay = 0.1}).step();
  sg::Adam(params, {.learning_rate = 0.1, .eps = 0.1, .weight_decay = 0.1}).step();
}

/// The tight run fills `tight_steps`, by stage, for the padded one.
std::vector<double> outcome(const Program& p, bool padded, std::vector<Index>& tight_steps, int threads = 1) {
  const sg::Parameters<double> params(p.seed);
  std::vector<sg::State<double>> states;
  const sg::Embedding<double> embed(params / "embed", 5, p.features);
  const auto model = [&](Real x, Ids ids, const Flags& keep, const Flags& rows, const Flags& steps,
                         const Real& speakers) {
    const auto joins = [](const Stage& stage) { return (stage.layer->traits & Layer::kJoins) != 0; };
    if (padded || p.ragged || std::ranges::any_of(p.stages, joins)) {
      x = sg::masked(sg::masked(x, rows), steps);
      ids = sg::masked(sg::masked(ids, rows), steps);
    }
    x = x + embed(ids) / 2;
    std::optional<Flags> aligned_keep = keep;
    Real count;
    Real total = sg::zeros<double>({});
    for (std::size_t i = 0; i < p.stages.size(); ++i) {
      const Stage& stage = p.stages[i];
      if (!padded) tight_steps.push_back(x.shape()[1]);
      Site site{sg::Random(stage.seed),
                params / std::to_string(i),
                p.features,
                tight_steps[i],
                aligned_keep,
                states,
                speakers};
      Real side_loss = sg::zeros<double>({});
      count = sg::live_count(x);
      x = apply_stage(stage, site, x, side_loss);
      total = total + side_loss;
      if (stage.layer->traits & Layer::kMovesSteps) aligned_keep.reset();
    }
    return std::pair{total + x, count};
  };
  const Batch batch = make_batch(p, padded ? p.dead_rows : 0, padded ? p.dead_steps : 0);
  const auto step =
      sg::compile(model, {.threads = threads, .debug = {.split_all = threads > 1}, .print_warnings = false});
  const auto backward = [&] {
    return step.backward(batch.x, batch.ids, batch.keep, batch.rows, batch.steps, batch.speakers);
  };
  if (p.seed % 4 == 1) {
    backward();
    step_in_turns(params);
  }
  const auto [loss, count] = backward();
  std::vector<double> all{loss.item(), count.item()};
  for (const double entry : take_gradients(params)) all.push_back(entry);
  for (const auto& state : states) {
    for (const double entry : state.value()) all.push_back(entry);
  }
  return all;
}

/// Empty if the two batches agree, and else how they differ or the error. Entry 0 is the loss, and entry 1 the live
/// count.
std::string verdict_on(const Program& program) {
  try {
    std::vector<Index> tight_steps;
    const std::vector<double> tight = outcome(program, false, tight_steps);
    if (std::ranges::any_of(tight, [](double entry) { return std::isnan(entry); })) return "the tight batch gives NaN";
    const std::vector<double> padded = outcome(program, true, tight_steps);
    const int threads = std::array{1, 1, 1, 1, 2, 7, 64}[program.seed % 7];
    if (threads > 1 && bits_of(outcome(program, true, tight_steps, threads)) != bits_of(padded))
      return "the bits differ on " + std::to_string(threads) + " threads";
    return difference(padded, tight, 1e-7);
  } catch (const sg::Error& error) {
    return error.what();
  }
}

/// Empty if the program gives the right result or a refusal.
std::string fault_of(const Program& program) {
  const std::string verdict = verdict_on(program);
  return is_refusal(verdict) ? "" : verdict;
}

/// Takes away stages, gates and sizes for as long as it still fails.
Program shrunk(Program program) {
  std::vector<Program> smaller;
  for (std::size_t i = 0; i + 1 < program.stages.size(); ++i) {
    auto& stages = smaller.emplace_back(program).stages;
    stages.erase(stages.begin() + static_cast<Index>(i));
    if (program.stages[i].gate != Gate::none) smaller.emplace_back(program).stages[i].gate = Gate::none;
  }
  for (Index Program::*size : {&Program::rows, &Program::steps, &Program::features}) {
    if (program.*size > 1) --(smaller.emplace_back(program).*size);
  }
  for (Index Program::*size : {&Program::dead_rows, &Program::dead_steps}) {
    if (program.*size > 0) --(smaller.emplace_back(program).*size);
  }
  const auto failing = std::ranges::find_if(smaller, [](const Program& other) { return !fault_of(other).empty(); });
  return failing == smaller.end() ? program : shrunk(*failing);
}

std::string describe(const Program& p) {
  std::ostringstream text;
  text << "seed " << p.seed << ": " << (p.ragged ? "ragged " : "") << Shape{p.rows, p.steps, p.features} << " with "
       << p.dead_rows << " dead rows, and " << p.dead_steps << " dead steps " << kPlacings[static_cast<int>(p.placing)];
  for (const Stage& stage : p.stages)
    text << "\n  " << kGates[static_cast<int>(stage.gate)] << stage.layer->name << " #" << stage.seed;
  return text.str() + "\n" + fault_of(p);
}

void check_programs(bool with_gradients) {
  Refusals refusals;
  for_each_seed([&](std::uint64_t seed) {
    const Program program = generate(seed, with_gradients);
    const std::string verdict = verdict_on(program);
    const bool passes = verdict.empty() || is_refusal(verdict);
    refusals.count(is_refusal(verdict));
    INFO((passes ? "" : describe(shrunk(program))));
    CHECK(passes);
  });
  CHECK(refusals.are_rare());
}

}  // namespace
}  // namespace padding

TEST_CASE("padding changes no result of a random stack", "[programs][padding]") { padding::check_programs(false); }

TEST_CASE("a fused chain has room for the results that another repeats from it", "[padding][gradients]") {
  using namespace padding;
  const auto named = [](const auto& all, std::string_view name) {
    const auto found = std::ranges::find_if(all, [&](const Layer& layer) { return layer.name == name; });
    REQUIRE(found != all.end());
    return &*found;
  };
  const std::vector<Stage> stages{{named(layers(), "softmax"), Gate::grad, 462},
                                  {named(losses(), "weighted cross_entropy"), Gate::none, 5373}};
  CHECK_THAT(fault_of({5373, 2, 2, 1, 0, 0, Placing::sides, false, stages}), Catch::Matchers::Equals(""));
}

TEST_CASE("padding changes no result of a random stack with gradients in it", "[programs][padding][gradients]") {
  padding::check_programs(true);
}

TEST_CASE("every layer's second derivatives match finite differences, with NaN in the padding",
          "[padding][gradients]") {
  // These give gradients that are not their slopes, on purpose. Stateful reads its first call's state as a constant.
  const std::set<std::string> skewed{"gradient gates", "custom_gradient", "decoding", "decoding from a masked state",
                                     "Stateful"};
  const Bools live = mask_from({"01111", "11100", "00000"});
  const Doubles input = poisoned(random_tensor({3, 5, 2}, 1), live);
  for (const auto* list : {&padding::layers(), &padding::losses()}) {
    for (const padding::Layer& layer : *list) {
      for (std::uint64_t seed = 0;
           seed < 4 && !skewed.contains(layer.name) && !(layer.traits & padding::Layer::kFromEnd); ++seed) {
        CAPTURE(layer.name, seed);
        const sg::Parameters<double> params(seed);
        std::vector<sg::State<double>> states;
        const auto penalty = [&](const Real& given, const Flags& steps) {
          padding::Site site{sg::Random(seed), params, 2, 3, {}, states};
          const Real x = sg::masked(given, steps);
          const Real y = sg::sin(layer.apply(site, x));
          Real total = sg::sum(sg::sin(sg::grad(y, x)));
          for (const Real& gradient : sg::grad(y, params.list())) total += sg::sum(sg::sin(gradient));
          return total;
        };
        const auto step = sg::compile(penalty, {.threads = 1, .print_warnings = false});
        step.backward(input, live);  // this makes the parameters
        const sg::GradientCheck check =
            sg::gradient_check({.tolerance = 1e-5, .most_entries = 30}, step, params, input, live);
        INFO(to_string(check));
        CHECK(check.passed);
      }
    }
  }
}
