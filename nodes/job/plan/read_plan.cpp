// A plan's file becomes a `Plan` here.

#include <fmt/format.h>

#include <algorithm>

#include "nodes/common/errors.h"
#include "nodes/corpus/source/find.h"
#include "nodes/formats/hugging_face/cache.h"
#include "nodes/job/job.h"
#include "nodes/job/plan/plan.h"

namespace flowtrain {
namespace {

/// The value in TOML, on one line. A table's keys are in the order of their names, unless their order matters.
std::string inline_toml(const Setting& value) {
  using Type = Setting::Type;
  if (value.type == Type::boolean) return value.boolean ? "true" : "false";
  if (value.type == Type::integer) return std::to_string(value.integer);
  if (value.type == Type::real) return fmt::format("{}", value.real);
  if (value.type == Type::text) return toml_string(value.text);
  Names items;
  for (const Setting& item : value.items)
    items.push_back((value.type == Type::table ? toml_string(item.key) + " = " : "") + inline_toml(item));
  if (value.type == Type::list) return fmt::format("[{}]", fmt::join(items, ", "));
  if (value.key != "data") std::ranges::sort(items);
  return fmt::format("{{{}}}", fmt::join(items, ", "));
}

/// Appends KEY=VALUE for each value in the table, and in the tables inside it.
void add_assignments(const Setting& table, const std::string& prefix, Names& sets) {
  for (const Setting& item : table.items) {
    if (item.type == Setting::Type::table) {
      add_assignments(item, prefix + item.key + ".", sets);
    } else {
      sets.push_back(prefix + item.key + "=" + inline_toml(item));
    }
  }
}

Names texts_under(Section& table, const std::string& key) {
  Names texts;
  if (!table.has(key) || (table.take(key)->type == Setting::Type::list && table.take(key)->items.empty())) return texts;
  for (const Setting* item : table.one_or_more(key)) texts.push_back(table.text_of(key, *item));
  return texts;
}

std::string normal_pattern(const std::string& pattern) {
  return pattern.starts_with('/') ? Path(pattern).lexically_normal().string() : pattern;
}

Path normal_output(const Path& path) {
  const Path normal = path.lexically_normal();
  return normal.has_filename() ? normal : normal.parent_path();
}

/// Takes the inputs from the keys that the job runs with, in which every path is absolute.
void add_job_inputs(const Job& job, Step& step) {
  static const Names file_keys{"files",      "source", "target",        "alignment",
                               "references", "file",   "chat_template", "shortlist"};
  for (const ResolvedKey& key : job.resolved) {
    if (key.table.empty() || key.table == "write" || key.table == "resources" || key.table == "profile") continue;
    if (!key.value.starts_with('"') && !key.value.starts_with("[\"")) continue;
    const Setting value = make_settings({{"value", key.value}}, step.place).items.at(0);
    for (const Setting& item : value.type == Setting::Type::list ? value.items : std::vector{value}) {
      const std::string text = item.text.starts_with("spm:/") ? item.text.substr(4) : item.text;
      std::error_code ignored;
      const bool names_file =
          text.starts_with('/') && (std::ranges::count(file_keys, key.key) > 0 || key.key.starts_with("spm_vocab") ||
                                    std::filesystem::is_regular_file(text, ignored));
      const bool names_model = key.key == "from" || key.key == "branch_from";
      if (names_model || names_file) step.inputs.push_back({normal_pattern(text), names_model});
    }
  }
}

void note_job_settings(Step& step) {
  Setting root = read_settings(step.job);
  std::erase_if(root.items, [](const Setting& table) {
    return table.key == "resources" || table.key == "node" || table.key == "profile" || table.key == "checkpoint";
  });
  for (Setting& table : root.items) {
    if (table.key != "train") continue;
    if (const Setting* until = table.find("until")) step.until = inline_toml(*until);
    std::erase_if(table.items, [](const Setting& item) { return item.key == "until" || item.key == "log_every"; });
  }
  std::erase_if(root.items, [](const Setting& table) { return table.key == "train" && table.items.empty(); });
  step.settings = inline_toml(root);
}

void read_job_step(Section& table, const JobSource& changes, const Plan& plan, Step& step) {
  step.job.file = plan.shown(table.path("job", {}).lexically_normal());
  if (const Setting* sets = table.take("set")) {
    if (sets->type != Setting::Type::table)
      table.fail("set", R"(it must be a table, such as { "translate.beam" = 8 }.)");
    add_assignments(*sets, "", step.job.sets);
  }
  step.job.unsets = texts_under(table, "unset");
  step.job.sets.insert(step.job.sets.end(), changes.sets.begin(), changes.sets.end());
  step.job.unsets.insert(step.job.unsets.end(), changes.unsets.begin(), changes.unsets.end());
  Job job;
  try {
    job = parse_job(step.job);
  } catch (const UsageError& error) {
    table.fail("job", error.what());
  }
  add_job_inputs(job, step);
  note_job_settings(step);
  step.run_folder = normal_output(job.output);
  step.model = job.model;
  step.timeout = job.devices.timeout;
  step.pipes = job.pipe.has_value();
  step.translates = job.model_node && job.model_node->translates;
  if (!job.write) step.outputs = {step.run_folder};
  for (const WriteOptions::Target& target : job.write ? job.write->targets() : std::vector<WriteOptions::Target>())
    step.outputs.push_back(normal_output(target.path));
}

void read_command_step(Section& table, const Plan& plan, Step& step) {
  step.kind = Step::Kind::command;
  if (table.take("command")->type != Setting::Type::list || table.take("command")->items.empty())
    table.fail("command", R"(it must be a list of words, such as ["./align.sh", "corpus.tsv"]. No shell reads it.)");
  step.command = texts_under(table, "command");
  step.settings = inline_toml(*table.take("command"));
  // A script of the plan's own is an input, and an installed program is not.
  if (step.command[0].find('/') != std::string::npos && !step.command[0].starts_with('/'))
    step.inputs.push_back({normal_pattern(anchor_path(plan.folder, step.command[0]))});
}

void read_export_step(Section& parent, const Plan& plan, Step& step) {
  step.kind = Step::Kind::exported;
  Section table = parent.table("export", {{"from", "to", "path", "dtype", "shortlist"}});
  for (const char* key : {"from", "to", "path"}) {
    if (!table.has(key))
      table.fail(key, R"(this key is missing. Write { from = "runs/student", to = "marian", path = "model" }.)");
  }
  Step::Export& exported = step.exported;
  exported.from = table.text("from", "");
  if (!hugging_face::names_cached_model(exported.from)) exported.from = normal_output(table.path("from", {}));
  exported.to = table.text("to", "");
  exported.dtype = table.text("dtype", exported.dtype);
  exported.path = normal_output(table.folder("path", {}));
  step.inputs.push_back({exported.from, true});
  for (const std::string& text : texts_under(table, "shortlist")) {
    exported.shortlist.push_back(normal_pattern(anchor_pattern(plan.folder, text)));
    step.inputs.push_back({exported.shortlist.back()});
  }
  step.outputs = {exported.path};
  step.settings = inline_toml(*parent.take("export"));
}

void read_declared_files(Section& table, const Plan& plan, Step& step) {
  for (const std::string& text : texts_under(table, "inputs"))
    step.inputs.push_back({normal_pattern(anchor_pattern(plan.folder, text))});
  for (const std::string& text : texts_under(table, "outputs")) {
    const Path& output = step.outputs.emplace_back(normal_output(anchor_path(plan.folder, text)));
    if ((plan.folder / "").string().starts_with((output / "").string()))
      table.fail("outputs", toml_string(text) + " holds the plan itself.\n  Name the files that the step writes.");
  }
}

void refuse_clashes(const Section& table, const Plan& plan, const Step& step) {
  for (const Step& earlier : plan.steps) {
    if (earlier.name == step.name) table.fail("name", "an earlier step has this name.\n  Rename one.");
    if (!step.run_folder.empty() && earlier.run_folder == step.run_folder)
      table.fail(
          "job",
          fmt::format(
              "step {} has the output folder {} too.\n  Give this one its own, as set = {{ output = \"runs/{}\" }}.",
              earlier.name, plan.shown(step.run_folder), step.name));
    for (const Path& output : step.outputs) {
      if (std::ranges::count(earlier.outputs, output) > 0)
        table.fail("", fmt::format("step {} writes {} too.\n  Name another path in one of them.", earlier.name,
                                   plan.shown(output)));
    }
    if (earlier.reads_from(step))
      table.fail("",
                 fmt::format(
                     "the earlier step {} reads what this one writes.\n  Put this step first, or write somewhere else.",
                     earlier.name));
  }
  if (step.kind == Step::Kind::command && step.reads_from(step))
    table.fail("outputs",
               "one of them is also an input, so the step could not be run again.\n  Write to another file.");
}

}  // namespace

Plan enter_plan(const JobSource& source) {
  for (const Names* changes : {&source.sets, &source.unsets}) {
    for (const std::string& change : *changes) {
      if (change.starts_with("resources.")) continue;
      throw UsageError(
          fmt::format("{}: on a plan, the command line can change only `resources`, for every job.\n  Put other keys "
                      "in a step's `set`.",
                      change));
    }
  }
  Plan plan{.file = source.file,
            .folder = std::filesystem::canonical(std::filesystem::absolute(source.file).parent_path())};
  Setting root = read_settings({.file = source.file, .content = source.content});
  std::filesystem::current_path(plan.folder);
  const auto anchor = [&](const auto& self, Setting& value) -> void {
    value.folder = plan.folder;
    for (Setting& item : value.items) self(self, item);
  };
  anchor(anchor, root);
  std::vector<ResolvedKey> noted;
  Section top(root, "", {{"step", "output"}}, noted);
  plan.output = top.folder("output", plan.folder / "runs" / source.file.stem());
  for (Section& table : top.list("step", {{"name", "job", "set", "unset", "command", "inputs", "outputs", "export"}})) {
    if (!table.has("name")) table.fail("name", "this key is missing.\n  Name the step, such as \"teacher\".");
    Step step{.name = table.text("name", ""), .place = table.take("name")->place};
    if (step.name != table.last_name())
      table.fail("name", "it cannot name a step.\n  Use ASCII letters, digits, _ and -.");
    if (std::ranges::count_if(std::array{"job", "command", "export"},
                              [&](const char* key) { return table.has(key); }) != 1)
      table.fail("", "a step has exactly one of `job`, `command` and `export`.");
    if (table.has("job")) read_job_step(table, source, plan, step);
    if (table.has("command")) read_command_step(table, plan, step);
    if (table.has("export")) read_export_step(table, plan, step);
    read_declared_files(table, plan, step);
    table.refuse_unread("to a step with no `job`");
    refuse_clashes(table, plan, step);
    plan.steps.push_back(std::move(step));
  }
  if (plan.steps.empty()) top.fail("step", "the plan has no step.\n  Add a [[step]] table.");
  return plan;
}

}  // namespace flowtrain
