// Several sequences in one row give what each gives alone.

#include "support/support.hpp"

namespace segments {

TEST_CASE("a reset parts a row for convolutions and bidirectional layers", "[layers][reset]") {
  const sg::Parameters<double> params(1);
  const sg::Conv1d causal(params / "causal", 2, 4, 3, {.dilation = 2, .groups = 2, .causal = true});
  const sg::Conv1d centred(params / "centred", 2, 4, 5, {.padding = 2});
  const sg::Lstm lstm(params / "lstm", 2, 2, {.layers = 2, .bidirectional = true});
  const Bools live = mask_from({"0111101111", "1111111000"});
  const Bools reset = mask_from({"1100011001", "0010000100"});
  const Doubles x = poisoned(random_tensor({2, 10, 2}, 1), live);
  const auto outcome = [&](const auto& model) {
    const Doubles y = sg::compile([&](Real in) {
                        const Real result = model(in);
                        return std::pair{sg::sum(sg::sin(result)), result};
                      })
                          .backward(x)
                          .second;
    std::vector<double> all = take_gradients(params);
    all.insert(all.end(), y.begin(), y.end());
    return all;
  };
  const auto together = [&](Real in) {
    in = sg::masked(in, sg::constant(live));
    const Flags starts = sg::constant(reset);
    return causal(in, starts) + centred(in, starts) + lstm(in, lstm.initial_state({2}), starts).outputs;
  };
  const auto apart = [&](const Real& in) {
    Real total = sg::zeros<double>({2, 10, 4});
    for (const auto& rows : {std::vector<std::string>{"0111100000", "1100000000"},
                             {"0000001110", "0011111000"},
                             {"0000000001", "0000000000"}}) {
      const Real own = sg::masked(in, sg::constant(mask_from(rows)));
      total = total + sg::unmask(causal(own) + centred(own) + lstm(own).outputs);
    }
    return total;
  };
  check_close(outcome(together), outcome(apart));
  const sg::Conv1d shortening(params / "shortening", 2, 2, 3);
  CHECK_THROWS_WITH(sg::compile([&](Real in, Flags starts) { return shortening(in, starts); })(x, reset),
                    mentions("a result for each step"));
}

}  // namespace segments
