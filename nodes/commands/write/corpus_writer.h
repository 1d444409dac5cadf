#pragma once

// The write node puts a job's frames into its targets' files, and keeps the state from which the job resumes.

#include <list>

#include "graph/ports.h"
#include "nodes/commands/write/target_writer.h"
#include "nodes/job/job.h"

namespace flowtrain {

/// Writes the corpus of one process: all of a job's, or one rank's part of it.
class CorpusWriter {
 public:
  /// `options` names the files, and the datasets in their order. `state` says how far an earlier start came.
  CorpusWriter(WriteOptions options, WriteState state, Path state_file, FileSystem& file_system);
  CorpusWriter(const CorpusWriter&) = delete;
  CorpusWriter& operator=(const CorpusWriter&) = delete;
  ~CorpusWriter() = default;

  const WriteState& state() const { return state_; }
  /// The state, with the counts of the dataset that is under way.
  WriteState progress() const;
  bool is_done() const { return state_.datasets_done == options_.order.size(); }

  /// Throws if the files are not as the state says.
  void recover() const;
  void save();
  /// The body of the write node. It saves before it returns.
  void write(const Job& job, const graph::Inlet<Frame>& frames, const std::stop_token& interrupt);
  /// Ends a job that ranks have divided. `whole` is the sum of their states, and lists their files. Those are this
  /// corpus's shards, or else its parts, which are joined. `folder` is where the paths of parts start.
  void adopt(const WriteState& whole, const Path& folder);

 private:
  void take_news(const BlockNews& news, const std::array<uint64_t, 2>& fills);

  WriteOptions options_;
  WriteState state_;
  Path state_file_;
  FileSystem& file_system_;
  std::list<TargetWriter> writers_;
  // These three are of the dataset that is being written, which a resume reads again.
  Account current_;
  uint64_t flattened_ = 0;
  uint64_t cut_ = 0;
};

/// How many records a target has been given.
uint64_t records_in(const WriteState& state, size_t target = 0);

}  // namespace flowtrain
