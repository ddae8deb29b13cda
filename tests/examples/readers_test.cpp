#include "char_lm/corpus.hpp"
#include "char_lm/lstm.hpp"
#include "seq2seq/reader.hpp"
#include "seq2seq/score.hpp"
#include "stochastic_depth/images.hpp"
#include "support/support.hpp"

TEST_CASE("a truncated or wrong IDX file is refused by name", "[examples]") {
  using example::stochastic_depth::read_idx;
  const ScratchFolder folder;
  const auto zipped = [&](const std::string& bytes) {
    gzFile file = gzopen((folder / "labels.gz").string().c_str(), "wb");
    gzwrite(file, bytes.data(), bytes.size());
    gzclose(file);
    return folder / "labels.gz";
  };
  const std::string labels("\0\0\x08\x01\0\0\0\x03\x07\x01\x02", 11);
  check_close(read_idx(zipped(labels), 1).second, {7, 1, 2});
  CHECK(example::read_text(zipped("a\r\nb")) == "a\nb");
  CHECK_THROWS_WITH(read_idx(zipped(labels.substr(0, 10)), 1), mentions("labels.gz: is truncated"));
  CHECK_THROWS_WITH(read_idx(zipped(labels + "x"), 1), mentions("more data"));
  CHECK_THROWS_WITH(read_idx(zipped(labels + labels), 3), mentions("not an IDX file of images"));
  const std::string whole = read_file(zipped(labels));
  CHECK_THROWS_WITH(read_idx(folder.write("cut.gz", whole.substr(0, whole.size() - 3)), 1),
                    mentions("cut.gz: is truncated"));
}

TEST_CASE("pairs are read from CMUdict lines or between tabs", "[examples]") {
  using namespace example::seq2seq;
  const auto read = [](const std::string& bytes) {
    std::string text;
    for (const Pair& pair : parse_pairs("pairs.txt", example::decode_text("pairs.txt", bytes)))
      text += pair.source + ">" + pair.target + "|";
    return text;
  };
  CHECK(read("\xEF\xBB\xBF;;; note\r\nZORP  Z AO R P\r\n\r\nZORP(1)  Z ER P\r\n") == "ZORP>Z AO R P|ZORP>Z ER P|");
  CHECK(read("a b\tc d\né\tf") == "a b>c d|é>f|");
  CHECK_THROWS_WITH(read("a\tb\nc\n"), mentions("pairs.txt:2: expected a source, a tab and a target"));
  CHECK_THROWS_WITH(read("a\tb\n\xE9\tc\n"), mentions("pairs.txt:2: is not UTF-8"));
  CHECK_THROWS_WITH(read("good morning,guten Morgen\n"), mentions("pairs.txt:1: it is no CMUdict line"));
  CHECK(read("\"a\"\t\"b \"\"c\"\"\"\n") == "a>b \"c\"|");
  CHECK(read("\"a\"\t\"b\" c\n") == "\"a\">\"b\" c|");
  CHECK_THROWS_WITH(read("a\tb\n\"c, d\"\te\n"), mentions("pairs.txt:2:") && mentions("--quoting"));
  CHECK(parse_pairs("f", "\"c, d\"\te\n", {.quoting = "csv"}).at(0).source == "c, d");
  CHECK(read("target\tsource\nb\ta\n") == "a>b|");
  CHECK(parse_pairs("f", "n\ten\tde\n\tone\teins\n", {{"de", "2"}}).at(0).source == "eins");
  CHECK(parse_pairs("f", "eins aɪ n s\n", {.layout = "dictionary"}).at(0).target == "aɪ n s");
  Side side;
  side.learn("né");
  CHECK(side.ids("éxn") == std::vector{3, kUnknown, 2});
  CHECK(edit_distance(side.split("kitten"), side.split("sitting")) == 3);
}

TEST_CASE("a text's batches predict each character once", "[examples]") {
  using namespace example::char_lm;
  std::vector<int> text(5000);
  std::iota(text.begin(), text.end(), 0);
  std::vector<int> predicted(5000);
  for (Index number = 0; number < LstmModel::batches(text); ++number) {
    const Batch batch = example::char_lm::LstmModel::batch(text, number, {});
    for (Index i = 0; i < batch.live.size(); ++i)
      predicted[batch.targets.data()[i]] +=
          batch.live.data()[i] && batch.inputs.data()[i] + 1 == batch.targets.data()[i];
  }
  CHECK(std::ranges::count(predicted, 1) == 4999);
}
