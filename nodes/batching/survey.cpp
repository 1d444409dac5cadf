#include "nodes/batching/survey.h"

#include <bit>

#include "nodes/corpus/chat.h"
#include "nodes/corpus/clean/filter.h"
#include "nodes/curriculum/prefixing.h"

namespace flowtrain {
namespace {

/// A length's bin keeps its first eight bits.
size_t bin_of(uint64_t length) {
  const size_t shift = std::bit_width(length >> 8);
  return shift * 128 + (length >> shift);
}

uint64_t longest_in(size_t bin) {
  const size_t shift = bin < 256 ? 0 : bin / 128 - 1;
  return ((bin - shift * 128 + 1) << shift) - 1;
}

void add_each(std::vector<uint64_t>& sums, const std::vector<uint64_t>& more) {
  sums.resize(std::max(sums.size(), more.size()));
  for (size_t i = 0; i < more.size(); ++i) sums[i] += more[i];
}

TokenBlock tokens_of(const SurveyOptions& options, const RecordBlock& block) {
  TokenBlock tokens;
  if (options.vocabularies == nullptr) return tokens;
  std::optional<RecordBlock> tagged;
  if (!options.prefixes.empty()) add_prefixes(tagged.emplace(block), options.prefixes);
  tokenize_records(*options.vocabularies, {options.reading, options.marks, {options.batch}}, tagged ? *tagged : block,
                   0, tokens);
  return tokens;
}

Census census_of(const TokenBlock& tokens, const BatchOptions& batch) {
  Census census{.sides = tokens.coverage};
  for (int64_t record = 0; record < tokens.target.count(); ++record)
    census.add(tokens.fit({batch}, record), tokens.frame(record).unscored > 0);
  return census;
}

void add_lengths(const SurveyOptions& options, const RecordBlock& block, const TokenBlock& tokens, Survey& survey) {
  for (size_t record = 0; record < block.size(); ++record) {
    const Texts texts(block[record]);
    const auto index = static_cast<int64_t>(record);
    const bool words = options.vocabularies == nullptr;
    if (survey.first_chat.empty() && is_chat(block[record])) survey.first_chat = block[record];
    const int64_t prompt = tokens.prompt(record);
    if (texts.size() > 1)
      survey.sides[0].lengths.add(words                               ? count_words(texts[0])
                                  : options.reading == Reading::pairs ? tokens.source.length(index)
                                                                      : prompt);
    survey.sides[1].lengths.add(words ? count_words(texts[texts.size() - 1]) : tokens.target.length(index) - prompt);
  }
  for (size_t side = 0; side < survey.sides.size(); ++side) survey.sides[side].coverage = tokens.coverage[side];
}

/// Its modifiers draw otherwise than in a run, where a record's place is in the mix.
void add_stages(const SurveyOptions& options, const RecordBlock& block, const TokenBlock& plain, Survey& survey) {
  survey.stages.resize(options.stages.size());
  const Modifiers* applied = nullptr;
  Modified modified;
  TokenBlock tokens;
  for (size_t index = 0; index < options.stages.size() && block.size() > 0; ++index) {
    const Stage& stage = options.stages[index];
    if (stage.shares[options.dataset] == 0) continue;
    BatchOptions batch = options.batch;
    batch.tokens = stage.batch_tokens.value_or(batch.tokens);
    if (stage.modifiers.empty()) {
      survey.stages[index] = {census_of(plain, batch), block.size()};
      continue;
    }
    if (applied == nullptr || *applied != stage.modifiers) {
      applied = &stage.modifiers;
      modified = modify(stage.modifiers, Random(options.seed, "survey").fork(block.numbers.front()), 0, block);
      tokens = tokens_of(options, modified.block);
    }
    survey.stages[index] = {census_of(tokens, batch), modified.block.size(), modified.dropped.size()};
  }
}

}  // namespace

void Lengths::add(uint64_t length) {
  const size_t bin = bin_of(length);
  if (bin >= counts_.size()) counts_.resize(bin + 1);
  ++counts_[bin];
  ++count_;
  total_ += length;
  longest_ = std::max(longest_, length);
}

Lengths& Lengths::operator+=(const Lengths& other) {
  add_each(counts_, other.counts_);
  count_ += other.count_;
  total_ += other.total_;
  longest_ = std::max(longest_, other.longest_);
  return *this;
}

uint64_t Lengths::percentile(double share) const {
  uint64_t seen = 0;
  for (size_t bin = 0; bin < counts_.size(); ++bin) {
    seen += counts_[bin];
    if (static_cast<double>(seen) >= share * static_cast<double>(count_)) return std::min(longest_in(bin), longest_);
  }
  return longest_;
}

Survey& Survey::operator+=(const Survey& other) {
  accounts.add_account_of(other.accounts);
  text_bytes += other.text_bytes;
  if (first_chat.empty()) first_chat = other.first_chat;
  for (size_t side = 0; side < sides.size(); ++side) {
    sides[side].lengths += other.sides[side].lengths;
    sides[side].coverage.add(other.sides[side].coverage);
  }
  census.add(other.census);
  stages.resize(std::max(stages.size(), other.stages.size()));
  for (size_t stage = 0; stage < other.stages.size(); ++stage) {
    stages[stage].census.add(other.stages[stage].census);
    stages[stage].records += other.stages[stage].records;
    stages[stage].bad_alignments += other.stages[stage].bad_alignments;
  }
  add_each(overlap, other.overlap);
  return *this;
}

size_t Survey::bytes() const {
  size_t total = sizeof(*this) + first_chat.size() + stages.size() * sizeof(InStage);
  for (const Field& field : sides) total += field.lengths.bytes();
  return total;
}

Survey survey_block(const SurveyOptions& options, const RecordBlock& block) {
  Survey survey{.text_bytes = block.text.size(), .overlap = std::vector<uint64_t>(options.held_out.size())};
  survey.accounts.add_account_of(block);
  const TokenBlock tokens = tokens_of(options, block);
  add_lengths(options, block, tokens, survey);
  survey.census = census_of(tokens, options.batch);
  add_stages(options, block, tokens, survey);
  for (size_t record = 0; record < block.size(); ++record) {
    for (size_t set = 0; set < options.held_out.size(); ++set) {
      survey.overlap[set] += options.held_out[set].shares_a_field(block[record]) ? 1 : 0;
    }
  }
  return survey;
}

}  // namespace flowtrain
