#include <sentencepiece_processor.h>

#include "nodes/vocabulary/sentencepiece/vocabulary.h"
#include "tests/nodes/curriculum/modifier_fixture.h"

namespace flowtrain::test::modifying {
namespace {

TEST(Tokenizers, WordsEndAtEveryKindOfWhiteSpaceInTextOfAnyLength) {
  for (char32_t code = 0; code < 0x3100; ++code) {
    std::string text = "a";
    append_character(text, code);
    ASSERT_EQ(count_words(text + "b"), is_white_space(code) || (code >= 0x1c && code <= 0x1f) ? 2 : 1) << +code;
  }
  const Words spaces{" ", "\u00a0", "\u3000\n"};
  for (uint64_t line = 0; line < 300; ++line) {
    const Random random = seed.fork(line);
    std::string text = line % 2 == 0 ? "" : " ";
    Words words;
    for (uint64_t word = 0; word < line; ++word) {
      words.push_back(Words{"a", "\u201c", "▁", std::string(300, 'b')}[random.below(2 * word, word % 9 == 8 ? 4 : 3)]);
      text += words.back() + (word + 1 == line && line % 3 == 0 ? "" : spaces[random.below(2 * word + 1, 3)]);
    }
    std::vector<std::string_view> found;
    split_words(text, found);
    ASSERT_EQ(Words(found.begin(), found.end()), words);
  }
}

TEST(Tokenizers, PiecesLieWhereTheLibrarySaysTheyDo) {
  const Words parts{" ", " ", " ", "oak",    "elm", "a", "e",  "é", "猫",     "😀",   "，",   "Ａ",
                    "ﬁ", "ｶ", "ﾞ", "\u0301", "¨",   "…", "㍿", "▁", "\u200b", "\x01", "<sep>"};
  for (const char* flags :
       {"", "--byte_fallback=true --user_defined_symbols=<sep>", "--model_type=bpe --byte_fallback=true",
        "--byte_fallback=true --normalization_rule_name=identity --add_dummy_prefix=false",
        "--byte_fallback=true --treat_whitespace_as_suffix=true"}) {
    const std::string file = train_pieces(flags);
    sentencepiece::SentencePieceProcessor library;
    ASSERT_TRUE(library.LoadFromSerializedProto(file).ok());
    const auto pieces = parse_sentencepiece(file);
    const auto tokenizer = spm_tokenizer(file, [&](std::string_view text, auto& ids) { pieces->encode(text, ids); });
    modifiers::ModifierMemory workspace;
    for (uint64_t line = 0; line < 3000; ++line) {
      const Random random = seed.fork(line);
      std::string text;
      for (size_t part = random.below(0, 7); part > 0; --part) text += parts[random.below(part, parts.size())];
      std::vector<Span> tokens;
      tokenizer->split(text, tokens, workspace);
      std::vector<uint32_t> ours;
      std::vector<uint32_t> theirs;
      for (const Span token : tokens) ours.insert(ours.end(), {token.begin, token.end});
      const auto encoded = library.EncodeAsImmutableProto(text);
      for (const auto& piece : encoded.pieces()) theirs.insert(theirs.end(), {piece.begin(), piece.end()});
      ASSERT_EQ(ours, theirs) << flags << " on \"" << text << '"';
    }
  }
}

}  // namespace
}  // namespace flowtrain::test::modifying
