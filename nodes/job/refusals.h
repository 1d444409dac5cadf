#pragma once

// What a command finds impossible before it reads anything. Each throws UsageError.

#include "nodes/job/job.h"

namespace flowtrain {

/// Of a job whose `purpose` would read a FIFO or standard input twice.
std::string second_pass_message(const std::string& purpose, const std::string& stream, const std::string& way_out);

/// If a dataset is a stream, and the job's epochs, or counting one first, are sure to read it again.
void refuse_second_pass(const Job& job, bool counts_first);

/// The same for the job's training, which may also have a vocabulary to learn. Then there must be memory for that.
void refuse_impossible_training(const Job& job);

/// For a stream that has ended before `train.until`.
[[noreturn]] void throw_stream_ended(const Job& job, const std::string& when);

}  // namespace flowtrain
