#pragma once

// Files that a command line names are read here as a dataset's are, so they may be compressed, archived or remote.

#include <functional>

#include "nodes/job/job.h"

namespace flowtrain {

enum class GivenRecords : std::uint8_t {
  every_line,     ///< None is dropped, so that results line up with the files.
  aligned_pairs,  ///< Each has a source, a target and their links.
};

/// A job whose one dataset is `data.input`, of these files. `changes` may set its other keys. Throws UsageError.
Job load_job_of_files(JobSource changes, const std::vector<std::string>& files, GivenRecords records);
/// Calls `visit` with the job's records, in their order.
void read_given_files(const Job& job, const std::function<void(const RecordBlock&)>& visit);

/// Throws UsageError if `output` is one of the datasets' files.
void refuse_to_overwrite(std::span<const Dataset> datasets, const Path& output);

}  // namespace flowtrain
