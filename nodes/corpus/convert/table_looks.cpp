#include "nodes/corpus/convert/table_looks.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "nodes/common/text/utf8.h"
#include "nodes/corpus/blocks.h"
#include "nodes/corpus/convert/converter.h"

namespace flowtrain::convert {
namespace {

/// The delimiters that are found without the job's help, with the likeliest first.
constexpr std::string_view usual_delimiters = ",;\t|";

/// How often each of the usual delimiters stands in a row, outside quotes.
using DelimiterCounts = std::array<size_t, usual_delimiters.size()>;

/// Takes the next row that is not blank off `text`. Gives none if it does not end there and more text may come.
std::optional<std::string_view> take_row(std::string_view& text, bool is_all) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(" \r\n")));
  bool in_quotes = false;
  size_t end = 0;
  for (; end < text.size() && (in_quotes || (text[end] != '\n' && text[end] != '\r')); ++end) {
    const bool may_open = end == 0 || text[end - 1] == '"' || text[end - 1] == ' ' ||
                          usual_delimiters.find(text[end - 1]) != std::string_view::npos;
    if (text[end] == '"' && (in_quotes || may_open)) in_quotes = !in_quotes;
  }
  if (end == text.size() && !is_all) return std::nullopt;
  const std::string_view row = text.substr(0, end);
  text.remove_prefix(end);
  return row;
}

DelimiterCounts count_delimiters(std::string_view row) {
  DelimiterCounts counts{};
  bool in_quotes = false;
  for (const char byte : row) {
    in_quotes = in_quotes != (byte == '"');
    const size_t index = usual_delimiters.find(byte);
    if (!in_quotes && index != std::string_view::npos) ++counts.at(index);
  }
  return counts;
}

/// A header shows its delimiter. Text may hold any of them, so there it is the first that several rows have alike.
std::optional<char> find_delimiter(std::string_view first, std::string_view rest, bool has_header, bool is_all) {
  constexpr int rows_compared = 8;
  DelimiterCounts counts = count_delimiters(first);
  if (has_header) return usual_delimiters[std::ranges::max_element(counts) - counts.begin()];
  if (std::all_of(counts.begin() + 1, counts.end(), std::logical_not())) return ',';
  for (int row = 1; row < rows_compared; ++row) {
    const std::optional<std::string_view> next = take_row(rest, is_all);
    if (!next) return std::nullopt;
    if (rest.empty() && (next->empty() || row > 1)) break;  // The head may end within this row.
    const DelimiterCounts others = count_delimiters(*next);
    for (size_t index = 0; index < counts.size(); ++index) {
      if (others.at(index) != counts.at(index)) counts.at(index) = 0;
    }
  }
  const auto* const steady = std::ranges::find_if(counts, std::identity());
  return steady == counts.end() ? ',' : usual_delimiters[steady - counts.begin()];
}

bool is_ascii_letter(char byte) { return (byte | 32) >= 'a' && (byte | 32) <= 'z'; }

/// Whether a name is like "en", "deu_Latn" or "pt-BR".
bool is_language_code(std::string_view name) {
  constexpr std::string_view common =
      " af am ar az be bg bn bs ca cs cy da de el en es et eu fa fi fr ga gl gu ha he hi hr hu hy id is it ja ka kk km "
      "kn "
      "ko lt lv mk ml mn mr ms mt my nb ne nl nn no pa pl ps pt ro ru si sk sl sq sr sv sw ta te th tl tr uk ur uz vi "
      "xh "
      "yo zh zu ara ces cmn deu eng fin fra hin ita jpn kor nld pol por ron rus spa swe tur ukr vie zho ";
  return common.find(' ' + ascii_lowercase(name.substr(0, name.find_first_of("-_"))) + ' ') != std::string_view::npos &&
         name.find(' ') == std::string_view::npos;
}

/// Whether the first or the last word of a name is one that names columns, as in "source_text" and "sentence1".
bool has_column_word(std::string_view name) {
  constexpr std::string_view usual =
      " answer chinese completion content english french german id input instruction label output prompt question "
      "reference response score sentence source spanish src target text tgt translation trg ";
  const std::string lower = ascii_lowercase(name.substr(0, name.find_last_not_of("0123456789_ ") + 1));
  const auto is_usual = [&](const std::string& word) { return usual.find(' ' + word + ' ') != std::string_view::npos; };
  return is_usual(lower.substr(0, lower.find_first_of("_-. "))) ||
         is_usual(lower.substr(lower.find_last_of("_-.") + 1));
}

bool is_short_name(std::string_view cell) {
  constexpr size_t longest = 32;
  const auto fits = [](char byte) {
    return is_ascii_letter(byte) || std::string_view("0123456789_-. ").find(byte) != std::string_view::npos;
  };
  return cell.size() <= longest && std::ranges::count(cell, ' ') <= 1 && !cell.ends_with('.') &&
         std::ranges::all_of(cell, fits);
}

bool is_in_quotes(std::string_view cell) { return cell.size() >= 2 && cell.starts_with('"') && cell.ends_with('"'); }

/// Whether a cell is in quotes, and has text and quotes inside them, the latter all doubled.
bool has_doubled_quotes(std::string_view cell) {
  if (!is_in_quotes(cell) || cell.find_first_not_of('"') == std::string_view::npos) return false;
  cell = cell.substr(1, cell.size() - 2);
  size_t quote = cell.find('"');
  if (quote == std::string_view::npos) return false;
  for (; quote != std::string_view::npos; quote = cell.find('"', quote + 2)) {
    if (cell.substr(quote, 2) != "\"\"") return false;
  }
  return true;
}

/// Whether a row goes on over several lines within quotes, and so has as many cells as the first line.
bool has_quoted_line_end(std::string_view lines) {
  const auto tabs = std::ranges::count(lines.substr(0, lines.find('\n')), '\t');
  bool found = false;
  bool is_open = false;
  ptrdiff_t open_tabs = 0;  // The tabs so far of the row whose quotes are open.
  for_each_part(lines, '\n', [&](std::string_view line) {
    const auto own = std::ranges::count(line, '\t');
    const bool is_odd = std::ranges::count(line, '"') % 2 == 1;
    if (is_open) {
      open_tabs += own;
      found = found || (is_odd && open_tabs == tabs);
      is_open = !is_odd && open_tabs <= tabs;
    } else if (is_odd && (line.starts_with('"') || line.find("\t\"") != std::string_view::npos)) {
      is_open = true;
      open_tabs = own;
    }
  });
  return found && tabs > 0;
}

}  // namespace

std::optional<Dialect> find_dialect(const Dataset::Table& table, std::string_view head, bool is_all) {
  Dialect dialect;
  std::optional<char> delimiter = table.delimiter;
  std::string_view rest = head;
  std::optional<std::string_view> row = take_row(rest, is_all);
  if (!row) return std::nullopt;
  if (!table.quoted.value_or(false)) {
    rest = head.substr(row->data() - head.data());
    rest.remove_prefix(std::min(rest.size(), rest.find_first_of("\r\n")));
  }
  const size_t after_crs = rest.find_first_not_of('\r');
  if (after_crs == std::string_view::npos && !is_all) return std::nullopt;
  if (rest.starts_with('\r') && (after_crs == std::string_view::npos || rest[after_crs] != '\n'))
    dialect.row_end = '\r';

  if (row->size() == 5 && ascii_lowercase(*row).starts_with("sep=") && is_ascii(row->back()) && row->back() != '"') {
    delimiter = delimiter.value_or(row->back());
    dialect.preamble_bytes = head.size() - rest.size();
    row = take_row(rest, is_all);
  }
  if (row && !delimiter) delimiter = find_delimiter(*row, rest, table.header, is_all);
  if (!row || !delimiter) return std::nullopt;
  dialect.delimiter = *delimiter;
  if (!table.header || dialect.delimiter == '\t' || dialect.delimiter == ' ') return dialect;
  size_t cells = 0;
  size_t spaced = 0;
  for_each_part(*row, dialect.delimiter,
                [&](std::string_view cell) { spaced += cells++ > 0 && cell.starts_with(' '); });
  dialect.skips_spaces = spaced > 0 && spaced + 1 == cells && !row->starts_with('"');
  if (row->starts_with('"')) dialect.skips_spaces = row->find(std::string{'"', dialect.delimiter, ' '}) < row->size();
  return dialect;
}

bool looks_like_header(const std::vector<std::string>& cells) {
  std::vector<std::string_view> names;
  for (const std::string& cell : cells) {
    std::string_view name = ascii_trimmed(cell);
    if (is_in_quotes(name)) name = name.substr(1, name.size() - 2);
    if (!name.empty()) names.push_back(name);
  }
  return !names.empty() && std::ranges::all_of(names, is_short_name) &&
         (std::ranges::any_of(names, has_column_word) || std::ranges::count_if(names, is_language_code) >= 2);
}

bool looks_like_record(const std::vector<std::string>& cells) {
  return std::ranges::any_of(cells, [](std::string_view cell) {
    const auto spaces = std::ranges::count(cell, ' ');
    return spaces >= 4 || (spaces > 0 && std::string_view(".!?").find(cell.back()) != std::string_view::npos) ||
           cell.ends_with("。");
  });
}

bool looks_quoted(std::string_view lines) {
  constexpr size_t rows_in_a_row = 3;
  lines = lines.substr(0, std::min(lines.size(), Converter::head_bytes));
  if (lines.find('"') == std::string_view::npos) return false;
  bool found = false;
  size_t row = 0;
  size_t quoted_rows = 0;
  for_each_part(lines, '\n', [&](std::string_view line) {
    bool all = true;
    for_each_part(ascii_trimmed(line), '\t', [&](std::string_view cell) {
      found = found || has_doubled_quotes(cell);
      all = all && is_in_quotes(cell);
    });
    if (row++ < rows_in_a_row && all) ++quoted_rows;
  });
  return found || quoted_rows == rows_in_a_row || has_quoted_line_end(lines);
}

std::string header_warning(const Dataset& dataset, const std::string& shard, const std::vector<std::string>& cells) {
  return fmt::format(
      "the first row of {} looks like a header ({}), but is read as a record. If it is one, set {}.header = true.",
      shard, list_names(cells), dataset.key());
}

std::string quoting_warning(const Dataset& dataset, const std::string& shard) {
  return fmt::format(
      "{} looks quoted as a spreadsheet or pandas saves a table, but its quotes are read as text. Set {}.quoted = true "
      "to take them off, or false to keep them.",
      shard, dataset.key());
}

}  // namespace flowtrain::convert
