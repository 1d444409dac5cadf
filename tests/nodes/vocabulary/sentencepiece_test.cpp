#include <sentencepiece_processor.h>
#include <sentencepiece_trainer.h>

#include <thread>

#include "gpu/random.h"
#include "nodes/vocabulary/sentencepiece/encoder.h"
#include "nodes/vocabulary/sentencepiece/vocabulary.h"
#include "tests/support/corpora.h"
#include "tests/support/properties.h"

namespace flowtrain::test {
namespace {

/// What normalisers rewrite, erase or join, and what models lack.
const Words awkward{" ",      " ",        "  ",     "   ",    "\t",     "\n",     "\r\n",   {'\0'},   "\x01",
                    "\x7f",   "\u00a0",   "\u3000", "\u2581", "\u200b", "\ufeff", "\ufffd", "\u0085", "\u2028",
                    "\u0301", " \u0308",  "e",      "\u00a8", "\ufb01", "\ufdfa", "\u2026", "\u2460", "Ａ",
                    "ｶ",      "\uff9e",   "\u1100", "\u1161", "\u11a8", "😀",     "鬱",     "<unk>",  "</s>",
                    "<sep>",  "<sep><b>", "<0x41>", "a b",    "OAK",    "|",      ".",      "0",      "00"};

/// Common words, runs of digits whose splits tie, and one part in `rarity` that is awkward.
std::string random_text(uint64_t seed, int parts, int rarity) {
  static const Words lines = lines_of(random_lines(200, 1));
  std::string text;
  for (int part = 0; part < parts; ++part) {
    const Random random = Random(seed, "text").fork(part);
    const std::string& line = lines[random.below(0, lines.size())];
    if (random.below(1, rarity) == 0) {
      text += awkward[random.below(2, awkward.size())];
      continue;
    }
    if (random.below(3, 5) > 0) text += ' ';
    text += random.below(4, 4) == 0 ? std::string(1 + random.below(5, 9), '0') : line.substr(0, line.find(' '));
  }
  return text;
}

std::string train(const std::string& flags) {
  const Sandbox sandbox;
  std::string text;
  for (int line = 0; line < 400; ++line) text += random_text(line, 8, 200) + (line % 9 == 0 ? "    oak\n" : "\n");
  std::erase(text, '\0');
  const auto status = sentencepiece::SentencePieceTrainer::Train(
      "--minloglevel=2 --num_threads=1 --hard_vocab_limit=false --vocab_size=400 --character_coverage=0.995 --input=" +
      sandbox.write("text", text).string() + " --model_prefix=" + sandbox.path("m").string() + " " + flags);
  if (!status.ok()) throw std::runtime_error(status.ToString());
  return sandbox.read("m.model");
}

template <class Encoder>
std::vector<int32_t> ids_of(const Encoder& encoder, const std::string& text) {
  std::vector<int32_t> ids;
  encoder.encode(text, ids);
  return ids;
}

/// Of several times what the encoder splits at once.
std::string long_word() {
  std::string word = random_text(1, 50000, 50);
  std::erase(word, ' ');
  return word;
}

/// One model, in the library and in our encoder, whose cache stays warm from text to text.
struct Both {
  explicit Both(const std::string& file) : ours(pieces::parse_model(file)) {
    EXPECT_TRUE(pieces::PieceEncoder::supports(pieces::parse_model(file)));
    EXPECT_TRUE(library.LoadFromSerializedProto(file).ok());
  }

  void check_random_texts() const {
    check_property([&] {
      const std::string text = random_text(pick(0, 1 << 30), pick(0, 40), pick(1, 4));
      RC_ASSERT(ids_of(ours, text) == library.EncodeAsIds(text));
    });
    for (const std::string& first : awkward) {
      for (const std::string& second : awkward) {
        ASSERT_EQ(ids_of(ours, first + second), library.EncodeAsIds(first + second)) << first + second;
      }
    }
    EXPECT_TRUE(ids_of(ours, long_word()) == library.EncodeAsIds(long_word()));
    // So far into a text, a float's rounding is larger than the lead of many a split.
    const std::string long_text = random_text(1, 60000, 20);
    EXPECT_TRUE(ids_of(ours, long_text) == library.EncodeAsIds(long_text));
  }

  pieces::PieceEncoder ours;
  sentencepiece::SentencePieceProcessor library;
};

class Settings : public testing::TestWithParam<const char*> {};

TEST_P(Settings, GiveTheLibrarysIdsForUnigramAndBpe) {
  for (const std::string type : {"unigram", "bpe"}) {
    SCOPED_TRACE(type + " " + GetParam());
    Both(train(GetParam() + (" --model_type=" + type))).check_random_texts();
  }
}

INSTANTIATE_TEST_SUITE_P(
    Pieces, Settings,
    testing::Values("--bos_id=1",
                    "--normalization_rule_name=identity --remove_extra_whitespaces=false "
                    "--allow_whitespace_only_pieces=true --byte_fallback=true",
                    "--normalization_rule_name=nfkc_cf --add_dummy_prefix=false --byte_fallback=true",
                    "--normalization_rule_name=nfkc --split_by_whitespace=false --split_by_unicode_script=false",
                    "--treat_whitespace_as_suffix=true",
                    "--treat_whitespace_as_suffix=true --remove_extra_whitespaces=false "
                    "--allow_whitespace_only_pieces=true --split_digits=true",
                    "--user_defined_symbols=<sep>,<sep><b>,\ufb01,k\u2581e,\u2581|,00,Ａ --control_symbols=<b>"));

TEST(Pieces, RulesOfTheUsersOwnMaySpanSpaces) {
  const Sandbox sandbox;
  const Path rules = sandbox.write("rules.tsv", "61 20 62\t20 20 78 20\n6B 20\t4B\n2E\t\n7C\t2581\n20 20 20\t9\n");
  Both(train("--normalization_rule_tsv=" + rules.string())).check_random_texts();
}

/// A model file with just these pieces, after the unknown one.
std::string model_of(const std::vector<std::pair<std::string, float>>& scores) {
  std::string file = "\x0a\x09\x0a\x05<unk>\x18\x02";
  for (const auto& [text, score] : scores) {
    file += {'\x0a', static_cast<char>(text.size() + 7), '\x0a', static_cast<char>(text.size())};
    file += text + '\x15' + std::string(reinterpret_cast<const char*>(&score), sizeof(score));
  }
  return file;
}

TEST(Pieces, ANearTieGoesAsInItsSentenceAndNotAsInTheWordAlone) {
  const Both both(model_of({{"▁", -1}, {"a", -3.3F}, {"b", -4.4F}, {"ab", -7.71F}, {"x", -9}}));
  const std::vector<int32_t> apart{1, 2, 3};
  ASSERT_EQ(ids_of(both.ours, "ab"), apart);
  std::string text;
  for (int word = 0; word < 20000; ++word) text += "xxxxx ab ";
  const std::vector<int32_t> expected = both.library.EncodeAsIds(text);
  ASSERT_THAT(expected, testing::Contains(4));
  EXPECT_TRUE(ids_of(both.ours, text) == expected);
}

TEST(Pieces, UnknownSpacesJoinARunOfUnknownCharacters) {
  Both(model_of({{"o", -1}, {"ak", -2}, {"a b", -1}})).check_random_texts();
}

TEST(Pieces, ThreadsThatOverwriteEachOthersSlotsStillGetTheRightIds) {
  const Both both(model_of({{"▁", -1}, {"0", -2}, {"1", -2}, {"2", -2}, {"3", -2}, {"01", -3.1F}, {"23", -3.2F}}));
  std::string text;
  for (int word = 0; word < 200000; ++word) text += std::to_string(word) + (word % 50 == 0 ? '\n' : ' ');
  const Words lines = lines_of(text);
  std::vector<std::vector<int32_t>> expected;
  for (const std::string& line : lines) expected.push_back(both.library.EncodeAsIds(line));
  std::array<std::jthread, 4> threads;
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (size_t line = 0; line < lines.size(); ++line) ASSERT_EQ(ids_of(both.ours, lines[line]), expected[line]);
    });
  }
}

TEST(Pieces, OtherKindsOfModelAreLeftToTheLibrary) {
  for (const std::string flags : {"--model_type=word", "--model_type=char", "--model_type=bpe --control_symbols=#"}) {
    const std::string file = train(flags);
    EXPECT_FALSE(pieces::PieceEncoder::supports(pieces::parse_model(file)));
    sentencepiece::SentencePieceProcessor library;
    ASSERT_TRUE(library.LoadFromSerializedProto(file).ok());
    const std::string text = random_text(1, 200, 3);
    EXPECT_EQ(ids_of(*parse_sentencepiece(file), text), library.EncodeAsIds(text));
  }
}

TEST(Pieces, APublishedChineseAndEnglishModelGivesTheLibrarysIds) {
  const Path folder = source_path("../shared/data/opustrainer");
  if (!std::filesystem::exists(folder)) GTEST_SKIP() << folder << " is not there";
  const Both both(read_file(folder / "vocab.zhen.spm"));
  both.check_random_texts();
  for (const std::string& line : lines_of(read_file(folder / "clean.zhen.10"))) {
    EXPECT_EQ(ids_of(both.ours, line), both.library.EncodeAsIds(line));
  }
}

}  // namespace
}  // namespace flowtrain::test
