// Files in the shapes that people really have. Everyone walks in a straight line, so on a file that is read rightly
// constant velocity makes no error.

#include "support/support.hpp"
#include "trajectory/experiment.hpp"
#include "trajectory/forecast_file.hpp"
#include "trajectory/readers/reader.hpp"

namespace example::trajectory::tracks {
namespace {

using Line = std::function<std::string(int frame, int id, double x, double y)>;

/// Three people for 24 frames, which makes 15 windows.
std::string walkers(const std::string& header, const Line& line) {
  std::string text = header.empty() ? "" : header + "\n";
  for (int frame = 0; frame < 24; ++frame) {
    for (int id = 1; id <= 3; ++id) text += line(frame, id, 1 + 3 * id + 0.5 * frame, 2 * id + 0.25 * frame) + "\n";
  }
  return text;
}

/// In the pattern, F, I, X and Y stand for the numbers.
std::string walkers(const std::string& header, const std::string& pattern) {
  return walkers(header, [&](int frame, int id, double x, double y) {
    std::string line;
    for (const char letter : pattern) {
      const std::size_t role = std::string_view("FIXY").find(letter);
      line +=
          role < 4 ? format("%g", std::array<double, 4>{1.0 * frame, 1.0 * id, x, y}[role]) : std::string(1, letter);
    }
    return line;
  });
}

Loaded load(const std::string& text, const ReadOptions& options = {}) { return parse_recording("f", text, options); }

Index windows_in(const Loaded& loaded, double tolerance = 1e-6) {
  Index windows = 0;
  const std::vector<Scene> scenes = scenes_of(loaded.recordings, {}, is_complete);
  for (const Group& group : groups_of(scenes, {}, is_complete)) {
    for (const Track* person : group.people) {
      const Index now = group.scene->now;
      CHECK(errors_of(constant_velocity(past_of(*person, now, {}), 12), future_of(*person, now, {})).fde < tolerance);
      ++windows;
    }
  }
  return windows;
}

Point first_position(const Loaded& loaded) { return loaded.recordings[0].tracks[0].sightings[0].at; }

TEST_CASE("headers, comments and labels are understood with any separator", "[trajectory]") {
  const char separator = GENERATE(',', ';', '\t', ' ', '|');
  const auto with = [&](std::string text) { return std::ranges::replace(text, ',', separator), text; };
  const auto check = [&](const std::string& text, const std::string& summary, const ReadOptions& options = {}) {
    CAPTURE(separator, summary);
    const Loaded loaded = load(with(text), options);
    CHECK(windows_in(loaded) == 15);
    CHECK(first_position(loaded) == Point{4, 2});
    CHECK_THAT(loaded.summary, mentions(" 3 people") && mentions(summary));
    CHECK(loaded.warnings.empty());
  };
  check(walkers("frame,id,object,x,y", "F,I,person,X,Y"), "id = column 2 \"id\"");
  check(walkers("frame,id,pos_x,x,y", "F,I,0,X,Y"), "x = column 4");
  check(walkers("id,frame,x,y", "#I,F,X,Y") + "# the end\n", "72 rows");
  for (const char* id : {"NA", "-1", "-1.0", "untracked", "None"})
    check(walkers("frame,id,x,y", "F,I,X,Y") + "3," + id + ",1,1\n", "1 untracked rows skipped");
  check(walkers("# walkers in the east corridor second run", "I,F,X,Y,170"), "1 comments", {{"2", "1", "3", "4"}});
  check(walkers("frame,id,x,y,label", separator == ' ' ? "F,I,X,Y,\"delivery van\"" : "F,I,X,Y,delivery van"),
        "0 holes");
  const std::string unknown = with(walkers("walker,tick,east_m,north_m", "I,F,X,Y"));
  CHECK_THROWS_WITH(load(unknown), mentions("f:1: the header \"walker"));
  for (const std::string below : {"-----------", "(no),(s),[m],[m]"})
    CHECK_THROWS_WITH(load(with(walkers("walker,tick,east_m,north_m\n" + below, "I,F,X,Y"))),
                      mentions("f:1: the header"));
  check(unknown, "\"tick\"", {{"2", "1", "3", "4"}});
  const Loaded scenes = load(
      with(walkers("case_id,track_id,frame_id,timestamp_ms,x,y", "1.0,I,F,F00,X,Y") + walkers("", "2.0,I,F,F00,Y,X")));
  CHECK(windows_in(scenes) == 30);
  CHECK(scenes.recordings.at(1).name == "f:2");
}

TEST_CASE("a mark that may group thousands is refused, until a flag says what it is", "[trajectory]") {
  for (const char mark : {',', '.'}) {
    const std::string text = walkers("frame,id,x,y", [&](int frame, int id, double x, double y) {
      const auto east = static_cast<int>(100 * x);
      return format("%d,%d,\"%s\",%g", frame, id,
                    (east < 1000 ? std::to_string(east) : format("%d%c%03d", east / 1000, mark, east % 1000)).c_str(),
                    100 * y);
    });
    CHECK_THROWS_WITH(load(text), mentions("f:4:") && mentions("ambiguous"));
    CHECK(windows_in(load(text, {.decimal_mark = mark == ',' ? '.' : ','})) == 15);
  }
  CHECK_THROWS_WITH(load("0;1;3.50;2\n", {.decimal_mark = ','}), mentions("does not fit --decimal-mark"));
}

TEST_CASE("a scene with a frame step of its own keeps its windows, with a warning", "[trajectory]") {
  const Loaded loaded = load(walkers("sequence,frame,id,x,y", "a,F,I,X,Y") + walkers("", "b,F0,I,X,Y"));
  CHECK(windows_in(loaded) == 30);
  CHECK_THAT(loaded.warnings.at(0), mentions("a frame step of"));
}

TEST_CASE("boxes are read by their centres, and lost ones are holes", "[trajectory]") {
  const Loaded drone = load(walkers("", [](int frame, int id, double x, double y) {
    return format("%d %g %g %g %g %d %d 0 0 \"Pedestrian\"", id, x - frame, y - 1, x + frame, y + 1, frame,
                  id > 1 && frame == 12 ? 1 : 0);
  }));
  CHECK(windows_in(drone) == 5);
  CHECK_THAT(drone.summary, mentions("Stanford Drone") && mentions("2 holes"));
  for (const std::string& text :
       {walkers("", "F,I,X,Y,2,4,0.9,-1,-1,-1"), walkers("", "F,I,X,Y,2,4,1,1,0.5"),
        walkers("", "F I X Y 2 4 1 -1 -1 -1"),
        walkers("frame,id,bb_left,bb_top,bb_width,bb_height,conf,x,y,z", "F,I,X,Y,2,4,1,-1,-1,-1"),
        walkers("frame,id,bbox_left,bbox_top,bbox_w,bbox_h,is_lost", "F,I,X,Y,2,4,N"),
        walkers("frame;id;bb_left;bb_top;bb_width;bb_height", "F;I;X;Y;2;4")}) {
    CHECK(windows_in(load(text)) == 15);
    CHECK(first_position(load(text)) == Point{5, 4});
  }
  const Loaded kitti = load(walkers("", "F I car 0 0 -1.5 9 9 19 19 1.5 1.6 4.2 X 1.7 Y 0.1") +
                            "0 -1 DontCare -1 -1 -10 1 1 2 2 -1 -1 -1 -1000 -1000 -1000 -10\n");
  CHECK(windows_in(kitti) == 15);
  CHECK(first_position(kitti) == Point{4, 2});
  const Loaded image = load(walkers("", "F I car 0 0 -10 X Y 20 10 -1 -1 -1 -1000 -1000 -1000 -10 0.9"));
  CHECK(first_position(image) == Point{12, 6});
}

TEST_CASE("dates and degrees are read as seconds and metres, and written back as they came", "[trajectory]") {
  for (const char* pattern :
       {"2024-05-01T09:00:%02dZ", "2024-05-01 11:00:%02d.000+02:00", "2024-05-01 09:00:%02d", "20240501T0900%02dZ"}) {
    const Loaded loaded = load(walkers("timestamp,id,Latitude,Longitude", [&](int frame, int id, double x, double y) {
      return format(pattern, frame) + format(",%d,%.9f,%.9f", id, 60 + y * 1e-5, 10 + x * 2e-5);
    }));
    CHECK(windows_in(loaded, 1e-4) == 15);
    const Recording& recording = loaded.recordings[0];
    const Sighting& last = recording.tracks[0].sightings.back();
    check_close(std::array{last.at.x, last.at.y}, {23e-5 * 55800, 5.75e-5 * 111412}, 1e-4);  // the degrees of 60 north
    check_close(std::array{recording.notation.as_written(last.at).x, recording.notation.as_written(last.at).y},
                {10.00031, 60.0000775});
    CHECK(recording.notation.time(last.frame + 40.5) ==
          std::string("2024-05-01T09:01:03.500000") + (std::string_view(pattern).ends_with("%02d") ? "" : "Z"));
  }
}

TEST_CASE("irregular times resample to whole windows", "[trajectory]") {
  sg::Random random(1);
  std::string text = "t,id,x,y\n";
  for (Index time = 0; time < 300; time += 1 + random.below(5))
    text += format("%" PRId64 ",1,%" PRId64 ",%" PRId64 "\n", time, time, 2 * time);
  CHECK(windows_in(load(text, {.frame_step = 5})) >= 39);
}

TEST_CASE("a doubtful reading is an error that names the flag", "[trajectory]") {
  const std::string commented = walkers("# walker tick east north", "I F X Y");
  CHECK_THROWS_WITH(load(commented), mentions("f:1:") && mentions("may be a header") && mentions("--columns"));
  CHECK(windows_in(load(commented, {{"tick", "walker", "east", "north"}})) == 15);
  CHECK(windows_in(load(walkers("# made by the camera", "F I X Y"), {.header = 0})) == 15);
  CHECK(windows_in(load(walkers("# columns: id frame x y", "I,F,X,Y"))) == 15);
  CHECK_THROWS_WITH(load(walkers("frame,x1,y1,x2,y2,x3,y3", "F,X,Y,X,Y,X,Y")), mentions("a row for each sighting"));
  CHECK_THROWS_WITH(require_window(load(walkers("", "I F X Y")).recordings, "test", {}),
                    mentions("no complete window") && mentions("--columns"));
}

TEST_CASE("each guess has a flag, and chosen columns leave no other to be guessed", "[trajectory]") {
  const std::string text = walkers("clip,frame,id,x,y,lost,day", "F,F,I,X,Y,1,a") + walkers("", "F,F,I,Y,X,1,b");
  const Fields columns{"frame", "id", "x", "y"};
  CHECK_THROWS_WITH(load(text, {columns}), mentions("another position") && mentions("--scene"));
  CHECK_THROWS_WITH(load(text, {.columns = columns, .frame_step = 1}), mentions("--scene"));
  CHECK(windows_in(load(text, {.columns = columns, .scene = "7"})) == 30);
  CHECK(windows_in(load(text, {.scene = "day", .lost = "none"})) == 30);
  CHECK(windows_in(load(text, {.columns = columns, .scene = "day", .lost = "lost"})) == 0);
  CHECK_THROWS_WITH(load(text, {.scene = "week"}), mentions("--scene names \"week\""));
  CHECK(first_position(load(walkers("t,id,lon,lat", "F,I,X,Y"), {.unit = "metres"})) == Point{4, 2});
  CHECK(windows_in(load(walkers("1:2:3:4", "F:I:X:Y"),
                        {.columns = {"1", "2", "3", "4"}, .separator = ':', .header = 1})) == 15);
  CHECK(first_position(load(walkers("", "F,I,X,Y,2,4"), {.layout = "mot"})) == Point{5, 4});
}

TEST_CASE("a header's names count beside placeholders and a layout, and chosen columns beside text", "[trajectory]") {
  CHECK(first_position(load(walkers("id,frame,xmin,ymin,xmax,ymax,conf,x,y,z", "I,F,X,Y,20,10,1,-1,-1,-1"))) ==
        Point{12, 6});
  CHECK(windows_in(load(walkers("a,b,c,d,day", "F,I,X,Y,1"), {.layout = "plain", .scene = "day"})) == 15);
  CHECK(windows_in(load(walkers("a,b,c,d,e,f,g,h,i", "F,I,X,Y,on,a,red,old,bus"), {{"1", "2", "3", "4"}})) == 15);
  CHECK(windows_in(load(walkers("frame,id,x,y,lost", "F,I,X,Y,0.00"))) == 15);
  CHECK_THROWS_WITH(load(walkers("frame,id,x,y,lost", "F,I,X,Y,falsch")), mentions("--lost none"));
  CHECK_THAT(load(walkers("t,id,lon,lat", "F,I,X,Y") + "24,1,181,91\n").summary, mentions("1 holes"));
  CHECK(first_position(load(R"({"track": {"f": 1, "p": 1, "x": 8, "y": 47}})", {.unit = "degrees"})) == Point{0, 0});
}

TEST_CASE("a time fits its pattern wholly, or not at all", "[trajectory]") {
  CHECK(parse_time("02.01.1970 01:00 +01:00", "%d.%m.%Y %H:%M %Ez") == 86400);
  CHECK(parse_time("01:00:05", "%T") == 3605);
  CHECK_FALSE(parse_time("02.01.70 01:00", "%d.%m.%Y %H:%M"));
  CHECK_FALSE(parse_time("1970-01-02 01:00 CET", "%F %R %Z"));
}

TEST_CASE("the headers of animal and ship tracking are known", "[trajectory]") {
  for (const char* header : {"timestamp,individual-local-identifier,location-long,location-lat,tag-local-identifier",
                             "BaseDateTime,MMSI,LON,LAT,Width", "# Timestamp,MMSI,Longitude,Latitude,Ship type"}) {
    const Loaded loaded = load(walkers(header, "F,I,X,Y,9"));
    CHECK_THAT(loaded.summary, mentions("3 people") && mentions("id = column 2") && mentions("degrees"));
  }
}

TEST_CASE("odd data gets a warning", "[trajectory]") {
  const std::string shuffled = walkers("", [](int frame, int id, double x, double y) {
    return format("%d %d %g %g", frame, (id + frame) % 3, x + 50 * id, y);
  });
  CHECK_THAT(load(shuffled).warnings.at(0), mentions("jump"));
  CHECK_THAT(load(walkers("", "F I 7 7")).warnings.at(0), mentions("one point"));
  const std::string crowd = walkers("", "F I X Y") + walkers("", "F 1I X Y") + walkers("", "F 2I X Y");
  CHECK_THAT(load(crowd + "24 1 -9999 -9999\n").warnings.at(0), mentions("missing position"));

  const ScratchFolder folder;
  const auto both = read_recordings({folder.write("a/day.txt", shuffled), folder.write("b/day.txt", shuffled)}, {});
  CHECK(both[0].name != both[1].name);
}

}  // namespace
}  // namespace example::trajectory::tracks
