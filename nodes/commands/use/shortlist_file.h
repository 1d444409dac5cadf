#pragma once

// `translate` and a `[translate]` job take a lexical shortlist in either of the forms that an export writes.

#include "nodes/inference/shortlist_table.h"
#include "nodes/vocabulary/vocabularies.h"

namespace flowtrain {

/// Reads Marian's `lex.s2t` or CTranslate2's `vmap.txt`, plain or compressed, for a model with these vocabularies.
/// Throws UsageError for any other file, and for one that was made for another vocabulary.
std::shared_ptr<const ShortlistTable> read_shortlist(const std::string& file, const Vocabularies& vocabularies,
                                                     std::span<const VocabularyOptions> options);

}  // namespace flowtrain
