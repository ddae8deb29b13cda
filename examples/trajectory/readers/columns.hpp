#pragma once

// Finding the columns for frame, id, x and y in a header.

#include "trajectory/fields.hpp"

namespace example::trajectory {

inline constexpr std::array kRoles{"frame", "id", "x", "y"};
using Columns = std::array<std::size_t, 4>;

inline constexpr std::string_view kLongitudes = "lon lng long longitude londeg longitudedeg gpslon locationlong";
inline constexpr std::string_view kLatitudes = "lat latitude latdeg latitudedeg gpslat locationlat";

/// Lower-case letters and digits, without a unit in brackets: "Pos. X (m)" is "posx".
inline std::string plain_name(std::string_view name) {
  std::string plain = lower_case(name.substr(0, name.find_first_of("([/")));
  std::erase_if(plain, [](unsigned char letter) { return letter < 0x80 && !std::isalnum(letter); });
  return plain;
}

/// Groups of spellings, the surest first. An @ stands for the role itself.
inline std::vector<std::string_view> spellings(std::size_t role) {
  if (role == 0) {
    return {"frame", "frames frameid framenumber framenum frameno framenr frameidx frameindex", "f fr step timestep",
            "t time times timesec timems timestamp timestamps timestampms seconds sec secs datetime timeutc unixtime",
            "date"};
  }
  if (role == 1) {
    return {
        "trackid trackingid trackerid pedid pedestrianid personid agentid objectid objid trajectoryid trajid targetid "
        "subjectid vehicleid particleid nodeid pid tid",
        "id", "track ped pedestrian person agent object trajectory subject particle individual identity", "p"};
  }
  return {"@",
          "@m pos@ pos@m @pos position@ @position @est @coord coord@ @coordinate",
          "world@ @world global@ map@ utm@ center@ centre@ @center @centre centroid@ @centroid c@ p@ loc@ location@",
          role == 2 ? "local@ easting east" : "local@ northing north",
          role == 2 ? kLongitudes : kLatitudes,
          role == 2 ? "xmin minx bbleft bboxleft left" : "ymin miny bbtop bboxtop top"};
}

inline bool is_among(std::string_view name, std::string_view spellings) {
  return (" " + std::string(spellings) + " ").find(" " + plain_name(name) + " ") != std::string::npos;
}

inline std::optional<std::size_t> column_named(const Fields& header, std::string_view spellings) {
  const auto found = std::ranges::find_if(header, [&](const std::string& name) { return is_among(name, spellings); });
  return found == header.end() ? std::nullopt : std::optional<std::size_t>(found - header.begin());
}

struct HeaderMatch {
  Columns columns{};
  int found = 0;        // roles for which a column was found
  std::string problem;  // empty if the columns are certain
};

/// `wanted` is empty, or has for each role a header name or a column number from 1.
inline HeaderMatch match_header(const Fields& header, const Fields& wanted) {
  HeaderMatch match;
  for (std::size_t role = 0; role < kRoles.size(); ++role) {
    std::vector<std::size_t> hits;
    for (const std::string_view group :
         wanted.empty() ? spellings(role) : std::vector<std::string_view>{wanted[role]}) {
      std::string names(group);
      std::ranges::replace(names, '@', *kRoles[role]);
      for (std::size_t column = 0; column < header.size(); ++column) {
        const bool hit = wanted.empty()
                             ? is_among(header[column], names)
                             : lower_case(header[column]) == lower_case(group) || std::to_string(column + 1) == group;
        if (hit) hits.push_back(column);
      }
      if (!hits.empty()) break;
    }
    if (hits.empty())
      match.problem = format("no column is named %s", wanted.empty() ? kRoles[role] : excerpt(wanted[role]).c_str());
    if (hits.size() > 1)
      match.problem = format("both %s and %s could be %s", excerpt(header[hits[0]]).c_str(),
                             excerpt(header[hits[1]]).c_str(), kRoles[role]);
    match.found += hits.empty() ? 0 : 1;
    match.columns[role] = hits.empty() ? 0 : hits[0];
  }
  return match;
}

}  // namespace example::trajectory
