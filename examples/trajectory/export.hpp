#pragma once

// Writes a forecaster as an ONNX file.

#include "trajectory/forecaster.hpp"

#if defined(EXAMPLE_HAS_ONNX)
#include <skipgrad/onnx/export.hpp>
#endif

namespace example::trajectory {

#if defined(EXAMPLE_HAS_ONNX)

inline constexpr bool kCanExport = true;

/// It takes and gives positions as a Batch has them: in each person's own frame, and in units of a typical step.
inline void export_forecaster(const Forecaster& forecaster, const fs::path& file) {
  const Design& design = forecaster.settings;
  sg::OnnxNames names{{"past", "seen"}, {"positions"}};
  if (design.probabilistic) names.outputs.emplace_back("spread");
  if (design.modes > 0) names.outputs.insert(names.outputs.end(), {"paths", "log_probabilities"});

  const sg::Shape steps{3, 7, design.window.observed};  // the scenes and the people are only an example
  std::vector<std::pair<Floats, Bools>> inputs{{Floats::zeros(steps + sg::Shape{kFeatures}), Bools::ones(steps)}};
  if (design.social) {
    const sg::Shape pairs = steps + sg::Shape{kNeighbours};
    inputs.emplace_back(Floats::zeros(pairs + sg::Shape{kNeighbourFeatures}), Bools::ones(pairs));
    names.inputs.insert(names.inputs.end(), {"neighbours", "nearby"});
  }
  const auto model = sg::compile([&](const std::vector<std::pair<Real, Flags>>& given) {
    const auto& [past, seen] = given.front();
    const auto& [others, nearby] = given.back();  // which the plain model does not read
    std::vector<Real> outputs;
    for (const Real& output : forecaster.forecast(past, seen, others, nearby)) {
      if (output.shape().size() > 0) outputs.push_back(output);
    }
    return outputs;
  });
  if (file.has_parent_path()) fs::create_directories(file.parent_path());
  sg::export_onnx(file, model, names, inputs);
  progress("Wrote " + file.string() + format(", whose unit of length is %.9g", design.unit));
}

#else

inline constexpr bool kCanExport = false;
inline void export_forecaster(const Forecaster& /*forecaster*/, const fs::path& /*file*/) {}

#endif

}  // namespace example::trajectory
