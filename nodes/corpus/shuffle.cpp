#include "nodes/corpus/shuffle.h"

namespace flowtrain {

Shuffler::Shuffler(const Dataset& dataset, const Options& options, MemoryBudget& budget)
    : random_(Random(options.seed, "shuffle").fork(dataset.name)),
      epochs_(options.epochs),
      block_bytes_(options.block_bytes),
      lease_(budget, "the text of " + dataset.key() + ", which a global shuffle holds in memory,",
             "shuffle the files beforehand and set shuffle = \"none\"") {}

void Shuffler::push(RecordBlock block) {
  account_ += block.account;
  for (std::string& example : block.examples) {
    if (examples_.size() < RecordBlock::most_examples) examples_.push_back(std::move(example));
  }
  if (block.size() == 0) return;
  lease_.grow(block.bytes() + block.size() * sizeof(Entry));
  blocks_.push_back(std::move(block));
}

std::optional<RecordBlock> Shuffler::pull() {
  if (!account_.whole || epochs_.first >= epochs_.end) return std::nullopt;
  RecordBlock block{.epoch = epochs_.first};
  if (given_ == 0) {
    sort_epoch();
    block.account = account_;
    block.examples = std::exchange(examples_, {});
  }
  do {
    if (given_ == order_.size()) break;
    const Entry& entry = order_[given_++];
    block.text += blocks_[entry.block][entry.record];
    block.end_record(blocks_[entry.block].numbers[entry.record]);
  } while (block.bytes() < block_bytes_);

  if (given_ == order_.size()) {
    block.ends_epoch = true;
    ++epochs_.first;
    given_ = 0;
  }
  return block;
}

void Shuffler::sort_epoch() {
  const Random keys = random_.fork(epochs_.first);
  order_.clear();
  order_.reserve(account_.kept());
  for (uint32_t block = 0; block < blocks_.size(); ++block) {
    for (uint32_t record = 0; record < blocks_[block].size(); ++record) {
      order_.push_back({keys.bits(blocks_[block].numbers[record]), block, record});
    }
  }
  std::ranges::sort(order_, {}, &Entry::key);  // No two keys are equal.
}

}  // namespace flowtrain
