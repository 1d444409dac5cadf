#include "nodes/corpus/clean/dedup.h"

#include <fmt/core.h>

#include "nodes/common/log.h"
#include "nodes/corpus/clean/duplicate_finder.h"
#include "nodes/corpus/scratch/stored_record.h"

namespace flowtrain {
namespace {

/// Of the node's memory, the part for writing to scratch. Half is for hashes, and half for records that wait.
size_t writer_memory(size_t memory) { return std::min<size_t>(memory / 8, size_t{64} << 20); }

class Deduplicator {
 public:
  Deduplicator(const DedupOptions& options, const RecordPorts& ports)
      : options_(options),
        ports_(ports),
        table_memory_(options.memory - writer_memory(options.memory)),
        table_(table_memory_),
        finder_(table_, options.scratch, writer_memory(options.memory) / 2) {}

  void add(RecordBlock block) {
    const bool decided = !finder_.undecided();
    drop_known(block);
    share_ += block.account.share;
    if (decided && finder_.undecided()) check_room();
    const bool ends_epoch = block.ends_epoch;
    if (finder_.undecided()) {
      block.ends_epoch = block.account.whole = false;
      if (!options_.may_withdraw) hold_back(block);
    }
    block_ = {.epoch = block.epoch};
    ports_.send(std::move(block));
    if (ends_epoch) end_epoch();
  }

 private:
  void drop_known(RecordBlock& block) {
    constexpr size_t lookahead = 16;
    hashes_.resize(block.size());
    for (size_t record = 0; record < block.size(); ++record) hashes_[record] = TextHash::of(block[record]);
    block.drop_if([&](size_t record, std::string_view /*text*/) -> std::optional<Drop> {
      if (record + lookahead < hashes_.size()) table_.prefetch(hashes_[record + lookahead]);
      if (finder_.repeats({hashes_[record], block.numbers[record]})) return Drop::duplicate;
      return std::nullopt;
    });
    records_ += block.size();
    bytes_ += block.text.size();
  }

  /// When the table has just filled.
  void check_room() {
    const std::string key = options_.dataset.key();
    const uint64_t so_far = scratch_for_dedup(records_) + (options_.may_withdraw ? 0 : bytes_);
    const double rest = share_ > 0 ? std::max(0.0, 1 - share_) / share_ : 0;
    options_.scratch.require_room(static_cast<uint64_t>(static_cast<double>(so_far) * rest), "the dedup of " + key);
    if (options_.may_withdraw || std::exchange(announced_, true)) return;
    log::info(fmt::format("{}: dedup has filled its memory, so the rest of the pass waits in {} until its end", key,
                          options_.scratch.folder().string()));
  }

  /// Leaves the block its account.
  void hold_back(RecordBlock& block) {
    if (!waiting_) waiting_.emplace(options_.scratch.temporary(), 1, writer_memory(options_.memory) / 2);
    for (size_t index = 0; index < block.size(); ++index) {
      const StoredRecord record{block.numbers[index], block[index]};
      record.write_to(waiting_->add(0, record.bytes()));
    }
    waiting_->write_large();
    block.permits.clear();
    block.text.clear();
    block.ends.clear();
    block.numbers.clear();
  }

  void end_epoch() {
    share_ = 0;
    records_ = bytes_ = 0;
    if (!finder_.undecided()) return table_.clear();
    if (options_.may_withdraw) {
      settle([this](uint64_t number) {
        block_.withdrawn.push_back(number);
        block_.account.drop(Drop::duplicate);
        send_if_full();
      });
    } else {
      release_waiting();
    }
    block_.ends_epoch = block_.account.whole = true;
    ports_.send(std::move(block_));
  }

  void settle(const std::function<void(uint64_t)>& found) {
    finder_.settle(found, [this] { ports_.throw_if_unwanted(); });
  }

  /// The duplicates are found in no order. So a bit map of them is made for one span of numbers at a time, in the
  /// table's memory.
  void release_waiting() {
    const Buckets waiting = std::move(*waiting_).finish();
    waiting_.reset();
    BucketWriter writer(options_.scratch.temporary(), 1, writer_memory(options_.memory) / 2);
    settle([&](uint64_t number) { std::memcpy(writer.add(0, sizeof(number)), &number, sizeof(number)); });
    const Buckets duplicates = std::move(writer).finish();

    const uint64_t span = uint64_t{8} * table_memory_;
    uint64_t mapped = UINT64_MAX;
    Pages map;
    const auto is_duplicate = [&](uint64_t wanted) {
      if (std::exchange(mapped, wanted / span) != wanted / span) {
        map = Pages(table_memory_);
        duplicates.read(0, [&](std::string_view numbers) {
          for (uint64_t number = 0; !numbers.empty(); numbers.remove_prefix(sizeof(number))) {
            std::memcpy(&number, numbers.data(), sizeof(number));
            if (number / span == mapped) map.data<uint8_t>()[number % span / 8] |= 1 << number % 8;
          }
        });
      }
      return (map.data<uint8_t>()[wanted % span / 8] >> wanted % 8 & 1) != 0;
    };
    waiting.read_in_order(0, [&](std::string_view records) {
      for_each_stored(records, [&](const StoredRecord& record) {
        if (is_duplicate(record.number)) return block_.account.drop(Drop::duplicate);
        if (is_oversize(record.bytes(), options_.block_bytes)) block_.permits.push_back(ports_.permit(record.bytes()));
        block_.add(record.text, record.number);
        send_if_full();
      });
    });
  }

  void send_if_full() {
    if (block_.bytes() >= options_.block_bytes) ports_.send(std::exchange(block_, {.epoch = block_.epoch}));
  }

  const DedupOptions& options_;
  const RecordPorts& ports_;
  size_t table_memory_;
  HashSet table_;
  DuplicateFinder finder_;
  std::vector<TextHash> hashes_;
  std::optional<BucketWriter> waiting_;
  RecordBlock block_;       ///< What is sent at the end of a pass that was left undecided.
  bool announced_ = false;  ///< The log has said that records wait.
  // Of the pass so far.
  double share_ = 0;
  uint64_t records_ = 0;
  uint64_t bytes_ = 0;
};

}  // namespace

void deduplicate(const DedupOptions& options, const RecordPorts& ports) {
  Deduplicator deduplicator(options, ports);
  while (std::optional<RecordBlock> block = ports.receive()) deduplicator.add(std::move(*block));
}

uint64_t memory_for_dedup(uint64_t records) {
  const uint64_t table = HashSet::memory_for(records);
  return table + writer_memory(table / 7 * 8);
}

uint64_t scratch_for_dedup(uint64_t records) { return records * sizeof(DuplicateFinder::Entry); }

}  // namespace flowtrain
