#pragma once

#include <nlohmann/json.hpp>
#include <unordered_map>

#include "common/text.hpp"

namespace example {

using Tokens = std::vector<std::string>;

inline void require_utf8(const fs::path& path, Index line, std::string_view text) {
  for (; !text.empty(); text.remove_prefix(utf8_length(text))) {
    if (utf8_length(text) == 0) reject(path, line, "is not UTF-8. Save it with that encoding");
    line += text[0] == '\n' ? 1 : 0;
  }
}

/// Calls `f(character)` for valid UTF-8.
template <class F>
void for_each_character(std::string_view text, const F& f) {
  for (; !text.empty(); text.remove_prefix(utf8_length(text))) f(text.substr(0, utf8_length(text)));
}

/// Numbers tokens in the order in which they are first seen.
class Vocabulary {
 public:
  int add(std::string_view token) {
    const auto [entry, is_new] = ids_.try_emplace(std::string(token), static_cast<int>(tokens_.size()));
    if (is_new) tokens_.emplace_back(token);
    return entry->second;
  }

  int id_or(const std::string& token, int unknown) const { return ids_.contains(token) ? ids_.at(token) : unknown; }
  const std::string& token(int id) const { return tokens_.at(id); }
  Index size() const { return std::ssize(tokens_); }

  std::string to_json() const { return nlohmann::json(tokens_).dump(); }

  static Vocabulary from_json(const std::string& text) {
    Vocabulary vocabulary;
    for (const std::string& token : nlohmann::json::parse(text).get<Tokens>()) vocabulary.add(token);
    return vocabulary;
  }

 private:
  Tokens tokens_;
  std::unordered_map<std::string, int> ids_;
};

}  // namespace example
