#pragma once

// These functions open a file of each layout, as Plugin::open does.

#include "nodes/corpus/columnar/plugin.h"

namespace flowtrain::columnar {

std::unique_ptr<Table> open_parquet(const StoredFile& file);
std::unique_ptr<Table> open_ipc(const StoredFile& file, Layout layout);

}  // namespace flowtrain::columnar
