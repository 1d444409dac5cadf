#pragma once

// A job with a `[write]` resumes from the state that is defined here, and stored as JSON.

#include "nodes/corpus/write/frames.h"
#include "nodes/store/run_state.h"

namespace flowtrain {

/// A file that a `[write]` has made whole. It may replace only a file that still has this size and time.
struct WrittenFile {
  std::string path;  ///< It starts at the folder that holds its target, so that the two may move.
  uint64_t records = 0;
  uint64_t bytes = 0;
  int64_t modified = 0;  ///< In nanoseconds since 1970.
};

/// All that a `[write]` keeps between starts.
struct WriteState {
  /// How far one target is written.
  struct Target {
    FramePlace place;
    std::vector<WrittenFile> files;
    /// What the file after those holds so far, under its hidden name.
    uint64_t bytes = 0;
    uint64_t records = 0;
    uint64_t crc = 0;  ///< The CRC-64 of those bytes.
  };

  Fingerprint fingerprint;
  uint64_t datasets_done = 0;
  std::vector<Account> accounts;  ///< For each dataset of the job. Only those that are done have one.
  std::vector<Target> targets;
  uint64_t flattened = 0;  ///< How many records of the datasets that are done lost a line break or a tab.
  uint64_t found = 0;      ///< See `LineFormat::found`.
  double seconds = 0;
  uint64_t cut = 0;  ///< How many records of the datasets that are done a model has cut for their length.
  int ranks = 1;     ///< How many ranks have divided the job. Until it ends, each of several has a state of its own.
};

std::string to_json(const WriteState& state);
/// Its errors complete a sentence that begins with a file's name.
WriteState parse_write_state(std::string text);
/// Throws if the file is damaged, or from a later version. `way_out` is a sentence on how to begin anew.
WriteState read_write_state(const Path& file, const std::string& way_out);

}  // namespace flowtrain
