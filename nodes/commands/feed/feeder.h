#pragma once

// The feeder supplies the text that `flowtrain feed` prints, and that `[pipe]` sends to a trainer.

#include <functional>
#include <stop_token>

#include "graph/profile.h"
#include "nodes/curriculum/mixer.h"
#include "nodes/wiring/workspace.h"

namespace flowtrain {

/// Gives a job's records, mixed and modified, as tab-separated lines. A tab, CR or LF inside a field becomes a space.
/// `pipe.fields` limits the fields.
/// It ends with the last stage, or at the first `train.until` in epochs, records or time. With neither, it ends after
/// one epoch.
class Feeder {
 public:
  struct Options {
    Bookmark start;
    std::vector<Account> accounts;  ///< What an earlier process found of the datasets.
    double seconds = 0;             ///< How long an earlier process fed.
    std::stop_token interrupt;      ///< Ends a wait for records.
  };

  /// Consecutive records of one stage. There may be none.
  struct Lines {
    std::string_view text;
    size_t count = 0;
    Trail trail;
    size_t first = 0;           ///< The first line's place on the trail.
    bool begins_stage = false;  ///< The lines begin a stage that has a name, which has been logged.
    bool ends_block = false;    ///< The lines reach the trail's end.

    /// The place after so many of the lines.
    Bookmark after(size_t lines) const {
      return lines == count && ends_block && trail.end ? *trail.end : trail.at(first + lines);
    }
    uint64_t bad_alignments_after(size_t lines) const { return trail.bad_alignments_at(first + lines); }
    /// Removes the first `lines` lines.
    void skip(size_t lines);
  };

  /// Takes the next lines, on the pipe node's thread. Returns false to stop the feeder.
  using Write = std::function<bool(const Lines&)>;

  /// `job` and `workspace` must outlive the feeder. Throws UsageError if the job cannot be fed, before anything is
  /// read.
  Feeder(const Job& job, Workspace& workspace, Options options);

  /// Whether its start shows that nothing is left. An end inside an epoch shows only by running.
  bool begins_at_end() const;
  /// Makes the passes that must come first, which cannot be interrupted. Call it once, before `run`.
  void prepare();
  /// Passes the lines to `write`, and may be called only once. Returns true if it reached the end, and false if it was
  /// stopped. At the end, the pipe node calls `drain`, so that the profile counts the wait for a slow reader.
  bool run(const Write& write, const std::function<void()>& drain = [] {});

  // These counts say how far the feeder has come, even after an exception. `write` may ask for them too.
  const std::vector<Account>& accounts() const { return options_.accounts; }
  uint64_t bad_alignments() const { return bad_alignments_; }
  /// How many records have been fed, counting those before `Options::start`.
  uint64_t records() const { return records_; }
  /// The graph's profile, or none unless the graph has run.
  const std::optional<graph::Profile>& profile() const { return profile_; }

 private:
  /// Whether an epoch's length must be found by a pass of its own.
  bool counts_first() const;
  /// Passes the block's records from `first` on to `write`. Returns false if no further block is to be fed.
  bool feed(MixedBlock& block, size_t first, double seconds, const Write& write);

  const Job& job_;
  Workspace& workspace_;
  Options options_;
  // These limits say where the feeding ends.
  double most_epochs_ = INFINITY;
  uint64_t most_records_;
  double most_seconds_ = INFINITY;
  bool one_last_epoch_ = false;  ///< Whether the feeding ends after the last stage's first epoch.

  std::string text_;
  uint64_t records_;
  uint64_t bad_alignments_;

  bool ran_dry_ = false;
  bool reached_ = false;
  bool stopped_ = false;
  std::optional<graph::Profile> profile_;
};

}  // namespace flowtrain
