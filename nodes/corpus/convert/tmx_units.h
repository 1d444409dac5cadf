#pragma once

// The languages of a TMX file's translation units are matched here with the fields that its dataset asks for.

#include "nodes/corpus/convert/converter.h"

namespace flowtrain::convert {

/// One `<tu>`.
struct TranslationUnit {
  struct Entry {
    std::string name;
    std::string text;
  };

  uint64_t line = 0;
  std::vector<Entry> segments;    ///< Each language's text, under its code as the file spells it.
  std::vector<Entry> properties;  ///< The unit's attributes and `<prop>`s, if the dataset has riders.
};

/// Writes the units of one file as tagged lines of JSON.
class UnitWriter {
 public:
  /// `shard` must outlive it.
  explicit UnitWriter(const Shard& shard);

  /// Takes the `srclang` of the file's header.
  void set_source_language(std::string code) { source_language_ = std::move(code); }
  /// Throws UsageError, with the unit's languages, if it is unclear which of them to read.
  void write(const TranslationUnit& unit, std::string& out);
  /// Says so, with the languages that there are, if one that the dataset reads was in no unit.
  void finish() const;

 private:
  struct Language {
    std::string key;
    std::string code;
    bool found = false;
  };

  void choose_languages(const TranslationUnit& unit);
  const TranslationUnit::Entry* find(const TranslationUnit& unit, const std::string& code) const;

  const Shard& shard_;
  std::string source_language_;
  std::vector<Language> languages_;  ///< With no `fields`, empty until a unit has several.
  std::vector<std::string> seen_;    ///< The first codes in the file.
};

}  // namespace flowtrain::convert
