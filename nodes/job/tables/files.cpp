#include <fmt/core.h>
#include <sys/stat.h>

#include "nodes/common/errors.h"
#include "nodes/common/io/address.h"
#include "nodes/corpus/columnar/companions.h"
#include "nodes/corpus/convert/row_tag.h"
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
    keep_only_tables(pattern, found);
    survey->look_into(found.inputs, pattern);
    const size_t hidden = found.hidden.size();
    for (const Input& input : found.inputs) {
      if (is_left_by_windows(input.path, pattern)) found.hidden.push_back(input.path);
    }
    if (found.hidden.size() - hidden == found.inputs.size())
      throw UsageError(
          fmt::format("no file matches {}\n  There is only what Windows leaves, as {}.", pattern, found.hidden.back()));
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

/// Takes the files that `add_files` has also listed as hidden out of the sides.
void skip_windows_files(Dataset& dataset) {
  for (Side& side : dataset.sides) {
    const std::set<std::string> hidden(side.hidden.begin(), side.hidden.end());
    const auto is_skipped = [&](const Input& input) {
      return is_left_by_windows(input.path, "") && hidden.contains(input.path);
    };
    if (std::ranges::none_of(side.files, is_skipped)) continue;
    if (dataset.sides_with_windows_files.empty()) dataset.sides_with_windows_files = dataset.sides;
    std::erase_if(side.files, is_skipped);
  }
}

/// Adds the column or the key that one of the key's items names, and gives the item as the job runs with it.
std::string add_field(const Section& table, const std::string& key, const Setting& item, Dataset& dataset) {
  const bool is_table = dataset.container == Dataset::Container::table;
  const bool is_name = item.type == Setting::Type::text;
  if (is_table && !is_name) {
    const int64_t number = table.integer_of(key, item, 1, 1 << 20);
    dataset.keys.push_back(convert::numbered_key(number));
    return std::to_string(number);
  }
  if (is_name && (is_table || dataset.format == Dataset::Format::tsv) && !dataset.table.header &&
      (!is_table || item.text.find('{') == std::string::npos)) {
    table.fail(key, fmt::format("without a header, columns go by their numbers from 1, and this is {}.\n  If the first "
                                "row names them, set header = true.",
                                toml_string(item.text)));
  }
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
  const bool unnamed = dataset.format == Dataset::Format::jsonl && dataset.keys.empty();
  if (dataset.field_count() < 2 || unnamed || dataset.format == Dataset::Format::parlai)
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

/// Whether the dataset needs no `fields`, since each file's columns or languages show them.
bool shows_own_fields(const Dataset& dataset) {
  return dataset.container == Dataset::Container::table || dataset.container == Dataset::Container::tmx;
}

void read_fields(Section& table, Dataset& dataset) {
  const bool json = dataset.format == Dataset::Format::jsonl;
  if (!table.has("fields")) {
    if (!json || shows_own_fields(dataset)) return;
    dataset.keys = {"text"};
    table.note_list("fields", {toml_string("text")});
    return;
  }
  if (dataset.format == Dataset::Format::parlai) {
    table.fail("fields", "a dialogue always gives two: its history and the reply.\n  Remove it.");
  }
  if (dataset.format == Dataset::Format::text) {
    table.fail("fields",
               "it does not apply to plain text.\n  Set format = \"tsv\", \"csv\" or \"jsonl\", or remove it.");
  }
  Names fields;
  for (const Setting* item : table.one_or_more("fields")) fields.push_back(add_field(table, "fields", *item, dataset));
  table.note_list("fields", fields);
}

const Names table_keys{"header", "delimiter", "quoted"};

bool has_table_key(const Section& table) {
  return std::ranges::any_of(table_keys, [&](const std::string& key) { return table.has(key); });
}

char read_delimiter(Section& table) {
  const std::string text = table.text("delimiter", "");
  if (text == "\\t") return '\t';
  if (text.size() != 1 || !is_ascii(text[0]) || std::string_view("\"\r\n").find(text[0]) != std::string_view::npos)
    table.fail("delimiter",
               R"(it must be one ASCII character other than a quote or a line's end, such as ";" or "\t".)");
  return text[0];
}

/// Reads how a CSV or a TSV is saved. The keys are noted only where the job gives them.
void read_table_keys(Section& table, bool is_csv, Dataset& dataset) {
  Dataset::Table& options = dataset.table;
  options = is_csv ? Dataset::Table{.header = true, .quoted = true} : Dataset::Table{.delimiter = '\t'};
  if (table.has("header")) options.header = table.flag("header", false);
  if (table.has("delimiter")) options.delimiter = read_delimiter(table);
  if (table.has("quoted")) options.quoted = table.flag("quoted", false);
  if (!is_csv && !options.header && options.delimiter == '\t' && !options.quoted.value_or(false)) return;
  dataset.format = Dataset::Format::jsonl;
  dataset.container = Dataset::Container::table;
}

/// Stands in for the names of files that were not looked for. A folder or an archive may hold any format, so it gives
/// the one that the table's `fields` suit.
std::string likely_name(Section& table) {
  std::string name = name_of_file(table.one_or_more("files").front()->text);
  if (format_by_name(name) != "text") return name;
  if (has_table_key(table)) return "a.csv";
  return table.has("fields") && table.one_or_more("fields").front()->type == Setting::Type::text ? "a.jsonl" : "a.tsv";
}

struct NamedFormat {
  std::string_view name;
  Dataset::Format format;
  Dataset::Container container;
};

constexpr auto named_formats = std::to_array<NamedFormat>({
    {"text", Dataset::Format::text, Dataset::Container::lines},
    {"tsv", Dataset::Format::tsv, Dataset::Container::lines},
    {"csv", Dataset::Format::jsonl, Dataset::Container::table},
    {"jsonl", Dataset::Format::jsonl, Dataset::Container::lines},
    {"json", Dataset::Format::jsonl, Dataset::Container::json_array},
    {"parlai", Dataset::Format::parlai, Dataset::Container::lines},
    {"parquet", Dataset::Format::jsonl, Dataset::Container::parquet},
    {"arrow", Dataset::Format::jsonl, Dataset::Container::arrow},
    {"tmx", Dataset::Format::jsonl, Dataset::Container::tmx},
    {"sgml", Dataset::Format::text, Dataset::Container::sgml},
});

/// Returns the format that the files' names agree on. `examples` has a name for each format that they stand for.
std::string format_of_names(const Section& table, const Job& job, const Names& examples, Dataset& dataset) {
  if (examples.size() < 2) return std::string(format_by_name(examples.empty() ? "" : examples[0]));
  try {
    table.fail("files",
               fmt::format("by their names, {} is {} but {} is {}.\n  Narrow `files`, as with a pattern that ends in "
                           "*{}, or set `format`.",
                           examples[0], format_by_name(examples[0]), examples[1], format_by_name(examples[1]),
                           Path(examples[format_by_name(examples[0]) == "text" ? 1 : 0]).extension().string()));
  } catch (const UsageError& error) {
    // Only a resume will show whether the job began when all of these were text.
    if (!std::ranges::all_of(examples, was_read_as_text, format_by_name) || table.has("fields") ||
        has_table_key(table) || (job.model && job.model->has_source()))
      throw;
    dataset.objection = error.what();
  }
  return "text";
}

void read_format(Section& table, const Job& job, const Names& examples, Dataset& dataset) {
  Side& side = dataset.sides[0];
  if (!table.has("format")) side.named_format = format_of_names(table, job, examples, dataset);
  Choices choices;
  for (const NamedFormat& each : named_formats) choices.known.emplace_back(each.name);
  const NamedFormat& chosen = named_formats.at(table.choice("format", side.named_format, choices));
  dataset.format = chosen.format;
  dataset.container = chosen.container;
  if (chosen.name == "csv" || chosen.name == "tsv") {
    read_table_keys(table, chosen.name == "csv", dataset);
  } else {
    for (const std::string& key : table_keys) {
      if (!table.has(key)) continue;
      table.fail(key, fmt::format("it applies to a table, and these files are read as {}.\n  Set format = \"csv\" or "
                                  "\"tsv\", or remove it.",
                                  chosen.name));
    }
  }
  read_fields(table, dataset);
  if (dataset.container == Dataset::Container::tmx && dataset.keys.empty()) dataset.column_count = 2;
}

/// A record must have as many fields as the model takes, and a pair may have its alignment too. A TSV's third column
/// counts only if `fields` names it: otherwise a stray tab before a score such as 3-1 would make one.
void fit_to_model(const Section& table, Dataset& dataset, const gpu::ModelConfig& model) {
  const size_t wanted = model.has_source() ? 2 : 1;
  if ((dataset.format == Dataset::Format::tsv && dataset.columns.empty()) ||
      (shows_own_fields(dataset) && dataset.keys.empty())) {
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
                        "or two `fields` of a file that has columns or keys, such as TSV, JSONL or Parquet. A third is "
                        "their alignment.",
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
    const bool asks_survey = job.has_inputs && !table.has("format");
    read_format(table, job, asks_survey ? survey.examples() : Names{likely_name(table)}, dataset);
  } else if (table.has("source") || table.has("target")) {
    for (const std::string key : {"source", "target", "alignment"}) {
      if (key == "alignment" && !table.has(key)) continue;
      FileSurvey survey;
      dataset.sides.push_back(read_side(table, key, job.has_inputs ? &survey : nullptr));
    }
    if (table.has("format")) {
      if (table.choice("format", "", {{"text", "sgml"}}) == 1) dataset.container = Dataset::Container::sgml;
      dataset.names_containers = false;
    }
  } else {
    table.fail("", "it names no files.\n  Give `files`, or `source` and `target`.");
  }
  if (job.model) fit_to_model(table, dataset, *job.model);
  if (table.has("references")) read_references(table, job, dataset);
  skip_windows_files(dataset);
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
