#pragma once

// The ops written the slow and obvious way, with the library's names, so that one expression runs on both.

#include <functional>
#include <numeric>

#include "support/naive_array.hpp"

namespace naive {

inline Array operator+(const Operand& a, const Operand& b) { return zip(a, b, std::plus()); }
inline Array operator-(const Operand& a, const Operand& b) { return zip(a, b, std::minus()); }
inline Array operator*(const Operand& a, const Operand& b) { return zip(a, b, std::multiplies()); }
inline Array operator/(const Operand& a, const Operand& b) { return zip(a, b, std::divides()); }
inline Array operator<(const Operand& a, const Operand& b) { return zip(a, b, std::less()); }
inline Array operator>(const Operand& a, const Operand& b) { return zip(a, b, std::greater()); }
inline Array operator<=(const Operand& a, const Operand& b) { return zip(a, b, std::less_equal()); }
inline Array operator>=(const Operand& a, const Operand& b) { return zip(a, b, std::greater_equal()); }
inline Array operator==(const Operand& a, const Operand& b) { return zip(a, b, std::equal_to()); }
inline Array operator!=(const Operand& a, const Operand& b) { return zip(a, b, std::not_equal_to()); }
inline Array operator&&(const Array& a, const Array& b) { return zip(a, b, std::logical_and()); }
inline Array operator||(const Array& a, const Array& b) { return zip(a, b, std::logical_or()); }
inline Array operator!(const Array& x) { return x == 0; }
inline Array operator-(const Array& x) { return x * -1; }

inline Array square(const Array& x) { return x * x; }
inline Array sqrt(const Array& x) {
  return map(x, [](double v) { return std::sqrt(v); });
}
inline Array abs(const Array& x) {
  return map(x, [](double v) { return std::abs(v); });
}
inline Array relu(const Array& x) {
  return map(x, [](double v) { return v < 0 ? 0 : v; });
}
inline Array tanh(const Array& x) {
  return map(x, [](double v) { return std::tanh(v); });
}
inline Array sigmoid(const Array& x) {
  return map(x, [](double v) { return 1 / (1 + std::exp(-v)); });
}

inline Array masked(const Array& x, const Array& live) {
  return generate(x.dims, [&](const At& at) {
    return live[At(at.begin(), at.begin() + live.rank())].value_or(0) != 0 ? x[at] : Entry();
  });
}
inline Array unmask(const Array& x, double fill = 0) {
  return generate(x.dims, [&](const At& at) { return x[at].value_or(fill); });
}
inline Array mask_of(const Array& x) {
  return generate(x.dims, [&](const At& at) { return x[at] ? 1 : 0; });
}
inline Array zeros_like(const Array& x) {
  return generate(x.dims, [](const At&) { return 0; });
}
inline Array where(const Array& flags, const Operand& yes, const Operand& no) {
  return generate(common(flags.dims, common(yes.dims, no.dims)), [&](const At& at) {
    return !flags[at] ? Entry() : *flags[at] != 0 ? yes[at] : no[at];
  });
}

inline Array reshape(const Array& x, Shape shape) {
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == -1) shape = shape.with(axis, x.dims.size() / shape.without(axis).size());
  }
  return {shape, x.entries};
}
inline Array unsqueeze(const Array& x, int axis) {
  return {x.dims.inserted(axis < 0 ? axis + x.rank() + 1 : axis, 1), x.entries};
}
inline Array squeeze(const Array& x, int axis) { return {x.dims.without(axis), x.entries}; }
inline Array expand(const Array& x, const Shape& shape) {
  return generate(shape, [&](const At& at) { return x[at]; });
}
inline Array transpose(const Array& x, int a = -2, int b = -1) {
  return generate(x.dims.with(a, x.dims[b]).with(b, x.dims[a]), [&](At at) {
    std::swap(at[x.axis(a)], at[x.axis(b)]);
    return x[at];
  });
}
inline Array slice(const Array& x, int axis, Index start, Index end) {
  return generate(x.dims.with(axis, end - start), [&](At at) {
    at[x.axis(axis)] += start;
    return x[at];
  });
}
inline Array select(const Array& x, int axis, Index index) {
  if (index < 0) index += x.dims[axis];
  return squeeze(slice(x, axis, index, index + 1), axis);
}
inline std::vector<Array> split(const Array& x, Index size, int axis) {
  std::vector<Array> parts;
  for (Index at = 0; at < x.dims[axis]; at += size)
    parts.push_back(slice(x, axis, at, std::min(at + size, x.dims[axis])));
  return parts;
}
inline Array concat(const std::vector<Array>& parts, int axis) {
  Index total = 0;
  for (const Array& part : parts) total += part.dims[axis];
  return generate(parts[0].dims.with(axis, total), [&](At at) {
    auto part = parts.begin();
    for (Index& index = at[part->axis(axis)]; index >= part->dims[axis]; ++part) index -= part->dims[axis];
    return (*part)[at];
  });
}

inline double total(const Values& values) { return std::accumulate(values.begin(), values.end(), 0.0); }
inline double average(const Values& values) { return total(values) / static_cast<double>(values.size()); }

inline Array sum(const Array& x, const sg::Axes& axes = {}, bool keepdim = false) {
  return reduce(x, axes, keepdim, total);
}
inline Array mean(const Array& x, const sg::Axes& axes = {}, bool keepdim = false) {
  return reduce(x, axes, keepdim, average);
}
inline Array norm(const Array& x, const sg::Axes& axes = {}) { return sqrt(sum(square(x), axes)); }
inline Array live_count(const Array& x, const sg::Axes& axes = {}) { return sum(mask_of(x), axes); }
inline Array last_live(const Array& x, int axis) {
  return reduce(x, axis, false, [](const Values& values) { return values.back(); });
}
inline Array cumsum(const Array& x, int axis) {
  return generate(x.dims,
                  [&](const At& at) { return x[at] ? total(line(x, at, axis, at[x.axis(axis)] + 1)) : Entry(); });
}

/// Dead where there is nothing to add. The library's result is live, and 0, if the mask varies along the contracted
/// axis.
inline Array matmul(const Array& a, const Array& b) {
  if (b.rank() == 1) return sum(a * b, -1);
  return sum(unsqueeze(a, -1) * unsqueeze(b, -3), -2);
}

inline Array mse_loss(const Array& a, const Array& b) { return mean(square(a - b)); }
inline Array l1_loss(const Array& a, const Array& b) { return mean(abs(a - b)); }
inline Array exp(const Array& x) {
  return map(x, [](double v) { return std::exp(v); });
}
inline Array log(const Array& x) {
  return map(x, [](double v) { return std::log(v); });
}
inline Array log1p(const Array& x) {
  return map(x, [](double v) { return std::log1p(v); });
}
inline Array sin(const Array& x) {
  return map(x, [](double v) { return std::sin(v); });
}
inline Array cos(const Array& x) {
  return map(x, [](double v) { return std::cos(v); });
}
inline Array erf(const Array& x) {
  return map(x, [](double v) { return std::erf(v); });
}
inline Array silu(const Array& x) { return x * sigmoid(x); }
inline Array gelu(const Array& x) { return x * (1 + erf(x / std::sqrt(2.0))) / 2; }
inline Array softplus(const Array& x) { return log1p(exp(x)); }
inline Array leaky_relu(const Array& x, double slope) { return where(x > 0, x, x * slope); }
inline Array pow(const Operand& a, const Operand& b) {
  return zip(a, b, [](double x, double y) { return std::pow(x, y); });
}
inline Array atan2(const Array& a, const Array& b) {
  return zip(a, b, [](double y, double x) { return std::atan2(y, x); });
}
inline double larger(double a, double b) { return std::isnan(a) || a > b ? a : b; }
inline Array maximum(const Operand& a, const Operand& b) { return zip(a, b, larger); }
inline Array minimum(const Operand& a, const Operand& b) { return -maximum(-a, -b); }
inline Array clamp(const Array& x, double low, double high) { return minimum(maximum(x, low), high); }

inline Array max(const Array& x, const sg::Axes& axes = {}, bool keepdim = false) {
  return reduce(x, axes, keepdim,
                [](const Values& values) { return std::accumulate(values.begin(), values.end(), -kInfinity, larger); });
}
inline Array min(const Array& x, const sg::Axes& axes = {}) { return -max(-x, axes); }
inline Array logsumexp(const Array& x, const sg::Axes& axes) { return log(sum(exp(x), axes)); }
inline Array var(const Array& x, const sg::Axes& axes, bool keepdim, double correction) {
  return sum(square(x - mean(x, axes, true)), axes, keepdim) / (sum(mask_of(x), axes, keepdim) - correction);
}
inline Array argmax(const Array& x, int axis, bool keepdim) {
  const Array top = max(x, axis, true);
  const Array position = generate(x.dims, [&](const At& at) {
    return x[at] && (x[at] == top[at] || std::isnan(*x[at])) ? Entry(-at[x.axis(axis)]) : Entry();
  });
  return -max(position, axis, keepdim);
}
inline Array log_softmax(const Array& x, int axis) {
  const Array shifted = x - max(x, axis, true);
  return shifted - log(sum(exp(shifted), axis, true));
}
inline Array softmax(const Array& x, int axis) { return exp(log_softmax(x, axis)); }

inline Array permute(const Array& x, const std::vector<int>& order) {
  Shape shape;
  for (const int axis : order) shape.push_back(x.dims[axis]);
  return generate(shape, [&](const At& at) {
    At from(at.size());
    for (std::size_t i = 0; i < at.size(); ++i) from[order[i]] = at[i];
    return x[from];
  });
}
inline Array flip(const Array& x, int axis) {
  return generate(x.dims, [&](At at) {
    at[x.axis(axis)] = x.dims[axis] - 1 - at[x.axis(axis)];
    return x[at];
  });
}
inline Array flatten_channels_first(const Array& x) { return reshape(permute(x, {0, 2, 1}), {x.dims[0], -1}); }

inline Array stack(std::vector<Array> parts, int axis) {
  for (Array& part : parts) part = unsqueeze(part, axis);
  return concat(parts, axis);
}
inline Array pad(const Array& x, int axis, Index before, Index after, double value) {
  return generate(x.dims.with(axis, before + x.dims[axis] + after), [&](At at) {
    const Index own = at[axis] - before;
    std::vector<Index> live;
    for (at[axis] = 0; at[axis] < x.dims[axis]; ++at[axis]) {
      if (x[at]) live.push_back(at[axis]);
    }
    if (live.empty() || own < live.front() - before || own > live.back() + after) return Entry();
    at[axis] = own;
    return own < live.front() || own > live.back() ? Entry(value) : x[at];
  });
}
inline Array gather(const Array& x, int axis, const Array& index) {
  return generate(index.dims, [&](At at) {
    const Entry pick = index[at];
    at[x.axis(axis)] = static_cast<Index>(pick.value_or(0));
    return pick ? x[at] : Entry();
  });
}
/// These take one index along the last axis.
inline Array one_hot_like(const Array& x, const Array& index) {
  return generate(
      x.dims, [&](const At& at) { return index[at] ? Entry(*index[at] == static_cast<double>(at.back())) : Entry(); });
}
inline Array scatter_add(const Array& x, int /*last*/, const Array& index, const Array& source) {
  return x + unmask(where(one_hot_like(x, index), source, 0));
}
inline Array cross_entropy(const Array& x, const Array& targets) {
  return -mean(gather(log_softmax(x, -1), -1, unsqueeze(targets, -1)));
}
inline Array as_real(const Array& /*like*/, const Array& x) { return x; }

inline Array rsqrt(const Array& x) { return 1 / sqrt(x); }
inline Array expm1(const Array& x) { return exp(x) - 1; }
inline Array logaddexp(const Array& a, const Array& b) { return log(exp(a) + exp(b)); }
inline Array floor(const Array& x) {
  return map(x, [](double v) { return std::floor(v); });
}
inline Array ceil(const Array& x) { return -floor(-x); }
inline Array round(const Array& x) {
  return map(x, [](double v) { return std::nearbyint(v); });
}
inline Array sign(const Array& x) { return where(x > 0, 1, where(x < 0, -1, x)); }
inline Array operator%(const Array& a, const Array& b) {
  return zip(a, b, [](double x, double y) { return std::fmod(x, y) + (std::fmod(x, y) * y < 0 ? y : 0); });
}
inline Array stddev(const Array& x, const sg::Axes& axes, bool keepdim, double correction) {
  return sqrt(var(x, axes, keepdim, correction));
}
inline Array any(const Array& x, int axis, bool keepdim) { return max(x, axis, keepdim); }
inline Array all(const Array& x, int axis, bool keepdim) { return !any(!x, axis, keepdim); }

inline double product_of(const Values& values) {
  return std::accumulate(values.begin(), values.end(), 1.0, std::multiplies());
}
inline Array prod(const Array& x, const sg::Axes& axes) { return reduce(x, axes, false, product_of); }

inline Array running(const Array& x, int axis, const Reducer& f) {
  return generate(x.dims, [&](const At& at) { return x[at] ? f(line(x, at, axis, at[x.axis(axis)] + 1)) : Entry(); });
}
inline Array cumprod(const Array& x, int axis) { return running(x, axis, product_of); }
inline Array cummax(const Array& x, int axis) {
  return running(
      x, axis, [](const Values& values) { return std::accumulate(values.begin(), values.end(), -kInfinity, larger); });
}
inline Array logcumsumexp(const Array& x, int axis) { return log(cumsum(exp(x), axis)); }

/// The places of the live entries along an axis through a point.
inline At live_places(const Array& x, At at, int axis) {
  At places;
  for (Index& index = at[x.axis(axis)] = 0; index < x.dims[axis]; ++index) {
    if (x[at]) places.push_back(index);
  }
  return places;
}
inline Entry along(const Array& x, At at, int axis, Index place) {
  at[x.axis(axis)] = place;
  return x[at];
}

inline Array roll(const Array& x, Index shift, int axis) {
  return generate(x.dims, [&](const At& at) {
    const At places = live_places(x, at, axis);
    const Index own = std::ranges::find(places, at[x.axis(axis)]) - places.begin();
    return x[at] ? along(x, at, axis, places[(own - shift + 9 * std::ssize(places)) % std::ssize(places)]) : Entry();
  });
}
inline Array pad(const Array& x, int axis, Index before, Index after, sg::PadMode mode) {
  const Array filled = pad(x, axis, before, after, 0);
  return generate(filled.dims, [&](const At& at) {
    if (!filled[at]) return Entry();
    const At places = live_places(x, at, axis);
    const Index nearest = std::clamp(at[axis] - before, places.front(), places.back());
    const Index source = mode == sg::PadMode::reflect ? 2 * nearest - (at[axis] - before) : nearest;
    return source < places.front() || source > places.back() ? Entry() : along(x, at, axis, source);
  });
}
/// For each index of an axis, 1 if the line through `at` has a live entry there, on the axes in `over`.
inline At live_lines(const Array& x, const At& at, int axis, const std::vector<int>& over) {
  const Array counts = sum(mask_of(x), over, true);
  At lines;
  for (At own = at; std::ssize(lines) < x.dims[axis]; lines.push_back(*counts[own] > 0)) own[axis] = std::ssize(lines);
  return lines;
}
inline Array tril(const Array& x, Index diagonal) {
  const int down = x.dims.rank() - 2;
  const auto number = [&](const At& at, int axis, int other) {
    const At lines = live_lines(x, at, axis, {other});
    return std::accumulate(lines.begin(), lines.begin() + at[axis], Index{0});
  };
  return generate(x.dims, [&](const At& at) {
    return x[at] && number(at, down + 1, down) - number(at, down, down + 1) > diagonal ? 0 : x[at];
  });
}
inline Array live_first(const Array& x, int axis) {
  std::vector<int> later(x.dims.rank() - axis - 1);
  std::iota(later.begin(), later.end(), axis + 1);
  return generate(x.dims, [&](At at) {
    const At lines = live_lines(x, at, axis, later);
    for (Index place = 0, left = at[axis]; place < x.dims[axis]; ++place) {
      at[axis] = place;
      if (lines[place] && left-- == 0) return x[at];
    }
    return Entry();
  });
}
inline Array triu(const Array& x, Index diagonal) { return transpose(tril(transpose(x), -diagonal)); }

inline Array argsort(const Array& x, int axis = -1, bool descending = false) {
  return generate(x.dims, [&](const At& at) {
    At places = live_places(x, at, axis);
    const auto key = [&](Index place) {
      const double value = *along(x, at, axis, place);
      return std::pair{std::isnan(value), std::isnan(value) ? 0 : value};
    };
    std::ranges::stable_sort(places, [&](Index a, Index b) { return descending ? key(a) > key(b) : key(a) < key(b); });
    return at[x.axis(axis)] < std::ssize(places) ? Entry(places[at[x.axis(axis)]]) : Entry();
  });
}
struct Sorted {
  Array values;
};
inline Sorted sort(const Array& x, int axis, bool descending) {
  return {gather(x, axis, argsort(x, axis, descending))};
}
inline Sorted topk(const Array& x, Index count) { return {slice(sort(x, -1, true).values, -1, 0, count)}; }

/// The table's equations, each written out.
inline Array einsum(std::string_view equation, const Array& a, const Array& b) {
  return equation == "...d,fd->...f" ? matmul(a, transpose(b)) : matmul(transpose(b), a);
}
inline Array einsum(std::string_view /*equation*/, const Array& a, const Array& square, const Array& c) {
  return matmul(a * sum(generate({square.dims[0]}, [&](const At& at) { return square[{at[0], at[0]}]; })), c);
}

inline Array huber_loss(const Array& a, const Array& b) {
  return mean(where(abs(a - b) < 1, square(a - b) / 2, abs(a - b) - 0.5));
}
inline Array binary_cross_entropy(const Array& p, const Array& y) {
  return -mean(y * maximum(log(p), -100) + (1 - y) * maximum(log(1 - p), -100));
}
inline Array binary_cross_entropy_with_logits(const Array& x, const Array& y) {
  return mean(softplus(-abs(x)) + x * where(x > 0, 1 - y, -y));
}
inline Array gaussian_nll_loss(const Array& a, const Array& b, const Array& variance) {
  return mean(log(variance) + square(a - b) / variance) / 2;
}

inline Array tan(const Array& x) {
  return map(x, [](double v) { return std::tan(v); });
}
inline Array asin(const Array& x) {
  return map(x, [](double v) { return std::asin(v); });
}
inline Array acos(const Array& x) {
  return map(x, [](double v) { return std::acos(v); });
}
inline Array atan(const Array& x) {
  return map(x, [](double v) { return std::atan(v); });
}
inline Array lgamma(const Array& x) {
  return map(x, [](double v) { return std::lgamma(v); });
}
inline Array elu(const Array& x, double alpha) { return where(x > 0, x, alpha * expm1(x)); }
inline Array prelu(const Array& x, const Array& slopes) { return maximum(x, 0) + slopes * minimum(x, 0); }
inline Array glu(const Array& x) {
  const auto halves = split(x, x.dims[-1] / 2, -1);
  return halves[0] * sigmoid(halves[1]);
}
inline Array index_select(const Array& x, int axis, const Array& index) {
  return generate(x.dims.with(axis, index.dims[0]),
                  [&](const At& at) { return along(x, at, axis, static_cast<Index>(*index.entries[at[axis]])); });
}

/// By a scale factor alone.
inline Array interpolate(const Array& x, int axis, const sg::InterpolateOptions& options) {
  const auto scaled = [&](Index count) {
    return static_cast<Index>(static_cast<double>(count) * options.scale_factor);
  };
  return generate(x.dims.with(axis, scaled(x.dims[axis])), [&](const At& at) -> Entry {
    const At places = live_places(x, at, axis);
    if (places.empty()) return {};
    const Index step = at[axis] - scaled(places.front());
    if (step < 0 || step >= scaled(places.back() - places.front() + 1)) return {};
    const auto source = [&](double own) {
      return along(x, at, axis, std::min(places.back(), places.front() + static_cast<Index>(own)));
    };
    if (options.mode == sg::Interpolation::nearest) return source(static_cast<double>(step) / options.scale_factor);
    const double place = std::max(0.0, (static_cast<double>(step) + 0.5) / options.scale_factor - 0.5);
    const double share = place - std::floor(place);
    return source(place) && source(place + 1) ? Entry(*source(place) * (1 - share) + *source(place + 1) * share)
                                              : Entry();
  });
}

}  // namespace naive
