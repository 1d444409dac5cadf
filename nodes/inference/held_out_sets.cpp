#include "nodes/inference/held_out_sets.h"

#include <fmt/core.h>

#include <stdexcept>

#include "nodes/common/log.h"
#include "nodes/common/text/utf8.h"
#include "nodes/common/text/wording.h"
#include "nodes/corpus/chat.h"
#include "nodes/inference/multiple_choice.h"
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
  for (const HeldOutInlet& inlet : inlets) {
    const Set& set = sets_.emplace_back(inlet, options_, lease);
    if (set.decodes) bleu_tokenizers_[set.dataset->key()] = bleu_tokenizer_names.at(static_cast<size_t>(set.tokenizer));
  }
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

TextDecoder::Options HeldOutSets::decoding(const Dataset& dataset) const {
  return {.search = {.beam = options_.beam, .interrupt = interrupt_},
          .allow_unknown = options_.allow_unknown,
          .prefixes = dataset.prefixes};
}

bool HeldOutSets::has(const std::string& role) const {
  return std::ranges::any_of(sets_, [&](const Set& set) { return set.dataset->role == role; });
}

Scores HeldOutSets::score(const std::string& role, bool finished, std::string* outputs) const {
  Scores scores;
  for (const Set& set : sets_) {
    if (set.dataset->role != role) continue;
    Score& score = scores[set.dataset->name] = replicas_.score(set.batches, interrupt_);
    if (!std::isfinite(score.loss)) continue;
    score.count_bits(set.tokens, set.text_bytes);
    if (set.dataset->has_choices()) {
      ChoiceCounter counter;
      counter.add(decoder_, replicas_.machines(), *set.records, interrupt_);
      score.choices = counter.score();
    }
    if (!set.decodes) continue;
    Comparison comparison{TextScorer(set.tokenizer)};
    compare(set, comparison, outputs);
    if (finished) comparison.warn_of_cuts(*set.dataset);
    score.text = comparison.scorer.score();
  }
  return scores;
}

Score HeldOutSets::score_in_parts(const HeldOutInlet& inlet,
                                  const std::function<void(const std::string&, const std::string&)>& on_part) {
  constexpr size_t part_records = 16384;
  Score score;
  double tokens = 0;
  double bytes = 0;
  uint64_t records = 0;
  std::optional<Comparison> comparison;
  ChoiceCounter choices;
  const auto take_part = [&] {
    const Set part(*inlet.dataset, inlet.records->take(part_records), options_, records == 0);
    std::string outputs;
    if (inlet.dataset->has_choices()) choices.add(decoder_, replicas_.machines(), *part.records, interrupt_);
    if (part.decodes && !comparison) {
      comparison.emplace(TextScorer(part.tokenizer));
      bleu_tokenizers_[inlet.dataset->key()] = bleu_tokenizer_names.at(static_cast<size_t>(part.tokenizer));
    }
    if (comparison && std::isfinite(score.loss)) compare(part, *comparison, &outputs);
    on_part(outputs, log_probabilities(part, records));
    records += part.records->size();
  };
  while (const std::optional<Batch> batch = inlet.batches.next()) {
    if (const auto count = static_cast<double>(batch->tokens.target_tokens()); count > 0) {
      const Score own = replicas_.score({&batch->tokens, 1}, interrupt_);
      score.loss += own.loss * count;
      score.accuracy += own.accuracy * count;
      tokens += count;
    }
    bytes += batch->text_bytes;
    // The lanes of a stream carry their state from batch to batch, which other work on the model would disturb.
    while (batch->tokens.lanes == 0 && inlet.records->size() >= part_records) take_part();
  }
  inlet.end_turn();
  while (inlet.records->size() > 0) take_part();
  score.loss /= tokens;
  score.accuracy /= tokens;
  score.count_bits(tokens, bytes);
  if (inlet.dataset->has_choices()) score.choices = choices.score();
  if (!comparison) return score;
  comparison->warn_of_cuts(*inlet.dataset);
  score.text = comparison->scorer.score();
  return score;
}

std::string HeldOutSets::log_probabilities(const Set& part, uint64_t before) const {
  std::string lines;
  for (const auto& [log_probability, tokens, length] :
       decoder_.likelihoods(*part.records, *part.dataset, decoder_.most_tokens())) {
    ++before;
    if (tokens == 0)
      throw std::runtime_error(fmt::format(
          "record {} has {} tokens, but the model learns only {} positions.\n  Shorten it, or leave it out.", before,
          length, decoder_.most_tokens()));
    lines += fmt::format("{:.6f}\n", log_probability);
  }
  return lines;
}

void HeldOutSets::compare(const Set& set, Comparison& comparison, std::string* outputs) const {
  std::vector<std::string_view> inputs;
  inputs.reserve(set.records->size());
  for (const std::string& record : *set.examples) inputs.push_back(Texts(record)[0]);
  size_t record = 0;
  for (TextDecoder::Output& output : decoder_.decode(inputs, decoding(*set.dataset))) {
    const std::string line = on_one_line(std::move(output.found[0].text));
    comparison.scorer.add(line, set.references_of((*set.examples)[record++]));
    comparison.cut += output.found[0].limit > 0 ? 1 : 0;
    if (outputs != nullptr) *outputs += line + '\n';
  }
  comparison.outputs += record;
}

void HeldOutSets::Comparison::warn_of_cuts(const Dataset& dataset) const {
  if (cut == 0) return;
  log::warning(fmt::format("{}: {} of {} reached the length limit, and are scored as they were cut", dataset.key(),
                           grouped(cut), counted(outputs, "output")));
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
  TextDecoder::Options options = decoding(*first->dataset);
  options.most_tokens = pairs && std::ranges::none_of(inputs, is_chat) ? 0 : most_tokens;
  options.echo = !pairs;
  const auto outputs = decoder_.decode(inputs, options);

  std::string lines;
  for (size_t index = 0; index < records.size(); ++index) {
    lines += fmt::format("\n  input:  {}\n  output: {}",
                         shown(is_chat(inputs[index]) ? turns_of(inputs[index]).back().content : inputs[index]),
                         shown(outputs[index].found[0].text));
    if (pairs) lines += "\n  target: " + shown(Texts(records[index])[1]);
  }
  return fmt::format("samples of {}:{}", first->dataset->key(), lines);
}

}  // namespace flowtrain
