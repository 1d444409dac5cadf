#include <fmt/core.h>

#include "nodes/job/tables/tables.h"

namespace flowtrain {
namespace {

void read_command(Section& table, PipeOptions& pipe) {
  const std::vector<const Setting*> words = table.one_or_more("command");
  if (table.take("command")->type != Setting::Type::list) {
    table.fail("command", "it must be a list, as no shell divides it.\n  Write it as [\"marian\", \"--tsv\"].");
  }
  Names quoted;
  for (const Setting* word : words) {
    const bool empty_argument = word != words.front() && word->type == Setting::Type::text && word->text.empty();
    quoted.push_back(toml_string(pipe.command.emplace_back(empty_argument ? "" : table.text_of("command", *word))));
  }
  table.note_list("command", quoted);
}

}  // namespace

void refuse_pipe_with_model(const Section& top) {
  if (!top.has("pipe") || !top.has("model")) return;
  top.fail("pipe", "a job has either [pipe] or [model], and this has both.\n  Remove one, or pass --unset model.");
}

void read_pipe(Section& top, Job& job) {
  if (!top.has("pipe")) return;
  Section table = top.table("pipe", {{"command", "fields", "rewind", "grace"}});
  table.declare(Scope::nothing, {"command", "fields", "rewind", "grace"});
  PipeOptions& pipe = job.pipe.emplace();
  read_command(table, pipe);
  if (table.has("fields")) pipe.fields = table.integer("fields", 0);
  for (const Dataset& dataset : job.data) {
    if (dataset.field_count() == 0 || dataset.field_count() >= pipe.fields) continue;
    table.fail("fields", fmt::format("it is {}, but {} has only {}.\n  Lower it, or give that dataset the rest.",
                                     pipe.fields, dataset.key(), dataset.field_count()));
  }

  if (const Setting* rewind = table.take("rewind"); rewind != nullptr && rewind->type == Setting::Type::text) {
    const Interval interval = table.interval("rewind", "", true);
    if (interval.unit != Interval::Unit::records) table.fail("rewind", "it must be in records, as \"1e6 records\".");
    pipe.rewind = static_cast<uint64_t>(interval.amount);
  } else {
    pipe.rewind = table.integer("rewind", 0, 0, INT64_MAX);
  }
  const Interval grace = table.interval("grace", "30 s", true);
  if (grace.unit != Interval::Unit::seconds) table.fail("grace", "it must be a time, as \"30 s\".");
  pipe.grace = grace.amount;
}

void check_piped_interval(const Section& table, const std::string& key, const Job& job, const Interval& interval) {
  if (!job.pipe || (interval.unit != Interval::Unit::steps && interval.unit != Interval::Unit::tokens)) return;
  table.fail(key,
             fmt::format("{} can never be reached, as only the [pipe]'s trainer knows its steps and tokens.\n  Give "
                         "it in records, epochs or time.",
                         toml_string(interval.to_string())));
}

}  // namespace flowtrain
