#pragma once

// Moses' rules join a tokenized text again, as in "Hello , world !" to "Hello, world!".

#include <string>
#include <vector>

#include "nodes/curriculum/modifiers/tokenizers.h"

namespace flowtrain::modifiers {

/// Returns what sacremoses' detokenizer makes of the words of `text`, for a language such as "en". Each of `places` is
/// a part of `text`, and becomes that part's place in the result.
std::string detokenize_as_moses(std::string_view text, std::string_view language, std::vector<Span>& places);

}  // namespace flowtrain::modifiers
