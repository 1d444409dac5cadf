// A held-out set's `choices` and `answer` are read here.

#include "nodes/job/tables/tables.h"

namespace flowtrain {

void read_choices(Section& table, const Job& job, Dataset& dataset) {
  if (!table.has("choices") && !table.has("answer")) return;
  const char* given = table.has("choices") ? "choices" : "answer";
  if (!dataset.held_out()) table.fail(given, "multiple choice is for [valid] and [test] tables.\n  Remove it.");
  if (job.model && (job.model->has_source() || !job.model->traits().writes_text))
    table.fail(given, "multiple choice needs a language model that reads from left to right.\n  Remove it.");
  if (!table.has("choices") || !table.has("answer"))
    table.fail(given, R"(it needs both keys, such as choices = "endings" and answer = "label".)");
  if (dataset.field_count() != 1)
    table.fail("fields", R"(with `choices`, it names the one field that is the context, such as ["question"].)");
  const auto add = [&](const char* key, const Setting& item, Names& noted) {
    std::string name = add_rider(table, key, item, dataset);
    noted.push_back(item.type == Setting::Type::integer ? name : toml_string(name));
    return name;
  };
  Names choices;
  Names answer;
  for (const Setting* item : table.one_or_more("choices"))
    dataset.choice_keys.choices.push_back(add("choices", *item, choices));
  dataset.choice_keys.answer = add("answer", *table.take("answer"), answer);
  table.note_list("choices", choices);
  table.note("answer", answer[0]);
  dataset.keeps_riders = true;
}

}  // namespace flowtrain
