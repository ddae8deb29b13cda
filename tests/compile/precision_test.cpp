#include "skipgrad/detail/ir/node.hpp"
#include "skipgrad/tensor/eigen.hpp"
#include "support/support.hpp"

namespace precision {
namespace {

bool has_bf16() { return sg::Precision::bf16().mixed()->is_available; }

/// Every kind of product, on padded ids.
struct Model {
  sg::Parameters<float> params{1};
  sg::Embedding<float> embed{params / "embed", 11, 40};
  sg::Conv1d<float> conv{params / "conv", 40, 40, 3, {.stride = 2, .padding = 1}};
  sg::Lstm<float> lstm{params / "lstm", 40, 40};
  sg::TransformerEncoderLayer<float> layer{params / "layer", 40, 2, {.dim_feedforward = 300, .dropout = 0}};

  Float operator()(const Ids& ids, const Flags& live) const {
    const Float x = layer(conv(lstm(embed(sg::masked(ids, live))).outputs));
    return sg::mean(sg::square(sg::matmul(x, sg::transpose(x)) - 1));
  }
};

struct Outcome {
  std::vector<double> numbers;  // the loss, and the gradients
  Index flops;
  std::string plan;
};

Outcome train(const sg::CompileOptions& options, std::optional<sg::Precision> inner = {}, int length = 39,
              Index steps = 40) {
  const Model model;
  const auto step = sg::compile(
      [&](Ids ids, Flags live) {
        return sg::with_precision(inner.value_or(options.precision), [&] { return model(ids, live); });
      },
      options);
  Ints ids = Ints::full({16, steps}, -5);
  for (Index i = 0; i < Index{16} * length; ++i) ids(i / length, i % length) = static_cast<int>(i * i % 11);
  const float loss = step.backward(ids, sg::mask_from_lengths(std::vector<int>(16, length), steps)).item();
  Outcome outcome{take_gradients(model.params), step.stats().flops, step.explain()};
  outcome.numbers.push_back(loss);
  return outcome;
}

double distance(const Outcome& a, const Outcome& b) {
  double apart = 0;
  double size = 0;
  for (std::size_t i = 0; i + 1 < a.numbers.size(); ++i) {
    apart += std::pow(a.numbers[i] - b.numbers[i], 2);
    size += std::pow(b.numbers[i], 2);
  }
  return std::sqrt(apart / size);
}

}  // namespace

TEST_CASE("bf16 training is near float's, skips padding, and has the same bits on any threads", "[precision][large]") {
  const sg::Precision bf16 = sg::Precision::bf16();
  const Outcome full = train({.threads = 1});
  const Outcome narrow = train({.threads = 1, .precision = bf16});
  CHECK(distance(narrow, full) < 0.03);
  CHECK((narrow.numbers != full.numbers) == has_bf16());
  CHECK_THAT(narrow.plan, mentions(has_bf16() ? "; bf16" : "float, as no bf16 instructions"));
  std::istringstream lines(narrow.plan);
  for (std::string line; std::getline(lines, line);) {
    for (const char* op : {"matmul float", "weight_gradient", "attention_heads"}) {
      if (line.find(op) != std::string::npos && line.find("note:") != 0) CHECK_THAT(line, mentions("bf16"));
    }
  }
  check_close(train({.threads = 3, .precision = bf16}).numbers, narrow.numbers, 0);
  CHECK(distance(train({.threads = 1, .precision = bf16}, {}, 39, 64), narrow) < 1e-3);
  CHECK(distance(train({.passes = sg::Passes::none(), .precision = bf16}), full) < 0.03);
  CHECK(5 * train({.precision = bf16}, {}, 4).flops < narrow.flops);

  // A part opts out, or in, with its gradients. Narrow weights leave training alone.
  check_close(train({.precision = bf16}, sg::Precision::full()).numbers, full.numbers, 0);
  check_close(train({}, bf16).numbers, narrow.numbers, 0);
  check_close(train({.precision = sg::Precision::int8_weights()}).numbers, full.numbers, 0);
}

TEST_CASE("each precision's error against double is within its bound", "[precision]") {
  struct Form {
    sg::Precision precision;
    double of_terms;    // the error, as a share of each term
    double of_largest;  // and as a share of the input times an output's largest weight
  };
  for (const Form& form : {Form{sg::Precision::bf16(), 0x1p-7, 0},
                           {sg::Precision::bf16_weights(), 0x1p-8, 0},
                           {sg::Precision::int8_weights(), 0, 0.5 / 127}}) {
    for (const auto& size :
         std::vector<std::array<Index, 3>>{{1, 1, 1}, {1, 600, 200}, {8, 3, 67}, {13, 37, 17}, {101, 65, 130}}) {
      CAPTURE(form.precision.mixed()->name, size);
      const auto [rows, depth, columns] = size;
      Floats x = random_tensor<float>({rows, depth}, 1);
      Floats w = random_tensor<float>({columns, depth}, 2);
      if (rows > 1) {
        std::fill_n(&x(1, 0), depth, 0.0F);
        std::fill_n(&w(1, 0), depth, 0.0F);
        x(2, 1) = NAN;
        x(3, 2) = HUGE_VALF;
        w(2, 0) = NAN;
        w(3, 1) = -HUGE_VALF;
      }
      const sg::Parameters<float> params;
      const auto weight = params.add("weight", w);
      const auto turned = params.add("turned", sg::from_eigen(sg::as_matrix(w).transpose()));
      const auto bias = params.add_normal("bias", {columns});
      const auto both = [&](Float in) {
        return std::pair{sg::linear(in, weight, bias), sg::matmul(in, turned) + bias};
      };
      const auto [y, z] = sg::compile(both, {.threads = 1, .precision = form.precision})(x);
      check_close(sg::compile(both, {.threads = 3, .precision = form.precision})(x).first, y, 0);
      Index wrong = 0;
      for (Index i = 0; i < rows * columns; ++i) {
        const Index row = i / columns;
        const Index column = i % columns;
        const double largest = sg::as_matrix(w).row(column).cwiseAbs().maxCoeff();
        double want = bias.value()(column);
        double bound = 1e-5;
        for (Index k = 0; k < depth; ++k) {
          want += double{x(row, k)} * w(column, k);
          bound += std::abs(x(row, k)) * ((form.of_terms + 1e-6) * std::abs(w(column, k)) + form.of_largest * largest);
        }
        for (const float got : {y(row, column), z(row, column)})
          wrong += (std::isfinite(want) ? std::abs(got - want) <= bound : !std::isfinite(got)) ? 0 : 1;
      }
      CHECK(wrong == 0);
    }
  }
}

TEST_CASE("a product keeps its precision when an op from outside is fused into it", "[precision]") {
  const sg::Parameters<float> params(1);
  const sg::Linear layer(params, 20, 20);
  const Floats x = random_tensor<float>({3, 20}, 1);
  const std::array all{sg::Precision::full(), sg::Precision::bf16(), sg::Precision::int8_weights()};
  for (const sg::Precision inner : all) {
    const auto f = [&](Float in) { return sg::relu(sg::with_precision(inner, [&] { return layer(in); })); };
    for (const sg::Precision outer : all)
      check_close(sg::compile(f, {.precision = outer})(x), sg::compile(f, {.precision = inner})(x), 0);
  }
}

TEST_CASE("narrow weights follow their parameter, and are for parameters alone", "[precision]") {
  const sg::Parameters<float> params;
  const auto weight = params.add("weight", Floats({1, 2}, {127, 0.4F}));
  const auto step =
      sg::compile([&](Float x) { return sg::linear(x, weight); }, {.precision = sg::Precision::int8_weights()});
  const Floats x = Floats::ones({1, 2});
  CHECK(step(x).item() == 127);
  CHECK_THAT(step.explain(), mentions("int8 weights"));
  weight.assign(Floats({1, 2}, {254, 3.2F}));
  Floats y = Floats::zeros({1, 1});
  step.pin(x)({x}, {y});
  CHECK(y.item() == 258);
  const auto given =
      sg::compile([](Float in, Float w) { return sg::linear(in, w); }, {.precision = sg::Precision::int8_weights()});
  CHECK(given(x, weight.value()).item() == 257.2F);
}

}  // namespace precision
