#include "nodes/corpus/clean/held_out.h"

#include <bit>

#include "nodes/corpus/clean/text/shingles.h"

#include "nodes/common/text/utf8.h"

namespace flowtrain {

void HeldOutSplit::offer(std::string_view text, uint64_t number) {
  constexpr size_t overhead = 112;  // A node of the map, and the allocator's share of it and of its text.
  const TextHash hash = TextHash::of(text);
  if (records_.size() == wanted_ && records_.rbegin()->first < hash) {
    left_some_ = true;
    return;
  }
  if (records_.contains(hash)) return;
  records_[hash] = {number, std::string(text)};
  bytes_ += overhead + text.size();
  if (records_.size() <= wanted_) return;
  bytes_ -= overhead + records_.extract(std::prev(records_.end())).mapped().text.size();
  left_some_ = true;
}

std::vector<const HeldOutSplit::Record*> HeldOutSplit::records() const {
  std::vector<const Record*> ordered;
  ordered.reserve(records_.size());
  for (const auto& entry : records_) ordered.push_back(&entry.second);
  std::ranges::sort(ordered, {}, &Record::number);
  return ordered;
}

void FieldSet::add(std::string_view record) {
  const Texts texts(record);
  for (size_t field = 0; field < texts.size(); ++field) {
    if (!is_blank(texts[field])) hashes_.push_back(TextHash::of(texts[field], field));
  }
}

static std::vector<uint64_t> runs_of(std::string_view text, size_t words) {
  std::vector<uint64_t> runs;
  hash_words(text, runs);
  join_into_shingles(runs, words);
  return runs;
}

bool FieldSet::add_runs(std::string_view record, size_t words) {
  const Texts texts(record);
  const size_t before = runs_.size();
  for (size_t field = 0; field < texts.size(); ++field)
    std::ranges::copy(runs_of(texts[field], words), std::back_inserter(runs_));
  return runs_.size() > before;
}

void FieldSet::seal() {
  std::ranges::sort(hashes_);
  std::ranges::sort(runs_);
  run_bits_.assign(runs_.empty() ? 0 : std::bit_ceil(runs_.size() / 4 + 1), 0);
  for (const uint64_t run : runs_) run_bits_[run / 64 & (run_bits_.size() - 1)] |= uint64_t{1} << run % 64;
}

bool FieldSet::shares_a_run(std::string_view record, size_t words) const {
  const auto is_known = [&](uint64_t run) {
    return (run_bits_[run / 64 & (run_bits_.size() - 1)] >> run % 64 & 1) != 0 &&
           std::ranges::binary_search(runs_, run);
  };
  const Texts texts(record);
  for (size_t field = 0; field < texts.size() && !runs_.empty(); ++field) {
    if (std::ranges::any_of(runs_of(texts[field], words), is_known)) return true;
  }
  return false;
}

bool FieldSet::shares_a_field(std::string_view record) const {
  const Texts texts(record);
  for (size_t field = 0; field < texts.size(); ++field) {
    if (std::ranges::binary_search(hashes_, TextHash::of(texts[field], field))) return true;
  }
  return false;
}

size_t HeldOutData::bytes() const {
  size_t total = fields.bytes();
  for (const auto& entry : splits) total += entry.second.bytes();
  return total;
}

}  // namespace flowtrain
