#include "nodes/vocabulary/prefix_check.h"

#include <fmt/format.h>

#include <algorithm>

#include "nodes/common/errors.h"
#include "nodes/common/log.h"
#include "nodes/common/text/utf8.h"
#include "nodes/common/text/wording.h"

namespace flowtrain {
namespace {

/// Whether the text has the form of OPUS-MT's `>>de<<`, M2M-100's `__de__` or NLLB's `deu_Latn`.
bool looks_like_language(std::string_view text) {
  if (text.size() < 5 || text.find(' ') != std::string_view::npos) return false;
  return (text.starts_with(">>") && text.ends_with("<<")) || (text.starts_with("__") && text.ends_with("__")) ||
         (text.size() == 8 && text[3] == '_' && text[4] >= 'A' && text[4] <= 'Z');
}

std::vector<std::string> languages_of(const Vocabulary& vocabulary) {
  std::vector<std::string> languages;
  for (int32_t id = 0; id < vocabulary.size(); ++id) {
    const std::string text(ascii_trimmed(vocabulary.text_of_token(id)));
    if (looks_like_language(text)) languages.push_back(text);
  }
  return languages;
}

void check_one_prefix(const Vocabularies& vocabularies, const Vocabulary& vocabulary, const std::string& prefix,
                      const std::string& name) {
  const bool needed = vocabularies.conventions().needs_languages;
  if (prefix.empty() && !needed) return;
  if (!is_utf8(prefix)) throw UsageError(name + " is not UTF-8.\n  Type it again.");
  const std::string first = prefix.substr(0, prefix.find(' '));
  const std::vector<std::string> languages = languages_of(vocabulary);
  const std::string choices = languages.empty()
                                  ? "It has none. Remove the prefix, or add it to vocab.symbols and fine-tune."
                                  : fmt::format("It has {}.", listed(languages, 8));
  if (prefix.empty())
    throw UsageError(
        fmt::format("{} is missing, and this model needs a language token before each text.\n  {}", name, choices));
  const bool is_token = std::ranges::count(languages, first) > 0 || vocabulary.added_tokens().named(first) != nullptr ||
                        vocabulary.added_tokens().named(" " + prefix) != nullptr;
  for (const std::string& token : {">>" + first + "<<", "__" + first + "__"}) {
    if (!is_token && std::ranges::count(languages, token) > 0)
      throw UsageError(
          fmt::format("{}: the model has no language token {}.\n  Write it as {}.", name, toml_string(first), token));
  }
  const bool spells = vocabulary.file_extension() == ".json" && !vocabulary.separates_texts();
  if ((needed || looks_like_language(first)) && !is_token && !spells)
    throw UsageError(fmt::format("{}: the model has no language token {}.{}\n  {}", name, toml_string(first),
                                 did_you_mean(first, languages), choices));
  std::vector<int32_t> ids;
  vocabulary.encode(vocabularies.take_language(prefix, ids), ids);
  if (std::ranges::count(ids, vocabulary.unknown_token()) > 0)
    throw UsageError(
        fmt::format("{}: the vocabulary cannot spell {}.\n  Choose another prefix, or add it to vocab.symbols.", name,
                    toml_string(prefix)));
  if (!is_token && !languages.empty())
    log::warning(fmt::format("{}: {} is none of the model's language tokens, and is read as text. {}", name,
                             toml_string(first), choices));
}

}  // namespace

void check_prefixes(const Vocabularies& vocabularies, const Prefixes& prefixes, const Prefixes& names) {
  check_one_prefix(vocabularies, vocabularies.source(), prefixes.source, names.source);
  check_one_prefix(vocabularies, vocabularies.target(), prefixes.target, names.target);
  if (prefixes.source.empty() && prefixes.target.starts_with(">>") && looks_like_language(prefixes.target))
    log::warning(fmt::format("{} is {}, but OPUS-MT's models read such a token before the source. {} puts it there",
                             names.target, prefixes.target, names.source));
}

void check_prefixes(const Vocabularies& vocabularies, const Prefixes& prefixes, const std::string& key) {
  check_prefixes(vocabularies, prefixes, Prefixes{key + ".source_prefix", key + ".target_prefix"});
}

}  // namespace flowtrain
