// Runs a pass on a graph in text.
#pragma once

#include "skipgrad/detail/definitions.hpp"
#include "skipgrad/detail/passes/print.hpp"
#include "skipgrad/detail/primitives/kinds.hpp"
#include "support/support.hpp"

namespace pass_examples {

using namespace sg::detail;

struct Example {
  const char* header;  // in detail/passes, which opens with the graph before and after
  const char* pass;
  std::vector<std::string> first{};  // the passes whose tables it reads
  Gradients gradients = Gradients::none;
  int threads = 1;
};

inline const std::vector<Example> kExamples{
    {"loss_masks", "warn_of_loss_masks"},
    {"weigh_part", "weigh_part", {}, Gradients::by_count},
    {"bypass_aliases", "bypass_aliases"},
    {"prepare_outputs", "prepare_outputs"},
    {"expand_definitions", "expand_definitions"},
    {"fuse_attention", "fuse_attention"},
    {"merge_equal", "merge_equal"},
    {"widen_zeros", "widen_zeros"},
    {"share_matrices", "share_matrices"},
    {"fold_transposes", "fold_transposes"},
    {"share_lookups", "share_lookups"},
    {"add_backward", "add_backward", {}, Gradients::plain},
    {"settle_precision", "settle_precision"},
    {"skip_zeros", "skip_zeros"},
    {"pack_weights", "pack_weights"},
    {"demand", "find_demand"},
    {"checkpoints", "recompute_checkpoints"},
    {"find_small_products", "find_small_products"},
    {"fuse_epilogues", "fuse_epilogues"},
    {"fuse_gradients", "fuse_gradients"},
    {"nan_probes", "add_nan_probes"},
    {"mask_stops", "note_mask_stops", {"find_demand"}},
    {"layouts", "choose_layouts", {"find_demand"}},
    {"schedule", "order_nodes", {"choose_layouts"}},
    {"padded_work", "note_padded_work", {"choose_layouts", "order_nodes"}},
    {"fuse_rows", "fuse_rows", {"choose_layouts", "order_nodes"}},
    {"find_cached", "find_cached", {"choose_layouts", "order_nodes"}},
    {"stages", "form_stages", {"choose_layouts", "order_nodes"}, Gradients::none, 2},
};

inline void run_named(const std::string& name, Compilation& compilation) {
  for (const Pass& pass : passes_for(compilation.options, compilation.goal)) {
    if (pass.name == name) return run_pass(pass, compilation);
  }
  fail("pass", {"there is none called ", name, "."});
}

inline std::string graph_after(const Example& example, const std::string& before) {
  Vocabulary vocabulary = all_kinds();
  vocabulary.precisions.push_back(sg::Precision::int8_weights().mixed());
  Graph graph = read_graph(before, vocabulary);
  const OpenGraph open(graph);
  verify_graph("reading", graph.roots());
  const auto every_slot = [](Value /*leaf*/) { return true; };
  Compilation compilation{graph, {.threads = example.threads}, {example.gradients, every_slot, weigh_part}};
  for (const std::string& name : example.first) run_named(name, compilation);
  run_named(example.pass, compilation);
  return print_compilation(compilation);
}

}  // namespace pass_examples
