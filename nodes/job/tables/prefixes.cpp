// A dataset's `source_prefix` and `target_prefix` are read here.

#include <algorithm>

#include "nodes/curriculum/modifiers/words.h"
#include "nodes/job/tables/tables.h"

namespace flowtrain {
namespace {

std::string read_one_prefix(Section& table, const std::string& key) {
  if (!table.has(key)) return {};
  const std::string text = table.text(key, "");
  if (is_blank(text) || std::ranges::any_of(text, [](char byte) { return is_ascii(byte) && byte < ' '; }))
    table.fail(key, "it must be text on one line, such as \">>de<<\".");
  return std::string(ascii_trimmed(text));
}

void add_prefix_symbol(VocabularyOptions& options, const std::string& prefix) {
  std::vector<std::string> symbols;
  if (options.kind == VocabularyOptions::Kind::word) {
    std::vector<std::string_view> words;
    modifiers::split_words(prefix, words);
    symbols.assign(words.begin(), words.end());
  } else if (options.kind == VocabularyOptions::Kind::sentencepiece && !prefix.empty()) {
    symbols = {" " + prefix};  // SentencePiece puts a space before every text.
  } else if (options.kind == VocabularyOptions::Kind::bpe && !prefix.empty()) {
    symbols = {prefix};
  } else {
    for (std::string_view rest = prefix; !rest.empty();) {
      const char* start = rest.data();
      take_character(rest);
      symbols.emplace_back(start, rest.data());
    }
  }
  for (std::string& symbol : symbols) {
    if (std::ranges::count(options.symbols, symbol) == 0) options.symbols.push_back(std::move(symbol));
  }
}

}  // namespace

void read_prefixes(Section& table, const Section& top, const Job& job, Dataset& dataset) {
  dataset.prefixes = {read_one_prefix(table, "source_prefix"), read_one_prefix(table, "target_prefix")};
  if (dataset.prefixes.empty()) return;
  const char* key = dataset.prefixes.source.empty() ? "target_prefix" : "source_prefix";
  if (job.model && !job.model->has_source())
    table.fail(key, "prefixes are for a translation model.\n  Remove it, or put the text into a template of `fields`.");
  if (top.has("write") && !top.has("translate") && !top.has("score"))
    table.fail(key, "a prefix is for a model, and a [write] would not write it.\n  Set it in the job that trains.");
  if (!dataset.prefixes.target.empty() && dataset.field_count() == 1 && !top.has("translate"))
    table.fail("target_prefix", "these records have no target.\n  Remove it.");
  if (dataset.held_out()) return;
  const uint64_t first = std::ranges::find(job.data, dataset.prefixes, &Dataset::prefixes) - job.data.begin() + 1;
  if (first > RecordMarks::prefixes >> RecordMarks::prefixes_shift)
    table.fail(key, "only the first 65,535 datasets can bring new prefixes.\n  List the files of several in one.");
  dataset.marks |= first << RecordMarks::prefixes_shift;
}

void add_prefix_symbols(Job& job) {
  for (VocabularyOptions& options : job.vocabularies) {
    if (!options.file.empty() || options.origin != VocabularyOptions::Origin::none) continue;
    for (const Dataset& dataset : job.data) {
      if (options.side != VocabularySide::target) add_prefix_symbol(options, dataset.prefixes.source);
      if (options.side != VocabularySide::source) add_prefix_symbol(options, dataset.prefixes.target);
    }
  }
}

}  // namespace flowtrain
