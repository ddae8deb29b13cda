#include "support/support.hpp"
#include "tagger/reader.hpp"
#include "tagger/score.hpp"

namespace example::tagger {
namespace {

Corpus parsed(const std::string& text, bool needs_tags = true) { return CorpusReader("f", text, needs_tags).take(); }

TEST_CASE("CoNLL-U comes back with every other column and line", "[examples][tagger]") {
  const auto text = [](const std::string& first, const std::string& second) {
    return "# text = don't\n1-2\tdon't\t_\t_\t_\t_\t_\t_\t_\t_\n1\tdo\tdo\t" + first + "\tVBP\t_\t0\troot\t_\t_\n" +
           "2\tn't\tnot\t" + second + "\tRB\t_\t1\tadvmod\t_\ta=b c\n2.1\tgo\t_\tVERB\t_\t_\t_\t_\t_\t_\n\n# the end\n";
  };
  Corpus corpus = parsed(text("AUX", "_"), false);
  REQUIRE(corpus.sentences.at(0).size() == 2);
  for (Word& word : corpus.sentences[0]) word.tag = "X";
  CHECK(corpus.to_text() == text("X", "X"));
  CHECK_THROWS_WITH(parsed(text("AUX", "_")), mentions("f:4: the word \"n't\" has no tag"));
}

TEST_CASE("two columns are read with tabs or spaces, and # may be a word", "[examples][tagger]") {
  for (const char* text : {"-DOCSTART- O\n\n# a long comment\n# SYM\nb N\n\n\nc V", "#\tSYM\nb\tN \n \nc\tV\n"}) {
    const Corpus corpus = parsed(text);
    REQUIRE(corpus.sentences.size() == 2);
    CHECK(corpus.sentences[0].at(0).tag == "SYM");
    CHECK(parsed(corpus.to_text()).sentences.at(1).at(0).form == "c");
  }
  CHECK(parsed("# newdoc\na N\n").sentences.at(0).size() == 1);
  CHECK(parsed("#love\n#it\n", false).sentences.at(0).size() == 2);
  CHECK_THROWS_WITH(parsed("I\tN\n#love\n"), mentions("f:2: the word \"#love\" has no tag"));
  CHECK_THROWS_WITH(parsed("a N\nb c N\n"), mentions("f:2: expected 2 columns"));
  CHECK_THROWS_WITH(parsed("a\tN\tlemma\n"), mentions("f:1: it has 3 columns") && mentions("--columns"));
  CHECK_THROWS_WITH(parsed("1\ta\t_\tN\t_\t_\t_\t_\t_\t_\n1\ta\t_\tN\t_\t_\t_\t_\t_\t_\n"),
                    mentions("f:2: expected word 2"));
}

TEST_CASE("columns go by name or number, and a wide table comes back with its tags", "[examples][tagger]") {
  const auto first_tag = [](const std::string& text, const Fields& columns) {
    return CorpusReader("f", text, true, columns).take().sentences.at(0).at(0).tag;
  };
  CHECK(first_tag("1\tdo\tdo\tAUX\tVBP\t_\t0\troot\t_\t_\n", {"form", "XPOS"}) == "VBP");
  CHECK(first_tag("n\tmark\ttext\n1\tV\tdo\n", {"text", "mark"}) == "V");
  CHECK(first_tag("label\ttoken\nV\tdo\n", {}) == "V");
  CHECK_THROWS_WITH(first_tag("do V\n", {"1", "3"}), mentions("from 1 to 2"));
  CHECK(first_tag("# id 1\tdomain=en\ndo _ _ O\n", {"1", "4"}) == "O");
  CHECK(first_tag("#\tsource\n1\tdo\tV\t\n2\tit\tN\tnote\n", {"2", "3"}) == "V");
  CHECK_THROWS_WITH(first_tag("0\tdo\tO\n\n0\tit\tO\n", {}), mentions("counts the words"));
  CHECK_THROWS_WITH(first_tag("word lemma pos\ndo V\nit N\n", {}), mentions("the header has 3 columns"));
  Corpus corpus = parsed("-DOCSTART- -X- O\n\ndo VB B-VP\n", false);
  corpus.sentences.at(0).at(0).tag = "O";
  CHECK(corpus.to_text() == "-DOCSTART- -X- O O\n\ndo VB B-VP O\n\n");
}

TEST_CASE("spans are the same in every scheme", "[examples][tagger]") {
  const auto spans = [](std::string_view tags) {
    Sentence sentence;
    for (const std::string_view tag : words_of(tags)) sentence.push_back({"a", std::string(tag)});
    return spans_of(sentence);
  };
  using Spans = decltype(spans(""));
  for (const char* tags :
       {"B-A I-A I-A B-A O B-C", "B-A I-A E-A S-A O S-C", "B-A M-A E-A S-A O S-C", "B-A I-A L-A U-A O U-C"})
    CHECK(spans(tags) == Spans{{0, 3, "A"}, {3, 4, "A"}, {5, 6, "C"}});
  CHECK(spans("E-A E-A I-A S-A I-A E-C") ==
        Spans{{0, 1, "A"}, {1, 2, "A"}, {2, 3, "A"}, {3, 4, "A"}, {4, 5, "A"}, {5, 6, "C"}});
}

TEST_CASE("a long sentence is batched in pieces, and a long word by its ends", "[examples][tagger]") {
  Corpus corpus{{Sentence(kMostWords + 1, {"a" + std::string(100, 'b') + "c", "N"})}, ""};
  const std::vector<Piece> pieces = pieces_of(corpus);
  const Batch batch(Lexicon::of(corpus), pieces);
  CHECK(std::ranges::count(batch.live, true) == (kMostWords + 1) * kMostCharacters);
  CHECK(batch.characters(1, 0, kMostCharacters - 1) == 3);
}

TEST_CASE("span F1 counts whole spans, and unseen words are scored apart", "[examples][tagger]") {
  const Lexicon lexicon = Lexicon::of(parsed("a B-P\nb I-P\nc O\n"));
  CHECK(lexicon.forbidden == std::vector<std::pair<int, int>>{{2, 1}});
  const Score score(parsed("a B-P\nb I-P\nc O\nd B-L\ne B-L\n"), parsed("a B-P\nb O\nc O\nd I-L\ne O\n"), lexicon);
  check_close(std::vector{score.accuracy, score.unseen_words, score.unseen_accuracy, score.span_f1}, {0.4, 2, 0, 0.4});
  CHECK(Score(parsed("a B\nb I\nc B\n"), parsed("a B\nb I\nc O\n"), lexicon).span_f1 == 2.0 / 3);
  CHECK(has_foreign_tags(parsed("good morning\n"), lexicon));
  CHECK_FALSE(has_foreign_tags(parsed("good\n", false), lexicon));
}

}  // namespace
}  // namespace example::tagger
