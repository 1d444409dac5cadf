#include "nodes/batching/batcher.h"

#include <fmt/core.h>

#include <stdexcept>

#include "nodes/common/checksum.h"
#include "nodes/common/log.h"
#include "nodes/common/wording.h"

namespace flowtrain {
namespace {

uint64_t digest_of(const gpu::TokenBatch& tokens) {
  const std::array pieces{bytes_of(tokens.source.offsets), bytes_of(tokens.source.ids), bytes_of(tokens.target.offsets),
                          bytes_of(tokens.target.ids), bytes_of(tokens.starts)};
  return checksum(pieces);
}

}  // namespace

Batcher::Batcher(const Dataset& dataset, const Options& options)
    : dataset_(dataset),
      options_(options),
      pool_(options.batch.layout == BatchOptions::Layout::blocks ? make_block_pool(options.batch, options.start.token)
                                                                 : make_sentence_pool(options.batch)),
      left_(options.most_batches),
      cursor_(options.start) {}

void Batcher::push(size_t /*input*/, TokenBlock block) {
  block_ = std::move(block);
  added_ = 0;
}

std::optional<Batch> Batcher::pull() {
  while (left_ > 0 && (deal_ || next_pool())) {
    // A resumed pool makes the batches that are done as well, to count their records.
    const bool done_before = given_ < cursor_.batches;
    Batch batch = make_batch();
    if (done_before) continue;
    --left_;
    return batch;
  }
  return std::nullopt;
}

bool Batcher::next_pool() {
  while (!pool_->full() && added_ < block_.numbers.size()) add_record();
  if (pool_->full()) {
    deal(false);
  } else if (std::exchange(block_.ends_epoch, false)) {
    deal(true);
  }
  return deal_.has_value();
}

void Batcher::add_record() {
  const BatchOptions& batch = options_.batch;
  const size_t record = added_++;
  if (batch.layout == BatchOptions::Layout::sentences) {
    const int64_t target = block_.target.length(static_cast<int64_t>(record));
    const int64_t source = block_.source.count() > 0 ? block_.source.length(static_cast<int64_t>(record)) : 0;
    const int64_t longer = std::max(source, target);
    if (options_.too_long == TooLong::drop && (longer > batch.length || target > batch.tokens)) {
      pool_->pass_over();
      return;
    }
    if (options_.too_long == TooLong::refuse && longer > batch.length) {
      const Side& side = source > target ? dataset_.sides.front() : dataset_.sides.back();
      throw std::runtime_error(fmt::format(
          "{}: {} has {} tokens, but the model learns only {} positions.\n  Raise batch.length, set model.positions = "
          "\"sinusoidal\", or remove that record.",
          dataset_.key(), side.place_of(block_.numbers[record]), longer, batch.length));
    }
  }
  pool_->add(block_, record);
}

void Batcher::deal(bool ends_epoch) {
  const Random random = Random(options_.seed, "batch").fork(cursor_.epoch).fork(cursor_.record).fork(cursor_.token);
  deal_ = pool_->deal(ends_epoch, random);
  deal_ends_epoch_ = ends_epoch;
  given_ = 0;
  records_given_ = 0;
  if (deal_->batches == 0) {
    throw std::runtime_error(fmt::format(
        "{}: no record is left: all {} are too_long for batch.length ({}) or batch.tokens.\n  Raise them, or break "
        "the text into shorter lines.",
        dataset_.key(), grouped(deal_->dropped), options_.batch.length));
  }
  if (deal_->dropped > 0 && cursor_.too_long == 0) {
    log::warning(fmt::format("{}: dropped {} of the first {} as too_long for batch.length ({}) or batch.tokens",
                             dataset_.key(), grouped(deal_->dropped),
                             counted(cursor_.record + deal_->records, "record"), options_.batch.length));
  }
}

Batch Batcher::make_batch() {
  Batch batch{.too_long = cursor_.too_long + deal_->dropped, .account = block_.account};
  pool_->fill(given_++, batch);
  batch.digest = digest_of(batch.tokens);
  records_given_ += batch.records;
  batch.records_into_epoch = cursor_.record + deal_->dropped + records_given_;
  if (given_ < deal_->batches) {
    batch.next = cursor_;
    batch.next.batches = given_;
    return batch;
  }

  batch.ends_epoch = deal_ends_epoch_;
  cursor_ = batch.ends_epoch ? Cursor{.epoch = cursor_.epoch + 1}
                             : Cursor{cursor_.epoch, cursor_.record + deal_->records, deal_->next_token};
  cursor_.too_long = batch.too_long;
  batch.next = cursor_;
  pool_->release();
  deal_.reset();
  return batch;
}

}  // namespace flowtrain
