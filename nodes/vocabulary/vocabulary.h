#pragma once

// Every kind of vocabulary, and every learner of one, implements the interfaces here. The functions at the end load a
// vocabulary or make its learner, as the job's options say.

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "nodes/common/io/file.h"
#include "nodes/common/memory_budget.h"
#include "nodes/corpus/blocks.h"
#include "nodes/vocabulary/added_tokens.h"
#include "nodes/vocabulary/conventions.h"
#include "nodes/vocabulary/piece_sampler.h"

namespace flowtrain {

/// The fields of a record that a vocabulary is for.
enum class VocabularySide : std::uint8_t { both, source, target };

/// Calls `visit` with each field of `record` that `side` selects.
template <class Visit>
void for_each_field(std::string_view record, VocabularySide side, const Visit& visit) {
  const Texts texts(record);
  if (texts.size() > 1 && side != VocabularySide::target) visit(texts[0]);
  if (side != VocabularySide::source) visit(texts[texts.size() - 1]);
}

/// The job's `[vocab]`, `[vocab.source]` or `[vocab.target]`.
struct VocabularyOptions {
  enum class Kind : std::uint8_t { sentencepiece, word, character, bpe, mapped };
  static constexpr std::array kind_names{"sentencepiece", "word", "char", "bpe", "mapped"};

  Kind kind = Kind::sentencepiece;
  Path file;  ///< Empty to learn the vocabulary from the training data.
  /// The most tokens to learn, the unknown and end tokens among them; 0 for all. For `bpe` and `mapped`, the rows of a
  /// model that has more than its tokenizer has tokens.
  int64_t size = 0;
  int64_t min_count = 1;
  // `nfkc` and `byte_fallback` are for SentencePiece. Unless the job says otherwise, no text is rewritten and none is
  // unknown.
  std::optional<bool> nfkc;           ///< Applies NFKC, and squeezes white space.
  std::optional<bool> byte_fallback;  ///< Spells a character that it lacks as bytes.
  /// Where `size` has no room for the bytes, `nfkc` and `byte_fallback` default to NFKC and no bytes. If this is false,
  /// the lack of room is an error.
  bool lossy_if_small = true;
  bool split_digits = false;
  /// Strings that are always one token each. Those that `file` lacks are added to it.
  std::vector<std::string> symbols;
  uint64_t sample = uint64_t{32} << 20;  ///< The most bytes of text to learn from.
  VocabularySide side = VocabularySide::both;
  /// The end token of a `bpe` vocabulary. Empty leaves it to the file, and the files beside it.
  std::string end_token;
  bool elmo = false;  ///< For words: the special tokens are ELMo's, `<S>`, `</S>` and `<UNK>`.

  /// What `file` is a part of. The other files of a model say how the model uses its tokens.
  enum class Origin : std::uint8_t { none, hugging_face, checkpoint } origin = Origin::none;
  /// The spelling of what a language model reads before a text, which is empty for nothing. None leaves it to the
  /// origin.
  std::optional<std::string> start_token;
  std::string chat_template;  ///< The text of the job's own template. Empty leaves it to the origin.

  /// Its table in the job file, and the stem of its file in a checkpoint.
  std::string key() const {
    return side == VocabularySide::both ? "vocab" : side == VocabularySide::source ? "vocab.source" : "vocab.target";
  }
};

/// Turns text into token ids. Thread-safe.
class Vocabulary {
 public:
  virtual ~Vocabulary() = default;

  virtual int32_t size() const = 0;
  /// The token that ends every record. `encode` never gives it.
  virtual int32_t end_token() const = 0;
  /// What ELMo predicts before a record, reading backwards.
  virtual int32_t sentence_start() const { return end_token(); }
  /// The special tokens, and the others that are found by their spelling.
  virtual const AddedTokens& added_tokens() const = 0;
  /// Whether the tokens of two texts in a row say where one ends and the other begins, as words do.
  virtual bool separates_texts() const { return false; }
  /// The token that stands for text that the vocabulary lacks. SentencePiece gives one for a run of such characters.
  /// -1 where no text is lacking.
  virtual int32_t unknown_token() const = 0;
  /// Appends the ids of valid UTF-8, in which the spelling of a special token is ordinary text.
  virtual void encode(std::string_view text, std::vector<int32_t>& ids) const = 0;
  /// Appends the ids of valid UTF-8, in which `how` says what the spelling of a special token is.
  virtual void encode_special(std::string_view text, Specials how, std::vector<int32_t>& ids) const = 0;
  /// As `encode_special`, but draws one of the ways to split the text. Throws unless its tokens are SentencePiece's.
  virtual void encode_sampled(std::string_view text, Specials how, PieceSampler& sampler,
                              std::vector<int32_t>& ids) const;
  /// The vocabulary that splits sources, which has the same tokens.
  virtual const Vocabulary& for_sources() const { return *this; }
  /// What a token adds to a text, with the space that it stands for. It is not always valid UTF-8.
  virtual std::string text_of_token(int32_t id) const = 0;
  /// What the unknown token hides of a text. The token's own spelling, as a prepared corpus has it, hides nothing.
  struct Loss {
    uint64_t tokens = 0;
    /// How many bytes of the text are hidden. 0 unless one token may stand for a whole run of characters.
    uint64_t bytes = 0;
  };
  /// What is hidden of a text whose `ids` hold `unknown` unknown tokens.
  virtual Loss loss_of(std::string_view /*text*/, std::span<const int32_t> /*ids*/, uint64_t unknown) const {
    return {unknown};
  }

  /// The text of ids below `size()`, always valid UTF-8. Words are joined by spaces, and the end token gives nothing.
  virtual std::string decode(std::span<const int32_t> ids) const = 0;

  /// The extension and the content of the file that a checkpoint keeps, and `load_vocabulary` reads.
  virtual std::string file_extension() const = 0;
  virtual std::string file_content() const = 0;
};

/// Learns a vocabulary from one pass over the training data. The order of the records does not matter, nor
/// how they are cut into blocks.
class VocabularyLearner {
 public:
  virtual ~VocabularyLearner() = default;

  virtual void add(const RecordBlock& block) = 0;
  /// Asks for symbols beyond those of the options. A kind of vocabulary that has no symbols goes without.
  virtual void add_symbols(const std::vector<std::string>& /*symbols*/) {}
  virtual std::unique_ptr<Vocabulary> finish() = 0;
};

/// The most bytes that learning takes, at any corpus size.
struct LearningMemory {
  uint64_t reading = 0;  ///< The most bytes while blocks are added.
  uint64_t peak = 0;     ///< The most bytes while the learner finishes.
};

std::unique_ptr<Vocabulary> load_vocabulary(VocabularyOptions::Kind kind, const Path& file);
std::unique_ptr<Vocabulary> load_vocabulary(const VocabularyOptions& options, const PieceSettings& pieces = {});
std::unique_ptr<VocabularyLearner> make_vocabulary_learner(const VocabularyOptions& options, MemoryBudget& budget);
LearningMemory learner_memory(const VocabularyOptions& options);

}  // namespace flowtrain
