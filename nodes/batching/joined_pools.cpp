// The layouts that join records end to end.

#include <algorithm>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "nodes/batching/pool.h"

namespace flowtrain {
namespace {

class JoinedPool : public Pool {
 public:
  JoinedPool(const BatchOptions& options, uint64_t skip)
      : length_(options.length),
        batch_sequences_(options.whole_sequences()),
        capacity_(std::max<size_t>(1, options.pool / (length_ * batch_sequences_)) * length_ * batch_sequences_),
        offset_(skip) {}

  void add(const RecordTokens& record) override {
    std::span<const int32_t> tokens = record.target;
    end_token_ = tokens.back();
    starts_itself_ = starts_itself_ || record.starts_itself;
    if (text_.empty()) {
      if (offset_ >= tokens.size()) {
        throw std::runtime_error(
            "the data is not what it was at the checkpoint.\n  Put the files back as they were, "
            "or begin anew with --restart.");
      }
      text_.push_back(offset_ == 0 ? end_token_ : tokens[offset_ - 1]);
      tokens = tokens.subspan(offset_);
    }
    rest_ = tokens;
    top_up();
  }

  void pass_over() override { throw std::logic_error("no record is too long to be joined"); }

  bool full() const override { return text_.size() > 1 + capacity_; }

  Deal deal(bool everything, const std::optional<Random>& random) override {
    // A stage that was shortened at a resume may end before the pool's first record.
    if (text_.empty()) return {};
    dealt_ = everything ? text_.size() - 1 : capacity_;
    const std::span<const int32_t> tokens = text().subspan(1);
    const auto records = static_cast<uint64_t>(std::ranges::count(tokens, end_token_));
    const uint64_t unfinished = std::find(tokens.rbegin(), tokens.rend(), end_token_) - tokens.rbegin();
    offset_ = records == 0 ? offset_ + unfinished : unfinished;
    return {.batches = arrange(random), .records = records, .next_token = offset_, .tokens = dealt_};
  }

  void fill(size_t index, Batch& batch) const override {
    batch.tokens.target.ids.reserve(std::min(batch_sequences_ * length_, dealt_));
    cut(index, batch.tokens);
    batch.records = std::ranges::count(batch.tokens.target.ids, end_token_);
    for (std::vector<int32_t>* ids : {&batch.tokens.starts, &batch.tokens.target.ids}) {
      for (int32_t& id : *ids) id = without_mark(id);
    }
  }

  void release() override {
    text_.erase(text_.begin(), text_.begin() + static_cast<ptrdiff_t>(dealt_));
    top_up();
  }

 protected:
  /// Plans the deal's batches, and gives their number.
  virtual size_t arrange(const std::optional<Random>& random) = 0;
  virtual void cut(size_t index, gpu::TokenBatch& batch) const = 0;

  size_t length() const { return length_; }
  size_t batch_sequences() const { return batch_sequences_; }
  size_t dealt() const { return dealt_; }
  /// What was dealt, after the token before it.
  std::span<const int32_t> text() const { return std::span(text_).first(dealt_ + 1); }
  void add_sequence(gpu::TokenBatch& batch, size_t first, size_t count) const {
    batch.starts.push_back(text()[first]);
    batch.target.add(text().subspan(first + 1, count));
  }
  /// Adds the stretch as one sequence for each record that it has a part of.
  void add_documents(gpu::TokenBatch& batch, size_t first, size_t count) const {
    // A sequence begins where the model reads the end token, or the token after it if that starts a record.
    const size_t behind = starts_itself_ ? 1 : 0;
    const size_t end = first + count;
    for (size_t place = first + 1; place < end; ++place) {
      if (text()[place - behind] != end_token_) continue;
      add_sequence(batch, first, place - first);
      first = place;
    }
    add_sequence(batch, first, end - first);
  }

 private:
  /// One record may fill many pools, and is copied only as they need it.
  void top_up() {
    const std::span<const int32_t> taken = rest_.first(std::min(rest_.size(), capacity_ + 2 - text_.size()));
    text_.insert(text_.end(), taken.begin(), taken.end());
    rest_ = rest_.subspan(taken.size());
  }

  size_t length_;
  size_t batch_sequences_;
  size_t capacity_;  ///< In tokens: a whole number of batches.
  uint64_t offset_;  ///< Of the next pool in its first record.
  int32_t end_token_ = 0;
  bool starts_itself_ = false;
  std::vector<int32_t> text_;      ///< It begins with the token before the pool's first.
  std::span<const int32_t> rest_;  ///< Of the last record.
  size_t dealt_ = 0;
};

class BlockPool final : public JoinedPool {
 public:
  BlockPool(const BatchOptions& options, uint64_t skip)
      : JoinedPool(options, skip), mask_documents_(options.mask_documents) {}

 private:
  size_t arrange(const std::optional<Random>& random) override {
    order_.resize((dealt() + length() - 1) / length());
    std::iota(order_.begin(), order_.end(), 0);
    if (random) random->shuffle(std::span(order_));
    return (order_.size() + batch_sequences() - 1) / batch_sequences();
  }

  void cut(size_t index, gpu::TokenBatch& batch) const override {
    const size_t end = std::min((index + 1) * batch_sequences(), order_.size());
    for (size_t place = index * batch_sequences(); place < end; ++place) {
      const size_t first = order_[place] * length();
      const size_t count = std::min(length(), dealt() - first);
      mask_documents_ ? add_documents(batch, first, count) : add_sequence(batch, first, count);
    }
  }

  bool mask_documents_;
  std::vector<uint32_t> order_;
};

class StreamPool final : public JoinedPool {
 public:
  StreamPool(const BatchOptions& options, uint64_t skip, const LaneOptions& lanes)
      : JoinedPool(options, skip), options_(lanes) {}

 private:
  size_t arrange(const std::optional<Random>& /*random*/) override {
    lanes_ = std::clamp<size_t>(dealt() / options_.least_tokens, 1, batch_sequences());
    return (start_of(1) + length() - 1) / length();
  }

  void cut(size_t index, gpu::TokenBatch& batch) const override {
    batch.lanes = static_cast<int64_t>(lanes_);
    batch.continues = index > 0;
    const size_t done = index * length();
    for (size_t lane = 0; lane < lanes_ && start_of(lane) + done < start_of(lane + 1); ++lane) {
      const size_t count = std::min(length(), start_of(lane + 1) - start_of(lane) - done);
      add_sequence(batch, start_of(lane) + done, count);
      if (!options_.mirrored) continue;
      const std::span<const int32_t> stretch = text().subspan(start_of(lane + 1) - done - count, count + 1);
      batch.mirror.ids.insert(batch.mirror.ids.end(), stretch.rbegin(), stretch.rend());
      batch.mirror.end_sequence();
    }
  }

  /// The first lanes take what is left over, a token each.
  size_t start_of(size_t lane) const { return dealt() / lanes_ * lane + std::min(lane, dealt() % lanes_); }

  LaneOptions options_;
  size_t lanes_ = 1;
};

}  // namespace

std::unique_ptr<Pool> make_block_pool(const BatchOptions& options, uint64_t skip) {
  return std::make_unique<BlockPool>(options, skip);
}

std::unique_ptr<Pool> make_stream_pool(const BatchOptions& options, uint64_t skip, const LaneOptions& lanes) {
  return std::make_unique<StreamPool>(options, skip, lanes);
}

}  // namespace flowtrain
