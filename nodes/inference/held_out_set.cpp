#include "nodes/inference/held_out_set.h"

#include <fmt/core.h>

#include <algorithm>

#include "nodes/common/log.h"
#include "nodes/common/text/wording.h"
#include "nodes/corpus/chat.h"
#include "nodes/scoring/bleu_tokenizers.h"
#include "nodes/scoring/text_scores.h"

namespace flowtrain {

HeldOutSet::HeldOutSet(const HeldOutInlet& inlet, const ScoringOptions& options, MemoryLease& lease)
    : dataset(inlet.dataset), decodes(options.decodes && !dataset->has_choices()) {
  constexpr size_t per_record = 48;  // A string, and what its allocation wastes.
  while (std::optional<Batch> batch = inlet.batches.next()) {
    lease.grow(batch->bytes());
    tokens += static_cast<double>(batch->tokens.target_tokens());
    text_bytes += batch->text_bytes;
    batches.push_back(std::move(batch->tokens));
  }
  inlet.end_turn();
  take_records(inlet.records->take());
  for (const std::string& record : *records) lease.grow((examples == records ? 1 : 2) * (per_record + record.size()));
  if (decodes) choose_tokenizer(options);
}

HeldOutSet::HeldOutSet(const Dataset& whole, std::vector<std::string> texts, const ScoringOptions& options, bool first)
    : dataset(&whole), decodes(options.decodes && !whole.has_choices()) {
  take_records(std::move(texts));
  if (decodes && first) choose_tokenizer(options);
}

void HeldOutSet::take_records(std::vector<std::string> texts) {
  examples = records = std::make_shared<const std::vector<std::string>>(std::move(texts));
  if (std::ranges::any_of(*records, is_chat)) {
    std::vector<std::string> pairs;
    for (const std::string& record : *records) {
      pairs.push_back(is_chat(record) ? with_last_turn_apart(record) : record);
    }
    examples = std::make_shared<const std::vector<std::string>>(std::move(pairs));
  }
  for (const std::string& record : *examples) {
    if (!decodes || Texts(record).size() > 1) continue;
    throw std::runtime_error(
        fmt::format("{} has text alone, so there is no target to compare an output with.\n  Set "
                    "validate.metric = \"loss\", or give the set prompts and completions.",
                    dataset->key()));
  }
}

std::vector<std::string_view> HeldOutSet::references_of(std::string_view record) const {
  std::vector<std::string_view> fields;
  for_each_part(record, field_separator, [&](std::string_view field) { fields.push_back(field); });
  // An alignment may lie between the target and the others.
  fields.erase(fields.begin() + 2, fields.end() - static_cast<ptrdiff_t>(dataset->references));
  fields.erase(fields.begin());
  return fields;
}

void HeldOutSet::choose_tokenizer(const ScoringOptions& options) {
  const auto name_of = [](BleuTokenizer one) { return bleu_tokenizer_names[static_cast<size_t>(one)]; };
  const auto splits_at_spaces = [](BleuTokenizer one) {
    return one == BleuTokenizer::mteval_13a || one == BleuTokenizer::international;
  };
  ScriptCounter scripts;
  for (const std::string& record : *examples) scripts.add(Texts(record)[1]);
  tokenizer = options.tokenizer.value_or(scripts.choice());
  log::info(fmt::format("{}: BLEU has sacreBLEU's tokenizer {}{}, and {}", dataset->key(), name_of(tokenizer),
                        options.tokenizer ? "" : ", chosen by the targets",
                        counted(1 + dataset->references, "reference")));
  if (splits_at_spaces(tokenizer) && !splits_at_spaces(scripts.choice())) {
    log::warning(
        fmt::format("{}: the targets have no spaces between their words, so BLEU with {} stays near 0.\n  Set "
                    "validate.tokenize = \"{}\".",
                    dataset->key(), name_of(tokenizer), name_of(scripts.choice())));
  } else if (std::ranges::none_of(
                 *examples, [&](const std::string& record) { return has_four_words(tokenizer, Texts(record)[1]); })) {
    log::warning(fmt::format(
        "{}: no target has four words, so BLEU is 0 even for perfect outputs.\n  Go by chrf or exact_match.",
        dataset->key()));
  }
}

}  // namespace flowtrain
