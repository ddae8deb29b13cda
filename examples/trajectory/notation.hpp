#pragma once

// Real clocks and places: how a file writes them, and the seconds and metres that a model sees.

// GCC warns falsely about the library's parser.
#pragma GCC diagnostic push
#if !defined(__clang__)
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <date/date.h>
#pragma GCC diagnostic pop

#include <numbers>
#include <optional>
#include <sstream>

#include "common/svg.hpp"

namespace example::trajectory {

/// A time of day alone counts from midnight. A zone's name does not tell its offset, so only UTC's are taken.
inline std::optional<double> parse_time_as(std::string_view field, const char* pattern) {
  std::istringstream in{std::string(field)};
  // When the seconds do not parse, date.h still converts their unset value, which is undefined for an integer count.
  date::fields<std::chrono::duration<double, std::nano>> time;
  std::string zone;
  std::chrono::minutes offset{0};
  if (!date::from_stream(in, pattern, time, &zone, &offset) || in.peek() != EOF) return std::nullopt;
  const bool has_date = time.ymd.ok() && time.ymd.year() >= date::year(1000);
  const bool has_time_alone = time.has_tod && !time.ymd.year().ok() && !time.ymd.month().ok() && !time.ymd.day().ok();
  const bool has_known_zone = zone.empty() || zone == "UTC" || zone == "GMT" || zone == "Z";
  if (!(has_date || has_time_alone) || !has_known_zone || !time.tod.in_conventional_range()) return std::nullopt;
  const std::chrono::seconds midnight = has_date ? date::sys_days(time.ymd).time_since_epoch() : date::days(0);
  return std::chrono::duration<double>(midnight - offset).count() +
         std::chrono::duration<double>(time.tod.to_duration()).count();
}

/// Seconds since 1970, of a time in that pattern or else in ISO 8601. Without an offset it counts as UTC.
inline std::optional<double> parse_time(std::string_view field, const std::string& pattern = "") {
  if (!pattern.empty()) return parse_time_as(field, pattern.c_str());
  if (field.size() < 10 || (field[4] != '-' && field[8] != 'T')) return std::nullopt;
  for (const char* iso : {"%FT%TZ", "%FT%T", "%F %T", "%FT%T%Ez", "%F %T%Ez", "%FT%T%z", "%F %T%z", "%F %T %z",
                          "%F %TZ", "%F %T UTC", "%FT%R", "%FT%RZ", "%F %R", "%F", "%Y%m%dT%H%M%SZ", "%Y%m%dT%H%M%S"}) {
    if (const auto time = parse_time_as(field, iso)) return time;
  }
  return std::nullopt;
}

struct Notation {
  bool has_dates = false;
  bool has_zone = false;  // then times are written in UTC
  bool latitude_first = false;
  std::optional<Point> origin{};  // longitude and latitude, if positions are in degrees

  std::string time(double frame) const {
    if (!has_dates) return format(std::abs(frame) < 1e15 ? "%.15g" : "%.0f", frame);
    const auto time = date::sys_time<std::chrono::microseconds>(std::chrono::microseconds(std::llround(frame * 1e6)));
    const auto seconds = std::chrono::floor<std::chrono::seconds>(time);
    return (time == seconds ? date::format("%FT%T", seconds) : date::format("%FT%T", time)) + (has_zone ? "Z" : "");
  }

  /// The length of a degree east and north at the origin, on the WGS 84 ellipsoid.
  Point degree() const {
    constexpr double kRadians = std::numbers::pi / 180;
    constexpr double kSquaredEccentricity = 6.69437999e-3;
    const double flattened = 1 - kSquaredEccentricity * std::pow(std::sin(origin->y * kRadians), 2);
    const double across = 6378137 * kRadians / std::sqrt(flattened);
    return {across * std::cos(origin->y * kRadians), across * (1 - kSquaredEccentricity) / flattened};
  }

  Point in_metres(Point degrees) const {
    return {std::remainder(degrees.x - origin->x, 360) * degree().x, (degrees.y - origin->y) * degree().y};
  }

  Point as_written(Point at) const {
    if (!origin) return at;
    const double middle = origin->x > 180 ? 180 : 0;  // of the file's range of longitudes
    at = {middle + std::remainder(origin->x + at.x / degree().x - middle, 360), origin->y + at.y / degree().y};
    return latitude_first ? Point{at.y, at.x} : at;
  }
};

}  // namespace example::trajectory
