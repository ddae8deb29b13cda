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
    double of_terms;              // the error, as a share of each term
    double of_largest;            // and as a share of the input times an output's largest weight
    double of_largest_input = 0;  // and as a share of the weight times the row's largest input
  };
  for (const Form& form : {Form{sg::Precision::bf16(), 0x1p-7, 0},
                           {sg::Precision::bf16_weights(), 0x1p-8, 0},
                           {sg::Precision::int8_weights(), 0, 0.5 / 127},
                           {sg::Precision::int8(), 0, 0.51 / 63, 0.51 / 127}}) {
    for (const auto& size :
         std::vector<std::array<Index, 3>>{{1, 1, 1}, {1, 600, 200}, {8, 3, 67}, {13, 500, 33}, {101, 130, 130}}) {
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
        const double largest_input = sg::as_matrix(x).row(row).cwiseAbs().maxCoeff();
        double want = bias.value()(column);
        double bound = 1e-5;
        for (Index k = 0; k < depth; ++k) {
          want += double{x(row, k)} * w(column, k);
          bound += std::abs(x(row, k)) * ((form.of_terms + 1e-6) * std::abs(w(column, k)) + form.of_largest * largest);
          bound += form.of_largest_input * largest_input * std::abs(w(column, k));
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
  const sg::Linear layer(params, 128, 128);
  const Floats x = random_tensor<float>({3, 128}, 1);
  const std::array all{sg::Precision::full(), sg::Precision::bf16(), sg::Precision::int8_weights()};
  for (const sg::Precision inner : all) {
    const auto f = [&](Float in) { return sg::relu(sg::with_precision(inner, [&] { return layer(in); })); };
    for (const sg::Precision outer : all)
      check_close(sg::compile(f, {.precision = outer})(x), sg::compile(f, {.precision = inner})(x), 0);
  }
}

TEST_CASE("narrow weights follow their parameter, and are for large parameters alone", "[precision]") {
  const auto starting = [](Index side, float first, float second) {
    Floats w = Floats::zeros({side, side});
    w(0, 0) = first;
    w(0, 1) = second;
    return w;
  };
  const sg::CompileOptions narrow{.precision = sg::Precision::int8_weights()};
  const sg::Parameters<float> params;
  const auto weight = params.add("weight", starting(128, 127, 0.4F));
  const auto step = sg::compile([&](Float x) { return sg::linear(x, weight); }, narrow);
  const Floats x = Floats::ones({1, 128});
  CHECK(step(x)(0, 0) == 127);
  CHECK_THAT(step.explain(), mentions("int8 weights"));
  weight.assign(starting(128, 254, 3.2F));
  Floats y = x;
  step.pin(x)({x}, {y});
  CHECK(y(0, 0) == 258);
  CHECK(sg::compile([](Float in, Float w) { return sg::linear(in, w); }, narrow)(x, weight.value())(0, 0) == 257.2F);
  const auto small = params.add("small", starting(127, 254, 3.2F));
  CHECK(sg::compile([&](Float in) { return sg::linear(in, small); }, narrow)(Floats::ones({1, 127}))(0, 0) == 257.2F);
}

TEST_CASE("narrow tables, convolutions and products are near float's, and skip padding", "[precision]") {
  const sg::Parameters<float> params(1);
  const sg::Embedding embed(params / "embed", 150, 132);
  const sg::Conv1d conv(params / "conv", 132, 132, 2, {.causal = true});
  const sg::TransformerEncoderLayer layer(params / "layer", 132, 2, {.dim_feedforward = 140});
  const auto model = [&](Ids ids, Flags live) { return layer(conv(embed(sg::masked(ids, live)))); };
  const Bools live = mask_from({"11111000", "10000000", "11111111"});
  Ints ids = Ints::full(live.shape(), -1);
  for (Index i = 0; i < ids.size(); ++i) ids.data()[i] = live.data()[i] ? static_cast<int>(6 * i) : -1;
  const auto full = sg::compile(model);
  const Floats want = full(ids, live);

  for (const sg::Precision precision :
       {sg::Precision::bf16_weights(), sg::Precision::int8_weights(), sg::Precision::int8()}) {
    const std::string name = precision.mixed()->name;
    CAPTURE(name);
    const auto narrow = sg::compile(model, {.threads = 1, .precision = precision});
    const Floats got = narrow(ids, live);
    check_close(got, want, 0.06);
    CHECK(narrow.stats().flops <= full.stats().flops);
    std::istringstream lines(narrow.explain());
    for (std::string line; std::getline(lines, line);) {
      for (const char* op : {" embedding float", " conv float", " matmul"}) {
        if (line.find(op) != std::string::npos && line.find("note:") != 0) CHECK_THAT(line, mentions(name));
      }
    }
    check_close(sg::compile(model, {.threads = 3, .debug = {.split_all = true}, .precision = precision})(ids, live),
                got, 0);
    const Floats alone = narrow(Ints({1, 1}, {ids(1, 0)}), Bools::ones({1, 1}));
    check_close(alone, std::span(&got(1, 0, 0), 132), 0.02);
    CHECK(10 * narrow.stats().flops < full.stats().flops);
    CHECK_THROWS_WITH(narrow(Ints({1, 1}, {150}), Bools::ones({1, 1})), mentions("150"));
  }
}

}  // namespace precision
