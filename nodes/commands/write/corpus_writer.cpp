#include "nodes/commands/write/corpus_writer.h"

#include <fmt/format.h>

#include <chrono>

#include "nodes/common/log.h"
#include "nodes/common/text/wording.h"

namespace flowtrain {

uint64_t records_in(const WriteState& state, size_t target) {
  if (target >= state.targets.size()) return 0;
  uint64_t sum = state.targets[target].records;
  for (const WrittenFile& file : state.targets[target].files) sum += file.records;
  return sum;
}

CorpusWriter::CorpusWriter(WriteOptions options, WriteState state, Path state_file, FileSystem& file_system)
    : options_(std::move(options)),
      state_(std::move(state)),
      state_file_(std::move(state_file)),
      file_system_(file_system) {
  for (const WriteOptions::Target& target : options_.targets())
    writers_.emplace_back(target, options_.shard_size > 0, state_.targets.at(writers_.size()), file_system_,
                          [this] { save(); });
}

WriteState CorpusWriter::progress() const {
  WriteState now = state_;
  if (!is_done()) now.accounts[options_.order[state_.datasets_done]] = current_;
  now.cut += cut_;
  return now;
}

void CorpusWriter::recover() const {
  for (const TargetWriter& writer : writers_) writer.recover();
}

void CorpusWriter::save() {
  for (TargetWriter& writer : writers_) writer.sync();
  file_system_.replace(state_file_, to_json(state_));
}

void CorpusWriter::write(const Job& job, const graph::Inlet<Frame>& frames, const std::stop_token& interrupt) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point began = Clock::now();
  const double seconds_before = state_.seconds;
  Progress now{.records = static_cast<int64_t>(records_in(state_)), .seconds = state_.seconds};
  Progress saved = now;
  double logged = now.seconds;
  while (!is_done() && !interrupt.stop_requested()) {
    const std::optional<Frame> frame = frames.next(interrupt);
    if (!frame) break;
    now.seconds = state_.seconds = seconds_before + std::chrono::duration<double>(Clock::now() - began).count();
    if (frame->news) {
      take_news(*frame->news, frame->fills);
    } else {
      std::next(writers_.begin(), static_cast<ptrdiff_t>(frame->target))->add(*frame);
      if (frame->target == 0) now.records += static_cast<int64_t>(frame->records);
    }
    if (job.plan.save_every.recurs(std::exchange(saved, now), now) && now.records > 0) save();
    if (constexpr double log_seconds = 10; now.seconds - logged >= log_seconds && !is_done()) {
      logged = now.seconds;
      const Dataset& dataset = job.data[options_.order[state_.datasets_done]];
      log::info(fmt::format(
          "{}{}: {}{}; {} written", dataset.key(), dataset.is_part ? ", on this rank" : "", describe(current_),
          current_.share > 0 ? fmt::format(", about {:.0f}% of its files", 100 * std::min(1.0, current_.share)) : "",
          grouped(now.records)));
    }
  }
  if (now.records > 0 || is_done()) save();
}

void CorpusWriter::take_news(const BlockNews& news, const std::array<uint64_t, 2>& fills) {
  current_ += news.account;
  flattened_ += news.flattened;
  cut_ += news.cut;
  state_.found |= news.found;
  if (!news.ends_dataset) return;
  state_.accounts[news.dataset] = std::exchange(current_, {});
  state_.flattened += std::exchange(flattened_, 0);
  state_.cut += std::exchange(cut_, 0);
  ++state_.datasets_done;
  for (size_t target = 0; target < state_.targets.size(); ++target)
    state_.targets[target].place = {.first_fill = fills[target]};
}

void CorpusWriter::adopt(const WriteState& whole, const Path& folder) {
  size_t target = 0;
  for (TargetWriter& writer : writers_) {
    std::vector<WrittenFile>& own = state_.targets[target].files;
    const std::vector<WrittenFile>& parts = whole.targets[target++].files;
    if (options_.shard_size > 0) own = parts;
    if (!own.empty()) continue;  // An earlier start may have joined this target's parts.
    for (const WrittenFile& part : parts) {
      File file(folder / part.path, File::Mode::read);
      for (Frame frame; !(frame.text = file.read(Frame::usual_bytes)).empty();) writer.add(frame);
      writer.add({.records = part.records, .ends_shard = &part == &parts.back()});
    }
  }
  state_.accounts = whole.accounts;
  state_.flattened = whole.flattened;
  state_.found = whole.found;
  state_.seconds = whole.seconds;
  state_.cut = whole.cut;
  state_.datasets_done = options_.order.size();
  save();
}

}  // namespace flowtrain
