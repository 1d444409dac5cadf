#include "nodes/vocabulary/sentencepiece/encoder.h"

#include <algorithm>
#include <cmath>

#include "nodes/common/text/utf8.h"

namespace flowtrain::pieces {

using Type = ModelFile::Piece::Type;

constexpr size_t longest_stretch = 64 << 10;

bool PieceEncoder::supports(const ModelFile& model) {
  const bool bpe = model.type == ModelFile::Type::bpe;
  const auto ordinary = [&](const ModelFile::Piece& piece) {
    if (piece.text.empty() || !is_utf8(piece.text) || !(std::abs(piece.score) < 1e20F)) return false;
    if (!bpe || piece.type == Type::normal || piece.type == Type::user_defined) return true;
    // The library's BPE takes unused pieces apart again, and gives a lone character's id even if it is a control.
    return piece.type != Type::unused && character_length(piece.text) < piece.text.size();
  };
  return (bpe || model.type == ModelFile::Type::unigram) && model.escape_spaces &&
         std::ranges::all_of(model.pieces, ordinary);
}

PieceEncoder::PieceEncoder(const ModelFile& model)
    : normalizer_(model),
      table_(model),
      splitter_(model.type == ModelFile::Type::bpe ? make_bpe_splitter(table_) : make_unigram_splitter(table_)),
      byte_ids_(model.byte_fallback ? 256 : 0),
      space_ends_word_(model.space_as_suffix) {
  for (int32_t id = 0; id < std::ssize(model.pieces); ++id) {
    const ModelFile::Piece& piece = model.pieces[id];
    if (piece.type == Type::byte) byte_ids_.at(std::stoi(piece.text.substr(1), nullptr, 16)) = id;  // As "<0x0A>".
  }
  for (Trie::Key& piece : matching_pieces(model)) {
    if (space_ends_word_) std::ranges::reverse(piece.text);
    for (size_t place = 1; place < piece.text.size(); ++place) {
      if (piece.text[place] == ' ') joins_space_[static_cast<uint8_t>(piece.text[place - 1])] = true;
    }
  }
}

inline size_t PieceEncoder::first_word_length(std::string_view text) const {
  for (size_t space = space_ends_word_ ? 0 : 1; (space = text.find(' ', space)) != std::string_view::npos; ++space) {
    const size_t cut = space_ends_word_ ? space + 1 : space;
    if (cut == text.size() || !joins_space_[static_cast<uint8_t>(text[space_ends_word_ ? cut : cut - 1])]) return cut;
  }
  return text.size();
}

size_t PieceEncoder::first_stretch_length(std::string_view word) const {
  size_t reach = 0;
  for (size_t start = 0; start < word.size(); start += character_length(word.substr(start))) {
    if (start >= longest_stretch && reach <= start) return start;
    table_.trie.for_each_prefix(word.substr(start),
                                [&](int32_t /*id*/, size_t length) { reach = std::max(reach, start + length); });
  }
  return word.size();
}

inline void PieceEncoder::append(std::string_view word, const int32_t* pieces, Sentence& sentence,
                                 std::vector<int32_t>& ids) const {
  while (!word.empty()) {
    const int32_t id = *pieces++;
    const PieceTable::Entry& entry = table_.entries[id];
    sentence.score = static_cast<float>(sentence.score + entry.score);
    const bool unknown = id == table_.unknown;
    const std::string_view text = word.substr(0, unknown ? character_length(word) : entry.length);
    word.remove_prefix(text.size());
    if (unknown && !byte_ids_.empty()) {
      for (const char byte : text == " " ? space_mark : text) ids.push_back(byte_ids_[static_cast<uint8_t>(byte)]);
    } else if (!unknown || !sentence.after_unknown) {
      ids.push_back(id);
    }
    sentence.after_unknown = unknown;
  }
}

void PieceEncoder::encode(std::string_view text, std::vector<int32_t>& ids, bool bare) const {
  static_assert(Normalizer::padding >= sizeof(WordCache::Key));
  ThreadMemory<std::string> buffer(text.size());
  ThreadMemory<std::vector<int32_t>> fresh(text.size());
  Sentence sentence;
  WordCache::Split split;
  for (text = normalizer_.normalize(text, *buffer, bare); !text.empty();) {
    std::string_view word = text.substr(0, first_word_length(text));
    text.remove_prefix(word.size());
    // Splitting takes many bytes for each of a word's, and text without spaces is one word.
    for (size_t length = 0; word.size() > longest_stretch && (length = first_stretch_length(word)) < word.size();
         word.remove_prefix(length)) {
      splitter_->split(word.substr(0, length), sentence.score, *fresh);
      append(word.substr(0, length), (*fresh).data(), sentence, ids);
    }
    const bool is_short = word.size() <= WordCache::longest_word;
    const WordCache::Key key = is_short ? WordCache::key_of(word) : WordCache::Key{};
    const bool found = is_short && cache_.find(key, split);
    const int32_t* pieces = split.ids.data();
    if (!found || std::abs(sentence.score) >= split.bound) {
      split.bound = splitter_->split(word, sentence.score, *fresh);
      pieces = (*fresh).data();
      if (is_short && !found && split.bound > 0 && (*fresh).size() <= WordCache::most_ids) {
        std::ranges::copy(*fresh, split.ids.begin());
        cache_.store(key, split);
      }
    }
    append(word, pieces, sentence, ids);
  }
}

void PieceEncoder::sample(std::string_view text, PieceSampler& sampler, std::vector<int32_t>& ids, bool bare) const {
  ThreadMemory<std::string> buffer(text.size());
  ThreadMemory<std::vector<int32_t>> drawn(text.size());
  Sentence sentence;
  for (text = normalizer_.normalize(text, *buffer, bare); !text.empty();) {
    std::string_view word = text.substr(0, first_word_length(text));
    if (word.size() > longest_stretch) word = word.substr(0, first_stretch_length(word));
    text.remove_prefix(word.size());
    splitter_->sample(word, sampler, *drawn);
    append(word, (*drawn).data(), sentence, ids);
  }
}

}  // namespace flowtrain::pieces
