#pragma once

// The graph of a job with a `[write]` is wired here.

#include "nodes/corpus/write/frames.h"
#include "nodes/wiring/pipeline.h"
#include "nodes/wiring/workspace.h"

namespace flowtrain {

/// Where the writing goes on from.
struct WriteStart {
  size_t datasets_done = 0;
  std::vector<FramePlace> places;  ///< One for each target. With none, the next dataset begins a file.
};

/// Wires each dataset's nodes > format > compress > write, whose body is `consume`.
std::unique_ptr<Pipeline> wire_writing(const Job& job, const Workspace& workspace, WriteStart start,
                                       const std::function<void(const graph::Inlet<Frame>&)>& consume);

}  // namespace flowtrain
