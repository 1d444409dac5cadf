#include <algorithm>
#include <numeric>
#include <tuple>

#include "nodes/batching/pool.h"

namespace flowtrain {
namespace {

void drop_front(gpu::PackedTokens& side, size_t sequences) {
  if (side.count() == 0) return;
  const int32_t tokens = side.offsets[sequences];
  side.ids.erase(side.ids.begin(), side.ids.begin() + tokens);
  side.offsets.erase(side.offsets.begin(), side.offsets.begin() + static_cast<ptrdiff_t>(sequences));
  for (int32_t& offset : side.offsets) offset -= tokens;
}

class SentencePool final : public Pool {
 public:
  explicit SentencePool(const BatchOptions& options) : options_(options) {}

  void add(const RecordTokens& record) override {
    prompts_.push_back(record.prompt);
    starts_.push_back(record.start >= 0 ? record.start : record.target.back());
    if (!record.source.empty()) source_.add(record.source);
    target_.add(record.target);
    if (record.links != nullptr) links_.add(*record.links);
    places_.push_back(seen_++);
    lost_before_.push_back(lost_);
  }

  void pass_over() override { ++seen_; }
  void lose(uint64_t tokens) override { lost_ += tokens; }

  bool full() const override {
    const bool past_one_batch =
        target_.count() > 1 && (std::ssize(target_.ids) > options_.tokens || target_.count() > options_.sequences);
    return past_one_batch && std::max(std::ssize(source_.ids), std::ssize(target_.ids)) > options_.pool;
  }

  Deal deal(bool everything, const std::optional<Random>& random) override {
    arrange();
    dealt_ = everything ? order_.size() : most_in_whole_batches();
    std::erase_if(order_, [&](const Entry& entry) { return entry.record >= dealt_; });
    batches_ = cut(dealt_);
    if (random) random->shuffle(std::span(batches_));
    const uint64_t records = next_place() - first_place_;
    return {.batches = batches_.size(),
            .records = records,
            .dropped = records - dealt_,
            .lost_tokens = next_lost() - first_lost_};
  }

  void fill(size_t index, Batch& batch) const override {
    const Span span = batches_[index];
    gpu::TokenBatch& tokens = batch.tokens;
    tokens.target.ids.reserve(span.tokens);
    for (const Entry& entry : std::span(order_).subspan(span.first, span.count)) {
      if (source_.count() > 0) tokens.source.add(source_[entry.record]);
      tokens.target.add(target_[entry.record]);
      if (links_.count() > 0) tokens.links.add(links_[entry.record]);
      tokens.unscored.push_back(prompts_[entry.record]);
      tokens.starts.push_back(starts_[entry.record]);
    }
    if (std::ranges::max(tokens.unscored) == 0) tokens.unscored = {};
    take_marks(tokens);
    batch.records = span.count;
  }

  void release() override {
    first_place_ = next_place();
    first_lost_ = next_lost();
    lost_before_.erase(lost_before_.begin(), lost_before_.begin() + static_cast<ptrdiff_t>(dealt_));
    drop_front(source_, dealt_);
    drop_front(target_, dealt_);
    drop_front(links_, dealt_);
    prompts_.erase(prompts_.begin(), prompts_.begin() + static_cast<ptrdiff_t>(dealt_));
    starts_.erase(starts_.begin(), starts_.begin() + static_cast<ptrdiff_t>(dealt_));
    places_.erase(places_.begin(), places_.begin() + static_cast<ptrdiff_t>(dealt_));
  }

 private:
  struct Entry {
    uint32_t pack = 0;  ///< In the `packed` layout, the number of its batch.
    int32_t target_length = 0;
    int32_t source_length = 0;
    uint32_t record = 0;

    auto operator<=>(const Entry&) const = default;
  };

  /// Some consecutive entries of the order.
  struct Span {
    size_t first = 0;
    int64_t count = 0;
    int64_t tokens = 0;
  };

  /// Puts each record in the first of the latest few batches that has room for it, so that lengths stay mixed.
  void pack() {
    constexpr size_t open_batches = 8;
    std::vector<Span> packs;
    for (Entry& entry : order_) {
      size_t number = packs.size() - std::min(packs.size(), open_batches);
      while (number < packs.size() && !has_room(packs[number], entry)) ++number;
      if (number == packs.size()) packs.emplace_back();
      ++packs[number].count;
      packs[number].tokens += entry.target_length;
      entry.pack = static_cast<uint32_t>(number);
    }
  }

  bool has_room(const Span& span, const Entry& entry) const {
    return span.count < options_.sequences && span.tokens + entry.target_length <= options_.tokens;
  }

  void arrange() {
    order_.clear();
    for (uint32_t record = 0; record < places_.size(); ++record) {
      order_.push_back({0, static_cast<int32_t>(target_.length(record)),
                        static_cast<int32_t>(source_.count() > 0 ? source_.length(record) : 0), record});
    }
    if (options_.layout == BatchOptions::Layout::packed) pack();
    std::sort(order_.begin(), order_.end());
  }

  /// The batches that the first `records` to arrive would make.
  std::vector<Span> cut(size_t records) const {
    std::vector<Span> spans;
    for (size_t index = 0; index < order_.size(); ++index) {
      const Entry& entry = order_[index];
      if (entry.record >= records) continue;
      if (spans.empty() || !has_room(spans.back(), entry) || entry.pack != order_[spans.back().first].pack) {
        spans.push_back({.first = index});
      }
      ++spans.back().count;
      spans.back().tokens += entry.target_length;
    }
    return spans;
  }

  /// Giving back the last to arrive lets the next pool begin at one record. Fewer records never make more batches, so
  /// a bisection finds the most that do without the last, short batch.
  size_t most_in_whole_batches() const {
    const size_t batches = cut(order_.size()).size();
    size_t few = 1;
    size_t many = order_.size();
    while (many - few > 1) {
      const size_t middle = std::midpoint(few, many);
      (cut(middle).size() < batches ? few : many) = middle;
    }
    return few;
  }

  uint64_t next_place() const { return dealt_ < places_.size() ? places_[dealt_] : seen_; }
  uint64_t next_lost() const { return dealt_ < places_.size() ? lost_before_[dealt_] : lost_; }

  BatchOptions options_;
  gpu::PackedTokens source_;
  gpu::PackedTokens target_;
  gpu::PackedTokens links_;
  std::vector<int32_t> prompts_;
  std::vector<int32_t> starts_;
  std::vector<uint64_t> places_;  ///< Of each record among all that were seen, dropped ones too.
  uint64_t first_place_ = 0;
  uint64_t seen_ = 0;
  // The same three of the tokens that were lost.
  std::vector<uint64_t> lost_before_;
  uint64_t first_lost_ = 0;
  uint64_t lost_ = 0;
  std::vector<Entry> order_;
  std::vector<Span> batches_;
  size_t dealt_ = 0;
};

}  // namespace

void take_marks(gpu::TokenBatch& batch) {
  gpu::PackedTokens& target = batch.target;
  if (std::ranges::none_of(target.ids, has_mark)) return;
  std::vector<uint8_t> scored(target.ids.size());
  for (int64_t sequence = 0; sequence < target.count(); ++sequence) {
    for (int32_t place = target.offsets[sequence]; place < target.offsets[sequence + 1]; ++place) {
      scored[place] = !has_mark(target.ids[place]) && batch.scores(sequence, place) ? 1 : 0;
      target.ids[place] = without_mark(target.ids[place]);
    }
  }
  batch.scored = std::move(scored);
  batch.unscored = {};
}

std::unique_ptr<Pool> make_sentence_pool(const BatchOptions& options) {
  return std::make_unique<SentencePool>(options);
}

}  // namespace flowtrain
