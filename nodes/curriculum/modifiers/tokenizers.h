#pragma once

// The tokenizers by whose tokens `retokenize` and `tags` number their alignments.

#include <cstdint>
#include <functional>
#include <string>

#include "nodes/curriculum/modifiers/memory.h"

namespace flowtrain::modifiers {

/// U+2581, which stands for a space in ICU's tokens and SentencePiece's pieces.
inline constexpr std::string_view space_mark = "\u2581";

/// A range from `begin` up to `end`, in bytes of a text or in numbers of tokens.
struct Span {
  uint32_t begin = 0;
  uint32_t end = 0;
};

/// Finds the tokens of a text. Thread-safe.
class Tokenizer {
 public:
  virtual ~Tokenizer() = default;

  /// Appends where each token of valid UTF-8 lies, in order. A token may cover nothing.
  virtual void split(std::string_view text, std::vector<Span>& tokens, ModifierMemory& workspace) const = 0;
};

using TokenizerPointer = std::shared_ptr<const Tokenizer>;

TokenizerPointer spaces_tokenizer();

/// ICU's word boundaries. White space is a token too. Throws std::invalid_argument if ICU has no rules to give.
TokenizerPointer icu_tokenizer(const std::string& language);

/// Appends the ids of a text's pieces. Thread-safe.
using PieceEncoder = std::function<void(std::string_view text, std::vector<int32_t>& ids)>;

/// The pieces of the SentencePiece model with this file content. `encoder` gives the library's ids, but faster than the
/// library gives offsets.
TokenizerPointer spm_tokenizer(const std::string& content, PieceEncoder encoder);

}  // namespace flowtrain::modifiers
