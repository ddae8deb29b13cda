#pragma once

// Reads CoNLL-U, or any file with a word on each line and a blank line after each sentence.

#include <map>

#include "common/columns.hpp"
#include "tagger/corpus.hpp"

namespace example::tagger {

class CorpusReader {
 public:
  /// `wanted` is empty, or names the word's column and perhaps the tag's. Without `needs_tags`, those may be missing.
  CorpusReader(fs::path path, std::string_view text, bool needs_tags, const Fields& wanted = {})
      : path_(std::move(path)), needs_tags_(needs_tags) {
    require_utf8(path_, 1, text);
    const std::vector<Line> sample = first_words(text);
    if (!sample.empty()) {
      find_width(sample);
      find_columns(sample, wanted);
    }
    for_each_line(text, [&](std::string_view line, Index number) {
      number_ = number;
      read(line);
    });
    if (!sentence_.empty()) read("");
    if (needs_tags && corpus_.sentences.empty()) reject(path_, 1, "is empty: it has no words");
  }

  Corpus take() { return std::move(corpus_); }

 private:
  using Cells = std::vector<std::string_view>;
  struct Line {
    std::string_view text;
    Index number;
  };

  static constexpr std::string_view kDocumentStart = "-DOCSTART-";
  static constexpr const char* kAdvice = ". Name the columns with --columns WORD,TAG";

  /// If possible, lines that cannot be comments.
  static std::vector<Line> first_words(std::string_view text) {
    constexpr std::size_t kEnough = 100;
    std::vector<Line> lines;
    for (const std::string_view comment : {"#", "# "}) {
      if (!lines.empty()) break;
      for_each_line(text, [&](std::string_view line, Index number) {
        const bool is_word =
            !trim(line).empty() && !trim(line).starts_with(comment) && !line.starts_with(kDocumentStart);
        if (is_word && lines.size() < kEnough) lines.push_back({line, number});
      });
    }
    return lines;
  }

  /// The commonest number of columns; of two, the first to get so common.
  void find_width(const std::vector<Line>& sample) {
    has_tabs_ = std::ranges::any_of(sample, [](Line line) { return split_at_tabs(trim(line.text)).size() > 1; });
    std::map<std::size_t, int> lines;
    for (const Line line : sample) {
      const std::size_t width = cells_of(trim(line.text)).size();
      if (++lines[width] > lines[width_]) width_ = width;
    }
  }

  void find_columns(const std::vector<Line>& sample, const Fields& wanted) {
    const Cells first = cells_of(sample[0].text);
    const auto starts_with_number = [&](Line line) { return is_column_number(std::string(cells_of(line.text)[0])); };
    is_conllu_ = has_tabs_ && width_ == 10 && first[0].find_first_not_of("0123456789.-") == std::string_view::npos;
    const auto word_name = column_among(first, "word words token tokens form");
    const auto tag_name = column_among(first, "tag tags label labels pos upos ner nertag nertags");
    const bool has_header = !is_conllu_ && ((word_name && tag_name) || !std::ranges::all_of(wanted, is_column_number));
    header_line_ = has_header ? sample[0].number : 0;

    Cells names = is_conllu_   ? words_of("id form lemma upos xpos feats head deprel deps misc")
                  : has_header ? first
                               : Cells();
    has_fixed_places_ = has_tabs_ && !is_conllu_ && !wanted.empty();
    if (has_fixed_places_) width_ = std::max(width_, split_at_tabs(sample[0].text).size());
    names.resize(width_);
    if (!wanted.empty()) {
      word_ = column_called(path_, sample[0].number, names, wanted[0], "--columns");
      if (wanted.size() > 1) tag_ = column_called(path_, sample[0].number, names, wanted[1], "--columns");
      if (is_conllu_ && !tag_) tag_ = 3;
      if (needs_tags_ && !tag_) reject(path_, 0, text_of("the tags are needed too", kAdvice));
    } else if (is_conllu_) {
      word_ = 1;
      tag_ = 3;
    } else if (width_ > 2 && sample.size() > 1 && std::ranges::all_of(sample, starts_with_number)) {
      reject(path_, sample[0].number, text_of("the first of its ", width_, " columns counts the words", kAdvice));
    } else if (has_header && width_ == 2 && first.size() == 2) {
      word_ = *word_name;
      tag_ = tag_name;
    } else if (has_header) {
      reject(path_, header_line_, text_of("the header has ", first.size(), " columns", kAdvice));
    } else if (needs_tags_ || width_ == 2) {
      tag_ = std::max<std::size_t>(width_, 2) - 1;
      expects_spans_ = width_ > 2;
    }
  }

  /// Between tabs a word may be blank, so only the empty cells that are too many are dropped.
  Cells cells_of(std::string_view line) const {
    if (!has_tabs_) return words_of(line);
    Cells cells = split_at_tabs(line);
    if (has_fixed_places_) return cells;
    while (cells.size() > 1 && trim(cells.back()).empty()) cells.pop_back();
    while (cells.size() > std::max<std::size_t>(width_, 1) && trim(cells.front()).empty()) cells.erase(cells.begin());
    return cells;
  }

  /// Outside CoNLL-U, a word too may start with #.
  bool is_comment(std::string_view line) const {
    if (!line.starts_with('#')) return false;
    if (is_conllu_ || line == "# newdoc" || line == "# newpar") return true;
    const Cells cells = cells_of(line);
    const bool mark_stands_alone = words_of(line)[0] == "#";
    if (width_ > 2 && mark_stands_alone && cells.size() < width_) return true;
    if (width_ > 2 && mark_stands_alone && sentence_.empty() && line.find('=') != std::string_view::npos) return true;
    if (cells.size() < width_) return line == "#" || line.find_first_of(" =") != std::string_view::npos;
    return cells.size() > width_ || (expects_spans_ && part_of_span(cells.back()) == 0);
  }

  void read(std::string_view line) {
    if (trim(line).empty()) {
      if (!sentence_.empty() || is_table()) corpus_.ending += '\n';
      if (!sentence_.empty()) corpus_.sentences.push_back(std::exchange(sentence_, {}));
    } else if (is_comment(trim(line))) {
      pass_on(line);
    } else if (number_ == header_line_ || (!is_conllu_ && line.starts_with(kDocumentStart))) {
      if (is_table())
        pass_on(tag_ ? std::string(line) : std::string(line) + separator() + (number_ == header_line_ ? "tag" : "O"));
    } else {
      read_word(line, cells_of(line));
    }
  }

  /// Whether its lines are written back as they are, although it is no CoNLL-U.
  bool is_table() const { return width_ > 2 && !is_conllu_; }
  char separator() const { return has_tabs_ ? '\t' : ' '; }

  void pass_on(std::string_view line) { corpus_.ending.append(line).append("\n"); }

  /// Ranges and decimals are no words.
  bool is_next_word(std::string_view id) const {
    if (id.find_first_not_of("0123456789.-") != std::string_view::npos)
      reject(path_, number_, "the id " + excerpt(id) + " is no number, range or decimal");
    if (id.find_first_of(".-") != std::string_view::npos) return false;
    if (id == std::to_string(sentence_.size() + 1)) return true;
    reject(path_, number_,
           text_of("expected word ", sentence_.size() + 1, ", but the id is ", excerpt(id),
                   ". A blank line must end each sentence"));
  }

  void read_word(std::string_view line, const Cells& cells) {
    const bool lacks_tag = needs_tags_ && cells.size() == 1;
    const bool fits = has_fixed_places_ ? cells.size() > std::max(word_, tag_.value_or(0)) : cells.size() == width_;
    if (!fits && !lacks_tag)
      reject(path_, number_, text_of("expected ", width_, " columns, as on the other lines, but found ", cells.size()));
    if (is_conllu_ && !lacks_tag && !is_next_word(cells[0])) return pass_on(line);
    const std::string_view form = trim(cells[lacks_tag ? 0 : word_]);
    const std::string_view cell = tag_ && !lacks_tag ? trim(cells[*tag_]) : line.substr(line.size());
    Word word{std::string(form.empty() ? " " : form), std::string(is_conllu_ && cell == "_" ? "" : cell)};
    if (word.tag.empty() && needs_tags_) reject(path_, number_, "the word " + excerpt(form) + " has no tag");
    if (expects_spans_ && part_of_span(word.tag) == 0)
      reject(path_, number_,
             text_of("it has ", width_, " columns, and the last, ", excerpt(cell), ", is no tag of a span", kAdvice));

    // A wider table keeps its lines, with the tag in its column or in a new last one. A narrow one becomes CoNLL-U.
    word.before = std::exchange(corpus_.ending, {});
    if (width_ > 2) {
      const std::size_t start = cell.data() - line.data();
      word.before += line.substr(0, start);
      if (!tag_) word.before += separator();
      word.after = std::string(line.substr(start + cell.size())) + '\n';
    } else {
      word.before += std::to_string(sentence_.size() + 1) + "\t" + word.form + "\t_\t";
      word.after = "\t_\t_\t_\t_\t_\t_\n";
    }
    sentence_.push_back(std::move(word));
  }

  fs::path path_;
  bool needs_tags_;
  bool is_conllu_ = false;
  bool has_tabs_ = false;
  bool has_fixed_places_ = false;  // the user has numbered its tabs, so lines may differ in their other columns
  bool expects_spans_ = false;     // the last of several columns is taken for the tag, as in CoNLL-2003
  std::size_t width_ = 0;
  std::size_t word_ = 0;
  std::optional<std::size_t> tag_;
  Index header_line_ = 0;
  Index number_ = 0;
  Sentence sentence_;
  Corpus corpus_;
};

inline Corpus read_corpus(const fs::path& path, const Fields& columns) {
  return path.empty() ? Corpus() : CorpusReader(path, read_text(path), true, columns).take();
}

}  // namespace example::tagger
