#pragma once

// A file's rows, as they are written; and TrajNet++ ndjson.

#include <map>
#include <nlohmann/json.hpp>
#include <unordered_map>

#include "trajectory/readers/fields.hpp"
#include "trajectory/recording.hpp"

namespace example::trajectory {

struct Row {
  double frame;
  Point at;  // NaN for a hole
  Index line;

  bool is_hole() const { return std::isnan(at.x); }
};

using People = std::unordered_map<std::string, std::vector<Row>>;

struct Rows {
  std::vector<std::pair<std::string, People>> scenes;  // as they first appear
  Notation notation;
  bool in_degrees = false;               // so rows come with their longitude and latitude, and are kept in metres
  std::string columns;                   // which became what
  std::map<std::string, Index> skipped;  // lines, by their kind

  void add(const fs::path& path, const std::string& scene, const std::string& id, Row row) {
    constexpr double kFarthest = 1e12;
    if (is_untracked(id)) {
      ++skipped["untracked rows"];
      return;
    }
    if (std::isnan(row.at.x) || std::isnan(row.at.y)) row.at = {NAN, NAN};
    if (in_degrees && !row.is_hole()) row.at = projected(path, row);
    if (std::max(std::abs(row.at.x), std::abs(row.at.y)) > kFarthest)
      reject(path, row.line, "the position is more than 1e12 from the origin");
    const auto [place, is_new] = places_.try_emplace(scene, scenes.size());
    if (is_new) scenes.emplace_back(scene, People());
    scenes[place->second].second[id].push_back(row);
  }

 private:
  Point projected(const fs::path& path, const Row& row) {
    const Point at = row.at;
    constexpr double kNoLatitude = 91;  // as AIS writes it
    if (at.y == kNoLatitude) return {NAN, NAN};
    if (std::abs(at.y) >= 90 || std::abs(at.x) > 360)
      reject(path, row.line,
             text_of(at.y, " is no latitude, or ", at.x, " no longitude, in degrees. See --columns and --unit"));
    if (!notation.origin) notation.origin = at;
    return notation.in_metres(at);
  }

  std::unordered_map<std::string, std::size_t> places_;
};

/// Scene lines only name stretches of the tracks, so they add nothing.
inline Rows read_ndjson(const fs::path& path, std::string_view text, bool in_degrees) {
  Rows rows;
  rows.in_degrees = in_degrees;
  rows.columns = "TrajNet++: frame = f, id = p";
  for_each_line(text, [&](std::string_view line, Index number) {
    if (trim(line).empty() || trim(line).starts_with('#')) return;
    const auto object = nlohmann::json::parse(line, nullptr, false);
    if (!object.is_object()) reject(path, number, "expected one JSON object on each line");
    if (!object.contains("track") && object.contains("scene")) return;
    if (!object.contains("track")) reject(path, number, R"(expected a "track" or a "scene")");
    const auto field = [&](const char* key, bool may_be_missing) -> const nlohmann::json& {
      if (!object["track"].contains(key)) reject(path, number, format(R"(the track has no "%s")", key));
      const nlohmann::json& value = object["track"][key];
      const bool missing = value.is_null() || (value.is_string() && is_missing(value.get<std::string>()));
      if (value.is_number() || (may_be_missing ? missing : *key == 'p' && value.is_string())) return value;
      reject(path, number, format(R"("%s" is not a number)", key));
    };
    const auto position = [&](const char* key) {
      return field(key, true).is_number() ? field(key, true).get<double>() : NAN;
    };
    const nlohmann::json& id = field("p", false);
    rows.add(path, "", canonical_id(id.is_string() ? id.get<std::string>() : id.dump()),
             {field("f", false).get<double>(), {position("x"), position("y")}, number});
  });
  return rows;
}

}  // namespace example::trajectory
