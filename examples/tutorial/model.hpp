#pragma once

#include <skipgrad/skipgrad.hpp>

namespace sg = skipgrad;

namespace tutorial {

/// A residual block: [rows, steps, width] in and out.
struct Block {
  sg::LayerNorm<float> norm;
  sg::Gru<float> gru;

  Block(const sg::Parameters<float>& params, int width)
      : norm(params / "norm", width), gru(params / "gru", width, width) {}

  sg::Var<float> operator()(sg::Var<float> x) const { return x + sg::dropout(gru(norm(x)).outputs, 0.1); }
};

/// From word ids, [rows, steps], to class scores, [rows, classes].
struct Classifier {
  sg::Embedding<float> embed;
  std::vector<Block> blocks;
  sg::Linear<float> head;

  Classifier(const sg::Parameters<float>& params, int words, int width, int depth, int classes)
      : embed(params / "embed", words, width), head(params / "head", width, classes) {
    for (int i = 0; i < depth; ++i) blocks.emplace_back(params / "blocks" / std::to_string(i), width);
  }

  sg::Var<float> operator()(sg::Var<int> ids) const {
    auto x = embed(ids);
    for (const Block& block : blocks) x = block(x);
    return head(sg::mean(x, 1));  // the mean over each row's live steps
  }
};

}  // namespace tutorial
