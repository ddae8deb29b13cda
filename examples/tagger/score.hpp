#pragma once

// Accuracy, and F1 over the spans of BIO tags.

#include <tuple>

#include "tagger/batch.hpp"

namespace example::tagger {

/// With a type, as B-PER, or without.
inline bool is_in_span(const std::string& tag) {
  return tag == "B" || tag == "I" || tag.starts_with("B-") || tag.starts_with("I-");
}

/// Each has its first word, the word after its last, and its type. As in the CoNLL evaluation, an I- that continues
/// nothing starts a span.
inline std::set<std::tuple<Index, Index, std::string>> spans_of(const Sentence& sentence) {
  std::set<std::tuple<Index, Index, std::string>> spans;
  for (Index first = 0, end = 0; first < std::ssize(sentence); first = end) {
    const std::string& tag = sentence[end++].tag;
    if (!is_in_span(tag)) continue;
    while (end < std::ssize(sentence) && sentence[end].tag == "I" + tag.substr(1)) ++end;
    spans.emplace(first, end, tag.size() > 1 ? tag.substr(2) : "");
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
    bool is_bio = true;
    for (std::size_t i = 0; i < truth.sentences.size(); ++i) {
      for (std::size_t at = 0; at < truth.sentences[i].size(); ++at) {
        const Word& word = truth.sentences[i][at];
        const double right = word.tag == tagged.sentences[i][at].tag ? 1 : 0;
        ++words, accuracy += right;
        if (lexicon.forms.id_or(word.form, -1) < 0) ++unseen_words, unseen_accuracy += right;
        is_bio = is_bio && (word.tag == "O" || is_in_span(word.tag));
      }
      const auto wanted = spans_of(truth.sentences[i]);
      const auto found = spans_of(tagged.sentences[i]);
      spans += static_cast<double>(wanted.size() + found.size());
      for (const auto& span : found) span_f1 += wanted.contains(span) ? 2 : 0;
    }
    accuracy /= words;
    unseen_accuracy /= unseen_words;
    span_f1 = is_bio ? span_f1 / spans : NAN;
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
