// The verifier, on graphs and plans that are broken on purpose; and what it assumes of kinds.

#include "skipgrad/detail/cpu/verify.hpp"
#include "skipgrad/detail/passes/pipeline.hpp"
#include "support/support.hpp"

namespace verify_test {

using namespace sg::detail;

/// An open graph with sum(masked(x * x + x, live)) as its result.
struct SmallGraph {
  Graph g;
  Override<Graph*> open{open_graph, &g};
  Value x = g.add(ArgumentLeaf{0}, {{4, 3}, DType::f32}, {});
  Value flags = g.add(ArgumentLeaf{1}, {{4}, DType::boolean}, {});
  Value square = x * x;
  Value total = square + x;
  List<Value> roots{sg::detail::sum(restrict(total, as_mask(flags)))};

  Plan plan() {
    g.results = roots;
    return *build_plan(g, Gradients::none, nullptr, nullptr,
                       {.threads = 1,
                        .fused_kernels = true,
                        .share_lookups = true,
                        .skip_zeros = true,
                        .share_panels = true,
                        .demand = true,
                        .pack = true,
                        .hoist = true,
                        .fuse = true,
                        .fuse_rows = false,
                        .recompute = true,
                        .reuse_memory = true,
                        .keep = true,
                        .find_nan = false,
                        .profile = false});
  }
};

}  // namespace verify_test

TEST_CASE("the verifier finds wrong shapes, masks and edges", "[verify]") {
  using namespace verify_test;
  const auto broken = [](const auto& damage) {
    SmallGraph small;
    verify_graph("tracing", small.roots);
    damage(small, small.g.node(small.square));
    verify_graph("damage", small.roots);
  };
  CHECK_THROWS_WITH(broken([](SmallGraph&, Node& node) {
                      node.operands[1] = full(DType::f32, {5, 3}, 1);
                    }),
                    mentions("reads other rows"));
  CHECK_THROWS_WITH(broken([](SmallGraph&, Node& node) { node.live = {spread(kAll, {3}).id}; }),
                    mentions("mask that does not fit"));
  CHECK_THROWS_WITH(broken([](SmallGraph& small, Node& node) { node.operands[1] = small.total; }), mentions("cycle"));
}

TEST_CASE("the verifier finds demand that misses a read", "[verify]") {
  using namespace verify_test;
  SmallGraph small;
  List<Mask> demand = DemandWalk(small.roots).take();
  verify_demand(small.roots, demand);
  CHECK(demand[small.square.id] == as_mask(small.flags));
  demand[small.square.id] = ~as_mask(small.flags);
  CHECK_THROWS_WITH(verify_demand(small.roots, demand), mentions("not demanded"));
}

TEST_CASE("the verifier finds two live values in one place", "[verify]") {
  using namespace verify_test;
  const auto broken = [](const auto& damage) {
    Plan plan = SmallGraph().plan();
    const Override<Graph*> open(open_graph, &plan.graph);
    damage(plan);
    const MemoryVerifier verifier(plan);
  };
  CHECK_NOTHROW(broken([](Plan&) {}));
  CHECK_THROWS_WITH(broken([](Plan& plan) {
                      for (Reservation& each : plan.reservations) each.offset = 0;
                    }),
                    mentions("overlap"));
  CHECK_THROWS_WITH(broken([](Plan& plan) {
                      for (Reservation& each : plan.reservations) each.last = each.first;
                    }),
                    mentions("outside its reservation"));
  CHECK_THROWS_WITH(broken([](Plan& plan) {
                      for (const Instruction& each : plan.instructions) {
                        if (each.value.is<Multiply>()) plan.results.push_back(each.outputs[0].buffer);
                      }
                      for (Reservation& each : plan.reservations)
                        each = {0, 0, static_cast<int>(plan.instructions.size()), 0};
                    }),
                    mentions("still to be read"));
}

TEST_CASE("an op with no gradient rule is an error, not a zero", "[verify]") {
  const sg::Parameters<double> params;
  const auto w = params.add("w", Doubles::ones({2}));
  const auto step =
      sg::compile([&] { return sg::sum(Real(sg::detail::binary<sg::detail::formula::Share<true>>(w, w, 1))); });
  CHECK(step().item() == 2);
  CHECK_THROWS_WITH(step.backward(), mentions("share: has no gradient"));
}

TEST_CASE("a List checks its bounds", "[verify]") {
  const sg::detail::List<int> two{1, 2};
  CHECK_THROWS_WITH(two[2], mentions("index 2 is outside its 2 items"));
}
