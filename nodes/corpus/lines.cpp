#include "nodes/corpus/lines.h"

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

#include "nodes/common/log.h"
#include "nodes/common/wording.h"

namespace flowtrain {

bool LineCutter::Reader::find_line() {
  searched = std::min(text.find('\n', searched), text.size());
  return searched < text.size();
}

LineCutter::LineCutter(const Dataset& dataset, size_t block_bytes)
    : dataset_(dataset),
      block_bytes_(block_bytes),
      file_by_file_(std::ranges::all_of(
          dataset.sides, [&](const Side& side) { return side.files.size() == dataset.sides[0].files.size(); })),
      readers_(dataset.sides.size()) {}

void LineCutter::push(size_t side, const Chunk& chunk) {
  Reader& reader = readers_[side];
  if (reader.file_ended) reader.line = 0;
  reader.text.erase(0, reader.start);
  reader.searched -= std::exchange(reader.start, 0);
  reader.text += chunk.data;
  reader.file = chunk.file;
  reader.file_ended = chunk.ends_file;
  epoch_ = chunk.epoch;

  if (chunk.ends_file && !reader.text.empty() && !reader.text.ends_with('\n')) {
    if (reader.line == 0 && epoch_ == 0 && !reader.find_line() && std::ranges::count(reader.text, '\r') > 1) {
      log::warning(
          fmt::format("{}: {} has CRs but no LF, so it is one record. If they end its lines, convert it with "
                      "`tr '\\r' '\\n'`.",
                      dataset_.key(), path(side).string()));
    }
    reader.text += '\n';
  }
  reader.find_line();
  check_line_length(side);
}

std::optional<Lines> LineCutter::pull() {
  if (!wanted_) return std::nullopt;
  if (all_have_a_line()) return cut();

  std::optional<size_t> shorter;
  std::optional<size_t> longer;
  for (size_t side = 0; side < readers_.size(); ++side) {
    if (readers_[side].find_line()) {
      longer = side;
    } else if (file_by_file_ ? readers_[side].file_ended : epoch_ended(side)) {
      shorter = side;
    } else {
      wanted_ = side;
      return std::nullopt;
    }
  }
  if (longer) throw_mismatch(*shorter, *longer);

  const bool ends_epoch = epoch_ended(0);
  readers_.assign(readers_.size(), {});
  wanted_ = 0;
  if (!ends_epoch) return std::nullopt;
  return Lines{.first_record = std::exchange(record_, 0), .epoch = epoch_, .ends_epoch = true};
}

bool LineCutter::all_have_a_line() {
  return std::ranges::all_of(readers_, [](Reader& reader) { return reader.find_line(); });
}

Lines LineCutter::cut() {
  constexpr size_t record_overhead = 12;  // Its end and its number, which matter when lines are short.
  Lines lines{.first_record = record_, .epoch = epoch_};
  for (size_t bytes = 0; bytes < block_bytes_ && all_have_a_line();) {
    bytes = ++lines.count * record_overhead;
    for (Reader& reader : readers_) {
      reader.end = ++reader.searched;
      bytes += reader.end - reader.start;
    }
  }
  for (Reader& reader : readers_) {
    lines.sides.push_back({reader.text.substr(reader.start, reader.end - reader.start), reader.file, reader.line});
    reader.start = reader.end;
    reader.line += lines.count;
  }
  record_ += lines.count;
  return lines;
}

bool LineCutter::epoch_ended(size_t side) const {
  return readers_[side].file_ended && readers_[side].file + 1 == dataset_.sides[side].files.size();
}

void LineCutter::check_line_length(size_t side) const {
  const Reader& reader = readers_[side];
  if (reader.searched - reader.start <= longest_line) return;
  throw std::runtime_error(
      fmt::format("{}: line {} of {} is longer than {} MiB.\n  Only LF ends a record. Break the text into lines, as "
                  "`fold -s` does.",
                  dataset_.key(), grouped(reader.line + 1), path(side).string(), longest_line >> 20));
}

void LineCutter::throw_mismatch(size_t shorter, size_t longer) const {
  throw std::runtime_error(fmt::format(
      "{}: {} ends after {}, but {} has more.\n  The two sides need one line for each pair. `zgrep -c '' FILE` counts "
      "a file's lines.",
      dataset_.key(), path(shorter).string(), counted(readers_[shorter].line, "line"), path(longer).string()));
}

}  // namespace flowtrain
