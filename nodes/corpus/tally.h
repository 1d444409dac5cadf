#pragma once

// This header reports what became of a dataset's records, and checks that every pass over its files gives the same.

#include "nodes/corpus/blocks.h"
#include "nodes/corpus/dataset.h"

namespace flowtrain {

/// Puts an account in words, such as "read 9 records, kept 7, dropped 2 empty".
std::string describe(const Account& account);

/// An account's drops in the order of the nodes that make them, as far as each reason is one node's.
std::vector<Account::Dropped> funnel_of(const Dataset& dataset, const Account& account);

/// Throws unless this whole pass over the dataset's files gave what the first one in this process did.
void check_same_as_first_pass(const Dataset& dataset, const Account& pass);

/// Adds up the accounts of a dataset's blocks, for whichever node reads them last. Blocks must arrive in order.
class Tally {
 public:
  /// With `announce`, it logs the first bad records, the totals and any great loss, once. `dataset` must outlive it.
  /// With `may_be_copies`, a pass need keep nothing if other datasets have its records.
  Tally(const Dataset& dataset, bool announce, bool may_be_copies = false)
      : dataset_(dataset), announce_(announce), may_be_copies_(may_be_copies) {}

  /// Throws at the end of a pass that kept no record, or that differs from the first.
  void add(const RecordBlock& block);

  /// The account of the first pass, as far as that has come.
  const Account& account() const { return account_; }

 private:
  const Dataset& dataset_;
  bool announce_;
  bool may_be_copies_;
  Account account_;
  Account pass_;  ///< The account of the pass that is under way.
  size_t examples_ = 0;
};

}  // namespace flowtrain
