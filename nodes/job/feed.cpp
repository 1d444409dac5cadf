#include "nodes/job/feed.h"

#include <chrono>
#include <cmath>
#include <system_error>

#include "nodes/corpus/tally.h"
#include "nodes/job/wiring.h"

namespace flowtrain {
namespace {

using Unit = Interval::Unit;

void write_lines(const RecordBlock& block, size_t count, std::string& lines) {
  lines.resize((count == 0 ? 0 : block.ends[count - 1]) + count);
  char* out = lines.data();
  for (size_t record = 0; record < count; ++record) {
    const std::string_view text = block[record];
#pragma omp simd
    for (size_t i = 0; i < text.size(); ++i) {
      const char byte = text[i];
      const bool breaks = (byte == '\t') | (byte == '\n') | (byte == '\r');
      out[i] = byte == field_separator ? '\t' : breaks ? ' ' : byte;
    }
    out += text.size();
    *out++ = '\n';
  }
}

/// Where a feed stops.
struct End {
  uint64_t epochs = UINT64_MAX;
  uint64_t records = UINT64_MAX;
  double seconds = INFINITY;
};

End end_of(const Job& job) {
  End end{job.plan.limit(Unit::epochs), job.plan.limit(Unit::records)};
  Preparation counted;
  for (const Interval& until : job.plan.until) {
    if (until.unit == Unit::seconds) end.seconds = std::min(end.seconds, until.amount);
    if (!until.splits_epochs()) continue;
    if (!counted.account.whole) wire_preparation(job, false, counted)->graph().run();
    const double records = std::ceil((until.amount - 1e-9) * static_cast<double>(counted.account.kept()));
    end.records = std::min(end.records, static_cast<uint64_t>(std::clamp(records, 1.0, 1e18)));
  }
  if (end.epochs == UINT64_MAX && end.records == UINT64_MAX && std::isinf(end.seconds)) end.epochs = 1;
  return end;
}

}  // namespace

bool feed_job(const Job& job, File& output, Account& account) {
  const End end = end_of(job);
  bool reader_stayed = true;
  const auto consume = [&](const graph::Inlet<RecordBlock>& blocks) {
    Tally tally(job.data, std::ranges::none_of(job.plan.until, &Interval::splits_epochs));
    std::optional<std::chrono::steady_clock::time_point> start;
    std::string lines;
    uint64_t left = end.records;
    while (const std::optional<RecordBlock> block = blocks.next()) {
      if (!start) start = std::chrono::steady_clock::now();
      account += account.whole ? Account{} : block->account;
      tally.add(*block);
      const size_t count = std::min<uint64_t>(block->size(), left);
      write_lines(*block, count, lines);
      try {
        output.write(lines);
      } catch (const std::system_error& error) {
        if (error.code() != std::errc::broken_pipe) throw;
        reader_stayed = false;
      }
      left -= count;
      const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - *start;
      if (!reader_stayed || left == 0 || elapsed.count() >= end.seconds) return;
    }
  };
  wire_feed(job, {0, end.epochs}, consume)->graph().run();
  return reader_stayed;
}

}  // namespace flowtrain
