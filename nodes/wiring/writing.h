#pragma once

// The graph of a job with a `[write]` is wired here.

#include "nodes/corpus/write/frames.h"
#include "nodes/inference/model_node/gather.h"
#include "nodes/wiring/pipeline.h"
#include "nodes/wiring/workspace.h"

namespace flowtrain {

/// Where the writing goes on from.
struct WriteStart {
  size_t datasets_done = 0;
  std::vector<FramePlace> places;  ///< One for each target. With none, the next dataset begins a file.
  std::stop_token interrupt;       ///< It ends the nodes that only serve other ranks.
};

/// The work of a `[translate]` or a `[score]`. It may throw gpu::Interrupted once its token is requested.
using ModelWork = std::function<DatasetBlock(Portion, const std::stop_token&)>;

/// Wires each dataset's nodes > gather > the job's model node, whose results are thrown away.
std::unique_ptr<Pipeline> wire_model_pass(const Job& job, const Workspace& workspace, const ModelWork& work);

/// Wires each dataset's nodes > format > compress > write, whose body is `consume`. A job with a model node has gather
/// and that node before format.
std::unique_ptr<Pipeline> wire_writing(const Job& job, const Workspace& workspace, WriteStart start,
                                       const std::function<void(const graph::Inlet<Frame>&)>& consume,
                                       const ModelWork& work = {});

}  // namespace flowtrain
