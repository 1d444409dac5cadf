#pragma once

// A dataset's keys are matched here with the columns of one of its files.

#include "nodes/corpus/columnar/plugin.h"
#include "nodes/corpus/dataset.h"

namespace flowtrain {

/// Chooses the cells of each row: the fields as texts where all are plain strings, and otherwise as one object; and
/// then an object of the riders, if the file has any. Throws LateUsageError, which lists the columns, where a field has
/// none or one that cannot give text. A rider with no column only gets a warning.
columnar::Selection select_columns(const Dataset& dataset, const columnar::Table& table, const std::string& file);

}  // namespace flowtrain
