#pragma once

// A job with `[pipe]` resumes from the state that is defined here, and stored as JSON.

#include "nodes/common/io/file.h"
#include "nodes/store/run_state.h"

namespace flowtrain {

/// All that feeding an outside trainer keeps between starts.
struct PipeState {
  Fingerprint fingerprint;
  Bookmark position;  ///< After the last record that the trainer took out of the pipe.
  /// A place at least `pipe.rewind` before `position`, as that key was set then, but not before `began`.
  Bookmark rewound;
  Bookmark began;  ///< Where the last start's trainer began. It can have buffered nothing earlier.
  std::vector<Account> accounts;
  uint64_t bad_alignments = 0;  ///< The count of bad alignments before `position`.
  double seconds = 0;
  bool finished = false;  ///< The trainer read to the job's end, and exited with 0.
  std::string until;      ///< `train.until` as it was when `finished` was last set.
  uint64_t metrics_bytes = 0;

  /// Whether nothing was fed, so that nothing depends on the job as it was.
  bool at_beginning() const;
  /// The first record that the next trainer gets.
  uint64_t next_record(uint64_t rewind) const;
  /// The latest of `position`, `rewound` and `began` that is not past `next_record(rewind)`.
  const Bookmark& seek_point(uint64_t rewind) const;
};

std::string to_json(const PipeState& state);
/// Throws LaterFormat if `json` is from a later version. Every error completes a sentence that begins with the file's
/// name.
PipeState parse_pipe_state(std::string json);
/// Throws if the file is damaged, or from a later version. `way_out` is a sentence on how to begin anew.
PipeState read_pipe_state(const Path& file, const std::string& way_out);

}  // namespace flowtrain
