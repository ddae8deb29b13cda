#pragma once

// The rule of ONNX's Resize. One axis at a time, each entry is a weighted sum of a few known places.

#include <cmath>

#include "skipgrad/detail/onnx/import/shapes.hpp"

namespace skipgrad::detail::onnx {

struct Resizing {
  Index from;
  Index to;
  double scale;
  double crop_start = 0;  // as shares of the axis
  double crop_end = 1;
};

/// Where an entry of the result lies among those of the input.
inline double source_place(const std::string& transformation, const Resizing& r, double at) {
  const auto from = static_cast<double>(r.from);
  const double exact_size = r.scale * from;
  const double centred = (at + 0.5) / r.scale - 0.5;
  if (transformation == "asymmetric") return at / r.scale;
  if (transformation == "tf_half_pixel_for_nn") return centred + 0.5;
  if (transformation == "pytorch_half_pixel") return r.to > 1 ? centred : 0;
  if (transformation == "half_pixel_symmetric")
    return centred + from / 2 * (1 - static_cast<double>(r.to) / exact_size);
  if (transformation == "align_corners") return r.to > 1 ? at * (from - 1) / (exact_size - 1) : 0;
  if (transformation != "tf_crop_and_resize") return centred;
  const double share = r.to > 1 ? at / (exact_size - 1) : 0.5;
  return (r.crop_start + share * (r.crop_end - r.crop_start)) * (from - 1);
}

inline double nearest_place(const std::string& rounding, double place) {
  if (rounding == "floor") return std::floor(place);
  if (rounding == "ceil") return std::ceil(place);
  return rounding == "round_prefer_ceil" ? std::floor(place + 0.5) : std::ceil(place - 0.5);
}

/// Keys's kernel.
inline double cubic_weight(double distance, double a) {
  if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return distance < 2 ? a * (((distance - 5) * distance + 8) * distance - 4) : 0;
}

inline Index place_within(double place, Index size) {
  return place > 0 ? static_cast<Index>(std::min(place, static_cast<double>(size - 1))) : 0;
}

/// Linear or cubic. With antialias, the kernel widens by as much as the axis shrinks.
inline Value interpolated(const Call& call, Value x, int axis, const Resizing& r, const List<double>& places) {
  const bool is_cubic = call.text("mode", "") == "cubic";
  const double a = call.number("cubic_coeff_a", -0.75);
  const bool excludes_outside = call.flag("exclude_outside");
  const double narrowing = call.flag("antialias") ? std::min(r.scale, 1.0) : 1;
  const double reach = std::ceil((is_cubic ? 2 : 1) / narrowing);
  checked_count("Resize", 2 * reach * static_cast<double>(r.to));
  const auto weight_of = [&](double place, double tap) {
    const double at = std::floor(place) + tap;
    if (excludes_outside && (at < 0 || at >= static_cast<double>(r.from))) return 0.0;
    const double distance = std::abs(at - place) * narrowing;
    return is_cubic ? cubic_weight(distance, a) : std::max(0.0, 1 - distance);
  };
  List<double> taps;
  while (static_cast<double>(taps.size()) < 2 * reach) taps.push_back(static_cast<double>(taps.size()) + 1 - reach);
  List<double> totals;
  for (const double place : places) {
    double& total = totals.push_back(0);
    for (const double tap : taps) total += weight_of(place, tap);
  }
  Value result;
  for (const double tap : taps) {
    Indices sources;
    List<double> weights;
    for (Index i = 0; i < r.to; ++i) {
      sources.push_back(place_within(std::floor(places[i]) + tap, r.from));
      weights.push_back(weight_of(places[i], tap) / totals[i]);
    }
    const Value term = take(x, axis, sources) * constant_of(x.dtype(), padded({}, x.rank()).with(axis, r.to), weights);
    result = result ? result + term : term;
  }
  return result;
}

inline Array resize_axis(const Call& call, const Array& x, Index axis, const Resizing& r) {
  const bool is_old = call.opset < 11;
  const std::string transformation = call.text("coordinate_transformation_mode", is_old ? "asymmetric" : "half_pixel");
  const bool crops = transformation == "tf_crop_and_resize";
  if (r.to == r.from && r.scale == 1 && !crops) return x;
  if (r.from == 0 || !(r.scale > 0)) call.refuse({"it cannot scale an axis of ", r.from, " by ", r.scale, "."});
  List<double> places;
  for (Index i = 0; i < r.to; ++i) places.push_back(source_place(transformation, r, static_cast<double>(i)));

  const int place = x.place(axis);
  Value result;
  if (call.text("mode", "nearest") == "nearest") {
    const std::string rounding = call.text("nearest_mode", is_old ? "floor" : "round_prefer_floor");
    Indices sources;
    for (const double each : places) sources.push_back(place_within(nearest_place(rounding, each), r.from));
    bool only_repeats = r.to % r.from == 0;
    for (Index i = 0; i < r.to; ++i) only_repeats = only_repeats && sources[i] == i / (r.to / r.from);
    if (!only_repeats) call.require_no_padding(x, axis, "resizing");
    result = take(x.stored, place, sources);
  } else {
    call.require_no_padding(x, axis, "resizing");
    if (!is_real(x.dtype)) call.refuse({"interpolating ", x.dtype, " is not supported."});
    result = interpolated(call, x.stored, place, r, places);
  }
  if (!crops) return x.like(result);
  List<double> inside;
  for (const double each : places) inside.push_back(each >= 0 && each <= static_cast<double>(r.from - 1) ? 1 : 0);
  const Value is_inside = constant_of(DType::boolean, padded({}, x.rank()).with(place, r.to), inside);
  return x.like(choose_where(is_inside, result, number_like(result, call.number("extrapolation_value", 0))));
}

inline List<Resizing> resizings_of(const Call& call, const Indices& axes) {
  const auto numbers = [&](std::size_t input) { return call.has(input) ? call.known_numbers(input) : List<double>(); };
  const List<double> scales = numbers(call.opset < 11 ? 1 : 2);
  const List<double> sizes = numbers(3);
  const List<double> crop = call.opset < 11 ? List<double>() : numbers(1);
  if ((sizes.empty() ? scales : sizes).size() != axes.size())
    call.refuse({"it needs a scale or a size for each of ", axes.size(), " axes."});

  List<double> wanted = scales;
  if (!sizes.empty()) wanted = sizes;
  for (std::size_t i = 0; i < sizes.size(); ++i) wanted[i] /= static_cast<double>(call[0].size(axes[i]));
  const std::string policy = sizes.empty() ? "stretch" : call.text("keep_aspect_ratio_policy", "stretch");
  List<Resizing> all;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    Resizing& r = all.push_back({call[0].size(axes[i]), 0, wanted[i]});
    if (policy == "not_larger") r.scale = *std::min_element(wanted.begin(), wanted.end());
    if (policy == "not_smaller") r.scale = *std::max_element(wanted.begin(), wanted.end());
    const double exact = r.scale * static_cast<double>(r.from);
    // A scale is a float, and the runtimes take the product as one too.
    r.to = checked_count("Resize", sizes.empty() ? std::floor(static_cast<float>(exact)) : std::floor(exact + 0.5));
    if (crop.size() != 2 * axes.size()) continue;
    r.crop_start = crop[i];
    r.crop_end = crop[axes.size() + i];
  }
  return all;
}

inline Outputs import_resize(const Call& call) {
  Array x = call[0];
  const Indices axes = call.has_attribute("axes") ? call.integers("axes") : axes_from(x, 0);
  const List<Resizing> resizings = resizings_of(call, axes);
  for (std::size_t i = 0; i < axes.size(); ++i) x = resize_axis(call, x, axes[i], resizings[i]);
  return x;
}

}  // namespace skipgrad::detail::onnx
