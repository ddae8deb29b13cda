#pragma once

#include <skipgrad/skipgrad.hpp>

/// The inverse of a symmetric matrix through `qr`, `eigh` or `svd`, for `which` from 0 to 2. It is defined in
/// ops/linalg_test.cpp, so that only one unit compiles Eigen's decompositions.
skipgrad::Var<double> inverse_by_decomposition(const skipgrad::Var<double>& a, int which);
