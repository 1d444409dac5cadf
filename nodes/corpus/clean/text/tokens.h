#pragma once

// The rules for documents count tokens: words, and the punctuation that is split off them. Their published thresholds
// were set with spaCy's English tokenizer, so this one cuts in the same places wherever that takes no word list.

#include <string_view>
#include <vector>

namespace flowtrain {

/// The tokens of valid UTF-8, in order.
std::vector<std::string_view> tokens_of(std::string_view text);

/// Counts sentences. After a token that ends one, the next begins at the first token that is no punctuation.
size_t count_sentences(std::string_view text);

}  // namespace flowtrain
