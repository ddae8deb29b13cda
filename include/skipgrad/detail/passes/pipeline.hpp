#pragma once

// The list of the passes.

#include "skipgrad/detail/passes/add_backward.hpp"
#include "skipgrad/detail/passes/bypass_aliases.hpp"
#include "skipgrad/detail/passes/checkpoints.hpp"
#include "skipgrad/detail/passes/demand.hpp"
#include "skipgrad/detail/passes/expand_definitions.hpp"
#include "skipgrad/detail/passes/find_cached.hpp"
#include "skipgrad/detail/passes/find_small_products.hpp"
#include "skipgrad/detail/passes/fold_transposes.hpp"
#include "skipgrad/detail/passes/fuse_attention.hpp"
#include "skipgrad/detail/passes/fuse_epilogues.hpp"
#include "skipgrad/detail/passes/fuse_gradients.hpp"
#include "skipgrad/detail/passes/fuse_rows.hpp"
#include "skipgrad/detail/passes/layouts.hpp"
#include "skipgrad/detail/passes/loss_masks.hpp"
#include "skipgrad/detail/passes/mask_stops.hpp"
#include "skipgrad/detail/passes/merge_equal.hpp"
#include "skipgrad/detail/passes/nan_probes.hpp"
#include "skipgrad/detail/passes/pack_weights.hpp"
#include "skipgrad/detail/passes/padded_work.hpp"
#include "skipgrad/detail/passes/prepare_outputs.hpp"
#include "skipgrad/detail/passes/schedule.hpp"
#include "skipgrad/detail/passes/settle_precision.hpp"
#include "skipgrad/detail/passes/share_lookups.hpp"
#include "skipgrad/detail/passes/share_matrices.hpp"
#include "skipgrad/detail/passes/skip_zeros.hpp"
#include "skipgrad/detail/passes/stages.hpp"
#include "skipgrad/detail/passes/weigh_part.hpp"
#include "skipgrad/detail/passes/widen_zeros.hpp"

#if defined(SKIPGRAD_VERIFY)
#include "skipgrad/detail/ir/verify.hpp"
#include "skipgrad/detail/passes/verify_demand.hpp"
#endif

namespace skipgrad::detail {

/// Whether a pass may add values or change what they read. The analyses are then found anew.
enum class Changes : bool { no_edges, graph };

struct Pass {
  const char* name;
  void (*run)(Compilation&);
  bool is_on;
  Changes changes;
};

/// All of them, in order.
inline List<Pass> passes_for(const PlanOptions& options, const Goal& goal) {
  const Passes& on = options.passes;
  const Gradients gradients = goal.gradients;
  const bool finds_nan = options.debug.find_nan;
  const bool may_fuse = !finds_nan;  // the search for NaN looks at each op's own result
  // A step soon outdates what training would cache, and the packed weights alone are two more copies of the model.
  const bool trains = gradients == Gradients::plain || accumulates(gradients);
  return {
      {"warn_of_loss_masks", warn_of_loss_masks, true, Changes::no_edges},
      {"weigh_part", goal.weigh, accumulates(gradients), Changes::graph},
      {"bypass_aliases", bypass_aliases, true, Changes::graph},
      {"prepare_outputs", prepare_outputs, true, Changes::graph},
      {"expand_definitions", expand_definitions, !on.fused_kernels, Changes::graph},
      {"fuse_attention", fuse_attention, on.fused_kernels && may_fuse, Changes::graph},
      {"share_matrices", share_matrices, on.share_panels, Changes::graph},
      {"fold_transposes", fold_transposes, true, Changes::graph},
      {"share_lookups", share_lookups, on.share_lookups, Changes::graph},
      {"merge_equal", merge_equal, on.merge_equal, Changes::graph},
      {"add_backward", add_backward, gradients != Gradients::none, Changes::graph},
      {"widen_zeros", widen_zeros, on.fuse_rows && may_fuse, Changes::graph},
      {"settle_precision", settle_precision, true, Changes::no_edges},
      {"skip_zeros", skip_zeros, on.skip_zeros, Changes::no_edges},
      {"pack_weights", pack_weights, true, Changes::graph},
      {"find_demand", find_demand, on.demand && on.pack, Changes::graph},
      {"recompute_checkpoints", recompute_checkpoints, gradients != Gradients::none, Changes::graph},
      {"find_small_products", find_small_products, on.fused_kernels && may_fuse, Changes::graph},
      {"fuse_epilogues", fuse_epilogues, on.fuse && may_fuse, Changes::graph},
      {"fuse_gradients", fuse_gradients, on.fuse && may_fuse, Changes::graph},
      {"add_nan_probes", add_nan_probes, finds_nan, Changes::graph},
      {"note_mask_stops", note_mask_stops, goal.takes_notes, Changes::no_edges},
      {"choose_layouts", choose_layouts, true, Changes::graph},
      {"order_nodes", order_nodes, true, Changes::no_edges},
      {"note_padded_work", note_padded_work, goal.takes_notes, Changes::no_edges},
      {"fuse_rows", fuse_rows, on.fuse_rows && may_fuse, Changes::graph},
      {"order_nodes", order_nodes, on.fuse_rows && may_fuse, Changes::no_edges},
      {"find_cached", find_cached, on.keep && !trains, Changes::no_edges},
      {"form_stages", form_stages, !finds_nan, Changes::no_edges},
  };
}

inline void run_pass(const Pass& pass, Compilation& compilation) {
  pass.run(compilation);
  if (pass.changes == Changes::graph) compilation.analyses = {};
#if defined(SKIPGRAD_VERIFY)
  // Once values have their places, it is the scheduled nodes that count.
  const List<Value> roots = compilation.graph.roots();
  if (pass.changes == Changes::graph && compilation.placements.empty()) verify_graph(pass.name, roots);
  if (pass.run == find_demand) verify_demand(roots, compilation.demand);
  if (pass.run != order_nodes) return;
  for (const Scheduled& each : compilation.schedule) {
    if (!each.is_loop()) verify_node(pass.name, each.node);
  }
#endif
}

inline void run_passes(Compilation& compilation) {
  for (const Pass& pass : passes_for(compilation.options, compilation.goal)) {
    if (pass.is_on) run_pass(pass, compilation);
  }
}

}  // namespace skipgrad::detail
