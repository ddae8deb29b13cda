#pragma once

// A model with its vocabularies: from text to text.

#include "common/checkpoint.hpp"
#include "common/svg.hpp"
#include "seq2seq/model.hpp"
#include "seq2seq/pairs.hpp"

namespace example::seq2seq {

struct Languages {
  Side source;
  Side target;
  Index longest_target = 0;

  sg::Metadata metadata() const {
    return {{"source_by_words", std::to_string(int{source.by_words})},
            {"source_tokens", source.vocabulary.to_json()},
            {"target_by_words", std::to_string(int{target.by_words})},
            {"target_tokens", target.vocabulary.to_json()},
            {"longest_target", std::to_string(longest_target)}};
  }

  static Languages from(const sg::Metadata& metadata) {
    const auto side = [&](const std::string& name) {
      return Side{stored<int>(metadata, name + "_by_words") == 1,
                  Vocabulary::from_json(stored_text(metadata, name + "_tokens"))};
    };
    return {side("source"), side("target"), stored<int>(metadata, "longest_target")};
  }
};

class Translator {
 public:
  const Languages languages;
  const sg::Parameters<float> params;
  const Model model;

  Translator(Languages given, std::uint64_t seed, Index beams, int threads)
      : languages(std::move(given)),
        params(seed),
        model(params, languages.source.vocabulary.size(), languages.target.vocabulary.size()),
        decode_(
            [this, beams](Ids ids, Flags live) {
              const auto decoded =
                  model.decode(sg::masked(ids, live), beams, languages.longest_target + 2 * ids.shape()[1]);
              return std::pair{decoded.tokens, decoded.lengths};
            },
            {.threads = threads}) {}
  Translator(const Translator&) = delete;
  Translator& operator=(const Translator&) = delete;

  std::vector<Tokens> translate(const std::vector<std::string>& texts) const {
    std::vector<std::vector<int>> sources;
    std::vector<sg::Lengths> lengths;
    Index total = 1;
    int longest = 1;
    for (const std::string& text : texts) {
      lengths.push_back({static_cast<int>(sources.emplace_back(languages.source.ids(text)).size())});
      longest = std::max(longest, lengths.back()[0]);
      total += lengths.back()[0];
    }
    const Index strange = std::ranges::count_if(
        sources, [](const std::vector<int>& ids) { return std::ranges::count(ids, kUnknown) > 0; });
    if (strange > 0)
      progress(format("%" PRId64 " of %zu sources have tokens that training never saw; case matters.", strange,
                      sources.size()));
    std::vector<Tokens> outputs(texts.size());
    for (const sg::BucketBatch& batch :
         sg::Buckets(lengths, {.buckets = 3, .max_tokens = std::max<Index>(longest, std::min<Index>(total, 1024))})
             .epoch(0)) {
      const sg::PaddedIds source = batch.pad(0, [&](Index i) { return sources[i]; });
      const auto [tokens, counts] = decode_(source.ids, source.live);
      for (Index row = 0; row < std::ssize(batch.examples); ++row) {
        for (Index i = 0; i < counts(row) && tokens(row, i) != kEnd; ++i)
          outputs[batch.examples[row]].push_back(languages.target.vocabulary.token(tokens(row, i)));
      }
    }
    return outputs;
  }

  /// A heat map of where the decoder looked as it wrote its answer.
  std::string draw_attention(const std::string& text) const {
    const Tokens columns = languages.source.split(text);
    Tokens rows = translate({text})[0];
    std::vector<int> previous{kEnd};
    for (const std::string& token : rows) previous.push_back(languages.target.vocabulary.id_or(token, kUnknown));
    rows.emplace_back("(end)");
    const auto attend = sg::compile([&](Ids source, Ids before) { return model.follow(source, before).second; });
    const Floats weights =
        attend(Ints({1, std::ssize(columns)}, languages.source.ids(text)), Ints({1, std::ssize(rows)}, previous));

    constexpr double kCell = 32;
    const auto corner = [](Index row, Index column) {
      return Point{110, 110} + Point{static_cast<double>(column), static_cast<double>(row)} * kCell;
    };
    const Point size = corner(std::ssize(rows) + 1, std::max<Index>(10, std::ssize(columns) + 1));
    Svg svg(size.x, size.y);
    svg.label({10, 20}, "Attention of each output (row) to each input (column): white 0, black 1", "start");
    for (Index column = 0; column < std::ssize(columns); ++column) {
      svg.label(corner(0, column) + Point{kCell / 2, -6}, columns[column], "start",
                languages.source.by_words ? -60 : 0);
    }
    for (Index row = 0; row < std::ssize(rows); ++row) {
      svg.label(corner(row, 0) + Point{-6, kCell / 2 + 4}, rows[row], "end");
      for (Index column = 0; column < std::ssize(columns); ++column) {
        const long grey = std::lround(255 * (1 - weights(0, row, column)));
        svg.box(corner(row, column), {kCell, kCell}, format("rgb(%ld,%ld,%ld)", grey, grey, grey), "#e4e4e4");
      }
    }
    return svg.finished();
  }

 private:
  sg::Function<std::function<std::pair<Ids, Ids>(Ids, Flags)>> decode_;
};

}  // namespace example::seq2seq
