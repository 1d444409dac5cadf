#pragma once

// A model's conventions say how it uses its vocabulary: what it reads first, where it stops, and how its chats are
// written. A checkpoint stores them as tokens.json.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "nodes/common/io/file.h"
#include "nodes/vocabulary/added_tokens.h"
#include "nodes/vocabulary/space_prefix.h"

namespace flowtrain {

struct ChatSettings {
  std::string source;                            ///< The template, in Jinja. Empty if the model has none.
  std::map<std::string, std::string> variables;  ///< The spellings that the template may use, such as `bos_token`.
};

/// What `transformers` adds to a SentencePiece model.
struct PieceSettings {
  std::optional<SpacePrefix> prefix;  ///< None leaves the first space to SentencePiece.
  std::vector<AddedToken> added;      ///< In the order of their ids.
  int32_t end = -1;                   ///< -1 for the model's own end token.
};

struct Conventions {
  std::optional<int32_t>
      start;  ///< What the model reads before a text or a target: -1 for nothing, and none for the end token.
  std::vector<int32_t> stops;  ///< The tokens that stop an output, beside the end token.
  ChatSettings chat;
  PieceSettings pieces;
  /// The tokenizer's files and the generation's settings of a Hugging Face model, as they came, by name.
  std::map<std::string, std::string> origin_files;
  std::vector<int32_t> banned;   ///< The tokens that no output has.
  bool needs_languages = false;  ///< Each source and each target begins with a special token that names its language.
};

/// The files that a checkpoint keeps of the conventions, by name. There are none if all is as by default.
std::map<std::string, std::string> files_of(const Conventions& conventions);
/// Whether a checkpoint's file is one of those that `files_of` gives.
bool holds_conventions(const std::string& name);
/// Reads the conventions in a checkpoint's folder, with or without the origin's files. None if it has none.
std::optional<Conventions> read_stored_conventions(const Path& folder, bool with_origin_files);

}  // namespace flowtrain
