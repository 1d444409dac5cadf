#pragma once

// Where ranks divide a dataset's files, they find its duplicates together, and send each other only hashes and numbers.

#include "gpu/collective/machines.h"
#include "nodes/corpus/clean/duplicate_finder.h"

namespace flowtrain {

/// The ranks that take part in one dedup node.
struct DedupPeers {
  gpu::Machines* machines = nullptr;
  int channel = 0;
  /// The ranks that have files of the dataset, in the order of those files. Each decides on a share of the hashes.
  std::vector<int> readers;
  /// The readers, and the ranks that only give hashes of other datasets. They are in ascending order.
  std::vector<int> members;
};

/// Finds which hashes came before, on this rank or on an earlier one. Nothing is known until every rank has given all
/// of its hashes. They wait on scratch, so it takes little memory.
class SharedFinder {
 public:
  using Entry = DuplicateFinder::Entry;
  /// Stands for the number of another dataset's record. Those count as having come before all others.
  static constexpr uint64_t no_number = UINT64_MAX;

  /// `table` must be empty. The references must outlive this. `memory` is for writing to scratch.
  SharedFinder(const DedupPeers& peers, HashSet& table, const Scratch& scratch, size_t memory);

  void add(const Entry& entry);
  /// Exchanges the hashes with the other ranks, and calls `found` with the number of each of this rank's duplicates, in
  /// no order. It calls `check` now and then, which must throw once `stop` is requested.
  void settle(const std::function<void(uint64_t)>& found, const std::stop_token& stop,
              const std::function<void()>& check);

 private:
  /// A writer with a bucket for each member.
  BucketWriter make_writer() const;
  /// Sends each bucket to its member, and returns a bucket of what each member has sent.
  Buckets exchange(const Buckets& outgoing, const std::stop_token& stop, const std::function<void()>& check) const;
  /// Returns a bucket of the numbers of each member's duplicates.
  Buckets decide(const Buckets& entries, const std::function<void()>& check);

  const DedupPeers& peers_;
  HashSet& table_;
  const Scratch& scratch_;
  size_t memory_;
  std::vector<size_t> deciders_;  // Each reader's place among the members.
  BucketWriter outgoing_;
};

}  // namespace flowtrain
