#pragma once

// These functions turn batches on the host into the passes that a model reads on its device.

#include "gpu/models/carry.h"

namespace flowtrain::gpu {

/// How many tokens a share has on its longer side.
int64_t tokens_in(const TokenBatch& batch, Share share);

/// Uploads a share of the batch as a pass, which has no targets if the share is all prompt. A stream's lanes keep their
/// state in `carry`.
Pass pass_over(Tape& tape, const ModelConfig& config, const TokenBatch& batch, Share share, Carry& carry);

/// Uploads the links of a share of the batch, which must have lists of them. The caller fills in the rest.
Alignment links_of(Tape& tape, const TokenBatch& batch, Share share);

/// ELMo's pass over sentences of these words, to which it adds their start and end. Each direction has a row for
/// each of them all, and reads the sentences in order. With a `carry` they are one sequence, and go on from the last.
Pass pass_to_embed(Tape& tape, const ModelConfig& config, const PackedTokens& sentences, const Lexicon& words,
                   Carry* carry);

/// The batch that takes the most memory, of those with `tokens` a side in sequences of up to `length`.
TokenBatch worst_batch(const ModelConfig& config, int64_t tokens, int64_t length);

}  // namespace flowtrain::gpu
