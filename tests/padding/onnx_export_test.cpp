// Every layer of the padding test is exported and imported again, or refused by name.

#if __has_include(<protozero/pbf_reader.hpp>)
#include "padding/layers.hpp"
#include "support/refusals.hpp"
#include "support/through_onnx.hpp"

namespace padding {
namespace {

constexpr Index kExportedFeatures = 4;

/// A layer adds its parameters as it is traced, so each trace gets new ones with the same values.
std::function<Real(Real, Flags)> as_function(const Layer& layer, std::vector<sg::State<double>>& states) {
  return [&](const Real& x, const Flags& live) {
    states.clear();
    Site site{sg::Random(1), sg::Parameters<double>(1), kExportedFeatures, 6, {}, states};
    site.speaker = sg::slice(sg::unmask(sg::mean(sg::masked(x, live), 1)), 1, 0, 2);
    return layer.apply(site, sg::masked(x, live));
  };
}

std::pair<Doubles, Bools> batch_of(const std::vector<std::string>& rows) {
  const Bools live = mask_from(rows);
  return {poisoned(random_tensor(live.shape() + Shape{kExportedFeatures}, rows.size()), live), live};
}

TEST_CASE("an exported layer gives the same results on padded batches, of other shapes too", "[onnx][large]") {
  const auto example = batch_of(
      {"11111111100", "00011111110", "00000000000", "11111111111", "01111111000", "11111100000", "00000111111"});
  const auto other = batch_of({"0011111111111110000", "1111111111111111111", "0000000000000000000"});
  Index compared = 0;
  Index dynamic = 0;
  for (const Layer& layer : layers()) {
    INFO(layer.name);
    std::vector<sg::State<double>> states;
    const auto function = as_function(layer, states);
    try {
      const auto own = sg::compile(function, {.print_warnings = false});
      const Doubles wanted = own(other.first, other.second);
      std::optional<Doubles> got = through_onnx(function, states, example, other);
      ++compared;
      dynamic += got ? 1 : 0;
      if (got) {
        check_close(*got, wanted, 1e-7);
      } else {
        got = through_onnx(function, states, example, example);
        check_close(got.value(), own(example.first, example.second), 1e-7);
      }
    } catch (const sg::Error& error) {
      const bool is_named = std::string_view(error.what()).find("cannot be exported") != std::string_view::npos;
      if (!is_named && !is_refusal(error.what())) FAIL_CHECK(error.what());
    }
  }
  CHECK(4 * compared > 3 * std::ssize(layers()));
  CHECK(4 * dynamic > 3 * compared);
}

}  // namespace
}  // namespace padding
#endif
