// A dataset's `clean` list is read here.

#include <fmt/format.h>

#include "nodes/common/errors.h"
#include "nodes/common/process/child.h"
#include "nodes/common/text/wording.h"
#include "nodes/corpus/clean/cleaner_kind.h"
#include "nodes/corpus/source/find.h"
#include "nodes/job/cleaning/presets.h"
#include "nodes/job/tables/tables.h"

namespace flowtrain {
namespace {

class CleanerSection final : public CleanerTable {
 public:
  CleanerSection(Section& table, const CleanerKind& kind, Job& job, Dataset& dataset, Cleaner& cleaner)
      : table_(table), kind_(kind), job_(job), dataset_(dataset), cleaner_(cleaner) {}

  bool has(const std::string& key) const override { return table_.has(key); }
  bool flag(const std::string& key, bool fallback) override { return table_.flag(key, fallback); }
  int64_t integer(const std::string& key, int64_t fallback, int64_t least, int64_t most) override {
    return table_.integer(key, fallback, least, most);
  }
  double real(const std::string& key, double fallback, double least, double most) override {
    return table_.real(key, fallback, {least, most});
  }

  std::vector<double> reals(const std::string& key, double fallback, double least, double most) override {
    const Setting* given = table_.take(key);
    if (given == nullptr || given->type != Setting::Type::list) {
      const double both = real(key, fallback, least, most);
      return {both, both};
    }
    if (given->items.size() != 2) fail(key, "it takes one number, or one for each side.");
    std::vector both{table_.real_of(key, given->items[0], {least, most}),
                     table_.real_of(key, given->items[1], {least, most})};
    table_.note(key, fmt::format("[{}, {}]", both[0], both[1]));
    return both;
  }

  std::string text(const std::string& key, const std::string& fallback) override {
    const Setting* given = table_.take(key);
    if (given == nullptr || !is_empty_text(*given)) return table_.text(key, fallback);
    table_.note(key, toml_string(""));
    return {};
  }

  Names texts(const std::string& key) override {
    Names all;
    for (const Setting* item : table_.one_or_more(key)) all.push_back(table_.text_of(key, *item));
    note_texts(key, all);
    return all;
  }

  size_t choice(const std::string& key, const Names& choices) override {
    return table_.choice(key, choices[0], {choices});
  }

  double patience(const std::string& key, const std::string& fallback) override {
    table_.declare(Scope::nothing, {key});
    return table_.seconds(key, fallback);
  }

  std::string model(const std::string& key) override {
    if (!has(key)) fail(key, "this key is missing.\n  Name a fastText model's file.");
    const Path path = table_.path(key, {});
    if (!job_.has_inputs) return {};
    if (!std::filesystem::is_regular_file(path))
      fail(key, path.string() + " is no file.\n  Name a fastText model's file.");
    job_.modifier_files[table_.name() + "." + key] = describe_file(path);
    cleaner_.models[path] = std::filesystem::file_size(path);
    return path;
  }

  Names command(const std::string& key) override {
    const std::vector<const Setting*> items = table_.one_or_more(key);
    if (table_.take(key)->type != Setting::Type::list)
      fail(key, "it must be a list, as no shell divides it.\n  Write it as [\"grep\", \"-v\", \"spam\"].");
    Names words;
    for (const Setting* item : items)
      words.push_back(!words.empty() && is_empty_text(*item) ? "" : table_.text_of(key, *item));
    if (words[0].find('/') != std::string::npos) words[0] = anchor_path(items[0]->folder, words[0]);
    note_texts(key, words);
    try {
      if (job_.has_inputs) find_program(words[0], "filter");
    } catch (const UsageError& error) {
      fail(key, error.what());
    }
    if (job_.has_inputs && words[0].find('/') != std::string::npos) {
      // A program that is named by its path may move with the job, but must not change at a resume.
      std::string& known = job_.modifier_files[table_.name() + "." + key] = describe_file(words[0]);
      for (const std::string& argument : std::span(words).subspan(1)) known += " " + toml_string(argument);
    }
    return words;
  }

  std::string rider(const std::string& key) override {
    if (!has(key)) fail(key, "this key is missing.\n  Name a key, or give a column's number.");
    const Setting& given = *table_.take(key);
    cleaner_.reads_riders = true;
    std::string name = add_rider(table_, key, given, dataset_);
    table_.note(key, given.type == Setting::Type::integer ? name : toml_string(name));
    return name;
  }

  [[noreturn]] void fail(const std::string& key, const std::string& cause) const override { table_.fail(key, cause); }
  std::string name() const override { return table_.name(); }
  Drop reason() const override { return Drop::stored(kind_.name, kind_.way_out); }
  size_t field_count() const override { return dataset_.field_count(); }
  bool keeps_empty() const override { return dataset_.keep_empty; }

 private:
  static bool is_empty_text(const Setting& value) { return value.type == Setting::Type::text && value.text.empty(); }

  void note_texts(const std::string& key, Names all) {
    for (std::string& each : all) each = toml_string(each);
    table_.note_list(key, all);
  }

  Section& table_;
  const CleanerKind& kind_;
  Job& job_;
  Dataset& dataset_;
  Cleaner& cleaner_;
};

}  // namespace

std::string add_rider(const Section& table, const std::string& key, const Setting& item, Dataset& dataset) {
  if (dataset.format == Dataset::Format::text || dataset.format == Dataset::Format::parlai)
    table.fail(key,
               dataset.key() +
                   " has no other keys or columns than its text.\n  Use files that have some, such as TSV or JSONL.");
  const bool numbered = item.type == Setting::Type::integer;
  if (!numbered && dataset.format == Dataset::Format::tsv)
    table.fail(key, fmt::format("the columns of {} have no names.\n  Give a column's number, or set header = true.",
                                dataset.key()));
  std::string name = numbered ? std::to_string(table.integer_of(key, item, 1, 1 << 20)) : table.text_of(key, item);
  if (std::ranges::count(dataset.riders, name) == 0) dataset.riders.push_back(name);
  return name;
}

void read_cleaners(Section& parent, const Setting* common, Job& job, Dataset& dataset) {
  const Setting* given = parent.has("clean") ? parent.take("clean") : common;
  if (given == nullptr) return;
  const Setting clean = *given;
  parent.replace("clean", clean);
  parent.replace("clean", spell_out_cleaners(parent, clean, job.has_inputs));
  Names kinds;
  Names keys{"kind"};
  for (const CleanerKind& kind : cleaner_kinds()) {
    kinds.push_back(kind.name);
    std::ranges::copy_if(kind.keys, std::back_inserter(keys),
                         [&](const std::string& key) { return std::ranges::count(keys, key) == 0; });
  }
  // A key is checked against its own kind's first, so that the message lists only those.
  size_t number = 0;
  for (const Setting& table : parent.take("clean")->items) {
    const Setting* named = table.find("kind");
    const auto kind = std::ranges::find(cleaner_kinds(), named != nullptr ? named->text : "", &CleanerKind::name);
    ++number;
    if (kind == cleaner_kinds().end()) continue;
    Names own = kind->keys;
    own.emplace_back("kind");
    const Section checked(table, fmt::format("{}.clean.{}", parent.name(), number), {own}, job.resolved);
  }
  for (Section& table : parent.list("clean", {keys})) {
    if (!table.has("kind")) table.fail("kind", "this key is missing.\n  The choices are " + listed(kinds) + ".");
    const CleanerKind& kind = cleaner_kinds()[table.choice("kind", "", {kinds})];
    if (kind.needs_pairs && dataset.field_count() == 1)
      table.fail("kind", "it compares a source with a target, and these records have one field.\n  Remove it.");
    Cleaner cleaner{.kind = kind.name, .splits = kind.splits};
    CleanerSection settings(table, kind, job, dataset, cleaner);
    if (kind.make != nullptr) cleaner.clean = kind.make(settings);
    if (kind.make_stream != nullptr) cleaner.stream = kind.make_stream(settings);
    dataset.cleaners.push_back(std::move(cleaner));
    table.refuse_unread("to " + kind.name + " with these settings");
  }
}

}  // namespace flowtrain
