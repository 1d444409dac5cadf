#pragma once

// These classes say which records are kept out of the training data.

#include <map>

#include "nodes/corpus/blocks.h"
#include "nodes/corpus/hash_set.h"

namespace flowtrain {

/// The records that `hold_out` takes from a dataset: of the distinct ones, those with the lowest hashes.
class HeldOutSplit {
 public:
  struct Record {
    uint64_t number = 0;
    std::string text;
  };

  explicit HeldOutSplit(uint64_t wanted) : wanted_(wanted) {}

  /// Takes the record if its hash is among the lowest so far. Of equal records, the first to be offered stays.
  void offer(std::string_view text, uint64_t number);
  /// Whether the split has all the records that it wants, and has been offered some other record, which is left to
  /// train on.
  bool left_some() const { return left_some_; }

  /// Whether the record is one of those held out, or a copy of one.
  bool holds(std::string_view text) const {
    return !records_.empty() && TextHash::of(text) <= records_.rbegin()->first;
  }
  /// The held-out records, in the order of the files.
  std::vector<const Record*> records() const;
  size_t size() const { return records_.size(); }
  size_t bytes() const { return bytes_; }

 private:
  uint64_t wanted_;
  std::map<TextHash, Record> records_;
  size_t bytes_ = 0;
  bool left_some_ = false;
};

/// The sources and the targets of some records. A blank source or target matches nothing.
class FieldSet {
 public:
  void add(std::string_view record);
  /// Adds each run of so many words that the record's source or its target has. Returns whether there was one.
  bool add_runs(std::string_view record, size_t words);
  /// Sorts the set for `shares_a_field`. Call it after the last `add`.
  void seal();

  /// Whether the record's source is one of the sources, or its target one of the targets.
  bool shares_a_field(std::string_view record) const;
  /// Whether the record's source or its target has one of the runs of so many words.
  bool shares_a_run(std::string_view record, size_t words) const;
  size_t bytes() const {
    return hashes_.capacity() * sizeof(TextHash) + (runs_.capacity() + run_bits_.capacity()) * sizeof(uint64_t);
  }

 private:
  std::vector<TextHash> hashes_;
  std::vector<uint64_t> runs_;
  std::vector<uint64_t> run_bits_;  ///< A bit for each run's hash, which spares most searches of `runs_`.
};

/// All that the filter nodes of a job need to know of its held-out records.
struct HeldOutData {
  std::map<std::string, HeldOutSplit> splits;  ///< What `hold_out` takes, by the dataset's name.
  /// The sources and targets of every validation and test set, if any dataset excludes them.
  FieldSet fields;

  const HeldOutSplit* split_of(const std::string& dataset) const {
    const auto found = splits.find(dataset);
    return found == splits.end() ? nullptr : &found->second;
  }
  size_t bytes() const;
};

}  // namespace flowtrain
