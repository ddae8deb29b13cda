// A pretrained Llama, such as SmolLM2, out of skipgrad's layers. benchmarks/compare/llama.py checks and times it.
//
//   llama FOLDER PRECISION                     loads the model, and times 51 greedy tokens
//   llama FOLDER PRECISION IDS.npy LOGITS.npy  writes the logits of a text
//
// FOLDER has config.json and model.safetensors, or the index of its shards. PRECISION is float, bf16, int8_weights or
// int8.

#include <fstream>
#include <skipgrad/io.hpp>

#include "../timing.hpp"

namespace bench::llama {
namespace {

using Config = nlohmann::json;
using Path = std::filesystem::path;
using Parameters = sg::Parameters<float>;
constexpr Index kCapacity = 512;

sg::RmsNorm<float> norm_of(const Parameters& params, const Config& config) {
  return {params, config["hidden_size"].get<Index>(), {.eps = config["rms_norm_eps"].get<double>()}};
}

struct Block {
  sg::RmsNorm<float> before_attention, before_feed;
  sg::MultiheadAttention<float> attention;
  sg::KeyValueCache<float> cache;
  sg::Linear<float> gate, up, down;

  Block(const Parameters& params, const Config& config, Index width, Index inner)
      : before_attention(norm_of(params / "input_layernorm", config)),
        before_feed(norm_of(params / "post_attention_layernorm", config)),
        attention(params / "self_attn", width, config["num_attention_heads"],
                  {.causal = true,
                   .key_heads = config["num_key_value_heads"].get<Index>(),
                   .rotary = sg::RotaryOptions{.base = config["rope_theta"]},
                   .bias = false,
                   .stacked = false}),
        cache(attention.cache(params / "cache", 1, kCapacity)),
        gate(params / "mlp.gate_proj", width, inner, {.bias = false}),
        up(params / "mlp.up_proj", width, inner, {.bias = false}),
        down(params / "mlp.down_proj", inner, width, {.bias = false}) {}

  Real operator()(Real x) const {
    x = x + attention(before_attention(x), cache);
    const Real normed = before_feed(x);
    return x + down(sg::silu(gate(normed)) * up(normed));
  }
};

struct Llama {
  Parameters params;
  sg::Embedding<float> embed;
  sg::RmsNorm<float> norm;
  std::vector<Block> blocks;

  Llama(const Path& folder, const Config& config)
      : embed(params / "model.embed_tokens", config["vocab_size"], config["hidden_size"]),
        norm(norm_of(params / "model.norm", config)) {
    sg::WeightOptions options{.lazy = true};
    for (int i = 0; i < config["num_hidden_layers"]; ++i) {
      const std::string name = "model.layers." + std::to_string(i);
      blocks.emplace_back(params / name, config, config["hidden_size"], config["intermediate_size"]);
      for (const char* part : {".self_attn.q_proj", ".self_attn.k_proj", ".self_attn.v_proj"})
        options.rename.emplace_back(name + part + ".weight", name + part + "_weight");
      options.rename.emplace_back(name + ".self_attn.o_proj", name + ".self_attn.out_proj");
    }
    sg::load_weights(folder, params, options);
  }

  /// From [1, steps] ids that follow those in the caches, to [1, steps, vocabulary].
  Real operator()(const Ids& ids) const {
    Real x = embed(ids);
    for (const Block& block : blocks) x = block(x);
    return sg::linear(norm(x), embed.weight());
  }
};

void generate(const Path& folder, const Config& config, const sg::CompileOptions& options) {
  std::optional<Llama> model;
  const auto next = sg::compile([&](const Ids& last) { return sg::argmax((*model)(last), -1); }, options);
  auto token = sg::Tensor<int>::ones({1, 1});
  const double loading = milliseconds([&] { model.emplace(folder, config); });
  report("first_ms", loading + milliseconds([&] { token = next(token); }));
  report("further_ms", milliseconds([&] {
           for (int i = 0; i < 50; ++i) token = next(token);
         }));
  if (profiles()) std::fputs(next.profile().c_str(), stderr);
  std::ifstream status("/proc/self/status");  // getrusage would count the peak of the process that started this one
  for (std::string word; status >> word;) {
    if (double kilobytes = 0; word == "VmHWM:" && status >> kilobytes) report("peak_kilobytes", kilobytes);
  }
}

}  // namespace
}  // namespace bench::llama

int main(int argc, char** argv) {
  namespace sg = skipgrad;
  const std::map<std::string, sg::Precision> precisions{{"float", sg::Precision::full()},
                                                        {"bf16", sg::Precision::bf16_weights()},
                                                        {"int8_weights", sg::Precision::int8_weights()},
                                                        {"int8", sg::Precision::int8()}};
  if ((argc != 3 && argc != 5) || !precisions.contains(argv[2])) {
    std::fputs("usage: llama FOLDER float|bf16|int8_weights|int8 [IDS.npy LOGITS.npy]\n", stderr);
    return 2;
  }
  const std::filesystem::path folder = argv[1];
  const auto config = nlohmann::json::parse(std::ifstream(folder / "config.json"));
  const sg::CompileOptions options{
      .threads = 1, .debug = {.profile = bench::profiles()}, .precision = precisions.at(argv[2])};
  if (argc == 3) {
    bench::llama::generate(folder, config, options);
    return 0;
  }
  const bench::llama::Llama model(folder, config);
  sg::save_npy(argv[4],
               sg::compile([&](const bench::Ids& ids) { return model(ids); }, options)(sg::load_npy<int>(argv[3])));
  return 0;
}
