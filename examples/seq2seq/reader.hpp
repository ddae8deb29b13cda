#pragma once

// Pairs from a table with tabs, from a pronouncing dictionary, or from two files with a line for each.

#include "common/columns.hpp"
#include "seq2seq/pairs.hpp"

namespace example::seq2seq {

/// What the user says of the files. Whatever is left empty is found from each file.
struct ReadOptions {
  Fields columns{};       // source and target
  std::string layout{};   // "table" or "dictionary"
  std::string quoting{};  // of a table: "csv" or "none"
};

inline constexpr const char* kColumnsAdvice = ". Name the columns with --columns SOURCE,TARGET";

/// Calls `f(line, number)` for every line.
template <class F>
void for_each_checked_line(const fs::path& path, std::string_view text, const F& f) {
  constexpr std::size_t kLongestLine = 10000;
  require_utf8(path, 1, text);
  for_each_line(text, [&](std::string_view line, Index number) {
    if (trim(line).size() > kLongestLine)
      reject(path, number, text_of("the line is longer than ", kLongestLine, " bytes"));
    f(line, number);
  });
}

inline bool has_pair(std::string_view line) { return !trim(line).empty() && !trim(line).starts_with(";;;"); }

/// Drops the "(1)" with which CMUdict marks a further pronunciation.
inline std::string_view without_variant(std::string_view word) {
  const std::size_t open = word.rfind('(');
  const bool marked = open != std::string_view::npos && open > 0 && word.ends_with(')') && open + 2 < word.size() &&
                      word.find_first_not_of("0123456789", open + 1) == word.size() - 1;
  return marked ? word.substr(0, open) : word;
}

/// One or two capitals, and perhaps a stress.
inline bool is_arpabet(std::string_view phoneme) {
  if (phoneme.find_first_of("012") == phoneme.size() - 1) phoneme.remove_suffix(1);
  return !phoneme.empty() && phoneme.size() <= 2 &&
         std::ranges::all_of(phoneme, [](char c) { return c >= 'A' && c <= 'Z'; });
}

/// Lines of `WORD  PH PH ...`. Any text has that shape, so without `is_stated` the phonemes must be CMUdict's.
inline std::vector<Pair> parse_dictionary(const fs::path& path, std::string_view text, bool is_stated) {
  std::vector<Pair> pairs;
  for_each_checked_line(path, text, [&](std::string_view whole, Index number) {
    if (!has_pair(whole)) return;
    const std::string_view line = trim(whole).substr(0, trim(whole).find(" #"));
    const std::size_t cut = std::min(line.size(), line.find_first_of(" \t"));
    const std::string_view phonemes = trim(line.substr(cut));
    if (!is_stated && (phonemes.empty() || !std::ranges::all_of(words_of(phonemes), is_arpabet))) {
      reject(path, number,
             "it is no CMUdict line, and the file's first has no tab. Separate source and target with a tab; or give "
             "parallel texts as two files; or, for a word and its phonemes, say --layout dictionary");
    }
    if (phonemes.empty()) reject(path, number, "expected a word, spaces and its pronunciation");
    pairs.push_back({std::string(without_variant(line.substr(0, cut))), std::string(phonemes)});
  });
  return pairs;
}

/// What a cell holds, if all of it is in quotes as a spreadsheet would put it.
inline std::optional<std::string> unquoted(std::string_view cell) {
  const std::optional<std::string> text = cell.starts_with('"') ? take_quoted(cell) : std::nullopt;
  return cell.empty() ? text : std::nullopt;
}

/// Quotes are the text's own if any stands where a spreadsheet would have none, and the table's if all cells have them.
inline bool is_quoted(const fs::path& path, std::string_view text) {
  Index first_quoted = 0;
  bool has_plain_cell = false;
  bool has_own_quote = false;
  for_each_line(text, [&](std::string_view line, Index number) {
    for (const std::string_view cell : split_at_tabs(has_pair(line) ? line : "")) {
      if (unquoted(trim(cell))) {
        first_quoted = first_quoted > 0 ? first_quoted : number;
      } else if (!trim(cell).empty()) {
        has_plain_cell = true;
        has_own_quote = has_own_quote || cell.find('"') != std::string_view::npos;
      }
    }
  });
  if (first_quoted == 0 || has_own_quote) return false;
  if (!has_plain_cell) return true;
  reject(path, first_quoted,
         "its quotes may be a spreadsheet's or the text's own. Say --quoting csv or --quoting none");
}

/// The first line is a header if a column is wanted by name, or if it has the usual names.
inline std::vector<Pair> parse_table(const fs::path& path, std::string_view text, const ReadOptions& options) {
  const Fields& wanted = options.columns;
  const bool has_quotes = options.quoting.empty() ? is_quoted(path, text) : options.quoting == "csv";
  std::vector<Pair> pairs;
  std::optional<std::pair<std::size_t, std::size_t>> columns;
  for_each_checked_line(path, text, [&](std::string_view line, Index number) {
    if (!has_pair(line)) return;
    Fields cells;
    for (const std::string_view cell : split_at_tabs(line)) {
      const std::optional<std::string> inside = has_quotes ? unquoted(trim(cell)) : std::nullopt;
      if (has_quotes && !inside && trim(cell).starts_with('"'))
        reject(path, number, "a quoted cell has a tab or a line break");
      cells.emplace_back(trim(inside ? *inside : cell));
    }
    if (wanted.empty()) std::erase(cells, "");
    if (!columns) {
      const auto source = column_among(cells, "source src input");
      const auto target = column_among(cells, "target tgt trg output");
      const auto called = [&](int side) { return column_called(path, number, cells, wanted[side], "--columns"); };
      const bool has_usual_names = source && target;
      columns = has_usual_names ? std::pair(*source, *target) : std::pair<std::size_t, std::size_t>(0, 1);
      if (!wanted.empty()) columns = {called(0), called(1)};
      if (has_usual_names || !std::ranges::all_of(wanted, is_column_number)) return;
    }
    if (wanted.empty() && cells.size() > 2)
      reject(path, number, text_of("it has ", cells.size(), " columns", kColumnsAdvice));
    cells.resize(std::max({cells.size(), columns->first + 1, columns->second + 1}));
    const Pair& pair = pairs.emplace_back(Pair{cells[columns->first], cells[columns->second]});
    if (pair.source.empty() || pair.target.empty()) reject(path, number, "expected a source, a tab and a target");
  });
  return pairs;
}

inline std::vector<Pair> parse_pairs(const fs::path& path, std::string_view text, const ReadOptions& options = {}) {
  if (options.layout == "dictionary" && !options.columns.empty())
    reject(path, 0, "a dictionary has no --columns to choose");
  std::string_view first;
  for (std::string_view rest = text; !rest.empty() && !has_pair(first);) first = take_line(rest);
  const bool has_columns = !options.columns.empty() || trim(first).find('\t') != std::string_view::npos;
  const bool is_table = options.layout.empty() ? has_columns : options.layout == "table";
  std::vector<Pair> pairs =
      is_table ? parse_table(path, text, options) : parse_dictionary(path, text, !options.layout.empty());
  if (pairs.empty()) reject(path, 1, "is empty: it has no pairs");
  return pairs;
}

/// Line i of one file belongs to line i of the other, so blank lines count.
inline std::vector<Pair> read_parallel(const fs::path& sources, const fs::path& targets) {
  const auto lines_of = [](const fs::path& path) {
    Fields lines;
    for_each_checked_line(path, read_text(path), [&](std::string_view line, Index) { lines.emplace_back(trim(line)); });
    return lines;
  };
  const auto filled = [](const Fields& lines) {
    return lines.rend() -
           std::find_if(lines.rbegin(), lines.rend(), [](const std::string& line) { return !line.empty(); });
  };
  const Fields from = lines_of(sources);
  const Fields to = lines_of(targets);
  const auto is_table = [](const Fields& lines) { return !lines.empty() && lines[0].find('\t') != std::string::npos; };
  if (is_table(from) && is_table(to))
    reject(targets, 1, "both files have tabs. Two files are the sources and the targets; join tables into one");
  if (from.size() != to.size() && filled(from) != filled(to))
    reject(targets, 0,
           text_of("has ", filled(to), " lines, but ", sources.string(), " has ", filled(from),
                   ", so they are not parallel"));
  std::vector<Pair> pairs;
  Index halves = 0;
  for (std::size_t i = 0; i < std::min(from.size(), to.size()); ++i) {
    if (!from[i].empty() && !to[i].empty()) pairs.push_back({from[i], to[i]});
    if (from[i].empty() != to[i].empty()) ++halves;
  }
  if (pairs.empty()) reject(sources, 1, "is empty: it has no pairs");
  if (halves > 0) progress(text_of(sources.string(), ": ", halves, " lines skipped, as one side is blank"));
  return pairs;
}

/// From no file, one or two.
inline std::vector<Pair> read_pairs(const std::vector<fs::path>& paths, const ReadOptions& options) {
  if (paths.empty()) return {};
  return paths.size() == 2 ? read_parallel(paths[0], paths[1]) : parse_pairs(paths[0], read_text(paths[0]), options);
}

}  // namespace example::seq2seq
