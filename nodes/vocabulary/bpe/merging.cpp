#include "nodes/vocabulary/bpe/merging.h"

#include <algorithm>
#include <optional>
#include <queue>
#include <unordered_map>
#include <utility>

namespace flowtrain::bpe {
namespace {

/// The words' tokens end to end, with a count of each pair of neighbours and a list of where it has occurred.
class PairIndex {
 public:
  using Pair = uint64_t;

  explicit PairIndex(std::span<const WordCounts> parts) {
    size_t bytes = 0;
    for (const WordCounts& part : parts) {
      for (int32_t word = 0; word < part.words.size(); ++word) bytes += part.words[word].size() + 1;
    }
    places_.reserve(bytes + 1);
    places_.emplace_back();
    for (const WordCounts& part : parts) {
      for (int32_t word = 0; word < part.words.size(); ++word) add_word(part.words[word], part.counts[word]);
    }
    queue_grown();
  }

  static Pair pair_of(int32_t left, int32_t right) { return static_cast<Pair>(left) << 32 | static_cast<Pair>(right); }

  /// The commonest pair, or none if no word has two tokens.
  std::optional<Pair> commonest() {
    // A count that has fallen since its pair was queued is corrected only as that comes to the top.
    for (; !queue_.empty(); queue_.pop()) {
      const auto [count, reversed] = queue_.top();
      const auto entry = pairs_.find(~reversed);
      if (entry == pairs_.end()) continue;
      if (entry->second.count == count) return entry->first;
      if (entry->second.count < count) queue_.emplace(entry->second.count, reversed);
    }
    return std::nullopt;
  }

  /// Replaces each occurrence of the pair by `token`, from the left.
  void merge(Pair pair, int32_t token) {
    std::vector<uint32_t> starts = std::move(pairs_.at(pair).starts);
    listed_ -= starts.size();
    std::ranges::sort(starts);
    for (const uint32_t start : starts) {
      Place& left = places_[start];
      if (left.token == none || pair_at(start) != pair) continue;
      const uint32_t before = left.previous;
      const uint32_t after = places_[left.next].next;
      for (const uint32_t place : {before, start, left.next}) forget(place);
      places_[left.next].token = none;
      left.token = token;
      left.next = after;
      places_[after].previous = start;
      for (const uint32_t place : {before, start}) note(place);
    }
    queue_grown();
  }

  size_t bytes() const {
    constexpr size_t pair_bytes = 112;  // A node of the table with its bucket, and the least that a list takes.
    return places_.size() * sizeof(Place) + pairs_.size() * pair_bytes + 2 * listed_ * sizeof(uint32_t) +
           2 * queue_.size() * sizeof(Queued);
  }

 private:
  static constexpr int32_t none = -1;

  /// One byte of a word. It has a token if one begins there. A place with none lies between two words.
  struct Place {
    int32_t token = none;
    uint32_t previous = 0;
    uint32_t next = 0;
    uint32_t count = 0;  ///< How often its word occurs.
  };

  struct Entry {
    uint32_t count = 0;
    bool has_grown = false;
    std::vector<uint32_t> starts;  ///< Some may since have become parts of other pairs.
  };

  /// A count and the complement of its pair, so that the largest is the one to merge.
  using Queued = std::pair<uint32_t, Pair>;

  void add_word(std::string_view word, uint32_t count) {
    const auto first = static_cast<uint32_t>(places_.size());
    for (const char byte : word) {
      const auto place = static_cast<uint32_t>(places_.size());
      places_.push_back({static_cast<unsigned char>(byte), place - 1, place + 1, count});
    }
    places_.emplace_back();
    for (uint32_t place = first; place + 2 < places_.size(); ++place) note(place);
  }

  Pair pair_at(uint32_t place) const { return pair_of(places_[place].token, places_[places_[place].next].token); }
  bool begins_pair(uint32_t place) const {
    return places_[place].token != none && places_[places_[place].next].token != none;
  }

  void note(uint32_t place) {
    if (!begins_pair(place)) return;
    Entry& entry = pairs_[pair_at(place)];
    entry.count += places_[place].count;
    entry.starts.push_back(place);
    ++listed_;
    if (!std::exchange(entry.has_grown, true)) grown_.push_back(pair_at(place));
  }

  void forget(uint32_t place) {
    if (!begins_pair(place)) return;
    const auto entry = pairs_.find(pair_at(place));
    entry->second.count -= places_[place].count;
    if (entry->second.count > 0) return;
    listed_ -= entry->second.starts.size();
    pairs_.erase(entry);
  }

  void queue_grown() {
    for (const Pair pair : std::exchange(grown_, {})) {
      const auto entry = pairs_.find(pair);
      if (entry != pairs_.end() && std::exchange(entry->second.has_grown, false))
        queue_.emplace(entry->second.count, ~pair);
    }
  }

  std::vector<Place> places_;
  std::unordered_map<Pair, Entry> pairs_;
  std::vector<Pair> grown_;
  std::priority_queue<Queued> queue_;
  size_t listed_ = 0;  ///< How many starts the entries have in all.
};

}  // namespace

void WordCounts::add(std::string_view word, uint32_t count) {
  const int32_t number = words.add(word);
  if (number == std::ssize(counts)) {
    counts.push_back(0);
    text_bytes_ += word.size();
  }
  counts[number] += count;
}

size_t WordCounts::bytes() const {
  constexpr size_t entry_bytes = 48;  // Its slots, its start and its count, in tables that double as they grow.
  return 2 * text_bytes_ + counts.size() * entry_bytes;
}

LearnedMerges learn_merges(std::span<const WordCounts> parts, int64_t wanted_tokens,
                           const std::function<void(size_t)>& hold) {
  LearnedMerges learned;
  for (int byte = 0; byte < 256; ++byte) learned.tokens.add(std::string(1, static_cast<char>(byte)));
  constexpr size_t bytes_a_byte = 24;
  size_t text_bytes = 0;
  for (const WordCounts& part : parts) {
    for (int32_t word = 0; word < part.words.size(); ++word) text_bytes += part.words[word].size() + 1;
  }
  hold(bytes_a_byte * text_bytes);
  PairIndex index(parts);
  for (std::optional<PairIndex::Pair> pair; learned.tokens.size() < wanted_tokens && (pair = index.commonest());) {
    const auto left = static_cast<int32_t>(*pair >> 32);
    const auto right = static_cast<int32_t>(*pair & UINT32_MAX);
    // Two merges may spell one token.
    const int32_t token = learned.tokens.add(std::string(learned.tokens[left]).append(learned.tokens[right]));
    learned.merges.push_back({left, right, token});
    index.merge(*pair, token);
    hold(index.bytes());
  }
  return learned;
}

}  // namespace flowtrain::bpe
