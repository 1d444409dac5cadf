#include "nodes/job/tables.h"

namespace flowtrain {
namespace {

const Choices dataset_keys{
    {"files", "source", "target", "format", "fields", "keep_empty", "dedup", "shuffle", "on_bad_record"},
    {"alignment", "hold_out", "filter", "exclude_held_out", "window"},
};

Dataset read_dataset(Section& table, const std::string& role, const Job& job) {
  Dataset dataset{.role = role, .name = table.last_name()};
  read_files_and_format(table, job, dataset);
  dataset.dedup = table.flag("dedup", false);
  if (!dataset.held_out()) {
    dataset.shuffle =
        static_cast<Dataset::Shuffle>(table.choice("shuffle", "global", {{"global", "none"}, {"window"}}));
  } else if (table.has("shuffle")) {
    table.choice("shuffle", "", {{"none"}});
  }
  table.refuse_unread("to `source` and `target`");
  return dataset;
}

}  // namespace

void read_datasets(Section& top, Job& job) {
  std::vector<Section> data = top.tables("data", dataset_keys);
  if (data.empty()) top.fail("data", "the job has no training data.\n  Add a table such as [data.news], with `files`.");
  if (data.size() > 1) {
    data[1].fail("", "this version of flowtrain takes one [data] table.\n  List all the files in one.");
  }
  job.data = read_dataset(data[0], "data", job);
  for (const char* role : {"valid", "test"}) {
    for (Section& table : top.tables(role, dataset_keys)) job.held_out.push_back(read_dataset(table, role, job));
  }
}

}  // namespace flowtrain
