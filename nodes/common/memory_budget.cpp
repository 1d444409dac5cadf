#include "nodes/common/memory_budget.h"

#include <fmt/core.h>

#include <stdexcept>

#include "graph/drawing.h"

namespace flowtrain {

void MemoryLease::resize(uint64_t bytes) {
  const uint64_t used = budget_.used_ += bytes - bytes_;
  const bool grew = std::exchange(bytes_, bytes) < bytes;
  if (!grew || used <= budget_.limit_) return;
  throw std::runtime_error(
      fmt::format("{} does not fit in resources.memory ({}): it has come to {} so far, beside {} for the rest.\n"
                  "  Raise resources.memory, or {}.",
                  purpose_, graph::format_bytes(budget_.limit_), graph::format_bytes(bytes),
                  graph::format_bytes(used - bytes), way_out_));
}

}  // namespace flowtrain
