#pragma once

// How a size follows from those of the dynamic axes.

#include <cmath>

#include "skipgrad/detail/onnx/proto.hpp"

namespace skipgrad::detail::onnx {

/// A sum of products of the axes' sizes, in which no size is squared. Bit i of a term's position says whether axis i is
/// a factor of it.
using Polynomial = List<double>;

/// An axis of the inputs that may have any size.
struct DynamicAxis {
  std::string name;
  std::string input;  // one that has it
  int position;       // in that input
};

/// What an export has found out from the traces at other sizes.
struct Sizes {
  List<DynamicAxis> axes{};
  List<Polynomial> polynomials{};  // for each of the numbers that depend on shapes, in the order of their use
};

inline bool is_constant(const Polynomial& terms) {
  return std::all_of(terms.begin() + 1, terms.end(), [](double factor) { return factor == 0; });
}

inline bool has_factor(std::size_t term, std::size_t axis) { return (term >> axis & 1U) != 0; }

inline double value_at(const Polynomial& terms, const Indices& sizes) {
  double total = 0;
  for (std::size_t term = 0; term < terms.size(); ++term) {
    double product = terms[term];
    for (std::size_t axis = 0; axis < sizes.size(); ++axis)
      product *= has_factor(term, axis) ? static_cast<double>(sizes[axis]) : 1;
    total += product;
  }
  return total;
}

/// From its values at the corners of a box: bit i of a corner's position says whether axis i is `high` there.
inline Polynomial interpolate_corners(List<double> values, const Indices& low, const Indices& high) {
  for (std::size_t axis = 0; axis < low.size(); ++axis) {
    for (std::size_t upper = 0; upper < values.size(); ++upper) {
      if (!has_factor(upper, axis)) continue;
      double& lower = values[upper - (std::size_t{1} << axis)];
      values[upper] = (values[upper] - lower) / static_cast<double>(high[axis] - low[axis]);
      lower -= values[upper] * static_cast<double>(low[axis]);
    }
  }
  return values;
}

/// As in "2*length-1".
inline std::string to_text(const Polynomial& terms, const List<DynamicAxis>& axes) {
  std::string text;
  for (std::size_t term = terms.size(); term-- > 0;) {
    if (terms[term] == 0) continue;
    std::string product =
        std::abs(terms[term]) == 1 && term > 0 ? "" : std::to_string(std::llround(std::abs(terms[term])));
    for (std::size_t axis = 0; axis < axes.size(); ++axis) {
      if (has_factor(term, axis)) product += join({product.empty() ? "" : "*", axes[axis].name});
    }
    if (terms[term] < 0 || !text.empty()) text += terms[term] < 0 ? "-" : "+";
    text += product;
  }
  return text;
}

}  // namespace skipgrad::detail::onnx
