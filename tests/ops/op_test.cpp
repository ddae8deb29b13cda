#include <numeric>
#include "ops/op_table.hpp"

namespace {

/// The inputs of an op, each with its mask.
struct OpInputs {
  std::vector<Doubles> values;
  std::vector<Bools> masks;

  /// Masks the first `axes` axes of the inputs that have rows, and puts NaN in the padding.
  OpInputs(const OpCase& op, int axes, std::uint64_t seed) {
    if (op.traits & OpCase::kFixedMask) axes = std::min(axes, 2);
    for (const Shape& shape : op.shapes) {
      const bool has_rows = shape.rank() > 0 && shape[0] == kRows;
      masks.push_back(axes > 0 && has_rows ? random_mask(shape.before(axes), ++seed, 0.75) : Bools::scalar(true));
      values.push_back(poisoned(random_tensor(shape, ++seed, op.traits & OpCase::kPositive ? 0.2 : -1), masks.back()));
    }
  }

  naive::Array expected(const OpCase& op) const {
    std::vector<naive::Array> arrays;
    for (std::size_t i = 0; i < values.size(); ++i)
      arrays.push_back(masked(naive::from(values[i]), naive::from(masks[i])));
    return op.reference(arrays);
  }
};

template <class T>
sg::Tensor<T> converted(const Doubles& tensor) {
  return sg::Tensor<T>(tensor.shape(), std::vector<T>(tensor.begin(), tensor.end()));
}

/// The op on parameters. The function returns a loss that depends on no entry's position, the result and its mask.
template <class T>
struct OpRun {
  using Outcome = std::tuple<sg::Var<T>, sg::Var<T>, Flags>;
  sg::Parameters<T> params;
  sg::Function<std::function<Outcome()>> function;

  OpRun(const std::function<sg::Var<T>(const std::vector<sg::Var<T>>&)>& op, const OpInputs& inputs,
        sg::Passes passes = {})
      : function(
            [op, masks = inputs.masks, params = params] {
              std::vector<sg::Var<T>> x;
              for (const auto& parameter : params.list()) {
                const Bools& mask = masks[x.size()];
                x.push_back(mask.rank() == 0 ? sg::Var<T>(parameter) : sg::masked(parameter, sg::constant(mask)));
              }
              const sg::Var<T> y = op(x);
              return Outcome{sg::sum(y * sg::sigmoid(y)), y, sg::mask_of(y)};
            },
            {.passes = passes}) {
    for (const Doubles& value : inputs.values) params.add(std::to_string(params.list().size()), converted<T>(value));
  }

  void check_values(const OpCase& op, const naive::Array& expected, double tolerance) const {
    const auto [loss, result, live] = function();
    REQUIRE(result.shape() == expected.dims);
    std::vector<double> want;
    std::vector<double> want_live;
    for (const naive::Entry& entry : expected.entries) {
      want_live.push_back(entry || (op.traits & OpCase::kLiveOverNone && live.data()[want.size()]));
      want.push_back(entry.value_or(0));
    }
    check_close(result, want, tolerance);
    check_close(live, want_live);
  }

  /// The live results other than 0, and the gradients other than 0, in order.
  std::vector<double> summary() const {
    const auto [loss, result, live] = function.backward();
    std::vector<double> all = take_gradients(params);
    all.insert(all.end(), result.begin(), result.end());
    std::erase(all, 0);
    return all;
  }
};

/// Spreads an axis out, with a dead entry before each live one and one more at the end.
void add_padding(Doubles& value, Bools& mask, int axis) {
  const naive::Array from = masked(naive::from(value), naive::from(mask));
  const naive::Array padded = naive::generate(from.dims.with(axis, 2 * from.dims[axis] + 1), [&](naive::At at) {
    const bool live = at[axis] % 2 == 1;
    at[axis] /= 2;
    return live ? from[at] : naive::Entry();
  });
  value = Doubles::empty(padded.dims);
  mask = Bools::empty(padded.dims.before(axis + 1));
  for (Index i = 0; i < value.size(); ++i) {
    value.data()[i] = padded.entries[i].value_or(kNan);
    mask.data()[i / (value.size() / mask.size())] = padded.entries[i].has_value();
  }
}

void for_each_op(const std::function<void(const OpCase&)>& check) {
  for (const OpCase& op : op_table()) {
    INFO(op.name);
    check(op);
  }
}

}  // namespace

TEST_CASE("every op gives the reference values, with NaN in the padding", "[ops]") {
  for_each_op([](const OpCase& op) {
    for (const int axes : {0, 1, 2, 3}) {
      CAPTURE(axes);
      const OpInputs inputs(op, axes, 10);
      OpRun<double>(op.in_double, inputs).check_values(op, inputs.expected(op), 1e-12);
      OpRun<double>(op.in_double, inputs, sg::Passes::none()).check_values(op, inputs.expected(op), 1e-12);
      OpRun<float>(op.in_float, inputs).check_values(op, inputs.expected(op), 1e-5);
    }
  });
}

TEST_CASE("every op's gradient matches finite differences", "[ops]") {
  for_each_op([](const OpCase& op) {
    for (const int axes : {0, 1, 2, 3}) {
      CAPTURE(axes);
      const OpInputs inputs(op, axes, 20);
      const OpRun<double> run(op.in_double, inputs);
      run.function.backward();
      check_against_differences(run.params, [&] { return std::get<0>(run.function()).item(); });

      const OpRun<float> single(op.in_float, inputs);
      run.function.backward();
      single.function.backward();
      check_close(take_gradients(single.params), take_gradients(run.params), 1e-4);
    }
  });
}

TEST_CASE("every op's gradient is a value, whose own gradient matches finite differences", "[ops][gradients]") {
  for_each_op([](const OpCase& op) {
    for (const int axes : {0, 1, 2, 3}) {
      CAPTURE(axes);
      const OpInputs inputs(op, axes, 20);
      const OpRun<double> run(op.in_double, inputs);
      const auto first = sg::compile([&] {
        const Real loss = std::get<0>((*sg::detail::Access::function(run.function))());
        const auto ones = sg::grad(run.params.list(), run.params.list());
        return std::pair{sg::jvp(loss, run.params.list(), ones), sg::grad(loss, run.params.list())};
      });
      const auto [along_ones, gradients] = first();
      run.function.backward();
      double total = 0;
      for (std::size_t i = 0; i < gradients.size(); ++i) {
        check_close(gradients[i], run.params.list()[i].grad().value_or(Doubles::zeros(gradients[i].shape())));
        total = std::accumulate(gradients[i].begin(), gradients[i].end(), total);
      }
      check_close(along_ones, {total});
      const sg::GradientCheck second =
          sg::gradient_check({.tolerance = 1e-5, .most_entries = 60, .order = 2}, run.function, run.params);
      INFO(to_string(second));
      CHECK(second.passed);
    }
  });
}

TEST_CASE("every op gives on padded data what it gives on unpadded data", "[ops]") {
  for_each_op([](const OpCase& op) {
    OpInputs inputs(op, 0, 30);
    const std::vector<double> unpadded = OpRun<double>(op.in_double, inputs).summary();
    for (const int axis : {0, 1}) {
      if (op.traits & (axis == 0 ? OpCase::kFixedRows : OpCase::kFixedSteps)) continue;
      CAPTURE(axis);
      for (std::size_t i = 0; i < op.shapes.size(); ++i) {
        const Shape wanted = Shape{kRows, kSteps}.before(axis + 1);
        if (op.shapes[i].before(axis + 1) == wanted) add_padding(inputs.values[i], inputs.masks[i], axis);
      }
      check_close(OpRun<double>(op.in_double, inputs).summary(), unpadded, 1e-12);
    }
  });
}

TEST_CASE("every op treats NaN and infinities in any live lane as the reference does", "[ops]") {
  for_each_op([](const OpCase& op) {
    OpInputs inputs(op, 0, 40);
    const OpRun<double> in_double(op.in_double, inputs);
    const OpRun<float> in_float(op.in_float, inputs);
    for (std::size_t input = 0; input < op.shapes.size(); ++input) {
      const Doubles clean = inputs.values[input];
      const auto assign = [&](const Doubles& value) {
        inputs.values[input] = value;
        in_double.params.list()[input].assign(value);
        in_float.params.list()[input].assign(converted<float>(value));
      };
      for (Index at = std::max<Index>(0, clean.size() - kWide); at < clean.size(); ++at) {
        for (const double special : {kNan, kInfinity, -kInfinity}) {
          CAPTURE(input, at, special);
          Doubles value = clean;
          value.data()[at] = special;
          assign(value);
          const naive::Array expected = inputs.expected(op);
          in_double.check_values(op, expected, 1e-12);
          in_float.check_values(op, expected, 1e-5);
        }
      }
      assign(clean);
    }
  });
}
