#pragma once

#include "support/support.hpp"

/// Exports `layer`, of data and its mask, which updates `states`, with a first batch as the example. Returns what the
/// imported file gives for the second batch, or nothing if that has an axis which the file has fixed. io/onnx_test.cpp
/// defines it, so that only one unit compiles the importer.
std::optional<Doubles> through_onnx(const std::function<Real(Real, Flags)>& layer,
                                    const std::vector<sg::State<double>>& states,
                                    const std::pair<Doubles, Bools>& example, const std::pair<Doubles, Bools>& batch);
