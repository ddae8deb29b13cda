#pragma once

// Accuracy, and F1 over the spans of BIO, BIOES, BMES or BILOU tags.

#include <tuple>

#include "tagger/batch.hpp"

namespace example::tagger {

/// Each has its first word, the word after its last, and its type. As in the CoNLL evaluation and in seqeval, an I- or
/// an E- that continues nothing starts a span.
inline std::set<std::tuple<Index, Index, std::string>> spans_of(const Sentence& sentence) {
  const auto part = [&](Index at) { return part_of_span(sentence[at].tag); };
  const auto type = [&](Index at) { return sentence[at].tag.size() > 1 ? sentence[at].tag.substr(2) : ""; };
  const auto continues = [&](Index at) {
    const bool is_open = part(at - 1) == 'B' || part(at - 1) == 'I';
    return is_open && (part(at) == 'I' || part(at) == 'E') && type(at) == type(at - 1);
  };
  std::set<std::tuple<Index, Index, std::string>> spans;
  for (Index first = 0, end = 0; first < std::ssize(sentence); first = end) {
    for (++end; end < std::ssize(sentence) && continues(end);) ++end;
    if (part(first) != 0 && part(first) != 'O') spans.emplace(first, end, type(first));
  }
  return spans;
}

/// Whether it has tags, and the model knows none of them.
inline bool has_foreign_tags(const Corpus& corpus, const Lexicon& lexicon) {
  bool any = false;
  for (const Sentence& sentence : corpus.sentences) {
    for (const Word& word : sentence) {
      if (lexicon.tags.id_or(word.tag, -1) >= 0) return false;
      any = any || (!word.tag.empty() && word.tag != "_");
    }
  }
  return any;
}

/// A share of nothing is NaN.
struct Score {
  double words = 0;
  double unseen_words = 0;
  double accuracy = 0;
  double unseen_accuracy = 0;
  double span_f1 = 0;

  Score(const Corpus& truth, const Corpus& tagged, const Lexicon& lexicon) {
    double spans = 0;
    bool has_spans = true;
    for (std::size_t i = 0; i < truth.sentences.size(); ++i) {
      for (std::size_t at = 0; at < truth.sentences[i].size(); ++at) {
        const Word& word = truth.sentences[i][at];
        const double right = word.tag == tagged.sentences[i][at].tag ? 1 : 0;
        ++words;
        accuracy += right;
        if (lexicon.forms.id_or(word.form, -1) < 0) {
          ++unseen_words;
          unseen_accuracy += right;
        }
        has_spans = has_spans && part_of_span(word.tag) != 0;
      }
      const auto wanted = spans_of(truth.sentences[i]);
      const auto found = spans_of(tagged.sentences[i]);
      spans += static_cast<double>(wanted.size() + found.size());
      for (const auto& span : found) span_f1 += wanted.contains(span) ? 2 : 0;
    }
    accuracy /= words;
    unseen_accuracy /= unseen_words;
    span_f1 = has_spans ? span_f1 / spans : NAN;
  }

  /// What the best epoch is chosen by.
  double merit() const { return std::isnan(span_f1) ? accuracy : span_f1; }

  std::string text() const {
    return format("accuracy %.2f%% on %.0f words", 100 * accuracy, words) +
           (unseen_words > 0 ? format(", %.2f%% on %.0f unseen", 100 * unseen_accuracy, unseen_words) : "") +
           (std::isnan(span_f1) ? "" : format(", span F1 %.2f%%", 100 * span_f1));
  }
};

}  // namespace example::tagger
