#include "nodes/corpus/write/format.h"

namespace flowtrain {

void Concatenation::push(size_t input, RecordBlock block) {
  if (!tally_) tally_.emplace(*inputs_[input].dataset, announce_, true);
  tally_->add(block);
  next_ = {std::move(block), inputs_[input].index};
}

void Concatenation::finish(size_t input) {
  inputs_[input].end_turn();
  tally_.reset();
  ++current_;
}

FormattedBlock format_block(const WriteOptions& options, std::span<const Dataset> datasets, DatasetBlock input) {
  RecordBlock& block = input.block;
  FormattedBlock formatted{.permits = block.permits};
  const LineFormat::Origin origin = LineFormat::Origin::of(datasets[input.dataset]);
  LineFormat::Origin with_added = origin;
  with_added.added = options.added;
  for (const std::string& name : options.added) std::erase(with_added.keys, name);
  LineFormat kept(options.kept.style(), options.choices[input.dataset], with_added);
  formatted.lines[0].reserve(block.text.size() + block.text.size() / 8);
  for (size_t index = 0; index < block.size(); ++index) {
    const std::string_view record = block[index];
    kept.append(formatted.lines[0], &record);
  }
  formatted.news = {input.dataset, std::move(block.account), kept.flattened(),
                    kept.found(),  block.ends_epoch,         input.cut};
  if (!options.dropped) return formatted;

  LineFormat dropped(options.dropped->style(), {}, origin);
  std::ranges::stable_sort(block.rejects, {}, &RecordBlock::Reject::number);
  for (const RecordBlock::Reject& reject : block.rejects) {
    const std::string_view record = reject.text;
    const std::string place = reject.is_place ? repair_utf8(reject.text) : "";
    const std::array<LineFormat::Label, 4> labels{{{"reason", reject.reason.name},
                                                   {"rule", reject.reason.rule},
                                                   {"dataset", datasets[input.dataset].name},
                                                   {"place", place}}};
    dropped.append(formatted.lines[1], reject.is_place ? nullptr : &record,
                   std::span(labels).first(reject.is_place ? 4 : 3));
  }
  return formatted;
}

}  // namespace flowtrain
