#include "nodes/curriculum/mixer.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

namespace flowtrain {

Mixer::Mixer(std::span<const Dataset> datasets, const std::vector<Stage>& stages, const Options& options)
    : stages_(stages),
      accounts_(options.known),
      most_epochs_(options.epochs),
      block_bytes_(options.block_bytes),
      numbers_by_dataset_(options.numbers_by_dataset),
      place_(options.start) {
  accounts_.resize(datasets.size());
  place_.lanes.resize(datasets.size());
  place_.skip = 0;
  for (size_t input = 0; input < datasets.size(); ++input) {
    if (accounts_[input].whole) place_.lanes[input].length = accounts_[input].kept();
    inputs_.push_back({.tally = Tally(datasets[input], !accounts_[input].whole),
                       .marks = datasets[input].marks,
                       .live = !datasets[input].stream().empty(),
                       .skip = place_.lanes[input].record});
  }
  // The first input that is wanted depends on the stage. With none yet, this gives no block.
  pull();
}

void Mixer::push(size_t input, RecordBlock block) {
  Input& from = inputs_[input];
  from.tally.add(block);
  const Account& account = from.tally.account();
  if (account.whole || !accounts_[input].whole) accounts_[input] = account;
  if (account.whole) place_.lanes[input].length = account.kept();

  if (block.skipped > from.skip) throw std::logic_error("a node passed over records that are yet to be used");
  from.skip -= block.skipped;
  from.next = std::min<uint64_t>(from.skip, block.size());
  from.skip -= from.next;
  if (from.skip > 0 && block.ends_epoch) {
    throw std::runtime_error(
        "the data has fewer records than it had at the checkpoint.\n  Put the files back as they were, or begin anew "
        "with --restart.");
  }
  if (numbers_by_dataset_) std::ranges::fill(block.numbers, input);
  if (from.marks != 0) {
    for (uint64_t& number : block.numbers) number |= from.marks;
  }
  from.block = std::move(block);
}

std::optional<MixedBlock> Mixer::pull() {
  while (!done_) {
    if (active_.empty() && !begin_epoch()) break;
    if ((hurry_ || block_.records.bytes() >= block_bytes_) && place_.position % group_ == 0) return send(false);

    // The leading dataset comes first, since the end of its pass shows only after its last record.
    const size_t leading = stage().leading;
    const size_t input = inputs_[leading].left() == 0 ? leading : choose();
    Input& from = inputs_[input];
    if (from.left() > 0) {
      const bool may_be_over = place_.owed > 0 || stage().ends_by_counts();
      take(input, run_length(input));
      if ((may_be_over || stage().records == taken_) && stage().over(place_)) return send(true);
    } else if (std::exchange(from.block.ends_epoch, false)) {
      ++place_.lanes[input].epoch;
      place_.lanes[input].record = 0;
    } else if (from.ended) {
      done_ = block_.ran_dry = true;
      return send(false);
    } else {
      wanted_ = input;
      return std::nullopt;
    }

    if (input != leading || place_.position == 0) continue;
    if (pass_is_complete() || stage().over(place_)) return send(true);
    done_ = leading_left() == 0;
    if (done_) return send(false);
  }
  done_ = true;
  return std::nullopt;
}

bool Mixer::begin_epoch() {
  if (static_cast<double>(place_.epoch) >= most_epochs_) return false;
  if (place_.position == 0 && stage().over(place_)) {
    if (place_.stage + 1 == stages_.size()) return false;
    place_.begin_next_stage();
  }
  // An end that was lowered since the start was noted may already be behind.
  if (place_.position > 0 && stage().over(place_)) {
    ++place_.epoch;
    place_.position = 0;
    return begin_epoch();
  }
  if (leading_left() == 0) return false;

  taken_ = 0;
  for (size_t input = 0; input < inputs_.size(); ++input) {
    if (stage().shares[input] > 0) active_.push_back(input);
    taken_ += place_.lanes[input].taken;
  }
  group_ = group_of(stage().modifiers);
  block_.trail.start = place_;
  return true;
}

// Balinski and Young's quota method: of the datasets that are not ahead of their share, the one whose next record is
// due soonest.
size_t Mixer::choose() const {
  if (stage().by_tokens) return choose_by_tokens();
  const auto place = static_cast<double>(taken_ + 1);
  size_t chosen = stage().leading;
  double soonest = INFINITY;
  for (const size_t input : active_) {
    const auto taken = static_cast<double>(place_.lanes[input].taken);
    const double share = stage().shares[input];
    const double due = (taken + 1) / share;
    if (taken >= share * place || due >= soonest) continue;
    chosen = input;
    soonest = due;
  }
  return chosen;
}

size_t Mixer::choose_by_tokens() const {
  return std::ranges::min(active_, {}, [&](size_t input) {
    return std::pair(static_cast<double>(place_.lanes[input].tokens) / stage().shares[input], input != stage().leading);
  });
}

uint64_t Mixer::run_length(size_t input) const {
  if (active_.size() > 1 || stage().counts_tokens() || place_.owed > 0) return 1;
  const Bookmark::Lane& lane = place_.lanes[input];
  uint64_t count = std::min({uint64_t{inputs_[input].left()}, stage().records - taken_, leading_left()});
  if (lane.record < lane.start_record) count = std::min(count, lane.start_record - lane.record);
  if (hurry_ || block_.records.bytes() >= block_bytes_) return std::min(count, group_ - place_.position % group_);
  // The input's last records wait for its next block, so that ours are about as large as its own.
  const uint64_t ragged = (place_.position + count) % group_;
  return count > ragged && count == inputs_[input].left() ? count - ragged : count;
}

uint64_t Mixer::leading_left() const {
  const Bookmark::Lane& lane = place_.lanes[stage().leading];
  if (lane.length == 0 || place_.owed > 0) return UINT64_MAX;
  uint64_t left = UINT64_MAX;
  if (stage().splits_epochs()) left = records_in(stage().epochs, lane.length) - lane.taken;
  if (const double share = most_epochs_ - static_cast<double>(place_.epoch); share < 1) {
    // The subtraction has rounded the share.
    const uint64_t end = records_in(share - 1e-15 * most_epochs_, lane.length);
    left = std::min(left, end - std::min(end, lane.taken % lane.length));
  }
  return left;
}

void Mixer::take(size_t input, size_t count) {
  Input& from = inputs_[input];
  RecordBlock& out = block_.records;
  if (stage().counts_tokens()) count_tokens(input, from.block.sizes.at(from.next));
  if (from.next == 0 && count == from.block.size() && out.size() == 0) {
    out = {.text = std::move(from.block.text),
           .ends = std::exchange(from.block.ends, {}),
           .numbers = std::move(from.block.numbers)};
  } else {
    if (out.size() == 0) out.text.reserve(block_bytes_ + block_bytes_ / 8);
    for (const size_t end = from.next + count; from.next < end; ++from.next) {
      out.add(from.block[from.next], from.block.numbers[from.next]);
    }
  }
  // A huge record is the last of its block, which must not stay until this input's next turn.
  if (from.left() == 0 && !from.block.permits.empty()) {
    const RecordBlock spent = std::exchange(from.block, {.ends_epoch = from.block.ends_epoch});
    out.permits.insert(out.permits.end(), spent.permits.begin(), spent.permits.end());
    from.next = 0;
  }
  place_.lanes[input].record += count;
  place_.lanes[input].taken += count;
  place_.position += count;
  place_.owed -= std::min<uint64_t>(place_.owed, count);
  taken_ += count;
  const bool waits = from.live && from.left() < group_;
  const bool sizeable = active_.size() == 1 && out.bytes() >= block_bytes_ / 2;
  // An epoch's last block is better sent with its end.
  const bool last = from.left() == 0 && from.block.ends_epoch;
  hurry_ = hurry_ || ((waits || sizeable) && !last);
}

void Mixer::count_tokens(size_t input, RecordSize size) {
  if (stage().overflow != Stage::Overflow::joined && size.batched > stage().tokens_a_step) {
    const auto left = static_cast<uint32_t>(stage().overflow == Stage::Overflow::cut ? stage().tokens_a_step : 0);
    size = {std::min(size.scored, left), left};
  }
  // A dataset whose records are all dropped must not keep the turn for ever.
  if (stage().by_tokens) place_.lanes[input].tokens += std::max<uint32_t>(1, size.scored);
  if (place_.counted_ahead > 0) {
    --place_.counted_ahead;
    return;
  }
  place_.tokens += size.scored;
  place_.batched_tokens += size.batched;
  place_.batched_records += size.batched > 0 ? 1 : 0;
}

bool Mixer::pass_is_complete() const {
  const Bookmark::Lane& lane = place_.lanes[stage().leading];
  return lane.record == lane.start_record && lane.epoch > lane.start_epoch;
}

MixedBlock Mixer::send(bool ends_epoch) {
  MixedBlock block = std::exchange(block_, {});
  block.records.epoch = place_.epoch;
  block.records.ends_epoch = ends_epoch;
  block.records.trim();
  block.accounts = accounts_;
  if (ends_epoch) {
    ++place_.epoch;
    place_.position = place_.owed = 0;
    block.trail.end = place_;
    block.trail.ends_stage = stage().over(place_);
    active_.clear();
  }
  block_.trail.start = place_;
  hurry_ = false;
  return block;
}

MixedBlock modify_block(const std::vector<Stage>& stages, uint64_t seed, MixedBlock block) {
  const Bookmark& start = block.trail.start;
  const Modifiers& modifiers = stages[start.stage].modifiers;
  if (modifiers.empty()) return block;
  Modified modified =
      modify(modifiers, Random(seed, "modify").fork(start.epoch), start.position, std::move(block.records));
  block.records = std::move(modified.block);
  block.trail.dropped = std::move(modified.dropped);
  return block;
}

}  // namespace flowtrain
