#include "nodes/corpus/convert/tmx_units.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "nodes/common/text/json_string.h"
#include "nodes/corpus/convert/row_tag.h"
#include "nodes/corpus/parse/field_template.h"
#include "nodes/corpus/riders.h"

namespace flowtrain::convert {
namespace {

/// Whether two codes are the same but for case, and for `_` in place of `-`.
bool is_same_code(std::string_view a, std::string_view b) {
  const auto plain = [](char letter) {
    return letter == '_' ? '-' : letter >= 'A' && letter <= 'Z' ? letter | 32 : letter;
  };
  return std::ranges::equal(a, b, {}, plain, plain);
}

/// Whether `code` narrows `language`, as "en-GB" does "en".
bool is_variant_of(std::string_view code, std::string_view language) {
  return code.size() > language.size() && (code[language.size()] == '-' || code[language.size()] == '_') &&
         is_same_code(code.substr(0, language.size()), language);
}

/// Adds a code to the list, unless it is there or the list is long.
void note_code(const std::string& code, std::vector<std::string>& codes) {
  constexpr size_t most_codes = 100;
  const auto is_same = [&](const std::string& other) { return is_same_code(code, other); };
  if (codes.size() < most_codes && std::ranges::none_of(codes, is_same)) codes.push_back(code);
}

void add_member(const std::string& key, const std::string& text, std::string& out) {
  append_json_key(out, key);
  append_json_string(out, text);
}

}  // namespace

UnitWriter::UnitWriter(const Shard& shard) : shard_(shard) {
  for (const std::string& key : keys_read_by(shard.dataset.keys)) languages_.push_back({key, key});
}

void UnitWriter::write(const TranslationUnit& unit, std::string& out) {
  for (const TranslationUnit::Entry& segment : unit.segments) note_code(segment.name, seen_);
  if (languages_.empty()) choose_languages(unit);
  RowTag tag{unit.line, languages_.empty() ? RowTag::Flaw::too_few : RowTag::Flaw::none};
  std::vector<const TranslationUnit::Entry*> taken;
  out += '{';
  for (Language& language : languages_) {
    const TranslationUnit::Entry* segment = taken.emplace_back(find(unit, language.code));
    if (segment == nullptr) {
      tag.flaw = RowTag::Flaw::too_few;
      continue;
    }
    language.found = true;
    add_member(language.key, segment->text, out);
  }
  if (shard_.dataset.has_riders()) {
    std::set<std::string_view> keys;
    for (const Language& language : languages_) keys.insert({language.key, language.code});
    for (const std::vector<TranslationUnit::Entry>* entries : {&unit.segments, &unit.properties}) {
      for (const TranslationUnit::Entry& entry : *entries) {
        if (std::ranges::count(taken, &entry) > 0 || entry.name.starts_with('\t')) continue;
        if (keys.insert(entry.name).second) add_member(entry.name, entry.text, out);
      }
    }
  }
  out += '}';
  tag.end_line(out);
}

void UnitWriter::finish() const {
  const auto missing = std::ranges::find(languages_, false, &Language::found);
  if (seen_.empty() || (missing == languages_.end() && !languages_.empty())) return;
  const std::string cause = fmt::format(
      "has no unit in {}. Its languages are {}.",
      languages_.empty() ? "two languages" : "the language " + list_names({missing->code}), list_names(seen_));
  // In a collection, some files may well lack a language.
  if (shard_.dataset.sides[0].shards() > 1) {
    shard_.note(log::Level::warning, "languages", shard_.name + " " + cause);
  } else {
    shard_.refuse(fmt::format("{}\n  Choose among them with {}.fields.", cause, shard_.dataset.key()));
  }
}

void UnitWriter::choose_languages(const TranslationUnit& unit) {
  const Dataset& dataset = shard_.dataset;
  std::vector<std::string> codes;
  for (const TranslationUnit::Entry& segment : unit.segments) note_code(segment.name, codes);
  if (codes.size() < 2) return;
  if (codes.size() > 2 || (dataset.column_count == 1 && !dataset.may_have_prompt)) {
    shard_.refuse(
        fmt::format("has the languages {}.\n  Choose among them with {}.fields.", list_names(codes), dataset.key()));
  }
  const auto is_source = [&](const std::string& code) {
    return is_same_code(code, source_language_) || is_variant_of(code, source_language_) ||
           is_variant_of(source_language_, code);
  };
  if (is_same_code(codes[1], source_language_) || (is_source(codes[1]) && !is_source(codes[0])))
    std::swap(codes[0], codes[1]);
  for (const std::string& code : codes) languages_.push_back({numbered_key(languages_.size() + 1), code});
  shard_.take_by_default(codes, "language");
}

const TranslationUnit::Entry* UnitWriter::find(const TranslationUnit& unit, const std::string& code) const {
  const auto is_exact = [](const std::string& wanted) {
    return [&wanted](const TranslationUnit::Entry& segment) { return is_same_code(segment.name, wanted); };
  };
  const auto exact = std::ranges::find_if(unit.segments, is_exact(code));
  if (exact != unit.segments.end()) return &*exact;
  const TranslationUnit::Entry* variant = nullptr;
  for (const TranslationUnit::Entry& segment : unit.segments) {
    if (!is_variant_of(segment.name, code)) continue;
    // With the fields "pt" and "pt-BR", a unit in Brazilian alone must not give both.
    if (std::ranges::any_of(languages_, [&](const Language& other) { return is_exact(other.code)(segment); })) continue;
    if (variant == nullptr) variant = &segment;
    if (is_same_code(variant->name, segment.name)) continue;
    shard_.refuse(fmt::format("has both of {} in the unit on line {}.\n  Name one in full in {}.fields.",
                              list_names({variant->name, segment.name}), unit.line, shard_.dataset.key()));
  }
  return variant;
}

}  // namespace flowtrain::convert
