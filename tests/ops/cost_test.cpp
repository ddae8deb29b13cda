// Padding costs nothing: with a tenth of the steps live, an op or a layer does at most a fifth of the full batch's
// work.

#include <set>

#include "ops/op_table.hpp"

namespace cost {
namespace {

constexpr Index kBatch = 16;
constexpr Index kLength = 600;
constexpr Index kFeatures = 32;

struct Shares {
  double flops;
  double bytes;
  std::string plan;
};

/// `model` gets `input(shape)`, which makes a value with a gradient. One that starts with [kBatch, kLength] is masked.
Shares shares_of(const std::function<Float(const std::function<Float(const Shape&)>&)>& model) {
  const sg::Parameters<float> params(1);
  const auto scale = params.add("scale", Floats::scalar(1));
  const auto step = sg::compile(
      [&](Flags live) {
        std::uint64_t seed = 0;
        return sg::sum(model([&](const Shape& shape) {
          const Float data = sg::constant(random_tensor<float>(shape, ++seed, 0.2));
          return (shape.before(2) == Shape{kBatch, kLength} ? sg::masked(data, live) : data) * scale;
        }));
      },
      {.threads = 1, .print_warnings = false});
  const auto work = [&](int length) {
    step.backward(sg::mask_from_lengths(std::vector<int>(kBatch, length), kLength));
    return step.stats();
  };
  const sg::Stats full = work(kLength - 1);  // so that both gather the live rows of their inputs
  const sg::Stats tenth = work(kLength / 10);
  return {static_cast<double>(tenth.flops) / static_cast<double>(full.flops),
          static_cast<double>(tenth.bytes) / static_cast<double>(full.bytes), step.explain()};
}

Shape enlarged(const Shape& small) {
  Shape shape;
  for (int axis = 0; axis < small.rank(); ++axis)
    shape.push_back(axis == 0 && small[0] == kRows    ? kBatch
                    : axis == 1 && small[1] == kSteps ? kLength
                    : small[axis] == kWide            ? 10 * kWide
                    : small[axis] == 4                ? 4 * kFeatures
                                                      : small[axis]);
  return shape;
}

}  // namespace

TEST_CASE("every op's work follows the live steps, or its plan says that it cannot", "[ops][cost][large]") {
  // These have the masked axis last, or pick its entries one by one. docs/masks.md lists them.
  const std::set<std::string> within_rows{"reshape steps",   "flatten_channels_first", "transpose features",
                                          "permute",         "gather steps",           "sort steps",
                                          "roll steps",      "multiply by a scalar",   "squeeze",
                                          "matmul over rows"};
  // These have no masked steps, or fill them, or use just a few.
  const std::set<std::string> unmasked{"multiply vectors", "expand",        "unmask",      "mask_of",     "zeros_like",
                                       "last_live",        "select a step", "slice steps", "split steps", "live_count"};
  for (const OpCase& op : op_table()) {
    if (unmasked.contains(op.name)) continue;
    INFO(op.name);
    const Shares shares = shares_of([&](const auto& input) {
      std::vector<Float> x;
      x.reserve(op.shapes.size());
      for (const Shape& shape : op.shapes) x.push_back(input(enlarged(shape)));
      return op.in_float(x);
    });
    if (within_rows.contains(op.name)) {
      CHECK_THAT(shares.plan, mentions("works on dead entries too"));
      continue;
    }
    CHECK(shares.flops <= 0.2);
    CHECK(shares.bytes <= 0.2);
  }
}

TEST_CASE("moving whole rows along the steps, and summing over one member of a pair, follow the live steps",
          "[ops][cost][large]") {
  using Model = std::function<Float(const Float&)>;
  const auto by_rows = [](const Float& x) { return sg::expand(sg::argmax(x, -1, true), x.shape()); };
  const std::vector<std::pair<std::string, Model>> models{
      {"gather", [&](const Float& x) { return sg::gather(x, 1, by_rows(x)); }},
      {"scatter_add", [&](const Float& x) { return sg::scatter_add(x, 1, by_rows(x), x); }},
      {"roll", [](const Float& x) { return sg::roll(x, 3, 1); }},
      {"sum", [](const Float& x) { return sg::sum(sg::unsqueeze(x, 2) * sg::unsqueeze(sg::slice(x, 1, 0, 3), 1), 1); }},
  };
  for (const auto& model : models) {
    INFO(model.first);
    const Shares shares = shares_of([&](const auto& input) {
      return model.second(input({kBatch, kLength, kFeatures}));
    });
    CHECK(shares.flops <= 0.2);
    CHECK(shares.bytes <= 0.2);
  }
}

TEST_CASE("every layer's work follows the live steps", "[cost][large]") {
  const sg::Parameters<float> p(1);
  constexpr Index kWidth = kFeatures;
  // Additive attention's second derivative stores each pair of steps, so these take only two rows.
  const auto attending = [](const auto& cell) {
    return [=](const Float& all) {
      const Float x = sg::slice(all, 0, 0, 2);
      const auto memory = cell.prepare(x);
      const auto body = [&](const auto& state, const Float& step) {
        return std::pair{cell(step, state, memory).state, state.h};
      };
      return sg::scan(cell.initial_state({2}), x, body).second;
    };
  };
  const auto outputs = [](const auto& layer) { return [=](const Float& x) { return layer(x).outputs; }; };
  const auto to_itself = [](const auto& layer) {
    return [=](const Float& all) {
      const Float x = sg::slice(all, 0, 0, 2);
      return layer(x, layer.prepare(x)).context;
    };
  };
  const auto on_image = [](const auto& layer) {
    return [=](const Float& x) { return layer(sg::expand(sg::unsqueeze(x, 2), {kBatch, kLength, 3, kWidth})); };
  };
  const sg::TransformerOptions small{.dim_feedforward = 64,
                                     .self_attention = {.causal = true, .rotary = sg::RotaryOptions{}}};
  const std::vector<std::pair<std::string, std::function<Float(const Float&)>>> layers{
      {"Linear", sg::Linear(p / "linear", kWidth, kWidth)},
      {"Embedding",
       [embed = sg::Embedding(p / "embed", kWidth, kWidth)](const Float& x) { return embed(sg::argmax(x, -1)); }},
      {"LayerNorm", sg::LayerNorm(p / "layer", kWidth)},
      {"RmsNorm", sg::RmsNorm(p / "rms", kWidth)},
      {"BatchNorm", sg::BatchNorm(p / "batch", kWidth)},
      {"GroupNorm", sg::GroupNorm(p / "group", 4, kWidth)},
      {"Sequential", sg::Sequential<float>(sg::Linear(p / "first", kWidth, kWidth), sg::Linear(p / "second", kWidth, 2))},
      {"randn_like", [](const Float& x) { return x * sg::randn_like(x); }},
      {"Conv1d with resets",
       [conv = sg::Conv1d(p / "parted", kWidth, kWidth, 3, {.padding = 1})](const Float& x) {
         return conv(x, sg::select(x, 2, 0) > 0.9);
       }},
      {"distributions",
       [](const Float& x) {
         const Float two = sg::slice(x, 2, 0, 2);
         const sg::MultivariateNormal normal(two, sg::diag_embed(two));
         const sg::Mixture mixture{sg::Categorical(x), sg::Normal(x, x)};
         return mixture.log_prob(normal.log_prob(normal.rsample())) + sg::Categorical(x).entropy();
       }},
      {"rnnt_loss",
       [](const Float& x) { return sg::rnnt_loss(sg::reshape(x, {kBatch, kLength, 4, -1}), sg::full({kBatch, 3}, 1)); }},
      {"dropout", [](const Float& x) { return sg::dropout(x); }},
      {"Conv1d", sg::Conv1d(p / "conv", kWidth, kWidth, 3, {.stride = 2, .dilation = 2, .groups = 2})},
      {"depthwise", sg::Conv1d(p / "depthwise", kWidth, kWidth, 5, {.groups = kWidth, .causal = true})},
      {"ConvTranspose1d", sg::ConvTranspose1d(p / "transposed", kWidth, kWidth, 3, {.stride = 2})},
      {"Conv2d", on_image(sg::Conv2d(p / "image", kWidth, kWidth, 3, {.padding = 1}))},
      {"ConvTranspose2d", on_image(sg::ConvTranspose2d(p / "spread", kWidth, kWidth, 2))},
      {"pooling", [](const Float& x) { return sg::avg_pool1d(sg::max_pool1d(x, 2), 3); }},
      {"pooling in 2-D", on_image([](const Float& x) { return sg::max_pool2d(x, 2) + sg::avg_pool2d(x, 2); })},
      {"Lstm", outputs(sg::Lstm(p / "lstm", kWidth, kWidth, {.bidirectional = true}))},
      {"Lstm with a projection", outputs(sg::Lstm(p / "projected", kWidth, kWidth, {.proj_size = kWidth / 2}))},
      {"Gru", outputs(sg::Gru(p / "gru", kWidth, kWidth, {.layers = 2}))},
      {"LayerNormLstm", outputs(sg::LayerNormLstm(p / "normed", kWidth, kWidth))},
      {"Stateful", outputs(sg::Stateful(p / "stateful", sg::Lstm(p / "stateful", kWidth, kWidth), kBatch))},
      {"BahdanauAttention", to_itself(sg::BahdanauAttention(p / "additive", kWidth, kWidth, kWidth))},
      {"LuongAttention", to_itself(sg::LuongAttention(p / "general", kWidth, kWidth))},
      {"AttentionLstmCell", attending(sg::AttentionLstmCell(p / "cell", kWidth, kWidth, kWidth, kWidth))},
      {"AttentionGruCell", attending(sg::AttentionGruCell(p / "other", kWidth, kWidth, kWidth, kWidth))},
      {"Crf", [crf = sg::Crf(p / "crf", kWidth)](const Float& x) { return crf.log_likelihood(x, crf.decode(x).tags); }},
      {"ctc_loss",
       [](const Float& x) {
         return sg::ctc_loss(x, sg::full({kBatch, 20}, 1));
       }},
      {"class weights",
       [](const Float& x) {
         return sg::cross_entropy(x, sg::argmax(x, -1), {.label_smoothing = 0.1, .weight = Floats::ones({kWidth})}) +
                sg::nll_loss(x, sg::argmin(x, -1));
       }},
      {"soft targets", [](const Float& x) { return sg::cross_entropy(x, x) + sg::kl_div(x, x); }},
      {"MultiheadAttention",
       [heads = sg::MultiheadAttention(p / "heads", kWidth, 2)](const Float& x) { return heads(x).context; }},
      {"MultiheadAttention with vdim",
       [heads = sg::MultiheadAttention(p / "narrow", kWidth, 2, {.vdim = 3})](const Float& x) { return heads(x, x, sg::slice(x, -1, 0, 3)).context; }},
      {"TransformerEncoder", [stack = sg::TransformerEncoder(p / "encoder", kWidth, 2, 1, small)](
                                 const Float& x) { return stack(x + sg::sinusoidal_positions(x)); }},
      {"TransformerDecoder",
       [stack = sg::TransformerDecoder(p / "decoder", kWidth, 2, 1, small)](const Float& x) { return stack(x, x); }},
  };
  for (const auto& layer : layers) {
    INFO(layer.first);
    const Shares shares = shares_of([&](const auto& input) { return layer.second(input({kBatch, kLength, kWidth})); });
    CHECK(shares.flops <= 0.2);
    CHECK(shares.bytes <= 0.2);
    const Shares penalty = shares_of([&](const auto& input) {
      const Float x = input({kBatch, kLength, kWidth});
      return sg::square(sg::grad(sg::tanh(layer.second(x)), x)) + x;
    });
    CHECK(penalty.flops <= 0.2);
  }
}

}  // namespace cost
