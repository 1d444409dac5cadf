#include <fmt/core.h>
#include <sys/stat.h>

#include "nodes/common/errors.h"
#include "nodes/common/io/address.h"
#include "nodes/corpus/parse/field_template.h"
#include "nodes/corpus/source/file_survey.h"
#include "nodes/corpus/source/find.h"
#include "nodes/corpus/source/names.h"
#include "nodes/job/tables/tables.h"

namespace flowtrain {
namespace {

/// Adds the files that one of the key's items names, and gives the item as the job runs with it.
/// With no `survey`, it looks for no file.
std::string add_files(const Section& table, const std::string& key, const Setting& item, FileSurvey* survey,
                      Side& side) {
  const std::string text = table.text_of(key, item);
  const std::string pattern = text == "-" ? text : anchor_pattern(item.folder, text);
  try {
    std::string noted = toml_string(without_credentials(pattern));
    if (survey == nullptr) return noted;
    Found found = find_inputs(pattern);
    survey->look_into(found.inputs);
    std::ranges::move(found.inputs, std::back_inserter(side.files));
    std::ranges::move(found.hidden, std::back_inserter(side.hidden));
    return noted;
  } catch (const UsageError& error) {
    table.fail(key, error.what());
  }
}

Side read_side(Section& table, const std::string& key, FileSurvey* survey) {
  Side side{.name = key == "files" ? "" : key};
  Names patterns;
  for (const Setting* item : table.one_or_more(key)) patterns.push_back(add_files(table, key, *item, survey, side));
  table.note_list(key, patterns);
  return side;
}

/// Adds the column or the key that one of the key's items names, and gives the item as the job runs with it.
std::string add_field(const Section& table, const std::string& key, const Setting& item, Dataset& dataset) {
  if (dataset.format == Dataset::Format::jsonl) {
    try {
      parse_field_template(dataset.keys.emplace_back(table.text_of(key, item)));
    } catch (const std::invalid_argument& error) {
      table.fail(key, fmt::format("in {}, {}.\n  Write a key as {{name}}, and a plain brace twice.",
                                  toml_string(dataset.keys.back()), error.what()));
    }
    return toml_string(dataset.keys.back());
  }
  return std::to_string(dataset.columns.emplace_back(table.integer_of(key, item, 1, 1 << 20) - 1) + 1);
}

/// Each is a side of its own beside `source` and `target`, and otherwise a column or a key.
void read_references(Section& table, const Job& job, Dataset& dataset) {
  if (!dataset.held_out()) table.fail("references", "a model trains on one target.\n  Remove it.");
  if (dataset.format == Dataset::Format::tsv && dataset.columns.empty()) {
    dataset.columns = {0, 1};
    dataset.may_have_prompt = false;
  }
  if (dataset.field_count() < 2 || dataset.format == Dataset::Format::parlai)
    table.fail("references",
               "they go with a source and a target, from two files, columns or keys.\n  Name those, or remove it.");
  Names noted;
  for (const Setting* item : table.one_or_more("references")) {
    ++dataset.references;
    if (dataset.format != Dataset::Format::text) {
      noted.push_back(add_field(table, "references", *item, dataset));
      continue;
    }
    FileSurvey survey;
    Side& side = dataset.sides.emplace_back(Side{.name = fmt::format("reference-{}", dataset.references)});
    noted.push_back(add_files(table, "references", *item, job.has_inputs ? &survey : nullptr, side));
  }
  table.note_list("references", noted);
}

/// Two readers would each get some of its bytes.
void refuse_repeated_streams(const Section& table, const Dataset& dataset) {
  std::set<std::pair<dev_t, ino_t>> seen;
  for (const Side& side : dataset.sides) {
    for (const Input& input : side.files) {
      struct stat status{};
      if (!input.stream || ::stat(input.path.c_str(), &status) != 0) continue;
      if (seen.emplace(status.st_dev, status.st_ino).second) continue;
      table.fail(side.name.empty() ? "files" : side.name,
                 input.file_name() + " is named twice, but can be read only once.\n  Save it to a file, or give " +
                     "both fields as the columns of one stream, with format = \"tsv\".");
    }
  }
}

void read_fields(Section& table, Dataset& dataset) {
  const bool json = dataset.format == Dataset::Format::jsonl;
  if (!table.has("fields")) {
    if (!json) return;
    dataset.keys = {"text"};
    table.note_list("fields", {toml_string("text")});
    return;
  }
  if (dataset.format == Dataset::Format::parlai) {
    table.fail("fields", "a dialogue always gives two: its history and the reply.\n  Remove it.");
  }
  if (dataset.format == Dataset::Format::text) {
    table.fail("fields", "it does not apply to plain text.\n  Set format = \"tsv\" or \"jsonl\", or remove it.");
  }
  Names fields;
  for (const Setting* item : table.one_or_more("fields")) fields.push_back(add_field(table, "fields", *item, dataset));
  table.note_list("fields", fields);
}

/// Stands in for the names of files that were not looked for. A folder or an archive may hold any format, so it gives
/// the one that the table's `fields` suit.
std::string likely_name(Section& table) {
  std::string name = name_of_file(table.one_or_more("files").front()->text);
  if (format_by_name(name) != "text") return name;
  return table.has("fields") && table.one_or_more("fields").front()->type == Setting::Type::text ? "a.jsonl" : "a.tsv";
}

/// `examples` has a name for each format that the files' names stand for.
void read_format(Section& table, const Names& examples, Dataset& dataset) {
  const std::string by_name(format_by_name(examples.empty() ? "" : examples[0]));
  if (!table.has("format")) {
    if (examples.size() > 1) {
      table.fail("files", fmt::format("by their names, {} is {} but {} is {}.\n  Narrow `files`, or set `format`.",
                                      examples[0], by_name, examples[1], format_by_name(examples[1])));
    }
    dataset.sides[0].named_format = by_name;
  }
  const size_t chosen = table.choice("format", by_name, {{"text", "tsv", "jsonl", "parlai", "parquet", "arrow"}});
  dataset.format = chosen > 3 ? Dataset::Format::jsonl : static_cast<Dataset::Format>(chosen);
  if (chosen > 3) dataset.container = chosen == 4 ? Dataset::Container::parquet : Dataset::Container::arrow;
  read_fields(table, dataset);
}

/// A record must have as many fields as the model takes, and a pair may have its alignment too. A TSV's third column
/// counts only if `fields` names it: otherwise a stray tab before a score such as 3-1 would make one.
void fit_to_model(const Section& table, Dataset& dataset, const gpu::ModelConfig& model) {
  const size_t wanted = model.has_source() ? 2 : 1;
  if (dataset.format == Dataset::Format::tsv && dataset.columns.empty()) {
    dataset.column_count = wanted;
    dataset.may_have_prompt = !model.has_source();
    return;
  }
  const size_t chosen = dataset.columns.size() + dataset.keys.size();
  const size_t given = dataset.field_count();
  if (given == wanted || given == wanted + 1) return;
  table.fail(
      chosen > 0                 ? "fields"
      : dataset.sides.size() > 1 ? "source"
                                 : "files",
      model.has_source()
          ? fmt::format("a translation model takes two fields, and this gives {}.\n  Name `source` and `target`, "
                        "or two `fields` of a file with format = \"tsv\" or \"jsonl\". A third is their alignment.",
                        given)
          : fmt::format("a language model takes a text, or a prompt and its completion, and this gives {} fields.\n  "
                        "Name fewer, or set model.kind = \"transformer\" to translate.",
                        given));
}

}  // namespace

void read_files_and_format(Section& table, const Job& job, Dataset& dataset) {
  if (table.has("files")) {
    for (const char* key : {"source", "target"}) {
      if (table.has(key)) table.fail(key, "a dataset has either `files`, or `source` and `target`.");
    }
    if (table.has("alignment")) {
      table.fail("alignment", "it goes with `source` and `target`.\n  With `files`, make it the third of `fields`.");
    }
    FileSurvey survey;
    dataset.sides.push_back(read_side(table, "files", job.has_inputs ? &survey : nullptr));
    read_format(table, job.has_inputs ? survey.examples() : Names{likely_name(table)}, dataset);
  } else if (table.has("source") || table.has("target")) {
    for (const std::string key : {"source", "target", "alignment"}) {
      if (key == "alignment" && !table.has(key)) continue;
      FileSurvey survey;
      dataset.sides.push_back(read_side(table, key, job.has_inputs ? &survey : nullptr));
    }
    if (table.has("format")) table.choice("format", "", {{"text"}});
  } else {
    table.fail("", "it names no files.\n  Give `files`, or `source` and `target`.");
  }
  if (job.model) fit_to_model(table, dataset, *job.model);
  if (table.has("references")) read_references(table, job, dataset);
  refuse_repeated_streams(table, dataset);

  if (table.has("chat")) {
    if (dataset.format != Dataset::Format::parlai ||
        (job.model && (job.model->has_source() || !job.model->traits().writes_text)))
      table.fail("chat",
                 "it applies only to format = \"parlai\", for a language model.\n  Remove it. In JSON, a field that "
                 "holds a list of turns is a chat.");
    dataset.episodes_are_chats = table.flag("chat", false);
  }
  if (table.has("special_tokens"))
    dataset.marks = table.flag("special_tokens", false) ? RecordMarks::special_tokens : RecordMarks::no_special_tokens;
  dataset.keep_empty = table.flag("keep_empty", false);
  dataset.fail_on_bad_record = table.choice("on_bad_record", "drop", {{"drop", "fail"}}) == 1;
  if (table.has("on_bad_file")) dataset.fail_on_bad_file = table.choice("on_bad_file", "", {{"fail", "read"}}) == 0;
}

}  // namespace flowtrain
