#pragma once

// Finding the columns for frame, id, x and y in a header.

#include "common/columns.hpp"

namespace example::trajectory {

enum Role : std::size_t { kFrame, kId, kX, kY };
inline constexpr std::array kRoles{"frame", "id", "x", "y"};
using Columns = std::array<std::size_t, 4>;

inline constexpr std::string_view kTimes =
    "t time times timesec timems timestamp timestamps timestampms seconds sec secs datetime timeutc unixtime "
    "basedatetime datetimeutc timestamputc";
inline constexpr std::string_view kTrackIds =
    "trackid trackingid trackerid pedid pedestrianid personid agentid objectid objid trajectoryid trajid targetid "
    "subjectid vehicleid particleid nodeid pid tid";
inline constexpr std::string_view kLongitudes = "lon lng long longitude londeg longitudedeg gpslon locationlong";
inline constexpr std::string_view kLatitudes = "lat latitude latdeg latitudedeg gpslat locationlat";
inline constexpr std::string_view kLeftEdges = "xmin minx bbleft bboxleft left";

/// Groups of spellings, the surest first. An @ stands for the role itself.
inline std::vector<std::string_view> spellings(std::size_t role) {
  if (role == kFrame) {
    return {"frame", "frames frameid framenumber framenum frameno framenr frameidx frameindex", "f fr step timestep",
            kTimes, "date"};
  }
  if (role == kId) {
    return {
        kTrackIds,
        "individuallocalidentifier individualid animalid birdid mmsi",
        "shipid vesselid taglocalidentifier tagid icao24",
        "id",
        "track ped pedestrian person agent object trajectory subject particle individual identity animal ship vessel",
        "p"};
  }
  return {"@",
          "@m pos@ pos@m @pos position@ @position @est @coord coord@ @coordinate",
          "world@ @world global@ map@ utm@ center@ centre@ @center @centre centroid@ @centroid c@ p@ loc@ location@",
          role == kX ? "local@ easting east" : "local@ northing north",
          role == kX ? kLongitudes : kLatitudes,
          role == kX ? "utmeasting" : "utmnorthing",
          role == kX ? kLeftEdges : "ymin miny bbtop bboxtop top"};
}

/// The columns that have a spelling from the surest group that any has.
inline std::vector<std::size_t> columns_for(const Fields& header, std::size_t role) {
  std::vector<std::size_t> found;
  for (const std::string_view group : spellings(role)) {
    std::string names(group);
    std::ranges::replace(names, '@', *kRoles[role]);
    for (std::size_t column = 0; column < header.size(); ++column) {
      if (is_among(header[column], names)) found.push_back(column);
    }
    if (!found.empty()) break;
  }
  return found;
}

struct HeaderMatch {
  Columns columns{};
  int found = 0;        // roles for which a column was found
  std::string problem;  // empty if the columns are certain
};

/// `wanted` is empty, or has a name or a number for each role.
inline HeaderMatch match_header(const Fields& header, const Fields& wanted) {
  HeaderMatch match;
  for (std::size_t role = 0; role < kRoles.size(); ++role) {
    const std::vector<std::size_t> hits =
        wanted.empty() ? columns_for(header, role) : columns_called(header, wanted[role]);
    if (hits.empty()) {
      match.problem = "it has no column " + (wanted.empty() ? kRoles[role] : excerpt(wanted[role]));
      continue;
    }
    if (hits.size() > 1)
      match.problem =
          text_of("both ", excerpt(header[hits[0]]), " and ", excerpt(header[hits[1]]), " could be ", kRoles[role]);
    ++match.found;
    match.columns[role] = hits[0];
  }
  return match;
}

}  // namespace example::trajectory
