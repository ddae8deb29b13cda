// Exports some models for onnx_runtime.py, each with our results on two padded batches: onnx FOLDER

#include <skipgrad/npz.hpp>
#include <skipgrad/onnx/export.hpp>

namespace onnx_program {
namespace {

namespace sg = skipgrad;
using Float = sg::Var<float>;
using Model = std::function<Float(const Float&)>;

constexpr sg::Index kFeatures = 8;

/// One row is empty, and the others are padded on both sides, with NaN.
std::pair<sg::Tensor<float>, sg::Tensor<bool>> batch_of(sg::Index rows, sg::Index steps) {
  sg::Random random(rows);
  auto x = sg::Tensor<float>::full({rows, steps, kFeatures}, NAN);
  auto live = sg::Tensor<bool>::zeros({rows, steps});
  for (sg::Index row = 0; row < rows; ++row) {
    const sg::Index end = row == 1 ? 0 : steps - random.below(steps / 3);
    for (sg::Index step = random.below(steps / 3); step < end; ++step) {
      live(row, step) = true;
      for (sg::Index i = 0; i < kFeatures; ++i) x(row, step, i) = static_cast<float>(random.normal());
    }
  }
  return {x, live};
}

void write_model(const std::filesystem::path& folder, const std::string& name, const Model& model) {
  const auto function =
      sg::compile([&](const Float& x, const sg::Var<bool>& live) { return model(sg::masked(x, live)); });
  for (const auto& [suffix, rows, steps] : {std::tuple{".0.npz", 3, 13}, {".1.npz", 6, 40}, {".2.npz", 1, 6}}) {
    const auto [x, live] = batch_of(rows, steps);
    if (rows == 3) sg::export_onnx(folder / (name + ".onnx"), function, {{"x", "live"}, {"y"}}, x, live);
    sg::save_npz(folder / (name + suffix), {{"x", x}, {"live", live}, {"y", function(x, live)}});
  }
}

void write_models(const std::filesystem::path& folder) {
  const sg::Parameters<float> params(1);
  const sg::TransformerEncoder encoder(params / "encoder", kFeatures, 2, 2,
                                       {.dim_feedforward = 16, .activation = sg::Activation::gelu});
  const sg::TransformerDecoder decoder(
      params / "decoder", kFeatures, 2, 1,
      {.dim_feedforward = 16,
       .norm_first = true,
       .self_attention = {.causal = true, .window = 5, .key_heads = 1, .rotary = sg::RotaryOptions{}}});
  const sg::Lstm lstm(params / "lstm", kFeatures, 5, {.layers = 2, .bidirectional = true});
  const sg::Gru gru(params / "gru", kFeatures, 5);
  const sg::Conv1d causal(params / "causal", kFeatures, 6, 3, {.dilation = 2, .groups = 2, .causal = true});
  const sg::Conv1d strided(params / "strided", kFeatures, 6, 3, {.stride = 2, .padding = 1});
  const sg::ConvTranspose1d spread(params / "spread", kFeatures, 4, 3,
                                   {.stride = 2, .padding = 1, .output_padding = 1});
  const sg::BatchNorm norm(params / "norm", 6);
  const sg::Crf crf(params / "crf", kFeatures);
  const std::map<std::string, Model> models{
      {"transformer",
       [&](const Float& x) { return encoder(x + sg::sinusoidal_positions<float>(sg::live_positions(x), kFeatures)); }},
      {"decoder", [&](const Float& x) { return decoder(x, encoder(x)); }},
      {"lstm", [&](const Float& x) { return lstm(x).outputs; }},
      {"gru", [&](const Float& x) { return gru(x).last[0].h + sg::last_live(gru(x).outputs, 1); }},
      {"causal",
       [&](const Float& x) { return sg::max_pool1d(sg::silu(norm(causal(x))), 3, {.stride = 1, .padding = 1}); }},
      {"fixed_strided", [&](const Float& x) { return sg::avg_pool1d(strided(x), 2); }},
      {"spread", [&](const Float& x) { return spread(x); }},
      {"crf", [&](const Float& x) { return sg::cast<float>(crf.decode(x).tags); }},
      {"sums",
       [](const Float& x) {
         return sg::cumsum(x, 1) / sg::norm(x, 1, true) + sg::logsumexp(x, {0, 1}) + sg::var(x, 1, true);
       }},
      {"orders", [](const Float& x) { return sg::topk(x, 2, 1).values + sg::cast<float>(sg::argmin(x, 1, true)); }},
      {"formulas",
       [](const Float& x) {
         return sg::elu(x) + sg::atan2(x, x * x - 1) + sg::log1p(sg::softplus(x)) + x % 0.3 + sg::logaddexp(x, 1);
       }},
  };
  for (const auto& [name, model] : models) write_model(folder, name, model);
}

}  // namespace
}  // namespace onnx_program

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  onnx_program::write_models(argv[1]);
  return 0;
}
