#pragma once

// A cleaner is a node that drops or rewrites a dataset's records. Its kinds are in cleaner_kind.h.

#include <functional>

#include <map>
#include <string>

#include "nodes/corpus/blocks.h"

namespace flowtrain {

struct RecordPorts;

/// One cleaner of one dataset, with its settings. It has either `clean` or `stream`.
struct Cleaner {
  /// Several threads call it at once. What becomes of a record must depend on that record alone.
  using Function = std::function<void(RecordBlock&)>;
  /// The body of a node with a thread of its own, which sees every block in order.
  using Stream = std::function<void(const RecordPorts&)>;

  std::string kind;  ///< The cleaner's node is named KIND:DATASET.
  Function clean;
  Stream stream;
  /// Whether it may make several records of one. They all have its number, until the wiring numbers them anew.
  bool splits = false;
  bool reads_riders = false;
  /// The size of each model that it holds in memory, by the model's path.
  std::map<std::string, uint64_t> models;
};

}  // namespace flowtrain
