// Random programs, each held against the same program with every pass off, against finite differences, on
// several shapes in turn against a fresh function for each, and on many threads against one.

#include "support/lent_threads.hpp"
#include "support/refusals.hpp"
#include "support/seeds.hpp"
#include "support/support.hpp"

namespace {

/// Builds the same program at every trace. Its values are [rows, steps, width], or [rows, width] inside a loop.
class RandomProgram {
 public:
  RandomProgram(std::uint64_t seed, const sg::Parameters<double>& params) : random_(seed), params_(params) {}

  Real loss(const Real& x, const Flags& holes, const Flags& rows, const Flags& flag) {
    holes_ = holes;
    rows_ = rows;
    flag_ = flag;
    const Real dense = sg::slice(sg::slice(params_.at("dense"), 0, 0, x.shape()[0]), 1, 0, x.shape()[1]);
    std::vector<Real> values{sg::masked(x, holes) * params_.at("bias"), dense};
    grow(values, 2 + random_.below(7), 0);
    const Real last = chance(2) ? sg::masked(values.back(), mask_for(values.back())) : values.back();
    return sg::mean(sg::tanh(last)) +
           (chance(2) ? sg::sum(sg::sin(sg::masked(any_of(values), rows))) : sg::sum(sg::zeros<double>({})));
  }

 private:
  bool chance(Index one_in) { return random_.below(one_in) == 0; }
  Real any_of(const std::vector<Real>& values) {
    return chance(2) ? values.back() : values[random_.below(std::ssize(values))];
  }
  int any_axis(const Real& x) { return static_cast<int>(random_.below(x.rank())); }

  Flags mask_for(const Real& x) {
    switch (random_.below(6)) {
      case 0:
        return flag_;
      case 1:
        return x.rank() == 3 ? holes_ : rows_;
      case 2:
        return !rows_;
      case 3:
        return sg::unmask(sg::sum(x, -1) > 0.123);
      case 4:
        return x > -0.321;
      default:
        return rows_;
    }
  }

  void grow(std::vector<Real>& values, Index count, int depth) {
    for (Index i = 0; i < count; ++i) {
      const Real a = any_of(values);
      const Real b = any_of(values);
      values.push_back(depth < 2 && chance(3) ? control(values, a, b, depth + 1)
                       : chance(2)            ? entrywise(a, b)
                                              : along_axis(a, b, any_axis(a)));
    }
  }

  Real entrywise(const Real& a, const Real& b) {
    const Flags mask = mask_for(a);
    switch (random_.below(9)) {
      case 0:
        return sg::tanh(a) * b;
      case 1:
        return a - b;
      case 2:
        return sg::masked(a, mask);
      case 3:
        return sg::unmask(a, chance(2) ? 0 : 0.5);
      case 4:
        return sg::where(a > 0.0567, sg::sqrt(a), b);
      case 5:
        return sg::relu(sg::linear(a, params_.at("weight"), params_.at("bias")) + 0.0123);
      case 6:
        return sg::matmul(a, params_.at("weight")) + b;
      case 7:
        return sg::dropout(a, 0.3);
      default:
        return sg::sigmoid(a) + params_.at("bias");
    }
  }

  Real along_axis(const Real& a, const Real& b, int axis) {
    const Index size = a.shape()[axis];
    switch (random_.below(9)) {
      case 0:
        return a - sg::mean(b, axis, true);
      case 1:
        return sg::cumsum(a, axis);
      case 2:
        return sg::softmax(a, axis);
      case 3:
        return sg::flip(a, axis);
      case 4:
        return sg::concat({sg::slice(a, axis, 1), sg::slice(b, axis, 0, 1)}, axis);
      case 5:
        return sg::reshape(sg::tanh(sg::reshape(a, {a.shape().size()})), a.shape());
      case 6:
        return a * sg::unsqueeze(sg::last_live(b, axis), axis);
      case 7:
        return sg::matmul(sg::tanh(sg::matmul(a, sg::transpose(b))), b);
      default:
        return size > 0 ? a + sg::unsqueeze(sg::select(b, axis, size - 1), axis) : a;
    }
  }

  Real control(const std::vector<Real>& outside, const Real& a, const Real& b, int depth) {
    const auto block = [&](std::vector<Real> values) {
      grow(values, 1 + random_.below(3), depth);
      return values.back();
    };
    const Index kind = random_.below(5);
    if (kind == 0)
      return sg::cond(
          chance(2) ? flag_ : sg::mean(a) > 0.0789, [&] { return block(outside); }, [&] { return block({b}); });
    if (kind == 1) return sg::gated(mask_for(a), a, [&](const Real& kept) { return block({b, kept}); });
    sg::ScanOptions options{.reverse = chance(3)};
    if (a.rank() == 2) {
      const auto body = [&](const Real& h) { return std::pair{sg::tanh(block({b, h})), h}; };
      const auto [last, all] = sg::scan(a, random_.below(4), body, options);
      return chance(2) ? last : sg::sum(all, 1);
    }
    options.carry_row_axes = {1, 1};
    options.output_row_axes = {1};
    const Real captured = sg::mean(b, 1);
    const Real start = chance(2) ? sg::unmask(captured) : sg::mean(a, 1);
    const auto body = [&](const std::pair<Real, Real>& carry, const Real& step) {
      const Real next = sg::tanh(block({captured, carry.second, carry.first + step}));
      return std::pair{std::pair{next, carry.first}, block({step, next})};
    };
    const auto [last, all] = sg::scan(std::pair{start, captured}, a, body, options);
    return chance(2) ? all : sg::unsqueeze(chance(2) ? last.first : last.second, 1) + b;
  }

  sg::Random random_;
  sg::Parameters<double> params_;
  Flags holes_;
  Flags rows_;
  Flags flag_;
};

void add_parameters(const sg::Parameters<double>& params, const Shape& shape) {
  params.add_uniform("weight", {shape[2], shape[2]}, 1);
  params.add_uniform("bias", {shape[2]}, 1);
  params.add_uniform("dense", shape, 1);
}

/// Nothing that one shape leaves in a function may change a bit of what the next gives.
void check_shapes_in_turn(std::uint64_t seed, const Shape& largest, bool flag) {
  const auto outcomes = [&](bool is_fresh_each_time) {
    const sg::Parameters<double> params(seed);
    add_parameters(params, largest);
    const auto compiled = [&] {
      return sg::compile(
          [&](Real in, Flags a, Flags b, Flags c) { return RandomProgram(seed, params).loss(in, a, b, c); },
          {.threads = 1, .print_warnings = false});
    };
    std::optional step(compiled());
    const Shape smaller{(largest[0] + 1) / 2, (largest[1] + 1) / 2, largest[2]};
    std::vector<double> all;
    for (const Shape& shape : {smaller, largest, smaller}) {
      if (is_fresh_each_time) step.emplace(compiled());
      const Bools holes = random_mask(shape.before(2), seed, 0.7);
      const Bools rows = random_mask(shape.before(1), seed + 1);
      const Doubles x = poisoned(random_tensor(shape, seed), holes);
      all.push_back((*step)({.seed = seed}, x, holes, rows, flag).item());
      all.push_back(step->backward({.seed = seed}, x, holes, rows, flag).item());
      for (const double entry : take_gradients(params)) all.push_back(entry);
      params.at("weight").assign(params.at("weight").value() / 2);
    }
    return all;
  };
  check_close(outcomes(false), outcomes(true), 0);
}

/// It has more rows, so that blocks differ in size.
void check_threads(std::uint64_t seed, Shape shape, bool flag) {
  shape = shape.with(0, shape[0] * static_cast<Index>(1 + seed % 3 * 7));
  const Bools holes = random_mask(shape.before(2), seed, 0.7);
  const Bools rows = random_mask(shape.before(1), seed + 1);
  const Doubles x = poisoned(random_tensor(shape, seed), holes);
  const auto bits = [&](int threads) {
    const sg::Parameters<double> params(seed);
    add_parameters(params, shape);
    const auto step =
        sg::compile([&](Real in, Flags a, Flags b, Flags c) { return RandomProgram(seed, params).loss(in, a, b, c); },
                    {.threads = threads, .debug = {.split_all = threads > 1}, .print_warnings = false});
    const double loss = step.backward(x, holes, rows, flag).item();
    std::vector<double> all = take_gradients(params);
    all.insert(all.end(), {loss, step(x, holes, rows, flag).item()});
    return bits_of(all);
  };
  const std::vector<std::uint64_t> one = bits(1);
  for (const int threads : {2, 7, 64}) {
    CAPTURE(threads);
    CHECK((bits(threads) == one));
  }
}

void check_random_program(std::uint64_t seed) {
  sg::Random random(seed, 2);
  const auto size = [&](Index most) { return random.below(25) == 0 ? 0 : 1 + random.below(most); };
  const Shape shape{size(5), size(4), random.below(20) == 0 ? 9 : 1 + random.below(3)};
  const Bools holes = random_mask(shape.before(2), seed, 0.7);
  const Bools rows = random_mask(shape.before(1), seed + 1);
  const Doubles x = poisoned(random_tensor(shape, seed), holes);
  const bool flag = random.below(2) == 0;

  const auto outcome = [&](sg::Passes passes, bool differences) {
    const sg::Parameters<double> params(seed);
    add_parameters(params, shape);
    const auto step =
        sg::compile([&](Real in, Flags a, Flags b, Flags c) { return RandomProgram(seed, params).loss(in, a, b, c); },
                    {.threads = 1, .passes = passes, .print_warnings = false});
    if (differences) {
      // A step may cross one of the program's thresholds; two sizes of step both doing so is too rare to meet.
      const auto check = [&](double distance) {
        return sg::gradient_check({distance, 1e-5, 4}, step, params, x, holes, rows, flag);
      };
      const sg::GradientCheck first = check(1e-6);
      INFO(to_string(first));
      CHECK((first || check(3e-8)));
    }
    const double loss = step.backward(x, holes, rows, flag).item();
    CHECK(std::isfinite(loss));
    std::vector<double> all = take_gradients(params);
    all.push_back(loss);
    return all;
  };
  check_close(outcome({}, true), outcome(sg::Passes::none(), false));
  check_shapes_in_turn(seed, shape, flag);
  check_threads(seed, shape, flag);
}

}  // namespace

TEST_CASE("random programs", "[programs]") {
  const LentThreads lent(3);
  Refusals refusals;
  for_each_seed([&](std::uint64_t seed) {
    CAPTURE(seed);
    std::string error;
    try {
      check_random_program(seed);
    } catch (const sg::Error& thrown) {
      error = thrown.what();
    }
    INFO(error);
    CHECK((error.empty() || is_refusal(error)));
    refusals.count(!error.empty());
  });
  CHECK(refusals.are_rare());
}
