#include <fmt/core.h>

#include "nodes/common/log.h"

#include "nodes/job/refusals.h"
#include "nodes/job/tables/tables.h"

namespace flowtrain {
namespace {

const Choices dataset_keys{
    {"files",       "source", "target",        "alignment",     "references",       "format",     "header",
     "delimiter",   "quoted", "fields",        "chat",          "special_tokens",   "keep_empty", "on_bad_record",
     "on_bad_file", "clean",  "filter",        "hold_out",      "exclude_held_out", "dedup",      "near_dedup",
     "shuffle",     "window", "source_prefix", "target_prefix", "choices",          "answer"},
};

constexpr int64_t most_records = int64_t{1} << 50;

/// As far as the job says.
bool has_one_field(const Dataset& dataset) {
  if (dataset.format == Dataset::Format::jsonl && !dataset.keys.empty()) return dataset.keys.size() == 1;
  if (dataset.format == Dataset::Format::text) return dataset.sides.size() == 1;
  return dataset.columns.size() == 1 || dataset.column_count == 1;
}

void read_filter(Section& parent, Dataset& dataset) {
  Section table = parent.table("filter", {{"min_words", "max_words", "max_ratio"}});
  Dataset::Filter& filter = dataset.filter.emplace(Dataset::Filter{});
  if (table.has("min_words")) filter.min_words = table.integer("min_words", 0, 0);
  if (table.has("max_words")) filter.max_words = table.integer("max_words", 0, std::max<int64_t>(1, filter.min_words));
  if (!table.has("max_ratio")) return;
  if (has_one_field(dataset))
    table.fail("max_ratio", "it compares a source with a target, and these records have one field.\n  Remove it.");
  filter.max_ratio = table.real("max_ratio", 0, {.least = 1});
}

/// What the top of the job says to every dataset.
struct CommonKeys {
  const Section& top;
  const Setting* clean = nullptr;
  bool writes = false;
  Names in_order;  ///< The training datasets, in the order of the job file.
};

void read_training_keys(Section& table, const CommonKeys& common, Job& job, Dataset& dataset) {
  read_cleaners(table, common.clean, job, dataset);
  if (table.has("filter")) read_filter(table, dataset);
  if (table.has("hold_out")) dataset.hold_out = table.integer("hold_out", 0, 0);
  if (dataset.hold_out > 0 && common.writes)
    table.fail("hold_out", "a [write] would leave those records out, and nothing would score them.\n  Remove it.");
  read_exclusion(table, dataset);
  read_near_dedup(table, dataset);
  dataset.shuffle = static_cast<Dataset::Shuffle>(
      table.choice("shuffle", common.writes ? "none" : "global", {{"global", "none", "window"}}));
  if (dataset.shuffle == Dataset::Shuffle::window) {
    dataset.window = table.integer("window", 1000000, 1, most_records);
  } else if (table.has("window")) {
    table.fail("window", "it applies only with shuffle = \"window\".\n  Set that, or remove it.");
  }
}

Dataset read_dataset(Section& table, const std::string& role, const CommonKeys& common, Job& job) {
  Dataset dataset{.role = role, .name = table.last_name()};
  table.declare(Scope::nothing, {"on_bad_record", "on_bad_file"});  // They only decide whether the job goes on.
  read_files_and_format(table, job, dataset);
  read_prefixes(table, common.top, job, dataset);
  read_choices(table, job, dataset);
  read_dedup(table, common.in_order, job, dataset);
  if (!dataset.held_out()) {
    read_training_keys(table, common, job, dataset);
  } else {
    if (table.has("shuffle")) table.choice("shuffle", "", {{"none"}});
    for (const char* key : {"clean", "filter", "hold_out", "exclude_held_out", "near_dedup", "window"}) {
      if (table.has(key)) table.fail(key, "a held-out set is scored whole, and in order.\n  Remove it.");
    }
  }
  table.refuse_unread("to `source` and `target`");
  return dataset;
}

/// A stream can be read once, by one dataset.
void check_streams(const Section& table, const Dataset& dataset, const Job& job, std::set<std::string>& streams) {
  const std::string stream = dataset.stream();
  if (stream.empty()) return;
  if (dataset.hold_out > 0)
    table.fail("hold_out", second_pass_message("choosing the records", stream, "name a [valid] table instead"));
  if (dataset.held_out() && std::ranges::any_of(job.data, &Dataset::exclude_held_out)) {
    table.fail("", second_pass_message("exclude_held_out", stream, "turn that off"));
  }
  for (const Side& side : dataset.sides) {
    if (side.stream().empty() || streams.insert(side.stream()).second) continue;
    table.fail("", fmt::format("another dataset reads {} too, and it can be read only once.\n  Save it to a file.",
                               side.stream()));
  }
}

}  // namespace

void read_datasets(Section& top, Job& job) {
  std::vector<Section> data = top.tables("data", dataset_keys);
  CommonKeys common{.top = top, .clean = top.take("clean"), .writes = top.has("write")};
  if (!data.empty()) common.in_order = names_in_file_order(*top.take("data"));
  if (common.clean != nullptr && std::ranges::all_of(data, [](const Section& table) { return table.has("clean"); }))
    log::warning("the job's `clean` applies to no dataset, since each has its own");
  std::set<std::string> streams;
  for (Section& table : data) {
    const Dataset& dataset = job.data.emplace_back(read_dataset(table, "data", common, job));
    check_streams(table, dataset, job, streams);
    for (const Cleaner& cleaner : dataset.cleaners) job.nodes[cleaner.kind] = {};
    if (dataset.hold_out == 0) continue;
    job.held_out.push_back({.role = "valid",
                            .name = dataset.name,
                            .sides = dataset.sides,
                            .prefixes = dataset.prefixes,
                            .split_off = true});
  }
  std::set<std::string> split_off;
  for (const Dataset& set : job.held_out) split_off.insert(set.key());
  for (const char* role : {"valid", "test"}) {
    for (Section& table : top.tables(role, dataset_keys)) {
      const Dataset dataset = read_dataset(table, role, common, job);
      if (split_off.contains(dataset.key())) {
        table.fail("", fmt::format("data.{}.hold_out makes a set of this name.\n  Rename this one.", dataset.name));
      }
      check_streams(table, dataset, job, streams);
      job.held_out.push_back(dataset);
    }
  }
  for (size_t index = 0; index < data.size(); ++index) {
    refuse_dedup_against_streams(data[index], job, job.data[index]);
    if (!job.data[index].exclude_held_out || !job.held_out.empty()) continue;
    data[index].fail("exclude_held_out",
                     "the job has no [valid] or [test] table, and no hold_out.\n  Add one, or remove it.");
  }
}

}  // namespace flowtrain
