#include "nodes/batching/tokenize.h"
#include "nodes/batching/pool.h"
#include "nodes/batching/record_tokenizer.h"
#include "nodes/curriculum/prefixing.h"

namespace flowtrain {

void HeldOutTasks::push(RecordBlock block) {
  tally_.add(block);
  const size_t count = std::min<uint64_t>(block.size(), options_.most_records - records_);
  for (size_t record = 0; record < count && records_ + record < options_.most_texts; ++record) {
    options_.texts->add(block[record]);
  }
  records_ += count;
  block.ends.resize(count);
  block.numbers.resize(count);
  add_prefixes(block, dataset_.prefixes);
  emit({{.records = std::move(block)}});
}

void tokenize_record(const Vocabularies& vocabularies, const TokenizeOptions& options, std::string_view record,
                     TokenBlock& tokens, uint64_t number) {
  RecordTokenizer(vocabularies, options, tokens).add(record, number);
}

void tokenize_records(const Vocabularies& vocabularies, const TokenizeOptions& options, const RecordBlock& block,
                      size_t first, TokenBlock& tokens) {
  tokens.permits = block.permits;
  if (!block.permits.empty()) {
    // Growing by copies would hold a huge record's tokens twice. Room that is never written takes no memory.
    const size_t most = block.text.size() + 4 * block.size();
    tokens.target.ids.reserve(most);
    if (options.reading == Reading::pairs) tokens.source.ids.reserve(most);
  }
  RecordTokenizer tokenizer(vocabularies, options, tokens);
  for (size_t record = first; record < block.size(); ++record)
    tokenizer.add(block[record], block.numbers[record], options.first_place + record);
}

std::vector<RecordSize> sizes_of(const Vocabularies& vocabularies, const TokenizeOptions& options,
                                 const RecordBlock& block) {
  TokenBlock tokens;
  tokenize_records(vocabularies, options, block, 0, tokens);
  std::vector<RecordSize> sizes(block.size());
  for (size_t record = 0; record < block.size(); ++record) {
    const Fit fit = tokens.fit(options.rule, record);
    sizes[record] = {static_cast<uint32_t>(fit.scored()), static_cast<uint32_t>(fit.scored() > 0 ? fit.target : 0)};
  }
  return sizes;
}

gpu::TokenBatch batch_of(const Vocabularies& vocabularies, const TokenizeOptions& options,
                         std::span<const std::string> records) {
  TokenBlock tokens;
  for (const std::string& record : records) tokenize_record(vocabularies, options, record, tokens);
  gpu::TokenBatch batch{std::move(tokens.source), std::move(tokens.target),
                        std::vector(records.size(), vocabularies.target().end_token())};
  for (size_t record = 0; record < tokens.frames.size(); ++record) {
    if (tokens.frames[record].start >= 0) batch.starts[record] = tokens.frames[record].start;
    batch.unscored.push_back(tokens.prompt(record));
  }
  take_marks(batch);
  if (options.reading != Reading::spelling) return batch;
  Spellings spellings(vocabularies.target());
  spellings.keep(std::move(tokens.rare), batch.target.ids, 0);
  spellings.spell(batch);
  return batch;
}

TokenBlock tokenize(const Vocabularies& vocabularies, const TokenizeOptions& options, const TokenizeTask& task) {
  const RecordBlock& block = task.block.records;
  TokenBlock tokens{.numbers = {block.numbers.begin() + static_cast<ptrdiff_t>(task.first), block.numbers.end()},
                    .ends_epoch = block.ends_epoch,
                    .trail = task.block.trail,
                    .first = task.first,
                    .accounts = task.block.accounts};
  tokenize_records(vocabularies, options, block, task.first, tokens);
  return tokens;
}

}  // namespace flowtrain
