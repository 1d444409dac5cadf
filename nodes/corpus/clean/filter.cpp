#include "nodes/corpus/clean/filter.h"
#include "nodes/corpus/chat.h"

namespace flowtrain {
namespace {

std::optional<Drop> check_lengths(const Dataset::Filter& filter, std::string_view record) {
  const Texts texts(record);
  size_t first = is_chat(record) ? 0 : count_words(texts[0]);
  for (const ChatTurn& turn : is_chat(record) ? turns_of(record) : std::vector<ChatTurn>())
    first += count_words(turn.content);
  const size_t second = texts.size() > 1 ? count_words(texts[1]) : first;
  const auto [fewer, more] = std::minmax(first, second);
  if (fewer < filter.min_words) return Drop::too_few_words;
  if (more > filter.max_words) return Drop::too_many_words;
  if (more > fewer && static_cast<double>(more) / static_cast<double>(fewer) > filter.max_ratio)
    return Drop::word_ratio;
  return std::nullopt;
}

std::optional<Drop> check_overlap(const Dataset& dataset, const HeldOutData& held_out, std::string_view record) {
  if (dataset.exclude_held_out && held_out.fields.shares_a_field(record)) return Drop::overlap;
  if (dataset.overlap_words > 0 && held_out.fields.shares_a_run(record, dataset.overlap_words))
    return Drop::overlap.by("words");
  return std::nullopt;
}

}  // namespace

size_t count_words(std::string_view text) {
  if (text.empty()) return 0;
  const auto space = [](unsigned char byte) { return (byte == ' ') | (static_cast<unsigned char>(byte - '\t') < 5); };
  uint32_t count = 1 - space(text[0]);
#pragma omp simd reduction(+ : count)
  for (size_t i = 1; i < text.size(); ++i) count += space(text[i - 1]) & (space(text[i]) ^ 1);
  return count;
}

RecordBlock filter_records(const Dataset& dataset, const HeldOutData& held_out, RecordBlock block) {
  const HeldOutSplit* split = held_out.split_of(dataset.name);
  block.keeps_rejects = dataset.keeps_rejects;
  block.drop_if([&](size_t /*record*/, std::string_view record) -> std::optional<Drop> {
    const std::string_view text = own_fields(record);
    if (const std::optional<Drop> fault = dataset.filter ? check_lengths(*dataset.filter, text) : std::nullopt) {
      return fault;
    }
    if (split != nullptr && split->holds(text)) return Drop::held_out;
    return check_overlap(dataset, held_out, text);
  });
  return block;
}

RecordBlock drop_raw_overlaps(const Dataset& dataset, const HeldOutData& held_out, RecordBlock block) {
  const HeldOutSplit* split = held_out.split_of(dataset.name);
  block.keeps_rejects = dataset.keeps_rejects;
  block.drop_if([&](size_t /*record*/, std::string_view record) {
    const std::string_view text = own_fields(record);
    // The filter counts the dataset's own held-out records under their own reason.
    return split != nullptr && split->holds(text) ? std::nullopt : check_overlap(dataset, held_out, text);
  });
  return block;
}

}  // namespace flowtrain
