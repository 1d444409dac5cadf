#include "nodes/job/job.h"

#include <fmt/core.h>

#include "nodes/common/errors.h"
#include "nodes/common/log.h"
#include "nodes/common/text/utf8.h"
#include "nodes/corpus/source/find.h"
#include "nodes/job/tables/tables.h"
#include "nodes/store/run_folder.h"

namespace flowtrain {

const Dataset* Job::streamed() const {
  const auto found = std::ranges::find_if(data, [](const Dataset& dataset) { return !dataset.stream().empty(); });
  return found == data.end() ? nullptr : &*found;
}

int64_t Job::most_batch_tokens() const {
  int64_t most = 0;
  for (const Stage& stage : plan.stages) most = std::max(most, stage.batch_tokens.value_or(batch.tokens));
  return most;
}

std::map<std::string, Account> accounts_by_name(const Job& job, const std::vector<Account>& accounts) {
  std::map<std::string, Account> named;
  for (size_t index = 0; index < job.data.size(); ++index) {
    named[job.data[index].name] = index < accounts.size() ? accounts[index] : Account{};
  }
  return named;
}

static Job read_job(const JobSource& source, bool with_inputs, bool with_origin_shape = false) {
  Job job{.file = source.file, .has_inputs = with_inputs, .has_origin_shape = with_origin_shape};
  const Setting root = read_settings(source);
  if (root.find("step") != nullptr)
    throw UsageError(
        fmt::format("{} is a plan, and only `run`, `check` and `graph` take one.\n  Name the job of one of its steps.",
                    source.file.string()));
  Section top(root, "", {{"seed",      "output", "data",     "valid",      "test",      "vocab", "batch",   "model",
                          "optimizer", "train",  "validate", "checkpoint", "resources", "node",  "profile", "stage",
                          "modifier",  "pipe",   "clean",    "write",      "translate", "score"}},
              job.resolved);
  top.declare(Scope::model, {"vocab", "batch", "stage"});
  top.declare(Scope::nothing, {"output"});
  job.seed = top.integer("seed", 1, 0, INT64_MAX);
  job.output = top.folder(
      "output", anchor_path(std::filesystem::absolute(source.file).parent_path(), Path("runs") / source.file.stem()));
  const auto sets_output = [](const std::string& set) { return set.substr(0, set.find_first_of(" =")) == "output"; };
  if (const std::optional<Path> moved = RunFolder::moved_to(source.file, job.output);
      moved && std::ranges::none_of(source.sets, sets_output)) {
    log::info(fmt::format("this run has been copied or moved from {}, so its output is {}", job.output.string(),
                          moved->string()));
    job.output = *moved;
    job.resolved.back().value = toml_string(job.output.string());
  }
  refuse_pipe_with_model(top);
  read_model(top, job);
  read_datasets(top, job);
  if (job.data.empty())
    top.fail("data", "the job has no training data.\n  Add a table such as [data.news], with `files`.");
  read_model_node(top, job);
  if (top.has("write")) {
    read_write(top, job);
    prepare_for_chats(job, false);
  } else {
    read_pipe(top, job);
    read_batching(top, job);
    read_stages(top, job);
    read_training(top, job);
  }
  read_resources(top, job);
  return job;
}

Job parse_job(const JobSource& source) { return read_job(source, false); }

Job load_job_shape(const JobSource& source) { return read_job(source, false, true); }

Job load_job(const JobSource& source) { return read_job(source, true); }

}  // namespace flowtrain
