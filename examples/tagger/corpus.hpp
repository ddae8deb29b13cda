#pragma once

// Sentences from CoNLL-U or two-column CoNLL, and back to CoNLL-U.

#include <charconv>

#include "common/vocabulary.hpp"

namespace example::tagger {

struct Word {
  std::string form;
  std::string tag;  // empty if the file gives none
  // What stands before and after the tag in CoNLL-U: the other columns, and the lines that are no words.
  std::string before{};
  std::string after{};
};

using Sentence = std::vector<Word>;

struct Corpus {
  std::vector<Sentence> sentences;
  std::string ending;  // the lines after the last word

  std::string to_conllu() const {
    std::string text;
    for (const Sentence& sentence : sentences) {
      for (const Word& word : sentence) text += word.before + word.tag + word.after;
    }
    return text + ending;
  }
};

inline std::vector<std::string_view> split_at_tabs(std::string_view line) {
  std::vector<std::string_view> cells;
  for (std::size_t end = 0; end != std::string_view::npos; line.remove_prefix(end + 1)) {
    end = line.find('\t');
    cells.push_back(line.substr(0, end));
  }
  return cells;
}

class CorpusReader {
 public:
  /// Without `needs_tags`, a line may also be a word alone.
  CorpusReader(fs::path path, std::string_view text, bool needs_tags)
      : path_(std::move(path)), needs_tags_(needs_tags) {
    require_utf8(path_, 1, text);
    // The first word settles the format: if possible, one that cannot be a comment.
    for (const std::string_view comment : {"#", "# "}) {
      for_each_line(text, [&](std::string_view line, Index /*number*/) {
        if (columns_ > 0 || trim(line).empty() || line.starts_with(comment) || line.starts_with(kDocumentStart)) return;
        is_conllu_ = split_at_tabs(trim(line)).size() > 2;
        has_tabs_ = trim(line).find('\t') != std::string_view::npos;
        columns_ = cells_of(line).size();
      });
    }
    for_each_line(text, [&](std::string_view line, Index number) { number_ = number, read(line); });
    if (!sentence_.empty()) read("");
    if (needs_tags && corpus_.sentences.empty()) reject(path_, 1, "is empty: it has no words");
  }

  Corpus take() { return std::move(corpus_); }

 private:
  static constexpr std::string_view kDocumentStart = "-DOCSTART-";
  static constexpr std::size_t kColumns = 10;

  std::vector<std::string_view> cells_of(std::string_view line) const {
    return has_tabs_ ? split_at_tabs(trim(line)) : words_of(line);
  }

  /// Outside CoNLL-U, a word too may start with #.
  bool is_comment(std::string_view line) const {
    if (!line.starts_with('#')) return false;
    if (is_conllu_ || line == "# newdoc" || line == "# newpar") return true;
    const std::size_t cells = cells_of(line).size();
    return cells > columns_ ||
           (cells < columns_ && (line == "#" || line.find_first_of(" =") != std::string_view::npos));
  }

  void read(std::string_view line) {
    if (trim(line).empty()) {
      if (!sentence_.empty()) corpus_.sentences.push_back(std::exchange(sentence_, {})), corpus_.ending += '\n';
      return;
    }
    if (!is_conllu_ && line.starts_with(kDocumentStart)) return;
    if (is_comment(trim(line))) return pass_on(line);
    is_conllu_ ? read_conllu(line) : read_short(line);
  }

  void pass_on(std::string_view line) { corpus_.ending.append(line).append("\n"); }

  void read_conllu(std::string_view line) {
    const auto cells = cells_of(line);
    if (cells.size() != kColumns)
      reject(path_, number_,
             format("expected the 10 columns of CoNLL-U between tabs, or else a word and its tag, but found %zu",
                    cells.size()));
    const std::string_view id = cells[0];
    if (id.find_first_not_of("0123456789.-") != std::string_view::npos)
      reject(path_, number_, "the id " + excerpt(id) + " is no number, range or decimal");
    if (id.find_first_of(".-") != std::string_view::npos) return pass_on(line);
    if (id != std::to_string(sentence_.size() + 1))
      reject(path_, number_,
             format("expected word %zu, but the id is %s. A blank line must end each sentence", sentence_.size() + 1,
                    excerpt(id).c_str()));
    const std::size_t start = cells[3].data() - line.data();
    add(cells[1], cells[3] == "_" ? "" : cells[3], std::string(line.substr(0, start)),
        std::string(line.substr(start + cells[3].size())));
  }

  void read_short(std::string_view line) {
    const auto cells = cells_of(line);
    if (cells.size() > 2 || (cells.size() != columns_ && !needs_tags_))
      reject(path_, number_,
             format("expected a word%s on each line, but found %zu columns",
                    needs_tags_ || columns_ == 2 ? " and its tag" : "", cells.size()));
    const std::string form(trim(cells[0]));
    add(form, cells.size() > 1 ? trim(cells[1]) : "", std::to_string(sentence_.size() + 1) + "\t" + form + "\t_\t",
        "\t_\t_\t_\t_\t_\t_");
  }

  void add(std::string_view form, std::string_view tag, const std::string& before, const std::string& after) {
    if (form.empty()) reject(path_, number_, "the word is empty");
    if (tag.empty() && needs_tags_) reject(path_, number_, "the word " + excerpt(form) + " has no tag");
    sentence_.push_back(
        {std::string(form), std::string(tag), std::exchange(corpus_.ending, {}) + before, after + "\n"});
  }

  fs::path path_;
  bool needs_tags_;
  bool is_conllu_ = false;
  bool has_tabs_ = false;
  std::size_t columns_ = 0;
  Index number_ = 0;
  Sentence sentence_;
  Corpus corpus_;
};

inline Corpus read_corpus(const fs::path& path) {
  return path.empty() ? Corpus() : CorpusReader(path, read_text(path), true).take();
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
