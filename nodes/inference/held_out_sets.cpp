#include "nodes/inference/held_out_sets.h"

#include <fmt/core.h>

#include <stdexcept>

#include "nodes/common/log.h"
#include "nodes/common/text/utf8.h"
#include "nodes/common/text/wording.h"
#include "nodes/corpus/chat.h"
#include "nodes/scoring/text_scores.h"

namespace flowtrain {
namespace {

/// Its first bytes, ended before a space where there is one.
std::string_view start_of(std::string_view text, size_t most) {
  if (text.size() <= most) return text;
  if (const size_t space = text.rfind(' ', most); space != std::string_view::npos && space > 0) most = space;
  while (continues_character(text[most])) --most;
  return text.substr(0, most);
}

int64_t longest_in(const gpu::TokenBatch& batch) {
  int64_t longest = 0;
  for (const gpu::PackedTokens* side : {&batch.source, &batch.target}) {
    for (int64_t sequence = 0; sequence < side->count(); ++sequence)
      longest = std::max(longest, side->length(sequence));
  }
  return longest;
}

/// On one line.
std::string shown(std::string_view text) {
  constexpr size_t most = 300;
  std::string line(start_of(text, most));
  std::ranges::replace_if(line, [](char byte) { return is_ascii(byte) && byte < ' '; }, ' ');
  return text.size() > most ? line + " …" : line;
}

}  // namespace

MemoryLease HeldOutSets::take_in(const std::vector<HeldOutInlet>& inlets, MemoryBudget& budget) {
  MemoryLease lease(budget, "the held-out data", "use smaller held-out sets");
  for (const HeldOutInlet& inlet : inlets) sets_.emplace_back(inlet, options_, lease);
  return lease;
}

int64_t HeldOutSets::longest() const {
  int64_t longest = 0;
  for (const Set& set : sets_) {
    for (const gpu::TokenBatch& batch : set.batches) longest = std::max(longest, longest_in(batch));
  }
  return longest;
}

void HeldOutSets::try_longest() const {
  const int64_t tokens = longest();
  for (const Set& set : sets_) {
    const auto batch = std::ranges::find(set.batches, tokens, longest_in);
    if (batch == set.batches.end()) continue;
    try {
      replicas_.score({&*batch, 1});
      return;
    } catch (const gpu::OutOfMemory& error) {
      throw std::runtime_error(
          fmt::format("{}: a record of {} cannot be scored: {}.\n  Remove it, or lower validate.max_length and set "
                      "batch.too_long = \"keep_start\".",
                      set.dataset->key(), counted(tokens, "token"), error.what()));
    }
  }
}

std::map<std::string, std::string> HeldOutSets::bleu_tokenizers() const {
  std::map<std::string, std::string> names;
  for (const Set& set : sets_) {
    if (options_.decodes) names[set.dataset->key()] = bleu_tokenizer_names[static_cast<size_t>(set.tokenizer)];
  }
  return names;
}

TextDecoder::Options HeldOutSets::decoding() const {
  return {.search = {.beam = options_.beam, .interrupt = interrupt_}, .allow_unknown = options_.allow_unknown};
}

bool HeldOutSets::has(const std::string& role) const {
  return std::ranges::any_of(sets_, [&](const Set& set) { return set.dataset->role == role; });
}

Scores HeldOutSets::score(const std::string& role, bool finished, std::string* outputs) const {
  Scores scores;
  for (const Set& set : sets_) {
    if (set.dataset->role != role) continue;
    Score& score = scores[set.dataset->name] = replicas_.score(set.batches, interrupt_);
    if (options_.decodes && std::isfinite(score.loss)) score.text = score_text(set, finished, outputs);
  }
  return scores;
}

std::string HeldOutSets::log_probabilities(const std::string& role) const {
  std::string lines;
  for (const Set& set : sets_) {
    if (set.dataset->role != role) continue;
    for (const double value : decoder_.log_probabilities(*set.records, set.dataset->marks))
      lines += fmt::format("{:.6f}\n", value);
  }
  return lines;
}

TextScore HeldOutSets::score_text(const Set& set, bool finished, std::string* outputs) const {
  std::vector<std::string_view> inputs;
  inputs.reserve(set.records->size());
  for (const std::string& record : *set.examples) inputs.push_back(Texts(record)[0]);
  TextScorer scorer(set.tokenizer);
  size_t record = 0;
  uint64_t cut = 0;
  for (TextDecoder::Output& output : decoder_.decode(inputs, decoding())) {
    const std::string line = on_one_line(std::move(output.text));
    scorer.add(line, set.references_of((*set.examples)[record++]));
    cut += output.limit > 0 ? 1 : 0;
    if (outputs != nullptr) *outputs += line + '\n';
  }
  if (finished && cut > 0) {
    log::warning(fmt::format("{}: {} of {} reached the length limit, and are scored as they were cut",
                             set.dataset->key(), grouped(cut), counted(record, "output")));
  }
  return scorer.score();
}

std::string HeldOutSets::samples() const {
  constexpr size_t prompt_bytes = 24;
  constexpr int64_t most_tokens = 48;
  const auto first = std::ranges::find(sets_, "valid", [](const Set& set) { return set.dataset->role; });
  if (first == sets_.end() || options_.samples == 0) return {};
  const auto records = std::span(*first->examples).first(std::min(options_.samples, first->records->size()));
  const bool pairs = std::ranges::all_of(records, [](const std::string& record) { return Texts(record).size() > 1; });
  std::vector<std::string_view> inputs;
  for (const std::string& record : records)
    inputs.push_back(pairs ? Texts(record)[0] : start_of(Texts(record)[0], prompt_bytes));
  TextDecoder::Options options = decoding();
  options.most_tokens = pairs && std::ranges::none_of(inputs, is_chat) ? 0 : most_tokens;
  options.echo = !pairs;
  const auto outputs = decoder_.decode(inputs, options);

  std::string lines;
  for (size_t index = 0; index < records.size(); ++index) {
    lines += fmt::format("\n  input:  {}\n  output: {}",
                         shown(is_chat(inputs[index]) ? turns_of(inputs[index]).back().content : inputs[index]),
                         shown(outputs[index].text));
    if (pairs) lines += "\n  target: " + shown(Texts(records[index])[1]);
  }
  return fmt::format("samples of {}:{}", first->dataset->key(), lines);
}

}  // namespace flowtrain
