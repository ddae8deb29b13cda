#include "ops/linalg_table.hpp"
#include "support/decompositions.hpp"
#include "support/naive.hpp"

Real inverse_by_decomposition(const Real& a, int which) {
  if (which == 0) {
    const auto [q, r] = sg::qr(a);
    return sg::solve_triangular(r, sg::transpose(q), {.upper = true});
  }
  if (which == 1) {
    const auto [values, vectors] = sg::eigh(a);
    return sg::matmul(scaled_columns(vectors, 1 / values), sg::transpose(vectors));
  }
  const auto [u, s, vh] = sg::svd(a);
  return sg::transpose(sg::matmul(scaled_columns(u, 1 / s), vh));
}

namespace linalg {
namespace {

constexpr Index kBatch = 3;
constexpr Index kRight = 2;  // columns

/// Where the lines of each matrix go on a padded axis. A matrix with no places is dead.
using Places = std::vector<std::vector<Index>>;

Places scattered(Index count, Index padded, std::uint64_t seed) {
  Places all(kBatch + 1);
  for (Index n = 0; n < kBatch; ++n) {
    std::vector<Index>& own = all[n == 0 ? 0 : n + 1];
    own.resize(padded);
    std::iota(own.begin(), own.end(), 0);
    if (n > 0) sg::Random(seed, n).shuffle(own);
    own.resize(count);
    std::ranges::sort(own);
  }
  return all;
}

Bools flags_of(const Places& places, Index padded) {
  Bools live = Bools::zeros({std::ssize(places), padded});
  for (Index n = 0; n < std::ssize(places); ++n) {
    for (const Index place : places[n]) live(n, place) = true;
  }
  return live;
}

/// With NaN in the padding. No `columns` leaves those as they are.
Doubles spread_out(const Doubles& tight, const Shape& shape, const Places& rows, const Places& columns = {}) {
  Doubles padded = Doubles::full(shape, kNan);
  for (Index n = 0, from = 0; n < std::ssize(rows); from += rows[n++].empty() ? 0 : 1) {
    for (Index i = 0; i < std::ssize(rows[n]); ++i) {
      for (Index j = 0; j < tight.shape()[2]; ++j)
        padded(n, rows[n][i], columns.empty() ? j : columns[n][j]) = tight(from, i, j);
    }
  }
  return padded;
}

Real on_both_axes(const Real& a, const Flags& rows, const Flags& columns) {
  return sg::masked(a, sg::unsqueeze(rows, -1) && sg::unsqueeze(columns, -2));
}

/// An op on two parameters, tight or among padding.
struct Run {
  sg::Parameters<double> params;
  sg::Function<std::function<std::pair<Real, Real>()>> function;

  Run(const MatrixCase& op, Index size, Index padding, bool has_one_mask = true, const sg::CompileOptions& options = {})
      : function(traced(op, size, padding, has_one_mask), options) {}

  std::function<std::pair<Real, Real>()> traced(const MatrixCase& op, Index size, Index padding, bool has_one_mask) {
    Doubles a = op.matrices(kBatch, size, 1);
    Doubles b = random_tensor({kBatch, op.rows(size), kRight}, 2);
    const Shape shape{kBatch + 1, op.rows(size) + padding, op.columns(size) + padding};
    const bool is_square = shape[1] == shape[2];
    const bool lines_up = op.kind == MatrixCase::kSymmetric || (is_square && has_one_mask);
    const Places rows = scattered(op.rows(size), shape[1], 3);
    const Places columns = scattered(op.columns(size), shape[2], lines_up ? 3 : 4);
    params.add("a", padding > 0 ? spread_out(a, shape, rows, columns) : a);
    params.add("b", padding > 0 ? spread_out(b, shape.with(2, kRight), rows) : b);
    return [=, params = params, op = op.in_double] {
      Real matrices = params.at("a");
      Real right = params.at("b");
      if (padding > 0) {
        const Flags live = sg::constant(flags_of(rows, shape[1]));
        matrices =
            on_both_axes(matrices, live, is_square && has_one_mask ? live : sg::constant(flags_of(columns, shape[2])));
        right = sg::masked(right, live);
      }
      const Real y = op(matrices, right);
      return std::pair{sg::sum(sg::sin(y)), y};
    };
  }

  /// The results and gradients other than 0, in order.
  std::vector<double> summary() const {
    const Doubles result = function.backward().second;
    std::vector<double> all = take_gradients(params);
    all.insert(all.end(), result.begin(), result.end());
    std::erase_if(all, [](double entry) { return std::abs(entry) < 1e-11; });
    return all;
  }
};

void for_each_case(const std::vector<Index>& sizes, const std::function<void(const MatrixCase&, Index)>& check) {
  for (const MatrixCase& op : linalg_table()) {
    for (const Index size : sizes) {
      CAPTURE(op.name, size);
      check(op, size);
    }
  }
}

naive::Array times(const naive::Array& a, const naive::Array& b) { return naive::matmul(a, b); }

void check_same(const naive::Array& got, const naive::Array& want, double tolerance = 1e-11) {
  CHECK(*max(abs(got - want)).entries[0] <= tolerance * (1 + *max(abs(want)).entries[0]));
}

naive::Array identity(Index size) {
  return naive::generate({size, size}, [](const naive::At& at) { return at[0] == at[1] ? 1 : 0; });
}

/// By the first row, as in a textbook.
double expanded_determinant(const naive::Array& a) {
  const Index size = a.dims[0];
  double total = size == 0 ? 1 : 0;
  for (Index j = 0; j < size; ++j) {
    const naive::Array minor = naive::generate({size - 1, size - 1}, [&](const naive::At& at) {
      return a[{at[0] + 1, at[1] < j ? at[1] : at[1] + 1}];
    });
    total += (j % 2 == 0 ? 1 : -1) * *a[{0, j}] * expanded_determinant(minor);
  }
  return total;
}

}  // namespace

TEST_CASE("factors and solutions satisfy their definitions, on both sides of each threshold", "[ops][linalg]") {
  const Index size = GENERATE(1, 2, 3, 8, 9, 17);
  CAPTURE(size);
  const Index batch = size <= 3 ? 19 : 2;  // more than a vector has lanes
  const Doubles general =
      random_tensor({batch, size, size}, 1) + sg::at_once([&] { return sg::flip(sg::eye<double>(size), 0); });
  const Doubles right = random_tensor({batch, size, 3}, 2);
  const Doubles tall = random_tensor({batch, size + 3, size}, 3);
  const auto all = sg::compile([&](Real a, Real b, Real t) {
    const Real s = sg::matmul(sg::transpose(t), t);
    return std::tuple{s, sg::solve(a, b), sg::inv(a), sg::cholesky(s), sg::qr(t), sg::eigh(s), sg::svd(t)};
  });
  const auto [gram, solved, inverse, root, qr, eigh, svd] = all(general, right, tall);
  const naive::Array a = naive::from(general);
  const naive::Array s = naive::from(gram);
  check_same(times(a, naive::from(solved)), naive::from(right), 1e-9);
  check_same(times(a, naive::from(inverse)), identity(size), 1e-9);
  check_same(times(tril(naive::from(root), 0), transpose(naive::from(root))), s);

  const naive::Array q = naive::from(std::get<0>(qr));
  check_same(times(q, triu(naive::from(std::get<1>(qr)), 0)), naive::from(tall));
  check_same(times(transpose(q), q), identity(size));

  const naive::Array vectors = naive::from(std::get<1>(eigh));
  const naive::Array eigenvalues = naive::from(std::get<0>(eigh));
  check_same(times(vectors * unsqueeze(eigenvalues, 1), transpose(vectors)), s);
  check_same(sort(eigenvalues, -1, false).values, eigenvalues);

  const naive::Array u = naive::from(std::get<0>(svd));
  const naive::Array values = naive::from(std::get<1>(svd));
  check_same(times(slice(u, 2, 0, size) * unsqueeze(values, 1), naive::from(std::get<2>(svd))), naive::from(tall));
  check_same(times(transpose(u), u), identity(size + 3));
  check_same(square(flip(values, -1)), eigenvalues);
}

TEST_CASE("a large Cholesky root and LU go through several levels of blocks", "[ops][linalg][large]") {
  const auto residuals = sg::compile([](Real x, Real b) {
    const Real a = sg::matmul(x, sg::transpose(x)) + sg::eye<double>(x.shape()[0]);
    const Real root = sg::cholesky(a);
    const Real slope = sg::grad(2 * sg::log(sg::diagonal(root)), x) - sg::grad(sg::logdet(a), x);
    return sg::stack({sg::max(sg::abs(sg::matmul(root, sg::transpose(root)) - a)),
                      sg::max(sg::abs(sg::matmul(x, sg::solve(x, b)) - b)), sg::max(sg::abs(slope))});
  });
  check_close(residuals(random_tensor({203, 203}, 1), random_tensor({203, 70}, 2)), {0, 0, 0}, 1e-9);
}

TEST_CASE("determinants match their expansion, and neither overflow nor fail at a singular matrix", "[ops][linalg]") {
  const auto all = sg::compile([](Real a) { return std::tuple{sg::det(a), sg::slogdet(a), sg::grad(sg::det(a), a)}; });
  for (const Index size : {1, 2, 3, 6}) {
    const Doubles a = random_tensor({size, size}, size);
    const double expected = expanded_determinant(naive::from(a));
    const auto [det, logarithm, slope] = all(a);
    check_close(std::vector{det.item(), std::get<0>(logarithm).item() * std::exp(std::get<1>(logarithm).item())},
                {expected, expected});
  }
  const auto [det, logarithm, slope] = all(Doubles({2, 2}, {1, 2, 2, 4}));
  check_close(std::vector{det.item(), std::get<0>(logarithm).item(), std::get<1>(logarithm).item()},
              {0, 0, -kInfinity});
  check_close(slope, {4, -2, -2, 1});
  check_close(sg::at_once([] { return sg::logdet(1e200 * sg::eye<double>(20)); }), {20 * std::log(1e200)});
}

TEST_CASE("matrix_exp turns by an angle, at any norm", "[ops][linalg]") {
  const Index size = GENERATE(2, 11);
  const std::vector<double> angles{0, 0.3, 2, 100};
  Doubles a = Doubles::zeros({4, size, size});
  for (Index n = 0; n < 4; ++n) a(n, 0, 1) = -(a(n, 1, 0) = angles[n]);
  const Doubles turned = sg::compile([](Real x) { return sg::matrix_exp(x); })(a);
  for (Index n = 0; n < 4; ++n)
    check_close(std::vector{turned(n, 0, 0), turned(n, 1, 0)}, {std::cos(angles[n]), std::sin(angles[n])}, 1e-13);
}

TEST_CASE("every matrix op gives on padding with holes what it gives on the live submatrix", "[ops][linalg]") {
  for_each_case({1, 3, 8, 19}, [](const MatrixCase& op, Index size) {
    const std::vector<double> tight = Run(op, size, 0).summary();
    check_close(Run(op, size, 3).summary(), tight);
    check_close(Run(op, size, 3, false).summary(), tight);
    check_close(Run(op, size, 3, true, {.passes = sg::Passes::none()}).summary(), tight);
    CHECK(bits_of(Run(op, size, 3, true, {.threads = 3, .debug = {.split_all = true}}).summary()) ==
          bits_of(Run(op, size, 3, true, {.threads = 1}).summary()));
  });
}

TEST_CASE("every matrix op's first and second derivatives match finite differences", "[ops][linalg][gradients]") {
  for_each_case({1, 3, 10}, [](const MatrixCase& op, Index size) {
    for (const Index padding : {0, 2}) {
      const Run run(op, size, padding, size != 3);
      for (const int order : {1, 2}) {
        CAPTURE(padding, order);
        const sg::GradientCheck check =
            sg::gradient_check({.tolerance = 1e-5, .most_entries = 40, .order = order}, run.function, run.params);
        INFO(to_string(check));
        CHECK(check.passed);
      }
    }
  });
}

TEST_CASE("every matrix op gives in float what it gives in double", "[ops][linalg]") {
  for_each_case({4, 21}, [](const MatrixCase& op, Index size) {
    const Doubles a = op.matrices(kBatch, size, 1);
    const Doubles b = random_tensor({kBatch, op.rows(size), kRight}, 2);
    const auto outcome = [&]<class T>(const std::function<sg::Var<T>(const sg::Var<T>&, const sg::Var<T>&)>& f) {
      const auto step = sg::compile([&](sg::Var<T> x, sg::Var<T> y) { return sg::sum(sg::sin(f(x, y))); });
      const auto [loss, gradients] = step.argument_gradients(sg::cast<T>(a), sg::cast<T>(b));
      std::vector<double> all(std::get<0>(gradients).begin(), std::get<0>(gradients).end());
      all.push_back(loss.item());
      return all;
    };
    check_close(outcome(op.in_float), outcome(op.in_double), 2e-4);
  });
}

TEST_CASE("every matrix op's work follows its live submatrix", "[ops][linalg][cost][large]") {
  constexpr Index kSize = 60;
  for_each_case({kSize}, [](const MatrixCase& op, Index /*size*/) {
    const sg::Parameters<double> params;
    const auto scale = params.add("scale", Doubles::scalar(0.1));
    const auto step = sg::compile([&](Flags rows, Flags columns) {
      const auto line = [&](const Flags& live) { return sg::masked(sg::expand(scale, live.shape()), live); };
      const Real down = sg::unsqueeze(line(rows), -1);
      const Real a = down * sg::unsqueeze(line(rows.shape() == columns.shape() ? rows : columns), -2);
      const Real b = sg::expand(down, down.shape().with(-1, kRight));
      return sg::sum(op.in_double(a + sg::eye<double>(a.shape()[1], a.shape()[2]), b));
    });
    const auto flops = [&](Index size) {
      const auto first = [](Index count, Index of) {
        return sg::mask_from_lengths(std::vector(6, static_cast<int>(count)), of);
      };
      step.backward(first(op.rows(size), op.rows(kSize)), first(op.columns(size), op.columns(kSize)));
      return static_cast<double>(step.stats().flops);
    };
    CHECK(flops(kSize / 10) <= 0.2 * flops(kSize));
  });
}

TEST_CASE("batches broadcast, and one large matrix serves them all", "[ops][linalg]") {
  const Index size = GENERATE(3, 12);
  const sg::Parameters<double> params;
  const auto a = params.add("a", MatrixCase(linalg_table()[0]).matrices(1, size, 1).reshaped({size, size}));
  const Bools live = mask_from({"110", "011"});
  const auto b = params.add("b", poisoned(random_tensor({2, 3, size, 2}, 2), live));
  const auto outcome = [&](bool expands) {
    const auto step = sg::compile([&] {
      const Real own = sg::expand(a, expands ? Shape{2, 3, size, size} : a.shape());
      const Real right = sg::masked(b, sg::constant(live));
      return sg::mean(sg::sin(sg::solve(own, right) + sg::solve_triangular(own, right, {})));
    });
    const double loss = step.backward().item();
    std::vector<double> all = take_gradients(params);
    all.push_back(loss);
    return all;
  };
  check_close(outcome(false), outcome(true));
}

TEST_CASE("a faulty matrix is an error that names its row, unless it is dead", "[ops][linalg]") {
  const Index size = GENERATE(3, 12);
  const sg::Passes passes = GENERATE(sg::Passes{}, sg::Passes::none());
  const auto error_of = [&](const std::function<Real(Real)>& op, const std::function<void(Doubles&)>& spoil) {
    Doubles a = linalg_table()[0].matrices(4, size, 1);
    spoil(a);
    const auto f =
        sg::compile([&](Real x, Flags live) { return sg::sum(op(sg::masked(x, live))); }, {.passes = passes});
    CHECK(std::isfinite(f(a, Bools({4}, {true, true, false, true})).item()));
    try {
      f(a, Bools::ones({4}));
    } catch (const sg::Error& error) {
      return std::string(error.what());
    }
    return std::string();
  };
  const auto repeat_a_row = [&](Doubles& a) {
    for (Index j = 0; j < size; ++j) a(2, 1, j) = 2 * a(2, 0, j);
  };
  const auto negate = [](Doubles& a) { a(2, 1, 1) = -1; };
  CHECK_THAT(error_of([](Real a) { return sg::inv(a); }, repeat_a_row),
             mentions("inv: the matrix in row 2 is singular"));
  CHECK_THAT(error_of([](Real a) { return sg::solve(a, a); }, repeat_a_row), mentions("row 2 is singular"));
  CHECK_THAT(error_of([](Real a) { return sg::logdet(a); }, negate), mentions("row 2 has a negative determinant"));
  CHECK_THAT(error_of([](Real a) { return sg::cholesky(a); }, negate), mentions("row 2 is not positive definite"));
  CHECK_THAT(error_of([](Real a) { return sg::solve_triangular(a, a, {}); }, [](Doubles& a) { a(2, 1, 1) = 0; }),
             mentions("row 2 is singular"));
  const auto unbalance = [](Doubles& a) { a(2, 0, 1) += 1; };
  CHECK_THAT(error_of([](Real a) { return sg::cholesky(a); }, unbalance), mentions("row 2 is not symmetric"));
  CHECK_THAT(error_of([](Real a) { return sg::eigh(a).eigenvalues; }, unbalance), mentions("row 2 is not symmetric"));
}

TEST_CASE("a mask with two readings is an error that names the mend", "[ops][linalg]") {
  const Doubles a = linalg_table()[0].matrices(1, 3, 1);
  const Bools live = mask_from({"101"});
  CHECK_THROWS_WITH(sg::compile([](Real x, Flags rows) { return sg::inv(sg::masked(x, rows)); })(a, live),
                    mentions("2 live rows, but 3 live columns. Mask both its axes"));
  CHECK_THROWS_WITH(sg::compile([](Real x, Flags rows) { return sg::solve(x, sg::masked(x, rows)); })(a, live),
                    mentions("unmask the right side"));
  CHECK_THROWS_WITH(sg::compile([](Real x) { return sg::inv(x); })(Doubles({3, 3}, {1, 2, 3, 4, 5, 6, 7, 8, 9})),
                    mentions("singular, to within rounding"));
  CHECK_THROWS_WITH(sg::compile([](Real x) { return sg::solve(x, sg::slice(x, 1, 1)); })(a), mentions("does not fit"));
  const auto in_branch = sg::compile([](Real x, Flags on) {
    return sg::cond(
        on, [&] { return sg::cholesky(-x); }, [&] { return x; });
  });
  CHECK(in_branch(a, false) == a);
}

TEST_CASE("a filter with missing sensors is a masked update", "[ops][linalg][scan]") {
  // Independent sensors of one constant: the posterior mean is the sum of what was seen, over its count plus 1.
  const Index sensors = GENERATE(1, 3);
  const Bools seen = random_mask({5, 6, sensors}, 1, 0.5);
  const Doubles readings = poisoned(random_tensor({5, 6, sensors}, 2), seen);
  const auto filter = sg::compile([&](Real all, Flags flags) {
    const auto update = [&](const std::pair<Real, Real>& belief, const std::pair<Real, Flags>& step) {
      const auto& [mean, variance] = belief;
      const Real h = sg::masked(sg::full({5, sensors, 1}, 1.0), step.second);
      const Real cross = sg::matmul(h, variance);
      const Real gain = sg::transpose(sg::solve(sg::matmul(cross, sg::transpose(h)) + sg::eye<double>(sensors), cross));
      const Real surprise = sg::unsqueeze(step.first, -1) - sg::matmul(h, mean);
      return std::pair{std::pair{mean + sg::matmul(gain, surprise), variance - sg::matmul(gain, cross)},
                       mean + sg::matmul(gain, surprise)};
    };
    const auto [last, means] =
        sg::scan(std::pair{sg::zeros<double>({5, 1, 1}), sg::full({5, 1, 1}, 1.0)}, std::pair{all, flags}, update);
    return std::pair{last.first, sg::live_count(means)};
  });
  std::vector<double> expected;
  for (Index row = 0; row < 5; ++row) {
    double total = 0;
    double count = 1;
    for (Index i = row * 6 * sensors; i < (row + 1) * 6 * sensors; ++i) {
      total += seen.data()[i] ? readings.data()[i] : 0;
      count += seen.data()[i] ? 1 : 0;
    }
    expected.push_back(total / count);
  }
  const auto [means, steps] = filter(readings, seen);
  check_close(means, expected);
  CHECK(steps.item() == 30);  // a step with no reading is still live
}

TEST_CASE("a pinned call of linear algebra allocates nothing", "[ops][linalg]") {
  const Index size = GENERATE(4, 16);
  const Doubles a = linalg_table()[0].matrices(2, size, 1);
  const auto f = sg::compile([](Real x) {
    return sg::grad(sg::cholesky(x) + sg::inv(x) + sg::matrix_exp(x) + through_eigh(x) + through_svd(x) + sg::qr(x).q,
                    x);
  });
  Doubles slopes = a;
  sg::Pinned pinned = f.pin(a);
  const long before = allocations();
  pinned({a}, {slopes});
  CHECK(allocations() == before);
  CHECK(slopes == f(a));
}

}  // namespace linalg
