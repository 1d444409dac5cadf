#include "nodes/corpus/clean/dedup.h"

#include "nodes/corpus/rejects.h"

#include "nodes/corpus/clean/text/shingles.h"

#include "nodes/corpus/clean/rules.h"

#include "nodes/corpus/clean/minhash.h"

#include <fmt/core.h>

#include "nodes/common/log.h"
#include "nodes/corpus/clean/shared_finder.h"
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
        finder_(table_, options.scratch, writer_memory(options.memory) / 2),
        reason_(options.near ? Drop::near_duplicate : Drop::duplicate) {
    if (options.peers != nullptr)
      shared_.emplace(*options.peers, table_, options.scratch, writer_memory(options.memory) / 2);
  }

  void add(RecordBlock block) {
    const bool decided = !undecided() || (shared_ && share_ == 0);
    if (!std::exchange(in_epoch_, true)) add_earlier();
    block.keeps_rejects = options_.dataset.keeps_rejects;
    options_.near ? drop_known_bands(block) : drop_known(block);
    records_ += block.size();
    bytes_ += block.text.size();
    share_ += block.account.share;
    if (decided && undecided()) check_room();
    const bool ends_epoch = block.ends_epoch;
    if (undecided()) {
      block.ends_epoch = block.account.whole = false;
      if (!options_.may_withdraw) hold_back(block);
    }
    block_ = {.epoch = block.epoch, .keeps_rejects = block.keeps_rejects};
    ports_.send(std::move(block));
    if (ends_epoch) end_epoch();
  }

 private:
  static constexpr size_t lookahead = 16;
  static constexpr uint64_t no_number = SharedFinder::no_number;

  bool undecided() const { return shared_ || finder_.undecided(); }

  /// Whether the hash is already known to have come before.
  bool repeats(const DuplicateFinder::Entry& entry) {
    if (!shared_) return finder_.repeats(entry);
    shared_->add(entry);
    return false;
  }

  void add_earlier() {
    for (const Buckets* hashes : options_.earlier) {
      hashes->read(0, [&](std::string_view stored) {
        ports_.throw_if_unwanted();
        for (TextHash hash; !stored.empty(); stored.remove_prefix(sizeof(hash))) {
          std::memcpy(&hash, stored.data(), sizeof(hash));
          repeats({hash, no_number});
        }
      });
    }
  }

  /// Takes the bands off the records. Those of a dropped record count too, so a chain of small changes is one group.
  void drop_known_bands(RecordBlock& block) {
    const size_t tail = band_bytes(options_.dataset.near_dedup.value());
    const size_t bands = tail / sizeof(uint64_t);
    const auto band_of = [&](std::string_view record, size_t band) {
      uint64_t hash = 0;
      std::memcpy(&hash, record.end() - tail + band * sizeof(hash), sizeof(hash));
      return TextHash{scramble(hash) | 1, hash};
    };
    const RecordBlock input = take_records(block);
    for (size_t record = 0; record < input.size(); ++record) {
      bool known = false;
      for (size_t band = 0; band < bands; ++band) {
        if (record + 1 < input.size()) table_.prefetch(band_of(input[record + 1], band));
        known = repeats({band_of(input[record], band), input.numbers[record]}) || known;
      }
      const std::string_view text = input[record].substr(0, input[record].size() - tail);
      known ? block.drop(reason_, text, input.numbers[record]) : block.add(text, input.numbers[record]);
    }
  }

  void drop_known(RecordBlock& block) {
    hashes_.resize(block.size());
    for (size_t record = 0; record < block.size(); ++record) hashes_[record] = TextHash::of(own_fields(block[record]));
    block.drop_if([&](size_t record, std::string_view /*text*/) -> std::optional<Drop> {
      if (record + lookahead < hashes_.size()) table_.prefetch(hashes_[record + lookahead]);
      if (repeats({hashes_[record], block.numbers[record]})) return Drop::duplicate;
      return std::nullopt;
    });
  }

  /// Checks that scratch has room for the rest of the pass, when records have just begun to wait.
  void check_room() {
    const std::string key = options_.dataset.key();
    const uint64_t so_far =
        scratch_for_dedup(records_ * (options_.near ? options_.dataset.near_dedup.value().bands : 1)) +
        (options_.may_withdraw ? 0 : bytes_);
    const double rest = share_ > 0 ? std::max(0.0, 1 - share_) / share_ : 0;
    options_.scratch.require_room(static_cast<uint64_t>(static_cast<double>(so_far) * rest), "the dedup of " + key);
    if (options_.may_withdraw || shared_ || std::exchange(announced_, true)) return;
    log::info(fmt::format("{}: {} has filled its memory, so the rest of the pass waits in {} until its end", key,
                          options_.near ? "near_dedup" : "dedup", options_.scratch.folder().string()));
  }

  /// Moves the block's records and rejects to scratch, and leaves it its account.
  void hold_back(RecordBlock& block) {
    if (!waiting_) waiting_.emplace(options_.scratch.temporary(), 1, writer_memory(options_.memory) / 2);
    const auto store = [&](const StoredRecord& record) { record.write_to(waiting_->add(0, record.bytes())); };
    in_order_of_numbers(
        block, [&](size_t index) { store({block.numbers[index], block[index]}); },
        [&](const RecordBlock::Reject& reject) { store({reject.number, pack_reject(reject)}); });
    block.rejects.clear();
    block.reject_bytes = 0;
    waiting_->write_large();
    block.permits.clear();
    block.text.clear();
    block.ends.clear();
    block.numbers.clear();
  }

  void end_epoch() {
    in_epoch_ = false;
    share_ = 0;
    records_ = bytes_ = 0;
    if (!undecided()) return table_.clear();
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
    const auto if_own = [&](uint64_t number) {
      if (number != no_number) found(number);
    };
    const auto check = [this] { ports_.throw_if_unwanted(); };
    shared_ ? shared_->settle(found, ports_.output.unwanted(), check) : finder_.settle(if_own, check);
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
        if (std::optional<RecordBlock::Reject> reject = unpack_reject(record.number, record.text)) {
          block_.add_reject(std::move(*reject));
        } else if (is_duplicate(record.number)) {
          block_.drop(reason_, record.text, record.number);
        } else {
          if (is_oversize(record.bytes(), options_.block_bytes))
            block_.permits.push_back(ports_.permit(record.bytes()));
          block_.add(record.text, record.number);
        }
        send_if_full();
      });
    });
  }

  void send_if_full() {
    if (block_.bytes() >= options_.block_bytes)
      ports_.send(std::exchange(block_, {.epoch = block_.epoch, .keeps_rejects = block_.keeps_rejects}));
  }

  const DedupOptions& options_;
  const RecordPorts& ports_;
  size_t table_memory_;
  HashSet table_;
  DuplicateFinder finder_;
  std::optional<SharedFinder> shared_;
  Drop reason_;
  std::vector<TextHash> hashes_;
  std::optional<BucketWriter> waiting_;
  RecordBlock block_;       ///< What is sent at the end of a pass that was left undecided.
  bool announced_ = false;  ///< The log has said that records wait.
                            // Of the pass so far.
  bool in_epoch_ = false;
  double share_ = 0;
  uint64_t records_ = 0;
  uint64_t bytes_ = 0;
};

}  // namespace

void deduplicate(const DedupOptions& options, const RecordPorts& ports) {
  Deduplicator deduplicator(options, ports);
  while (std::optional<RecordBlock> block = ports.receive()) deduplicator.add(std::move(*block));
}

void add_hashes(const RecordBlock& block, BucketWriter& writer) {
  for (size_t record = 0; record < block.size(); ++record) {
    const TextHash hash = TextHash::of(own_fields(block[record]));
    std::memcpy(writer.add(0, sizeof(hash)), &hash, sizeof(hash));
  }
}

uint64_t memory_for_dedup(uint64_t records) {
  const uint64_t table = HashSet::memory_for(records);
  return table + writer_memory(table / 7 * 8);
}

uint64_t scratch_for_dedup(uint64_t records) { return records * sizeof(DuplicateFinder::Entry); }

}  // namespace flowtrain
