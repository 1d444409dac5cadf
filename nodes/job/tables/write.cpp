// The `[write]` table is read here.

#include <fmt/format.h>
#include <fnmatch.h>

#include "nodes/common/text/utf8.h"
#include "nodes/common/text/wording.h"
#include "nodes/corpus/source/find.h"
#include "nodes/corpus/write/compression.h"
#include "nodes/job/tables/tables.h"

namespace flowtrain {
namespace {

WriteOptions::Target read_target(Section& table, const std::string& key) {
  using Format = WriteOptions::Format;
  if (const std::string given = table.text_of(key, *table.take(key));
      given == "-" || given.find("://") != std::string::npos)
    table.fail(key, "it must be a file on this machine.\n  To write to standard output, use `flowtrain feed`.");
  WriteOptions::Target target{.path = table.path(key, {})};
  if (!target.path.has_filename()) target.path = target.path.parent_path();
  Path name = target.path.filename();
  if (is_compression(name.extension().string())) {
    target.compression = name.extension();
    name = name.stem();
  }
  target.suffix = name.extension();
  const std::string suffix = ascii_lowercase(target.suffix);
  static const Names unwritten{".csv", ".json", ".arrow", ".feather", ".tmx", ".sgm", ".xml", ".zip", ".tar",
                               ".tgz", ".zstd", ".gz",    ".zst",     ".xz",  ".bz2", ".lz4", ".7z"};
  if (std::ranges::count(unwritten, suffix) > 0)
    table.fail(key, fmt::format("a [write] makes no {} files.\n  End the name with .txt, .tsv, .jsonl or .parquet. The "
                                "first three may go on with .gz, .zst, .xz, .bz2 or .lz4.",
                                suffix));
  target.format = suffix == ".tsv"                            ? Format::tsv
                  : suffix == ".jsonl" || suffix == ".ndjson" ? Format::jsonl
                  : suffix == ".parquet"                      ? Format::parquet
                                                              : Format::text;
  if (target.format == Format::parquet && !target.compression.empty())
    table.fail(key, "Parquet compresses its own columns.\n  End the name with .parquet.");
  return target;
}

/// Refuses a path that one of the job's patterns would find, now or at a resume.
void refuse_own_input(const Section& table, const std::string& key, const Path& path, Section& top) {
  const auto finds_it = [&](const Setting& item) {
    const std::string pattern = Path(anchor_pattern(item.folder, item.text)).lexically_normal();
    const std::string_view folder = std::string_view(pattern).substr(0, pattern.find_last_not_of('/') + 1);
    return fnmatch(std::string(folder).c_str(), path.c_str(), FNM_PATHNAME | FNM_LEADING_DIR) == 0 ||
           pattern.starts_with(path.string() + '/');
  };
  for (const char* role : {"data", "valid", "test"}) {
    const Setting* tables = top.take(role);
    for (const Setting& dataset : tables != nullptr ? std::span(tables->items) : std::span<const Setting>()) {
      for (const char* side : {"files", "source", "target", "alignment"}) {
        const Setting* given = dataset.find(side);
        if (given == nullptr ||
            !(given->type == Setting::Type::list ? std::ranges::any_of(given->items, finds_it) : finds_it(*given)))
          continue;
        table.fail(key, fmt::format("{} is, or would become, part of the input of {}.{}.\n  Write it somewhere else.",
                                    path.string(), role, dataset.key));
      }
    }
  }
}

/// Which of a dataset's own fields a key or a column is, or SIZE_MAX.
size_t own_field_named(const Dataset& dataset, const Setting& item) {
  const bool numbered = item.type == Setting::Type::integer;
  if (dataset.format == Dataset::Format::tsv && numbered) {
    if (dataset.columns.empty()) return item.integer - 1;
    const auto found = std::ranges::find(dataset.columns, item.integer - 1);
    return found == dataset.columns.end() ? SIZE_MAX : found - dataset.columns.begin();
  }
  const auto found = std::ranges::find(dataset.keys, item.text);
  return found == dataset.keys.end() ? SIZE_MAX : found - dataset.keys.begin();
}

bool is_own_name(const Dataset& dataset, const std::string& name) {
  const size_t count = dataset.field_count();
  if (name == "text" || name == "messages") return count <= 1;
  return name == "alignment" ? count == 0 || count >= 3 : (name == "source" || name == "target") && count != 1;
}

void read_written_fields(Section& table, Job& job, WriteOptions& write) {
  Names noted;
  for (const Setting* item : table.one_or_more("fields")) {
    const bool numbered = item->type == Setting::Type::integer;
    const std::string name =
        numbered ? std::to_string(table.integer_of("fields", *item, 1, 1 << 20)) : table.text_of("fields", *item);
    if (std::ranges::count(write.choices[0], name, &LineFormat::Choice::name) > 0)
      table.fail("fields", toml_string(name) + " is there twice.");
    noted.push_back(numbered ? name : toml_string(name));
    for (size_t index = 0; index < job.data.size(); ++index) {
      Dataset& dataset = job.data[index];
      if (std::ranges::count(write.added, name) > 0) {
        write.choices[index].push_back({name});
        continue;
      }
      const size_t own = is_own_name(dataset, name) ? SIZE_MAX : own_field_named(dataset, *item);
      write.choices[index].push_back({name, own});
      if (own != SIZE_MAX || is_own_name(dataset, name)) continue;
      Setting rider = *item;
      if (name.starts_with(LineFormat::renamed_prefix)) {
        // Where the plain name is a field's key, no rider was renamed, and the input itself has this one.
        const std::string plain = name.substr(LineFormat::renamed_prefix.size());
        if (is_own_name(dataset, plain) && std::ranges::count(dataset.keys, plain) == 0) rider.text = plain;
      }
      write.choices[index].back().key = add_rider(table, "fields", rider, dataset);
      dataset.keeps_riders = true;
    }
  }
  table.note_list("fields", noted);
}

void read_dropped(Section& table, Job& job, WriteOptions& write) {
  write.dropped = read_target(table, "dropped");
  const auto lies_in = [](const Path& inner, const Path& outer) {
    return (inner.string() + '/').starts_with(outer.string() + '/');
  };
  if (lies_in(write.dropped->path, write.kept.path) || lies_in(write.kept.path, write.dropped->path))
    table.fail("dropped", "it must lie apart from write.path.");
  for (Dataset& dataset : job.data) {
    if (dataset.shuffle != Dataset::Shuffle::none)
      table.fail(
          "dropped",
          dataset.key() +
              " is shuffled, and a shuffle passes on only what is kept.\n  Clean in one job, and shuffle in the next.");
    if (std::ranges::any_of(dataset.cleaners, [](const Cleaner& cleaner) { return cleaner.stream != nullptr; }))
      table.fail("dropped", dataset.key() +
                                " has a `command`, which does not say what it drops.\n  Run that in a job of its own.");
    dataset.keeps_rejects = true;
  }
}

void read_order(Section& table, Names names, const Job& job, WriteOptions& write) {
  const Names all = names;
  if (table.has("order")) {
    names.clear();
    for (const Setting* item : table.one_or_more("order"))
      names.push_back(all[table.choice_of("order", table.text_of("order", *item), {all})]);
    if (!std::ranges::is_permutation(names, all))
      table.fail("order", "it must name each dataset once.\n  They are " + listed(all, 20) + ".");
  }
  for (std::string& name : names) {
    write.order.push_back(std::ranges::lower_bound(job.data, name, {}, &Dataset::name) - job.data.begin());
    name = toml_string(name);
  }
  table.note_list("order", names);
}

}  // namespace

void read_write(Section& top, Job& job) {
  for (const char* key : {"model", "pipe"}) {
    if (top.has(key))
      top.fail(key,
               fmt::format("a job has either [write] or [{0}], and this has both.\n  Remove one, or pass --unset {0}.",
                           key));
  }
  for (const char* key : {"stage", "modifier", "vocab", "batch", "optimizer", "train", "validate"}) {
    if (top.has(key))
      top.fail(key,
               "it does not apply to a [write], which takes each dataset whole and once.\n  Remove it. To write a mix, "
               "use `flowtrain feed`.");
  }
  top.declare(Scope::model, {"write"});
  Section table = top.table("write", {{"path", "shard_size", "fields", "dropped", "order"}});
  if (!table.has("path"))
    table.fail("path", "this key is missing.\n  Name the file to write, such as \"clean.jsonl.zst\".");
  WriteOptions& write = job.write.emplace();
  write.kept = read_target(table, "path");
  refuse_own_input(table, "path", write.kept.path, top);
  if (table.has("shard_size")) write.shard_size = table.size("shard_size", 0);
  if (table.has("shard_size") && write.shard_size < 1024) table.fail("shard_size", "it must be at least 1 KiB.");
  if (write.shard_size > 0 && write.kept.suffix.empty())
    table.fail("path",
               "the folder's name gives its shards their format, and this has none.\n  End it with such as .jsonl.zst "
               "or .txt.");
  write.choices.resize(job.data.size());
  if (job.model_node) write.added = job.model_node->added_fields();
  if (table.has("fields")) read_written_fields(table, job, write);
  if (table.has("dropped")) read_dropped(table, job, write);
  if (write.dropped) refuse_own_input(table, "dropped", write.dropped->path, top);
  read_order(table, names_in_file_order(*top.take("data")), job, write);
  const bool names_columns = write.kept.style() == LineFormat::Style::json;
  for (Dataset& dataset : job.data) {
    dataset.keeps_whole_chats = true;
    const bool has_others = dataset.format == Dataset::Format::jsonl || !dataset.columns.empty();
    if (names_columns && has_others && !table.has("fields")) dataset.all_ride = dataset.keeps_riders = true;
  }

  // `feed` and a trial take the datasets as one mix.
  job.plan.stages.front().shares.assign(job.data.size(), 1 / static_cast<double>(job.data.size()));
  job.plan.until = {Interval::parse("1 epoch")};
  Section checkpoint = top.table("checkpoint", {{"every"}});
  checkpoint.declare(Scope::ranks, {"every"});
  job.plan.save_every = checkpoint.interval("every", "1 min");
  if (job.plan.save_every.unit != Interval::Unit::seconds && job.plan.save_every.unit != Interval::Unit::records)
    checkpoint.fail("every", "a [write] has only records and time.\n  Write such as \"1 min\" or \"1e6 records\".");
}

}  // namespace flowtrain
