#include "nodes/job/job.h"

#include "nodes/corpus/files.h"
#include "nodes/job/tables.h"

namespace flowtrain {

Job load_job(const JobSource& source) {
  Job job{.file = source.file};
  Section top(read_settings(source), "",
              {{"seed", "output", "data", "valid", "test", "vocab", "batch", "model", "optimizer", "train", "validate",
                "checkpoint", "resources", "node"},
               {"stage", "modifier", "pipe"}},
              job.resolved);
  job.seed = top.integer("seed", 1, 0, INT64_MAX);
  job.output = top.folder(
      "output", anchor_path(std::filesystem::absolute(source.file).parent_path(), Path("runs") / source.file.stem()));
  read_model(top, job);
  read_datasets(top, job);
  read_batching(top, job);
  read_training(top, job);
  read_resources(top, job);
  return job;
}

}  // namespace flowtrain
