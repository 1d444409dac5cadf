#include "nodes/batching/tokenize.h"

#include <stdexcept>

namespace flowtrain {

void RecordSeeker::push(RecordBlock block) {
  tally_.add(block);
  if (block.skipped > skip_) throw std::logic_error("a node passed over records that are yet to be trained on");
  skip_ -= block.skipped;
  const size_t first = std::min<uint64_t>(skip_, block.size());
  skip_ -= first;
  if (skip_ > 0 && block.ends_epoch) {
    throw std::runtime_error(
        "the data has fewer records than it had at the checkpoint.\n  Put the files back as they "
        "were, or begin anew with --restart.");
  }
  emit({std::move(block), first, tally_.account()});
}

TokenBlock tokenize(const Vocabularies& vocabularies, const TokenizeTask& task) {
  const RecordBlock& block = task.block;
  TokenBlock tokens{.numbers = {block.numbers.begin() + static_cast<ptrdiff_t>(task.first), block.numbers.end()},
                    .ends_epoch = block.ends_epoch,
                    .account = task.account};
  const auto add = [](const Vocabulary& vocabulary, gpu::PackedTokens& side, std::string_view text) {
    vocabulary.encode(text, side.ids);
    side.ids.push_back(vocabulary.end_token());
    side.end_sequence();
  };
  for (size_t record = task.first; record < block.size(); ++record) {
    std::string_view text = block[record];
    if (const size_t split = text.find(field_separator); split != std::string_view::npos) {
      add(vocabularies.source(), tokens.source, text.substr(0, split));
      text.remove_prefix(split + 1);
    }
    add(vocabularies.target(), tokens.target, text);
  }
  return tokens;
}

}  // namespace flowtrain
