#pragma once

// A listed vocabulary is a plain list of words or of characters. These functions make one from tokens or from a file.

#include <span>

#include "nodes/vocabulary/vocabulary.h"

namespace flowtrain {

/// Whether `token` names the unknown token, the end token, or ELMo's start token.
bool is_special_token(std::string_view token, bool elmo = false);

/// Calls `visit` with each run of bytes between ASCII white space.
template <class Visit>
void for_each_word(std::string_view text, const Visit& visit) {
  const char* end = text.data() + text.size();
  for (const char* next = text.data(); next != end;) {
    const char* start = next;
    while (next != end && !is_ascii_space(*next)) ++next;
    if (next != start) visit(std::string_view(start, next));
    if (next != end) ++next;
  }
}

/// Makes a vocabulary of `tokens`. The special tokens go first, unless the list has them.
std::unique_ptr<Vocabulary> make_listed(VocabularyOptions::Kind kind, std::span<const std::string_view> tokens,
                                        bool elmo = false);

/// Reads a vocabulary from a checkpoint's vocab.json, or from text with a token on each line.
/// It adds those of `symbols` that the list lacks. Its errors complete a sentence that begins with the file's name.
std::unique_ptr<Vocabulary> parse_listed(VocabularyOptions::Kind kind, std::string_view content, bool elmo = false,
                                         const std::vector<std::string>& symbols = {});

}  // namespace flowtrain
