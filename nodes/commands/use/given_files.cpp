#include "nodes/commands/use/given_files.h"

#include <fmt/format.h>

#include "nodes/common/errors.h"
#include "nodes/common/log.h"
#include "nodes/common/text/wording.h"
#include "nodes/corpus/tally.h"
#include "nodes/job/use.h"
#include "nodes/wiring/records.h"

namespace flowtrain {

Job load_job_of_files(JobSource changes, const std::vector<std::string>& files, GivenRecords records) {
  std::vector<std::string> quoted;
  std::ranges::transform(files, std::back_inserter(quoted), toml_string);
  std::vector<std::string> sets{fmt::format("data.input.files=[{}]", listed(quoted)), "data.input.shuffle=none"};
  if (records == GivenRecords::every_line)
    sets.insert(sets.end(), {"data.input.keep_empty=true", "data.input.on_bad_record=fail"});
  changes.sets.insert(changes.sets.begin(), sets.begin(), sets.end());
  if (records == GivenRecords::aligned_pairs) {
    const Dataset plain = load_reading_job(changes).data.at(0);
    const bool has_keys = plain.format == Dataset::Format::jsonl;
    if (!has_keys) changes.sets.emplace_back("data.input.format=tsv");
    changes.sets.emplace_back(has_keys ? R"(data.input.fields=["source", "target", "alignment"])"
                                       : "data.input.fields=[1, 2, 3]");
  }
  return load_reading_job(changes);
}

void read_given_files(const Job& job, const std::function<void(const RecordBlock&)>& visit) {
  const Dataset& dataset = job.data.at(0);
  Account account;
  read_records(job, temporary_workspace(job), dataset, "the input", [&](const RecordBlock& block) {
    account += block.account;
    visit(block);
    return size_t{0};
  });
  if (account.kept() < account.read) log::warning(fmt::format("{}: {}", dataset.key(), describe(account)));
}

void refuse_to_overwrite(std::span<const Dataset> datasets, const Path& output) {
  std::error_code absent;
  const auto is_it = [&](const Input& input) {
    return !input.stream && std::filesystem::equivalent(input.path, output, absent);
  };
  for (const Dataset& dataset : datasets) {
    if (std::ranges::any_of(dataset.sides, [&](const Side& side) { return std::ranges::any_of(side.files, is_it); }))
      throw UsageError(
          fmt::format("{} is also an input, which writing would destroy.\n  Name another file.", output.string()));
  }
}

}  // namespace flowtrain
