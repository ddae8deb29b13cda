// Faults that the oracle found, as programs of its own.

#include "oracle/compare.hpp"
#include "support/catch.hpp"

namespace oracle {

TEST_CASE("scaled attention over no positions gives a live query a live 0", "[oracle]") {
  const Program program{
      .inputs = {{.shape = {1, 2}, .learned = true, .name = 0}, {.shape = {0, 2}, .learned = true, .name = 1}},
      .statements = {{"scaled_attention", {0, 1, 1}, {0, 0}, {}, {2, 3}}},
      .outputs = {{2, true, true}},
      .names = 4};
  CHECK_THAT(fault_in(program), Catch::Matchers::Equals(""));
}

TEST_CASE("convolution leaves out a hole opposite a weight that is not finite", "[oracle]") {
  const int groups = GENERATE(1, 2);
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    const Program program{
        .inputs = {{.shape = {2, 6, 2}, .learned = true, .name = 0, .seed = seed + 100},
                   {.type = Type::flags, .shape = {2, 6, 2}, .bound = 60, .name = 1, .seed = seed + 200},
                   {.shape = {2, 2 / groups, 2}, .learned = true, .spiked = true, .name = 2, .seed = seed}},
        .statements = {{"masked", {0, 1}, {}, {}, {3}},
                       {"convolve", {3, 2}, {groups, 1, 1, 0, 0}, {}, {4}},
                       {"keep_finite", {4}, {}, {}, {5}}},
        .outputs = {{5, true, true}},
        .names = 6};
    CHECK_THAT(fault_in(program), Catch::Matchers::Equals(""));
  }
}

TEST_CASE("a convolution's weight gradient, as a value, gets every position that its windows see", "[oracle]") {
  // One has as many windows as positions, and a cotangent on only some.
  const std::vector<int> settings = GENERATE(std::vector{1, 1, 1, 1, 0}, std::vector{1, 2, 2, 3, 0});
  for (std::uint64_t seed = 0; seed < 10; ++seed) {
    const Sizes windows{2, settings[2] == 1 ? 7 : 5};
    const Program program{
        .inputs = {{.shape = {2, 7, 2}, .learned = true, .name = 0, .seed = seed + 100},
                   {.type = Type::flags, .shape = windows, .bound = 40, .name = 1, .seed = seed + 200},
                   {.shape = {3, 2, 3}, .learned = true, .name = 2, .seed = seed}},
        .statements = {{"tanh", {0}, {}, {}, {3}},
                       {"convolve", {3, 2}, settings, {}, {4}},
                       {"masked", {4, 1}, {}, {}, {5}},
                       {"parameter_gradient", {5, 2}, {}, {}, {6}}},
        .outputs = {{6, true, true}},
        .names = 7};
    CHECK_THAT(fault_in(program), Catch::Matchers::Equals(""));
  }
}

TEST_CASE("a gradient in a scan's body may pass through a sum of rows from before the loop", "[oracle]") {
  const Block inner{
      {4}, {{"mean", {4}, {1, 1}, {}, {5}}, {"add", {4, 5}, {}, {}, {6}}, {"tanh", {6}, {}, {}, {7}}}, {7}};
  const Block outer{{8}, {{"derivative", {8, 0}, {1}, {inner}, {9}}, {"custom_gradient", {9, 1}, {2}, {}, {10}}}, {10}};
  const Block body{
      {11, 12, 13, 14},
      {{"derivative", {0, 0}, {1}, {outer}, {15}}, {"mean", {15}, {1, 0}, {}, {16}}, {"mean", {16}, {1, 0}, {}, {17}}},
      {12, 17, 12}};
  const Program program{.inputs = {{.shape = {2, 2}, .name = 0},
                                   {.shape = {2, 2}, .learned = true, .name = 1, .seed = 1},
                                   {.shape = {}, .learned = true, .name = 2, .seed = 2},
                                   {.shape = {2}, .learned = true, .name = 3, .seed = 3},
                                   {.type = Type::flags, .shape = {2, 2}, .bound = 100, .name = 21}},
                        .statements = {{"scan", {2, 3, 0, 21}, {0, 1, 0, 0, 0}, {body}, {18, 19, 20}}},
                        .outputs = {{19, true, true}},
                        .names = 22};
  CHECK_THAT(fault_in(program), Catch::Matchers::Equals(""));
}

TEST_CASE("a scalar from a branch that is off is 0 in a later gate that keeps nothing live", "[oracle]") {
  const Program program{.inputs = {{.type = Type::flags, .shape = {}, .bound = 0, .name = 0},
                                   {.shape = {}, .learned = true, .name = 1},
                                   {.type = Type::flags, .shape = {}, .bound = 100, .name = 2}},
                        .statements = {{"masked", {1, 0}, {}, {}, {3}},
                                       {"gated", {3, 0}, {1}, {{{4}, {}, {1, 1}}}, {5, 6}},
                                       {"unmask_flags", {2}, {0}, {}, {7}},
                                       {"gated", {5, 7}, {0}, {{{8}, {}, {6, 8}}}, {9, 10}}},
                        .outputs = {{9, true, true}},
                        .names = 11};
  CHECK_THAT(fault_in(program), Catch::Matchers::Equals(""));
}

TEST_CASE("the rows of a padded value's flags are found without those flags", "[oracle]") {
  const Program program{.inputs = {{.type = Type::flags, .shape = {1, 2}, .bound = 100, .name = 0},
                                   {.shape = {1, 2, 16}, .learned = true, .name = 1},
                                   {.type = Type::flags, .shape = {1, 1, 16}, .bound = 50, .name = 2}},
                        .statements = {{"masked", {1, 0}, {}, {}, {3}},
                                       {"masked", {3, 2}, {}, {}, {4}},
                                       {"pad", {4}, {1, 1, 2}, {}, {5}}},
                        .outputs = {{5, true, false}},
                        .names = 6};
  CHECK_THAT(fault_in(program), Catch::Matchers::Equals(""));
}

TEST_CASE("a second gradient in a scan's body may pass through a product that is the same at each step", "[oracle]") {
  const Block squared{{5}, {{"matmul", {5, 5}, {1}, {}, {6}}}, {6}};
  const Block slope{{4}, {{"derivative", {4, 4}, {0}, {squared}, {7}}}, {7}};
  const Block body{{2, 3}, {{"derivative", {0, 2}, {1}, {slope}, {8}}}, {8, 8}};
  const Program program{.inputs = {{.shape = {1, 1}, .learned = true, .name = 0}, {.shape = {1, 1}, .name = 1}},
                        .statements = {{"scan", {0, 1}, {1, 1, 1, 1}, {body}, {9, 10}}},
                        .outputs = {{9, true, true}},
                        .names = 11,
                        .has_gradients = true};
  CHECK_THAT(fault_in(program), Catch::Matchers::Equals(""));
}

TEST_CASE("a product keeps a mask on its columns that was given again, along a summed axis of size 1", "[oracle]") {
  const Program program{.inputs = {{.type = Type::flags, .shape = {1, 8}, .bound = 50, .name = 0},
                                   {.shape = {2, 8}, .learned = true, .name = 1},
                                   {.shape = {1, 2}, .learned = true, .name = 2, .seed = 2},
                                   {.shape = {2, 1}, .learned = true, .name = 3, .seed = 3},
                                   {.type = Type::flags, .shape = {1, 1}, .bound = 100, .name = 9}},
                        .statements = {{"masked", {1, 0}, {}, {}, {4}},
                                       {"masked", {2, 9}, {}, {}, {10}},
                                       {"matmul", {10, 4}, {0}, {}, {5}},
                                       {"tanh", {5}, {}, {}, {6}},
                                       {"masked", {6, 0}, {}, {}, {7}},
                                       {"matmul", {3, 7}, {0}, {}, {8}}},
                        .outputs = {{8, true, true}},
                        .names = 11};
  CHECK_THAT(fault_in(program), Catch::Matchers::Equals(""));
}

TEST_CASE("a product's gradient fits a mask that an inner scan took from outside the outer one", "[oracle]") {
  const Block inner{{12, 13}, {{"min", {11}, {1, 0}, {}, {14}}}, {14}};
  const Block outer{{6, 7, 8},
                    {{"matmul", {7, 20}, {0}, {}, {9}},
                     {"mean", {9}, {4, 0}, {}, {10}},
                     {"mean", {10}, {2, 0}, {}, {24}},
                     {"mean", {24}, {1, 0}, {}, {11}},
                     {"scan", {11, 0}, {0, 1, 0}, {inner}, {15}}},
                    {7, 15}};
  const Program program{.inputs = {{.type = Type::flags, .shape = {2, 2}, .bound = 100, .name = 0},
                                   {.shape = {2, 2, 2}, .learned = true, .name = 1},
                                   {.shape = {2, 3, 2}, .learned = true, .name = 18, .seed = 1},
                                   {.type = Type::flags, .shape = {2, 2, 2, 2}, .bound = 85, .name = 19},
                                   {.shape = {2, 2, 2, 2}, .learned = true, .name = 20, .seed = 2},
                                   {.shape = {2, 3, 3}, .learned = true, .name = 21, .seed = 3},
                                   {.shape = {2}, .learned = true, .name = 22, .seed = 4}},
                        .statements = {{"masked", {1, 0}, {}, {}, {2}},
                                       {"matmul", {21, 18}, {0}, {}, {3}},
                                       {"mean", {3}, {2, 1}, {}, {4}},
                                       {"add", {2, 4}, {}, {}, {5}},
                                       {"scan", {22, 5, 19}, {2, 1, 2, 1}, {outer}, {16, 17}}},
                        .outputs = {{17, true, true}},
                        .names = 25};
  CHECK_THAT(fault_in(program), Catch::Matchers::Equals(""));
}

TEST_CASE("a gradient rule may capture the final carry of an earlier scan, in chunks", "[oracle]") {
  const Block first{{4, 5, 6}, {{"masked", {2, 6}, {}, {}, {7}}, {"mean", {7}, {4, 0}, {}, {8}}}, {8, 8}};
  const Block second{{11, 12}, {{"custom_gradient", {11, 12}, {0}, {}, {13}}, {"sum", {13}, {1, 0}, {}, {14}}}, {14}};
  const Program program{
      .inputs = {{.type = Type::flags, .shape = {1, 1}, .bound = 100, .name = 0},
                 {.shape = {1, 4}, .learned = true, .name = 1},
                 {.shape = {1, 4, 1}, .learned = true, .name = 2, .seed = 1},
                 {.shape = {1, 1, 4}, .learned = true, .name = 3, .seed = 2}},
      .statements = {{"scan", {1, 3, 0}, {1, 1, 1, 1}, {first}, {9, 10}}, {"scan", {1, 10}, {1, 0, 0}, {second}, {15}}},
      .outputs = {{15, true, true}},
      .names = 16};
  CHECK_THAT(fault_in(program), Catch::Matchers::Equals(""));
}

TEST_CASE("a third derivative has the picks of a loss that only the backward pass reads", "[oracle]") {
  const Block loss{
      {7},
      {{"linear", {7, 2}, {0}, {}, {8}}, {"nll_loss", {8, 3, 4}, {2}, {}, {9}}, {"tanh", {9}, {}, {}, {10}}},
      {10}};
  const Block slope{{6}, {{"derivative", {6, 6}, {0}, {loss}, {11}}}, {11}};
  const Program program{.inputs = {{.shape = {1, 2, 4}, .learned = true, .name = 0, .seed = 2},
                                   {.shape = {1, 2, 4}, .learned = true, .name = 1},
                                   {.shape = {1, 4}, .learned = true, .name = 2, .seed = 1},
                                   {.type = Type::ids, .shape = {1, 2}, .bound = 1, .name = 3},
                                   {.type = Type::flags, .shape = {1}, .bound = 100, .name = 4}},
                        .statements = {{"less", {0, 1}, {}, {}, {13}},
                                       {"masked", {1, 13}, {}, {}, {5}},
                                       {"derivative", {5, 5}, {2}, {slope}, {12}}},
                        .outputs = {{12, true, true}},
                        .names = 14};
  CHECK_THAT(fault_in(program), Catch::Matchers::Equals(""));
}

}  // namespace oracle
