#include <algorithm>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "nodes/batching/pool.h"

namespace flowtrain {
namespace {

class BlockPool final : public Pool {
 public:
  BlockPool(const BatchOptions& options, uint64_t skip)
      : length_(options.length),
        batch_sequences_(std::clamp<int64_t>(options.tokens / options.length, 1, options.sequences)),
        capacity_(std::max<size_t>(1, options.pool / (length_ * batch_sequences_)) * length_ * batch_sequences_),
        offset_(skip) {}

  void add(std::span<const int32_t> /*source*/, std::span<const int32_t> tokens, int32_t /*prompt*/) override {
    end_token_ = tokens.back();
    if (text_.empty()) {
      if (offset_ >= tokens.size()) {
        throw std::runtime_error(
            "the data is not what it was at the checkpoint.\n  Put the files back as they were, "
            "or begin anew with --restart.");
      }
      text_.push_back(offset_ == 0 ? end_token_ : tokens[offset_ - 1]);
      tokens = tokens.subspan(offset_);
    }
    text_.insert(text_.end(), tokens.begin(), tokens.end());
  }

  void pass_over() override { throw std::logic_error("no record is too long for blocks"); }

  bool full() const override { return text_.size() > start_ + 1 + capacity_; }

  Deal deal(bool everything, const std::optional<Random>& random) override {
    dealt_ = everything ? text_.size() - start_ - 1 : capacity_;
    order_.resize((dealt_ + length_ - 1) / length_);
    std::iota(order_.begin(), order_.end(), 0);
    if (random) random->shuffle(std::span(order_));

    const std::span<const int32_t> tokens = std::span(text_).subspan(start_ + 1, dealt_);
    const auto records = static_cast<uint64_t>(std::ranges::count(tokens, end_token_));
    const uint64_t unfinished = std::find(tokens.rbegin(), tokens.rend(), end_token_) - tokens.rbegin();
    offset_ = records == 0 ? offset_ + unfinished : unfinished;
    return {.batches = (order_.size() + batch_sequences_ - 1) / batch_sequences_,
            .records = records,
            .next_token = offset_};
  }

  void fill(size_t index, Batch& batch) const override {
    gpu::TokenBatch& tokens = batch.tokens;
    const size_t end = std::min((index + 1) * batch_sequences_, order_.size());
    tokens.target.ids.reserve((end - index * batch_sequences_) * length_);
    for (size_t place = index * batch_sequences_; place < end; ++place) {
      const size_t first = order_[place] * length_;
      tokens.starts.push_back(text_[start_ + first]);
      tokens.target.add(std::span(text_).subspan(start_ + first + 1, std::min(length_, dealt_ - first)));
    }
    batch.records = std::ranges::count(tokens.target.ids, end_token_);
  }

  void release() override {
    start_ += dealt_;
    // One record may fill many pools, and is not moved for each.
    if (full()) return;
    text_.erase(text_.begin(), text_.begin() + static_cast<ptrdiff_t>(std::exchange(start_, 0)));
  }

 private:
  size_t length_;
  size_t batch_sequences_;
  size_t capacity_;  ///< In tokens: a whole number of batches.
  uint64_t offset_;  ///< Of the next pool in its first record.
  int32_t end_token_ = 0;
  std::vector<int32_t> text_;
  size_t start_ = 0;  ///< The place in `text_` of the token before the pool's first.
  size_t dealt_ = 0;
  std::vector<uint32_t> order_;
};

}  // namespace

std::unique_ptr<Pool> make_block_pool(const BatchOptions& options, uint64_t skip) {
  return std::make_unique<BlockPool>(options, skip);
}

}  // namespace flowtrain
