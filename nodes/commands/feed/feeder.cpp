#include "nodes/commands/feed/feeder.h"

#include <fmt/core.h>

#include <chrono>

#include "nodes/commands/common/preparation.h"
#include "nodes/common/log.h"
#include "nodes/common/text/wording.h"
#include "nodes/corpus/chat.h"
#include "nodes/curriculum/seeker.h"
#include "nodes/job/refusals.h"
#include "nodes/wiring/wiring.h"

namespace flowtrain {
namespace {

using Unit = Interval::Unit;

/// Of a line's first so many. npos if it has no more than those.
size_t end_of_fields(std::string_view line, size_t fields) {
  size_t end = line.find('\t');
  while (--fields > 0 && end != std::string_view::npos) end = line.find('\t', end + 1);
  return end;
}

/// Spoils the block's text. `room` only grows, so that it is not cleared for each block.
std::string_view to_lines(RecordBlock& block, size_t first, size_t count, size_t fields, std::string& room) {
  char* const text = block.text.data();
  const size_t size = block.text.size();
#pragma omp simd
  for (size_t i = 0; i < size; ++i) {
    const char byte = text[i];
    const bool breaks = (byte == '\t') | (byte == '\n') | (byte == '\r');
    text[i] = byte == field_separator ? '\t' : breaks ? ' ' : byte;
  }
  room.resize(std::max(room.size(), size + count));
  char* out = room.data();
  for (size_t record = first; record < first + count; ++record) {
    const std::string_view line = block[record].substr(is_chat(block[record]) ? chat_mark.size() : 0);
    out += line.copy(out, fields == 0 ? std::string_view::npos : end_of_fields(line, fields));
    *out++ = '\n';
  }
  return {room.data(), out};
}

}  // namespace

void Feeder::Lines::skip(size_t lines) {
  for (size_t line = 0; line < lines; ++line) text.remove_prefix(text.find('\n') + 1);
  first += lines;
  count -= lines;
  begins_stage = begins_stage && lines == 0;
}

Feeder::Feeder(const Job& job, Workspace& workspace, Options options)
    : job_(job),
      workspace_(workspace),
      options_(std::move(options)),
      most_records_(job.plan.limit(Unit::records)),
      records_(options_.start.records_before()),
      bad_alignments_(options_.start.bad_alignments) {
  for (const Interval& until : job.plan.until) {
    if (until.unit == Unit::seconds) most_seconds_ = std::min(most_seconds_, until.amount);
    if (until.unit == Unit::epochs) most_epochs_ = std::min(most_epochs_, until.amount);
  }
  const bool unbounded = std::isinf(most_epochs_) && most_records_ == UINT64_MAX && std::isinf(most_seconds_);
  const std::vector<Stage>& stages = job.plan.stages;
  // Steps and tokens mean nothing here, so the stage that they were to end gets one epoch.
  one_last_epoch_ = unbounded && !job.plan.until.empty() && stages.back().endless();
  if (one_last_epoch_ && stages.size() == 1) most_epochs_ = 1;
  options_.accounts.resize(job.data.size());
  refuse_second_pass(job, counts_first());
  wire_feed(job, workspace, {}, nullptr);  // Refuses too small a budget.
}

bool Feeder::counts_first() const {
  const bool splits = std::isfinite(most_epochs_) && std::fmod(most_epochs_, 1) != 0;
  return std::ranges::any_of(job_.plan.stages, [&](const Stage& stage) {
    // A global shuffle knows the length before its first record.
    const bool known =
        options_.accounts[stage.leading].whole || job_.data[stage.leading].shuffle == Dataset::Shuffle::global;
    return !known && (splits || stage.splits_epochs());
  });
}

bool Feeder::begins_at_end() const {
  const Bookmark& start = options_.start;
  return ends_curriculum(job_.plan.stages, start) || static_cast<double>(start.epoch) >= most_epochs_ ||
         start.records_before() >= most_records_ || options_.seconds >= most_seconds_;
}

void Feeder::prepare() {
  if (begins_at_end()) return;
  Preparation counted{.needs_vocabularies = false};
  prepare_data(job_, workspace_, counts_first(), counted);
  update_accounts(options_.accounts, counted.accounts);
}

bool Feeder::run(const Write& write, const std::function<void()>& drain) {
  if (begins_at_end()) return true;
  const Bookmark& start = options_.start;
  const auto consume = [&](const graph::Inlet<MixedBlock>& blocks) {
    Seeker seeker(start);
    std::optional<std::chrono::steady_clock::time_point> begun;
    while (std::optional<MixedBlock> block = blocks.next(options_.interrupt)) {
      const auto now = std::chrono::steady_clock::now();
      if (!begun) begun = now;
      const size_t first = seeker.add(*block);
      if (!feed(*block, first, options_.seconds + std::chrono::duration<double>(now - *begun).count(), write)) return;
    }
    // Otherwise the mix has ended: because a stream has, or where it was told to.
    stopped_ = options_.interrupt.stop_requested();
    reached_ = !stopped_ && !ran_dry_;
  };
  const auto pipeline = wire_feed(job_, workspace_, {start, options_.accounts, most_epochs_},
                                  [&](const graph::Inlet<MixedBlock>& blocks) {
                                    consume(blocks);
                                    if (reached_) drain();
                                  });
  pipeline->graph().at_end([&] { profile_ = pipeline->graph().profile(); });
  pipeline->graph().run();
  if (!reached_ && !stopped_) throw_stream_ended(job_, "after " + counted(records_, "record"));
  return !stopped_;
}

bool Feeder::feed(MixedBlock& block, size_t first, double seconds, const Write& write) {
  update_accounts(options_.accounts, block.accounts);
  ran_dry_ = block.ran_dry;
  const Trail& trail = block.trail;
  const Stage& stage = job_.plan.stages[trail.start.stage];
  const auto unused = [](const Bookmark::Lane& lane) { return lane.taken == 0; };
  const bool begins_stage = !stage.name.empty() && first == 0 && std::ranges::all_of(trail.start.lanes, unused);
  if (begins_stage) log::info(fmt::format("stage {} begins, after {}", stage.name, counted(records_, "record")));

  const size_t count = std::min<uint64_t>(block.records.size() - first, most_records_ - records_);
  const Lines lines{to_lines(block.records, first, count, job_.pipe ? job_.pipe->fields : 0, text_),
                    count,
                    trail,
                    first,
                    begins_stage,
                    first + count == block.records.size()};
  stopped_ = !write(lines);
  if (!block.records.permits.empty()) std::string().swap(text_);  // It has grown for a huge record.
  if (stopped_) return false;
  records_ += count;
  bad_alignments_ = lines.bad_alignments_after(count);
  const bool last_epoch = one_last_epoch_ && trail.end && &stage == &job_.plan.stages.back();
  reached_ = records_ == most_records_ || seconds >= most_seconds_ || last_epoch;
  stopped_ = !reached_ && options_.interrupt.stop_requested();
  return !reached_ && !stopped_;
}

}  // namespace flowtrain
