#pragma once

// These functions read a mapped vocabulary from the files of Marian, of `transformers` or of a checkpoint, and write
// the last of those.

#include "nodes/vocabulary/mapped/vocabulary.h"

namespace flowtrain {

inline constexpr const char* mapped_extension = ".pieces";

inline bool is_yaml_name(std::string_view name) { return name.ends_with(".yml") || name.ends_with(".yaml"); }

/// `content` is that of `options.file`: a table of pieces and ids in YAML or JSON, with its SentencePiece models beside
/// it, or a checkpoint's file. Errors complete a sentence that begins with the file's name.
MappedTokens read_mapped(const std::string& content, const VocabularyOptions& options);

/// The content of a checkpoint's file, and what that holds.
std::string stored_text_of(const MappedTokens& tokens);
MappedTokens parse_stored_mapped(const std::string& content);

}  // namespace flowtrain
