#include "nodes/job/feed.h"

#include <chrono>
#include <cmath>
#include <system_error>

#include "nodes/common/wording.h"
#include "nodes/job/refusals.h"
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

End end_of(const Job& job, const Workspace& workspace) {
  End end{job.plan.limit(Unit::epochs), job.plan.limit(Unit::records)};
  Preparation counted;
  for (const Interval& until : job.plan.until) {
    if (until.unit == Unit::seconds) end.seconds = std::min(end.seconds, until.amount);
    if (!until.splits_epochs()) continue;
    if (!counted.account.whole) wire_preparation(job, workspace, false, counted)->graph().run();
    const double records = std::ceil((until.amount - 1e-9) * static_cast<double>(counted.account.kept()));
    end.records = std::min(end.records, static_cast<uint64_t>(std::clamp(records, 1.0, 1e18)));
  }
  if (end.epochs == UINT64_MAX && end.records == UINT64_MAX && std::isinf(end.seconds)) end.epochs = 1;
  return end;
}

}  // namespace

bool feed_job(const Job& job, File& output, Account& account) {
  const bool counts_first = std::ranges::any_of(job.plan.until, &Interval::splits_epochs);
  const uint64_t epochs = job.plan.limit(Unit::epochs);
  refuse_second_pass(job, epochs != UINT64_MAX && job.plan.until.size() == 1 ? epochs : 1, counts_first);
  Workspace workspace = temporary_workspace(job);
  wire_feed(job, workspace, {}, nullptr);  // Refuses too small a budget before any work.
  find_held_out(job, workspace);
  const End end = end_of(job, workspace);
  bool reader_stayed = true;
  bool reached = false;
  uint64_t left = end.records;
  const auto consume = [&](const graph::Inlet<RecordBlock>& blocks) {
    Tally tally(job.data, !counts_first);
    std::optional<std::chrono::steady_clock::time_point> start;
    std::string lines;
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
      reached = left == 0 || elapsed.count() >= end.seconds || (block->ends_epoch && block->epoch + 1 == end.epochs);
      if (!reader_stayed || reached) return;
    }
  };
  wire_feed(job, workspace, {0, end.epochs}, consume)->graph().run();
  if (reader_stayed && !reached) throw_stream_ended(job, "after " + counted(end.records - left, "record"));
  return reader_stayed;
}

}  // namespace flowtrain
