#pragma once

// A model with all that it needs to tag text, and to be stored.

#include "common/checkpoint.hpp"
#include "tagger/model.hpp"

namespace example::tagger {

class Tagger {
 public:
  Tagger(Lexicon known, std::string kind, std::uint64_t seed, const sg::CompileOptions& compiling)
      : lexicon(std::move(known)),
        params(seed),
        model(params, lexicon, kind == "transformer"),
        options(compiling),
        kind_(std::move(kind)) {}
  Tagger(const Tagger&) = delete;
  Tagger& operator=(const Tagger&) = delete;
  ~Tagger() = default;

  static std::unique_ptr<Tagger> load(const fs::path& file, const sg::CompileOptions& options) {
    const sg::Metadata saved = sg::load_metadata(file);
    Lexicon lexicon;
    lexicon.tags = Vocabulary::from_json(stored_text(saved, "tags"));
    for (const std::string& form : nlohmann::json::parse(stored_text(saved, "forms")).get<Tokens>())
      lexicon.add_form(form);
    nlohmann::json::parse(stored_text(saved, "forbidden")).get_to(lexicon.forbidden);
    auto tagger = std::make_unique<Tagger>(lexicon, stored_text(saved, "model"), 0, options);
    sg::load(file, tagger->params);
    return tagger;
  }

  sg::Metadata metadata() const {
    return {{"model", kind_},
            {"forms", lexicon.forms.to_json()},
            {"tags", lexicon.tags.to_json()},
            {"forbidden", nlohmann::json(lexicon.forbidden).dump()}};
  }

  /// Returns the text with the model's tags.
  Corpus tagged(Corpus corpus) const {
    const std::vector<Piece> pieces = pieces_of(corpus);
    for (Index number = 0; number < batches_in(pieces); ++number) {
      const auto own = batch_at(pieces, number);
      const Batch batch(lexicon, own);
      const Ints tags = decode_(batch.words, batch.characters, batch.live);
      for (Index row = 0; row < std::ssize(own); ++row) {
        for (Index at = 0; at < std::ssize(own[row]); ++at) own[row][at].tag = lexicon.tags.token(tags(row, at));
      }
    }
    return corpus;
  }

  const Lexicon lexicon;
  const sg::Parameters<float> params;
  const Model model;
  const sg::CompileOptions options;

 private:
  std::string kind_;
  sg::Function<std::function<Ids(Ids, Ids, Flags)>> decode_{
      [this](const Ids& words, const Ids& characters, const Flags& live) {
        return model.best_tags(model.scores(words, characters, live));
      },
      options};
};

}  // namespace example::tagger
