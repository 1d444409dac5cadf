#pragma once

// These classes write checkpoints safely, read them back against their checksums, and remove old ones.

#include <optional>

#include "gpu/host_tensor.h"
#include "nodes/common/io/file_system.h"
#include "nodes/common/io/side_output.h"
#include "nodes/store/run_state.h"
#include "nodes/vocabulary/vocabularies.h"

namespace flowtrain {

class DamagedCheckpoint : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// One whole checkpoint on disk. Whatever it reads is checked against its checksum, and throws DamagedCheckpoint.
class Checkpoint {
 public:
  explicit Checkpoint(Path folder);

  const StoredState& state() const { return state_; }
  const Path& folder() const { return folder_; }
  /// Checks every file, after which no read checks one again.
  void verify();
  /// Checks the weights' file, and keeps it open for as long as the tensors last.
  std::vector<gpu::LazyTensor> weights() const;
  gpu::LazySnapshot snapshot() const;
  Vocabularies vocabularies(std::span<const VocabularyOptions> options) const;

 private:
  void check(const std::string& name) const;
  std::vector<gpu::LazyTensor> tensors(const std::string& name) const;
  [[noreturn]] void fail(const std::string& name, const std::string& cause) const;

  Path folder_;
  StoredState state_;
  bool verified_ = false;
};

/// Writes a checkpoint under a hidden name, syncs it, and renames it to `folder`, which must be absent or empty.
/// `files` are the vocabularies' and any others, by name. If it fails, it removes what it has written.
void write_checkpoint(FileSystem& file_system, const Path& folder, const RunState& state,
                      const gpu::LazySnapshot& snapshot, const std::map<std::string, std::string>& files);

/// A run's `checkpoints/` folder. However a save is cut short, every `step-N` in it is whole.
class Checkpoints {
 public:
  /// Keeps the newest `keep` checkpoints, the best, and the last before a cool-down. `file_system` must outlive it.
  Checkpoints(FileSystem& file_system, Path folder, int64_t keep)
      : file_system_(file_system), folder_(std::move(folder)), keep_(keep) {}

  /// The newest checkpoint that is whole. It warns of each later one, and adds its step to `damaged`. Throws if all are
  /// damaged.
  std::optional<Checkpoint> newest_whole(std::vector<int64_t>& damaged) const;
  /// The newest checkpoint whose state can be read. It says nothing of the others, and checks no other file.
  std::optional<Checkpoint> newest_readable() const;
  /// Keeps the checkpoint of `step` under a name that no run reads, which begins with `fault`: "damaged" or "diverged".
  void set_aside(int64_t step, const std::string& fault);
  /// Throws unless the disk has room for the next checkpoint, of `bytes` bytes. Warns if it has none for all that will
  /// be kept.
  void require_room(uint64_t bytes) const;
  /// The steps that have a checkpoint, from the lowest up.
  std::vector<int64_t> steps() const;
  Path path_of(int64_t step) const { return folder_ / ("step-" + std::to_string(step)); }

  /// Writes the checkpoint of the state's step. Throws, and leaves nothing, if a value is not finite.
  void save(const RunState& state, const gpu::LazySnapshot& snapshot, const Vocabularies& vocabularies);
  /// Replaces the run's state in the checkpoint of the state's step, which must already be saved, and then calls
  /// `tidy`.
  void replace_state(const RunState& state);
  /// Points `last` and `best` as the newest checkpoint's state says, and removes what is old or half written. Neither
  /// is worth a run, so a failure is a warning.
  void tidy(const RunState& state);

 private:
  std::vector<std::string> names() const;

  FileSystem& file_system_;
  Path folder_;
  int64_t keep_;
  SideOutput links_{"the links `best` and `last`, which no command needs"};
  SideOutput pruning_{"removing old checkpoints"};
};

}  // namespace flowtrain
