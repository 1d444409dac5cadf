#pragma once

#include <functional>

#include "nodes/corpus/blocks.h"
#include "nodes/corpus/chunk.h"
#include "nodes/corpus/dataset.h"

namespace flowtrain {

/// Reads the side's files once for each epoch, until `send` gives false. Only a file's last chunk is shorter than
/// `chunk_bytes`. It blocks, so it needs a thread of its own.
void read_side(const Side& side, Epochs epochs, size_t chunk_bytes, const std::function<bool(Chunk)>& send);

}  // namespace flowtrain
