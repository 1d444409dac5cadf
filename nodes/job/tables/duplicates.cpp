// A dataset's keys on duplicates and on overlaps with the held-out sets are read here.

#include <fmt/format.h>

#include <charconv>

#include "nodes/job/refusals.h"
#include "nodes/job/tables/tables.h"

namespace flowtrain {
namespace {

bool has_type(Section& table, const std::string& key, Setting::Type type) {
  return table.has(key) && table.take(key)->type == type;
}

/// Whether `name` is deduplicated against `other`, directly or through others.
bool yields_to(const Job& job, const std::string& name, const std::string& other, std::set<std::string>& seen) {
  const auto found = job.dedup_against.find(name);
  if (found == job.dedup_against.end() || !seen.insert(name).second) return false;
  return std::ranges::any_of(
      found->second, [&](const std::string& next) { return next == other || yields_to(job, next, other, seen); });
}

}  // namespace

Names names_in_file_order(const Setting& tables) {
  std::vector<std::pair<uint64_t, std::string>> lines;
  for (const Setting& table : tables.items) {
    // A table that the command line adds has no line, and comes last.
    uint64_t line = UINT64_MAX;
    const std::string_view digits = std::string_view(table.place).substr(table.place.rfind(':') + 1);
    if (!table.place.starts_with("--")) std::from_chars(digits.begin(), digits.end(), line);
    lines.emplace_back(line, table.key);
  }
  std::ranges::sort(lines);
  Names names;
  for (auto& line : lines) names.push_back(std::move(line.second));
  return names;
}

void read_dedup(Section& table, const Names& in_order, Job& job, Dataset& dataset) {
  const bool all = has_type(table, "dedup", Setting::Type::text);
  if (dataset.held_out() || !(all || has_type(table, "dedup", Setting::Type::list))) {
    dataset.dedup = table.flag("dedup", false);
    return;
  }
  Names others;
  if (all) {
    if (table.take("dedup")->text != "all")
      table.fail("dedup", "it must be true, false, \"all\", or a list of datasets.");
    others.assign(in_order.begin(), std::ranges::find(in_order, dataset.name));
  } else {
    for (const Setting* item : table.one_or_more("dedup"))
      others.push_back(in_order[table.choice_of("dedup", table.text_of("dedup", *item), {in_order})]);
  }
  dataset.dedup = true;
  if (others.empty()) return table.note("dedup", "true");
  job.dedup_against[dataset.name] = others;
  if (std::set<std::string> seen; yields_to(job, dataset.name, dataset.name, seen))
    table.fail(
        "dedup",
        "it leads back to this dataset, so no copy of a record would stay.\n  Name only datasets that come first.");
  for (std::string& other : others) other = toml_string(other);
  table.note_list("dedup", others);
}

void read_near_dedup(Section& parent, Dataset& dataset) {
  if (!parent.has("near_dedup")) return;
  if (!has_type(parent, "near_dedup", Setting::Type::table)) {
    if (!has_type(parent, "near_dedup", Setting::Type::boolean))
      parent.fail("near_dedup", "it must be true, false, or such as { words = 5, bands = 14, rows = 8 }.");
    if (!parent.take("near_dedup")->boolean) return;
    parent.replace("near_dedup", {.place = parent.take("near_dedup")->place});
  }
  Section table = parent.table("near_dedup", {{"words", "bands", "rows"}});
  Dataset::MinHash& hash = dataset.near_dedup.emplace(Dataset::MinHash{});
  hash.words = static_cast<int>(table.integer("words", hash.words, 1, 1000));
  hash.bands = static_cast<int>(table.integer("bands", hash.bands, 1, 512));
  hash.rows = static_cast<int>(table.integer("rows", hash.rows, 1, 64));
}

void read_exclusion(Section& parent, Dataset& dataset) {
  if (!has_type(parent, "exclude_held_out", Setting::Type::table)) {
    dataset.exclude_held_out = parent.flag("exclude_held_out", false);
    return;
  }
  dataset.exclude_held_out = true;
  dataset.overlap_words = static_cast<int>(parent.table("exclude_held_out", {{"words"}}).integer("words", 12, 1, 1000));
}

void refuse_dedup_against_streams(const Section& table, const Job& job, const Dataset& dataset) {
  const auto others = job.dedup_against.find(dataset.name);
  if (others == job.dedup_against.end()) return;
  for (const std::string& name : others->second) {
    const std::string stream = std::ranges::find(job.data, name, &Dataset::name)->stream();
    if (!stream.empty())
      table.fail("dedup", second_pass_message("dedup against data." + name, stream, "set dedup = true"));
  }
}

}  // namespace flowtrain
