#include "nodes/corpus/shuffle/dealer.h"

namespace flowtrain {
namespace {

class WindowShuffle {
 public:
  WindowShuffle(const ShuffleOptions& options, const RecordPorts& ports)
      : options_(options), dealer_(options, ports, [this] { return open_file(); }) {}

  void add(const RecordBlock& block) {
    dealer_.block().add_account_of(block);
    for (size_t record = 0; record < block.size(); ++record) {
      if (!dealer_.unwanted(options_.dataset.window)) dealer_.take({block.numbers[record], block[record]});
      bytes_ += block[record].size();
      if (++count_ == options_.dataset.window) deal();
    }
    if (block.ends_epoch) {
      deal();
      dealer_.end_epoch();
    } else if (dealer_.block().size() > 0) {
      dealer_.send();  // The next window may be long in coming.
    }
  }

 private:
  void deal() {
    if (dealer_.unwanted(options_.dataset.window)) {
      dealer_.pass_over(count_);
    } else if (dealer_.spilled()) {
      const Ranges ranges = dealer_.finish_ranges();
      for (size_t range = 0; range < ranges.buckets().size(); ++range) dealer_.deal(ranges, range);
    } else {
      dealer_.deal();
    }
    dealer_.forget();
    count_ = bytes_ = 0;
  }

  ScratchFile open_file() const {
    // The files may end before the window does, so only what is here is sure to be needed.
    options_.scratch.require_room(scratch_for_shuffle(count_, bytes_),
                                  "shuffling a window of " + options_.dataset.key());
    return options_.scratch.temporary();
  }

  const ShuffleOptions& options_;
  Dealer dealer_;
  uint64_t count_ = 0;  ///< Counts the window's records so far.
  uint64_t bytes_ = 0;
};

}  // namespace

void shuffle_in_windows(const ShuffleOptions& options, const RecordPorts& ports) {
  WindowShuffle shuffle(options, ports);
  while (const std::optional<RecordBlock> block = ports.receive()) shuffle.add(*block);
}

}  // namespace flowtrain
