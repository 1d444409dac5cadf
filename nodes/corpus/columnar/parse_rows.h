#pragma once

// The parse node of a columnar dataset makes the records that the same rows would give as lines of JSON.

#include "graph/stages.h"
#include "nodes/corpus/columnar/items.h"
#include "nodes/corpus/dataset.h"

namespace flowtrain {

/// The serial half of the node: gives rows their places in their file and in the dataset.
class RowCounter : public graph::OneToOne<TableRows> {
 public:
  void push(TableRows rows);

 private:
  uint64_t row_ = 0;
  uint64_t record_ = 0;
};

/// The parallel half: makes a record of each row, or counts why not. With `fail_on_bad_record` it throws at the first
/// row that is bad.
RecordBlock parse_rows(const Dataset& dataset, TableRows rows);

}  // namespace flowtrain
