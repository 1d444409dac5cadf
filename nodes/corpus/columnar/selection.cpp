#include "nodes/corpus/columnar/selection.h"

#include <fmt/core.h>

#include "nodes/common/log.h"
#include "nodes/common/text/wording.h"
#include "nodes/corpus/chat.h"
#include "nodes/corpus/parse/field_template.h"
#include "nodes/corpus/unpack/listing.h"

namespace flowtrain {
namespace {

using ColumnKind = columnar::Column::Kind;

class Selector {
 public:
  Selector(const Dataset& dataset, const columnar::Table& table, const std::string& file)
      : dataset_(dataset), table_(table), file_(file) {}

  columnar::Selection select() const {
    columnar::Selection selection;
    if (std::ranges::all_of(dataset_.keys, [&](const std::string& key) { return is_plain(key); })) {
      selection.texts = dataset_.keys;
    } else {
      selection.objects.push_back({.keys = keys_of_fields(), .binary_is_text = true});
    }
    if (std::vector<std::string> keys = keys_of_riders(); !keys.empty()) selection.objects.push_back({std::move(keys)});
    return selection;
  }

 private:
  /// A string under the name of a chat may be the JSON of its turns.
  bool is_plain(const std::string& key) const {
    return table_.find(key).kind == ColumnKind::text && !(dataset_.reads_chats && names_a_chat(key));
  }

  /// Adds the key, or else the column of JSON text that it leads into. Returns what was added.
  columnar::Column add(std::string key, std::vector<std::string>& keys) const {
    columnar::Column column = table_.find(key);
    if (column.kind == ColumnKind::missing) {
      key.resize(std::min(key.size(), key.find('.')));
      column = table_.find(key);
      if (column.kind != ColumnKind::json) return {};
    }
    if (std::ranges::count(keys, key) == 0) keys.push_back(std::move(key));
    return column;
  }

  std::vector<std::string> keys_of_fields() const {
    std::vector<std::string> keys;
    for (const std::string& field : dataset_.keys) {
      const columnar::Column column = add(field, keys);
      if (column.kind == ColumnKind::object || column.kind == ColumnKind::scalar) refuse_type(field, column);
      if (column.kind != ColumnKind::missing || is_system_of_chat(field)) continue;
      const std::vector<std::string> parts = parse_field_template(field);
      if (parts.empty()) refuse(no_column(field));
      for (size_t index = 1; index < parts.size(); index += 2) {
        const columnar::Column part = add(parts[index], keys);
        if (part.kind == ColumnKind::missing) refuse(no_column(parts[index]));
        if (part.kind == ColumnKind::object || part.kind == ColumnKind::list) refuse_type(parts[index], part);
      }
    }
    return keys;
  }

  /// A chat need have no system's turn.
  bool is_system_of_chat(const std::string& field) const {
    const std::vector<std::string>& fields = dataset_.keys;
    return field == "system" && fields.size() > 1 && fields[0] == field && !is_plain(fields[1]);
  }

  std::vector<std::string> keys_of_riders() const {
    std::vector<std::string> keys;
    for (const std::string& key : dataset_.all_ride ? table_.names() : dataset_.riders) {
      if (dataset_.all_ride && std::ranges::count(dataset_.keys, key) > 0) continue;
      if (add(key, keys).kind != ColumnKind::missing || !dataset_.sides[0].cache->is_news("column", key)) continue;
      log::warning(fmt::format("{}: {}\n  {}", dataset_.key(), no_column(key), columns()));
    }
    return keys;
  }

  std::string no_column(const std::string& key) const {
    return fmt::format("{} has no column {}.{}", file_, toml_string(key), did_you_mean(key, table_.keys(), "\""));
  }

  std::string columns() const {
    constexpr size_t most_named = 50;
    std::vector<std::string> keys = table_.keys();
    for (size_t index = 0; index < std::min(keys.size(), most_named); ++index)
      keys[index] += fmt::format(" ({})", table_.find(keys[index]).type);
    return fmt::format("Its columns are {}.", listed(keys, most_named));
  }

  [[noreturn]] void refuse_type(const std::string& key, const columnar::Column& column) const {
    refuse(fmt::format("the column {} of {} has the type {}, which is no text.{}", toml_string(key), file_, column.type,
                       column.kind == ColumnKind::scalar
                           ? fmt::format(" The template {} writes it out.", toml_string("{" + key + "}"))
                           : ""));
  }

  [[noreturn]] void refuse(const std::string& cause) const {
    throw LateUsageError(
        fmt::format("{0}: {1}\n  {2} Name those to read in {0}.fields.", dataset_.key(), cause, columns()));
  }

  const Dataset& dataset_;
  const columnar::Table& table_;
  const std::string& file_;
};

}  // namespace

columnar::Selection select_columns(const Dataset& dataset, const columnar::Table& table, const std::string& file) {
  return Selector(dataset, table, file).select();
}

}  // namespace flowtrain
