#pragma once

// A command's workspace holds its scratch, and what it knows of the held-out records.

#include "nodes/corpus/clean/held_out.h"
#include "nodes/corpus/clean/shared_finder.h"

#include "nodes/corpus/scratch/buckets.h"
#include "nodes/corpus/scratch/scratch.h"
#include "nodes/job/job.h"
#include "nodes/vocabulary/vocabularies.h"

namespace flowtrain {

/// What the graphs of one command share. As first made, it serves a graph that is only drawn.
struct Workspace {
  Scratch scratch{Path()};
  /// Where scratch outlives the process: a hash of all that shapes the records there.
  std::optional<uint64_t> identity;
  HeldOutData held_out;
  bool knows_held_out = false;
  /// By name, the hashes of the records of each dataset that another is deduplicated against.
  std::map<std::string, std::shared_ptr<const Buckets>> record_hashes;
  Vocabularies vocabularies;  ///< What a mix counts tokens with, once `prepare_data` has them.
  /// By the name of a dedup or near_dedup node, the ranks that it works with, where it has any.
  std::map<std::string, DedupPeers> dedup_peers;
  /// The datasets that this rank does not write, but whose dedup other ranks wait for. They go by their indices.
  std::vector<size_t> served;
};

/// Makes the workspace of a command that keeps no state.
Workspace temporary_workspace(const Job& job);
Path run_scratch_folder(const Job& job);
/// Makes the workspace of `run`, whose scratch lasts until the job has finished.
Workspace run_workspace(const Job& job, const Fingerprint& fingerprint);

/// Fills in `held_out`, once. That reads the held-out sets if they are to be excluded, and the training data for
/// `hold_out` unless scratch has the result. It also reads the datasets for `record_hashes`.
void find_held_out(const Job& job, Workspace& workspace);
/// Does only the last part of `find_held_out`.
void find_record_hashes(const Job& job, Workspace& workspace);

}  // namespace flowtrain
