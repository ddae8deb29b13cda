#pragma once

// Just enough SVG for plots.

#include <span>

#include "common/text.hpp"

namespace example {

struct Point {
  double x = 0;
  double y = 0;

  friend Point operator+(Point a, Point b) { return {a.x + b.x, a.y + b.y}; }
  friend Point operator-(Point a, Point b) { return {a.x - b.x, a.y - b.y}; }
  friend Point operator*(Point a, double factor) { return {a.x * factor, a.y * factor}; }
  friend bool operator==(Point, Point) = default;
  double length() const { return std::hypot(x, y); }
};

struct Pen {
  std::string label;
  const char* colour;
  bool dashed = false;
};

// These stay distinct with the common kinds of colour blindness.
inline constexpr const char* kBlue = "#0072b2";
inline constexpr const char* kGreen = "#009e73";
inline constexpr const char* kOrange = "#d55e00";
inline constexpr const char* kGrey = "#888888";

/// Any bytes, as XML character data.
inline std::string escape_xml(std::string_view text) {
  std::string out;
  while (!text.empty()) {
    const std::size_t length = utf8_length(text);
    const std::string_view letter = text.substr(0, std::max<std::size_t>(length, 1));
    const bool allowed =
        length > 0 && static_cast<unsigned char>(text[0]) >= ' ' && letter != "\uFFFE" && letter != "\uFFFF";
    out += !allowed ? "\uFFFD" : letter == "<" ? "&lt;" : letter == ">" ? "&gt;" : letter == "&" ? "&amp;" : letter;
    text.remove_prefix(letter.size());
  }
  return out;
}

class Svg {
 public:
  Svg(double width, double height)
      : text_(format(
            R"(<svg xmlns="http://www.w3.org/2000/svg" width="%.0f" height="%.0f" font-family="sans-serif" font-size="12">)"
            "\n",
            width, height)) {
    box({0, 0}, {width, height}, "white");
  }

  void box(Point corner, Point size, const std::string& fill, const char* stroke = "none") {
    text_ += format(R"(<rect x="%.1f" y="%.1f" width="%.1f" height="%.1f" fill="%s" stroke="%s"/>)"
                    "\n",
                    corner.x, corner.y, size.x, size.y, fill.c_str(), stroke);
  }

  void dot(Point at, const char* colour) {
    text_ += format(R"(<circle cx="%.1f" cy="%.1f" r="3" fill="%s"/>)"
                    "\n",
                    at.x, at.y, colour);
  }

  void line(const std::vector<Point>& points, const Pen& pen, double width = 2) {
    text_ += format(R"(<polyline fill="none" stroke="%s" stroke-width="%g"%s points=")", pen.colour, width,
                    pen.dashed ? R"( stroke-dasharray="4 3")" : "");
    for (const Point point : points) text_ += format("%.1f,%.1f ", point.x, point.y);
    text_ += "\"/>\n";
  }

  void label(Point at, std::string_view words, const char* anchor = "middle", int turn = 0) {
    text_ += format(R"svg(<text transform="translate(%.1f %.1f) rotate(%d)" text-anchor="%s">%s</text>)svg"
                    "\n",
                    at.x, at.y, turn, anchor, escape_xml(words).c_str());
  }

  void legend(Point at, const std::vector<Pen>& pens) {
    for (const Pen& pen : pens) {
      line({at, at + Point{24, 0}}, pen);
      label(at + Point{30, 4}, pen.label, "start");
      at.x += 50 + 7 * static_cast<double>(pen.label.size());
    }
  }

  std::string finished() const { return text_ + "</svg>\n"; }

 private:
  std::string text_;
};

/// A pair of axes with a grid, in a part of a picture.
class Chart {
 public:
  struct Labels {
    std::string title;
    std::string x;
    std::string y;
  };

  /// The axes cover `points`. With `same_scale`, a unit is equally long on both.
  Chart(Svg& svg, Point corner, Point size, const std::vector<Point>& points, const Labels& labels, bool same_scale)
      : svg_(svg), corner_(corner + Point{70, 28}), size_(size - Point{90, 72}) {
    fit(points, same_scale);
    const Pen grid{"", "#e4e4e4"};
    const Point offset{offset_for(low_.x, span_.x), offset_for(low_.y, span_.y)};
    const auto titled = [](const std::string& title, double from) {
      return from == 0 ? title : title + format(", from %.12g", from);
    };
    for (const double x : ticks(low_.x, span_.x)) {
      svg.line({place({x, low_.y}), place({x, low_.y + span_.y})}, grid, 1);
      svg.label(place({x, low_.y}) + Point{0, 16}, format("%.6g", x - offset.x));
    }
    for (const double y : ticks(low_.y, span_.y)) {
      svg.line({place({low_.x, y}), place({low_.x + span_.x, y})}, grid, 1);
      svg.label(place({low_.x, y}) + Point{-5, 4}, format("%.6g", y - offset.y), "end");
    }
    svg.box(corner_, size_, "none", kGrey);
    svg.label(corner_ + Point{size_.x / 2, -9}, labels.title);
    svg.label(corner_ + Point{size_.x / 2, size_.y + 34}, titled(labels.x, offset.x));
    svg.label(corner_ + Point{-56, size_.y / 2}, titled(labels.y, offset.y), "middle", -90);
  }

  Point place(Point data) const {
    return corner_ + Point{(data.x - low_.x) / span_.x * size_.x, (1 - (data.y - low_.y) / span_.y) * size_.y};
  }

  void plot(std::vector<Point> points, const Pen& pen, double width = 2) const {
    std::erase_if(points, [](Point point) { return !std::isfinite(point.length()); });
    for (Point& point : points) point = place(point);
    if (points.size() == 1) svg_.dot(points[0], pen.colour);
    if (points.size() > 1) svg_.line(points, pen, width);
  }

 private:
  void fit(const std::vector<Point>& points, bool same_scale) {
    Point low{HUGE_VAL, HUGE_VAL};
    Point high = low * -1;
    for (const Point point : points) {
      if (!std::isfinite(point.length())) continue;
      low = {std::min(low.x, point.x), std::min(low.y, point.y)};
      high = {std::max(high.x, point.x), std::max(high.y, point.y)};
    }
    if (low.x > high.x) low = high = {};
    const auto roomy = [](double from, double to) { return to > from ? 1.1 * (to - from) : 1; };
    span_ = {roomy(low.x, high.x), roomy(low.y, high.y)};
    if (same_scale) span_ = size_ * std::max(span_.x / size_.x, span_.y / size_.y);
    low_ = (low + high - span_) * 0.5;
  }

  /// Far from 0, as on a map, ticks count from a round number, so that their labels stay short.
  static double offset_for(double low, double span) {
    const double unit = std::pow(10, std::ceil(std::log10(span)));
    return std::abs(low) > 100 * span ? std::floor(low / unit) * unit : 0;
  }

  /// Up to six round numbers.
  static std::vector<double> ticks(double low, double span) {
    constexpr int kMost = 6;
    double step = std::pow(10, std::floor(std::log10(span / kMost)));
    for (const double factor : {2.0, 2.5, 2.0}) step *= span / step > kMost ? factor : 1;
    std::vector<double> found;
    for (int i = 0; i <= kMost; ++i) {
      const double tick = (std::ceil(low / step) + i) * step;
      if (tick <= low + span) found.push_back(tick);
    }
    return found;
  }

  Svg& svg_;
  Point corner_;
  Point size_;
  Point low_;
  Point span_;
};

}  // namespace example
