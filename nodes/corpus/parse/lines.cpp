#include "nodes/corpus/parse/lines.h"

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

#include "nodes/common/text/wording.h"
#include "nodes/corpus/convert/row_tag.h"

namespace flowtrain {
namespace {

/// Its end and its number, which matter when lines are short.
constexpr size_t record_overhead = 12;
/// The count of lines in a stream that has not ended.
constexpr uint64_t more = UINT64_MAX;

std::string_view shorter_lines(const Dataset& dataset) {
  if (dataset.format == Dataset::Format::jsonl)
    return "If it is an array, set format = \"json\". Otherwise write one object on each line, as `jq -c '.[]'` does, "
           "or split that document.";
  if (dataset.format == Dataset::Format::text && dataset.sides.size() == 1)
    return "Break the text into lines, as `fold -s` does.";
  return "Check the file's line ends, or remove that record.";
}

}  // namespace

const Lines::Run::Origin& Lines::Run::origin_of(size_t row) const {
  return *std::prev(std::ranges::upper_bound(origins, row, {}, &Origin::row));
}

bool Lines::Run::begins_shard(size_t row) const {
  const Origin& origin = origin_of(row);
  return origin.row == row && origin.line == 0;
}

std::string Lines::Run::place_of(size_t row) const {
  const Origin& origin = origin_of(row);
  const Chunk::Part& part = chunk->parts[origin.part];
  const uint64_t number = origin.line + (row - origin.row) + 1;
  if (part.rows == Chunk::Rows::records || part.rows == Chunk::Rows::segments)
    return fmt::format("{} {} of {}", part.rows == Chunk::Rows::records ? "record" : "segment", grouped(number),
                       part.name);
  std::string_view text = line(row);
  return fmt::format("{}:{}", part.name,
                     part.rows == Chunk::Rows::tagged ? convert::RowTag::take_from(text).line : number);
}

size_t Lines::bytes() const {
  size_t total = sizeof(*this);
  for (const Run& run : sides) total += run.text().size() + count * sizeof(uint32_t);
  return total;
}

Permits Lines::permits() const {
  Permits all;
  for (const Run& run : sides) {
    if (run.chunk->memory.permit) all.push_back(run.chunk->memory.permit);
  }
  return all;
}

void LineCutter::Reader::settle() {
  for (; chunk && part_index < chunk->parts.size(); ++part_index) {
    if (has_line() || part().overlong) return;
    if (!part().ends_shard) continue;
    last_shard = part().name;
    unmatched.push_back({last_shard, line});
    lines += std::exchange(line, 0);
    ++shards;
  }
  chunk.reset();
}

LineCutter::LineCutter(const Dataset& dataset, size_t block_bytes)
    : dataset_(dataset),
      block_bytes_(block_bytes),
      shard_by_shard_(std::ranges::all_of(
          dataset.sides,
          [first = dataset.sides[0].shards()](const Side& side) { return first > 0 && side.shards() == first; })),
      sized_(std::ranges::all_of(dataset.sides, [](const Side& side) { return side.stream().empty(); })),
      readers_(dataset.sides.size()) {}

void LineCutter::push(size_t side, Chunk chunk) {
  chunk.share = sized_ ? chunk.share / static_cast<double>(readers_.size()) : 0;
  if (chunk.text.empty()) share_ += chunk.share;
  epoch_ = chunk.epoch;
  Reader& reader = readers_[side];
  reader.ends_epoch = chunk.ends_epoch;
  reader.chunk = std::make_shared<const Chunk>(std::move(chunk));
  reader.part_index = reader.at = 0;
  reader.settle();
}

std::optional<Lines> LineCutter::pull() {
  while (wanted_) {
    match_shards();
    for (size_t side = 0; side < readers_.size(); ++side) {
      const Reader& reader = readers_[side];
      if (reader.chunk && !reader.has_line() && reader.part().rows != Chunk::Rows::lines) {
        throw std::runtime_error(fmt::format(
            "{}: record {} of {} is longer than {} MiB.\n  Look there for a quote or a bracket that is not closed, or "
            "split that record.",
            dataset_.key(), grouped(reader.line + 1), reader.part().name, Chunk::longest_line >> 20));
      }
      if (reader.chunk && !reader.has_line()) {
        throw std::runtime_error(fmt::format("{}: line {} of {} is longer than {} MiB.\n  Only LF ends a record. {}",
                                             dataset_.key(), grouped(reader.line + 1), reader.part().name,
                                             Chunk::longest_line >> 20, shorter_lines(dataset_)));
      }
      if (reader.chunk || reader.ends_epoch) continue;
      wanted_ = side;
      return std::nullopt;
    }
    if (in_step()) return cut();
    if (std::ranges::none_of(readers_, &Reader::has_line)) return end_epoch();
    count_surplus();
  }
  return std::nullopt;
}

bool LineCutter::in_step() const {
  return std::ranges::all_of(readers_, [&](const Reader& reader) {
    return reader.has_line() && (!shard_by_shard_ || (reader.shards == readers_[0].shards && first_mismatch_.empty()));
  });
}

Lines LineCutter::cut() {
  Lines lines{.first_record = record_, .share = std::exchange(share_, 0), .epoch = epoch_};
  for (const Reader& reader : readers_) {
    lines.sides.push_back({reader.chunk, {static_cast<uint32_t>(reader.at)}, {{0, reader.part_index, reader.line}}});
  }
  // Somewhat more than a block, so that a chunk of ordinary lines need not be divided.
  for (size_t bytes = 0; bytes < block_bytes_ + block_bytes_ / 4;) {
    bool at_boundary = false;
    for (size_t side = 0; side < readers_.size(); ++side) {
      Reader& reader = readers_[side];
      const size_t end = reader.chunk->text.find('\n', reader.at) + 1;
      lines.sides[side].bounds.push_back(static_cast<uint32_t>(end));
      bytes += end - std::exchange(reader.at, end);
      ++reader.line;
      if (reader.has_line()) continue;
      at_boundary = true;
      reader.settle();
      lines.sides[side].origins.push_back({lines.count + 1, reader.part_index, reader.line});
    }
    ++lines.count;
    bytes += record_overhead;
    if (at_boundary && !in_step()) break;
  }
  for (const Lines::Run& run : lines.sides) {
    lines.share += run.chunk->share * static_cast<double>(run.text().size()) / run.chunk->text.size();
  }
  record_ += lines.count;
  return lines;
}

void LineCutter::match_shards() {
  while (std::ranges::none_of(readers_, [](const Reader& reader) { return reader.unmatched.empty(); })) {
    const Shard& first = readers_[0].unmatched.front();
    for (const Reader& reader : readers_) {
      const Shard& partner = reader.unmatched.front();
      if (first_mismatch_.empty() && partner.lines != first.lines) first_mismatch_ = mismatch(first, partner);
    }
    for (Reader& reader : readers_) reader.unmatched.pop_front();
  }
  if (shard_by_shard_ && !first_mismatch_.empty()) throw std::runtime_error(first_mismatch_);
}

/// The sides have parted. This passes over lines of the longer one, so that the error can give both counts.
void LineCutter::count_surplus() {
  const auto behind = std::ranges::min_element(
      readers_, {}, [](const Reader& reader) { return std::pair(!reader.has_line(), reader.shards); });
  if (!dataset_.sides[behind - readers_.begin()].stream().empty()) {  // It may never end.
    const auto ahead = std::ranges::max_element(
        readers_, {}, [](const Reader& reader) { return std::pair(!reader.has_line(), reader.shards); });
    const bool by_shard = shard_by_shard_ && !ahead->unmatched.empty();
    throw std::runtime_error(
        mismatch(by_shard ? ahead->unmatched.front() : whole(ahead - readers_.begin()), {behind->part().name, more}));
  }
  const size_t start = std::exchange(behind->at, behind->part().end);
  behind->line += std::ranges::count(behind->chunk->text.substr(start, behind->at - start), '\n');
  behind->settle();
}

Lines LineCutter::end_epoch() {
  const auto as_first = [&](auto member) {
    return std::ranges::all_of(readers_, [&](const Reader& reader) { return reader.*member == readers_[0].*member; });
  };
  if (!first_mismatch_.empty() && as_first(&Reader::shards)) throw std::runtime_error(first_mismatch_);
  for (size_t side = 1; side < readers_.size(); ++side) {
    if (readers_[side].lines != readers_[0].lines) throw std::runtime_error(mismatch(whole(0), whole(side)));
  }
  readers_.assign(readers_.size(), {});
  first_mismatch_.clear();
  return {.first_record = std::exchange(record_, 0),
          .share = std::exchange(share_, 0),
          .epoch = epoch_,
          .ends_epoch = true};
}

LineCutter::Shard LineCutter::whole(size_t side) const {
  const Reader& reader = readers_[side];
  if (reader.shards == 1) return {reader.last_shard, reader.lines};
  return {fmt::format("{} with the {} before it", reader.last_shard, counted(reader.shards - 1, "file")), reader.lines};
}

std::string LineCutter::mismatch(const Shard& a, const Shard& b) const {
  const auto [shorter, longer] = a.lines < b.lines ? std::tie(a, b) : std::tie(b, a);
  return fmt::format(
      "{}: {} ends after {}, but {} has {}.\n  The {} sides need one line for each pair, and only LF ends a line.",
      dataset_.key(), shorter.name, counted(shorter.lines, "line"), longer.name,
      longer.lines == more ? "more" : "more: " + grouped(longer.lines),
      readers_.size() == 2   ? "two"
      : readers_.size() == 3 ? "three"
                             : std::to_string(readers_.size()));
}

}  // namespace flowtrain
