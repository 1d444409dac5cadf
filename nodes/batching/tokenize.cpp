#include "nodes/batching/tokenize.h"

namespace flowtrain {

void HeldOutTasks::push(RecordBlock block) {
  tally_.add(block);
  const size_t count = std::min<uint64_t>(block.size(), options_.most_records - records_);
  for (size_t record = 0; record < count && records_ + record < options_.most_texts; ++record) {
    options_.texts->emplace_back(block[record]);
  }
  records_ += count;
  block.ends.resize(count);
  block.numbers.resize(count);
  emit({{.records = std::move(block)}});
}

void tokenize_record(const Vocabularies& vocabularies, Reading reading, std::string_view record, TokenBlock& tokens) {
  const auto end = [](const Vocabulary& vocabulary, gpu::PackedTokens& side) {
    side.ids.push_back(vocabulary.end_token());
    side.end_sequence();
  };
  const Texts texts(record);
  const Vocabulary& target = vocabularies.target();
  const auto cover = [&](size_t side, const Vocabulary& vocabulary, std::string_view text,
                         const std::vector<int32_t>& ids,
                         size_t first) { tokens.coverage[side].add(vocabulary, text, std::span(ids).subspan(first)); };
  std::vector<int32_t>& ids = tokens.target.ids;
  const size_t start = ids.size();
  if (reading == Reading::pairs) {
    vocabularies.source().encode(texts[0], tokens.source.ids);
    cover(0, vocabularies.source(), texts[0], tokens.source.ids, tokens.source.offsets.back());
    end(vocabularies.source(), tokens.source);
  } else {
    if (texts.size() > 1 && reading == Reading::text) {
      target.encode_prompt(texts[0], ids);
      cover(0, target, texts[0], ids, start);
    }
    tokens.prompts.push_back(static_cast<int32_t>(ids.size() - start));
  }
  const size_t after_prompt = ids.size();
  const std::string_view text = texts[texts.size() - 1];
  if (reading == Reading::spelling) {
    encode_with_spelling(target, text, ids, tokens.rare);
  } else {
    target.encode(text, ids);
  }
  cover(1, target, text, ids, after_prompt);
  end(target, tokens.target);
}

void tokenize_records(const Vocabularies& vocabularies, Reading reading, const RecordBlock& block, size_t first,
                      TokenBlock& tokens) {
  tokens.permits = block.permits;
  if (!block.permits.empty()) {
    // Growing by copies would hold a huge record's tokens twice. Room that is never written takes no memory.
    const size_t most = block.text.size() + 4 * block.size();
    tokens.target.ids.reserve(most);
    if (reading == Reading::pairs) tokens.source.ids.reserve(most);
  }
  for (size_t record = first; record < block.size(); ++record)
    tokenize_record(vocabularies, reading, block[record], tokens);
}

gpu::TokenBatch batch_of(const Vocabularies& vocabularies, Reading reading, std::span<const std::string> records) {
  TokenBlock tokens;
  for (const std::string& record : records) tokenize_record(vocabularies, reading, record, tokens);
  gpu::TokenBatch batch{std::move(tokens.source), std::move(tokens.target),
                        std::vector(records.size(), vocabularies.target().end_token())};
  if (reading == Reading::text) batch.unscored = std::move(tokens.prompts);
  if (reading != Reading::spelling) return batch;
  Spellings spellings(vocabularies.target());
  spellings.keep(std::move(tokens.rare), batch.target.ids, 0);
  spellings.spell(batch);
  return batch;
}

TokenBlock tokenize(const Vocabularies& vocabularies, Reading reading, const TokenizeTask& task) {
  const RecordBlock& block = task.block.records;
  TokenBlock tokens{.numbers = {block.numbers.begin() + static_cast<ptrdiff_t>(task.first), block.numbers.end()},
                    .ends_epoch = block.ends_epoch,
                    .trail = task.block.trail,
                    .first = task.first,
                    .accounts = task.block.accounts};
  tokenize_records(vocabularies, reading, block, task.first, tokens);
  return tokens;
}

}  // namespace flowtrain
