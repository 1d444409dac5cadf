#pragma once

// These checks refuse a job that cannot be carried out, most of them before anything is read. Each refusal is a
// UsageError.

#include "nodes/job/job.h"

namespace flowtrain {

/// Returns the error message for a job whose `purpose` would read a FIFO or standard input twice.
std::string second_pass_message(const std::string& purpose, const std::string& stream, const std::string& way_out);

/// Throws if a dataset is a stream that is sure to be read again: by the job's epochs or, with `counts_first`, after a
/// pass that counts an epoch.
void refuse_second_pass(const Job& job, bool counts_first);

/// Throws if training is sure to read a stream twice: for its epochs, to count an epoch, or to learn a vocabulary. Also
/// throws if the files' sizes show that there is too little memory to learn a vocabulary.
void refuse_impossible_training(const Job& job);

/// Throws the error for a stream that has ended before `train.until`.
[[noreturn]] void throw_stream_ended(const Job& job, const std::string& when);

}  // namespace flowtrain
