#include "nodes/batching/tokenize.h"

namespace flowtrain {

TokenBlock tokenize(const Vocabularies& vocabularies, const TokenizeTask& task) {
  const RecordBlock& block = task.block.records;
  TokenBlock tokens{.numbers = {block.numbers.begin() + static_cast<ptrdiff_t>(task.first), block.numbers.end()},
                    .ends_epoch = block.ends_epoch,
                    .trail = task.block.trail,
                    .first = task.first,
                    .accounts = task.block.accounts};
  const auto add = [](const Vocabulary& vocabulary, gpu::PackedTokens& side, std::string_view text) {
    vocabulary.encode(text, side.ids);
    side.ids.push_back(vocabulary.end_token());
    side.end_sequence();
  };
  for (size_t record = task.first; record < block.size(); ++record) {
    const Texts texts(block[record]);
    if (texts.size() > 1) add(vocabularies.source(), tokens.source, texts[0]);
    add(vocabularies.target(), tokens.target, texts[texts.size() - 1]);
  }
  return tokens;
}

}  // namespace flowtrain
