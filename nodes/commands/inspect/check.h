#pragma once

// `flowtrain check` tries a job out before it is run, and estimates its memory, scratch and time.

#include "nodes/batching/survey.h"
#include "nodes/commands/train/model_memory.h"
#include "nodes/job/job.h"
#include "nodes/store/report.h"

namespace flowtrain {

/// What `flowtrain check` finds.
struct Findings {
  struct Memory {
    uint64_t least = 0;            ///< The budget below which the job is refused.
    uint64_t without_scratch = 0;  ///< About the budget in which shuffle and dedup stay in memory.
  };

  struct Room {
    Path folder;
    uint64_t needed = 0;
    uint64_t free = 0;
  };

  /// Estimates for the whole job's training, going by the mean lengths.
  struct Training {
    double steps_an_epoch = 0;      ///< The steps in an epoch of the first stage.
    std::optional<double> steps;    ///< None if the job has no end, or only a time and the device could not be timed.
    std::optional<double> seconds;  ///< None if `steps` is none, or if the device could not be timed.
    std::string device;             ///< What was timed, or why nothing was.
    double tokens_per_s = 0;
    std::vector<StageReport> stages;  ///< Those that the run reaches.
  };

  std::vector<Survey> data;  ///< A survey of each training dataset, in the job's order.
  std::vector<Survey> held_out;
  double pass_seconds = 0;  ///< The time to read, clean and tokenize the training data once.
  Memory memory;
  std::optional<ModelMemory> model_memory;  ///< None in a job with no model, or whose GPU is not here.
  /// By the key of each training dataset that has chats, its first one, in parts that are in turn not scored and
  /// scored.
  std::map<std::string, std::vector<std::string>> examples;
  Room scratch;
  std::optional<Training> training;  ///< None in a job with no model.
};

/// Reads all of the job's data, and times a few steps of a model that it throws away. It leaves nothing on disk, and
/// throws and warns as `run` would on that data. If the output folder has a run, it checks the resume of that.
Findings check_job(Job job);

std::string to_text(const Job& job, const Findings& findings);
std::string to_json(const Job& job, const Findings& findings);

/// Plans the model's memory on so many GPUs of this size, for a job from `load_job_shape`.
ModelMemory plan_job(const Job& job, int64_t devices, int64_t device_bytes);
std::string to_text(const ModelMemory& memory);
std::string to_json(const ModelMemory& memory);

}  // namespace flowtrain
