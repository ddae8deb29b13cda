#include "support/fuzz.hpp"
#include "trajectory/datasets.hpp"
#include "trajectory/forecast_file.hpp"
#include "trajectory/plots.hpp"

namespace example::trajectory {
namespace {

Loaded parse(const std::string& bytes, const ReadOptions& options = {}) {
  return parse_recording("tracks.txt", decode_text("tracks.txt", bytes), options);
}

/// Each sighting as id@step:x,y.
std::string sightings_in(const std::string& bytes, const ReadOptions& options = {}) {
  std::string text;
  const auto parsed = parse(bytes, options);
  for (const Track& track : parsed.recordings[0].tracks) {
    for (const Sighting& s : track.sightings)
      text += format("%s@%" PRId64 ":%.10g,%.10g ", track.id.c_str(), s.step, s.at.x, s.at.y);
  }
  return text;
}

const std::string kCleanFile = "10 1 1.5 -2\n20 1 2.5 -3\n20 2 7 8.25\n";
const std::string kCleanSightings = "1@0:1.5,-2 1@1:2.5,-3 2@1:7,8.25 ";

}  // namespace

TEST_CASE("tracks read the same however they were saved", "[trajectory]") {
  std::string utf16 = "\xFF\xFE";
  for (const char letter : kCleanFile) utf16 += {letter, '\0'};
  const std::string ndjson = R"({"scene": {"id": 0, "p": 1}}
{"track": {"f": 10, "p": 1, "x": 1.5, "y": -2}}
{"track": {"f": 20, "p": 1, "x": 2.5, "y": -3}}
{"track": {"f": 20, "p": 2, "x": 7, "y": 8.25}})";
  const std::string titled = R"csv(Morning count, camera A
"Y (m)","Track ID",note,"X (m)",Frame
-2,1,"a, ""b""","1.5",10
-3,1,,2.5,20
8.25,2,c,7,20)csv";
  for (const std::string& bytes : std::vector<std::string>{
           kCleanFile, utf16, "\uFEFF10\t1.0\t1.5\t-2\t\r\n20\t1.0\t2.5\t-3\t\r\n20\t2.0\t7\t8.25\t\r\n",
           "# tracks\n\n20,2,7,8.25,\n20,1,2.5,-3,\n// more\n10,1,1.5,-2,", "10;1;1,5;-2\n20;1;2,5;-3\n20;2;7;8,25\n",
           "10 1 1,5 -2\n20 1 2,5 -3\n20 2 7 8,25\n", titled,
           "time;ped;pos_x;pos_y\n0,04;1;1,5;-2\n0,08;1;2,5;-3\n0,08;2;7;8,25\n",
           "# id frame x y\n1 10 1.5 -2\n1 20 2.5 -3\n2 20 7 8.25\n",
           " 1.0e+01 1.0e+00 1.5 0 -2 9 0 9\n 2.0e+01 1.0e+00 2.5 0 -3 9 0 9\n 2.0e+01 2.0e+00 7 0 8.25 9 0 9\n",
           ndjson}) {
    INFO(bytes);
    CHECK(sightings_in(bytes) == kCleanSightings);
  }
  CHECK(sightings_in("who,when,a,b\n1,10,1.5,-2\n1,20,2.5,-3\n2,20,7,8.25\n", {{"when", "who", "a", "4"}}) ==
        kCleanSightings);
  CHECK(sightings_in("1 0 10 1.5 -2\n1 0 20 2.5 -3\n2 0 20 7 8.25\n", {{"3", "1", "4", "5"}}) == kCleanSightings);
  CHECK(sightings_in("frame,id,x,y\n1,ann,5400000.25,3\n") == "ann@0:5400000.25,3 ");
}

TEST_CASE("holes are counted, rounded times keep their step, and files resample", "[trajectory]") {
  const std::string holes = "frame,id,x,y\n0,1,0,0\n1,1,,\n2,1,NA,1\n3,1,?,?\n4,1,4,4\n";
  CHECK_THAT(parse(holes).summary, mentions("3 holes"));
  CHECK(sightings_in(holes) == "1@0:0,0 1@4:4,4 ");
  std::string seconds;
  for (int i = 0; i <= 3000; ++i) seconds += format("%.3f 1 %d 0\n", i / 30.0, i);
  CHECK(parse(seconds).recordings[0].tracks[0].sightings.back().step == 3000);
  CHECK(sightings_in(seconds, {.frame_step = 40}) == "1@0:0,0 1@1:1200,0 1@2:2400,0 ");
}

TEST_CASE("what is malformed or ambiguous gets its file, line and cause", "[trajectory]") {
  CHECK_THROWS_WITH(parse(""), mentions("tracks.txt:1: is empty"));
  CHECK_THROWS_WITH(parse(kCleanFile + "30 1 abc 2\n"), mentions("tracks.txt:4: x is \"abc\""));
  CHECK_THROWS_WITH(parse("10 1 abc 2\n" + kCleanFile), mentions("tracks.txt:1: x is \"abc\""));
  CHECK_THROWS_WITH(parse(kCleanFile + "30 1 2\n"), mentions("tracks.txt:4: expected 4 columns"));
  CHECK_THROWS_WITH(parse(kCleanFile + "10 1 9 9\n"),
                    mentions("tracks.txt:4: id \"1\" has another position for frame 10 on line 1"));
  CHECK_THROWS_WITH(parse(kCleanFile + "1,000 1 9 9\n"), mentions("tracks.txt:4") && mentions("decimal mark"));
  CHECK_THROWS_WITH(parse("1 2 3 4 5 6\n"), mentions("tracks.txt:1: 6 columns with no header"));
  CHECK_THROWS_WITH(parse("frame,id,x (m),x (px),y\n1,2,3,4,5\n"), mentions("tracks.txt:1: both"));
  CHECK_THROWS_WITH(read_recordings({"no/such/file"}, {}), mentions("no/such/file: cannot be read"));
}

TEST_CASE("the reader either reads a damaged file or refuses it", "[trajectory][fuzz]") {
  for (const std::string& file : {kCleanFile, std::string("title\ntime;id;x;y\n0,1;\"a\";1,5;?\n0,2;a;2;3\n"),
                                  std::string(R"({"track": {"f": 10, "p": 1, "x": 1.5, "y": null}})")}) {
    CHECK(fuzz<std::runtime_error>(
              file, [](const std::string& bytes) { parse(bytes), parse(bytes, {.frame_step = 30}); }) > 0);
  }
}

TEST_CASE("no future point reaches a model's input, and far coordinates change nothing", "[trajectory]") {
  constexpr Index kNow = 40;
  const auto batch_at_now = [](Point shift, Point later_shift) {
    std::vector<Recording> crowd{Crowd(1, 0).record("crowd", 60)};
    for (Track& track : crowd[0].tracks) {
      for (Sighting& sighting : track.sightings)
        sighting.at = sighting.at + (sighting.step > kNow ? later_shift : shift);
    }
    std::vector<Scene> scenes = scenes_of(crowd, {}, can_train_on);
    std::erase_if(scenes, [](const Scene& scene) { return scene.now != kNow; });
    return Batch(groups_of(scenes, {}, can_train_on), {{}, 0.5, true});
  };
  const Batch batch = batch_at_now({}, {});
  const Batch other_future = batch_at_now({}, {3, 1});
  CHECK((batch.past == other_future.past && batch.neighbours == other_future.neighbours &&
         batch.future != other_future.future));
  CHECK(std::ranges::count(batch.nearby, true) > 0);
  check_close(batch_at_now({5e6, 7e6}, {5e6, 7e6}).past, batch.past, 1e-5);
}

TEST_CASE("windows and the baseline follow the protocol, and forecasts keep text as text", "[trajectory]") {
  std::string file = "frame,id,x,y\n0,\"=a,b\",0,0\n30,\"=a,b\",3,0\n0,lone,1,1\n";
  for (int i = 0; i <= 20; ++i) file += format("%d,7,%d,0\n", i, i * i);
  const std::vector<Recording> recordings = parse(file).recordings;
  const Forecaster forecaster({{{}, 1, true}, true}, 1, 1);
  const Score score = evaluate(forecaster, scenes_of(recordings, {}, is_complete));
  CHECK(score.windows == 2);
  check_close(std::array{score.baseline.ade, score.baseline.fde}, {(650.0 + 78) / 12, 12 * 13});  // k (k + 1) at step k

  const std::string csv = forecast_csv(forecaster, recordings);
  CHECK(std::ranges::count(csv, '\n') == 1 + 2 * 12);
  CHECK_THAT(csv, mentions("tracks.txt,\"'=a,b\",42,12,"));
  CHECK(escape_xml("<a&\x01\xFF>") == "&lt;a&amp;\uFFFD\uFFFD&gt;");
}

TEST_CASE("only the winning modes learn, and the others' backward pass does not run", "[trajectory]") {
  const sg::Parameters<float> params(1);
  const ModeHeads heads(params, 20, 3);
  const auto step = sg::compile([&](const Real& h, const Real& future, const Flags& known) {
    return winners_loss(heads({{}, {}, {h, h}, sg::slice(h, -1, 0, 2)}), future, known);
  });
  const std::tuple batch{random_tensor<float>({1, 1, kHidden}, 1), random_tensor<float>({1, 1, 3, 2}, 2),
                         Bools::ones({1, 1, 3})};
  std::apply(step, batch);
  const Index forward = step.stats().flops;
  std::apply([&](const auto&... all) { step.backward(all...); }, batch);
  CHECK(step.stats().flops < forward * 3 / 2);
  const Floats drifts = params.at("drifts").grad().value();
  CHECK(std::ranges::count(drifts, 0) >= 2 * 18);
  CHECK(std::ranges::count(drifts, 0) <= 2 * 19);
}

TEST_CASE("modes are scored for each person and for the scene, with misses and collisions", "[trajectory]") {
  const std::vector<Recording> recordings = parse("0 1 0 0\n1 1 0 0\n2 1 0 0\n0 2 5 0\n1 2 5 0\n2 2 5 0\n").recordings;
  const Window window{2, 1};
  const std::vector<Scene> scenes = scenes_of(recordings, window, is_complete);
  const auto person = [&](int i, double first, double second) {
    return Prediction{scenes.data(), &recordings[0].tracks[i], {{0, 0}}, {{{{first, 0}}, 0.7}, {{{second, 0}}, 0.3}}};
  };
  sg::Random random(1);
  Score sums;
  score_scene({person(0, 3, 0.5), person(1, 3.1, 9)}, window, {}, random, sums);
  check_close(std::array{sums.best.ade, sums.best_in_scene.fde, sums.most_probable.ade, sums.misses, sums.collisions},
              {2.4, 4.5, 4.9, 1, 2});
}

TEST_CASE("a forecast can hold every mode or the covariance, and a short track is still drawn", "[trajectory]") {
  const std::vector<Recording> recordings = parse("0 1 500000 5400000\n1 1 500001 5400001\n").recordings;
  const Forecaster with_modes({{{}, 1, false}, false, 3}, 1, 1);
  const std::string csv = forecast_csv(with_modes, recordings, true);
  CHECK(csv.starts_with("file,id,frame,step,x,y,mode,probability\n"));
  CHECK(std::ranges::count(csv, '\n') == 1 + 3 * 12);
  CHECK_THAT(draw_scenes(with_modes, recordings, "m"),
             mentions("y (m), from 5") && mentions("#f0b48a\" stroke-width=\"0.7"));
  CHECK(forecast_csv(Forecaster({{{}, 1, false}, true}, 1, 1), recordings, true)
            .starts_with("file,id,frame,step,x,y,var_x,var_y,cov_xy\n"));
  CHECK(Errors{2e-5, 4e-5}.text() == "2e-05/4e-05");
}

TEST_CASE("the Gaussian loss is the bivariate density's", "[trajectory]") {
  // Variances 4 and 2, and covariance 2; at (2, 0) the squared Mahalanobis distance is 2.
  const Floats loss = sg::compile(gaussian_loss)(Floats({1, 2}, {2, 0}), Floats({1, 3}, {std::log(2.F), 0, 1}));
  check_close(loss, {std::log(2 * std::numbers::pi) + std::log(4.0) / 2 + 1}, 1e-6);
}

}  // namespace example::trajectory
