#include "nodes/corpus/shuffle/dealer.h"

namespace flowtrain {

uint64_t scratch_for_shuffle(uint64_t records, uint64_t text_bytes) {
  return text_bytes + records * StoredRecord::head_bytes;
}

uint64_t memory_for_shuffle(uint64_t records, uint64_t text_bytes) {
  const uint64_t deck = Deck::memory_for(records, scratch_for_shuffle(records, text_bytes));
  return deck + Dealer::writer_memory(deck / 3 * 4);
}

Dealer::Dealer(const ShuffleOptions& options, const RecordPorts& ports, std::function<ScratchFile()> open_file)
    : options_(options),
      ports_(ports),
      open_file_(std::move(open_file)),
      random_(Random(options.seed, "shuffle").fork(options.dataset.name)),
      deck_(options.memory - writer_memory(options.memory)),
      block_{.epoch = options.epochs.first},
      first_wanted_(options.first_record) {}

void Dealer::spill() {
  writer_.emplace(open_file_(), keys(epoch()), writer_memory(options_.memory)).add_all(deck_.records());
  deck_.clear();
}

Ranges Dealer::finish_ranges(std::string_view label) {
  Ranges ranges = std::move(*writer_).finish(label);
  writer_.reset();
  return ranges;
}

void Dealer::pass_over(uint64_t count) {
  const uint64_t counted = std::max(place_, reached_);
  place_ += count;
  block_.skipped += place_ - std::min(place_, counted);
}

void Dealer::deal(const Ranges& ranges, size_t range) {
  const Ranges::Count count = ranges.count(range);
  const uint64_t bytes = ranges.buckets().bytes(range);
  const auto load_and_deal = [&](Deck& deck) {
    ranges.buckets().load(range, deck.replace(count.stored, bytes));
    deal(deck);
  };
  if (unwanted(count.kept)) {
    pass_over(count.kept);
  } else if (deck_.can_hold(count.stored, bytes)) {
    load_and_deal(deck_);
  } else if (count.stored <= 2 && (count.kept <= 1 || !is_oversize(count.longest, options_.block_bytes))) {
    const graph::Permit permit = make_way(count.longest);
    deck_.clear();
    Deck large(Deck::memory_for(count.stored, bytes));  // No split makes a record smaller.
    load_and_deal(large);
  } else {
    graph::Permit permit = make_way(count.longest);
    deck_.clear();
    options_.scratch.require_room(bytes, "shuffling " + options_.dataset.key());
    RangeWriter writer(options_.scratch.temporary(), keys(epoch()), writer_memory(options_.memory),
                       ranges.range_bits());
    ranges.buckets().read(range, [&](std::string_view records) { writer.add_all(records); });
    const Ranges parts = std::move(writer).finish();
    permit.reset();
    for (size_t part = 0; part < parts.buckets().size(); ++part) deal(parts, part);
  }
}

void Dealer::deal(Deck& deck) {
  constexpr size_t lookahead = 8;  // Records are fetched from all over the deck.
  const std::span<const Deck::Card> cards = deck.sort(keys(epoch()));
  const size_t first = std::min<uint64_t>(cards.size(), first_wanted_ - std::min(first_wanted_, place_));
  pass_over(first);
  for (size_t card = first; card < cards.size(); ++card) {
    if (card + lookahead < cards.size()) {
      for (const int offset : {0, 64, 128, 192}) __builtin_prefetch(cards[card + lookahead].record + offset);
    }
    const StoredRecord record = StoredRecord::at(cards[card].record);
    if (block_.size() > 0 && block_.bytes() + record.bytes() > options_.block_bytes) send();
    if (graph::Permit permit = make_way(record.bytes())) block_.permits.push_back(std::move(permit));
    if (block_.size() == 0) block_.text.reserve(options_.block_bytes);
    block_.add(record.text, record.number);
    ++place_;
  }
}

graph::Permit Dealer::make_way(uint64_t record_bytes) {
  if (!is_oversize(record_bytes, options_.block_bytes)) return nullptr;
  if (block_.size() > 0) send();
  return ports_.permit(record_bytes);
}

void Dealer::rewind() {
  reached_ = std::max(reached_, std::exchange(place_, 0));
  first_wanted_ = std::max(first_wanted_, reached_);
  writer_.reset();
  forget();
}

void Dealer::send() { ports_.send(std::exchange(block_, {.epoch = block_.epoch})); }

void Dealer::end_epoch() {
  block_.ends_epoch = true;
  send();
  ++block_.epoch;
  first_wanted_ = place_ = reached_ = 0;
}

}  // namespace flowtrain
