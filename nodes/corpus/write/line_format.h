#pragma once

// A record becomes a line of TSV or JSON here, for a `[write]` or for a filter program.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace flowtrain {

struct Dataset;

/// The name of a record's own field: `text` or `messages` for the only one, and else `source`, `target`, `alignment`
/// if the records are `aligned`, and then its number from 1.
std::string name_of_field(size_t index, std::span<const std::string_view> fields, bool aligned);

/// Formats one record after another. Not thread-safe.
class LineFormat {
 public:
  /// What comes before the name of a rider whose own is taken.
  static constexpr std::string_view renamed_prefix = "original_";

  /// A field that the job asks for.
  struct Choice {
    std::string name;
    size_t own = SIZE_MAX;   ///< Which of a record's own fields it is, if the name is that field's key or column.
    std::string key = name;  ///< Which rider it is otherwise.
  };
  /// What a dataset's records were made of.
  struct Origin {
    static Origin of(const Dataset& dataset);

    bool aligned = false;  ///< A third field is an alignment.
    std::vector<std::string>
        keys;  ///< The dotted keys that went into the fields. The riders' copies of those are stale.
    std::vector<std::string> added;  ///< The riders that follow the fields even in TSV.
  };
  /// A key and a text that come before a record's fields.
  using Label = std::pair<std::string_view, std::string_view>;

  /// `text` is TSV of one column, which may hold tabs.
  enum class Style : std::uint8_t { text, tsv, json };

  /// With no `choices`, JSON has every field and rider, and the other styles have every field.
  LineFormat(Style style, std::span<const Choice> choices, Origin origin)
      : style_(style), json_(style == Style::json), choices_(choices), origin_(std::move(origin)) {}

  /// Appends the record's line, with its LF. A null `record` has only the labels. In TSV, a line break or a tab inside
  /// a field becomes a space.
  void append(std::string& out, const std::string_view* record, std::span<const Label> labels = {});

  /// How many records have lost a line break or a tab.
  uint64_t flattened() const { return flattened_; }
  /// A bit for each of the first 64 choices that some record has had.
  uint64_t found() const { return found_; }

 private:
  void add_text(std::string& out, std::string_view key, std::string_view text);
  void add_field(std::string& out, std::string_view key, std::string_view field);
  void add_value(std::string& out, std::string_view key, std::string_view json);
  std::optional<std::string> without_used(const std::string& path, std::string_view value) const;
  void add_chosen(std::string& out, std::string_view riders);
  void add_all(std::string& out, std::string_view riders, std::span<const Label> labels);

  Style style_;
  bool json_;
  std::span<const Choice> choices_;
  Origin origin_;
  std::vector<std::string_view> fields_;
  bool keeps_tabs_ = false;
  bool flat_ = false;
  uint64_t flattened_ = 0;
  uint64_t found_ = 0;
};

}  // namespace flowtrain
