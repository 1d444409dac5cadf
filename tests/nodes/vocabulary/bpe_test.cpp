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
  std::vector<bpe::CutStep> steps(cuts.size());
  for (size_t index = 0; index < cuts.size(); ++index) steps[index].cut = cuts[index];
  bpe::cut_words(text, steps, words);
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

Words parts_of(std::string_view text, const std::string& pattern, const bpe::SplitPattern::Options& options = {}) {
  std::vector<std::string_view> parts;
  bpe::SplitPattern(pattern, options).cut(text, parts);
  return {parts.begin(), parts.end()};
}

TEST(BpeWords, TheFastPathsCutAsTheirPatternsDo) {
  const Words units{"a", "É",  "松", "'s", "'LL",    "1",      "٣", "½",     " ",
                    " ", "\n", "\r", "\t", "\u00a0", "\u180e", "!", "\u0301"};
  const Random random(1, "patterns");
  for (uint64_t number = 0; number < 2000; ++number) {
    std::string text;
    for (uint64_t place = 0; place <= number % 12; ++place)
      text += units[random.fork(number).below(place, units.size())];
    ASSERT_EQ(words_of(text, {Cut::llama3}), parts_of(text, std::string(bpe::llama3_pattern))) << text;
    ASSERT_EQ(words_of(text, {Cut::qwen2}), parts_of(text, std::string(bpe::qwen2_pattern))) << text;
  }
}

TEST(BpeWords, ASplitDoesWithItsMatchesWhatItsBehaviorSays) {
  using Behavior = bpe::SplitPattern::Behavior;
  const auto parts = [](Behavior behavior, bool invert = false) {
    return parts_of("a.b..c", ".", {true, behavior, invert});
  };
  EXPECT_THAT(parts(Behavior::isolated), ElementsAre("a", ".", "b", ".", ".", "c"));
  EXPECT_THAT(parts(Behavior::removed), ElementsAre("a", "b", "c"));
  EXPECT_THAT(parts(Behavior::removed, true), ElementsAre(".", ".", "."));
  EXPECT_THAT(parts(Behavior::merged_with_previous), ElementsAre("a.", "b.", ".", "c"));
  EXPECT_THAT(parts(Behavior::merged_with_next), ElementsAre("a", ".b", ".", ".c"));
  EXPECT_THAT(parts(Behavior::contiguous), ElementsAre("a", ".", "b", "..", "c"));
  EXPECT_THAT(parts_of("松、林", R"(\p{Han}+)"), ElementsAre("松", "、", "林"));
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

TEST_F(Bpe, FindsTheLongestAddedTokenAndASpecialOneOnlyWhereAsked) {
  Json tokenizer = byte_level_tokenizer({}, {"<a>", "<a><b>", "<|endoftext|>", "<c>"});
  tokenizer["added_tokens"][3]["special"] = false;
  tokenizer["added_tokens"][3]["rstrip"] = true;
  const auto vocabulary = load(tokenizer);
  const auto ids_where = [&](Specials how, std::string_view text) {
    Ids ids;
    vocabulary->encode_special(text, how, ids);
    return ids;
  };
  EXPECT_THAT(ids_where(Specials::all_but_end, "x<a><b><a> <"), ElementsAre('x', 257, 256, ' ', '<'));
  EXPECT_EQ(vocabulary->end_token(), 258);
  EXPECT_EQ(ids_where(Specials::all_but_end, "<|endoftext|>").size(), 13);
  EXPECT_EQ(ids_of(*vocabulary, "<|endoftext|>").size(), 13);
  EXPECT_THAT(ids_of(*vocabulary, "<a><c> \nx"), ElementsAre('<', 'a', '>', 259, 'x'));
  EXPECT_THAT(ids_where(Specials::tokens, "x<|endoftext|>"), ElementsAre('x', 258));
  EXPECT_THAT(ids_where(Specials::guarded, vocabulary->added_tokens().with_guards("<a>") + "<a>"),
              ElementsAre('<', 'a', '>', 256));

  Json merged = byte_level_tokenizer({{"a", "b"}});
  merged["model"]["ignore_merges"] = true;
  EXPECT_THAT(ids_of(*load(merged, "ab"), "ab"), ElementsAre('a', 'b'));
}

TEST_F(Bpe, AppliesNfc) {
  Json tokenizer = byte_level_tokenizer({});
  tokenizer["normalizer"] = {{"type", "NFC"}};
  EXPECT_THAT(ids_of(*load(tokenizer), "e\u0301"), ElementsAre(0xc3, 0xa9));
}

TEST_F(Bpe, AModelOfCharactersMarksSpacesAndFallsBackOnBytes) {
  Json tokenizer = Json::parse(R"({"added_tokens": [{"id": 0, "content": "</s>", "special": true}],
    "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": false},
    "decoder": {"type": "Sequence", "decoders": [{"type": "ByteFallback"}, {"type": "Strip", "content": " ", "start": 1, "stop": 0}]},
    "model": {"type": "BPE", "byte_fallback": true, "fuse_unk": true, "unk_token": "<unk>", "merges": ["▁ a", "▁ ▁"],
      "vocab": {"</s>": 0, "<unk>": 1, "▁": 2, "a": 3, "é": 4, "▁a": 5, "▁▁": 6, "<0xC3>": 7, "<0xA8>": 8}}})");
  const auto ids_with = [&](std::string_view text) {
    Ids ids;
    load(tokenizer)->encode_special(text, Specials::tokens, ids);
    return ids;
  };
  EXPECT_THAT(ids_with("a   aéè松林</s>a"), ElementsAre(5, 6, 5, 4, 7, 8, 1, 0, 3));
  EXPECT_THAT(ids_with(" a"), ElementsAre(5));
  EXPECT_EQ(load(tokenizer)->decode(Ids{5, 6, 4, 7, 8}), "a  éè");
  tokenizer["pre_tokenizer"]["prepend_scheme"] = "always";
  EXPECT_THAT(ids_with("a</s>a"), ElementsAre(5, 0, 5));
  tokenizer["pre_tokenizer"] = nullptr;
  tokenizer["normalizer"] = Json::parse(R"({"type": "Sequence", "normalizers": [{"type": "Prepend", "prepend": "▁"},
    {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}]})");
  EXPECT_THAT(ids_with(" a</s>a"), ElementsAre(2, 5, 0, 5));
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

      {"/model/end_of_word_suffix", "</w>", "model.end_of_word_suffix"},
      {"/normalizer", {{"type", "Lowercase"}}, "normalizer = \"Lowercase\""},
      {"/pre_tokenizer/type", "Metaspace", "pre_tokenizer = \"Metaspace\""},
      {"/pre_tokenizer",
       Json::parse(
           R"({"type": "Sequence", "pretokenizers": [{"type": "Split", "behavior": "Isolated", "pattern": {"Regex": "[a&&b]"}}, {}]})"),
       "pre_tokenizer.pattern"},
      {"/added_tokens/0/single_word", true, "added_tokens.single_word"},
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
