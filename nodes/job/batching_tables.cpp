#include <fmt/core.h>

#include "nodes/common/errors.h"
#include "nodes/corpus/files.h"
#include "nodes/job/tables.h"

namespace flowtrain {
namespace {

void read_vocabulary(Section& top, Job& job) {
  using Kind = VocabularyOptions::Kind;
  constexpr int64_t most_tokens = 1 << 24;
  Section vocab = top.table("vocab", {{"kind", "size", "min_count", "file"}, {"source", "target"}});
  VocabularyOptions& options = job.vocabulary;
  options.kind = static_cast<Kind>(vocab.choice("kind", "sentencepiece", {{"sentencepiece", "word", "char"}, {"bpe"}}));
  options.lossless = job.model && !job.model->has_source();
  if (vocab.has("file")) {
    options.file = vocab.path("file", {});
    try {
      if (find_files(options.file) != std::vector{options.file}) throw UsageError("it must name one file.");
    } catch (const UsageError& error) {
      vocab.fail("file", error.what());
    }
    vocab.refuse_unread("where vocab.file gives the vocabulary");
    return;
  }
  if (options.kind == Kind::sentencepiece || vocab.has("size"))
    options.size = vocab.integer("size", 8000, 3, most_tokens);
  if (options.kind != Kind::sentencepiece) options.min_count = vocab.integer("min_count", 1);
  vocab.refuse_unread("to SentencePiece");
}

void read_batch(Section& top, Job& job) {
  constexpr int64_t most_tokens = 1 << 28;  // A pool's offsets are 32 bits wide.
  Section batch = top.table(
      "batch", {{"layout", "tokens", "sequences", "length", "too_long", "pool", "micro_tokens"}, {"sortagrad"}});
  BatchOptions& options = job.batch;
  const bool language_model = job.model && !job.model->has_source();
  const bool running_text = language_model && job.data.format == Dataset::Format::text;
  options.layout = static_cast<BatchOptions::Layout>(
      batch.choice("layout", running_text ? "blocks" : "sentences", {{"sentences", "blocks"}, {"stream"}}));
  const bool blocks = options.layout == BatchOptions::Layout::blocks;
  if (blocks && job.model && !language_model) {
    batch.fail("layout", "blocks would join one pair to the next.\n  A translation model takes \"sentences\".");
  }

  options.length = batch.integer("length", options.length, 1, 1 << 20);
  if (batch.has("tokens") || !batch.has("sequences")) {
    options.tokens = batch.integer("tokens", std::max<int64_t>(4096, options.length), 1, most_tokens);
  }
  if (batch.has("sequences")) {
    options.sequences = batch.integer("sequences", 0, 1, most_tokens / (batch.has("tokens") ? 1 : options.length));
  }
  if (blocks && options.tokens < options.length) {
    batch.fail("tokens", fmt::format("{} cannot hold one block of batch.length ({}).", options.tokens, options.length));
  }
  if (!blocks) batch.choice("too_long", "drop", {{"drop"}, {"keep_start", "keep_end"}});
  options.pool = batch.integer("pool", options.pool, 1, most_tokens);
  if (batch.has("micro_tokens")) job.micro_tokens = batch.integer("micro_tokens", 0, 1, most_tokens);
  batch.refuse_unread("to blocks, which no record is too long for");
}

}  // namespace

void read_batching(Section& top, Job& job) {
  read_vocabulary(top, job);
  read_batch(top, job);
}

}  // namespace flowtrain
