#include "nodes/batching/batcher.h"

#include <fmt/core.h>

#include <stdexcept>

#include "nodes/common/io/checksum.h"
#include "nodes/common/log.h"
#include "nodes/common/text/wording.h"
#include "nodes/corpus/convert/converted_text.h"

namespace flowtrain {
namespace {

uint64_t digest_of(const gpu::TokenBatch& tokens) {
  const std::array pieces{bytes_of(tokens.source.offsets), bytes_of(tokens.source.ids), bytes_of(tokens.target.offsets),
                          bytes_of(tokens.target.ids),     bytes_of(tokens.starts),     bytes_of(tokens.unscored)};
  const std::array sum{checksum(pieces)};
  if (tokens.links.count() > 0)
    return checksum(std::array{bytes_of(sum), bytes_of(tokens.links.offsets), bytes_of(tokens.links.ids)});
  if (tokens.words.tokens.empty() && tokens.scored.empty()) return sum[0];
  if (tokens.words.tokens.empty()) return checksum(std::array{bytes_of(sum), bytes_of(tokens.scored)});
  const gpu::Lexicon& words = tokens.words;
  return checksum(std::array{bytes_of(sum), bytes_of(tokens.mirror.ids), bytes_of(words.spellings.ids),
                             bytes_of(words.spellings.offsets), bytes_of(words.tokens)});
}

/// At most `most` of the tokens, the end token among them. The result may lie in `room`.
std::span<const int32_t> cut(std::span<const int32_t> tokens, int64_t most, BatchOptions::TooLong how,
                             std::vector<int32_t>& room) {
  if (std::ssize(tokens) <= most) return tokens;
  if (how == BatchOptions::TooLong::keep_end) return tokens.last(most);
  room.assign(tokens.begin(), tokens.begin() + most);
  room.back() = tokens.back();
  return room;
}

}  // namespace

Batcher::Batcher(std::span<const Dataset> datasets, const Options& options)
    : dataset_(datasets.front()),
      name_(datasets.size() == 1 ? dataset_.key() : "the mix"),
      options_(options),
      left_(options.most_batches),
      datasets_(datasets),
      judge_(name_, options.advice),
      fresh_(options.start == Cursor{}),
      cursor_(options.start) {
  if (!dataset_.held_out()) use_counter_.emplace(datasets.size());
}

void Batcher::push(size_t /*input*/, TokenBlock block) {
  if (!pool_ || block.trail.start.stage != stage_) {
    stage_ = block.trail.start.stage;
    if (stage_ != cursor_.bookmark.stage) cursor_.stage_steps = 0;
    judged_mix_ = false;
    BatchOptions& batch = options_.batch;
    if (stage_ < options_.stage_tokens.size()) batch.tokens = options_.stage_tokens[stage_];
    pool_ = make_pool(cursor_.token);
  }
  const uint64_t before = marks_.empty() ? cursor_.record : marks_.back().end;
  marks_.push_back({before + block.numbers.size(), block.first + block.numbers.size(), std::move(block.trail)});
  for (size_t side = 0; side < block.coverage.size(); ++side) census_.sides[side].add(block.coverage[side]);
  if (options_.spelled != nullptr) {
    if (!spellings_) spellings_.emplace(options_.spelled->target());
    spellings_->keep(std::move(block.rare), block.target.ids, marks_.back().end);
  }
  block_ = std::move(block);
  added_ = 0;
}

std::unique_ptr<Pool> Batcher::make_pool(uint64_t skip) const {
  const BatchOptions& batch = options_.batch;
  if (!batch.joins_records()) return make_sentence_pool(batch);
  if (batch.layout == BatchOptions::Layout::blocks) return make_block_pool(batch, skip);
  return make_stream_pool(batch, skip, {options_.spelled != nullptr, options_.least_lane});
}

std::optional<Batch> Batcher::pull() {
  while (left_ > 0 && pool_ && (deal_ || next_pool())) {
    // A resumed pool makes the batches that are done as well, to count their records.
    const bool done_before = given_ < cursor_.batches;
    Batch batch = make_batch();
    if (done_before && deal_) continue;
    // A stage whose end was moved may have a shorter pool than it had, with no batch left. Its end must still show.
    if (done_before)
      batch = {.next = batch.next,
               .too_long = batch.too_long,
               .bad_alignments = batch.bad_alignments,
               .stage = batch.stage,
               .ends_epoch = batch.ends_epoch,
               .accounts = std::move(batch.accounts)};
    if (!batch.empty()) --left_;
    return batch;
  }
  return std::nullopt;
}

bool Batcher::next_pool() {
  while (!pool_->full() && added_ < block_.numbers.size()) add_record();
  if (pool_->full()) {
    deal(false);
  } else {
    // A huge record's tokens must go before the next one comes.
    if (!block_.permits.empty()) block_ = {.ends_epoch = block_.ends_epoch, .accounts = std::move(block_.accounts)};
    if (std::exchange(block_.ends_epoch, false)) deal(true);
  }
  return deal_.has_value();
}

void Batcher::suit_layout(const TokenBlock::Frame& frame) {
  const bool first = !std::exchange(has_records_, true);
  if (!options_.batch.joins_records() && !only_chats_) return;
  if (first && frame.is_chat && dataset_.held_out()) {
    options_.batch.layout = BatchOptions::Layout::sentences;
    only_chats_ = true;
    pool_ = make_pool(0);
  } else if (frame.is_chat != only_chats_) {
    throw std::runtime_error(
        fmt::format("{} has chats, and batch.layout would join one to the next.\n  Set it to \"packed\".", name_));
  } else if (first && frame.starts_itself && cursor_.epoch + cursor_.record + cursor_.token == 0) {
    pool_ = make_pool(1);  // The stream's first token is read, and is no target.
  }
}

void Batcher::add_record() {
  const size_t record = added_++;
  const TokenBlock::Frame frame = block_.frame(record);
  suit_layout(frame);
  const Fit fit = block_.fit({options_.batch, options_.too_long, options_.most_kept}, record);
  if (fit.kind == Fit::Kind::refused) refuse_record(record);
  census_.add(fit, frame.unscored > 0);
  if (use_counter_)
    use_counter_->add(datasets_.size() > 1 ? block_.numbers[record] & RecordMarks::place : 0, fit.scored());
  if (!block_.text_bytes.empty()) {
    const int64_t whole = block_.target.length(static_cast<int64_t>(record)) - frame.unscored;
    text_bytes_ += block_.text_bytes[record] * static_cast<double>(fit.scored()) /
                   static_cast<double>(std::max<int64_t>(1, whole));
  }
  if (fit.kind == Fit::Kind::dropped) {
    pool_->pass_over();
  } else {
    const auto index = static_cast<int64_t>(record);
    const auto source = block_.source.count() > 0 ? block_.source[index] : std::span<const int32_t>();
    const BatchOptions::TooLong how = options_.batch.too_long;
    const std::span<const int32_t> target = block_.target[index];
    const bool starts_later =
        frame.starts_itself && how == BatchOptions::TooLong::keep_end && fit.target < std::ssize(target);
    pool_->add({cut(source, fit.source, how, cut_source_), cut(target, fit.target, how, cut_target_),
                frame.is_chat ? 0 : static_cast<int32_t>(fit.prompt),
                starts_later ? target[target.size() - fit.target - 1] : frame.start,
                block_.links.count() > 0 ? &links_after_cut(index, fit) : nullptr, frame.starts_itself});
  }
  if (fit.lost > 0) pool_->lose(fit.lost);
}

const std::vector<int32_t>& Batcher::links_after_cut(int64_t record, const Fit& fit) {
  const std::span<const int32_t> links = block_.links[record];
  link_count_.add(!links.empty(), block_.bad_links[record]);
  const bool loses_start = options_.batch.too_long == BatchOptions::TooLong::keep_end;
  const auto target_shift = static_cast<int32_t>(loses_start ? block_.target.length(record) - fit.target : 0);
  const auto source_shift = static_cast<int32_t>(loses_start ? block_.source.length(record) - fit.source : 0);
  const auto target_end = static_cast<int32_t>(fit.target - 1);
  const auto source_end = static_cast<int32_t>(fit.source - 1);
  cut_links_.clear();
  for (size_t link = 0; link < links.size(); link += 2) {
    const int32_t target = links[link] - target_shift;
    const int32_t source = links[link + 1] - source_shift;
    if (target >= 0 && target < target_end && source >= 0 && source < source_end)
      cut_links_.insert(cut_links_.end(), {target, source});
  }
  // As in Marian, the two end tokens are linked.
  if (!links.empty()) cut_links_.insert(cut_links_.end(), {target_end, source_end});
  return cut_links_;
}

void Batcher::refuse_record(size_t record) const {
  const auto index = static_cast<int64_t>(record);
  const int64_t source = block_.source.count() > 0 ? block_.source.length(index) : 0;
  const int64_t target = block_.target.length(index);
  const Side& side = dataset_.sides[source > target || dataset_.sides.size() == 1 ? 0 : 1];
  const std::string limit =
      options_.too_long == TooLong::keep
          ? fmt::format(
                "validate.max_length is {}, and scoring takes time by the square of a length.\n  Raise "
                "validate.max_length, set batch.too_long = \"keep_start\"",
                options_.most_kept)
          : fmt::format(
                "the model learns only {} positions.\n  Raise batch.length, set batch.too_long = \"keep_start\"",
                options_.batch.length);
  throw std::runtime_error(fmt::format("{}: {} has {} tokens, but {}, or remove that record.", dataset_.key(),
                                       dataset_.episodes_are_chats
                                           ? "episode " + grouped(block_.numbers[record] + 1)
                                           : convert::place_of_record(dataset_, side, block_.numbers[record]),
                                       std::max(source, target), limit));
}

void Batcher::deal(bool ends_epoch) {
  const Random random = Random(options_.seed, "batch").fork(cursor_.epoch).fork(cursor_.record).fork(cursor_.token);
  deal_ = pool_->deal(ends_epoch, cursor_.epoch < options_.batch.sortagrad ? std::nullopt : std::optional(random));
  deal_ends_epoch_ = ends_epoch;
  given_ = 0;
  records_given_ = 0;
  close_deal();
  // What a stage's end leaves of a pass may be a single record.
  if (deal_->batches == 0 && deal_->dropped > 0 && (cursor_.epoch == 0 || !marks_.back().trail.ends_stage))
    judge_.refuse_all_dropped(deal_->dropped, options_.batch);
  if (use_counter_) uses_ = use_counter_->take(deal_->records, deal_->batches);
  if (stage_ < options_.stages.size() && !options_.stages[stage_].names_unit && !std::exchange(judged_mix_, true))
    warn_of_uneven_tokens(*uses_, datasets_);
  keep_to_stage_steps();
  judge_census();
  if (options_.guided)
    link_count_.judge(name_, cursor_.epoch + cursor_.record == 0 && options_.stage_tokens.size() <= 1);
}

void Batcher::keep_to_stage_steps() {
  const uint64_t most = stage_ < options_.stages.size() ? options_.stages[stage_].steps : UINT64_MAX;
  if (most == UINT64_MAX) return;
  deal_.value().batches = std::min<uint64_t>(deal_->batches, most - std::min(most, cursor_.stage_steps));
  after_deal_.stage_steps = cursor_.stage_steps + std::max<uint64_t>(deal_->batches, cursor_.batches);
}

void Batcher::judge_census() {
  const bool training = !dataset_.held_out();
  // What a stage takes of the data says nothing of its size.
  if (training && fresh_ && deal_ends_epoch_ && options_.stage_tokens.size() <= 1)
    judge_.check_lanes(deal_->tokens, options_.batch);
  // A held-out set is small, and is counted whole.
  if (!training && !deal_ends_epoch_) return;
  if (std::exchange(fresh_, false)) {
    log_census();
    if (training) judge_.refuse_unknown(census_);
  }
  // A resumed stream may have only a few records left of its epoch.
  const bool whole = deal_ends_epoch_ && census_.records == cursor_.record + deal_->records;
  judge_.warn(census_, options_.batch, whole);
  if (deal_ends_epoch_) census_ = {};
}

void Batcher::log_census() const {
  const bool pairs = census_.source_tokens > 0;
  Coverage targets = census_.sides[1];
  if (!pairs) targets.add(census_.sides[0]);
  const auto side = [](uint64_t tokens, const Coverage& coverage, std::string_view noun) {
    return fmt::format("{} ({:.2f}% unknown)", counted(tokens, noun), 100 * coverage.unknown_rate());
  };
  log::info(fmt::format("{}: {} in {}{}", name_,
                        pairs ? side(census_.source_tokens, census_.sides[0], "source token") + " and " +
                                    side(census_.target_tokens, targets, "target token")
                              : side(census_.target_tokens, targets, "token"),
                        deal_ends_epoch_ ? "" : "the first ", counted(census_.records - census_.dropped, "record")));
}

void Batcher::close_deal() {
  after_deal_ = deal_ends_epoch_ ? Cursor{.epoch = cursor_.epoch + 1}
                                 : Cursor{cursor_.epoch, cursor_.record + deal_->records, deal_->next_token};
  after_deal_.too_long = cursor_.too_long + deal_->dropped;
  while (marks_.size() > 1 && (deal_ends_epoch_ || marks_.front().end <= after_deal_.record)) marks_.pop_front();
  const Mark& mark = marks_.front();
  const uint64_t record = deal_ends_epoch_ ? mark.size : mark.size - (mark.end - after_deal_.record);
  after_deal_.bookmark = deal_ends_epoch_ ? mark.trail.end.value_or(Bookmark{}) : mark.trail.at(record);
  bad_alignments_ = mark.trail.bad_alignments_at(record);
}

Batch Batcher::make_batch() {
  Batch batch{.too_long = after_deal_.too_long,
              .bad_alignments = bad_alignments_,
              .lost_tokens = given_ == 0 ? deal_->lost_tokens : 0,
              .stage = stage_,
              .accounts = block_.accounts,
              .text_bytes = std::exchange(text_bytes_, 0)};
  if (given_ < deal_->batches) {
    pool_->fill(given_++, batch);
    batch.uses = uses_;
  }
  if (spellings_) spellings_->spell(batch.tokens);
  batch.digest = digest_of(batch.tokens);
  records_given_ += batch.records;
  batch.records_into_epoch = cursor_.record + deal_->dropped + records_given_;
  if (given_ < deal_->batches) {
    batch.next = cursor_;
    batch.next.batches = given_;
    return batch;
  }

  batch.ends_epoch = deal_ends_epoch_;
  batch.next = cursor_ = after_deal_;
  if (batch.ends_epoch) marks_.clear();
  if (spellings_) spellings_->forget(batch.ends_epoch ? UINT64_MAX : cursor_.record);
  pool_->release();
  deal_.reset();
  return batch;
}

}  // namespace flowtrain
