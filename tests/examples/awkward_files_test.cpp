// Made-up files in the shapes of well-known data sets.

#include "seq2seq/reader.hpp"
#include "support/support.hpp"
#include "tagger/reader.hpp"
#include "tagger/score.hpp"
#include "trajectory/evaluate.hpp"
#include "trajectory/readers/reader.hpp"

namespace example::awkward {

fs::path file(const char* name) { return fs::path(FIXTURES "/awkward_files") / name; }

/// Sentences, words, tags and spans.
std::vector<Index> counts_in(const char* name, const Fields& columns = {}) {
  const tagger::Corpus corpus = tagger::read_corpus(file(name), columns);
  const tagger::Lexicon lexicon = tagger::Lexicon::of(corpus);
  const tagger::Score score(corpus, corpus, lexicon);
  CHECK(score.span_f1 == 1);
  Index spans = 0;
  for (const tagger::Sentence& sentence : corpus.sentences) spans += std::ssize(tagger::spans_of(sentence));
  return {std::ssize(corpus.sentences), static_cast<Index>(score.words), lexicon.tags.size(), spans};
}

TEST_CASE("files of named entities", "[examples][tagger]") {
  CHECK(counts_in("conll2003.txt") == std::vector<Index>{2, 8, 4, 2});
  CHECK_THROWS_WITH(counts_in("ner_numbered.iob2"), mentions("--columns"));
  CHECK(counts_in("ner_numbered.iob2", {"2", "3"}) == std::vector<Index>{2, 4, 2, 1});
  CHECK(counts_in("blank_token.conll") == std::vector<Index>{2, 7, 2, 1});
  CHECK(counts_in("bioes.txt") == std::vector<Index>{2, 7, 4, 2});
}

TEST_CASE("parallel texts", "[examples]") {
  CHECK_THROWS_WITH(seq2seq::read_pairs({file("anki.txt")}, {}), mentions("--columns"));
  const auto table = seq2seq::read_pairs({file("anki.txt")}, {{"1", "2"}});
  REQUIRE(table.size() == 3);
  CHECK(table[2].target == "La vieille maison.");

  const auto apart = seq2seq::read_pairs({file("parallel.de"), file("parallel.en")}, {});
  REQUIRE(apart.size() == 3);
  CHECK(apart[2].source + apart[2].target == "das alte haus .the old house .");
  CHECK_THROWS_WITH(seq2seq::read_pairs({file("anki.txt"), file("anki.txt")}, {}), mentions("both files have tabs"));
  CHECK_THROWS_WITH(seq2seq::read_pairs({file("parallel.en")}, {}), mentions("as two files"));
  CHECK_THROWS_WITH(seq2seq::read_pairs({file("parallel.de"), file("bioes.txt")}, {}), mentions("not parallel"));
}

struct Tracks {
  std::string summary;
  trajectory::Score score;

  explicit Tracks(const char* name, const trajectory::ReadOptions& options = {}, trajectory::Window window = {3, 3}) {
    const trajectory::Loaded loaded = trajectory::parse_recording(name, read_text(file(name)), options);
    CHECK(loaded.warnings.empty());
    summary = loaded.summary;
    score = evaluate(trajectory::Forecaster({{window, 1, false}, false}, 1, 1),
                     scenes_of(loaded.recordings, window, trajectory::is_complete));
  }
};

TEST_CASE("a counter is no scene, and degrees are not metres", "[examples][trajectory]") {
  const Tracks counted("sequence_counter.csv", {{"t", "trajectory_id", "x", "y"}});
  CHECK_THAT(counted.summary, mentions(" 2 people"));
  check_close(std::array<double, 3>{static_cast<double>(counted.score.windows), counted.score.baseline.ade,
                                    counted.score.baseline.fde},
              {2, 2.0 / 3, 1.2}, 1e-6);

  CHECK_THROWS_WITH(Tracks("degrees_as_xy.csv"), mentions("--unit degrees"));
  const trajectory::Errors errors = Tracks("degrees_as_xy.csv", {.unit = "degrees"}).score.baseline;
  check_close(std::array{errors.ade, errors.fde}, {47.8, 86.0}, 1e-3);
}

TEST_CASE("ships' reports", "[examples][trajectory]") {
  trajectory::ReadOptions options{{"ais_pos_timestamp", "ID", "longitude", "latitude"}};
  CHECK_THROWS_WITH(Tracks("ais_day_first.csv", options), mentions("--date-format"));
  options.date_format = "%d/%m/%Y %H:%M";
  const Tracks dated("ais_day_first.csv", options);
  CHECK_THAT(dated.summary, mentions(" 2 people, frame step 600"));
  CHECK(dated.score.windows == 2);

  CHECK_THROWS_WITH(Tracks("ais_same_minute.csv"), mentions("--frame-step"));
  const Tracks repeated("ais_same_minute.csv", {.frame_step = 600});
  CHECK_THAT(repeated.summary, mentions("1 repeated rows skipped"));
  CHECK(repeated.score.windows == 1);
}

TEST_CASE("MOT's ground truth, with world positions or without", "[examples][trajectory]") {
  CHECK_THROWS_WITH(Tracks("mot_world_gt.txt"), mentions("--layout"));
  for (const Fields& columns : {Fields{}, Fields{"1", "2", "8", "9"}}) {
    const Tracks truth("mot_world_gt.txt", {.columns = columns, .layout = "mot-gt"}, {});
    CHECK_THAT(truth.summary, mentions(" 2 people") && mentions("24 ignored rows"));
    CHECK(truth.score.windows == 10);
  }
  CHECK_THROWS_WITH(trajectory::parse_recording("f", "1,1,5,5,2,2,1,-1,-1,-1\n1,2,7,7,2,2,0,-1,-1,-1\n"),
                    mentions("f:2:") && mentions("--layout mot-gt"));
}

}  // namespace example::awkward
