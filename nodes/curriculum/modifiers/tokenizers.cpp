#include "nodes/curriculum/modifiers/tokenizers.h"

#include <sentencepiece_processor.h>
#include <unicode/brkiter.h>
#include <unicode/utext.h>

#include <stdexcept>

#include "nodes/common/text/utf8.h"
#include "nodes/curriculum/modifiers/words.h"

namespace flowtrain::modifiers {
namespace {

class SpacesTokenizer final : public Tokenizer {
 public:
  void split(std::string_view text, std::vector<Span>& tokens, ModifierMemory& /*workspace*/) const override {
    std::string_view rest = text;
    const auto offset = [&] { return static_cast<uint32_t>(text.size() - rest.size()); };
    for (take_spaces(rest); !rest.empty(); take_spaces(rest)) {
      const uint32_t begin = offset();
      take_word(rest);
      tokens.push_back({begin, offset()});
    }
  }
};

class IcuTokenizer final : public Tokenizer {
 public:
  explicit IcuTokenizer(const std::string& language) {
    UErrorCode status = U_ZERO_ERROR;
    rules_.reset(icu::BreakIterator::createWordInstance(icu::Locale(language.c_str()), status));
    if (U_FAILURE(status)) {
      throw std::invalid_argument("ICU has no word rules for " + language + " (" + u_errorName(status) +
                                  ").\n  Give a language code, as in \"icu:en\".");
    }
  }

  void split(std::string_view text, std::vector<Span>& tokens, ModifierMemory& workspace) const override {
    auto& memory = workspace.of<Memory>(this);
    if (!memory.boundaries) memory.boundaries.reset(rules_->clone());
    icu::BreakIterator& boundaries = *memory.boundaries;
    icu::LocalUTextPointer& reader = memory.reader;
    UErrorCode status = U_ZERO_ERROR;
    reader.adoptInstead(utext_openUTF8(reader.orphan(), text.data(), std::ssize(text), &status));
    boundaries.setText(reader.getAlias(), status);
    if (U_FAILURE(status)) throw std::runtime_error(std::string("ICU failed to read text: ") + u_errorName(status));
    for (int32_t begin = 0, end = 0; (end = boundaries.next()) != icu::BreakIterator::DONE; begin = end) {
      tokens.push_back({static_cast<uint32_t>(begin), static_cast<uint32_t>(end)});
    }
  }

 private:
  struct Memory {
    icu::LocalUTextPointer reader;
    std::unique_ptr<icu::BreakIterator> boundaries;
  };

  std::unique_ptr<const icu::BreakIterator> rules_;
};

void require(const sentencepiece::util::Status& status) {
  if (!status.ok()) throw std::runtime_error("SentencePiece failed: " + status.ToString());
}

/// Finds the pieces' places by laying what they spell beside the text. Where the normaliser did more than rewrite
/// single characters, the library must say.
class SpmTokenizer final : public Tokenizer {
 public:
  SpmTokenizer(const std::string& content, PieceEncoder encoder) : encoder_(std::move(encoder)) {
    require(library_.LoadFromSerializedProto(content));
    spellings_.reserve(library_.GetPieceSize());
    for (int id = 0; id < library_.GetPieceSize(); ++id) spellings_.push_back(spelling_of(id));
  }

  void split(std::string_view text, std::vector<Span>& tokens, ModifierMemory& workspace) const override {
    auto& memory = workspace.of<Memory>(this);
    if (!spell(text, memory.whole) || !trace(text, memory)) return ask_library(text, tokens);
    size_t place = 0;
    for (const int32_t id : memory.whole.ids) {
      tokens.push_back({memory.origins[place], memory.origins[place + spellings_[id].size()]});
      place += spellings_[id].size();
    }
  }

 private:
  struct Spelt {
    std::vector<int32_t> ids;
    std::string text;  ///< Holds the normalised text that the pieces spell.
  };

  struct Memory {
    Spelt whole;
    Spelt character;
    std::vector<uint32_t> origins;  ///< For each byte of `whole.text` and for its end, an offset in the text.
  };

  /// Returns the text that a piece spells, which is empty for the unknown piece and for control pieces.
  std::string spelling_of(int id) const {
    std::string piece = library_.IdToPiece(id);
    if (library_.IsUnknown(id) || library_.IsControl(id)) return {};
    // A byte piece reads like "<0x0A>".
    if (library_.IsByte(id)) return {static_cast<char>(std::stoi(piece.substr(1), nullptr, 16))};
    for (size_t mark = 0; (mark = piece.find(space_mark, mark)) != std::string::npos;) {
      piece.replace(mark, space_mark.size(), " ");
    }
    return piece;
  }

  bool spell(std::string_view text, Spelt& spelt) const {
    spelt.ids.clear();
    spelt.text.clear();
    encoder_(text, spelt.ids);
    for (const int32_t id : spelt.ids) {
      if (spellings_[id].empty()) return false;
      spelt.text += spellings_[id];
    }
    return true;
  }

  /// Returns the normalised form of a lone character, or an empty view if that form is unknown or holds a space.
  std::string_view normalized(std::string_view character, Spelt& spelt) const {
    if (!spell(character, spelt)) return {};
    const std::string_view result = std::string_view(spelt.text).substr(spelt.text.starts_with(' ') ? 1 : 0);
    return result.find(' ') == std::string_view::npos ? result : std::string_view{};
  }

  /// Fills `origins`, if it can.
  bool trace(std::string_view text, Memory& memory) const {
    if (text.starts_with(' ') || text.ends_with(' ')) return false;
    const std::string_view spelt = memory.whole.text;
    memory.origins.resize(spelt.size() + 1);
    uint32_t* const origins = memory.origins.data();
    origins[0] = 0;
    size_t place = spelt.starts_with(' ') ? 1 : 0;  // The space that the normaliser puts first.
    for (uint32_t offset = 0; offset < text.size();) {
      if (place < spelt.size() && spelt[place] == text[offset] && is_ascii(text[offset])) {
        origins[place++] = offset++;
        continue;
      }
      const std::string_view character = text.substr(offset, std::max(1, std::countl_one<uint8_t>(text[offset])));
      const std::string_view rest = spelt.substr(place);
      const std::string_view result = rest.starts_with(character) ? character : normalized(character, memory.character);
      if (result.empty() || !rest.starts_with(result)) return false;
      std::fill_n(origins + place, result.size(), offset);
      place += result.size();
      offset += character.size();
    }
    origins[place] = static_cast<uint32_t>(text.size());
    return place == spelt.size();
  }

  void ask_library(std::string_view text, std::vector<Span>& tokens) const {
    sentencepiece::ImmutableSentencePieceText result;
    require(library_.Encode(text, result.mutable_proto()));
    for (const auto& piece : result.pieces()) tokens.push_back({piece.begin(), piece.end()});
  }

  PieceEncoder encoder_;
  sentencepiece::SentencePieceProcessor library_;
  std::vector<std::string> spellings_;  ///< Gives each piece's text by its id, with a plain space for each space mark.
};

}  // namespace

TokenizerPointer spaces_tokenizer() { return std::make_shared<SpacesTokenizer>(); }
TokenizerPointer icu_tokenizer(const std::string& language) { return std::make_shared<IcuTokenizer>(language); }
TokenizerPointer spm_tokenizer(const std::string& content, PieceEncoder encoder) {
  return std::make_shared<SpmTokenizer>(content, std::move(encoder));
}

}  // namespace flowtrain::modifiers
