// The verifier, on graphs and plans that are broken on purpose; and what it assumes of kinds.

#include "skipgrad/detail/definitions.hpp"
#include "support/support.hpp"

namespace verify_test {

using namespace sg::detail;

/// An open graph with sum(masked(x * x + x, live)) as its result.
struct SmallGraph {
  Graph g;
  OpenGraph open{g};
  Value x = add_node(ArgumentLeaf{0}, {{4, 3}, DType::f32}, {});
  Value flags = add_node(ArgumentLeaf{1}, {{4}, DType::boolean}, {});
  Value square = x * x;
  Value total = square + x;
  List<Value> roots{sg::detail::sum(restrict(total, as_mask(flags)))};

  Plan plan() {
    g.results = roots;
    return *build_plan(g, {}, {.passes = {.fuse_rows = false}});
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
  small.g.results = small.roots;
  Compilation compilation{small.g};
  find_demand(compilation);
  List<Mask>& demand = compilation.demand;
  verify_demand(small.roots, demand);
  CHECK(demand[small.square.id] == as_mask(small.flags));
  demand[small.square.id] = ~as_mask(small.flags);
  CHECK_THROWS_WITH(verify_demand(small.roots, demand), mentions("not demanded"));
}

TEST_CASE("the verifier finds two live values in one place", "[verify]") {
  using namespace verify_test;
  const auto broken = [](const auto& damage) {
    Plan plan = SmallGraph().plan();
    const OpenGraph open(plan.graph);
    damage(plan);
    MemoryVerifier(plan).run();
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
  const auto step = sg::compile([&] { return sg::sum(Real(sg::detail::binary<sg::detail::ShareOfMaximum>(w, w, 1))); });
  CHECK(step().item() == 2);
  CHECK_THROWS_WITH(step.backward(), mentions("share_of_maximum: has no gradient"));
}

TEST_CASE("a List checks its bounds", "[verify]") {
  const sg::detail::List<int> two{1, 2};
  CHECK_THROWS_WITH(two[2], mentions("index 2 is outside its 2 items"));
}
