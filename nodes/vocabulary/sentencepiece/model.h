#pragma once

// The encoder needs a SentencePiece model's pieces and settings, which are read here from the model's file.

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace flowtrain::pieces {

/// SentencePiece's mark for a space, U+2581. Normalised text and our copies of the pieces hold a plain space for it.
inline constexpr std::string_view space_mark = "\u2581";

/// What encoding needs of a SentencePiece model. The enumerators have the numbers that its files do.
struct ModelFile {
  enum class Type : std::uint8_t { unigram = 1, bpe, word, character };

  struct Piece {
    enum class Type : std::uint8_t { normal = 1, unknown, control, user_defined, unused, byte };

    std::string text;
    float score = 0;
    Type type = Type::normal;
  };

  Type type = Type::unigram;
  std::vector<Piece> pieces;  ///< The pieces, by id.
  bool byte_fallback = false;
  bool space_as_suffix = false;
  std::string rules;  ///< The normaliser's rules, as compiled.
  bool add_dummy_space = true;
  bool remove_extra_spaces = true;
  bool escape_spaces = true;
};

/// Parses the bytes of a model file, which the SentencePiece library must have accepted. The library itself does not
/// give these settings out.
ModelFile parse_model(std::string_view file);

/// Adds a piece after the last one in the bytes of a model file.
void append_piece(std::string& file, std::string_view text, ModelFile::Piece::Type type);

/// Returns `text` with a plain space for each `space_mark`.
std::string with_plain_spaces(std::string_view text);
/// The text that a piece stands for. A byte's piece reads like "<0x0A>".
std::string text_of_piece(const std::string& piece, bool is_byte);

}  // namespace flowtrain::pieces
