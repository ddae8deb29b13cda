#pragma once

// Tagged sentences.

#include "common/vocabulary.hpp"

namespace example::tagger {

struct Word {
  std::string form;
  std::string tag;  // empty if the file gives none
  // What stands before and after the tag in the file: the other columns, and the lines that are no words.
  std::string before{};
  std::string after{};
};

using Sentence = std::vector<Word>;

struct Corpus {
  std::vector<Sentence> sentences;
  std::string ending;  // the lines after the last word

  std::string to_text() const {
    std::string text;
    for (const Sentence& sentence : sentences) {
      for (const Word& word : sentence) text += word.before + word.tag + word.after;
    }
    return text + ending;
  }
};

/// The part of a span that a tag stands for: B, I, E or S, in whichever scheme it is written; O outside spans; and 0
/// for a tag of another kind. It has a type, as B-PER, or none.
inline char part_of_span(std::string_view tag) {
  if (tag == "O") return 'O';
  const bool has_type = tag.size() > 2 && tag[1] == '-';
  const std::string_view letters = has_type ? "BIMESLU" : "BIMES";
  const std::size_t at = has_type || tag.size() == 1 ? letters.find(tag[0]) : std::string_view::npos;
  return at == std::string_view::npos ? '\0' : "BIIESES"[at];
}

/// A made-up language. A word's ending tells its class, but for bare stems, which only their place does.
inline Corpus generate_corpus(Index count, sg::Random random) {
  Corpus corpus;
  corpus.sentences.resize(count);
  for (Sentence& sentence : corpus.sentences) {
    const auto add = [&](const char* tag, const char* ending) {
      std::string form;
      for (Index left = 1 + random.below(3); left > 0; --left)
        form += {"bdklmprt"[random.below(8)], "aeiou"[random.below(5)]};
      sentence.push_back({random.below(4) == 0 ? form : form + ending, tag});
    };
    for (Index clauses = 1 + random.below(2) * random.below(5); clauses > 0; --clauses) {
      sentence.push_back({random.below(2) == 0 ? "ul" : "en", "DET"});
      for (Index left = random.below(3); left > 0; --left) add("ADJ", "sh");
      add("NOUN", "n");
      add("VERB", "x");
      sentence.push_back({clauses > 1 ? "," : ".", "PUNCT"});
    }
  }
  return corpus;
}

}  // namespace example::tagger
