#include "nodes/inference/model_node/gather.h"

#include <algorithm>

namespace flowtrain {

void Gatherer::push(size_t input, RecordBlock block) {
  datasets_.push(input, std::move(block));
  std::optional<DatasetBlock> next = datasets_.pull();
  if (!next) return;
  RecordBlock& from = next->block;
  RecordBlock& into = open_.records.block;
  open_.records.dataset = next->dataset;
  into.account += from.account;
  // What was dropped goes with the portion of its neighbours, so that it is written in the order of the files.
  std::ranges::stable_sort(from.rejects, {}, &RecordBlock::Reject::number);
  auto reject = from.rejects.begin();
  for (size_t index = 0; index <= from.size(); ++index) {
    for (; reject != from.rejects.end() && (index == from.size() || reject->number < from.numbers[index]); ++reject) {
      into.add_reject(std::move(*reject));
      emit_if_full();
    }
    if (index == from.size()) break;
    into.add(from[index], from.numbers[index]);
    // A record that is larger than a portion ends its own, so a permit never waits here for further records.
    if (from[index].size() >= Portion::most_bytes) into.permits = from.permits;
    emit_if_full();
  }
  if (!from.ends_epoch) return;
  into.ends_epoch = true;
  emit();
  open_.first = 0;
  limit_ = first_limit;
}

void Gatherer::emit_if_full() {
  const RecordBlock& block = open_.records.block;
  // A reject's text may name a path, which must not move the portion's end. So rejects go only by their number.
  if (block.size() + block.rejects.size() >= limit_ || block.text.size() >= Portion::most_bytes) emit();
}

void Gatherer::emit() {
  Portion next{{.dataset = open_.records.dataset}, open_.first + open_.records.block.size()};
  ready_.push_back(std::exchange(open_, std::move(next)));
  limit_ = std::min(2 * limit_, Portion::most_records);
}

std::optional<Portion> Gatherer::pull() {
  if (ready_.empty()) return std::nullopt;
  Portion portion = std::move(ready_.front());
  ready_.pop_front();
  return portion;
}

}  // namespace flowtrain
