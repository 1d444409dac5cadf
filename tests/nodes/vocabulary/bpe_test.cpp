#include <thread>

#include "gpu/random.h"
#include "nodes/common/text/utf8.h"
#include "nodes/vocabulary/vocabulary.h"
#include "tests/support/tokenizer.h"

namespace flowtrain::test {
namespace {

using bpe::Cut;
using testing::ElementsAre;
using Ids = std::vector<int32_t>;
using Merges = std::vector<std::pair<std::string, std::string>>;

Words words_of(std::string_view text, const std::vector<Cut>& cuts) {
  std::vector<std::string_view> words;
  bpe::cut_words(text, cuts, words);
  return {words.begin(), words.end()};
}

Ids ids_of(const Vocabulary& vocabulary, std::string_view text) {
  Ids ids;
  vocabulary.encode(text, ids);
  return ids;
}

Words tokens_of(const Vocabulary& vocabulary, std::string_view text) {
  Words tokens;
  for (const int32_t id : ids_of(vocabulary, text)) tokens.push_back(vocabulary.decode({&id, 1}));
  return tokens;
}

/// By the definition: the leftmost pair of the first merge that applies, again and again.
Words merged_plainly(const std::string& word, const Merges& merges) {
  Words parts;
  for (const char letter : word) parts.emplace_back(1, letter);
  for (size_t rank = 0; rank < merges.size(); ++rank) {
    const Words pair{merges[rank].first, merges[rank].second};
    const auto found = std::ranges::search(parts, pair).begin();
    if (found == parts.end()) continue;
    *found += found[1];
    parts.erase(found + 1);
    rank = SIZE_MAX;
  }
  return parts;
}

class Bpe : public testing::Test, public Sandbox {
 protected:
  std::unique_ptr<Vocabulary> load_text(const std::string& content, const std::string& end_token = "") {
    return load_vocabulary(
        {.kind = VocabularyOptions::Kind::bpe, .file = write("tokenizer.json", content), .end_token = end_token});
  }
  std::unique_ptr<Vocabulary> load(const Json& tokenizer, const std::string& end_token = "") {
    return load_text(tokenizer.dump(), end_token);
  }
};

TEST(BpeWords, AreCutAsGpt2Does) {
  EXPECT_THAT(words_of("He's  IT'S 12345x, élan…\n\n  ok \t", {Cut::gpt2}),
              ElementsAre("He", "'s", " ", " IT", "'", "S", " 12345", "x", ",", " élan", "…", "\n\n ", " ok", " \t"));
  EXPECT_THAT(words_of("a\u00a0\u3000b 's ½松 ", {Cut::gpt2}),
              ElementsAre("a", "\u00a0", "\u3000", "b", " '", "s", " ½", "松", " "));
}

TEST(BpeWords, AreCutAsLlama3Does) {
  EXPECT_THAT(words_of("IT'Sx 12345(ab) !?\r\n\n  \n  c\nd", {Cut::llama3}),
              ElementsAre("IT", "'S", "x", " ", "123", "45", "(ab", ")", " !?\r\n\n", "  \n", " ", " c", "\n", "d"));
}

TEST(BpeWords, DigitsAreSetApartFirst) {
  EXPECT_THAT(words_of("a  12 b", {Cut::each_digit, Cut::gpt2}), ElementsAre("a", "  ", "1", "2", " b"));
  EXPECT_THAT(words_of("a  12 b", {Cut::runs_of_digits, Cut::gpt2}), ElementsAre("a", "  ", "12", " b"));
}

TEST_F(Bpe, MergesByRankOnManyThreadsWithItsCache) {
  const Random random(1, "bpe");
  Words known{"a", "b", "c"};
  Merges merges;
  for (uint64_t draw = 0; merges.size() < 40; draw += 2) {
    const std::pair merge{known[random.below(draw, known.size())], known[random.below(draw + 1, known.size())]};
    const std::string result = merge.first + merge.second;
    if (result.size() > 5 || std::ranges::count(known, result) > 0) continue;
    merges.push_back(merge);
    known.push_back(result);
  }
  std::map<std::string, Words> expected;
  for (uint64_t number = 0; number < 150; ++number) {
    std::string word;
    while (word.size() <= number % 40) word += "abc"[random.fork(number).below(word.size(), 3)];
    expected[word] = merged_plainly(word, merges);
  }
  const auto vocabulary = load(byte_level_tokenizer(merges));
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (const auto& [word, tokens] : expected) EXPECT_EQ(tokens_of(*vocabulary, word), tokens);
    });
  }
}

TEST_F(Bpe, ALongTextHasTheTokensOfItsParts) {
  const auto vocabulary = load(byte_level_tokenizer({{" ", " "}, {" ", "a"}, {"\n", " "}, {"a", "b"}}));
  const std::string part = " ab   a\u3000 b\n  a松";
  const Ids of_part = ids_of(*vocabulary, part);
  // Each length of the first word puts the cuts between stretches somewhere else.
  for (size_t first = 0; first < part.size(); ++first) {
    std::string text(first, 'c');
    Ids expected(first, 'c');
    while (text.size() < 140000) {
      text += part;
      expected.insert(expected.end(), of_part.begin(), of_part.end());
    }
    EXPECT_TRUE(ids_of(*vocabulary, text) == expected) << first;
  }
}

TEST_F(Bpe, TakesBothFormsOfMergesAndTheModelsSettings) {
  Json tokenizer = byte_level_tokenizer({{"b", "c"}, {"a", "b"}, {"ab", "c"}});
  EXPECT_THAT(tokens_of(*load(tokenizer), "abc ab"), ElementsAre("a", "bc", " ", "ab"));
  tokenizer["model"]["merges"] = Json::parse(R"([["b", "c"], ["a", "b"]])");
  EXPECT_THAT(tokens_of(*load(tokenizer), "abc ab"), ElementsAre("a", "bc", " ", "ab"));
  tokenizer["model"]["ignore_merges"] = true;
  EXPECT_THAT(tokens_of(*load(tokenizer), "abc abc"), ElementsAre("abc", " ", "a", "bc"));
  tokenizer["pre_tokenizer"]["add_prefix_space"] = true;
  EXPECT_THAT(tokens_of(*load(tokenizer), "ab"), ElementsAre(" ", "ab"));
}

TEST_F(Bpe, FindsTheLongestAddedTokenButNeverTheEndToken) {
  const auto vocabulary = load(byte_level_tokenizer({}, {"<a>", "<a><b>", "<|endoftext|>"}));
  EXPECT_THAT(ids_of(*vocabulary, "x<a><b><a> <"), ElementsAre('x', 257, 256, ' ', '<'));
  EXPECT_EQ(vocabulary->end_token(), 258);
  EXPECT_EQ(ids_of(*vocabulary, "<|endoftext|>").size(), 13);
  Ids prompt;
  vocabulary->encode_prompt("x<|endoftext|>", prompt);
  EXPECT_THAT(prompt, ElementsAre('x', 258));

  Json merged = byte_level_tokenizer({{"a", "b"}});
  merged["model"]["ignore_merges"] = true;
  EXPECT_THAT(ids_of(*load(merged, "ab"), "ab"), ElementsAre('a', 'b'));
}

TEST_F(Bpe, DecodesAnyTextAndRepairsWhatIsCut) {
  const auto vocabulary = load(byte_level_tokenizer({{" ", "a"}}));
  const std::string text = std::string("\t a\r\n\u00ad松\U0001f600") + '\0';
  Ids ids = ids_of(*vocabulary, text);
  ids.push_back(vocabulary->end_token());
  EXPECT_EQ(vocabulary->decode(ids), text);
  EXPECT_EQ(vocabulary->decode(Ids{'a', 0xe6, 0x9d, 'b', 0xff}), "a\ufffdb\ufffd");
}

TEST_F(Bpe, TheEndTokenComesFromTheKeyThenTheFilesBesideThenItsName) {
  const Json tokenizer = byte_level_tokenizer({}, {"<one>", "</s>", "<two>", "<three>"});
  EXPECT_EQ(load(byte_level_tokenizer({}, {}))->end_token(), 256);
  EXPECT_EQ(load(tokenizer)->end_token(), 257);
  write("tokenizer_config.json", R"({"eos_token": {"content": "<two>"}})");
  EXPECT_EQ(load(tokenizer)->end_token(), 258);
  write("config.json", R"({"eos_token_id": 259})");
  EXPECT_EQ(load(tokenizer)->end_token(), 259);
  write("config.json", R"({"eos_token_id": [259, 258]})");
  EXPECT_EQ(load(tokenizer)->end_token(), 258);
  const auto chosen = load(tokenizer, "<one>");
  EXPECT_EQ(chosen->end_token(), 256);
  EXPECT_TRUE(mentions(error_of([&] { load(tokenizer, "x"); }), {"vocab.end_token"}));

  const auto stored = load_text(chosen->file_content());
  EXPECT_EQ(stored->end_token(), 256);
  EXPECT_EQ(stored->file_content(), chosen->file_content());
}

TEST_F(Bpe, RefusesByNameWhatWouldGiveOtherIds) {
  const std::vector<std::tuple<std::string, Json, std::string>> cases{
      {"/model/type", "Unigram", "model.type = \"Unigram\""},
      {"/model/dropout", 0.1, "model.dropout"},
      {"/model/byte_fallback", true, "model.byte_fallback"},
      {"/model/end_of_word_suffix", "</w>", "model.end_of_word_suffix"},
      {"/normalizer", {{"type", "NFC"}}, "normalizer = \"NFC\""},
      {"/pre_tokenizer/type", "Metaspace", "pre_tokenizer = \"Metaspace\""},
      {"/pre_tokenizer",
       Json::parse(R"({"type": "Sequence", "pretokenizers": [{"type": "Split", "pattern": {"Regex": "."}}, {}]})"),
       "pre_tokenizer.pattern"},
      {"/added_tokens/0/lstrip", true, "added_tokens.lstrip"},
      {"/added_tokens/0/id", 300, "has the id 300"},
      {"/model/vocab/a", 1e12, "has the id"},
      {"/model/vocab/a", -1, "has the id -1"},
      {"/model/vocab/a", 0, "two tokens have the id 0"},
      {"/model/merges/0", "a z", "needs \"az\""},
      {"/model/merges/0", "a b c", "is not a pair"},
      {"/model", 3, "is not a whole tokenizer"}};
  for (const auto& [place, value, message] : cases) {
    Json tokenizer = byte_level_tokenizer({{"a", "b"}});
    tokenizer[Json::json_pointer(place)] = value;
    EXPECT_TRUE(mentions(error_of([&] { load(tokenizer); }), {"tokenizer.json ", message}));
  }
  const std::string whole = byte_level_tokenizer({}).dump();
  for (size_t size = 0; size < whole.size(); size += 97) {
    EXPECT_TRUE(mentions(error_of([&] { load_text(whole.substr(0, size)); }), {"tokenizer.json is cut short"}));
  }
}

}  // namespace
}  // namespace flowtrain::test
